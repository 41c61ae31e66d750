//! What a run has said since this process began to drive it.
//!
//! All its readers share it, and each keeps only a place in it. So a slow reader costs nothing and misses nothing.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;
use toolcell_agent::{Record, Report, Update};
use toolcell_core::text::clip;
use toolcell_core::{Error, Notice, Result};
use toolcell_models::{Delta, Event as ModelEvent};

/// A tool can log in a loop. The notices of a run after this many are dropped, and a longer one is cut.
const MAX_NOTICES: usize = 2000;
const MAX_NOTICE: usize = 2 << 10;

/// Something that happens in a run. Its text is a model's or a tool's.
#[derive(Clone, Debug)]
pub enum RunEvent {
    /// A step is in the journal.
    Record(Box<Record>),
    /// More of a reply that may be the answer.
    Text(String),
    /// More of the model's reasoning.
    Reasoning(String),
    /// The text since the last `requested` is no part of the answer.
    Discarded,
    /// A call has begun.
    ToolStarted { tool: String, arguments: Value },
    /// A running call's log line or progress.
    Notice { tool: String, notice: Notice },
    /// The run has stopped, for whichever reason. Nothing follows.
    Done(Box<Report>),
    /// The run cannot be followed any further from here. Nothing follows.
    Lost(Error),
}

/// A reader's place in a run. As text, it is the id of an event.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cursor {
    /// The records that have been read.
    pub(super) records: u64,
    /// What has been read since the last of them: one for each byte of text, and one for each other event.
    pub(super) step: usize,
    /// The length and the checksum of the current reply so far, by which the stored answer can take over from it.
    pub(super) draft: (usize, u32),
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.step, self.draft) {
            (0, (0, _)) => write!(f, "{}", self.records),
            (step, (length, sum)) => write!(f, "{}.{step}.{length}.{sum}", self.records),
        }
    }
}

impl FromStr for Cursor {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut numbers = text.trim().splitn(4, '.').map(str::parse::<u32>);
        let mut next = || numbers.next().unwrap_or(Ok(0));
        Ok(Self { records: next()?.into(), step: next()? as usize, draft: (next()? as usize, next()?) })
    }
}

#[derive(Default)]
pub struct Log {
    segments: Vec<Segment>,
    notices: usize,
    /// An error means that the run did not start.
    pub end: Option<Result<Report>>,
}

/// A record, and the events that came after it, each with the step at which it starts.
struct Segment {
    record: Record,
    events: Vec<(usize, RunEvent)>,
    steps: usize,
}

impl Log {
    /// The place of its first record in the journal.
    pub fn first(&self) -> Option<u64> {
        self.segments.first().map(|segment| segment.record.seq)
    }

    /// Whether readers have something new.
    pub fn add(&mut self, update: Update<'_>) -> bool {
        let event = match update {
            Update::Recorded(record) => {
                self.segments.push(Segment { record: record.clone(), events: vec![], steps: 0 });
                return true;
            }
            Update::Model(ModelEvent::Delta(Delta::Text(text))) => RunEvent::Text(text.into()),
            Update::Model(ModelEvent::Delta(Delta::Reasoning(text))) => RunEvent::Reasoning(text.into()),
            Update::Model(ModelEvent::Discarded(_)) => RunEvent::Discarded,
            Update::ToolStarted(call) => RunEvent::ToolStarted {
                tool: clip(&call.name, MAX_NOTICE).into(),
                arguments: call.runnable().cloned().unwrap_or_default(),
            },
            Update::Notice { tool, notice } if self.notices < MAX_NOTICES => {
                self.notices += 1;
                let mut notice = notice.clone();
                if let Notice::Log { message, .. } | Notice::Progress { message: Some(message), .. } = &mut notice {
                    *message = clip(message, MAX_NOTICE).into();
                }
                RunEvent::Notice { tool: tool.into(), notice }
            }
            _ => return false,
        };
        let Some(Segment { events, steps, .. }) = self.segments.last_mut() else { return false };
        let start = *steps;
        *steps += text_of(&event).map_or(1, str::len);
        match (events.last_mut(), event) {
            (Some((_, RunEvent::Text(text))), RunEvent::Text(more))
            | (Some((_, RunEvent::Reasoning(text))), RunEvent::Reasoning(more)) => *text += &more,
            (_, event) => events.push((start, event)),
        }
        true
    }

    /// The next event, and the step after it. The cursor may be one that a client made up.
    pub fn read(&self, cursor: Cursor) -> Option<(RunEvent, usize)> {
        let next = usize::try_from(cursor.records.checked_sub(self.first()?)?).ok()?;
        let events = next.checked_sub(1).and_then(|last| self.segments.get(last)).map_or(&[][..], |last| &last.events);
        let from = events.partition_point(|(start, _)| *start <= cursor.step).saturating_sub(1);
        let unread = events.iter().skip(from).find_map(|(start, event)| {
            let read = cursor.step.saturating_sub(*start);
            let rest = |text: &str| text.get(read..).filter(|rest| !rest.is_empty()).map(String::from);
            let rest = match event {
                RunEvent::Text(text) => RunEvent::Text(rest(text)?),
                RunEvent::Reasoning(text) => RunEvent::Reasoning(rest(text)?),
                _ if read > 0 => return None,
                other => other.clone(),
            };
            Some((rest, start + text_of(event).map_or(1, str::len)))
        });
        unread.or_else(|| Some((RunEvent::Record(self.segments.get(next)?.record.clone().into()), 0)))
    }
}

fn text_of(event: &RunEvent) -> Option<&str> {
    match event {
        RunEvent::Text(text) | RunEvent::Reasoning(text) => Some(text),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reader_at_any_pace_gets_everything_once_and_in_order() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..200 {
            let (mut log, mut cursor) = (Log::default(), Cursor { records: 3, ..Cursor::default() });
            let (mut written, mut read, mut seq) = (String::new(), String::new(), 3);
            let mut take = |log: &Log| {
                let Some((event, step)) = log.read(cursor.to_string().parse().unwrap()) else { return false };
                cursor.step = step;
                match event {
                    RunEvent::Record(_) => (cursor.records, read) = (cursor.records + 1, format!("{read}|")),
                    RunEvent::Notice { .. } => read += "!",
                    other => read += text_of(&other).unwrap(),
                }
                true
            };
            for piece in std::iter::once("|")
                .chain((0..40).map(|_| ["|", "!", "aé", "", "R"][random.usize(..5)]))
                .collect::<Vec<_>>()
            {
                let record = json!({"seq": seq, "at": 0, "elapsed_ms": 0, "type": "resumed"});
                let (record, notice) = (
                    serde_json::from_value(record).unwrap(),
                    Notice::Progress { done: 0.0, total: None, message: None },
                );
                log.add(match piece {
                    "|" => Update::Recorded(&record),
                    "!" => Update::Notice { tool: "t", notice: &notice },
                    "R" => Update::Model(ModelEvent::Delta(Delta::Reasoning(piece))),
                    _ => Update::Model(ModelEvent::Delta(Delta::Text(piece))),
                });
                (seq, written) = (seq + u64::from(piece == "|"), written + piece);
                while random.bool() && take(&log) {}
                log.read(Cursor { records: random.u64(..20), step: random.usize(..9), draft: (0, 0) });
            }
            while take(&log) {}
            assert_eq!(read, written);
        }
    }
}
