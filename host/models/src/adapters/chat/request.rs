//! Writing a request.

use std::fmt;

use crate::adapters::{Dialect, Plan};
use crate::attachment::PDF;
use crate::catalogue::Family;
use crate::wire::{CallIds, Content, Json, Piece, data_url, is_plain, pdf_name};
use crate::{Block, Message, ToolCall, Turn};

/// Gemini demands a signature on each call, and takes this one for calls that another model made.
const FOREIGN_SIGNATURE: &[u8] = br#"{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;

pub fn write(json: &mut Json, plan: &Plan<'_>) {
    // These two report usage unasked, and have refused the field.
    if !matches!(plan.dialect, Dialect::Databricks | Dialect::Mistral) {
        json.key("stream_options").raw(br#"{"include_usage":true}"#);
    }
    let is_openai = plan.dialect == Dialect::Openai || plan.is(Family::OpenaiReasoning);
    let newer = is_openai && plan.dialect != Dialect::Databricks || plan.dialect == Dialect::Openrouter;
    json.some(if newer { "max_completion_tokens" } else { "max_tokens" }, plan.max_output);
    json.some("tool_choice", plan.forbids_calls().then_some("none"));
    if plan.dialect == Dialect::Openrouter {
        plan.effort.iter().for_each(|effort| json.key("reasoning").object(|json| _ = json.field("effort", effort)));
        if plan.prompt_cache && plan.is(Family::Claude) {
            json.key("cache_control").raw(br#"{"type":"ephemeral"}"#);
        }
    } else {
        json.some("reasoning_effort", plan.effort);
    }
    if let Some(output) = plan.output {
        json.key("response_format").object(|json| {
            json.field("type", "json_schema").key("json_schema").object(|json| {
                json.field("name", "answer").field("strict", output.strict).field("schema", &output.schema);
            });
        });
    }
    json.key("messages").list(|json| messages(json, plan));
}

fn messages(json: &mut Json, plan: &Plan<'_>) {
    if let Some(system) = &plan.system {
        json.object(|json| _ = json.field("role", "system").field("content", system));
    }
    let mut ids = CallIds::new(match plan.dialect {
        Dialect::Mistral => |id| id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        _ => |id| is_plain(id, 40),
    });
    for run in plan.messages.chunk_by(|a, b| matches!((a, b), (Message::Tool(_), Message::Tool(_)))) {
        // A tool message holds only text, so images and PDFs follow the turn's last result.
        let mut media = Vec::new();
        for message in run {
            match message {
                Message::User { content } => match plan.content(content) {
                    content if content.has_media() => user_parts(json, content.pieces()),
                    content => json.object(|json| _ = json.field("role", "user").text("content", content)),
                },
                Message::Assistant(turn) => assistant(json, turn, plan, &mut ids),
                Message::Tool(result) => json.object(|json| {
                    let content = Content::marking_errors(result, &plan.info.abilities);
                    json.field("role", "tool").field("tool_call_id", ids.result(&result.call_id));
                    json.text("content", content);
                    media.extend(content.pieces().filter(Piece::is_media));
                }),
            }
        }
        if !media.is_empty() {
            user_parts(json, [Piece::Text("Attachments of the tool results above:")].into_iter().chain(media));
        }
    }
}

fn user_parts<'a>(json: &mut Json, pieces: impl Iterator<Item = Piece<'a>>) {
    let part = |json: &mut Json, piece| match piece {
        Piece::Image { mime, data } => {
            json.field("type", "image_url").key("image_url").object(|json| _ = json.text("url", data_url(mime, data)));
        }
        Piece::Pdf { uri, data } => json.field("type", "file").key("file").object(|json| {
            json.field("filename", pdf_name(uri)).text("file_data", data_url(PDF, data));
        }),
        text => _ = json.field("type", "text").text("text", text),
    };
    json.object(|json| {
        json.field("role", "user").key("content");
        json.list(|json| pieces.for_each(|piece| json.object(|json| part(json, piece))));
    });
}

fn assistant<'a>(json: &mut Json, turn: &'a Turn, plan: &Plan<'_>, ids: &mut CallIds<'a>) {
    let own = plan.wrote(turn);
    let (has_text, has_calls) = (turn.texts().any(|text| !text.is_empty()), turn.tool_calls().next().is_some());
    if !has_text && !has_calls {
        return;
    }
    json.object(|json| {
        json.field("role", "assistant");
        if has_text {
            json.text("content", fmt::from_fn(|f| turn.texts().try_for_each(|text| f.write_str(text))));
        } else {
            json.field("content", ());
        }
        for block in turn.blocks.iter().filter(|_| own) {
            // Reasoning goes back under the key that it came in.
            if let Block::Reasoning { text, extra } = block {
                match (extra.get("reasoning_details"), extra.get("field").and_then(|field| field.as_str())) {
                    (Some(details), _) => _ = json.field("reasoning_details", details),
                    (None, Some(field)) => _ = json.field(field, text),
                    (None, None) => {}
                }
            }
        }
        if has_calls {
            json.key("tool_calls").list(|json| {
                turn.tool_calls().for_each(|call| json.object(|json| tool_call(json, call, own, plan, ids)));
            });
        }
    });
}

fn tool_call<'a>(json: &mut Json, call: &'a ToolCall, own: bool, plan: &Plan<'_>, ids: &mut CallIds<'a>) {
    json.field("id", ids.call(&call.id, own)).field("type", "function").key("function").object(|json| {
        json.field("name", plan.names.wire_name(&call.name)).text("arguments", call.replayed_arguments());
    });
    if own {
        json.fields(&call.extra);
    } else if plan.dialect == Dialect::Gemini {
        json.key("extra_content").raw(FOREIGN_SIGNATURE);
    }
}
