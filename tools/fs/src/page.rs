//! Keeping output to a size that a model can use.

use std::borrow::Cow;

/// The most text in one answer, notes aside: about 16,000 tokens.
pub const MAX_BYTES: usize = 64 << 10;

/// One page out of a sequence of results.
pub struct Page {
    pub text: String,
    offset: usize,
    limit: usize,
    seen: usize,
    full: bool,
}

impl Page {
    pub fn new(offset: usize, limit: usize) -> Self {
        Self { text: String::new(), offset, limit: limit.max(1), seen: 0, full: false }
    }

    /// Counts a result, and says whether it belongs on this page.
    pub fn admit(&mut self) -> bool {
        self.full |= self.seen.saturating_sub(self.offset) >= self.limit || self.text.len() >= MAX_BYTES;
        self.seen += usize::from(!self.full);
        !self.full && self.seen > self.offset
    }

    /// Whether a result was turned away for lack of room.
    pub fn is_full(&self) -> bool {
        self.full
    }

    /// The page and how to get the next one, or `nothing` if there was no result at all.
    pub fn finish(mut self, nothing: &str) -> String {
        let Self { seen, offset, .. } = self;
        if self.full {
            self.text += &format!("[results {}-{seen}; for more, call again with offset={seen}]", offset + 1);
        } else if seen == 0 {
            self.text = format!("[{nothing}]");
        } else if seen <= offset {
            self.text = format!("[offset={offset} is past the last result, which is number {seen}]");
        } else {
            self.text.pop();
        }
        self.text
    }
}

/// A name with a line break in it must not pass for two results.
pub fn one_line(path: &str) -> Cow<'_, str> {
    if path.contains(char::is_control) { format!("{path:?}").into() } else { path.into() }
}
