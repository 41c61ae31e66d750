//! The fold of a whole run: one [`State`] for each agent that has started, and what they used together.
//!
//! An agent's place in a run is its *frame*. The root's is empty, and a child's is its parent's with
//! `SLOT:NAME` added. The slot follows from the parent's own steps, so it is the same on every resume.

use std::collections::{HashMap, HashSet};

use toolcell_core::{Error, Result};
use toolcell_models::{Message, Spend};

use crate::budget::Used;
use crate::state::State;
use crate::{CallSummary, Charge, Event, Record, Report, Status};

pub(crate) type Frames = HashMap<String, State>;

pub(crate) fn child_frame(parent: &str, slot: impl std::fmt::Display, name: &str) -> String {
    format!("{parent}{}{slot}:{name}", if parent.is_empty() { "" } else { "/" })
}

fn parent_frame(frame: &str) -> Option<&str> {
    (!frame.is_empty()).then(|| frame.rsplit_once('/').map_or("", |(parent, _)| parent))
}

/// `None` for the root.
pub(crate) fn name_in(frame: &str) -> Option<&str> {
    frame.rsplit_once(':').map(|(_, name)| name)
}

#[derive(Default)]
pub(crate) struct Totals {
    pub report: Report,
    /// What each frame has been charged, with all its children.
    accounts: HashMap<String, Used>,
    pub warned: HashSet<String>,
    pub nonce: String,
    pub dry_run: bool,
}

pub(crate) struct Tree {
    pub totals: Totals,
    pub root: State,
    pub frames: Frames,
}

impl Tree {
    /// The tree before a run's first event.
    pub fn new(run_id: &str, history: Vec<Message>) -> Self {
        let totals = Totals { report: Report { run_id: run_id.into(), ..Report::default() }, ..Totals::default() };
        Self { totals, root: State::new(history), frames: Frames::new() }
    }

    pub fn state(&self, frame: &str) -> Result<&State> {
        if frame.is_empty() { Ok(&self.root) } else { self.frames.get(frame).ok_or_else(stray) }
    }

    pub fn apply(&mut self, record: &Record) -> Result<()> {
        if let (Event::Entered(entry), Some(parent)) = (&record.event, parent_frame(&record.frame)) {
            let child = self.state(parent)?.child(entry, &self.frames);
            self.frames.insert(record.frame.clone(), child);
        }
        let state = match record.frame.as_str() {
            "" => &mut self.root,
            frame => self.frames.get_mut(frame).ok_or_else(stray)?,
        };
        state.apply(record)?;
        self.totals.apply(record, Some(state));
        Ok(())
    }
}

fn stray() -> Error {
    Error::storage("read the run", "an event in its journal belongs to no agent")
}

impl Totals {
    pub fn used(&self, frame: &str) -> Used {
        self.accounts.get(frame).copied().unwrap_or_default()
    }

    /// `state` is that of the record's frame, after it. Only events that change a state need it.
    pub fn apply(&mut self, record: &Record, state: Option<&State>) {
        let report = &mut self.report;
        report.duration_ms = record.elapsed_ms;
        let answered = |report: &mut Report| report.unanswered_requests = report.unanswered_requests.saturating_sub(1);
        match &record.event {
            Event::Started(start) => {
                (report.session, self.nonce, self.dry_run) =
                    (start.session.clone(), start.nonce.clone(), start.dry_run);
            }
            Event::Resumed => (report.status, report.error, report.approvals) = (Status::Running, None, Vec::new()),
            Event::Warned { topic, message } => {
                self.warned.insert(topic.clone());
                report.warnings.push(message.clone());
            }
            Event::Requested { .. } => report.unanswered_requests += 1,
            Event::Replied { reply, cached, estimated, held } => {
                report.model = Some(reply.model.clone());
                if !held {
                    answered(report);
                }
                if !held && !cached {
                    self.charge(&record.frame, 1, &Charge::of(reply, *estimated));
                }
                self.count(&record.frame, Used { cycles: 1, ..Used::default() });
            }
            Event::Withheld(charge) => {
                answered(report);
                self.charge(&record.frame, 1, charge);
            }
            Event::ModelFailed { failure } => {
                answered(report);
                self.charge(&record.frame, 0, &Charge::exact(&failure.model, failure.spend()));
            }
            Event::Consulted { charge, answer, .. } => self.charge(&record.frame, answer.is_some().into(), charge),
            Event::Decided { .. } => self.count(&record.frame, Used { cycles: 1, ..Used::default() }),
            Event::Brought { brought, .. } => {
                report.memories_recalled = report.memories_recalled.saturating_add(brought.memories);
                self.charge(&record.frame, 0, &Charge::exact("", brought.spend));
            }
            Event::Kept { memories, .. } => report.memories_stored = report.memories_stored.saturating_add(*memories),
            Event::ToolFinished(end) => {
                let call = state.and_then(|state| state.step.as_ref()?.turn.tool_calls().nth(end.index));
                report.calls.extend(call.map(|call| CallSummary::new(call, end, record.agent())));
                self.count(&record.frame, Used { tool_calls: 1, ..Used::default() });
            }
            Event::Stopped { status, error, approvals } => {
                (report.status, report.error, report.approvals) = (*status, error.clone(), approvals.clone());
                if let Some(state) = state.filter(|_| *status == Status::Completed) {
                    (report.output, report.structured) = (state.answer.clone(), state.structured.clone());
                    report.agent.clone_from(&state.answered_by);
                }
            }
            _ => {}
        }
    }

    fn charge(&mut self, frame: &str, model_calls: u64, charge: &Charge) {
        self.report.add(charge.reported);
        let Spend { usage, cost } = charge.budgeted.unwrap_or(charge.reported);
        self.count(frame, Used { model_calls, usage, cost: cost.unwrap_or_default(), ..Used::default() });
    }

    fn count(&mut self, frame: &str, more: Used) {
        for frame in std::iter::successors(Some(frame), |frame| parent_frame(frame)) {
            *self.accounts.entry(frame.into()).or_default() += more;
        }
        let Used { model_calls, tool_calls, cycles, .. } = self.used("");
        (self.report.model_calls, self.report.tool_calls, self.report.cycles) = (model_calls, tool_calls, cycles);
    }
}
