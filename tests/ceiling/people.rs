//! Calls that always need a person.

use serde_json::json;

use super::{UNDER, project, steps, under};
use crate::support::assert_has;
use crate::support::mcp::{Client, code};
use crate::support::server::Server;
use crate::support::terminal::Terminal;

const CONFIRM: &str = "[policy]\nconfirm = ['probe_run']";

#[test]
fn nothing_answers_in_advance_and_one_approval_lets_one_call_through() {
    let project = project("write = ['data']\n[policy]\nconfirm = ['probe_run']", CONFIRM);
    let write: &[&[&str]] = &[&["write", "data/a", "x"]];
    let earlier = project.steps(write, &[]);
    project.run(&["approvals", "approve", earlier.field("approval_id"), "--always"]).ok();
    project.steps(write, &[]).ok();
    std::fs::remove_file(project.root.join("data/a")).unwrap();
    steps(&project, write).fails("unconfirmed");

    project.put("toolcell.toml", crate::support::section("probe", "write = ['data']\n[policy]\napprove = ['*']"));
    let reply = steps(&project, write);
    let said = reply.fails("unconfirmed");
    assert!(said.contains("ceiling.toml:2") && !said.contains("or pass") && !said.contains("or add"), "{said}");
    let id = reply.field("approval_id");
    under(&project, &["approvals", "approve", id, "--always"]).fails("denied");
    assert_eq!(project.get("data/a"), None);
    under(&project, &["approvals", "approve", id]).ok();
    steps(&project, write).ok();
    assert_has(&project.records().last().unwrap()["decisions"], &format!("approval {id} by local"));
    steps(&project, &[&["count"]]).fails("unconfirmed");
}

#[test]
fn a_person_at_a_terminal_is_asked_about_the_start_and_each_effect_and_offered_no_always() {
    let project = project("write = ['data']\napprove = ['delete **']", CONFIRM);
    project.put("data/a", "old");
    let arguments = json!({"steps": [["remove", "data/a"]]}).to_string();
    let mut terminal =
        Terminal::start(project.command(&["--json", "--yes", UNDER[0], UNDER[1], "call", "probe_run", &arguments]));
    for question in ["is about to run", "wants to delete"] {
        let shown = terminal.wait_for("[y/N]");
        assert!(shown.contains(question) && !shown.contains("always"), "{shown}");
        terminal.type_line("y");
    }
    terminal.finish().ok();
    assert_eq!(project.get("data/a"), None);
}

#[test]
fn changes_that_were_staged_before_the_ceiling_are_not_committed_under_it() {
    let project = project("write = ['data']", "write = []");
    project.put("data/a", "old");
    let write = |flags: &[&str]| project.steps(&[&["write", "data/a", "new"]], &[&["--key", "k"], flags].concat());
    project.run(&["approvals", "approve", write(&[]).field("approval_id")]).ok();
    assert_eq!((write(&UNDER).verdicts(), project.get("data/a").unwrap().as_str()), (vec!["err"], "old"));
}

#[test]
fn an_mcp_clients_always_counts_once() {
    let project = project("", CONFIRM);
    let command = project.command(&["mcp", "--yes", UNDER[0], UNDER[1]]);
    let (mut client, _) = Client::with_handshake(command, "2025-06-18", json!({"elicitation": {}}));
    for (action, outcome) in [("accept", "ok"), ("decline", "unconfirmed")] {
        client.begin_steps(&[&["count"]]);
        assert_has(client.answer(json!({"action": action, "content": {"always": true}})), "the ceiling");
        assert_eq!(code(&client.receive()["result"]), outcome);
    }
}

#[test]
fn its_approve_lists_the_only_effects_that_may_be_answered_in_advance() {
    let server = Server::counting();
    let grants = format!(
        "write = ['data']\n{0}http_reads = ['* {1}/**']\napprove = ['write **', '* {1}/**']",
        server.grant(),
        server.url
    );
    let project = project(&grants, &format!("approve = ['write data/log', 'POST {}/ping']", server.url));
    ["data/log", "data/a"].iter().for_each(|path| project.put(path, "old"));
    steps(&project, &[&["write", "data/log", "new"], &["http", "POST", &server.at("/ping"), "x"]]).ok();
    for step in [&["write", "data/a", "new"][..], &["http", "POST", &server.at("/pay"), "x"]] {
        assert_has(steps(&project, &[step]).fails("unconfirmed"), "`approve` of the ceiling");
    }
    assert_eq!((project.get("data/a").unwrap(), server.count("POST")), ("old".into(), 1));
}
