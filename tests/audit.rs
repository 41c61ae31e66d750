//! The hash-chained record.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::mcp::Client;
use crate::support::{Project, Reply, assert_has};

#[test]
fn every_call_and_denial_from_many_processes_forms_one_chain() {
    let project = Project::probe("[policy]\ndeny = ['probe_echo']");
    let calls: Vec<_> = (0..8).map(|_| project.start_steps(&[&["count"]], &[])).collect();
    let mut ids: Vec<_> = calls.into_iter().map(|call| Reply::of(call).ok()["call_id"].clone()).collect();
    for (tool, arguments) in [
        ("probe_echo", json!({})),
        ("nope", json!({})),
        ("probe_run", json!({})),
        ("probe_run", json!({"steps": [["read", "a"]]})),
    ] {
        ids.push(project.call(tool, arguments, &[]).json["call_id"].clone());
    }
    let records = project.records();
    let outcomes: Vec<_> = records.iter().map(|record| record["outcome"].as_str().unwrap()).collect();
    assert_eq!(outcomes[7..], ["ok", "denied", "unknown_tool", "invalid_arguments", "ok"]);
    assert!(records.len() == 12 && records.iter().all(|record| ids.contains(&record["call_id"])));
    assert_eq!(
        records[11]["denied"],
        json!([{"access": "read", "target": "a", "reason": records[11]["denied"][0]["reason"].as_str().unwrap(), "allow": "read = [\"a\"]"}])
    );
    assert_eq!(project.run(&["audit", "verify"]).ok()["records"], 12);
    assert_eq!(project.run(&["audit", "list", "-n", "2"]).ok()["records"], json!(records[10..]));
}

#[test]
fn an_answered_call_is_on_the_record_after_kill_9() {
    let project = Project::probe("");
    let mut client = Client::new(&project);
    let answered: Vec<_> = (0..50).map(|_| client.steps(&[&["count"]])["_meta"]["toolcell/call-id"].clone()).collect();
    drop(client);
    assert_eq!(project.records().iter().map(|record| record["call_id"].clone()).collect::<Vec<_>>(), answered);
}

#[test]
fn any_edit_breaks_the_chain_at_that_record() {
    for edit in [
        "UPDATE audit SET entry = replace(entry, 'probe_echo', 'probe_else') WHERE seq = 2",
        "UPDATE audit SET arguments = '{}' WHERE seq = 2",
        "UPDATE audit SET hash = zeroblob(32) WHERE seq = 2",
        "UPDATE audit SET entry = x'00' WHERE seq = 2",
        "DELETE FROM audit WHERE seq = 2",
        "UPDATE audit SET seq = 9 WHERE seq = 2; UPDATE audit SET seq = 2 WHERE seq = 3; UPDATE audit SET seq = 3 WHERE seq = 9",
    ] {
        let project = Project::probe("");
        (0..3).for_each(|n| _ = project.call("probe_echo", json!({"text": n.to_string()}), &[]).ok());
        project.sql(edit);
        assert_has(project.run(&["audit", "verify"]).fails("tampered"), "record 2");
    }
}

#[test]
fn gc_deletes_payloads_while_the_chain_verifies_and_keys_are_recognised() {
    let project = Project::probe("write = ['data']\n[retention]\nundo = '1ms'\nresults = '1ms'");
    let write = || project.steps(&[&["write", "data/a", "canary"]], &["--key", "k"]);
    let first = write();
    assert_has(json!(project.records()), "canary");
    std::fs::remove_file(project.root.join("data/a")).unwrap();
    let gone = project.run(&["gc"]);
    assert_eq!((&gone.ok()["undo"], &gone.json["results"]), (&json!(1), &json!(1)));
    assert!(!json!(project.records()).to_string().contains("canary"));
    assert_eq!(std::fs::read_dir(project.home.join("undo")).unwrap().count(), 0);
    project.run(&["audit", "verify"]).ok();
    project.run(&["undo", first.field("call_id")]).fails("not_found");
    assert_eq!((&write().ok()["replayed"], project.get("data/a")), (&json!(true), None));
}

#[test]
fn state_is_private_to_the_user() {
    let project = Project::probe("write = ['data']").with_own_cache();
    std::fs::remove_dir(&project.home).unwrap();
    project.steps(&[&["write", "data/a", "x"]], &[]).ok();
    for path in ["", "toolcell.db", "cache/compiled", "undo"] {
        assert_eq!(project.home.join(path).metadata().unwrap().permissions().mode() & 0o077, 0, "{path}");
    }
}

#[test]
fn a_store_that_cannot_be_used_stops_the_call_and_is_left_alone() {
    let project = Project::probe("write = ['data']");
    project.steps(&[&["count"]], &[]).ok();
    project.database().execute_batch("PRAGMA user_version = 999").unwrap();
    assert_has(project.steps(&[&["write", "data/a", "x"]], &[]).fails("storage"), "newer toolcell");
    let junk = "not a database, ".repeat(100);
    std::fs::write(project.home.join("toolcell.db"), &junk).unwrap();
    assert_has(project.steps(&[&["write", "data/a", "x"]], &[]).fails("storage"), "backup");
    assert_eq!(
        (project.get("data/a"), std::fs::read_to_string(project.home.join("toolcell.db")).unwrap()),
        (None, junk)
    );
}
