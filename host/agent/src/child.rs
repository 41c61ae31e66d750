//! Starting a child, or going on with one that a resume finds in the journal.

use std::fmt::Display;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use toolcell_core::config::Size;
use toolcell_core::{Code, Error, Result};

use crate::driver::{Driver, cancelled};
use crate::offer::Offer;
use crate::state::State;
use crate::tree::child_frame;
use crate::{Entry, Event, Member, Signal, Site};

/// Each child has a copy of what it is given, attachments included.
const MAX_HANDED_DOWN: Size = Size(1 << 30);

pub(crate) struct Child<'a> {
    pub member: &'a Member,
    pub frame: String,
    pub state: State,
    /// The journal does not have it yet.
    pub is_new: bool,
    pub entry: Entry,
    /// The tools that its team adds.
    pub offers: Vec<Offer<'a>>,
    /// Its answer would be its parent's.
    pub answers: bool,
    /// How many children start together.
    pub lanes: u64,
}

/// A child that has ended.
pub(crate) struct Done {
    pub frame: String,
    pub answer: String,
    /// The agent whose words those are.
    pub by: Option<String>,
    pub signal: Option<Signal>,
}

impl<'a> Driver<'a> {
    pub(crate) fn child(&self, member: &'a Member, slot: impl Display, entry: Entry) -> Result<Child<'a>> {
        let (drive, frame) = (self.site.drive, child_frame(&self.site.frame, slot, member.name()));
        let mut frames = drive.frames.lock();
        let stored = frames.remove(&frame);
        let (is_new, state) = (stored.is_none(), stored.unwrap_or_else(|| self.state.child(&entry, &frames)));
        let total = &mut drive.ledger.lock().handed_down;
        *total += if is_new { state.transcript.bytes() } else { 0 };
        if *total > MAX_HANDED_DOWN.0 {
            let message = format!("the agents of the run have been given more than {MAX_HANDED_DOWN} together");
            return Err(Error::new(Code::Limit, message).hint("put large data in a granted file, and pass its path"));
        }
        Ok(Child { member, frame, state, is_new, entry, offers: Vec::new(), answers: false, lanes: 1 })
    }
}

impl<'a> Site<'a> {
    /// Drives a child to its answer. One that has left already only gives it again.
    pub(crate) fn enter(&'a self, child: Child<'a>) -> BoxFuture<'a, Result<Done>> {
        let Child { member, frame, mut state, is_new, entry, offers, answers, lanes } = child;
        async move {
            if !state.left {
                if self.halt.is_cancelled() {
                    return Err(cancelled());
                }
                let lineage = self.lineage.child(member)?;
                let site = Site {
                    drive: self.drive,
                    lineage: &lineage,
                    parent: Some(self),
                    frame: frame.clone(),
                    halt: self.halt.child_token(),
                    began: if is_new { self.drive.clock.elapsed() } else { Duration::from_millis(state.began_ms) },
                    answers: self.answers && answers,
                    lanes: self.lanes.saturating_mul(lanes.max(1)),
                };
                let mut driver = Driver::new(&site, state, offers);
                if is_new {
                    driver.record(Event::Entered(entry))?;
                }
                driver.work().await?;
                driver.record(Event::Left)?;
                site.flush().await?;
                state = driver.state;
            }
            let (answer, by, signal) = (state.answer.clone(), state.answered_by.clone(), state.signal.clone());
            self.drive.frames.lock().insert(frame.clone(), state);
            Ok(Done { frame, answer: answer.unwrap_or_default(), by, signal })
        }
        .boxed()
    }
}
