//! Takes one agent of a run from phase to phase until it has an answer.

use std::sync::Arc;

use toolcell_core::ceiling::Ceilings;
use toolcell_core::config::agent::{Kind, Moment};
use toolcell_core::trace::{Ending, Span, Work};
use toolcell_core::{Code, Error, Result};
use toolcell_models::{Client, Settings};
use toolcell_store::{orders, runs, sessions};

use crate::offer::Offer;
use crate::state::State;
use crate::{Event, Phase, Planner, Prompt, Report, Setup, Site, Status};

pub(crate) struct Driver<'a> {
    pub site: &'a Site<'a>,
    pub state: State,
    /// The tools that its team adds, and then its children.
    pub offers: Vec<Offer<'a>>,
    pub planner: Option<Arc<dyn Planner>>,
    /// The window that a provider's overflow error named.
    pub learned_window: Option<u64>,
    /// Overflow errors since the last reply.
    pub overflows: u32,
    /// The latest request had only a share of the budget.
    pub had_share: bool,
    /// A share was too small, so the next request waits for all that is left.
    pub needs_whole: bool,
    /// The latest prompt that was not simply the transcript.
    pub sent: Option<Prompt>,
    /// What hooks were last told: the system prompt, and the size of the transcript.
    pub told_system: Option<String>,
    told_context: (usize, u64),
}

impl<'a> Driver<'a> {
    pub fn new(site: &'a Site<'a>, state: State, mut offers: Vec<Offer<'a>>) -> Self {
        offers.extend(site.lineage.member.children.iter().map(|child| Offer::Agent(child)));
        Self {
            site,
            state,
            offers,
            planner: site.lineage.planner(),
            learned_window: None,
            overflows: 0,
            had_share: false,
            needs_whole: false,
            sent: None,
            told_system: None,
            told_context: (0, 0),
        }
    }

    /// Drives the root until the run stops, and journals why it did.
    pub async fn drive(mut self) -> Report {
        let error = self.work().await.err();
        let stored = self.finalize(error).await;
        let mut report = std::mem::take(&mut self.site.drive.ledger.lock().totals.report);
        if let Err(error) = stored {
            (report.status, report.output, report.structured) = (Status::Failed, None, None);
            report.error = Some(error);
        }
        report
    }

    /// Goes on until the agent has its answer or must stop. Every kind of agent comes through here.
    pub async fn work(&mut self) -> Result<()> {
        let site = self.site;
        let session = site.drive.ledger.lock().totals.report.session.clone();
        let span = Span::begin(Work::Agent { name: site.agent(), run_id: site.run_id(), session: session.as_deref() });
        let result = site.in_time(span.over(Box::pin(self.steps()))).await;
        span.end(|| Ending::with(result.as_ref().err().map(|error| error.code)));
        if let Err(error) = &result {
            site.tell_failure(error).await;
        }
        result
    }

    async fn steps(&mut self) -> Result<()> {
        if self.state.next != Phase::Finalize {
            self.admit().await?;
            self.bring().await?;
            match self.site.lineage.config.kind {
                Kind::Model => self.cycle().await?,
                Kind::Remote => self.run_remote().await?,
                Kind::Sequential | Kind::Loop => self.run_in_order().await?,
                Kind::Parallel => self.run_at_once().await?,
                Kind::Router => self.route().await?,
                Kind::Handoff => self.hand_off().await?,
            }
        }
        let answer = self.state.answer.clone().unwrap_or_default();
        self.site.notify(Moment::AfterRun, |hook| hook.after_run(self.site, &answer)).await?;
        self.keep(&answer).await
    }

    async fn cycle(&mut self) -> Result<()> {
        let client = self.site.client(None)?;
        let setup = self.setup(&client)?;
        let json = |setup: &Setup| serde_json::to_string(setup).ok();
        if setup.models != self.state.setup.models || json(&setup) != json(&self.state.setup) {
            self.record(Event::Configured(setup))?;
        }
        loop {
            self.tell_context().await?;
            match self.state.next {
                Phase::Finalize => return Ok(()),
                // It costs nothing, and an answer that has been paid for should not be lost.
                Phase::Evaluate => self.evaluate()?,
                _ if self.site.halt.is_cancelled() => return Err(cancelled()),
                // A request that a resume finds unanswered is put together again: the limits may have changed.
                Phase::Initialize | Phase::Observe | Phase::Plan => self.plan(&client).await?,
                Phase::Act => self.act().await?,
            }
            // Steps that are answered at once must not keep a deadline from being seen.
            tokio::task::consume_budget().await;
        }
    }

