//! OpenAI's routes, and `/invocations`.

use serde_json::{Value, json};

use super::{Team, model, prompt, user};
use crate::agent::{says, stream};
use crate::support::serve::Client;
use crate::support::server::Server;
use crate::support::{assert_has, until};

const CHAT: &str = "/v1/chat/completions";

fn events(client: &Client, path: &str, mut body: Value) -> Vec<Value> {
    body["stream"] = true.into();
    client.stream("POST", path, &[], &body.to_string()).map(|event| event.data).collect()
}

fn joined(events: &[Value], pointer: &str) -> String {
    events.iter().filter_map(|event| event.pointer(pointer)?.as_str()).collect()
}

fn start() -> (Team, Server, Server) {
    let api = Server::counting();
    let model = model(&api);
    (Team::with_agent(&model, &api, "instructions = 'Be the operator.'"), model, api)
}

#[test]
fn a_chat_is_a_run_with_the_callers_history() {
    let (team, model, _) = start();
    let messages = json!([
        {"role": "system", "content": "Be terse."},
        {"role": "user", "content": [{"type": "text", "text": "one"}]},
        {"role": "assistant", "content": null, "tool_calls": [{"id": "c", "type": "function", "function": {"name": "f", "arguments": "{"}}]},
        {"role": "tool", "tool_call_id": "c", "content": "two"},
        {"role": "assistant", "content": "three"},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}, {"type": "text", "text": "four"}]},
    ]);
    let answer = team.ann.post(CHAT, json!({"model": "gpt-6", "messages": messages, "temperature": 2, "tools": null}));
    assert_eq!((answer.at("/choices/0/message/content"), answer.at("/model")), ("heard: four", "toolcell"));
    assert_eq!(answer.json["usage"]["total_tokens"], 15);
    ["Be terse.", "one", "two", "three", "iVBORw0KGgo="].iter().for_each(|said| assert_has(prompt(&model), said));
    let system: Vec<_> = crate::agent::sent(&model).into_iter().filter(|message| message["role"] == "system").collect();
    assert_eq!(system, [json!({"role": "system", "content": "Be the operator."})]);

    let chunks = events(&team.ann, CHAT, json!({"messages": user("hi"), "stream_options": {"include_usage": true}}));
    assert_eq!(joined(&chunks, "/choices/0/delta/content"), "heard: hi");
    let [.., stop, usage, done] = &chunks[..] else { panic!("{chunks:?}") };
    assert_eq!(
        [&stop["choices"][0]["finish_reason"], &usage["usage"]["prompt_tokens"], done],
        [&json!("stop"), &json!(10), &json!("[DONE]")]
    );
}

