//! Reading a reply.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::adapters::{Decoder, Str, argument_text, bad_reply, note_openai_usage, note_stop, parse, text};
use crate::draft::{Draft, Kind};
use crate::{Failure, Reason, Stop, classify};

#[derive(Default)]
pub struct Chunks {
    finished: bool,
    /// The server repeats a call's name with each piece of its arguments.
    repeats_names: bool,
}

#[derive(Deserialize)]
struct Chunk<'a> {
    /// We ask for one.
    #[serde(borrow)]
    choices: Option<Vec<&'a RawValue>>,
    usage: Option<Value>,
    error: Option<IgnoredAny>,
    /// vLLM has sent errors as `{"object": "error", "message": …}`.
    #[serde(borrow)]
    object: Option<Str<'a>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    /// Stands for `delta` in a reply that is not streamed.
    #[serde(borrow)]
    message: Option<Delta<'a>>,
    #[serde(borrow)]
    finish_reason: Option<Str<'a>>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow)]
    refusal: Option<Str<'a>>,
    #[serde(borrow)]
    reasoning: Option<Str<'a>>,
    #[serde(borrow)]
    reasoning_content: Option<Str<'a>>,
    #[serde(borrow)]
    reasoning_details: Option<&'a RawValue>,
    #[serde(borrow)]
    tool_calls: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Fragment<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Option<Str<'a>>,
    #[serde(borrow)]
    function: Option<Function<'a>>,
    #[serde(borrow)]
    extra_content: Option<&'a RawValue>,
    #[serde(borrow)]
    provider_specific_fields: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Str<'a>>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

impl Decoder for Chunks {
    fn event(&mut self, data: &str, draft: &mut Draft<'_, '_>) -> Result<bool, Failure> {
        if data == "[DONE]" {
            return Ok(true);
        }
        let chunk: Chunk<'_> = parse(data)?;
        chunk.usage.iter().for_each(|usage| note_openai_usage(usage, draft));
        if chunk.error.is_some() || text(&chunk.object) == "error" {
            return Err(classify::event(data));
        }
        let Some(raw) = chunk.choices.as_ref().and_then(|choices| choices.first()) else { return Ok(false) };
        let choice: Choice<'_> = parse(raw.get())?;
        if choice.error.is_some() {
            return Err(classify::event(raw.get()));
        }
        if let Some(delta) = choice.delta.or(choice.message) {
            self.delta(&delta, draft)?;
        }
        let stop = match text(&choice.finish_reason) {
            "" => return Ok(false),
            "length" | "max_tokens" | "model_length" => Stop::Length,
            "content_filter" => Stop::Refusal,
            "tool_calls" | "function_call" => Stop::ToolCalls,
            reason @ ("error" | "abort" | "insufficient_system_resource" | "network_error") => {
                return Err(Failure::new(Reason::Unavailable, format!("the server ended the reply with `{reason}`")));
            }
            reason if reason.to_lowercase().contains("malformed") => {
                return Err(bad_reply(format!("the server ended the reply with `{reason}`")));
            }
            _ => Stop::End,
        };
        note_stop(draft, stop);
        self.finished = true;
        Ok(false)
    }

    fn whole(&mut self, body: &str, draft: &mut Draft<'_, '_>) -> Result<(), Failure> {
        self.event(body, draft).map(drop)
    }

    /// Some servers send no `[DONE]`.
    fn ends_without_last_event(&self, _: &Draft<'_, '_>) -> bool {
        self.finished
    }
}

