//! Tool calls as JSON in the text, for models with no native tools.

use std::collections::HashMap;
use std::fmt::Write;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolcell_core::Part;

use crate::draft::{Draft, Kind};
use crate::{Block, Delta, Failure, Message, ToolChoice, Tools, Turn};

const KEY: &str = "\"tool_calls\"";

/// What the system prompt says about the tools.
pub fn instructions(tools: &Tools, choice: ToolChoice) -> String {
    let mut text = String::from("You can use these tools. Each has a JSON Schema for its arguments.\n");
    for (name, tool) in tools.named() {
        let _ = write!(text, "\n## {name}\n{}\n{}\n", tool.description, tool.input_schema);
    }
    text + match choice {
        ToolChoice::Auto => {
            "\nTo call tools, reply with one JSON object and nothing after it:\n\
             {\"tool_calls\": [{\"name\": \"TOOL\", \"arguments\": {}}]}\n\
             The results come in the next message. When you need no tool, answer in plain text."
        }
        ToolChoice::None => "\nCall no tool now. Answer from what you have.",
    }
}

/// The history with calls and results written out as text.
pub fn flatten(messages: &[Message], tools: &Tools) -> Vec<Message> {
    let mut names = HashMap::new();
    let mut flat = Vec::with_capacity(messages.len());
    for message in messages {
        let parts = match message {
            Message::User { content } => content.clone(),
            Message::Tool(result) => {
                let name = names.get(result.call_id.as_str()).map_or("a tool", AsRef::as_ref);
                let heading = format!("{} {name}:", if result.is_error { "Error from" } else { "Result of" });
                [Part::text(heading)].into_iter().chain(result.content.iter().cloned()).collect()
            }
            Message::Assistant(turn) => {
                names = turn.tool_calls().map(|call| (call.id.as_str(), tools.wire_name(&call.name))).collect();
                let calls = turn
                    .tool_calls()
                    .map(|call| json!({ "name": tools.wire_name(&call.name), "arguments": call.replayed_arguments() }));
                let mut text = turn.text();
                if !names.is_empty() {
                    let _ = write!(text, "\n{}", json!({ "tool_calls": calls.collect::<Value>() }));
                }
                flat.push(Message::Assistant(Turn { blocks: vec![Block::text(text.trim())], origin: None }));
                continue;
            }
        };
        // The templates of such models often insist that roles alternate.
        match flat.last_mut() {
            Some(Message::User { content }) => content.extend(parts),
            _ => flat.push(Message::User { content: parts }),
        }
    }
    flat
}

/// Keeps text from being streamed once it may be a call.
#[derive(Default)]
pub struct Holdback {
    passed: usize,
    holding: bool,
}

impl Holdback {
    /// The part of the next text that can be shown now.
    pub fn pass<'t>(&mut self, text: &'t str) -> &'t str {
        let end = if self.holding { Some(0) } else { text.find(['{', '`']) };
        self.holding = end.is_some();
        let shown = &text[..end.unwrap_or(text.len())];
        self.passed += shown.len();
        shown
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    tool_calls: Vec<Call<'a>>,
    response: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call<'a> {
    name: String,
    #[serde(borrow, alias = "args", alias = "parameters")]
    arguments: Option<&'a RawValue>,
    #[serde(rename = "id")]
    _id: Option<serde::de::IgnoredAny>,
}

/// Where an object with `tool_calls` as its first key starts a line. One inside a sentence is only a mention.
fn envelope_start(text: &str) -> Option<usize> {
    text.match_indices(KEY).find_map(|(key, _)| {
        let before = text[..key].trim_end().strip_suffix('{')?;
        let lead = before.trim_end_matches([' ', '\t']);
        (lead.is_empty() || lead.ends_with('\n') || lead.ends_with("```json")).then_some(before.len())
    })
}

/// Turns the JSON in a finished reply's text into calls, and streams the text that was held back.
pub fn lift_calls(draft: &mut Draft<'_, '_>, holdback: Holdback) -> Result<(), Failure> {
    let texts = draft.slots.iter_mut().filter(|slot| slot.kind == Kind::Text);
    let whole: String = texts.map(|slot| std::mem::take(&mut slot.text)).collect();
    let (mut prose, mut calls) = (whole.clone(), Vec::new());
    // A server may end with other text than it streamed.
    let shown = whole.floor_char_boundary(holdback.passed);
    if let Some(start) = envelope_start(&whole) {
        let lead = whole[..start].trim_end();
        let lead = lead.strip_suffix("```json").or(lead.strip_suffix("```")).unwrap_or(lead);
        prose.truncate(lead.trim_end().len().max(shown));
        // What follows the object is the model's guess at the results.
        match Envelope::deserialize(&mut serde_json::Deserializer::from_str(&whole[start..])) {
            Ok(envelope) => {
                prose.extend(envelope.response);
                calls.extend(envelope.tool_calls.into_iter().map(|c| (c.name, c.arguments.map_or("", RawValue::get))));
            }
            // A call that cannot run, so that the model is told and tries again.
            Err(error) => calls.push(("tool_calls".into(), if error.is_eof() { "{" } else { "[]" })),
        }
    }
    draft.emit(Delta::Text(&prose[shown..]));
    let at = draft.only(Kind::Text)?;
    draft.slots[at].text = if prose.trim().is_empty() { String::new() } else { prose };
    for (name, arguments) in calls {
        let at = draft.open(Kind::Call, None)?;
        draft.label(at, "", &name)?;
        draft.slots[at].text = arguments.into();
    }
    Ok(())
}
