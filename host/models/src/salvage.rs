//! Leaving out what a server refuses, where the call can do without it.
//!
//! Without this, one stale signature or one bad image from a tool would fail every later call of a session.

use std::borrow::Cow;

use toolcell_core::Part;

use crate::wire::Piece;
use crate::{Block, Failure, Message, Reason, Request, Settings};

/// A request, less the parts that were refused. Each part is dropped once, so the retries end.
pub struct Salvage<'a> {
    original: &'a Request<'a>,
    settings: Settings,
    messages: Cow<'a, [Message]>,
}

impl<'a> Salvage<'a> {
    pub fn new(original: &'a Request<'a>) -> Self {
        Self { original, settings: original.settings, messages: original.messages.into() }
    }

    pub fn request(&self) -> Request<'_> {
        Request { settings: self.settings, messages: &self.messages, ..*self.original }
    }

    /// Drops what the failure blames. False if there is nothing of that kind to drop.
    pub fn leave_out_cause(&mut self, failure: &Failure) -> bool {
        let text = failure.message.to_lowercase();
        let blames = |words: &[&str]| words.iter().any(|word| text.contains(word));
        let unsupported = blames(&["unsupported", "not support", "deprecated", "not permitted", "unrecognized"]);
        // llama.cpp refuses images with status 500, and OpenRouter with 404.
        let refused = failure.reason == Reason::InvalidRequest
            || matches!(failure.reason, Reason::Unavailable | Reason::NotFound) && blames(&["image input"]);
        refused
            && (unsupported && blames(&["temperature"]) && self.settings.temperature.take().is_some()
                || unsupported && blames(&["effort", "thinking"]) && self.settings.effort.take().is_some()
                || blames(&["signature", "thinking", "encrypted"]) && self.forget_reasoning()
                || blames(&["image", "pdf"]) && self.forget_tool_media())
    }

    fn forget_reasoning(&mut self) -> bool {
        let reasons = |block: &Block| matches!(block, Block::Reasoning { .. });
        let has_any =
            |message: &Message| matches!(message, Message::Assistant(turn) if turn.blocks.iter().any(reasons));
        let found = self.messages.iter().any(has_any);
        if found {
            self.messages.to_mut().iter_mut().for_each(Message::forget_reasoning);
        }
        found
    }

    fn forget_tool_media(&mut self) -> bool {
        let mut found = false;
        for message in self.messages.to_mut() {
            let Message::Tool(result) = message else { continue };
            for part in result.content.iter_mut().filter(|part| Piece::of(part).is_media()) {
                *part = Part::text("[an image or PDF was left out, because the model's server refused it]");
                found = true;
            }
        }
        found
    }
}
