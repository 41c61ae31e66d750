//! A run in the shapes of OpenAI's Responses: the object, and the events that build it up.

use axum::response::Response;
use axum::response::sse::Event;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use toolcell_agent::{Report, Status};
use toolcell_store::approvals::Approval;

use super::completed;
use crate::http::{App, Following};
use crate::narration::{Piece, narrate};
use crate::{events, questions};

pub const PREFIX: &str = "resp_";

/// What a response says whatever its run has done.
#[derive(Clone)]
pub struct Head {
    pub run_id: String,
    pub created: i64,
    pub model: String,
    /// The fields of the request that come back in the response.
    pub echo: Value,
}

impl Head {
    pub fn in_progress(&self) -> Value {
        let mut response = json!({
            "id": format!("{PREFIX}{}", self.run_id), "object": "response", "created_at": self.created,
            "model": self.model, "status": "in_progress", "output": [], "error": null, "incomplete_details": null,
            "instructions": null, "metadata": {}, "previous_response_id": null, "usage": null,
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
        });
        for (name, value) in self.echo.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            response[name] = value.clone();
        }
        response
    }

    pub async fn response(&self, app: &App, end: toolcell_core::Result<Report>) -> Value {
        let mut response = self.in_progress();
        let (status, waiting) = match &end {
            Ok(report @ Report { usage, .. }) => {
                response["usage"] = json!({
                    "input_tokens": usage.input_tokens,
                    "output_tokens": usage.output_tokens,
                    "total_tokens": usage.input_tokens.saturating_add(usage.output_tokens),
                    "input_tokens_details":
                        {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens},
                    "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
                });
                (report.status, questions::waiting(app, report).await.unwrap_or_default())
            }
            Err(_) => (Status::Failed, vec![]),
        };
        match (status, completed(&self.run_id, end)) {
            (Status::Running, _) => {}
            (_, Ok(report)) => {
                let answer = message(&message_id(&self.run_id, 0), report.output.as_deref(), "completed");
                (response["status"], response["output"]) = ("completed".into(), json!([answer]));
            }
            (Status::Cancelled, _) => response["status"] = "cancelled".into(),
            (Status::Parked, _) => {
                (response["status"], response["output"]) =
                    ("incomplete".into(), waiting.iter().map(question).collect());
            }
            (_, Err(failure)) => {
                let message = format!("{}: {}", failure.cause.error.code, failure.message());
                (response["status"], response["error"]) =
                    ("failed".into(), json!({"code": "server_error", "message": message}));
            }
        }
        response
    }
}

pub fn message_id(run_id: &str, index: usize) -> String {
    format!("msg_{run_id}_{index}")
}

pub fn message(id: &str, text: Option<&str>, status: &str) -> Value {
    let content: Vec<_> = text.map(part).into_iter().collect();
    json!({"id": id, "type": "message", "role": "assistant", "status": status, "content": content})
}

fn part(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []})
}

/// The Responses API asks a person in this shape only. `arguments` holds the exact effect.
fn question(Approval { id, question, .. }: &Approval) -> Value {
    let arguments = json!({"summary": question.headline(), "effect": question.subject}).to_string();
    json!({"id": id, "type": "mcp_approval_request", "server_label": "toolcell", "name": question.tool, "arguments": arguments})
}

/// Each stretch of text between two breaks is a message of its own.
struct Writer {
    head: Head,
    sequence: u64,
    /// The place in `output` of the open item, or of the next.
    index: usize,
    open: Option<String>,
    events: Vec<Event>,
}

pub fn stream(app: App, head: Head, run: Following, live: bool) -> Response {
    let mut writer = Writer { head, sequence: 0, index: 0, open: None, events: vec![] };
    for kind in ["created", "in_progress"] {
        writer.emit(kind, json!({"response": writer.head.in_progress()}));
    }
    let first = stream::iter(std::mem::take(&mut writer.events));
    let rest = stream::unfold((Box::pin(narrate(run, live)), writer, app), async |(mut pieces, mut writer, app)| {
        match pieces.next().await? {
            Piece::Text(text) => writer.write(&text),
            Piece::Break => drop(writer.close("incomplete")),
            Piece::End(end) => {
                let response = writer.head.response(&app, end.map(|report| *report)).await;
                writer.finish(response);
            }
        }
        Some((stream::iter(std::mem::take(&mut writer.events)), (pieces, writer, app)))
    });
    events::respond(first.chain(rest.flatten()))
}

impl Writer {
    fn emit(&mut self, kind: &str, mut event: Value) {
        let kind = format!("response.{kind}");
        (event["type"], event["sequence_number"]) = (kind.as_str().into(), self.sequence.into());
        self.sequence += 1;
        self.events.push(Event::default().event(kind).data(event.to_string()));
    }

    fn emit_item(&mut self, kind: &str, item: &Value) {
        self.emit(kind, json!({"output_index": self.index, "item": item}));
    }

    fn emit_content(&mut self, kind: &str, mut event: Value) {
        (event["item_id"], event["output_index"], event["content_index"]) =
            (self.id().into(), self.index.into(), 0.into());
        self.emit(kind, event);
    }

    fn id(&self) -> String {
        message_id(&self.head.run_id, self.index)
    }

    fn write(&mut self, text: &str) {
        if self.open.is_none() {
            self.emit_item("output_item.added", &message(&self.id(), None, "in_progress"));
            self.emit_content("content_part.added", json!({"part": part("")}));
        }
        self.open.get_or_insert_default().push_str(text);
        self.emit_content("output_text.delta", json!({"delta": text, "logprobs": []}));
    }

    fn close(&mut self, status: &str) -> Option<Value> {
        let text = self.open.take()?;
        let item = message(&self.id(), Some(&text), status);
        self.emit_content("output_text.done", json!({"text": text, "logprobs": []}));
        self.emit_content("content_part.done", json!({"part": part(&text)}));
        self.emit_item("output_item.done", &item);
        self.index += 1;
        Some(item)
    }

    fn finish(&mut self, mut response: Value) {
        let kind = match response["status"].as_str() {
            Some("completed") => "completed",
            Some("failed") => "failed",
            _ => "incomplete",
        };
        match self.close(if kind == "completed" { kind } else { "incomplete" }) {
            Some(answer) if kind == "completed" => response["output"] = json!([answer]),
            _ => {
                for item in response["output"].as_array().into_iter().flatten() {
                    self.emit_item("output_item.added", item);
                    self.emit_item("output_item.done", item);
                    self.index += 1;
                }
            }
        }
        self.emit(kind, json!({ "response": response }));
    }
}
