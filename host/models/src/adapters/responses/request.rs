//! Writing a request.

use serde_json::Value;

use crate::adapters::Plan;
use crate::attachment::PDF;
use crate::catalogue::Family;
use crate::wire::{CallIds, Content, Json, Piece, data_url, is_plain, pdf_name};
use crate::{Block, Extra, Message, Turn};

pub fn write(json: &mut Json, plan: &Plan<'_>) {
    // The provider keeps nothing, so reasoning comes to us encrypted and goes back with each request.
    json.field("store", false);
    json.some("include", plan.is(Family::OpenaiReasoning).then_some(["reasoning.encrypted_content"]));
    json.some("max_output_tokens", plan.max_output).some("tool_choice", plan.forbids_calls().then_some("none"));
    if let Some(effort) = plan.effort {
        json.key("reasoning").object(|json| _ = json.field("effort", effort));
    }
    if let Some(output) = plan.output {
        json.key("text").object(|json| {
            json.key("format").object(|json| {
                json.field("type", "json_schema").field("name", "answer");
                json.field("strict", output.strict).field("schema", &output.schema);
            });
        });
    }
    json.some("instructions", plan.system.as_ref());
    let mut ids = CallIds::new(|id| is_plain(id, 64));
    json.key("input").list(|json| {
        for message in plan.messages.iter() {
            match message {
                Message::User { content } => {
                    json.object(|json| parts(json.field("role", "user"), "content", plan.content(content)));
                }
                Message::Assistant(turn) => assistant(json, turn, plan, &mut ids),
                Message::Tool(result) => json.object(|json| {
                    json.field("type", "function_call_output").field("call_id", ids.result(&result.call_id));
                    parts(json, "output", Content::marking_errors(result, &plan.info.abilities));
                }),
            }
        }
    });
}

fn parts(json: &mut Json, key: &str, content: Content<'_>) {
    if !content.has_media() {
        json.text(key, content);
        return;
    }
    json.key(key).list(|json| {
        for piece in content.pieces() {
            json.object(|json| {
                match piece {
                    Piece::Image { mime, data } => json
                        .field("type", "input_image")
                        .field("detail", "auto")
                        .text("image_url", data_url(mime, data)),
                    Piece::Pdf { uri, data } => {
                        json.field("type", "input_file").field("filename", pdf_name(uri));
                        json.text("file_data", data_url(PDF, data))
                    }
                    text => json.field("type", "input_text").text("text", text),
                };
            });
        }
    });
}

fn assistant<'a>(json: &mut Json, turn: &'a Turn, plan: &Plan<'_>, ids: &mut CallIds<'a>) {
    let own = plan.wrote(turn);
    // Reasoning that led to nothing, as in a reply that was cut off, is refused.
    let end =
        turn.blocks.iter().rposition(|block| !matches!(block, Block::Reasoning { .. })).map_or(0, |last| last + 1);
    for block in &turn.blocks[..end] {
        match block {
            Block::Text { text, extra } if !text.is_empty() => json.object(|json| {
                json.field("type", "message").field("role", "assistant").field("content", text);
                json.some("phase", extra.get("phase").filter(|_| own));
            }),
            Block::ToolCall(call) => json.object(|json| {
                json.field("type", "function_call").field("call_id", ids.call(&call.id, own));
                json.field("name", plan.names.wire_name(&call.name)).text("arguments", call.replayed_arguments());
            }),
            Block::Reasoning { extra, .. } if own && stands_alone(extra) => {
                json.object(|json| _ = json.field("type", "reasoning").fields(extra));
            }
            Block::Opaque { raw } if own => _ = json.value(raw),
            _ => {}
        }
    }
}

/// Whether a reasoning item holds its reasoning. An id alone points at something that was never stored.
fn stands_alone(item: &Extra) -> bool {
    item.get("encrypted_content").and_then(Value::as_str).is_some_and(|sealed| !sealed.is_empty())
        || item.get("content").and_then(Value::as_array).is_some_and(|content| !content.is_empty())
}
