//! Reading a reply.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::adapters::{Decoder, Str, bad_reply, count, need, note_stop, parse, text};
use crate::draft::{Draft, Kind};
use crate::{Extra, Failure, Reason, Stop, Usage, classify};

#[derive(Default)]
pub struct Events {
    /// Input that was neither read from the cache nor written to it.
    fresh_tokens: u64,
    /// The calls whose start held their input. Deltas replace it.
    prefilled: Vec<usize>,
}

/// An event, or a whole message. Its fields are read only once its kind is known.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    #[serde(borrow)]
    index: Option<&'a RawValue>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    content_block: Option<&'a RawValue>,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow)]
    stop_reason: Option<Str<'a>>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    #[serde(borrow, alias = "thinking", alias = "partial_json")]
    text: Option<Str<'a>>,
    #[serde(borrow)]
    signature: Option<Str<'a>>,
    #[serde(borrow)]
    stop_reason: Option<Str<'a>>,
}

impl Decoder for Events {
    fn event(&mut self, data: &str, draft: &mut Draft<'_, '_>) -> Result<bool, Failure> {
        let event: Event<'_> = parse(data)?;
        match text(&event.kind) {
            "content_block_delta" => self.delta(need(event.index, "index")?, &need(event.delta, "delta")?, draft)?,
            "content_block_start" => {
                self.start(Some(need(event.index, "index")?), need(event.content_block, "content_block")?, draft)?;
            }
            "message_start" => self.usage(need::<Event<'_>>(event.message, "message")?.usage, draft)?,
            "message_delta" => {
                self.usage(event.usage, draft)?;
                stop(text(&need::<Delta<'_>>(event.delta, "delta")?.stop_reason), draft)?;
            }
            "message_stop" => return Ok(true),
            kind if kind == "error" || event.error.is_some() => return Err(classify::event(data)),
            _ => {}
        }
        Ok(false)
    }

    fn whole(&mut self, body: &str, draft: &mut Draft<'_, '_>) -> Result<(), Failure> {
        let message: Event<'_> = parse(body)?;
        if message.error.is_some() {
            return Err(classify::event(body));
        }
        self.usage(message.usage, draft)?;
        for block in need::<Vec<&RawValue>>(message.content, "content")? {
            self.start(None, block, draft)?;
        }
        stop(text(&message.stop_reason), draft)?;
        // With no deltas to go by, the last block of a reply that was cut off may be short of arguments.
        if let Some(last) = draft.slots.last_mut().filter(|_| draft.stop == Some(Stop::Length)) {
            last.cut_off = true;
        }
        Ok(())
    }
}

impl Events {
    fn start(&mut self, index: Option<u64>, raw: &RawValue, draft: &mut Draft<'_, '_>) -> Result<(), Failure> {
        let mut block: Extra = parse(raw.get())?;
        let string = |name: &str| block.get(name).and_then(Value::as_str).unwrap_or_default();
        match string("type") {
            "text" => {
                let at = draft.open(Kind::Text, index)?;
                draft.append(at, string("text"))
            }
            "tool_use" => {
                let at = draft.open(Kind::Call, index)?;
                draft.label(at, string("id"), string("name"))?;
                match block
                    .get("input")
                    .filter(|input| !input.is_null() && input.as_object().is_none_or(|map| !map.is_empty()))
                {
                    Some(input) => {
                        self.prefilled.push(at);
                        draft.append(at, &input.to_string())
                    }
                    None => Ok(()),
                }
            }
            "thinking" | "redacted_thinking" => {
                let at = draft.open(Kind::Reasoning, index)?;
                draft.append(at, string("thinking"))?;
                draft.charge(raw.get().len() - string("thinking").len())?;
                block.retain(|name, _| name != "type" && name != "thinking");
                draft.slots[at].extra = block;
                Ok(())
            }
            _ => {
                let at = draft.open(Kind::Opaque, index)?;
                draft.slots[at].extra = block;
                draft.charge(raw.get().len())
            }
        }
    }

    fn delta(&mut self, index: u64, delta: &Delta<'_>, draft: &mut Draft<'_, '_>) -> Result<(), Failure> {
        let at = draft.slots.iter().rposition(|slot| slot.index == Some(index));
        let at = at.ok_or_else(|| bad_reply("the reply adds to a block that it never started"))?;
        match (text(&delta.kind), draft.slots[at].kind) {
            ("text_delta", Kind::Text) | ("thinking_delta", Kind::Reasoning) => draft.append(at, text(&delta.text)),
            ("input_json_delta", Kind::Call | Kind::Opaque) if !text(&delta.text).is_empty() => {
                if let Some(place) = self.prefilled.iter().position(|prefilled| *prefilled == at) {
                    self.prefilled.swap_remove(place);
                    draft.slots[at].text.clear();
                }
                draft.append(at, text(&delta.text))
            }
            ("signature_delta", Kind::Reasoning) => {
                let more = text(&delta.signature);
                match draft.slots[at].extra.entry("signature").or_insert(Value::Null) {
                    Value::String(signature) => signature.push_str(more),
                    other => *other = more.into(),
                }
                draft.charge(more.len())
            }
            _ => Ok(()),
        }
    }

    /// Reports are cumulative and may leave fields out, so what is there replaces what was.
    fn usage(&mut self, report: Option<&RawValue>, draft: &mut Draft<'_, '_>) -> Result<(), Failure> {
        let report: Value = report.map_or(Ok(Value::Null), |report| parse(report.get()))?;
        let mut usage = draft.usage().unwrap_or_default();
        let mut has_any = false;
        for (tokens, value) in [
            (&mut self.fresh_tokens, &report["input_tokens"]),
            (&mut usage.cache_read_tokens, &report["cache_read_input_tokens"]),
            (&mut usage.cache_write_tokens, &report["cache_creation_input_tokens"]),
            (&mut usage.output_tokens, &report["output_tokens"]),
            (&mut usage.reasoning_tokens, &report["output_tokens_details"]["thinking_tokens"]),
        ] {
            if let Some(reported) = count(value) {
                (*tokens, has_any) = (reported, true);
            }
        }
        if has_any {
            let input_tokens = self.fresh_tokens + usage.cache_read_tokens + usage.cache_write_tokens;
            *draft.usage() = Some(Usage { input_tokens, ..usage });
        }
        Ok(())
    }
}

fn stop(reason: &str, draft: &mut Draft<'_, '_>) -> Result<(), Failure> {
    let stop = match reason {
        "" => return Ok(()),
        "schema_enforcement_failed" => return Err(bad_reply("the provider could not hold the reply to its schema")),
        "tool_use" => Stop::ToolCalls,
        // A shorter prompt leaves room for the rest, which a higher output limit would not.
        "model_context_window_exceeded" => {
            return Err(Failure::new(Reason::ContextOverflow, "the reply ran into the end of the model's window"));
        }
        "max_tokens" => Stop::Length,
        "refusal" => Stop::Refusal,
        "pause_turn" => Stop::Pause,
        _ => Stop::End,
    };
    note_stop(draft, stop);
    Ok(())
}
