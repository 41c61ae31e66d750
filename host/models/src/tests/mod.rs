//! Replies are read without a network wherever that is possible, so that each can be split at every byte.

mod client;
mod hostile;
mod providers;
mod reports;
mod requests;
mod server;
mod streams;

use std::sync::Arc;

use serde_json::{Value, json};
use toolcell_core::config::Config;
use toolcell_core::{Effect, Part, ToolInfo};

use crate::adapters::Reader;
use crate::draft::Draft;
use crate::*;

const APIS: [Api; 3] = [Api::OpenaiChat, Api::OpenaiResponses, Api::Anthropic];

/// What came of reading a body.
#[derive(Debug, PartialEq)]
struct Read {
    result: Result<Completion, Failure>,
    usage: Option<Usage>,
    streamed: String,
}

impl Read {
    fn turn(&self) -> &Turn {
        &self.result.as_ref().unwrap().turn
    }

    fn stop(&self) -> Stop {
        self.result.as_ref().unwrap().stop
    }

    fn reason(&self) -> Reason {
        self.result.as_ref().unwrap_err().reason
    }

    fn calls(&self) -> Vec<(&str, Arguments)> {
        self.turn().tool_calls().map(|call| (call.name.as_str(), call.arguments.clone())).collect()
    }
}

fn read_pieces<'a>(api: Api, prompted: bool, pieces: impl IntoIterator<Item = &'a [u8]>) -> Read {
    let mut streamed = String::new();
    let mut on_delta = |delta: Delta<'_>| {
        if let Delta::Text(text) = delta {
            streamed.push_str(text);
        }
    };
    let mut attempt = Attempt::new(&mut on_delta);
    let run = || {
        let (mut draft, mut reader) = (Draft::new(&mut attempt, Tools::none(), prompted), Reader::new(api, None));
        let mut pieces = pieces.into_iter();
        loop {
            let Some(piece) = pieces.next() else { break reader.end(&mut draft)? };
            if reader.feed(piece, &mut draft)? {
                break;
            }
        }
        draft.finish(Origin { model: "mock/m".into(), api })
    };
    let mut result = run();
    // Ids that we make up are random.
    for block in result.iter_mut().flat_map(|done| &mut done.turn.blocks) {
        if let Block::ToolCall(call) = block
            && call.id.starts_with("call_")
        {
            call.id = "made-up".into();
        }
    }
    Read { result, usage: attempt.usage, streamed }
}

/// Reads a body whole, and checks that every way of cutting it gives the same.
fn read(api: Api, body: &str) -> Read {
    let bytes = body.as_bytes();
    let whole = read_pieces(api, false, [bytes]);
    assert_eq!(read_pieces(api, false, bytes.chunks(1)), whole, "byte by byte");
    for at in 0..bytes.len() {
        assert_eq!(read_pieces(api, false, [&bytes[..at], &bytes[at..]]), whole, "split at {at}");
    }
    if let Ok(done) = &whole.result {
        assert_eq!(whole.streamed, done.turn.text());
        let message = Message::Assistant(done.turn.clone());
        assert_eq!(serde_json::from_str::<Message>(&json!(message).to_string()).unwrap(), message);
    }
    whole
}

fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {}\n\n", event.as_str().map_or(event.to_string(), Into::into))).collect()
}

fn chunk(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]})
}

/// A whole chat stream.
fn chat(deltas: &[Value], finish: &str) -> String {
    let ending = [
        json!({"choices": [{"delta": {}, "finish_reason": finish}]}),
        json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}),
        json!("[DONE]"),
    ];
    sse(&deltas.iter().cloned().map(chunk).chain(ending).collect::<Vec<_>>())
}

fn says(text: &str) -> String {
    chat(&[json!({"content": text})], "stop")
}

fn chat_call(id: &str, name: &str, arguments: &str) -> Value {
    json!({"tool_calls": [{"id": id, "function": {"name": name, "arguments": arguments}}]})
}

/// The events of a whole Anthropic stream, from each block's start and deltas.
fn anthropic(blocks: &[(Value, &[Value])], stop: &str) -> Vec<Value> {
    let mut events =
        vec![json!({"type": "message_start", "message": {"usage": {"input_tokens": 10, "output_tokens": 1}}})];
    for (index, (start, deltas)) in blocks.iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}}));
    events.push(json!({"type": "message_stop"}));
    events
}

fn tool_use() -> Value {
    json!({"type": "tool_use", "id": "toolu_1", "name": "f", "input": {}})
}

fn input(json: &str) -> Value {
    json!({"type": "input_json_delta", "partial_json": json})
}

/// A whole Responses stream of finished items.
fn responses(items: &[Value]) -> String {
    let done = |(index, item)| json!({"type": "response.output_item.done", "output_index": index, "item": item});
    let end = json!({"type": "response.completed", "response": {"output": items}});
    sse(&items.iter().enumerate().map(done).chain([end]).collect::<Vec<_>>())
}

fn function_call(arguments: &str) -> Value {
    json!({"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "f", "arguments": arguments})
}

fn providers(config: &str, env: &[(&str, &str)]) -> Providers {
    Providers::new(&Config::parse(config, "toolcell.toml").unwrap().providers, &env.iter().copied().collect())
}

fn provider_section(name: &str, api: Api, url: &str) -> String {
    format!("[providers.{name}]\napi = '{api}'\nbase_url = '{url}/v1'\n")
}

/// A model that is only ever rendered.
fn offline(api: Api, id: &str, rest: &str) -> Arc<dyn Model> {
    let config = provider_section("mock", api, "http://model.invalid") + rest;
    providers(&config, &[]).model(&format!("mock/{id}")).unwrap()
}

fn body(model: &dyn Model, request: &Request<'_>) -> Value {
    serde_json::from_slice(&model.render(request).unwrap()).unwrap()
}

/// The next request after `turn`, with a result for each of its calls.
fn replay(model: &dyn Model, turn: &Turn) -> Value {
    let mut history = vec![Message::user("go"), Message::Assistant(turn.clone())];
    history.extend(turn.tool_calls().map(|call| Message::tool(&call.id, vec![Part::text("ok")], false)));
    body(model, &Request::new(&history))
}

fn tools(list: &[(&str, Value)]) -> Tools {
    Tools::new(list.iter().map(|(name, schema)| {
        Arc::new(ToolInfo {
            name: name.to_string(),
            description: "A tool".into(),
            input_schema: schema.clone(),
            output_schema: None,
            effect: Effect::Read,
            network: false,
            sandboxed: true,
        })
    }))
}
