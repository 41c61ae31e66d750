//! `/mcp`, in each revision.

use serde_json::{Value, json};

use super::{KEYS, Team, borrowed, mcp, model, stateless};
use crate::agent::agent;
use crate::support::mcp::{code, text};
use crate::support::serve::{Answer, Client, Served, Stream};
use crate::support::server::{Response, Server};
use crate::support::{Project, assert_has, until};

/// A session of an older revision, whose client can ask its user.
#[derive(Clone)]
pub struct Session(Client, String);

impl Session {
    pub fn open(client: &Client, revision: &str) -> Self {
        let params = json!({"protocolVersion": revision, "capabilities": {"elicitation": {}}, "clientInfo": {"name": "t", "version": "1"}});
        let hello = client.post("/mcp", json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}));
        assert_eq!(hello.at("/result/protocolVersion"), revision);
        let session = Self(client.clone(), hello.headers["mcp-session-id"].clone());
        assert_eq!(session.send(json!({"method": "notifications/initialized"})).status, 202);
        session
    }

    pub fn begin(&self, mut message: Value) -> std::net::TcpStream {
        message["jsonrpc"] = "2.0".into();
        self.0.begin("POST", "/mcp", &[("mcp-session-id", &self.1)], &message.to_string())
    }

    pub fn send(&self, message: Value) -> Answer {
        Stream::read(self.begin(message)).whole()
    }

    pub fn bare(&self, method: &str) -> Stream {
        self.0.stream(method, "/mcp", &[("mcp-session-id", &self.1)], "")
    }

    /// The same session id in another caller's hands.
    pub fn held_by(&self, client: &Client) -> Self {
        Self(client.clone(), self.1.clone())
    }
}

pub fn call(params: Value) -> Value {
    json!({"id": 7, "method": "tools/call", "params": params})
}

pub fn probe(steps: &[&[&str]]) -> Value {
    json!({"name": "probe_run", "arguments": {"steps": steps}})
}

pub fn accepting(mut params: Value, asked: &Answer) -> Value {
    params["requestState"] = asked.at("/result/requestState").into();
    params["inputResponses"] = json!({"confirm": {"action": "accept", "content": {}}});
    params
}

#[test]
fn every_revision_lists_and_calls_in_plain_json() {
    let project = Project::kit("");
    let served = Served::start(&project);
    let sum = json!({"name": "kit_sum", "arguments": {"numbers": [1, 2]}});
    let check = |list: Answer, result: Answer, kind: Value| {
        assert_has(&list.body, r#""name":"kit_sum""#);
        assert_eq!(result.headers["content-type"], "application/json");
        assert_eq!(
            (&result.json["result"]["structuredContent"]["count"], &result.json["result"]["resultType"]),
            (&json!(2), &kind)
        );
    };
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let session = Session::open(&served, revision);
        check(session.send(json!({"id": 1, "method": "tools/list"})), session.send(call(sum.clone())), Value::Null);
    }
    check(mcp(&served, "tools/list", json!({})), mcp(&served, "tools/call", sum.clone()), json!("complete"));
    let alone = served.post("/mcp", json!({"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": sum}));
    assert_eq!((alone.at("/id"), code(&alone.json["result"])), ("a", "ok"));
    assert_eq!([served.anonymous().post("/mcp", json!({})).status, served.get("/mcp").status], [401, 405]);
}

