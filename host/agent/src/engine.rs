//! A run that workers drive: handing it over, following it from the store, and taking it up.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde_json::Value;
use toolcell_core::{Answer, Code, Error, Result, crash_point};
use toolcell_store::Lock;
use toolcell_store::approvals::Needs;

use crate::journal::{self, Journal};
use crate::lineage::Lineage;
use crate::sink::Audience;
use crate::{Agent, Controls, Event, Record, Report, Run, Status, Update, run};

/// The store is asked for news this often, and at first sooner.
const POLL: Duration = Duration::from_millis(200);
/// A run that no worker has for this long makes its follower ask whether there are any.
const UNATTENDED: Duration = Duration::from_secs(15);

/// Has workers drive an agent's runs. It is told only their numbers: all else is in the store.
#[async_trait]
pub trait Engine: Send + Sync {
    /// Fails unless a worker could take a run.
    async fn check(&self) -> Result<()>;

    /// What a worker needs to drive a run as `agent` would. Fails if some of that cannot reach it.
    async fn terms(&self, agent: &Agent, controls: &Controls) -> Result<Value>;

    /// Tells of a run that is due. Workers must also find one that they were never told of.
    async fn announce(&self, run: i64);

    /// Tells of a run that has been cancelled.
    async fn call_off(&self, run: i64);

    /// Records the caller's answer to a waiting question.
    async fn answer(&self, approval: &str, answer: Answer) -> Result<()>;
}

/// Sinks hear of a prompt that has yet to pass with `admitted`.
pub(crate) fn withhold_prompt(root: &Lineage<'_>, record: &mut Record) {
    if let Event::Started(start) = &mut record.event
        && root.checks_prompt()
    {
        (start.prompt, start.history) = Default::default();
    }
}

struct Follower<'a> {
    agent: &'a Agent,
    engine: &'a dyn Engine,
    id: &'a str,
    number: i64,
    /// The first record that has not been told.
    seq: u64,
    audience: Audience,
    controls: Controls,
}

impl Agent {
    /// Drives a run that is due, as a worker that holds its `lock`. If [`Controls::leave`] stops it, or the store
    /// fails for a while, it stays due for another.
    pub async fn take_up(mut self, lock: Lock, run_id: &str, controls: Controls) -> Result<()> {
        (self.engine, self.is_worker) = (None, true);
        let run = Run::open(&self.store, &self.owner, run_id).await?;
        if run.has_stopped() {
            return Ok(());
        }
        let (tree, (root, tools)) = (run.tree(&self.store).await?, self.prepare(&controls).await?);
        let records = run.records();
        let opening = records.iter().rposition(|record| !matches!(record.event, Event::Warned { .. }));
        // What was stored when it was handed over. After anything else, another worker has had it.
        let opening = opening.filter(|at| matches!(records[*at].event, Event::Started(_) | Event::Resumed));
        let mut opening = opening.map_or_else(Vec::new, |at| records[at..].to_vec());
        opening.iter_mut().for_each(|record| withhold_prompt(&root, record));
        let journal = Journal::new(&self.store, lock, run.number(), records.len() as u64);
        drop(run);
        let driving = self.drive(&root, tools, controls, journal, tree, |driver| {
            opening.iter().for_each(|record| driver.site.drive.audience.tell(Update::Recorded(record)));
            if opening.is_empty() { driver.record(Event::Resumed) } else { Ok(()) }
        });
        driving.await.map(drop)
    }

    /// What the run's order must hold, once it is known that a worker could take it.
    pub(crate) async fn terms(&self, engine: &dyn Engine, controls: &Controls) -> Result<Value> {
        let terms = engine.terms(self, controls).await?;
        controls.cancel.run_until_cancelled(engine.check()).await.ok_or_else(crate::driver::cancelled)??;
        Ok(terms)
    }

    /// Hands a stopped run over again, and follows it. One that is due already is only followed.
    pub(crate) async fn hand_on(&self, engine: &dyn Engine, id: &str, controls: Controls) -> Result<Report> {
        let (number, last) = self.make_due(engine, id, &controls).await?;
        self.follow(engine, id, number, last, controls).await
    }

    /// Gives the run's number, and the place of its last record.
    async fn make_due(&self, engine: &dyn Engine, id: &str, controls: &Controls) -> Result<(i64, u64)> {
        loop {
            let run = Run::open(&self.store, &self.owner, id).await?;
            let (status, length) = (run.report()?.status, run.records().len() as u64);
            if status == Status::Completed || status == Status::Running && self.store.is_due(&self.owner, id).await? {
                return Ok((run.number(), length - 1));
            }
            self.check_owns(id, &run)?;
            if status == Status::Running {
                // A process drives it by itself, or it has just stopped.
                drop(journal::lock(&self.store, &self.owner, id).await?);
            } else if run.order(&self.store, &self.owner, &self.terms(engine, controls).await?).await? {
                crash_point();
                return Ok((run.number(), length));
            }
        }
    }

