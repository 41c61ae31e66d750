//! Runs that wait for a person: going on once they are answered, and giving them up.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde_json::json;
use toolcell_agent::{Event, Report, Status};
use toolcell_core::{Answer, Code, Error, Result};
use toolcell_store::approvals::Approval;
use toolcell_store::{now, runs};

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
        let approval = self.record_answer(caller, id, answer).await?;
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

    /// Marks a run that is parked or interrupted as cancelled, and withdraws its questions.
    pub(super) async fn cancel_stopped(&self, caller: &Caller, id: &str) -> ApiResult<Report> {
        let gate = self.gate();
        let (store, owner) = (gate.store(), caller.owner(&gate));
        let _lock = store.lock_run(&owner, id).await?.ok_or_else(|| {
            Error::new(Code::Conflict, "the run is going on in another process").hint("cancel it there")
        })?;
        let run = self.open_run(caller, id).await?;
        // It seems to be running because of our own lock.
        let is_open = matches!(run.report()?.status, Status::Parked | Status::Running);
        if let (true, Some(last), Some(stored)) = (is_open, run.records().last(), store.find_run(&owner, id).await?) {
            let error = Some(Error::new(Code::Cancelled, "the run was cancelled"));
            let mut record = json!(Event::Stopped { status: Status::Cancelled, error, approvals: vec![] });
            (record["seq"], record["at"], record["elapsed_ms"]) =
                ((last.seq + 1).into(), now().into(), last.elapsed_ms.into());
            store.apply(vec![runs::append(stored.number, last.seq + 1, &record)?]).await?;
        }
        self.withdraw_questions(caller, id).await?;
        self.run_report(caller, id).await
    }

    /// Takes the questions of a run that is given up out of everybody's inbox.
    pub(in crate::http) async fn withdraw_questions(&self, caller: &Caller, id: &str) -> Result<()> {
        let gate = self.gate();
        self.0.runs.parked.lock().remove(&(caller.id().into(), id.into()));
        for approval in gate.store().waiting(gate.project().id()).await? {
            if approval.caller == caller.id() && approval.run_id.as_deref() == Some(id) {
                gate.store().withdraw(approval.question.digest).await?;
            }
        }
        Ok(())
    }
}