#[test]
fn a_message_that_is_wrong_is_refused_and_runs_nothing() {
    let project = Project::kit("");
    let served = Served::start(&project);
    let refusal = |headers: &[(&str, &str)], body: &str| {
        let answer = served.send("POST", "/mcp", headers, body);
        (answer.status, answer.json["error"]["code"].as_i64().unwrap())
    };
    let (headers, body) = stateless("tools/call", json!({"name": "kit_random"}));
    let headers = borrowed(&headers);
    for (junk, code) in [("", -32700), ("{", -32700), ("[]", -32600), ("{}", -32600), (r#"{"jsonrpc":"2.0"}"#, -32600)]
    {
        assert_eq!(refusal(&[], junk), (400, code), "{junk}");
    }
    assert_eq!(refusal(&[], &format!("[{body}]")), (400, -32600));
    assert_eq!(refusal(&[], &format!("{{\"a\":{}", "[".repeat(100_000))).0, 400);
    for left_out in 0..headers.len() {
        let rest: Vec<_> = [&headers[..left_out], &headers[left_out + 1..]].concat();
        assert_eq!(refusal(&rest, &body), (400, -32020));
    }
    assert_eq!(refusal(&[&headers[..], &[("mcp-name", "kit_echo")]].concat(), &body), (400, -32020));
    assert_eq!(
        refusal(&[("mcp-protocol-version", "1999")], r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#),
        (400, -32022)
    );
    assert_eq!(refusal(&[], r#"{"jsonrpc":"2.0","id":1,"method":"prompts/list"}"#), (200, -32601));
    assert_eq!(project.records(), [] as [Value; 0]);
    assert_eq!(mcp(&served, "tools/call", json!({"name": "kit_none"})).json["error"]["code"], -32602);
}

#[test]
fn progress_comes_as_events_before_the_result() {
    let project = Project::kit("");
    let served = Served::start(&project);
    let params = json!({"name": "kit_steps", "arguments": {"count": 2}, "_meta": {"progressToken": "p"}});
    let kinds = |events: Stream| -> Vec<String> {
        events.map(|event| event.data["method"].as_str().unwrap_or("result").replace("notifications/", "")).collect()
    };
    let (headers, body) = stateless("tools/call", params.clone());
    assert_eq!(kinds(served.stream("POST", "/mcp", &borrowed(&headers), &body)), ["progress", "progress", "result"]);
    let session = Session::open(&served, "2025-11-25");
    assert_eq!(
        kinds(Stream::read(session.begin(call(params)))),
        ["message", "progress", "message", "progress", "result"]
    );
    let json_only = [&borrowed(&headers)[..], &[("accept", "application/json")]].concat();
    assert_eq!(text(&served.send("POST", "/mcp", &json_only, &body).json["result"]), "done");
}

#[test]
fn each_revision_cancels_in_its_own_way() {
    let api = Server::start(|_| Response::Hang);
    let Team { project, ann, bob, served: _served, .. } =
        Team::new(&format!("write = ['data']\ntimeout = '1h'\n{}", api.grant()));
    let hang = probe(&[&["write", "data/a", "x"], &["http", "GET", &api.at("/"), ""]]);
    let (headers, body) = stateless("tools/call", hang.clone());
    let connection = ann.begin("POST", "/mcp", &borrowed(&headers), &body);
    until(|| api.seen().len() == 1);
    drop(connection);
    until(|| project.records().len() == 1);

    // In a session, neither a broken connection nor another caller cancels.
    let (session, cancel) =
        (Session::open(&ann, "2025-11-25"), json!({"method": "notifications/cancelled", "params": {"requestId": 7}}));
    let connection = session.begin(call(hang.clone()));
    until(|| api.seen().len() == 2);
    drop(connection);
    assert_eq!(session.held_by(&bob).send(cancel.clone()).status, 404);
    assert_eq!(Session::open(&bob, "2025-11-25").send(cancel.clone()).status, 202);
    assert_eq!(project.records().len(), 1);
    session.send(cancel);
    until(|| project.records().len() == 2);

    let connection = session.begin(call(hang));
    until(|| api.seen().len() == 3);
    assert_eq!(session.bare("DELETE").status, 200);
    assert_eq!(code(&Stream::read(connection).whole().json["result"]), "cancelled");
    assert!(project.records().iter().all(|record| record["outcome"] == "cancelled" && record["caller"] == "ann"));
    assert_eq!(project.get("data/a"), None);
}

#[test]
fn a_session_and_its_question_belong_to_their_caller() {
    let api = Server::counting();
    let team = Team::new(&api.grant());
    let session = Session::open(&team.ann, "2025-06-18");
    let mut events = Stream::read(session.begin(call(probe(&[&["http", "POST", &api.at("/pay"), "5"]]))));
    let question = events.next().unwrap().data;
    assert_has(&question["params"]["message"], &api.at("/pay"));
    let yes = json!({"id": question["id"], "result": {"action": "accept", "content": {}}});

    let theirs = session.held_by(&team.bob);
    assert_eq!([theirs.send(yes.clone()).status, theirs.bare("GET").status, theirs.bare("DELETE").status], [404; 3]);
    Session::open(&team.bob, "2025-06-18").send(yes.clone());
    assert_eq!(api.count("POST"), 0);

    assert_eq!([session.send(yes.clone()).status, session.send(yes).status], [202; 2]);
    assert_eq!((text(&events.next().unwrap().data["result"]), api.count("POST")), ("ok 200 reply-1", 1));
    assert_eq!([session.bare("DELETE").status, session.send(json!({"id": 1, "method": "ping"})).status], [200, 404]);
}

#[test]
fn a_question_whose_connection_breaks_waits_in_the_store() {
    let api = Server::counting();
    let team = Team::new(&api.grant());
    let session = Session::open(&team.ann, "2025-11-25");
    Stream::read(session.begin(call(probe(&[&["http", "POST", &api.at("/pay"), "5"]])))).next().unwrap();
    until(|| team.ann.get("/v1/approvals").json["approvals"][0].is_object());
    assert_eq!(api.count("POST"), 0);
}

#[test]
fn a_request_state_works_once_for_its_caller_and_its_effect() {
    let api = Server::counting();
    let team = Team::new(&api.grant());
    let pay = |amount| probe(&[&["http", "POST", &api.at("/a"), amount], &["http", "POST", &api.at("/b"), amount]]);
    let is_refused = |client, params| mcp(client, "tools/call", params).json["error"]["code"] == -32602;
    let first = mcp(&team.ann, "tools/call", pay("5"));
    assert_has(first.at("/result/inputRequests/confirm/params/message"), &api.at("/a"));
    assert!(is_refused(&team.bob, accepting(pay("5"), &first)) && is_refused(&team.ann, accepting(pay("500"), &first)));

    // Coming back with no answer is no yes and no no.
    let mut silent = accepting(pay("5"), &first);
    silent["inputResponses"] = json!({});
    let again = mcp(&team.ann, "tools/call", silent);
    assert_eq!(
        (&again.json["result"]["inputRequests"], api.count("POST")),
        (&first.json["result"]["inputRequests"], 0)
    );

    let second = mcp(&team.ann, "tools/call", accepting(pay("5"), &again));
    assert!(is_refused(&team.ann, accepting(pay("5"), &again)));
    let racers: Vec<_> = std::thread::scope(|scope| {
        let race = || mcp(&team.ann, "tools/call", accepting(pay("5"), &second)).json["result"].is_object();
        [(); 4].map(|()| scope.spawn(race)).into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    assert_eq!((racers.iter().filter(|won| **won).count(), api.count("POST")), (1, 2));
}

#[test]
fn a_caller_who_may_not_approve_is_not_asked() {
    let api = Server::counting();
    let team = Team::new(&api.grant());
    let result = &mcp(&team.cy, "tools/call", probe(&[&["http", "POST", &api.at("/a"), ""]])).json["result"];
    assert_eq!((code(result), api.count("POST")), ("unconfirmed", 0));
    assert!(result["_meta"]["toolcell/approval-id"].is_string());
}

#[test]
fn a_key_belongs_to_its_caller() {
    let team = Team::of(Project::kit(KEYS));
    let random = |client| {
        let params = json!({"name": "kit_random", "_meta": {"toolcell/idempotency-key": "k"}});
        text(&mcp(client, "tools/call", params).json["result"]).to_owned()
    };
    let first = random(&team.ann);
    assert!(first == random(&team.ann) && first != random(&team.bob));
}

#[test]
fn calls_count_against_the_callers_limit() {
    let api = Server::start(|_| Response::Hang);
    let team = Team::new(&format!("{}[server.limits]\ncalls = 1", api.grant()));
    let _waiting = Session::open(&team.ann, "2025-11-25").begin(call(probe(&[&["http", "GET", &api.at("/"), ""]])));
    until(|| api.seen().len() == 1);
    assert_eq!([&team.ann, &team.bob].map(|client| mcp(client, "tools/call", probe(&[])).status), [429, 200]);
}

#[test]
fn listeners_hear_of_a_reload_and_do_not_hold_up_the_drain() {
    let api = Server::counting();
    let mut team = Team::new(&api.grant());
    let mut old = Session::open(&team.ann, "2025-11-25").bare("GET");
    let (headers, body) = stateless("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let mut new = team.ann.stream("POST", "/mcp", &borrowed(&headers), &body);
    assert_eq!(new.next().unwrap().data["method"], "notifications/subscriptions/acknowledged");
    team.project.put("toolcell.toml", team.project.get("toolcell.toml").unwrap() + "[policy]\ndeny = ['probe_echo']");
    for stream in [&mut old, &mut new] {
        assert_eq!(stream.next().unwrap().data["method"], "notifications/tools/list_changed");
    }
    assert!(!mcp(&team.ann, "tools/list", json!({})).body.contains("probe_echo"));

    mcp(&team.ann, "tools/call", probe(&[&["http", "POST", &api.at("/a"), ""]])).at("/result/requestState");
    team.served.terminate();
    assert_eq!((old.count(), &new.last().unwrap().data["result"]["resultType"]), (0, &json!("complete")));
    assert!(team.served.child.wait().unwrap().success());
    assert_eq!(team.project.records()[0]["outcome"], "unconfirmed");
}

#[test]
fn an_agent_is_a_tool_only_if_it_is_offered_and_its_questions_are_the_calls() {
    let api = Server::counting();
    let model = model(&api);
    let ask = |message: &str| json!({"name": "agent_toolcell", "arguments": {"message": message}});
    let plain = Team::with_agent(&model, &api, "");
    assert_eq!(mcp(&plain.ann, "tools/call", ask("hi")).json["error"]["code"], -32602);

    let team = Team::new(&format!("{}{}[server]\nmcp_agents = ['toolcell']", api.grant(), agent(&model.url, "")));
    assert_has(mcp(&team.ann, "tools/list", json!({})).body, "agent_toolcell");
    assert_eq!(text(&mcp(&team.ann, "tools/call", ask("hi")).json["result"]), "heard: hi");
    assert_eq!(
        code(&mcp(&team.ann, "tools/call", json!({"name": "agent_toolcell"})).json["result"]),
        "invalid_arguments"
    );
    let asked = mcp(&team.ann, "tools/call", ask("pay 1"));
    let done = mcp(&team.ann, "tools/call", accepting(ask("pay 1"), &asked));
    assert_eq!((text(&done.json["result"]), api.count("POST")), ("paid", 1));
    let run = format!("/v1/runs/{}", done.at("/result/_meta/toolcell~1call-id"));
    assert_eq!([team.ann.get(&run).status, team.bob.get(&run).status], [200, 404]);
}
