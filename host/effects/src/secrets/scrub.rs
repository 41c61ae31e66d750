//! Replacing secrets in text and in streams.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use super::forms::Form;

/// Base64 is wrapped at 60, 64 or 76 columns, so a secret may go on after a line of this length.
const MIN_WRAPPED_LINE: usize = 60;

/// Replaces given secrets, also in their common encodings, with `[redacted]`. Cheap to clone.
#[derive(Clone, Default)]
pub struct Scrubber(Option<Arc<Patterns>>);

struct Patterns {
    forms: Vec<Form>,
    /// For each pair of bytes, whether a match can begin with it. This passes over nearly all of a text.
    openings: Vec<bool>,
    /// No match is longer. Rounded up, so that it does not give a secret's length away.
    window: usize,
    /// Whether a secret has characters that tokens do not have, such as spaces.
    is_free_text: bool,
    /// Whether a secret has the byte of a line feed in its UTF-16, as `上` does.
    spans_lines: bool,
}

impl Scrubber {
    pub fn new(values: &[String]) -> Self {
        let forms = Form::all(values);
        let Some(window) = forms.iter().map(Form::longest).max().map(usize::next_power_of_two) else {
            return Self(None);
        };
        let mut openings = vec![false; 1 << 16];
        let cases = |byte: u8| [byte.to_ascii_lowercase(), byte.to_ascii_uppercase()];
        for (first, second) in forms.iter().flat_map(Form::openings) {
            let seconds: Vec<u8> = second.map_or_else(|| (0..=u8::MAX).collect(), |second| cases(second).into());
            for first in cases(first) {
                seconds.iter().for_each(|&second| openings[pair(first, second)] = true);
            }
        }
        let parts = || values.iter().flat_map(|value| super::forms::parts(value));
        let is_free_text = parts().any(|part| !part.bytes().all(is_token_byte));
        let spans_lines = parts().any(|part| part.encode_utf16().any(|unit| unit.to_le_bytes().contains(&b'\n')));
        Self(Some(Arc::new(Patterns { forms, openings, window, is_free_text, spans_lines })))
    }

    /// Whether it has no secret to look for.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.bytes(text.as_bytes()) {
            Cow::Borrowed(_) => text.into(),
            Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        }
    }

    /// Borrows exactly when nothing was found.
    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.0.as_ref().map_or(bytes.into(), |patterns| patterns.scrub(bytes, bytes.len(), &mut 0))
    }

    /// Starts on a text that arrives in pieces.
    pub fn stream(&self) -> Scrubbing {
        Scrubbing { scrubber: self.clone(), held: vec![], covered: 0, run: 0 }
    }
}

impl fmt::Debug for Scrubber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrubber")
    }
}

impl Patterns {
    /// Scrubs `input[..end]`, looking further where a match goes on. The first `covered` bytes belong to an
    /// earlier match; afterwards it counts from `end`.
    fn scrub<'a>(&self, input: &'a [u8], end: usize, covered: &mut usize) -> Cow<'a, [u8]> {
        let (mut out, mut scratch) = (vec![], Default::default());
        for at in 0..end {
            if !self.openings[pair(input[at], input.get(at + 1).copied().unwrap_or(0))] {
                continue;
            }
            // Secrets may overlap. But UTF-16 of one byte order is also the other order, one byte on.
            let forms = self.forms.iter().filter(|form| at >= *covered || !form.is_utf16);
            let found = forms.filter_map(|form| Some((form.match_at(&input[at..], &mut scratch)?, form)));
            if let Some((length, form)) = found.max_by_key(|(length, _)| *length) {
                if at >= *covered {
                    out.extend_from_slice(&input[*covered..at]);
                    out.extend_from_slice(&form.mark);
                }
                *covered = (at + length).max(*covered);
            }
        }
        let rest = &input[end.min(*covered)..end];
        *covered = covered.saturating_sub(end);
        if out.is_empty() {
            return rest.into();
        }
        out.extend_from_slice(rest);
        out.into()
    }
}

/// One stream on its way through a [`Scrubber`].
///
/// It holds back the unfinished last word, whatever that is. Holding back only what begins like a secret
/// would let a guest guess one letter at a time, by watching where the pieces end.
pub struct Scrubbing {
    scrubber: Scrubber,
    held: Vec<u8>,
    /// How much of `held` belongs to a secret that is already replaced.
    covered: usize,
    /// The number of token bytes in a row at the end of `held`.
    run: usize,
}

impl Scrubbing {
    /// Takes the next piece, and returns what is now safe to pass on. That may be nothing.
    pub fn push(&mut self, piece: Bytes) -> Bytes {
        let Some(patterns) = &self.scrubber.0 else { return piece };
        let mut end = (self.held.len() + piece.len()).saturating_sub(patterns.window);
        for (index, &byte) in piece.iter().enumerate() {
            let ends_word = match byte {
                b'\n' => !patterns.spans_lines && self.run < MIN_WRAPPED_LINE,
                _ => !patterns.is_free_text && !is_token_byte(byte),
            };
            self.run = if is_token_byte(byte) { self.run + 1 } else { 0 };
            if ends_word {
                end = end.max(self.held.len() + index + 1);
            }
        }
        self.held.extend_from_slice(&piece);
        let safe = patterns.scrub(&self.held, end, &mut self.covered).into_owned();
        self.held.drain(..end);
        safe.into()
    }

    /// What was held back. Do not ask after a stream broke off: that may be the first half of a secret.
    pub fn finish(mut self) -> Bytes {
        let Some(patterns) = &self.scrubber.0 else { return Bytes::new() };
        patterns.scrub(&self.held, self.held.len(), &mut self.covered).into_owned().into()
    }
}

fn pair(first: u8, second: u8) -> usize {
    usize::from(u16::from_be_bytes([first, second]))
}

/// Whether the byte is usual in a token, or in an escape or encoding of one.
fn is_token_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric()
        || matches!(byte, b'-' | b'_' | b'.' | b'~' | b'+' | b'/' | b'=' | b':')
        || matches!(byte, b'%' | b'\\' | b'&' | b'#' | b';' | b'\0' | b'\r')
}
