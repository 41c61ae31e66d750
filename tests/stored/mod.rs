//! What an earlier release stored opens whole. Undo data and run journals have such tests in their own crates.

use std::process::Command;

use serde_json::json;

use crate::support::{Project, Reply, repository};

#[test]
fn a_state_folder_of_version_1_opens_whole() {
    let project = Project::new("");
    project.database().execute_batch(include_str!("v1/toolcell.sql")).unwrap();
    let secrets = repository().join("tests/stored/v1/secrets");
    assert!(Command::new("cp").arg("-R").args([&secrets, &project.home]).status().unwrap().success());
    // Keys and secrets belong to a project's path, and `/` is the one path that is the same everywhere.
    let run = |args: &[&str]| Reply::from(&mut project.bare(&[&["--json", "-C", "/"], args].concat()));

    let records = run(&["audit", "list"]).ok()["records"].clone();
    assert_eq!((&records[0]["tool"], &records[1]["outcome"]), (&json!("time_now"), &json!("tool_error")));
    assert_eq!(run(&["secret", "list"]).ok()["secrets"], json!(["TOKEN"]));
    let replay = run(&["call", "time_now", "--key", "k"]);
    assert_eq!((&replay.ok()["replayed"], &replay.json["call_id"]), (&json!(true), &records[0]["call_id"]));
    assert_eq!(run(&["audit", "verify"]).ok()["records"], 3);
}
