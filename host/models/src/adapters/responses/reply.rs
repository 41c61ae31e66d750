//! Reading a reply. Deltas are for showing; the whole items, which come later, are what counts.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::adapters::{Decoder, Str, bad_reply, need, note_openai_usage, note_stop, parse, text};
use crate::draft::{Draft, Kind};
use crate::{Extra, Failure, Reason, Stop, classify};

pub struct Events {
    max_output: Option<u64>,
    /// For each slot of the draft.
    items: Vec<Item>,
}

struct Item {
    id: String,
    done: bool,
}

/// Its fields are read only once its kind is known.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    output_index: Option<u64>,
    #[serde(borrow)]
    item_id: Option<Str<'a>>,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    #[serde(borrow)]
    item: Option<&'a RawValue>,
    #[serde(borrow)]
    response: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    status: Option<Str<'a>>,
    #[serde(borrow)]
    output: Option<Vec<&'a RawValue>>,
    #[serde(default)]
    usage: Value,
    #[serde(default)]
    incomplete_details: Value,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

impl Decoder for Events {
    fn event(&mut self, data: &str, draft: &mut Draft<'_, '_>) -> Result<bool, Failure> {
        let event: Event<'_> = parse(data)?;
        let kind = match text(&event.kind).trim_start_matches("response.") {
            "output_text.delta" => Kind::Text,
            "refusal.delta" => {
                draft.stop = Some(Stop::Refusal);
                Kind::Text
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => Kind::Reasoning,
            "function_call_arguments.delta" => Kind::Call,
            step @ ("output_item.added" | "output_item.done") => {
                let item = need(event.item, "item")?;
                return self.item(item, event.output_index, step == "output_item.done", draft).map(|()| false);
            }
            ending @ ("completed" | "incomplete" | "failed") => {
                return self.end(&need(event.response, "response")?, ending, draft).map(|()| true);
            }
            kind if kind == "error" || event.error.is_some() => return Err(classify::event(data)),
            _ => return Ok(false),
        };
        let id = text(&event.item_id);
        let last = || draft.slots.iter().rposition(|slot| slot.kind == kind).filter(|_| event.output_index.is_none());
        let at = match self.find(kind, &[id], event.output_index, draft).or_else(last) {
            Some(at) => at,
            None => self.open(kind, id, event.output_index, draft)?,
        };
        if !self.items[at].done {
            draft.append(at, &need::<Str<'_>>(event.delta, "delta")?.0)?;
        }
        Ok(false)
    }

    fn whole(&mut self, body: &str, draft: &mut Draft<'_, '_>) -> Result<(), Failure> {
        self.end(&parse(body)?, "", draft)
    }
}

impl Events {
    pub fn new(max_output: Option<u64>) -> Self {
        Self { max_output, items: Vec::new() }
    }

    /// llama.cpp sends no index and names a call by its `call_id`; some gateways change the id with each event.
    fn find(&self, kind: Kind, ids: &[&str], index: Option<u64>, draft: &Draft<'_, '_>) -> Option<usize> {
        let slots = || draft.slots.iter().zip(&self.items).enumerate().rev().filter(|(_, (slot, _))| slot.kind == kind);
        let is_named = |name: &str| !name.is_empty() && ids.contains(&name);
        let by_index = || slots().find(|(_, (slot, _))| index.is_some() && slot.index == index);
        let by_id = || {
            let unnumbered = slots().filter(|(_, (slot, _))| index.is_none() || slot.index.is_none());
            unnumbered.clone().find(|(_, (slot, item))| is_named(&item.id) || is_named(&slot.id)).or_else(|| {
                unnumbered.clone().find(|(_, (slot, item))| item.id.is_empty() && slot.id.is_empty() && !item.done)
            })
        };
        by_index().or_else(by_id).map(|(at, _)| at)
    }

    fn open(&mut self, kind: Kind, id: &str, index: Option<u64>, draft: &mut Draft<'_, '_>) -> Result<usize, Failure> {
        draft.charge(id.len())?;
        self.items.push(Item { id: id.into(), done: false });
        draft.open(kind, index)
    }

    fn item(
        &mut self,
        raw: &RawValue,
        index: Option<u64>,
        done: bool,
        draft: &mut Draft<'_, '_>,
    ) -> Result<(), Failure> {
        let item: Extra = parse(raw.get())?;
        let (kind, ids) = (kind_of(&item), [string(&item, "id"), string(&item, "call_id")]);
        let at = match self.find(kind, &ids, index, draft).filter(|_| done) {
            Some(at) => at,
            None => self.open(kind, ids[0], index, draft)?,
        };
        self.fill(at, item, raw.get().len(), done, draft)
    }

    fn fill(
        &mut self,
        at: usize,
        mut item: Extra,
        bytes: usize,
        done: bool,
        draft: &mut Draft<'_, '_>,
    ) -> Result<(), Failure> {
        let kind = draft.slots[at].kind;
        if kind == Kind::Call {
            draft.label(at, string(&item, "call_id"), string(&item, "name"))?;
        }
        // An item at its start may hold a part of `encrypted_content`, which must never be replayed.
        if !done || std::mem::replace(&mut self.items[at].done, true) {
            return Ok(());
        }
        let parts = || ["content", "summary"].into_iter().filter_map(|list| item.get(list)?.as_array()).flatten();
        let whole: String = match (kind, item.get("arguments")) {
            (Kind::Call, Some(Value::String(arguments))) => arguments.clone(),
            (Kind::Call, Some(arguments @ Value::Object(_))) => arguments.to_string(),
            (Kind::Call | Kind::Opaque, _) => String::new(),
            _ => parts().filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect(),
        };
        if parts().any(|part| part["type"] == "refusal") {
            draft.stop = Some(Stop::Refusal);
        }
        match whole.strip_prefix(&draft.slots[at].text) {
            Some(rest) => draft.append(at, rest)?,
            None if whole.is_empty() => {}
            None => {
                draft.charge(whole.len())?;
                draft.slots[at].text = whole;
            }
        }
        draft.slots[at].cut_off = string(&item, "status") == "incomplete";
        match kind {
            Kind::Call => return Ok(()),
            Kind::Text => item.retain(|name, value| name == "phase" && value.as_str().is_some_and(|it| it.len() < 64)),
            Kind::Reasoning => item.retain(|name, value| name != "type" && name != "status" && !value.is_null()),
            Kind::Opaque => {}
        }
        draft.slots[at].extra = item;
        draft.charge(if kind == Kind::Text { 0 } else { bytes })
    }

    fn end(&mut self, response: &Response<'_>, ending: &str, draft: &mut Draft<'_, '_>) -> Result<(), Failure> {
        note_openai_usage(&response.usage, draft);
        let endings = [ending, text(&response.status)];
        if let Some(error) = response.error {
            return Err(classify::event(error.get()));
        }
        if endings.iter().any(|ending| ["failed", "cancelled", "queued", "in_progress"].contains(ending)) {
            return Err(Failure::new(Reason::Unavailable, "the server did not finish the reply, and gave no reason"));
        }
        // The n-th item of a kind is the n-th that was streamed. Some servers list none here, and some stream none.
        let mut next = [0; 4];
        for raw in response.output.iter().flatten() {
            let item: Extra = parse(raw.get())?;
            let kind = kind_of(&item);
            let at = match (next[kind as usize]..draft.slots.len()).find(|at| draft.slots[*at].kind == kind) {
                Some(at) => at,
                None => self.open(kind, "", None, draft)?,
            };
            next[kind as usize] = at + 1;
            self.fill(at, item, raw.get().len(), true, draft)?;
        }
        // llama.cpp calls a reply completed even when the limit cut it off.
        let at_limit = draft.usage().zip(self.max_output).is_some_and(|(usage, limit)| usage.output_tokens >= limit);
        let stop = match response.incomplete_details["reason"].as_str() {
            Some("content_filter") => Stop::Refusal,
            _ if at_limit || endings.contains(&"incomplete") => Stop::Length,
            _ if endings.contains(&"completed") || response.output.is_some() => Stop::End,
            _ => return Err(bad_reply("the body is no reply of the Responses API")),
        };
        note_stop(draft, stop);
        // A call that was announced and never finished is not a call without arguments.
        for (slot, item) in draft.slots.iter_mut().zip(&self.items) {
            slot.cut_off |= !item.done && slot.text.is_empty();
        }
        // Of an unknown item that never ended, there is nothing to replay.
        draft.slots.retain(|slot| slot.kind != Kind::Opaque || !slot.extra.is_empty());
        Ok(())
    }
}

fn string<'a>(item: &'a Extra, name: &str) -> &'a str {
    item.get(name).and_then(Value::as_str).unwrap_or_default()
}

fn kind_of(item: &Extra) -> Kind {
    match string(item, "type") {
        "message" => Kind::Text,
        "reasoning" => Kind::Reasoning,
        "function_call" => Kind::Call,
        _ => Kind::Opaque,
    }
}