    fn setup(&self, client: &Client) -> Result<Setup> {
        let lineage = self.site.lineage;
        let mut texts = lineage.instructions();
        texts.extend(self.state.briefing.iter().map(String::as_str));
        texts.retain(|text| !text.trim().is_empty());
        let mut system = (!texts.is_empty()).then(|| texts.join("\n\n"));
        system.iter_mut().for_each(|text| lineage.agent.redact(text));
        let mut tools: Vec<_> =
            self.site.drive.tools.iter().filter(|it| lineage.verdict(&it.name).is_ok()).cloned().collect();
        for offered in self.offers.iter().map(Offer::info) {
            if tools.iter().any(|tool| tool.name == offered.name) {
                let message = format!("the agent `{}` has two tools named `{}`", self.site.agent(), offered.name);
                return Err(Error::config(message).hint("rename the agent or the section that one of them comes from"));
            }
            tools.push(Arc::new(offered));
        }
        let models = client.models().iter().map(|model| model.info().name.clone()).collect();
        Ok(Setup { models, system, settings: self.settings(), tools })
    }

    pub fn settings(&self) -> Settings {
        let config = &self.site.lineage.config;
        let max_output_tokens = config.max_output_tokens.map(u64::from);
        Settings { temperature: config.temperature, max_output_tokens, effort: config.effort }
    }

    pub async fn tell_context(&mut self) -> Result<()> {
        let (site, transcript) = (self.site, &self.state.transcript);
        let now = (transcript.messages().len(), transcript.total());
        if std::mem::replace(&mut self.told_context, now) == now {
            return Ok(());
        }
        site.notify(Moment::Context, |hook| hook.on_context(site, transcript.messages())).await
    }

    async fn finalize(&mut self, error: Option<Error>) -> Result<()> {
        let is_for_another = |error: &Error| match error.code {
            Code::Cancelled => self.site.drive.controls.leave.is_cancelled(),
            code => code == Code::Storage && error.retryable,
        };
        if self.site.lineage.agent.is_worker && error.as_ref().is_some_and(is_for_another) {
            return self.site.flush().await;
        }
        let status = match error.as_ref().map(|error| error.code) {
            None => Status::Completed,
            Some(Code::Parked) => Status::Parked,
            Some(Code::Cancelled) => Status::Cancelled,
            Some(_) => Status::Failed,
        };
        let (approvals, joins) = {
            let mut ledger = self.site.drive.ledger.lock();
            let report = &ledger.totals.report;
            // Later turns must know of what a broken turn did, but a prompt that only failed is best forgotten.
            let joins = report.session.is_some() && (error.is_none() || report.tool_calls > 0);
            (std::mem::take(&mut ledger.approvals), joins)
        };
        if let Some(journal) = &self.site.drive.journal {
            joins.then(|| sessions::join(journal.run)).into_iter().for_each(|join| journal.with(join));
            journal.with(runs::touch(journal.run));
            journal.with(match status {
                Status::Parked => orders::park(journal.run, &approvals)?,
                _ => orders::close(journal.run),
            });
        }
        let lineage = self.site.lineage;
        let advised = |error: Error| match Ceilings::current() {
            Ok(ceilings) => ceilings.advise_run(&lineage.member.config, error),
            Err(_) => error,
        };
        let error = error.map(|error| lineage.agent.redact_error(advised(error)));
        self.record(Event::Stopped { status, error, approvals })?;
        self.site.flush().await
    }

    /// Takes a step. It is in the store after the next flush.
    pub fn record(&mut self, event: Event) -> Result<()> {
        self.site.record_in(Some(&mut self.state), event).map(drop)
    }
}

pub(crate) fn cancelled() -> Error {
    Error::new(Code::Cancelled, "the run was cancelled")
}
