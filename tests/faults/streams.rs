//! A stdout that takes nothing, a terminal that hangs up, and one that is typed on too early.

use std::io::{Read, Write};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::{assert_whole, held, lived_in, under, writers};
use crate::agent::{model, project, steps};
use crate::support::server::{Response, Server};
use crate::support::terminal::Terminal;
use crate::support::{Project, Reply, assert_has, until};

#[test]
fn a_stdout_that_is_closed_or_full_is_an_error_and_the_work_is_kept() {
    let full = cfg!(target_os = "linux").then_some("exec >/dev/full");
    // The reader of the last one leaves before the shell lets toolcell start.
    for setup in full.into_iter().chain(["exec >&-", "{ read -r line || true; }"]) {
        let (project, id) = lived_in();
        let [call, ask, undo, remember, eval] = writers(&id);
        let others = [vec!["audit", "export"], vec!["serve", "--listen", "0"]];
        for args in [undo, call, ask, remember, eval].into_iter().chain(others) {
            let mut child = under(&project, setup, &args).stdin(Stdio::piped()).spawn().unwrap();
            drop(child.stdout.take());
            let reply = Reply::of(child);
            assert_eq!(reply.status, 1, "{setup} {args:?}: {reply:?}");
            assert_has(&reply.stderr, "cannot write to stdout");
            match args[0] {
                "call" => assert_has(reply.stderr, project.records().last().unwrap()["call_id"].as_str().unwrap()),
                "ask" => assert_has(reply.stderr, "resume"),
                _ => {}
            }
        }
        assert_eq!(project.get("data/b").unwrap(), "new");
        assert_whole(&project);
    }
}

#[test]
fn a_reader_that_has_seen_enough_is_no_error() {
    let project = Project::probe("").with_env("TOOLCELL_LOG", "error");
    project.put("long.json", json!({"text": "x".repeat(1 << 20)}).to_string());
    let mut call = project.start(&["call", "probe_echo", "@long.json"]);
    call.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let reply = Reply::of(call);
    assert_eq!((reply.status, &*reply.stderr), (0, ""));
}

#[test]
fn an_mcp_server_whose_answers_go_nowhere_ends() {
    let project = Project::probe("");
    assert_has(Reply::from(&mut under(&project, "exec >&-", &["mcp"])).stderr, "cannot write to stdout");

    let mut child = project.command(&["mcp"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let info = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info});
    writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})).unwrap();
    writeln!(input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    until(|| writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": "ping"})).is_err());
    let reply = Reply::of(child);
    assert_eq!(reply.status, 1);
    assert_has(reply.stderr, "cannot write to stdout");
}

#[test]
fn a_hang_up_cancels_a_call_which_reaches_the_record() {
    // Children inherit an ignored signal, as under `nohup cargo test`, and never a handler.
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _handler = runtime.block_on(async { signal(SignalKind::hangup()).unwrap() });
    let api = Server::start(|_| Response::Hang);
    let get: &[&str] = &["http", "GET", &api.at("/"), ""];
    let project = project(&model(&[steps(&[get])]), &format!("timeout = '10m'\n{}", api.grant()), "");
    let arguments = json!({"steps": [get]}).to_string();
    for (n, args) in [&["call", "probe_run", &arguments][..], &["ask", "go"], &["chat"]].into_iter().enumerate() {
        let mut child = project.command(args).stdin(Stdio::piped()).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(b"go\n");
        until(|| api.count("GET") > n);
        kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
        assert_ne!(Reply::of(child).status, -1);
        let records = project.records();
        assert_eq!((records.len(), &records[n]["outcome"]), (n + 1, &json!("cancelled")), "{args:?}");
    }
}

#[test]
fn under_nohup_a_call_goes_on() {
    let (api, release) = held();
    let project = Project::probe(&format!("timeout = '10m'\n{}", api.grant()));
    let arguments = json!({"steps": [["http", "GET", api.at("/"), ""], ["sleep", "100"]]}).to_string();
    let child = under(&project, "trap '' HUP", &["call", "probe_run", &arguments]).spawn().unwrap();
    until(|| api.count("GET") == 1);
    kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
    release.wait();
    Reply::of(child).ok();
}

#[test]
fn what_is_typed_ahead_answers_no_question() {
    let (api, release) = held();
    let project = Project::probe(&format!("timeout = '10m'\nwrite = ['data']\n{}", api.grant()));
    project.put("data/a", "old");
    let arguments = json!({"steps": [["http", "GET", api.at("/"), ""], ["remove", "data/a"]]}).to_string();
    let mut terminal = Terminal::start(project.command(&["--json", "call", "probe_run", &arguments]));
    terminal.type_line("yes");
    terminal.wait_for("yes");
    release.wait();
    terminal.answer("n");
    terminal.finish().fails("unconfirmed");
    assert_eq!(project.get("data/a").unwrap(), "old");
}
