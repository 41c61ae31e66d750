//! `add` on a disk that is full.

use super::mock::Mock;
use super::{Registry, add, command, project};
use crate::faults::{files, under};
use crate::support::{Reply, assert_has};

#[test]
fn an_artifact_or_a_config_that_does_not_fit_changes_nothing() {
    let (registry, project) = (Mock::start(), project(&format!("#{}\n", "-".repeat(200 << 10))));
    registry.artifact("large:1", &command(&format!("#{}", "-".repeat(200 << 10)), ""));
    registry.artifact("small:1", &command("", ""));
    add(&project, &registry.at("small:1"));
    registry.artifact("other:1", &command("", ""));
    let before = files(&project.root);
    for (name, said) in [("large:1", "artifacts"), ("other:1", "toolcell.toml")] {
        let reply = Reply::from(&mut under(&project, "ulimit -f 200", &["add", &registry.at(name), "--yes"]));
        assert_has(reply.fails("storage"), said);
        assert!(files(&project.root) == before);
    }
    add(&project, &registry.at("large:1"));
}
