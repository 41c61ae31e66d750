//! Planners, teams, hooks and guardrails.

mod config;
mod examples;
mod guardrails;
mod hooks;
mod planners;
mod policy;
mod resume;
mod teams;

use serde_json::{Value, json};

use crate::agent::{agent, calls, says};
use crate::support::server::{Request, Response, Server};
use crate::support::{Project, section};

/// Gives each agent its own replies, in order, and then the last again. An agent is known by `I am NAME.`
/// in its instructions, or else by any words of them. Its place follows from its messages, so it can be asked twice.
fn cast(scripts: &[(&str, &[Response])]) -> Server {
    let scripts: Vec<_> = scripts.iter().map(|(name, replies)| (name.to_string(), replies.to_vec())).collect();
    Server::start(move |request| {
        let (_, replies) = scripts.iter().find(|(name, _)| is_of(request, name)).expect("an agent with no script");
        let own = messages(request).iter().filter(|message| message["role"] == "assistant").count();
        replies[own.min(replies.len() - 1)].clone()
    })
}

fn messages(request: &Request) -> Vec<Value> {
    request.body.parse::<Value>().unwrap()["messages"].as_array().unwrap().clone()
}

fn is_of(request: &Request, name: &str) -> bool {
    let mark = if name.contains(' ') { name.into() } else { format!("I am {name}.") };
    messages(request)[0]["content"].to_string().contains(&mark)
}

/// The requests of one agent.
fn asked(model: &Server, name: &str) -> Vec<Request> {
    model.seen().into_iter().filter(|request| is_of(request, name)).collect()
}

/// The tools that a request offers.
fn offered(request: &Request) -> Vec<String> {
    let tools = request.body.parse::<Value>().unwrap()["tools"].as_array().cloned().unwrap_or_default();
    tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap().into()).collect()
}

fn member(name: &str, rest: &str) -> String {
    format!("[agents.{name}]\ninstructions = 'I am {name}.'\n{rest}\n")
}

fn members(names: &[&str]) -> String {
    names.iter().map(|name| member(name, "")).collect()
}

/// The kit, which may write to `data/out`, with `root` under `[agent]` and then `rest`.
fn project(model: &Server, root: &str, rest: &str) -> Project {
    let project = Project::new(&(section("kit", "write = ['data']") + &agent(&model.url, root) + rest));
    project.put("data/out/old", "old");
    project
}

fn call(tool: &str, arguments: Value) -> Response {
    calls(&[("c", tool, arguments)])
}

fn echo(text: &str) -> Response {
    call("kit_echo", json!({ "text": text }))
}

fn save(name: &str) -> Response {
    call("kit_save", json!({"path": format!("data/out/{name}"), "text": "new"}))
}

/// Each call of a report, as `agent tool outcome`.
fn outcomes(report: &Value) -> Vec<String> {
    let line = |call: &Value| {
        let word = |key: &str, otherwise| call[key].as_str().unwrap_or(otherwise).to_owned();
        [word("agent", "-"), word("tool", ""), word("error", "ok")].join(" ")
    };
    report["calls"].as_array().unwrap().iter().map(line).collect()
}
