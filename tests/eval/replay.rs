//! A recorded run as a test.

use serde_json::json;

use super::statuses;
use crate::agent::{calls, model, project, says, steps};
use crate::support::assert_has;

#[test]
fn an_exported_run_replays_with_no_model_and_fails_when_a_tool_changes() {
    let replies = [steps(&[&["read", "data/a"]]), steps(&[&["write", "data/new", "text"]]), says("It says one.")];
    let model = model(&replies);
    let recorder = project(&model, "write = ['data']", "");
    recorder.put("data/a", "one");
    recorder.run(&["ask", "What does it say?", "--run-id", "r"]).ok();
    recorder.run(&["eval", "--replay", "r"]).ok();
    recorder.run(&["eval", "--replay", "missing"]).fails("not_found");
    let export = || recorder.run(&["eval", "--replay", "r", "--export", "tests/runs.jsonl"]);
    export().ok();
    assert_has(export().fails("config"), "has the id `r` too");
    assert_eq!(model.seen().len(), 3);

    // Another machine: a store of its own, and a model for which there is no key.
    let other = crate::support::Project::probe("write = ['data']\n[agent]\nmodel = 'anthropic/claude-sonnet-5-6'");
    other.put("runs.jsonl", recorder.get("tests/runs.jsonl").unwrap());
    other.put("data/a", "one");
    assert_eq!(other.run(&["eval", "runs.jsonl"]).ok()["cases"][0]["output"], "It says one.");
    assert_eq!(other.get("data/new"), None);
    other.put("data/a", "two");
    let changed = other.run(&["eval", "runs.jsonl"]);
    assert_eq!(statuses(&changed), ["fail"]);
    assert_has(&changed.json["cases"][0]["scores"][0]["reason"], "two");
    other.run(&["eval", "runs.jsonl", "--recorded-tools"]).ok();
}

#[test]
fn a_tool_whose_result_never_repeats_is_marked_on_export() {
    let model = model(&[calls(&[("a", "probe_run", json!({"steps": [["read", "data/a"]]}))]), says("ok")]);
    let project = project(&model, "read = ['data']", "");
    project.put("data/a", "one");
    project.run(&["ask", "Read it.", "--run-id", "r"]).ok();
    project.put("data/a", "two");
    project.run(&["eval", "--replay", "r", "--export", "runs.jsonl"]).ok();
    assert_has(project.get("runs.jsonl").unwrap(), r#""volatile":["probe_run"]"#);
    project.run(&["eval", "runs.jsonl"]).ok();
}

#[test]
fn a_team_replays_as_the_agent_that_was_recorded() {
    let model = model(&[says("draft"), says("final")]);
    let team = "[agents.a]\n[agents.b]\n[agents.both]\nkind = 'sequential'\nagents = ['a', 'b']";
    let project = project(&model, "", team);
    project.run(&["ask", "Write.", "--agent", "both", "--run-id", "r"]).ok();
    assert_eq!(project.run(&["eval", "--replay", "r"]).ok()["cases"][0]["output"], "final");
    assert_eq!(model.seen().len(), 2);
}
