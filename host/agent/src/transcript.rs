//! The messages of a run, each estimated once.

use std::io;
use std::sync::Arc;

use serde::Serialize;
use toolcell_core::{Part, ToolInfo};
use toolcell_models::{Block, Message, Turn};

use crate::{Pruning, result};

pub(crate) const BYTES_PER_TOKEN: u64 = 4;
const TOKENS_PER_MESSAGE: u64 = 4;
const TOKENS_PER_IMAGE: u64 = 1500;
/// A document's size says little about its tokens. Guessing low is safe: an overflow is recovered from.
const BASE64_BYTES_PER_TOKEN: u64 = 400;

#[derive(Default)]
pub(crate) struct Transcript {
    messages: Vec<Message>,
    tokens: Vec<u64>,
    total: u64,
    /// Of all tool results.
    media_bytes: usize,
    /// The position of the run's own question. What comes before it is history.
    question: usize,
}

impl Transcript {
    pub fn new(history: Vec<Message>, question: Message) -> Self {
        let mut transcript = Self { question: history.len(), ..Self::default() };
        history.into_iter().chain([question]).for_each(|message| transcript.push(message));
        transcript
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The estimate of each message.
    pub fn tokens(&self) -> &[u64] {
        &self.tokens
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn media_bytes(&self) -> usize {
        self.media_bytes
    }

    pub fn question(&self) -> usize {
        self.question
    }

    /// What came before the question.
    pub fn history(&self) -> &[Message] {
        &self.messages[..self.question]
    }

    pub fn question_parts(&self) -> &[Part] {
        match self.messages.get(self.question) {
            Some(Message::User { content }) => content,
            _ => &[],
        }
    }

    /// Changes the history and the question. Whatever follows them stays.
    pub fn reword(&mut self, change: impl FnOnce(&mut Vec<Message>, &mut Vec<Part>)) {
        let mut rest = self.messages.split_off(self.question).into_iter();
        let mut content = if let Some(Message::User { content }) = rest.next() { content } else { Vec::new() };
        change(&mut self.messages, &mut content);
        *self = Self::new(std::mem::take(&mut self.messages), Message::User { content });
        rest.for_each(|message| self.push(message));
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> u64 {
        let attached = |message: &Message| match message {
            Message::User { content } => content.iter().map(result::media_bytes).sum(),
            _ => 0,
        };
        self.total * BYTES_PER_TOKEN + (self.media_bytes + self.messages.iter().map(attached).sum::<usize>()) as u64
    }

    /// The question and all after it.
    pub fn into_turn(mut self) -> Vec<Message> {
        self.messages.split_off(self.question)
    }

    pub fn push(&mut self, message: Message) {
        let tokens = estimate(&message);
        self.total += tokens;
        self.media_bytes += media_bytes(&message);
        self.tokens.push(tokens);
        self.messages.push(message);
    }

    /// Takes back a reply that nothing has followed yet.
    pub fn pop_reply(&mut self) {
        if self.messages.pop_if(|last| matches!(last, Message::Assistant(_))).is_some() {
            self.total -= self.tokens.pop().unwrap_or_default();
        }
    }

    /// Signed reasoning holds only while everything before it is unchanged.
    pub fn forget_reasoning(&mut self) {
        self.messages.iter_mut().for_each(Message::forget_reasoning);
        self.tokens = self.messages.iter().map(estimate).collect();
        self.total = self.tokens.iter().sum();
    }

    pub fn prune(&mut self, pruning: &Pruning) {
        let deleted = pruning.question.saturating_sub(self.question);
        for (position, keep) in &pruning.results {
            if let Some(Message::Tool(result)) = position.checked_sub(deleted).and_then(|at| self.messages.get_mut(at))
            {
                result.content = result::shorten(std::mem::take(&mut result.content), *keep);
            }
        }
        if pruning.steps > 0 {
            let first = self.question + 1;
            let end = first.saturating_add(pruning.steps).min(self.messages.len());
            self.messages.splice(first..end, [Message::user(STEPS_REMOVED)]);
        }
        let starts_turn = |position: &usize| matches!(self.messages[*position], Message::User { .. });
        let history = match pruning.history.saturating_sub(deleted) {
            0 => 0,
            first => (first..self.question).find(starts_turn).unwrap_or(self.question),
        };
        self.messages.drain(..history);
        self.question -= history;
        self.media_bytes = self.messages.iter().map(media_bytes).sum();
        self.forget_reasoning();
    }
}

pub(crate) const STEPS_REMOVED: &str =
    "[Your first steps on this task were removed to fit the context window. Their effects stand.]";

/// The base64 in a tool's result, which costs far more bytes than tokens.
pub(crate) fn media_bytes(message: &Message) -> usize {
    match message {
        Message::Tool(result) => result.content.iter().map(result::media_bytes).sum(),
        _ => 0,
    }
}

pub(crate) fn estimate(message: &Message) -> u64 {
    TOKENS_PER_MESSAGE
        + match message {
            Message::User { content } => content.iter().map(estimate_part).sum(),
            Message::Tool(result) => result.content.iter().map(estimate_part).sum(),
            Message::Assistant(turn) => estimate_turn(turn),
        }
}

pub(crate) fn estimate_turn(turn: &Turn) -> u64 {
    let block = |block: &Block| match block {
        Block::Text { text, .. } | Block::Reasoning { text, .. } => estimate_text(text),
        Block::ToolCall(call) => estimate_json(&(&call.name, &call.arguments)),
        Block::Opaque { raw } => estimate_json(raw),
    };
    turn.blocks.iter().map(block).sum()
}

/// Of the instructions and the tools.
pub(crate) fn estimate_setup(system: Option<&str>, tools: &[Arc<ToolInfo>]) -> u64 {
    let tools = tools.iter().map(|tool| estimate_json(&(&tool.name, &tool.description, &tool.input_schema)));
    system.map_or(0, estimate_text) + tools.sum::<u64>()
}

fn estimate_text(text: &str) -> u64 {
    (text.len() as u64).div_ceil(BYTES_PER_TOKEN)
}

fn estimate_json(value: &impl Serialize) -> u64 {
    struct Count(u64);

    impl io::Write for Count {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len() as u64;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut count = Count(0);
    let _ = serde_json::to_writer(&mut count, value);
    count.0.div_ceil(BYTES_PER_TOKEN)
}

fn estimate_part(part: &Part) -> u64 {
    let binary = |base64: &str| base64.len() as u64 / BASE64_BYTES_PER_TOKEN;
    match part {
        Part::Text { text } => estimate_text(text),
        Part::Image { .. } => TOKENS_PER_IMAGE,
        Part::Audio { data, .. } => binary(data),
        Part::Resource { resource } => {
            resource.text.as_deref().map_or(0, estimate_text) + resource.blob.as_deref().map_or(0, binary)
        }
    }
}
