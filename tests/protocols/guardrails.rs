//! What the config says about agents and callers holds on every route.

use serde_json::{Value, json};

use super::{Team, a2a_body, a2a_text, borrowed, mcp, model, prompt, stateless, user};
use crate::agent::agent;
use crate::support::mcp::{Client as Stdio, code, text};
use crate::support::serve::Client;
use crate::support::server::Server;
use crate::support::{Project, assert_has};

const GUARDRAILS: &str = "
[[agent.guardrails]]
on = ['input']
patterns = ['forbidden']
[[agent.guardrails]]
on = ['output', 'tool_result']
patterns = ['\\d{4}-\\d{4}']
replace = '[card]'
[agents.other]
description = 'Another agent.'
instructions = 'You are the other.'
[server]
mcp_agents = ['toolcell', 'other']
";

/// The whole of what each way to ask `agent` sends back.
fn ask_every_way(client: &Client, agent: &str, text: &str) -> Vec<String> {
    let mut bodies = vec![];
    for stream in [false, true] {
        for (path, field) in [
            ("/v1/chat/completions", "messages"),
            ("/v1/responses", "input"),
            ("/invocations", "messages"),
            ("/invocations", "input"),
        ] {
            bodies.push(client.post(path, json!({"model": agent, field: user(text), "stream": stream})).body);
        }
        let method = if stream { "SendStreamingMessage" } else { "SendMessage" };
        let mut params = a2a_text(text);
        // The task's history is the caller's own message.
        params["configuration"] = json!({"historyLength": 0});
        bodies.push(client.send("POST", &format!("/a2a/{agent}"), &[], &a2a_body(method, params)).body);
    }
    let (headers, body) =
        stateless("tools/call", json!({"name": format!("agent_{agent}"), "arguments": {"message": text}}));
    bodies.push(client.send("POST", "/mcp", &borrowed(&headers), &body).body);
    bodies
}

#[test]
fn guardrails_hold_on_every_way_to_an_agent() {
    let model = model(&Server::counting());
    let team = Team::new(&(agent(&model.url, "") + GUARDRAILS));
    for agent in ["toolcell", "other"] {
        let before = model.seen().len();
        ask_every_way(&team.ann, agent, "forbidden").iter().for_each(|body| assert_has(body, "guardrail"));
        assert_eq!(model.seen().len(), before);
        for body in ask_every_way(&team.ann, agent, "1234-5678") {
            assert!(body.contains("heard: [card]") && !body.contains("heard: 1234"), "{body}");
        }
        let others = model.seen()[before..].iter().filter(|request| request.body.contains("the other")).count();
        assert_eq!(others, if agent == "other" { 11 } else { 0 });
    }
    assert_eq!(team.ann.get("/v1/models").json["data"][1]["id"], "other");
    assert_eq!(team.ann.get("/a2a/other/.well-known/agent-card.json").at("/description"), "Another agent.");
    assert_eq!(team.ann.post("/a2a/none", json!({})).status, 404);
}

#[test]
fn history_and_instructions_are_no_way_round_a_guardrail() {
    let model = model(&Server::counting());
    let team = Team::new(&(agent(&model.url, "") + GUARDRAILS));
    for role in ["system", "user", "assistant"] {
        let messages = json!([{"role": "user", "content": "a"}, {"role": role, "content": "forbidden"}, {"role": "user", "content": "b"}]);
        assert_eq!(team.ann.post("/v1/chat/completions", json!({ "messages": messages })).status, 403, "{role}");
    }
    assert_eq!(team.ann.post("/v1/responses", json!({"input": "a", "instructions": "forbidden"})).status, 403);
    assert_eq!(model.seen().len(), 0);
    let first = team.ann.post("/v1/responses", json!({"input": "1234-5678"}));
    team.ann.post("/v1/responses", json!({"input": "again", "previous_response_id": first.at("/id")}));
    assert!(!prompt(&model).contains("heard: 1234"));
}

#[test]
fn a_guardrail_on_results_holds_for_a_direct_call_on_both_transports() {
    let team = Team::new(GUARDRAILS);
    let arguments = json!({"text": "1234-5678"});
    assert_eq!(
        text(&mcp(&team.ann, "tools/call", json!({"name": "probe_echo", "arguments": arguments})).json["result"]),
        "[card]"
    );
    assert_eq!(text(&Stdio::new(&team.project).call("probe_echo", arguments)), "[card]");
}

#[test]
fn a_hook_and_a_denied_tool_are_neither_listed_nor_called() {
    let team =
        Team::new("[[agent.hooks]]\non = ['after_run']\ntool = 'probe_echo'\n[policy.users.bob]\ndeny = ['probe_run']");
    let names = |list: &Value| {
        list["result"]["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect::<Value>()
    };
    let listed = [&team.ann, &team.bob].map(|client| names(&mcp(client, "tools/list", json!({})).json));
    assert_eq!(listed, [json!(["probe_run"]), json!([])]);
    assert_eq!(names(&Stdio::new(&team.project).request("tools/list", json!({}))), listed[0]);
    for (name, arguments) in [("probe_echo", json!({"text": ""})), ("probe_run", json!({"steps": []}))] {
        assert_eq!(
            code(&mcp(&team.bob, "tools/call", json!({"name": name, "arguments": arguments})).json["result"]),
            "denied"
        );
    }
}

#[test]
fn no_protocol_lets_a_caller_be_their_own_second_person() {
    let api = Server::counting();
    let model = model(&api);
    let team = Team::new(&format!("{}{}[policy]\nsecond_person = ['probe_*']", api.grant(), agent(&model.url, "")));
    let call = json!({"name": "probe_run", "arguments": {"steps": [["http", "POST", api.at("/"), ""]]}});
    assert_eq!(code(&mcp(&team.ann, "tools/call", call).json["result"]), "unconfirmed");

    let asked = team.ann.post("/v1/responses", json!({"input": "pay 1"}));
    let yes =
        json!({"type": "mcp_approval_response", "approval_request_id": asked.at("/output/0/id"), "approve": true});
    assert_eq!(
        team.ann.post("/v1/responses", json!({"previous_response_id": asked.at("/id"), "input": [yes]})).status,
        403
    );

    let mut yes = a2a_text("yes");
    yes["message"]["taskId"] = super::a2a(&team.ann, "SendMessage", a2a_text("pay 1"))["result"]["task"]["id"].clone();
    assert_has(&super::a2a(&team.ann, "SendMessage", yes)["error"]["message"], "second person");
    assert_eq!(api.count("POST"), 0);
}

#[test]
fn an_agent_that_cannot_be_offered_fails_the_load() {
    for (config, cause) in [
        ("[agents.billing]\n[server]\nmcp_agents = ['biling']", "did you mean `billing`"),
        ("[tools.agent]\nsource = 'kit.wasm'\n[server]\nmcp_agents = ['toolcell']", "[tools.agent]"),
    ] {
        assert_has(Project::new(config).run(&["tools"]).fails("config"), cause);
    }
}
