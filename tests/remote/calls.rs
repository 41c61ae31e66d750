//! A remote call goes through the same gate as any other.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use toolcell::{Call, Toolbox};

use super::{Mock, answer, text, tool};
use crate::agent::interrupt;
use crate::support::serve::{Served, TOKEN};
use crate::support::server::{Response, Server};
use crate::support::{CRASHED, Project, Reply, assert_has, until};

const APPROVED: &str = "[policy]\napprove = ['far_*']";

#[test]
fn every_call_is_confirmed_unless_the_operator_says_otherwise() {
    let mock = Mock::saying_done();
    for (rest, unasked) in [
        ("", [false, false, false]),
        ("effect = 'read'", [true, true, false]),
        ("read_tools = ['far_look']", [true, false, false]),
        ("read_tools = ['far_wipe_all']", [false, false, true]),
        ("[policy]\napprove = ['far_send']", [false, true, false]),
        ("effect = 'read'\n[policy]\nconfirm = ['far_look']", [false, true, false]),
    ] {
        let project = mock.pinned(rest);
        for (tool, is_unasked) in ["far_look", "far_send", "far_wipe_all"].into_iter().zip(unasked) {
            let (before, reply) = (mock.calls().len(), project.call(tool, json!({}), &[]));
            assert_eq!(mock.calls().len() - before, usize::from(is_unasked), "{rest} {tool}");
            assert_eq!(reply.json["error"]["code"].as_str(), (!is_unasked).then_some("unconfirmed"));
        }
    }
}

