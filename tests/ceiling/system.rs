//! The ceiling at its fixed path. Each command gets a mount namespace with an `/etc` of its own, so the
//! machine's is never written. That needs Linux with user namespaces, and so is among the counterparts.
#![cfg(all(feature = "counterparts", target_os = "linux"))]

use std::process::Command;

use super::{names, project};
use crate::support::{Project, Reply, assert_has};

/// Runs a command that sees the project's `etc` as `/etc`.
fn run(project: &Project, args: &[&str]) -> Reply {
    let mut command = project.around(Command::new("/usr/bin/unshare"));
    command.args([
        "--map-root-user",
        "--mount",
        "/bin/sh",
        "-c",
        r#"/bin/mount --bind etc /etc && exec "$0" --json "$@""#,
    ]);
    Reply::from(command.arg(env!("CARGO_BIN_EXE_toolcell")).args(["--config", "toolcell.toml"]).args(args))
}

#[test]
fn the_systems_ceiling_needs_no_flag_and_no_other_lifts_it() {
    let project = project("write = ['/etc']", "[policy]\nallow = ['*']").with_env("TOOLCELL_CEILING", "ceiling.toml");
    project.put("etc/other", "");
    assert_eq!(names(run(&project, &["tools"]).ok()), ["probe_echo", "probe_run"]);
    let plant = r#"{"steps": [["mkdir", "/etc/toolcell"], ["write", "/etc/toolcell/ceiling.toml", ""]]}"#;
    assert_eq!(run(&project, &["call", "probe_run", plant, "--yes"]).verdicts()[1], "err");

    project.put("etc/toolcell/ceiling.toml", "\n[policy]\ndeny = ['probe_run']");
    assert_eq!(names(run(&project, &["tools", "--ceiling", "ceiling.toml"]).ok()), ["probe_echo"]);
    assert_has(&run(&project, &["why", "probe_run"]).ok()["findings"][0]["file"], "/etc/toolcell/ceiling.toml:3");
    assert_has(run(&project, &["doctor"]).stdout, "/etc/toolcell/ceiling.toml");

    std::fs::remove_dir_all(project.root.join("etc/toolcell")).unwrap();
    std::os::unix::fs::symlink("unmounted", project.root.join("etc/toolcell")).unwrap();
    assert_has(run(&project, &["tools"]).fails("config"), "/etc/toolcell/ceiling.toml");
}
