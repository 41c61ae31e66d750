//! The agent's commands, against a model on loopback that speaks OpenAI chat.

mod ask;
mod chat;
#[cfg(feature = "counterparts")]
mod llama;
mod resume;
mod setup;

use serde_json::{Value, json};

use crate::support::Project;
use crate::support::server::{Response, Server};

/// Plays its replies in order, then repeats the last.
pub fn model(replies: &[Response]) -> Server {
    let replies = replies.to_vec();
    Server::start(move |request| replies[request.number.min(replies.len()) - 1].clone())
}

/// `[agent]` with `settings`, and the provider of its model.
pub fn agent(url: &str, settings: &str) -> String {
    format!("[agent]\nmodel = 'mock/m'\n{settings}\n[providers.mock]\napi = 'openai-chat'\nbase_url = '{url}/v1'\n")
}

/// The probe with `grants`, and an agent on `model`.
pub fn project(model: &Server, grants: &str, settings: &str) -> Project {
    Project::probe(&format!("{grants}\n{}", agent(&model.url, settings)))
}

pub fn stream(chunks: &[Value], end: &str) -> Response {
    let body: String = chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect();
    Response::Full(200, vec![("content-type", "text/event-stream".into())], body + end)
}

pub fn reply(delta: Value, finish: &str) -> Response {
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}});
    stream(&[json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}), usage], "data: [DONE]\n\n")
}

pub fn says(text: &str) -> Response {
    reply(json!({ "content": text }), "stop")
}

/// Each call is an id, a tool and its arguments.
pub fn calls(calls: &[(&str, &str, Value)]) -> Response {
    let call = |(index, (id, name, arguments)): (usize, &(&str, &str, Value))| json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
    reply(json!({"tool_calls": calls.iter().enumerate().map(call).collect::<Vec<_>>()}), "tool_calls")
}

/// A reply that has the probe take these steps.
pub fn steps(steps: &[&[&str]]) -> Response {
    calls(&[("a", "probe_run", json!({ "steps": steps }))])
}

/// The messages of the latest request.
pub fn sent(model: &Server) -> Vec<Value> {
    let body: Value = model.seen().last().unwrap().body.parse().unwrap();
    body["messages"].as_array().unwrap().clone()
}

/// Their contents.
pub fn said(model: &Server) -> Vec<String> {
    let text = |content: &Value| content.as_str().map_or_else(|| content.to_string(), Into::into);
    sent(model).iter().map(|message| text(&message["content"])).collect()
}

pub fn interrupt(process: u32) {
    let process = rustix::process::Pid::from_raw(process.cast_signed()).unwrap();
    rustix::process::kill_process(process, rustix::process::Signal::INT).unwrap();
}
