//! Takes a run from phase to phase until it stops.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use toolcell_core::config::{Rate, Span};
use toolcell_core::{Code, Error, Result};
use toolcell_store::{runs, sessions};

use crate::clock::Clock;
use crate::journal::Journal;
use crate::state::State;
use crate::{Agent, Controls, Event, Phase, Record, Report, Setup, Sink, Status, Update, budget};

pub(crate) struct Driver<'a> {
    pub agent: &'a Agent,
    pub controls: Controls,
    pub audience: Arc<Audience>,
    pub journal: Journal,
    pub state: State,
    pub clock: Arc<Clock>,
    /// Set once the run must stop, for whichever reason.
    pub halt: CancellationToken,
    /// The questions that this drive left for a person.
    pub approvals: Vec<String>,
    /// The window that a provider's overflow error named.
    pub learned_window: Option<u64>,
    /// Overflow errors since the last reply.
    pub overflows: u32,
}

/// The sinks of one run.
pub(crate) struct Audience {
    run_id: String,
    sinks: Vec<Arc<dyn Sink>>,
}

impl Audience {
    pub fn tell(&self, update: Update<'_>) {
        self.sinks.iter().for_each(|sink| sink.update(&self.run_id, update));
    }
}

impl<'a> Driver<'a> {
    pub fn new(agent: &'a Agent, mut controls: Controls, journal: Journal, state: State) -> Self {
        let clock = Clock::starting_at(Duration::from_millis(state.report.duration_ms));
        controls.approver = controls.approver.map(|approver| clock.stopped_by(approver));
        let audience = Audience { run_id: state.report.run_id.clone(), sinks: std::mem::take(&mut controls.sinks) };
        let (audience, halt) = (Arc::new(audience), controls.cancel.child_token());
        Self {
            agent,
            controls,
            audience,
            journal,
            state,
            clock,
            halt,
            approvals: vec![],
            learned_window: None,
            overflows: 0,
        }
    }

    /// Goes on until the run stops, and journals why it did.
    pub async fn drive(mut self, setup: Setup) -> Report {
        let time_up = self.time_up();
        let halt = self.halt.clone();
        let mut late = None;
        let result = {
            let mut steps = std::pin::pin!(self.steps(setup));
            tokio::select! {
                biased;
                // The steps are not dropped: a call that is under way has an outcome to journal.
                error = time_up => {
                    late = Some(error);
                    halt.cancel();
                    steps.await
                }
                result = &mut steps => result,
            }
        };
        let error = result.err().map(|error| late.filter(|_| error.code == Code::Cancelled).unwrap_or(error));
        if let Err(error) = self.finalize(error).await {
            let report = &mut self.state.report;
            (report.status, report.output, report.structured) = (Status::Failed, None, None);
            report.error = Some(error);
        }
        self.state.report
    }

    async fn steps(&mut self, setup: Setup) -> Result<()> {
        let json = |setup: &Setup| serde_json::to_string(setup).ok();
        if json(&setup) != json(&self.state.setup) {
            self.record(Event::Configured(setup))?;
        }
        loop {
            match self.state.next {
                Phase::Finalize => return Ok(()),
                // It costs nothing, and an answer that has been paid for should not be lost.
                Phase::Evaluate => self.evaluate()?,
                _ if self.halt.is_cancelled() => return Err(cancelled()),
                Phase::Initialize | Phase::Observe => self.observe()?,
                Phase::Plan => self.plan().await?,
                Phase::Act => self.act().await?,
            }
            // Steps that are answered at once must not keep a deadline from being seen.
            tokio::task::consume_budget().await;
        }
    }

    async fn finalize(&mut self, error: Option<Error>) -> Result<()> {
        let status = match error.as_ref().map(|error| error.code) {
            None => Status::Completed,
            Some(Code::Parked) => Status::Parked,
            Some(Code::Cancelled) => Status::Cancelled,
            Some(_) => Status::Failed,
        };
        // Later turns must know of what a broken turn did, but a prompt that only failed is best forgotten.
        if self.state.report.session.is_some() && (error.is_none() || self.state.report.tool_calls > 0) {
            self.journal.with(sessions::join(self.journal.run));
        }
        self.journal.with(runs::touch(self.journal.run));
        let approvals = std::mem::take(&mut self.approvals);
        self.record(Event::Stopped { status, error: error.map(|error| self.agent.redact_error(error)), approvals })?;
        self.flush().await
    }

    /// Completes when the timeout or the time budget has passed.
    fn time_up(&self) -> impl Future<Output = Error> + use<> {
        let (clock, timeout, time) = (self.clock.clone(), self.agent.config.timeout, self.agent.config.budget.time);
        let deadline = timeout.map(|timeout| clock.elapsed() + timeout.0);
        let text = |span: Option<Span>| span.map(|span| span.to_string()).unwrap_or_default();
        async move {
            tokio::select! {
                () = clock.reaches(time.map(|time| time.0)) => budget::spent("time", &format!("{} used", text(time))),
                () = clock.reaches(deadline) => {
                    Error::new(Code::Timeout, format!("the run did not end within {}", text(timeout)))
                        .hint("raise `--timeout` or `agent.timeout`")
                }
            }
        }
    }

    /// Takes a step. It is in the store after the next [`Self::flush`].
    pub fn record(&mut self, event: Event) -> Result<()> {
        let record = Record::new(self.journal.seq, self.clock.elapsed(), event);
        self.state.apply(&record)?;
        self.journal.push(record);
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.journal.flush().await?.iter().for_each(|record| self.audience.tell(Update::Recorded(record)));
        Ok(())
    }

    /// Warns once in a run about each topic.
    pub fn warn(&mut self, topic: &str, message: impl FnOnce() -> String) -> Result<()> {
        if self.state.warned.contains(topic) {
            return Ok(());
        }
        self.record(Event::Warned { topic: topic.into(), message: message() })
    }

    /// Completes when a rate limit that all the project's runs share allows one more use.
    pub fn take_turn(&self, name: &'static str, rate: Option<Rate>) -> impl Future<Output = Result<()>> + use<'a> {
        let (agent, limited) = (self.agent, rate.map(|rate| (rate, self.halt.clone(), self.audience.clone())));
        async move {
            let Some((rate, halt, audience)) = limited else { return Ok(()) };
            let name = format!("agent {name} {}", agent.owner.project);
            while let Some(wait) = agent.store.take_rate(&name, rate).await? {
                audience.tell(Update::Waiting(wait));
                halt.run_until_cancelled(tokio::time::sleep(wait)).await.ok_or_else(cancelled)?;
            }
            Ok(())
        }
    }
}

pub(crate) fn cancelled() -> Error {
    Error::new(Code::Cancelled, "the run was cancelled")
}