    /// Tells the sinks of a due run's records from `seq` on, until it stops.
    pub(crate) async fn follow(
        &self,
        engine: &dyn Engine,
        id: &str,
        number: i64,
        seq: u64,
        mut controls: Controls,
    ) -> Result<Report> {
        let audience = Audience::new(self, id, std::mem::take(&mut controls.sinks));
        let follower = Follower { agent: self, engine, id, number, seq, audience, controls };
        Box::pin(follower.follow()).await.map_err(|error| {
            let kept = format!("the run is kept, and `toolcell resume {id}` follows it");
            let hint = error.hint.as_ref().map_or(kept.clone(), |hint| format!("{hint}; {kept}"));
            if error.code == Code::NotFound { error } else { error.hint(hint) }
        })
    }
}

impl Follower<'_> {
    async fn follow(mut self) -> Result<Report> {
        let cancel = self.controls.cancel.clone();
        if let Some(report) = cancel.run_until_cancelled(self.see_through()).await {
            return report;
        }
        if self.controls.leave.is_cancelled() {
            let error = Error::new(Code::Limit, "this process is stopping, and the run goes on without it");
            return Err(Error { retryable: true, ..error });
        }
        Run::cancel(&self.agent.store, &self.agent.owner, self.id).await?;
        self.engine.call_off(self.number).await;
        self.watch().await
    }

    async fn see_through(&mut self) -> Result<Report> {
        loop {
            self.engine.announce(self.number).await;
            let report = self.watch().await?;
            if !self.ask(&report).await? {
                return Ok(report);
            }
            self.agent.make_due(self.engine, self.id, &self.controls).await?;
        }
    }

    async fn watch(&mut self) -> Result<Report> {
        let Agent { store, owner, .. } = self.agent;
        let (mut pause, mut attended) = (POLL / 16, Instant::now());
        loop {
            // Looked at first, so that a run that stops meanwhile has all its records told.
            let is_due = store.is_due(owner, self.id).await?;
            if self.tell().await? {
                (pause, attended) = (POLL / 8, Instant::now());
            }
            if !is_due {
                let run = Run::open(store, owner, self.id).await?;
                let report = run.report()?;
                if report.status != Status::Running && run.records().len() as u64 <= self.seq {
                    return Ok(report);
                }
            } else if attended.elapsed() > UNATTENDED {
                if !store.is_held(owner, self.id).await? {
                    self.engine.check().await?;
                    tracing::warn!("run {} waits for a worker that has room", self.id);
                }
                attended = Instant::now();
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(POLL);
        }
    }

    /// Whether there was anything new.
    async fn tell(&mut self) -> Result<bool> {
        let mut records = run::read(&self.agent.store, self.number, self.seq).await?;
        if let Some(first) = records.first_mut().filter(|first| first.seq == 0) {
            withhold_prompt(&Lineage::root(self.agent)?, first);
        }
        for record in &records {
            self.audience.tell(Update::Recorded(record));
            let turn = match &record.event {
                Event::Replied { reply, .. } => &reply.turn,
                Event::Decided { turn, .. } => turn,
                _ => continue,
            };
            turn.tool_calls().for_each(|call| self.audience.tell(Update::ToolStarted(call)));
        }
        self.seq += records.len() as u64;
        Ok(!records.is_empty())
    }

    /// Puts a parked run's questions to the caller. True if none is left.
    async fn ask(&self, report: &Report) -> Result<bool> {
        let Some(approver) = &self.controls.approver else { return Ok(false) };
        for id in &report.approvals {
            let Some(approval) = self.agent.store.waiting_question(&self.agent.owner.project, id).await? else {
                continue;
            };
            if approval.needs == Needs::SecondPerson {
                return Ok(false);
            }
            let asked = tokio::time::timeout(toolcell_core::Question::PATIENCE, approver.ask(&approval.question));
            let answered = match asked.await {
                Ok(Answer::Nobody) | Err(_) => return Ok(false),
                Ok(Answer::Always) if !approval.question.offers_always() => self.engine.answer(id, Answer::Once).await,
                Ok(answer) => self.engine.answer(id, answer).await,
            };
            // Somebody else may have answered meanwhile.
            answered.or_else(|error| if error.code == Code::NotFound { Ok(()) } else { Err(error) })?;
        }
        Ok(!report.approvals.is_empty())
    }
}
