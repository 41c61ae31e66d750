//! What the agents of a run share while it is driven, and each one's handle on it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use toolcell_core::config::agent::RateLimits;
use toolcell_core::config::{Rate, Span};
use toolcell_core::{Call, Code, Error, Identity, Output, Result, ToolInfo};

use crate::budget::{self, Used};
use crate::clock::Clock;
use crate::driver::cancelled;
use crate::journal::Journal;
use crate::lineage::Lineage;
use crate::sink::Audience;
use crate::state::State;
use crate::tree::{Frames, Totals};
use crate::{Agent, Controls, Event, Record, Update};

/// One `run` or `resume`.
pub(crate) struct Drive {
    pub run_id: String,
    /// What every key of the run starts with.
    pub key_prefix: String,
    pub controls: Controls,
    pub audience: Arc<Audience>,
    pub clock: Arc<Clock>,
    /// All that the toolbox has for this caller.
    pub tools: Vec<Arc<ToolInfo>>,
    /// A call outside any run has none.
    pub journal: Option<Journal>,
    pub ledger: Mutex<Ledger>,
    /// Wakes those who wait for a share of the budget.
    pub released: Notify,
    /// The children that are not at work just now.
    pub frames: Mutex<Frames>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub totals: Totals,
    /// What requests and calls that are under way may yet use, for each frame with a budget.
    pub reserved: HashMap<String, Used>,
    /// The questions that this drive left for a person.
    pub approvals: Vec<String>,
    /// The bytes of prompts and histories that children have been given.
    pub handed_down: u64,
    /// How many of a recording's verdicts and routes have been used, by frame and purpose.
    pub replayed: HashMap<(String, String), usize>,
}

impl Drive {
    pub fn new(agent: &Agent, mut controls: Controls, journal: Option<Journal>, totals: Totals) -> Self {
        let run_id = totals.report.run_id.clone();
        let clock = Clock::starting_at(Duration::from_millis(totals.report.duration_ms));
        controls.approver = controls.approver.map(|approver| clock.stopped_by(approver));
        controls.dry_run |= totals.dry_run;
        Self {
            key_prefix: format!("run:{run_id}:{}", totals.nonce),
            audience: Arc::new(Audience::new(agent, &run_id, std::mem::take(&mut controls.sinks))),
            ledger: Mutex::new(Ledger { totals, ..Ledger::default() }),
            run_id,
            controls,
            clock,
            journal,
            tools: Vec::new(),
            released: Notify::new(),
            frames: Mutex::default(),
        }
    }
}

/// An agent at work in a run, as its hooks, guardrails, planner and context see it.
pub struct Site<'a> {
    pub(crate) drive: &'a Drive,
    pub(crate) lineage: &'a Lineage<'a>,
    pub(crate) parent: Option<&'a Site<'a>>,
    pub(crate) frame: String,
    /// Set once this agent must stop, for whichever reason.
    pub(crate) halt: CancellationToken,
    /// The run's working time when the agent started.
    pub(crate) began: Duration,
    /// Its answer would be the run's.
    pub(crate) answers: bool,
    /// About how many agents are at work beside it, itself included.
    pub(crate) lanes: u64,
}

impl<'a> Site<'a> {
    pub(crate) fn root(drive: &'a Drive, lineage: &'a Lineage<'a>) -> Self {
        let halt = drive.controls.cancel.child_token();
        Self {
            drive,
            lineage,
            parent: None,
            frame: String::new(),
            halt,
            began: Duration::ZERO,
            answers: true,
            lanes: 1,
        }
    }

    /// The run's id. It is empty for a call that is part of no run.
    pub fn run_id(&self) -> &str {
        &self.drive.run_id
    }

    /// The agent's name.
    pub fn agent(&self) -> &str {
        self.lineage.member.name()
    }

    /// The agent's place in the run, as in [`Record::frame`].
    pub fn frame(&self) -> &str {
        &self.frame
    }

    /// Whose run it is.
    pub fn caller(&self) -> &str {
        &self.lineage.agent.owner.caller
    }

    /// What a server has verified about the caller.
    pub fn identity(&self) -> Option<&Arc<Identity>> {
        self.lineage.agent.identity.as_ref()
    }

