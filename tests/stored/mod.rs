//! What an earlier release stored opens whole. Undo data and run journals have such tests in their own crates.

use std::process::Command;

use serde_json::json;

use crate::support::{Project, Reply, assert_has, repository};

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

#[test]
fn a_state_folder_of_version_2_opens_whole() {
    let project = Project::new("");
    project.database().execute_batch(include_str!("v2/toolcell.sql")).unwrap();
    let run = |args: &[&str]| Reply::from(&mut project.bare(&[&["--json", "-C", "/"], args].concat()));

    run(&["audit", "verify"]).ok();
    assert_eq!(run(&["call", "time_now", "--key", "k"]).ok()["replayed"], true);
    assert_has(run(&["memory", "recall", "launch"]).ok(), "The launch is on Wednesday");
    assert_has(run(&["memory", "timeline"]).ok(), "The launch is on Tuesday");
    assert_has(run(&["runs", "show", "r"]).ok(), "It is stored.");
}
