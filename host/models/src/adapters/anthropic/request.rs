//! Writing a request.

use crate::adapters::Plan;
use crate::attachment::PDF;
use crate::catalogue::Family;
use crate::wire::{CallIds, Content, Json, Piece, is_plain};
use crate::{Block, Extra, Message, Turn};

const CACHE: &[u8] = br#"{"type":"ephemeral"}"#;

pub fn write(json: &mut Json, plan: &Plan<'_>) {
    // The API demands a limit. A higher one would take room from the prompt.
    let usual = if plan.is(Family::Claude) { 32_000 } else { 8_192 };
    json.field("max_tokens", plan.max_output.unwrap_or(plan.info.max_output.map_or(usual, |limit| limit.min(usual))));
    if plan.forbids_calls() {
        json.key("tool_choice").raw(br#"{"type":"none"}"#);
    }
    if plan.effort.is_some() && plan.info.abilities.adaptive_thinking {
        json.key("thinking").raw(br#"{"type":"adaptive"}"#);
    }
    if plan.effort.is_some() || plan.output.is_some() {
        json.key("output_config").object(|json| {
            json.some("effort", plan.effort);
            if let Some(output) = plan.output {
                json.key("format").object(|json| _ = json.field("type", "json_schema").field("schema", &output.schema));
            }
        });
    }
    // One mark follows the end of the history. The other lets separate runs share tools and instructions.
    let mark = |json: &mut Json| _ = plan.prompt_cache.then(|| json.key("cache_control").raw(CACHE));
    mark(json);
    if let Some(system) = &plan.system {
        json.key("system").list(|json| json.object(|json| mark(json.field("type", "text").field("text", system))));
    }
    json.key("messages").list(|json| messages(json, plan));
}

fn messages(json: &mut Json, plan: &Plan<'_>) {
    let mut ids = CallIds::new(|id| is_plain(id, 64));
    let is_assistant = |message: &Message| matches!(message, Message::Assistant(_));
    let has_content = |message: &&Message| match message {
        Message::Assistant(turn) => replayed(turn, plan).any(|block| !matches!(block, Block::Reasoning { .. })),
        _ => true,
    };
    // Neighbours of one role become one message, so that all the results of a turn are together.
    let mut messages = plan.messages.iter().filter(has_content).peekable();
    while let Some(assistant) = messages.peek().map(|message| is_assistant(message)) {
        json.object(|json| {
            json.field("role", if assistant { "assistant" } else { "user" }).key("content").list(|json| {
                while let Some(message) = messages.next_if(|message| is_assistant(message) == assistant) {
                    blocks(json, message, plan, &mut ids);
                }
            });
        });
    }
}

fn blocks<'a>(json: &mut Json, message: &'a Message, plan: &Plan<'_>, ids: &mut CallIds<'a>) {
    match message {
        Message::User { content } => pieces(json, plan.content(content)),
        Message::Tool(result) => json.object(|json| {
            json.field("type", "tool_result").field("tool_use_id", ids.result(&result.call_id));
            json.some("is_error", result.is_error.then_some(true));
            match plan.content(&result.content) {
                content if content.has_media() => json.key("content").list(|json| pieces(json, content)),
                content => _ = json.text("content", content),
            }
        }),
        Message::Assistant(turn) => {
            let own = plan.wrote(turn);
            for block in replayed(turn, plan) {
                json.object(|json| {
                    match block {
                        Block::Text { text, .. } => json.field("type", "text").field("text", text),
                        Block::Reasoning { extra, .. } if extra.contains_key("data") => {
                            json.field("type", "redacted_thinking").fields(extra)
                        }
                        Block::Reasoning { text, extra } => {
                            json.field("type", "thinking").field("thinking", text).fields(extra)
                        }
                        Block::ToolCall(call) => {
                            json.field("type", "tool_use").field("id", ids.call(&call.id, own));
                            json.field("name", plan.names.wire_name(&call.name));
                            json.field("input", call.replayed_arguments())
                        }
                        Block::Opaque { raw } => json.fields(raw),
                    };
                });
            }
        }
    }
}

/// The blocks of a turn that this model may be sent.
fn replayed<'a>(turn: &'a Turn, plan: &Plan<'_>) -> impl Iterator<Item = &'a Block> {
    let own = plan.wrote(turn);
    // Claude refuses thinking that was cut off before its signature. Other servers sign nothing.
    let is_whole = |extra: &Extra| extra.contains_key("data") || extra.get("signature").is_some_and(|text| text != "");
    turn.blocks.iter().filter(move |block| match block {
        Block::Text { text, .. } => !text.trim_start().is_empty(),
        Block::ToolCall(_) => true,
        Block::Reasoning { extra, .. } => own && (is_whole(extra) || !plan.is(Family::Claude)),
        Block::Opaque { .. } => own,
    })
}

fn pieces(json: &mut Json, content: Content<'_>) {
    let source = |json: &mut Json, kind, mime: &str, data: &str| {
        json.field("type", kind).key("source").object(|json| {
            json.field("type", "base64").field("media_type", mime).field("data", data);
        });
    };
    for piece in content.pieces() {
        json.object(|json| match piece {
            Piece::Image { mime, data } => source(json, "image", mime, data),
            Piece::Pdf { data, .. } => source(json, "document", PDF, data),
            text => _ = json.field("type", "text").text("text", text),
        });
    }
}