    /// Calls a tool through the gate, under `[policy]` alone. No hook sees the call, and it has no key.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Output> {
        let outcome = self.lineage.agent.toolbox.call(self.request(tool, arguments)).await;
        if self.halt.is_cancelled() { outcome.result.map_err(|_| cancelled()) } else { outcome.result }
    }

    /// A call on behalf of this run.
    pub(crate) fn request(&self, tool: &str, arguments: Value) -> Call {
        let controls = &self.drive.controls;
        Call {
            caller: self.caller().into(),
            identity: self.identity().cloned(),
            run_id: self.drive.journal.as_ref().map(|_| self.drive.run_id.clone()),
            tenure: self.drive.journal.as_ref().and_then(|journal| journal.tenure.clone()),
            yes: controls.yes,
            dry_run: controls.dry_run,
            approver: controls.approver.clone(),
            cancel: Some(Box::pin(self.halt.clone().cancelled_owned())),
            ..Call::new(tool, arguments)
        }
    }

    /// This agent, and then each one above it.
    pub(crate) fn upward(&self) -> impl Iterator<Item = &Self> + Send {
        std::iter::successors(Some(self), |site| site.parent)
    }

    /// Adds an event and gives its place. It is in the store after the next [`Self::flush`].
    pub(crate) fn record_in(&self, state: Option<&mut State>, event: Event) -> Result<u64> {
        let mut ledger = self.drive.ledger.lock();
        let seq = self.drive.journal.as_ref().map_or(0, Journal::seq);
        let record = Record::new(seq, self.drive.clock.elapsed(), self.frame.clone(), event);
        let state = state.map(|state| state.apply(&record).map(|()| &*state)).transpose()?;
        ledger.totals.apply(&record, state);
        if let Some(journal) = &self.drive.journal {
            journal.push(record);
        }
        Ok(seq)
    }

    /// Adds an event that the agent's loop does not depend on before a resume.
    pub(crate) fn record(&self, event: Event) -> Result<()> {
        self.record_in(None, event).map(drop)
    }

    pub(crate) async fn flush(&self) -> Result<()> {
        match &self.drive.journal {
            Some(journal) => journal.flush(&self.drive.audience).await,
            None => Ok(()),
        }
    }

    /// Warns once in a run about each topic.
    pub(crate) fn warn(&self, topic: &str, message: impl FnOnce() -> String) -> Result<()> {
        if self.drive.ledger.lock().totals.warned.contains(topic) {
            return Ok(());
        }
        let mut message = message();
        self.lineage.agent.redact(&mut message);
        self.record(Event::Warned { topic: topic.into(), message })
    }

    /// Passes on a piece of a reply, or word of a failed attempt.
    pub(crate) fn tell(&self, event: toolcell_models::Event<'_>) {
        self.drive.audience.stream(&self.frame, self.answers, event);
    }

    /// Completes when the rate limits, which all the project's runs share, allow one more use.
    pub(crate) async fn take_turn(&self, what: &str, pick: fn(&RateLimits) -> Option<Rate>) -> Result<()> {
        let (agent, mut next) = (self.lineage.agent, Some(self));
        while let Some(site) = next {
            next = site.parent;
            let Some(rate) = pick(&site.lineage.config.rate_limit) else { continue };
            let whose = site.parent.map_or_else(|| rate.to_string(), |_| site.agent().into());
            let name = format!("agent {what} {} {whose}", agent.store.known_as(&agent.owner.project));
            while let Some(wait) = agent.store.take_rate(&name, rate).await? {
                self.drive.audience.tell(Update::Waiting(wait));
                self.halt.run_until_cancelled(tokio::time::sleep(wait)).await.ok_or_else(cancelled)?;
            }
        }
        Ok(())
    }

    /// Halts `work` when the agent's timeout or time budget has passed.
    pub(crate) async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (clock, config) = (&self.drive.clock, &self.lineage.config);
        let (timeout, time) = (config.timeout, config.budget.time);
        let text = |span: Option<Span>| span.map(|span| span.to_string()).unwrap_or_default();
        let mut work = std::pin::pin!(work);
        let late = tokio::select! {
            biased;
            () = clock.reaches(time.map(|time| self.began + time.0)) => {
                budget::spent(self, "time", &format!("{} used", text(time)))
            }
            () = clock.reaches(timeout.map(|timeout| clock.elapsed() + timeout.0)) => match self.parent {
                None => Error::new(Code::Timeout, format!("the run did not end within {}", text(timeout)))
                    .hint("raise `--timeout` or `agent.timeout`"),
                Some(_) => Error::new(Code::Timeout, format!("`{}` did not end within {}", self.agent(), text(timeout)))
                    .hint(format!("raise `timeout` under `[agents.{}]`", self.agent())),
            },
            result = &mut work => return result,
        };
        // The work is not dropped: a call that is under way has an outcome to journal.
        self.halt.cancel();
        work.await.map_err(|error| if error.code == Code::Cancelled { late } else { error })
    }
}
