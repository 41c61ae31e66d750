use super::*;
use crate::support::{CRASHED, assert_has};

const NOTES: &str = "memories = ['notes']";

#[test]
fn the_bundled_tool_sees_only_its_namespace() {
    let project = Project::new(TOOL);
    let hidden = remember(&project, "tea in private", &["-n", "private"]);
    let stored =
        project.call("memory_remember", json!({"text": "Ada likes tea", "key": "drink", "namespace": ""}), &[]);
    let id = &stored.ok()["structured"]["id"];
    assert_eq!((&stored.json["effects"][0]["kind"], &stored.json["effects"][0]["id"]), (&json!("memory"), id));
    for (tool, arguments) in [("memory_recall", json!({"query": "tea"})), ("memory_list", json!({}))] {
        assert_eq!(texts(&project.call(tool, arguments, &[]).ok()["structured"]), ["Ada likes tea"]);
    }
    assert_has(project.call("memory_get", json!({"key": "drink"}), &[]).text(), "Ada likes tea");
    project
        .call("memory_add_triple", json!({"subject": "Ada", "predicate": "likes", "object": "tea", "source": id}), &[])
        .ok();
    assert_has(project.call("memory_triples", json!({"predicate": "likes"}), &[]).text(), "Ada");

    let refused = project.call("memory_recall", json!({"query": "tea", "namespace": "private"}), &[]);
    refused.fails("tool_error");
    assert_eq!(refused.json["denied"][0]["allow"], r#"memories = ["default", "private"]"#);
    assert_has(project.call("memory_forget", json!({ "id": hidden }), &[]).fails("tool_error"), "no memory");
    project.call("memory_forget", json!({ "id": id }), &[]).ok();
    assert_eq!(listed(&project), ["tea in private"]);
}

#[test]
fn nothing_is_stored_without_a_grant_a_write_tool_and_a_success() {
    let ungranted = keeper("");
    let reply = ungranted.call("keeper_keep", json!({"text": "x"}), &[]);
    assert_eq!((reply.text(), &reply.json["denied"][0]["allow"]), ("0", &json!(r#"memories = ["notes"]"#)));

    let project = keeper(NOTES);
    assert_has(&project.call("keeper_peek", json!({}), &[]).ok()["denied"], "a `read` tool");
    let planned = project.call("keeper_keep", json!({"text": "x"}), &["--dry-run"]);
    assert_eq!(planned.ok()["effects"][0]["namespace"], "notes");
    project.call("keeper_keep", json!({"text": "x", "failures": 1}), &[]).fails("tool_error");
    project.call("keeper_keep", json!({"text": "x", "times": 257}), &[]).fails("limit");
    assert_eq!([listed(&ungranted), listed(&project)].concat(), [""; 0]);
}

#[test]
fn a_retry_or_a_replay_stores_nothing_twice() {
    let project = keeper(&format!("{NOTES}\nretries = 2"));
    for replayed in [false, true] {
        let reply = project.call("keeper_keep", json!({"text": "once", "failures": 2}), &["--key", "k"]);
        assert_eq!((&reply.ok()["replayed"], listed(&project)), (&json!(replayed), vec!["once".into()]));
    }
}

#[test]
fn a_cached_recall_sees_later_changes() {
    let project = Project::new(&format!("{TOOL}cache = '1h'"));
    let recall = || texts(&project.call("memory_recall", json!({"query": "tea"}), &[]).ok()["structured"]);
    assert_eq!(recall().len(), 0);
    remember(&project, "tea", &[]);
    assert_eq!(recall().len(), 1);
}

#[test]
fn memories_wait_with_files_for_a_yes_and_are_undone_with_them() {
    let project = keeper(NOTES);
    project.put("data/a", "old");
    let call = || project.call("keeper_keep", json!({"text": "new", "file": "data/a"}), &["--key", "k"]);
    let state = || (project.get("data/a").unwrap(), listed(&project).len());
    let waiting = call();
    waiting.fails("unconfirmed");
    assert_eq!(state(), ("old".into(), 0));
    project.run(&["approvals", "approve", waiting.field("approval_id")]).ok();
    let done = call();
    assert_eq!(state(), ("new".into(), 1));

    assert_eq!(project.run(&["undo", done.field("call_id"), "--dry-run"]).ok()["effects"].as_array().unwrap().len(), 2);
    assert_eq!(state(), ("new".into(), 1));
    let undone = project.run(&["undo", done.field("call_id")]);
    assert_eq!(state(), ("old".into(), 0));
    project.run(&["undo", done.field("call_id")]).fails("conflict");
    project.run(&["undo", undone.field("call_id")]).ok();
    assert_eq!(state(), ("new".into(), 1));
}

#[test]
fn a_crash_at_any_step_leaves_the_file_and_the_memory_or_neither() {
    for file in [json!("data/a"), Value::Null] {
        for step in 1.. {
            let (project, arguments) = (keeper(NOTES), json!({"text": "kept", "file": file}));
            let mut command = project.command(&["call", "keeper_keep", &arguments.to_string(), "--key", "k"]);
            if Reply::from(command.env("TOOLCELL_CRASH_AT", step.to_string())).status != CRASHED {
                assert!(step > 2);
                break;
            }
            // Any command finishes what the crash cut short.
            let stored = listed(&project).len();
            assert!(file.is_null() || stored == usize::from(project.get("data/a").is_some()), "step {step}");
            project.call("keeper_keep", arguments, &["--key", "k"]).ok();
            assert_eq!(listed(&project), ["kept"], "step {step}");
        }
    }
}
