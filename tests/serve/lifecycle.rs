use std::io::Read;
use std::net::Shutdown;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::model::{Puppet, agent, obedient};
use super::runs::{edit, stream, text};
use super::{FILES, answer, as_user, key};
use crate::support::serve::{Served, TOKEN};
use crate::support::server::{Response, Server};
use crate::support::{Project, Reply, assert_has, section, until};

#[test]
fn sigterm_lets_work_end_and_takes_no_more() {
    let model = Puppet::start();
    let project = Project::kit(&(agent(&model.url, "") + "[server]\ndrain = '10m'"));
    let mut served = Served::start(&project);
    let (events, reply, _idle) = (stream(&served, "r"), model.asked(), served.connect());
    served.terminate();
    until(|| served.anonymous().get("/readyz").status == 503);
    served.anonymous().get("/healthz").ok();
    assert_has(served.post("/v1/tools/kit_echo", json!({"text": "hi"})).fails(503, "limit"), "stopping");
    reply.end("done");
    assert_eq!(text(&events.collect::<Vec<_>>()), "done");
    assert!(served.child.wait().unwrap().success());
}

#[test]
fn a_run_that_outlasts_the_drain_can_be_resumed() {
    let model = Puppet::start();
    let project = Project::kit(&(agent(&model.url, "") + "[server]\ndrain = '100ms'"));
    let mut served = Served::start(&project);
    let (events, _reply) = (stream(&served, "r"), model.asked());
    served.terminate();
    assert_eq!(events.last().unwrap().data["status"], "cancelled");
    assert!(served.child.wait().unwrap().success());
    let served = Served::start(&project);
    let resumed = served.stream("POST", "/v1/runs/r/resume", &[], r#"{"stream": true}"#);
    model.asked().end("done");
    assert_eq!(resumed.last().unwrap().data["output"], "done");
}

#[test]
fn a_reload_changes_keys_and_tools_together_and_a_bad_one_changes_nothing() {
    let project = Project::kit(&key("old", ""));
    let served = Served::start(&project);
    let echo = |name| as_user(&served, name).post("/v1/tools/kit_echo", json!({"text": "hi"})).status;
    let next = section("kit", &key("new", "[policy]\ndeny = ['kit_echo']"));
    project.put("toolcell.toml", format!("{next}[server.limit]"));
    until(|| served.log().contains("the previous config stays in force"));
    assert_eq!([echo("old"), echo("new")], [200, 401]);
    project.put("toolcell.toml", next);
    until(|| {
        let status = echo("new");
        assert_ne!(status, 200);
        status == 403
    });
    assert_eq!(echo("old"), 401);
}

#[test]
fn a_key_in_a_file_changes_with_the_file() {
    let project = Project::kit("[server.keys.a]\nfrom = 'file:a.key'");
    project.put("a.key", "first-key");
    let served = Served::start(&project);
    let me = |token| served.with_token(token).get("/v1/me").status;
    project.put("a.key", "second-key");
    until(|| me("second-key") == 200);
    assert_eq!(me("first-key"), 401);
    project.put("a.key", "");
    until(|| me("second-key") == 401);
    assert_eq!(me(""), 401);
}

#[test]
fn taking_a_key_away_does_not_wait_for_trust_and_stops_its_parked_run() {
    let model = obedient();
    let config = |name| [FILES, &key(name, ""), &agent(&model.url, "")].concat();
    let project = Project::new(&config("old"));
    project.put("data/note", "old");
    let trust = || Reply::from(&mut project.bare(&["--json", "--yes", "trust"])).ok().clone();
    trust();
    let served = Served::from(project.bare(&[]).env("TOOLCELL_TOKEN", TOKEN));
    let me = |name| as_user(&served, name).get("/v1/me").status;
    let parked = as_user(&served, "old").post("/v1/runs", edit("r"));
    project.put("toolcell.toml", config("new"));
    until(|| me("old") == 401);
    assert_eq!(me("new"), 401);
    assert_eq!(answer(&served, parked.at("/approvals/0"), "approve").ok()["resumed"], false);
    trust();
    until(|| me("new") == 200);
    assert_eq!(project.get("data/note").unwrap(), "old");
}

#[test]
fn it_is_not_ready_while_its_store_cannot_be_read() {
    let project = Project::kit("");
    let served = Served::start(&project);
    project.sql("ALTER TABLE audit RENAME TO gone");
    served.anonymous().get("/readyz").fails(503, "storage");
    project.sql("ALTER TABLE gone RENAME TO audit");
    served.anonymous().get("/readyz").ok();
    assert_has(project.run(&["serve", "--listen", &format!("127.0.0.1:{}", served.port)]).fails("config"), "--listen");
}

#[test]
fn a_call_in_an_mcp_session_is_drained_even_if_its_connection_has_gone() {
    let turn = Arc::new(Mutex::new(()));
    let (waited, stalled) = (turn.clone(), turn.lock().unwrap());
    let api = Server::start(move |_| waited.lock().map(|_| Response::ok("late")).unwrap());
    let project = Project::probe(&[&api.grant(), "timeout = '10m'\n[server]\ndrain = '10m'"].concat());
    let mut served = Served::start(&project);
    let message = |method, params| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let hello = served.post("/mcp", message("initialize", json!({"protocolVersion": "2025-11-25"})));
    let call = json!({"name": "probe_run", "arguments": {"steps": [["http", "GET", api.at("/"), ""]]}});
    let session = [("mcp-session-id", &*hello.headers["mcp-session-id"])];
    let mut connection = served.begin("POST", "/mcp", &session, &message("tools/call", call).to_string());
    until(|| api.count("GET") == 1);
    connection.shutdown(Shutdown::Write).unwrap();
    let _ = connection.read_to_end(&mut vec![]);
    served.terminate();
    until(|| served.log().contains("what is under way"));
    drop(stalled);
    assert!(served.child.wait().unwrap().success());
    assert_eq!(project.records()[0]["outcome"], "ok");
}
