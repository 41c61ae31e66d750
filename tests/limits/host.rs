//! What the host holds, shows and waits for.

use serde_json::json;

use super::x;
use crate::agent::{agent, calls, model, says};
use crate::support::mcp::{Client, code, text};
use crate::support::serve::Served;
use crate::support::server::{Response, Server};
use crate::support::{Project, assert_has, until};

#[test]
fn calls_beyond_the_room_of_the_queue_are_refused() {
    let project = Project::probe("timeout = '1h'");
    let mut client = Client::new(&project);
    client.steps(&[]);
    for _ in 0..(512 << 20) / (32 << 10) {
        client.begin_steps(&[&["sleep", "3600000"]]);
    }
    let refused = client.receive()["result"].take();
    assert_eq!((code(&refused), &refused["_meta"]["toolcell/error"]["retryable"]), ("limit", &json!(true)));
    assert_has(text(&refused), "too many calls");
}

#[test]
fn a_store_that_stays_locked_is_given_up_on() {
    let project = Project::probe("");
    project.steps(&[], &[]).ok();
    let other = project.database();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_has(project.steps(&[], &[]).fails("storage"), "another program keeps it locked");
}

#[test]
fn a_question_shows_only_so_much() {
    let project = Project::probe("write = ['data']\n[policy]\nconfirm = ['probe_echo']");
    project.put("data/a", "old");
    project.call("probe_echo", json!({"text": x(100_000)}), &[]).fails("unconfirmed");
    project.steps(&[&["fill", "data/a", "5"]], &[]).fails("unconfirmed");
    let shown = project.run(&["approvals", "list"]).stdout;
    assert!(shown.contains(&x(65_000)) && !shown.contains(&x(64 << 10)) && shown.contains("data/a"));
}

#[test]
fn a_run_makes_sixteen_reads_at_once() {
    let api = Server::start(|_| Response::Hang);
    let ids: Vec<_> = (0..17).map(|n| n.to_string()).collect();
    let get = |id| (id, "kit_get", json!({"url": api.at(&format!("/api/{id}"))}));
    let model = model(&[calls(&ids.iter().map(String::as_str).map(get).collect::<Vec<_>>())]);
    let project = Project::kit(&format!("timeout = '10m'\n{}{}", api.grant(), agent(&model.url, "")));
    let ask = project.start(&["ask", "go"]);
    until(|| api.count("GET") >= 16);
    crate::agent::interrupt(ask.id());
    crate::support::Reply::of(ask).fails("cancelled");
    assert_eq!(api.count("GET"), 16);
}

#[test]
fn a_stream_passes_on_two_thousand_notices() {
    let steps = |id| (id, "kit_steps", json!({"count": 900}));
    let model = model(&[calls(&["a", "b", "c"].map(steps)), says("done")]);
    let project = Project::kit(&agent(&model.url, ""));
    let served = Served::start(&project);
    let events = served.stream("POST", "/v1/runs", &[], r#"{"prompt": "go", "stream": true}"#);
    assert_eq!(events.filter(|event| ["log", "progress"].contains(&&*event.name)).count(), 2000);
}