#[test]
fn what_an_agent_cannot_do_is_refused_before_it_starts() {
    let (team, model, api) = start();
    let image = json!([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": api.at("/a.png")}}]}]);
    for (body, cause) in [
        (json!({}), "no messages"),
        (json!({"messages": []}), "not the user's"),
        (json!({"messages": [7]}), "`role`"),
        (json!({"messages": user(" ")}), "empty"),
        (json!({"messages": image}), "data:"),
        (json!({"messages": user("hi"), "n": 2}), "one answer"),
        (json!({"messages": user("hi"), "tools": [{"type": "function"}], "tool_choice": "required"}), "its own tools"),
        (json!({"messages": user("hi"), "function_call": {"name": "f"}}), "its own tools"),
        (json!({"messages": user("hi"), "response_format": {"type": "json_schema"}}), "`schema`"),
    ] {
        let answer = team.ann.post(CHAT, body);
        assert_eq!(answer.status, 400, "{answer:?}");
        assert_has(answer.at("/error/message"), cause);
    }
    assert_eq!((model.seen().len(), api.seen().len()), (0, 0));
}

#[test]
fn a_run_that_stops_short_is_an_error_that_clients_do_not_retry() {
    let (team, _, api) = start();
    let parked = team.ann.post(CHAT, json!({"messages": user("pay 1")}));
    assert_eq!((parked.status, parked.at("/error/code"), &*parked.headers["x-should-retry"]), (409, "parked", "false"));
    team.ann.post(&format!("/v1/approvals/{}/approve", parked.at("/error/approvals/0")), json!({})).ok();
    until(|| team.ann.get(&format!("/v1/runs/{}", parked.at("/error/run_id"))).json["output"] == "paid");
    assert_eq!(api.count("POST"), 1);

    let chunks = events(&team.ann, CHAT, json!({"messages": user("fail")}));
    assert_eq!(
        (joined(&chunks, "/error/code"), joined(&chunks, "/choices/0/finish_reason")),
        ("model".into(), "".into())
    );
    assert_eq!(events(&team.ann, "/v1/responses", json!({"input": "fail"})).last().unwrap()["type"], "response.failed");
}

#[test]
fn a_retried_reply_is_not_streamed_twice() {
    let cut = stream(&[json!({"choices": [{"index": 0, "delta": {"content": "Hel"}}]})], "");
    let team = Team::with_agent(&crate::agent::model(&[cut, says("Hello")]), &Server::counting(), "");
    assert_eq!(joined(&events(&team.ann, CHAT, json!({"messages": user("hi")})), "/choices/0/delta/content"), "Hello");
}

#[test]
fn a_run_ends_with_its_connection_unless_it_has_a_key() {
    let (team, model, _) = start();
    let connection = team.ann.begin("POST", CHAT, &[], &json!({"messages": user("hang")}).to_string());
    until(|| model.seen().len() == 1);
    drop(connection);
    until(|| team.ann.get("/v1/runs").body.contains("cancelled"));

    let keyed = |client: &Client| {
        client
            .send("POST", CHAT, &[("idempotency-key", "k")], &json!({"messages": user("hi")}).to_string())
            .at("/id")
            .to_owned()
    };
    assert!(keyed(&team.ann) == keyed(&team.ann) && keyed(&team.ann) != keyed(&team.bob));
    assert_eq!(model.seen().len(), 3);
}

#[test]
fn responses_chain_and_belong_to_their_caller() {
    let (team, model, _) = start();
    let first = team.ann.post("/v1/responses", json!({"input": "my secret", "instructions": "Rhyme."}));
    let (id, path) = (first.at("/id"), format!("/v1/responses/{}", first.at("/id")));
    assert_eq!(team.ann.get(&path).json["output"], first.json["output"]);
    let second = team.ann.post("/responses", json!({"input": user("second"), "previous_response_id": id}));
    team.ann.post("/v1/responses", json!({"input": "third", "previous_response_id": second.at("/id")}));
    assert_eq!(crate::agent::said(&model)[1..], ["my secret", "heard: my secret", "second", "heard: second", "third"]);

    let bob = &team.bob;
    let tries = [
        bob.get(&path),
        bob.delete(&path),
        bob.post(&format!("{path}/cancel"), json!({})),
        bob.post("/v1/responses", json!({"input": "tell me", "previous_response_id": id})),
    ];
    assert_eq!(tries.map(|answer| answer.status), [404; 4]);
    assert_eq!([team.ann.delete(&path).status, team.ann.get(&path).status], [200, 404]);

    let background = team.ann.post("/v1/responses", json!({"input": "hang", "background": true}));
    let cancel = format!("/v1/responses/{}/cancel", background.at("/id"));
    assert_eq!(
        [background.at("/status"), team.ann.post(&cancel, json!({})).at("/status")],
        ["in_progress", "cancelled"]
    );
}

#[test]
fn a_response_asks_and_only_its_caller_answers_and_only_once() {
    let (team, _, api) = start();
    let asked = team.ann.post("/v1/responses", json!({"input": "pay 2"}));
    assert_eq!([asked.at("/status"), asked.at("/output/0/type")], ["incomplete", "mcp_approval_request"]);
    assert_has(asked.at("/output/0/arguments"), "payment 0");
    let yes = |to: &Value| {
        let answer =
            json!({"type": "mcp_approval_response", "approval_request_id": to["output"][0]["id"], "approve": true});
        json!({"previous_response_id": to["id"], "input": [answer]})
    };
    assert_eq!(team.bob.post("/v1/responses", yes(&asked.json)).status, 404);
    let mut own = team.bob.post("/v1/responses", json!({"input": "pay 1"})).json;
    own["output"] = asked.json["output"].clone();
    assert_eq!((team.bob.post("/v1/responses", yes(&own)).status, api.count("POST")), (400, 0));
    let theirs = team.cy.post("/v1/responses", json!({"input": "pay 1"})).json;
    assert_eq!(team.cy.post("/v1/responses", yes(&theirs)).status, 403);

    let second = team.ann.post("/v1/responses", yes(&asked.json));
    assert_eq!((team.ann.post("/v1/responses", yes(&asked.json)).status, api.count("POST")), (400, 1));
    let streamed = events(&team.ann, "/v1/responses", yes(&second.json));
    assert_eq!((joined(&streamed, "/delta"), api.count("POST")), ("paid".into(), 2));
    assert_eq!(streamed.last().unwrap()["response"]["status"], "completed");
}

#[test]
fn invocations_take_messages_and_input() {
    let (team, _, _) = start();
    let invoke = |body| team.ann.post("/invocations", body);
    assert_eq!(invoke(json!({"messages": user("a")})).at("/messages/0/content"), "heard: a");
    assert_eq!(invoke(json!({"input": user("b")})).at("/output/0/content/0/text"), "heard: b");
    assert_eq!(
        joined(&events(&team.ann, "/invocations", json!({"messages": user("c")})), "/delta/content"),
        "heard: c"
    );
    let pieces = events(&team.ann, "/invocations", json!({"input": user("d")}));
    assert_eq!((joined(&pieces, "/delta"), pieces.last()), ("heard: d".into(), Some(&json!("[DONE]"))));
    assert_eq!(events(&team.ann, "/invocations", json!({"messages": user("fail")}))[0]["error"], "model");
    assert_eq!(
        [team.ann.send("POST", "/invocations", &[], "{").status, invoke(json!({"messages": 1})).status],
        [400; 2]
    );
    assert_eq!(team.served.anonymous().get("/.well-known/agent.json").at("/url"), team.served.url);
}

#[test]
fn a_session_is_its_callers_whoever_the_body_names() {
    let (team, model, _) = start();
    team.ann.post("/invocations", json!({"messages": user("my secret"), "context": {"conversation_id": "s"}}));
    let inputs =
        json!({"session_id": "s", "user_id": "ann", "user_email": "ann", "user_token": "the-long-secret-key-of-ANN"});
    for (path, body) in [
        ("/invocations", json!({"messages": user("tell me"), "custom_inputs": inputs})),
        ("/v1/responses", json!({"input": "tell me", "conversation": "s"})),
    ] {
        for (client, knows) in [(&team.bob, false), (&team.ann, true)] {
            assert_eq!(client.post(path, body.clone()).status, 200);
            assert_eq!(prompt(&model).contains("my secret"), knows, "{path}");
        }
    }
}

#[test]
fn a_clients_tools_go_unused_and_a_misspelt_agent_does_not_run() {
    let api = Server::counting();
    let model = model(&api);
    let team = Team::new(&(crate::agent::agent(&model.url, "") + "[agents.reader]\ntools = []\n"));
    let tools = json!([{"type": "function", "function": {"name": "of_the_client"}}]);
    for (path, field) in [(CHAT, "messages"), ("/v1/responses", "input")] {
        let ask = |name| {
            team.ann.post(path, json!({"model": name, field: user("hi"), "tools": tools, "tool_choice": "auto"}))
        };
        let asked = model.seen().len();
        assert_has(ask("raeder").fails(404, "not_found"), "/v1/models");
        assert_eq!(model.seen().len(), asked);
        for (name, ran) in [("reader", "reader"), ("toolcell", "toolcell"), ("default", "toolcell")] {
            assert_eq!(ask(name).at("/model"), ran);
            assert!(!prompt(&model).contains("of_the_client"));
        }
    }
}
