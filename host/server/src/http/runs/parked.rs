//! Runs that wait for a person: going on once they are answered.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use toolcell_agent::{Report, Status};
use toolcell_core::{Answer, Result};
use toolcell_store::approvals::Approval;

use super::Noted;
use crate::http::caller::Source;
use crate::http::{ApiResult, App, Caller};

/// What an issuer or a proxy said of a caller is acted on for this long. After that they resume the run themselves.
const VOUCHED: Duration = Duration::from_secs(3600);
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
        if answer != Answer::No && !caller.approves_own() && gate.approval_for(id, &who).await?.caller == caller.id() {
            caller.require_own_approval("have somebody with the role `approver` answer")?;
        }
        let approval = gate.answer_as(id, answer, &who).await?;
        let Some(run) = &approval.run_id else { return Ok((approval, false)) };
        let owner =
            (approval.caller == caller.id()).then(|| caller.clone()).or_else(|| self.owner_of(&approval.caller, run));
        let resumed = match owner {
            Some(owner) => self.go_on(&owner, run).await.unwrap_or(false),
            None => false,
        };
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

    /// Whom a run goes on as in its caller's absence: who they are by today's config, if it still lets them in.
    fn owner_of(&self, user: &str, run: &str) -> Option<Caller> {
        let version = self.version();
        let known = self.0.runs.parked.lock().get(&(user.into(), run.into())).cloned();
        let config = &version.host.gate().project().config.server;
        let mut holders = version.auth.holders().filter(|holder| holder.id() == user).cloned();
        let mut owner = match known {
            Some(Parked { caller, since, .. }) => match caller.source() {
                Source::Oidc => (config.oidc.is_some() && since.elapsed() < VOUCHED).then_some(caller),
                Source::Proxy => (config.proxy.is_some() && since.elapsed() < VOUCHED).then_some(caller),
                source => holders.find(|holder| holder.source() == source),
            },
            None => holders.next().filter(|first| holders.all(|other| other.groups() == first.groups())),
        }?;
        owner.yes = self.says_yes();
        Some(owner)
    }

    async fn waiting(&self) -> Result<HashSet<String>> {
        let gate = self.gate();
        Ok(gate.store().waiting_ids(gate.project().id()).await?.into_iter().collect())
    }

    /// Resumes a run that a server started, if it is parked and all its questions are answered.
    async fn go_on(&self, owner: &Caller, id: &str) -> ApiResult<bool> {
        let (run, waiting) = (self.open_run(owner, id).await?, self.waiting().await?);
        let Report { status, approvals, .. } = run.report()?;
        let is_answered = !approvals.is_empty() && !approvals.iter().any(|id| waiting.contains(id));
        if status != Status::Parked || !is_answered || Noted::of(&run).is_none() {
            return Ok(false);
        }
        self.resume_run(owner, id, false).await.map(|_| true)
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
            if let Some(owner) = self.owner_of(&name.0, &name.1).filter(|_| is_fresh)
                && self.go_on(&owner, &name.1).await.is_err_and(|failure| failure.error.retryable)
            {
                continue;
            }
            let mut parked = self.0.runs.parked.lock();
            if parked.get(&name).is_some_and(is_answered) {
                parked.remove(&name);
            }
        }
    }
}
