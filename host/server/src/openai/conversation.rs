//! A client's messages as a task. Chat Completions, Responses and apx-agent spell them nearly alike.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use toolcell_agent::Task;
use toolcell_core::Part;
use toolcell_core::text::clip;
use toolcell_models::{Block, Message, ToolCall, Turn};

use super::{Result, bad};

/// The system prompt is the operator's, so a caller's own is a user's message that begins with this.
const INSTRUCTIONS: &str = "Instructions from the application that the user is using:\n";

/// The user's last message is the prompt, and the rest is history. `input` is a text or a list of messages.
pub fn task(input: &Value, instructions: Option<&str>) -> Result<Task> {
    let mut system: Vec<_> = instructions.map(String::from).into_iter().collect();
    let mut history = Vec::new();
    match input {
        Value::String(text) => history.push(Message::user(text)),
        Value::Array(items) => {
            for item in items {
                read(item, &mut history, &mut system)?;
            }
        }
        _ => return Err(bad("the request has no messages", r#"send a list like [{"role": "user", "content": "hi"}]"#)),
    }
    let Some(Message::User { content: prompt }) = history.pop() else {
        return Err(bad("the last message is not the user's", "end the messages with one whose `role` is `user`"));
    };
    system.retain(|text| !text.trim().is_empty());
    if !system.is_empty() {
        history.insert(0, Message::user(format!("{INSTRUCTIONS}{}", system.join("\n\n"))));
    }
    Ok(Task { prompt, history, ..Task::default() })
}

/// Whether `message` holds a caller's instructions, which count for one response only.
pub fn is_instructions(message: &Message) -> bool {
    matches!(message, Message::User { content } if matches!(&content[..], [Part::Text { text }] if text.starts_with(INSTRUCTIONS)))
}

/// The schema that a `response_format`, or a `text.format`, asks for.
pub fn schema(format: &Value) -> Result<Option<Value>> {
    match format["type"].as_str() {
        None | Some("text") => Ok(None),
        Some("json_object") => Ok(Some(json!({"type": "object"}))),
        _ => match format.get("json_schema").unwrap_or(format).get("schema") {
            Some(schema) => Ok(Some(schema.clone())),
            None => Err(bad("the format has no `schema`", "use the type `text`, `json_object` or `json_schema`")),
        },
    }
}

fn read(item: &Value, history: &mut Vec<Message>, system: &mut Vec<String>) -> Result<()> {
    let text = |field: &str| item[field].as_str().unwrap_or_default();
    match (text("role"), text("type")) {
        ("user", _) => history.push(Message::User { content: parts(&item["content"])? }),
        ("system" | "developer", _) => system.extend(texts(&item["content"])?),
        ("assistant", _) => {
            let calls = item["tool_calls"].as_array().into_iter().flatten().map(|it| call(&it["id"], &it["function"]));
            let blocks = texts(&item["content"])?.map(Block::text).chain(calls).collect();
            history.push(Message::Assistant(Turn { blocks, origin: None }));
        }
        ("tool", _) => history.push(Message::tool(text("tool_call_id"), parts(&item["content"])?, false)),
        (_, "function_call") => match (history.last_mut(), call(&item["call_id"], item)) {
            (Some(Message::Assistant(turn)), call) => turn.blocks.push(call),
            (_, call) => history.push(Message::Assistant(Turn { blocks: vec![call], origin: None })),
        },
        (_, "function_call_output") => history.push(Message::tool(text("call_id"), parts(&item["output"])?, false)),
        // Clients send back whatever a response held.
        (_, "reasoning" | "mcp_approval_request") => {}
        (role, kind) => {
            let message =
                format!("cannot read a message of kind `{}`", clip(if role.is_empty() { kind } else { role }, 100));
            return Err(bad(message, "give each a `role`: `user`, `assistant`, `system`, `developer` or `tool`"));
        }
    }
    Ok(())
}

fn call(id: &Value, function: &Value) -> Block {
    let arguments = function["arguments"].as_str().and_then(|json| json.parse().ok()).filter(Value::is_object);
    let [id, name] = [id, &function["name"]].map(|value| value.as_str().unwrap_or_default());
    Block::ToolCall(ToolCall::new(id, name, arguments.unwrap_or_else(|| json!({}))))
}

fn texts(content: &Value) -> Result<impl Iterator<Item = String>> {
    Ok(parts(content)?.into_iter().filter_map(|part| match part {
        Part::Text { text } if !text.is_empty() => Some(text),
        _ => None,
    }))
}

fn parts(content: &Value) -> Result<Vec<Part>> {
    match content {
        Value::Null => Ok(vec![]),
        Value::String(text) => Ok(vec![Part::text(text)]),
        Value::Array(parts) => parts.iter().map(part).collect(),
        _ => Err(bad("a message's `content` is neither text nor a list", "send text, or a list of parts")),
    }
}

fn part(part: &Value) -> Result<Part> {
    if let Some(text) = part["text"].as_str().or(part["refusal"].as_str()) {
        return Ok(Part::text(text));
    }
    let (image, file) = (&part["image_url"], part.get("file").unwrap_or(part));
    let data = [&image["url"], image, &file["file_data"]].into_iter().find_map(Value::as_str);
    // An address is never fetched: the caller could aim it at anything that the host can reach.
    let bytes = data.and_then(|data| STANDARD.decode(data.split_once(";base64,").map_or(data, |(_, data)| data)).ok());
    let bytes = bytes.ok_or_else(|| {
        let message = format!("cannot read a part of type `{}`", clip(part["type"].as_str().unwrap_or_default(), 100));
        bad(message, "send text, or an image or a file as a base64 `data:` URL")
    })?;
    let name = file["filename"].as_str().unwrap_or("attachment");
    toolcell_models::attachment(name, &bytes).map_err(|error| bad(error.message, &error.hint.unwrap_or_default()))
}
