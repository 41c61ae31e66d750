//! The protocols of `toolcell serve`: MCP over HTTP, OpenAI's, apx-agent's, A2A, metrics and traces.

mod a2a;
#[cfg(feature = "counterparts")]
mod clients;
#[cfg(feature = "counterparts")]
mod conformance;
mod guardrails;
mod mcp;
mod openai;
mod remote;
#[cfg(feature = "counterparts")]
mod replicas;
mod telemetry;

use serde_json::{Value, json};

use crate::agent::{agent, says, steps};
use crate::support::Project;
use crate::support::serve::{Answer, Client, Served};
use crate::support::server::{Response, Server};

/// `cy` may not approve their own calls.
const KEYS: &str = "[server.keys]\nann = { from = 'env:ANN' }\nbob = { from = 'env:BOB' }\n\
    cy = { from = 'env:CY', approve_own = false }\n";

/// A server with the probe and three callers.
struct Team {
    served: Served,
    project: Project,
    ann: Client,
    bob: Client,
    cy: Client,
}

impl Team {
    /// `rest` follows the probe's `source`.
    fn new(rest: &str) -> Self {
        Self::of(Project::probe(&format!("{rest}\n{KEYS}")))
    }

    fn of(project: Project) -> Self {
        let key = |name: &str| format!("the-long-secret-key-of-{name}");
        let project = ["ANN", "BOB", "CY"].iter().fold(project, |project, name| project.with_env(name, &key(name)));
        let served = Served::start(&project);
        let [ann, bob, cy] = ["ANN", "BOB", "CY"].map(|name| served.with_token(&key(name)));
        Self { served, project, ann, bob, cy }
    }

    /// With an agent on `model`, whose probe may reach `api`. `settings` go in `[agent]`.
    fn with_agent(model: &Server, api: &Server, settings: &str) -> Self {
        Self::new(&format!("{}{}", api.grant(), agent(&model.url, settings)))
    }
}

/// A model that answers `heard: TEXT` to a user's text. Told to `pay N`, it has the probe POST to `api` N times
/// in N steps, and then says `paid`. Told to `hang`, it does.
fn model(api: &Server) -> Server {
    let url = api.at("/pay");
    Server::start(move |request| {
        let body: Value = request.body.parse().unwrap();
        let messages = body["messages"].as_array().unwrap();
        let last = messages.iter().rposition(|message| message["role"] == "user").unwrap();
        let content = &messages[last]["content"];
        let text = content.as_str().or_else(|| content.as_array()?.iter().rev().find_map(|part| part["text"].as_str()));
        let text = text.unwrap().lines().last().unwrap();
        let done = messages[last..].iter().filter(|message| message["role"] == "tool").count();
        match text.strip_prefix("pay ").map(|count| count.parse::<usize>().unwrap()) {
            Some(count) if done < count => steps(&[&["http", "POST", &url, &format!("payment {done}")]]),
            Some(_) => says("paid"),
            None if text == "hang" => Response::Hang,
            None if text == "fail" => Response::Full(400, vec![], "{}".into()),
            None if text == "json" => says(r#"{"n": 1}"#),
            None => says(&format!("heard: {text}")),
        }
    })
}

/// The body of the latest request to a model.
fn prompt(model: &Server) -> String {
    model.seen().last().unwrap().body.clone()
}

/// An MCP request in revision 2026-07-28, with the headers that go with it.
fn stateless(method: &str, mut params: Value) -> (Vec<(&'static str, String)>, String) {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {}});
    let mut headers = vec![("mcp-protocol-version", "2026-07-28".into()), ("mcp-method", method.into())];
    headers.extend(params["name"].as_str().map(|name| ("mcp-name", name.to_owned())));
    (headers, json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string())
}

fn borrowed<'a>(headers: &'a [(&'static str, String)]) -> Vec<(&'a str, &'a str)> {
    headers.iter().map(|(name, value)| (*name, value.as_str())).collect()
}

fn mcp(client: &Client, method: &str, params: Value) -> Answer {
    let (headers, body) = stateless(method, params);
    client.send("POST", "/mcp", &borrowed(&headers), &body)
}

fn a2a_body(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}

/// The JSON-RPC response.
fn a2a(client: &Client, method: &str, params: Value) -> Value {
    client.send("POST", "/a2a", &[("a2a-version", "1.0")], &a2a_body(method, params)).json
}

/// The parameters of a message with one text.
fn a2a_text(text: &str) -> Value {
    json!({"message": {"messageId": fastrand::u64(..).to_string(), "role": "ROLE_USER", "parts": [{"text": text}]}})
}

fn user(text: &str) -> Value {
    json!([{"role": "user", "content": text}])
}

/// A file that `.ci/run` has installed.
#[cfg(feature = "counterparts")]
fn counterpart(path: &str) -> String {
    format!("{}/{path}", std::env::var("TOOLCELL_COUNTERPARTS").expect("set TOOLCELL_COUNTERPARTS, as .ci/run does"))
}
