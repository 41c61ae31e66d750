//! A reply while it arrives. Every adapter builds its reply here, so limits and the rules for calls exist once.

use std::collections::HashSet;

use serde_json::Value;

use crate::mask::Mask;
use crate::{
    Arguments, Attempt, Block, Completion, Delta, Extra, Failure, Origin, Reason, Stop, ToolCall, Tools, Turn, Usage,
    prompted,
};

/// Text, reasoning, arguments and signatures together. The longest real replies are about 1 MiB.
pub const MAX_REPLY_BYTES: usize = 4 << 20;
pub const MAX_BLOCKS: usize = 1024;
pub const MAX_CALLS: usize = 256;
/// A call's id or name. Some gateways pack a signature into the id.
pub const MAX_LABEL_BYTES: usize = 64 << 10;
/// serde_json reads 128 levels, and a stored message must still read inside the journal's own levels.
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Text,
    Reasoning,
    Call,
    /// `extra` is the whole block, and `text` its streamed `input`.
    Opaque,
}

/// A block while it arrives.
#[derive(Default)]
pub struct Slot {
    pub kind: Kind,
    /// The server's number for it. It is only ever compared, so its size does not matter.
    pub index: Option<u64>,
    pub id: String,
    pub name: String,
    /// For a call, its arguments.
    pub text: String,
    pub extra: Extra,
    /// The server said that this call is not whole.
    pub cut_off: bool,
}

pub struct Draft<'a, 'b> {
    attempt: &'a mut Attempt<'b>,
    tools: &'a Tools,
    pub mask: Mask<'a>,
    pub slots: Vec<Slot>,
    /// Set once the server has said why the reply ended.
    pub stop: Option<Stop>,
    /// US dollars, as the server names them.
    pub cost: Option<f64>,
    bytes: usize,
    calls: usize,
    /// Set where calls come as JSON inside the text.
    prompted: Option<prompted::Holdback>,
}

impl<'a, 'b> Draft<'a, 'b> {
    pub fn new(attempt: &'a mut Attempt<'b>, tools: &'a Tools, prompted: bool) -> Self {
        let prompted = prompted.then(prompted::Holdback::default);
        Self {
            attempt,
            tools,
            mask: Mask::default(),
            slots: Vec::new(),
            stop: None,
            cost: None,
            bytes: 0,
            calls: 0,
            prompted,
        }
    }

    pub fn usage(&mut self) -> &mut Option<Usage> {
        &mut self.attempt.usage
    }

    /// Counts bytes that the reply keeps.
    pub fn charge(&mut self, bytes: usize) -> Result<(), Failure> {
        self.bytes += bytes;
        if self.bytes > MAX_REPLY_BYTES { Err(Failure::too_large("the reply", MAX_REPLY_BYTES)) } else { Ok(()) }
    }

    /// Starts a block, and gives its place in `slots`.
    pub fn open(&mut self, kind: Kind, index: Option<u64>) -> Result<usize, Failure> {
        self.calls += usize::from(kind == Kind::Call);
        if self.slots.len() == MAX_BLOCKS || self.calls > MAX_CALLS {
            let message = format!("the reply has more than {MAX_CALLS} calls or {MAX_BLOCKS} blocks");
            return Err(Failure::new(Reason::TooLarge, message));
        }
        self.slots.push(Slot { kind, index, ..Slot::default() });
        Ok(self.slots.len() - 1)
    }

    /// The first block of a kind, started if there is none.
    pub fn only(&mut self, kind: Kind) -> Result<usize, Failure> {
        self.slots.iter().position(|slot| slot.kind == kind).map_or_else(|| self.open(kind, None), Ok)
    }

    /// Adds to a block's text, and streams it.
    pub fn append(&mut self, at: usize, text: &str) -> Result<(), Failure> {
        self.charge(text.len())?;
        let slot = &mut self.slots[at];
        slot.text.push_str(text);
        match slot.kind {
            Kind::Text => {
                let text = self.prompted.as_mut().map_or(text, |hold| hold.pass(text));
                self.mask.emit(self.attempt, Delta::Text(text));
            }
            Kind::Reasoning => self.mask.emit(self.attempt, Delta::Reasoning(text)),
            Kind::Call | Kind::Opaque => {}
        }
        Ok(())
    }

