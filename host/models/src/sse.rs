//! Cutting a response body into events, however its bytes arrive.

use crate::{Failure, Reason, classify};

/// One event, or a whole body that is not streamed. The last event of the Responses API repeats the whole reply.
pub const MAX_EVENT_BYTES: usize = 4 << 20;

/// Finds the `data` of server-sent events. Of their names only `error` counts; each API repeats the others in the data.
#[derive(Default)]
pub struct Framer {
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    data: Vec<u8>,
    is_error: bool,
    /// The last line ended in CR, so an LF that follows belongs to it.
    after_cr: bool,
}

impl Framer {
    /// Takes bytes from the front of `input` up to the end of the next event, and gives its data.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Vec<u8>>, Failure> {
        while !input.is_empty() {
            if std::mem::take(&mut self.after_cr) && input[0] == b'\n' {
                *input = &input[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', input);
            let (part, rest) = input.split_at(end.unwrap_or(input.len()));
            if self.data.len() + self.line.len() + part.len() > MAX_EVENT_BYTES {
                return Err(Failure::too_large("an event of the reply", MAX_EVENT_BYTES));
            }
            self.line.extend_from_slice(part);
            self.after_cr = rest.first() == Some(&b'\r');
            *input = rest.get(1..).unwrap_or_default();
            if end.is_some()
                && let Some(data) = self.end_line()?
            {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// The data of a last event that no blank line followed.
    pub fn finish(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        self.end_line()?.map_or_else(|| self.end_line(), |data| Ok(Some(data)))
    }

    fn end_line(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        if line.is_empty() && self.is_error {
            return Err(classify::event(String::from_utf8_lossy(&self.data).trim()));
        }
        if line.is_empty() {
            return Ok(Some(std::mem::take(&mut self.data)).filter(|data| !data.trim_ascii().is_empty()));
        }
        // Older builds of llama.cpp report a failure in a field called `error`.
        let error = line.strip_prefix(b"error:");
        self.is_error |=
            error.is_some() || line.strip_prefix(b"event:").is_some_and(|name| name.trim_ascii() == b"error");
        if let Some(value) = line.strip_prefix(b"data:").or(error) {
            self.data.extend_from_slice(value);
            self.data.push(b'\n');
        }
        self.line.clear();
        Ok(None)
    }
}

impl Failure {
    pub(crate) fn too_large(what: &str, bytes: usize) -> Self {
        Self::new(Reason::TooLarge, format!("{what} is larger than {}", toolcell_core::config::Size(bytes as u64)))
    }
}