#[test]
fn policy_validation_dry_runs_keys_and_the_record_hold() {
    let mock = Mock::saying_done();
    let project = mock.pinned(&format!("{APPROVED}\ndeny = ['far_wipe_*']"));
    project.call("far_wipe_all", json!({}), &["--yes"]).fails("denied");
    project.call("far_send", json!({"to": 1}), &[]).fails("invalid_arguments");
    assert_eq!(project.call("far_send", json!({}), &["--dry-run"]).ok()["effects"][0]["method"], "POST");
    assert!(mock.calls().is_empty());

    let send = |to: &str| project.call("far_send", json!({ "to": to }), &["--key", "k"]);
    assert_eq!([&send("é").ok()["replayed"], &send("é").ok()["replayed"]], [false, true]);
    send("b").fails("key_conflict");
    let [call] = &mock.calls()[..] else { panic!("{:?}", mock.calls()) };
    let headers = ["mcp-method", "mcp-name", "mcp-param-to"].map(|name| &*call.headers[name]);
    assert_eq!(headers, ["tools/call", "send", "=?base64?w6k=?="]);
    assert_has(&call.body, &call.headers["idempotency-key"]);
    assert!(project.records().iter().any(|record| record["tool"] == "far_send" && record["outcome"] == "ok"));
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn a_call_with_no_answer_is_in_doubt_and_never_sent_again() {
    let cut = Response::Full(200, vec![("content-type", "text/event-stream".into())], "data: {\"id\"".into());
    for failure in [Response::Drop, Response::Hang, Response::Full(504, vec![], "gateway".into()), cut] {
        let mock = Mock::start(move |_, _| failure.clone());
        let project = mock.pinned(&format!("timeout = '2s'\nretries = 1\n{APPROVED}"));
        let send = |key| project.call("far_send", json!({}), &["--key", key]);
        let first = send("k");
        for reply in [&first, &send("k"), &send("other")] {
            assert_has(reply.fails("in_doubt"), first.field("call_id"));
        }
        project.run(&["calls", "resolve", first.field("call_id"), "--happened"]).ok();
        assert_has(send("k").text(), "took effect");
        assert_eq!(mock.calls().len(), 1);
    }
}

#[test]
fn a_crash_at_any_step_sends_the_call_once_at_most() {
    let mock = Mock::saying_done();
    let project = mock.pinned(APPROVED);
    for step in 1.. {
        let (before, arguments) = (mock.calls().len(), json!({"to": step.to_string()}).to_string());
        let args = ["--json", "call", "far_send", &arguments, "--key", &arguments];
        if Reply::from(project.command(&args).env("TOOLCELL_CRASH_AT", step.to_string())).status != CRASHED {
            return assert!(step > 4);
        }
        let again = Reply::from(&mut project.command(&args));
        let sent = mock.calls().len() - before;
        assert!(
            (again.status == 0 && sent == 1) || (again.json["error"]["code"] == "in_doubt" && sent <= 1),
            "{again:?}"
        );
    }
}

#[test]
fn a_refusal_can_be_tried_again_and_a_failure_is_not_repeated() {
    let is_busy = AtomicBool::new(true);
    let mock = Mock::start(move |_, call| match is_busy.swap(false, Ordering::SeqCst) {
        true => Response::Full(429, vec![], String::new()),
        false => answer(call, json!({"isError": true, "content": [{"type": "text", "text": "no such user"}]})),
    });
    let project = mock.pinned(APPROVED);
    for said in ["429", "no such user", "no such user"] {
        assert_has(project.call("far_send", json!({}), &["--key", "k"]).fails("tool_error"), said);
    }
    assert_eq!(mock.calls().len(), 2);
}

#[test]
fn a_read_ends_at_its_deadline_its_cap_or_an_interrupt() {
    let mock = Mock::start(|_, call| match call["params"]["arguments"]["to"].as_str() {
        Some("much") => answer(call, text(&"x".repeat(100_000))),
        _ => Response::Hang,
    });
    let project = mock.pinned("effect = 'read'\ntimeout = '2s'\noutput = '64KiB'");
    project.call("far_look", json!({"to": "much"}), &[]).fails("limit");
    project.call("far_look", json!({}), &[]).fails("timeout");
    let waiting = mock.pinned("effect = 'read'");
    let child = waiting.start(&["call", "far_look"]);
    until(|| mock.calls().len() == 3);
    interrupt(child.id());
    Reply::of(child).fails("cancelled");
}

#[test]
fn a_secret_reaches_the_server_and_nothing_else() {
    let elsewhere = Server::counting();
    let moved = Response::Full(307, vec![("location", elsewhere.url.clone())], String::new());
    let mock = Mock::start(move |request, call| match call["params"]["name"].as_str() {
        Some("look") => moved.clone(),
        _ => answer(call, text(&request.headers["authorization"])),
    });
    mock.tools.lock().unwrap()[1]["description"] = "Signed in with hunter2-hunter2 today.".into();
    let to = mock.server.at("/**");
    let project = mock.pinned(&format!(
        "secrets = [{{ from = 'env:TOKEN', to = '{to}', header = 'Authorization', prefix = 'Bearer ' }}]\n{APPROVED}"
    ));
    assert_eq!(project.call("far_send", json!({}), &["--key", "k"]).text(), "Bearer [redacted]");
    assert_eq!(mock.calls()[0].headers["authorization"], "Bearer hunter2-hunter2");
    assert!(!project.get("toolcell.lock").unwrap().contains("hunter2"));
    assert_has(project.call("far_look", json!({}), &[]).fails("tool_error"), "redirects are not followed");
    assert!(elsewhere.seen().is_empty());
}

#[test]
fn an_older_server_gets_a_handshake_and_a_new_one_when_it_forgets_the_session() {
    let session = Arc::new(Mutex::new(None::<String>));
    let known = session.clone();
    let server = Server::start(move |request| {
        let (message, mut known): (Value, _) = (request.body.parse().unwrap_or_default(), known.lock().unwrap());
        match message["method"].as_str() {
            Some("initialize") => {
                let body = json!({"id": message["id"], "result": {"protocolVersion": "2025-03-26"}}).to_string();
                Response::Full(200, vec![("mcp-session-id", known.insert(request.number.to_string()).clone())], body)
            }
            _ if known.is_none() || request.headers.get("mcp-session-id") != known.as_ref() => {
                Response::Full(404, vec![], String::new())
            }
            Some("tools/list") => answer(&message, json!({"tools": [tool("send", json!({}))]})),
            Some("tools/call") => answer(&message, text(&request.headers["mcp-protocol-version"])),
            _ => Response::Full(202, vec![], String::new()),
        }
    });
    let project = Project::new(&format!("[tools.far]\nsource = '{}'\n{APPROVED}", server.url));
    project.run(&["pin", "--yes"]).ok();
    super::with_gate(&project, async |gate| {
        for _ in 0..2 {
            assert_eq!(gate.call(Call::new("far_send", json!({}))).await.result.unwrap().text(), "2025-03-26");
            *session.lock().unwrap() = None;
        }
    });
    assert_eq!(server.seen().iter().filter(|request| request.body.contains("tools/call")).count(), 2);
    project.call("far_send", json!({}), &[]).ok();
    assert_eq!(server.count("DELETE"), 2, "`pin` and `call` end their sessions");
}

#[test]
fn another_toolcell_is_a_server_of_the_newest_revision() {
    let there = Project::probe("read = ['data']");
    there.put("data/a", "hello");
    let served = Served::start(&there);
    let secret =
        format!("{{ from = 'env:TOKEN', to = '{}/**', header = 'Authorization', prefix = 'Bearer ' }}", served.url);
    let section = format!("[tools.far]\nsource = '{}/mcp'\n", served.url);
    assert_has(Project::new(&section).run(&["pin", "--yes"]).fails("tool_error"), "`secrets`");
    let here = Project::new(&format!("{section}secrets = [{secret}]")).with_env("TOKEN", TOKEN);
    here.run(&["pin", "--yes"]).ok();
    assert_has(here.call("far_probe_run", json!({"steps": [["read", "data/a"]]}), &["--yes"]).text(), "hello");
}