    /// Gives a call its id if it has none, and adds to its name. A name that is repeated counts once.
    pub fn label(&mut self, at: usize, id: &str, name: &str) -> Result<(), Failure> {
        let slot = &mut self.slots[at];
        let id = if slot.id.is_empty() { id } else { "" };
        let name = if slot.name == name { "" } else { name };
        if id.len().max(slot.name.len() + name.len()) > MAX_LABEL_BYTES {
            return Err(Failure::too_large("the id or name of a call", MAX_LABEL_BYTES));
        }
        if slot.kind == Kind::Call && slot.name.is_empty() && !name.is_empty() {
            self.mask.emit(self.attempt, Delta::ToolCall { name: self.tools.own_name(name) });
        }
        slot.id.push_str(id);
        slot.name.push_str(name);
        self.charge(id.len() + name.len())
    }

    /// Ends a reply whose last event has come.
    pub fn finish(mut self, origin: Origin) -> Result<Completion, Failure> {
        if let Some(holdback) = self.prompted.take() {
            prompted::lift_calls(&mut self, holdback)?;
        }
        let stop = match (self.stop, self.calls) {
            (Some(stop @ (Stop::Length | Stop::Refusal)), _) | (Some(stop @ (Stop::Pause | Stop::End)), 0) => stop,
            (_, 1..) => Stop::ToolCalls,
            _ if self.slots.iter().any(|slot| slot.kind == Kind::Text && !slot.text.is_empty()) => Stop::End,
            _ => return Err(Failure::empty_reply()),
        };
        let (mut blocks, mut ids) = (Vec::with_capacity(self.slots.len()), HashSet::new());
        for Slot { kind, mut id, name, text, mut extra, cut_off, .. } in self.slots {
            if extra.values().any(|value| is_too_deep(value, MAX_DEPTH)) {
                return Err(Failure::new(Reason::BadReply, format!("the reply nests deeper than {MAX_DEPTH} levels")));
            }
            blocks.push(match kind {
                Kind::Text if text.is_empty() => continue,
                Kind::Text => Block::Text { text, extra },
                Kind::Reasoning => Block::Reasoning { text, extra },
                Kind::Call if stop == Stop::Refusal => continue,
                Kind::Call => {
                    if id.is_empty() || !ids.insert(id.clone()) {
                        id = format!("call_{:016x}", fastrand::u64(..));
                    }
                    // With no text at all, only the ending tells a call without arguments from one cut short.
                    let cut_off = cut_off || stop == Stop::Length && text.trim().is_empty();
                    let arguments = if cut_off { Arguments::CutOff } else { arguments(&text) };
                    Block::ToolCall(ToolCall { id, name: self.tools.own_name(&name).into(), arguments, extra })
                }
                Kind::Opaque if text.is_empty() => Block::Opaque { raw: extra },
                Kind::Opaque => {
                    let Arguments::Valid(input) = arguments(&text) else { continue };
                    extra.insert("input".into(), input);
                    Block::Opaque { raw: extra }
                }
            });
        }
        self.attempt.cost = self.cost;
        Ok(Completion { turn: self.mask.finish(self.attempt, Turn { blocks, origin: Some(origin) })?, stop })
    }

    pub fn emit(&mut self, delta: Delta<'_>) {
        self.mask.emit(self.attempt, delta);
    }
}

fn arguments(text: &str) -> Arguments {
    if text.trim().is_empty() {
        return Arguments::Valid(Extra::new().into());
    }
    match serde_json::from_str(text) {
        Ok(value) if is_too_deep(&value, MAX_DEPTH) => Arguments::Invalid(format!("more than {MAX_DEPTH} levels deep")),
        Ok(value @ Value::Object(_)) => Arguments::Valid(value),
        Ok(_) => Arguments::Invalid("not a JSON object".into()),
        Err(error) if error.is_eof() => Arguments::CutOff,
        Err(error) => Arguments::Invalid(error.to_string()),
    }
}

/// Whether `value` has more than `levels` levels of lists and objects.
pub fn is_too_deep(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| is_too_deep(item, levels - 1)),
        Value::Object(map) => levels == 0 || map.values().any(|item| is_too_deep(item, levels - 1)),
        _ => false,
    }
}

impl Failure {
    pub(crate) fn empty_reply() -> Self {
        Self::new(Reason::BadReply, "the server answered with no reply in it")
            .hint("check the provider's `api` and `base_url`; some local servers do this when the prompt is too long")
    }
}