impl Chunks {
    fn delta(&mut self, delta: &Delta<'_>, draft: &mut Draft<'_, '_>) -> Result<(), Failure> {
        // Some servers send the same text under both keys.
        let thoughts = [("reasoning_content", text(&delta.reasoning_content)), ("reasoning", text(&delta.reasoning))];
        if let Some((field, thought)) = thoughts.into_iter().find(|(_, thought)| !thought.is_empty()) {
            let at = add(Kind::Reasoning, thought, draft)?;
            draft.slots[at].extra.entry("field").or_insert_with(|| field.into());
        }
        if let Some(raw) = delta.reasoning_details.filter(|raw| raw.get() != "[]") {
            details(raw, draft)?;
        }
        match delta.content.map(RawValue::get) {
            None | Some("\"\"") => {}
            Some(list) if list.starts_with('[') => content_parts(&parse::<Vec<Value>>(list)?, draft)?,
            Some(string) => _ = add(Kind::Text, &parse::<Str<'_>>(string)?.0, draft)?,
        }
        if !text(&delta.refusal).is_empty() {
            add(Kind::Text, text(&delta.refusal), draft)?;
            draft.stop = Some(Stop::Refusal);
        }
        delta.tool_calls.iter().flatten().try_for_each(|raw| self.call(parse(raw.get())?, draft))
    }

    /// Servers leave out the index or the id, or give every call the same one.
    fn call(&mut self, fragment: Fragment<'_>, draft: &mut Draft<'_, '_>) -> Result<(), Failure> {
        let function = fragment.function.unwrap_or_default();
        let (id, name, arguments) = (text(&fragment.id), text(&function.name), argument_text(function.arguments)?);
        let index = fragment.index.map(i64::cast_unsigned);
        let calls = || draft.slots.iter().enumerate().rev().filter(|(_, slot)| slot.kind == Kind::Call);
        let mut at_index = calls().filter(|(_, slot)| index.is_none() || slot.index == index);
        let same_id = at_index.clone().find(|(_, slot)| !id.is_empty() && slot.id == id);
        let known = same_id.or_else(|| at_index.next()).filter(|(_, slot)| {
            let has_new_id = !id.is_empty() && !slot.id.is_empty() && slot.id != id;
            if name.is_empty() || slot.name.is_empty() {
                return true;
            }
            if has_new_id || self.repeats_names || !slot.text.ends_with('}') {
                return !has_new_id;
            }
            // A name after whole arguments starts a call, unless it only repeats the last one's.
            if name == slot.name && arguments.is_empty() && !id.is_empty() {
                return true;
            }
            self.repeats_names = serde_json::from_str::<IgnoredAny>(&slot.text).is_err();
            self.repeats_names
        });
        let at = match known {
            Some((at, _)) => at,
            None if id.is_empty() && name.is_empty() && arguments.is_empty() => return Ok(()),
            None => draft.open(Kind::Call, index)?,
        };
        draft.label(at, id, name)?;
        draft.append(at, &arguments)?;
        let extras = [
            ("extra_content", fragment.extra_content),
            ("provider_specific_fields", fragment.provider_specific_fields),
        ];
        for (key, raw) in extras.into_iter().filter_map(|(key, raw)| Some((key, raw?.get()))) {
            draft.charge(raw.len())?;
            draft.slots[at].extra.insert(key.into(), parse(raw)?);
        }
        Ok(())
    }
}

/// A reply of this API has one text and one reasoning.
fn add(kind: Kind, text: &str, draft: &mut Draft<'_, '_>) -> Result<usize, Failure> {
    let at = draft.only(kind)?;
    draft.append(at, text).map(|()| at)
}

/// Databricks and Mistral send content as a list when it has reasoning in it.
fn content_parts(parts: &[Value], draft: &mut Draft<'_, '_>) -> Result<(), Failure> {
    for part in parts {
        if let Some(text) = part["text"].as_str().filter(|_| part["type"] == "text") {
            add(Kind::Text, text, draft)?;
        }
        let thoughts = [&part["summary"], &part["thinking"]].into_iter().filter_map(Value::as_array).flatten();
        for thought in thoughts.filter_map(|thought| thought["text"].as_str()) {
            add(Kind::Reasoning, thought, draft)?;
        }
    }
    Ok(())
}

/// OpenRouter's signed reasoning. It streams each entry in pieces, and wants it back whole.
fn details(raw: &RawValue, draft: &mut Draft<'_, '_>) -> Result<(), Failure> {
    let pieces: Vec<crate::Extra> = parse(raw.get())?;
    let at = draft.only(Kind::Reasoning)?;
    for mut piece in pieces {
        let entries = draft.slots[at].extra.entry("reasoning_details").or_insert(Value::Array(Vec::new()));
        let Some(entries) = entries.as_array_mut() else { break };
        let key = if piece.get("type").is_some_and(|kind| kind == "reasoning.summary") { "summary" } else { "text" };
        let is_signed = |entry: &crate::Extra| entry.get("signature").is_some_and(|sign| !sign.is_null() && sign != "");
        let open = entries.last_mut().and_then(Value::as_object_mut).filter(|entry| {
            ["type", "index"].iter().all(|name| entry.get(*name) == piece.get(*name))
                && !piece.contains_key("data")
                && !is_signed(entry)
        });
        let size = |value: &Value| value.as_str().map_or_else(|| value.to_string().len(), str::len);
        let mut bytes = 0;
        if let Some(entry) = open {
            if let (Some(Value::String(whole)), Some(Value::String(more))) = (entry.get_mut(key), piece.get(key)) {
                whole.push_str(more);
                bytes += more.len();
                piece.shift_remove(key);
            }
            piece.retain(|name, value| !value.is_null() && entry.get(name) != Some(value));
            bytes += piece.iter().map(|(name, value)| name.len() + size(value)).sum::<usize>();
            entry.append(&mut piece);
        } else {
            entries.push(piece.into());
            bytes += entries.last().map_or(0, size);
        }
        draft.charge(bytes)?;
    }
    Ok(())
}
