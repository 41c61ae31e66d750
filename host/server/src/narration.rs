//! A run as text, for protocols that stream an answer and know nothing of steps.

use std::collections::VecDeque;

use futures::{Stream, stream};
use toolcell_agent::{Event, Report};
use toolcell_core::{Code, Error, Result};

use crate::http::{Following, RunEvent};

#[derive(Debug)]
pub enum Piece {
    Text(String),
    /// The text so far is not the answer: it came before a tool call, or its attempt failed.
    Break,
    /// The run has stopped. If it is completed, the text since the last break is exactly its answer.
    End(Result<Box<Report>>),
}

#[derive(Default)]
struct Narrator {
    /// What has gone out since the last break.
    told: String,
    /// How much of that the current attempt has said. A second attempt often begins like the first.
    said: usize,
    /// `told` is a whole reply.
    is_whole: bool,
    pieces: VecDeque<Piece>,
}

/// With `live` false, only the answer is told, in one piece.
pub fn narrate(run: Following, live: bool) -> impl Stream<Item = Piece> {
    stream::unfold((Some(run), Narrator::default()), move |(mut run, mut narrator)| async move {
        while narrator.pieces.is_empty() {
            let end = match run.as_mut()?.next().await {
                Some(RunEvent::Done(report)) => Ok(report),
                Some(RunEvent::Lost(error)) => Err(error),
                None => Err(Error::new(Code::Storage, "the run's events ended before the run did")),
                Some(event) => {
                    live.then(|| narrator.hear(event));
                    continue;
                }
            };
            narrator.end(end);
            run = None;
        }
        Some((narrator.pieces.pop_front()?, (run, narrator)))
    })
}

impl Narrator {
    fn hear(&mut self, event: RunEvent) {
        match event {
            RunEvent::Text(text) => self.say(&text),
            RunEvent::Discarded => self.said = 0,
            RunEvent::Record(record) => {
                if let Event::Replied { reply, .. } = &record.event {
                    self.is_whole |= self.said > 0 && reply.turn.text() == self.told[..self.said];
                }
            }
            _ => {}
        }
    }

    fn say(&mut self, text: &str) {
        if std::mem::take(&mut self.is_whole) {
            self.begin_again(0);
        }
        let ahead = &self.told[self.said..];
        if ahead.starts_with(text) {
            self.said += text.len();
            return;
        }
        let new = match text.strip_prefix(ahead) {
            Some(new) => new.to_owned(),
            None => self.begin_again(self.said) + text,
        };
        self.told += &new;
        self.said = self.told.len();
        self.pieces.push_back(Piece::Text(new));
    }

    /// Returns the first `keep` bytes of what was told.
    fn begin_again(&mut self, keep: usize) -> String {
        self.pieces.push_back(Piece::Break);
        let mut told = std::mem::take(&mut self.told);
        told.truncate(keep);
        self.said = 0;
        told
    }

    fn end(&mut self, end: Result<Box<Report>>) {
        if let Some(answer) = end.as_ref().ok().and_then(|report| report.output.as_deref()) {
            (self.said, self.is_whole) = (0, false);
            if !answer.starts_with(&self.told) {
                self.begin_again(0);
            }
            self.say(answer);
        }
        self.pieces.push_back(Piece::End(end));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Breaks are `|`, and `!` discards an attempt.
    fn told(events: &[&str], answer: &str) -> String {
        let mut narrator = Narrator::default();
        for event in events {
            narrator.hear(if *event == "!" { RunEvent::Discarded } else { RunEvent::Text((*event).into()) });
        }
        narrator.end(Ok(Box::new(Report { output: Some(answer.into()), ..Report::default() })));
        let show = |piece| match piece {
            Piece::Text(text) => text,
            Piece::Break => "|".into(),
            Piece::End(_) => String::new(),
        };
        narrator.pieces.into_iter().map(show).collect()
    }

    #[test]
    fn the_text_after_the_last_break_is_the_answer() {
        assert_eq!(told(&["hé", "llo"], "héllo"), "héllo");
        assert_eq!(told(&[], "held back"), "held back");
        assert_eq!(told(&["hél", "!", "h", "éllo"], "héllo"), "héllo");
        assert_eq!(told(&["hél", "!", "h", "i"], "hi"), "hél|hi");
        assert_eq!(told(&["hello", "!", "he"], "he"), "hello|he");
        assert_eq!(told(&["draft"], "final"), "draft|final");
    }
}
