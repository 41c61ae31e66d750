//! Keeps a provider's key out of a successful reply. Echo servers and debugging gateways repeat it there.

use serde_json::Value;

use crate::{Attempt, Delta, Failure, Reason, Turn};

pub const MARK: &str = "[redacted]";

/// Masks one reply.
#[derive(Default)]
pub struct Mask<'a> {
    keys: &'a [String],
    /// The end of what has arrived, while it could be the start of a key.
    held: String,
    is_reasoning: bool,
}

impl<'a> Mask<'a> {
    pub fn new(keys: &'a [String]) -> Self {
        Self { keys, ..Self::default() }
    }

    /// Streams a piece. A key may arrive in several.
    pub fn emit(&mut self, attempt: &mut Attempt<'_>, delta: Delta<'_>) {
        let (text, is_reasoning) = match delta {
            _ if self.keys.is_empty() => return attempt.emit(delta),
            Delta::Text(text) => (text, false),
            Delta::Reasoning(text) => (text, true),
            Delta::ToolCall { name } => {
                let mut name = name.to_owned();
                hide(self.keys, &mut name);
                return attempt.emit(Delta::ToolCall { name: &name });
            }
        };
        if text.is_empty() {
            return;
        }
        if is_reasoning != self.is_reasoning {
            self.release(attempt, self.held.len());
            self.is_reasoning = is_reasoning;
        }
        self.held.push_str(text);
        hide(self.keys, &mut self.held);
        let held = &self.held;
        let start_of = |key: &String| {
            let mut starts = held.len().saturating_sub(key.len())..held.len();
            starts.find(|at| key.as_bytes().starts_with(&held.as_bytes()[*at..]))
        };
        let safe = self.keys.iter().filter_map(start_of).min().unwrap_or(held.len());
        self.release(attempt, safe);
    }

    fn release(&mut self, attempt: &mut Attempt<'_>, bytes: usize) {
        let text = &self.held[..bytes];
        attempt.emit(if self.is_reasoning { Delta::Reasoning(text) } else { Delta::Text(text) });
        self.held.drain(..bytes);
    }

    /// Streams what was held back, and masks every text in the turn, those in its calls too.
    pub fn finish(mut self, attempt: &mut Attempt<'_>, turn: Turn) -> Result<Turn, Failure> {
        if self.keys.is_empty() {
            return Ok(turn);
        }
        self.release(attempt, self.held.len());
        let masked = serde_json::to_value(&turn).and_then(|mut json| match hide_in(self.keys, &mut json) {
            true => serde_json::from_value(json),
            false => Ok(turn),
        });
        masked.map_err(|_| Failure::new(Reason::BadReply, "the reply holds the provider's key"))
    }
}

/// Whether there was anything to hide.
fn hide(keys: &[String], text: &mut String) -> bool {
    let mut found = false;
    for key in keys {
        if text.contains(key) {
            (*text, found) = (text.replace(key, MARK), true);
        }
    }
    found
}

fn hide_in(keys: &[String], json: &mut Value) -> bool {
    let mut found = false;
    match json {
        Value::String(text) => found = hide(keys, text),
        Value::Array(items) => items.iter_mut().for_each(|item| found |= hide_in(keys, item)),
        Value::Object(fields) => {
            for (mut name, mut value) in std::mem::take(fields) {
                found |= hide(keys, &mut name) | hide_in(keys, &mut value);
                fields.insert(name, value);
            }
        }
        _ => {}
    }
    found
}
