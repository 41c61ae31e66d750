//! Runs that wait for a person: going on once they are answered.

use std::collections::HashSet;
use std::time::Instant;

use toolcell_agent::{Owner, Report, Run, Status};
use toolcell_core::{Answer, Result};
use toolcell_runtime::VOUCHED;
use toolcell_store::approvals::Approval;

use super::Noted;
use crate::http::caller::Source;
use crate::http::{ApiResult, App, Caller};
use crate::questions;

/// Runs beyond this many go on only if their caller has a key, and the answer comes through the API.
const MAX_WATCHED: usize = 10_000;

/// A run that parked in this process.
#[derive(Clone)]
pub struct Parked {
    caller: Caller,
    approvals: Vec<String>,
    since: Instant,
}

impl App {
    /// Answers a question as `caller`. Its run goes on once it has no other, and the flag says whether it did now.
    pub async fn answer_and_resume(&self, caller: &Caller, id: &str, answer: Answer) -> ApiResult<(Approval, bool)> {
        let (gate, who) = (self.gate(), caller.answerer());
        if answer != Answer::No && !caller.approves_own() && who.has_asked(&gate.approval_for(id, &who).await?) {
            caller.require_own_approval("have somebody with the role `approver` answer")?;
        }
        let approval = gate.answer_as(id, answer, &who).await?;
        let Some(run) = &approval.run_id else { return Ok((approval, false)) };
        let resumed = self.go_on(&approval.caller, run, Some(caller)).await.unwrap_or(false);
        if !resumed {
            self.host().signal_answer(run).await;
        }
        Ok((approval, resumed))
    }

    /// Answers a question as `caller`. Its run goes on once it has no other.
    pub async fn answer(&self, caller: &Caller, id: &str, answer: Answer) -> ApiResult<Approval> {
        self.answer_and_resume(caller, id, answer).await.map(|(approval, _)| approval)
    }

    pub(super) fn note_stop(&self, caller: &Caller, report: &Report) {
        let (mut parked, name) = (self.0.runs.parked.lock(), (caller.id().to_owned(), report.run_id.clone()));
        parked.remove(&name);
        if report.status == Status::Parked && !report.approvals.is_empty() && parked.len() < MAX_WATCHED {
            parked.insert(
                name,
                Parked { caller: caller.clone(), approvals: report.approvals.clone(), since: Instant::now() },
            );
        }
    }

    /// Whom a run goes on as: its caller as they came in, if today's config still lets them. The rights of whoever
    /// answers never pass to it, even from another key of the same user.
    fn owner_of(&self, user: &str, run: &str, began: Source, answerer: Option<&Caller>) -> Option<Caller> {
        let version = self.version();
        let config = &version.host.gate().project().config.server;
        let known = self.0.runs.parked.lock().get(&(user.into(), run.into())).cloned();
        let source = known.as_ref().map_or(began, |known| known.caller.source().clone());
        let is_owner = |caller: &&Caller| caller.id() == user && *caller.source() == source;
        let vouched = known.filter(|known| known.since.elapsed() < VOUCHED).map(|known| known.caller);
        let mut owner = answerer.filter(is_owner).cloned().or_else(|| match source {
            Source::Oidc => vouched.filter(|_| config.oidc.is_some()),
            Source::Proxy => vouched.filter(|_| config.proxy.is_some()),
            Source::Token | Source::Key(_) => version.auth.holders().find(is_owner).cloned(),
        })?;
        owner.yes = self.says_yes();
        Some(owner)
    }

    async fn waiting(&self) -> Result<HashSet<String>> {
        let gate = self.gate();
        Ok(gate.store().waiting_ids(gate.project().id()).await?.into_iter().collect())
    }

    /// Resumes a run that a server started, if it is parked and all its questions are answered.
    async fn go_on(&self, user: &str, id: &str, answerer: Option<&Caller>) -> ApiResult<bool> {
        let gate = self.gate();
        let run =
            Run::open(gate.store(), &Owner { project: gate.project().id().into(), caller: user.into() }, id).await?;
        let report = run.report()?;
        let is_answered = !report.approvals.is_empty() && questions::waiting(self, &report).await?.is_empty();
        let began =
            Noted::of(&run).and_then(|noted| noted.source).filter(|_| report.status == Status::Parked && is_answered);
        match began.and_then(|began| self.owner_of(user, id, began, answerer)) {
            Some(owner) => self.resume_run(&owner, id, false).await.map(|_| true),
            None => Ok(false),
        }
    }

    /// Catches the answers given on the command line, to another server, or just before the run parked.
    pub(in crate::http) async fn resume_answered(&self) {
        if self.0.runs.parked.lock().is_empty() {
            return;
        }
        let began = Instant::now();
        let Ok(waiting) = self.waiting().await else { return };
        let is_answered = |run: &Parked| run.since < began && !run.approvals.iter().any(|id| waiting.contains(id));
        let answered: Vec<_> = self
            .0
            .runs
            .parked
            .lock()
            .iter()
            .filter(|(_, run)| is_answered(run))
            .map(|(name, _)| name.clone())
            .collect();
        for name in answered {
            // One that has expired is gone too, and nobody wants it asked anew.
            let is_fresh = |run: &Parked| run.since.elapsed() < toolcell_store::approvals::LIFETIME / 2;
            let is_fresh = self.0.runs.parked.lock().get(&name).is_some_and(is_fresh);
            if is_fresh && self.go_on(&name.0, &name.1, None).await.is_err_and(|failure| failure.error.retryable) {
                continue;
            }
            let mut parked = self.0.runs.parked.lock();
            if parked.get(&name).is_some_and(is_answered) {
                parked.remove(&name);
            }
        }
    }
}
