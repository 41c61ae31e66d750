//! Agent runs, each an append-only list of events. What an event holds is the agent's business.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use toolcell_core::{Digest, Result};

use crate::database::sql;
use crate::{Lock, Row, Statement, Store, json, millis, now, orders};

/// Runs and sessions belong to a project and a caller.
#[derive(Clone, Debug)]
pub struct Owner {
    /// The project's id.
    pub project: String,
    /// Who started it.
    pub caller: String,
}

/// A run, without its events.
#[derive(Clone, Debug)]
pub struct RunRef {
    /// Names the run in the whole store, and is never used again.
    pub number: i64,
    /// What its owner calls it.
    pub id: String,
}

impl RunRef {
    /// Whether it is a turn of a session that another machine's store has, and that Redis shows. It can be read and
    /// deleted by its number, and its id finds nothing here.
    pub fn is_elsewhere(&self) -> bool {
        self.number < 0
    }

    pub(crate) fn read(row: &Row) -> Result<Self> {
        Ok(Self { number: row.int(0)?, id: row.text(1)?.into() })
    }
}

/// Adds an event. The batch is not applied if that place is taken, so a driver that lost its run stops.
pub fn append(run: i64, seq: u64, event: &impl Serialize) -> Result<Statement> {
    let insert = sql!(
        "INSERT INTO run_events SELECT number, $2, $3 FROM runs WHERE number = $1 ON CONFLICT DO NOTHING",
        run,
        seq.cast_signed(),
        json(event)?
    );
    Ok(insert.guard())
}

/// Replaces the first event, which is the only one that ever changes.
pub fn restate(run: i64, first: &impl Serialize) -> Result<Statement> {
    Ok(sql!("UPDATE run_events SET event = $2 WHERE run = $1 AND seq = 0", run, json(first)?))
}

/// Notes that the run was at work just now, which keeps it from being collected.
pub fn touch(run: i64) -> Statement {
    sql!("UPDATE runs SET time = $2 WHERE number = $1", run, now())
}

pub(crate) const CACHE_REPLY: &str = "INSERT INTO cached_replies VALUES ($1, $2, $3, $4)
    ON CONFLICT (request) DO UPDATE SET run = $2, seq = $3, time = $4";

/// Offers the reply in an event to later requests with the same digest.
pub fn cache_reply(request: Digest, run: i64, seq: u64) -> Statement {
    Statement { sql: CACHE_REPLY, ..sql!("", request, run, seq.cast_signed(), now()) }
}

impl Store {
    /// The right to drive or delete a run, unless somebody has it.
    pub async fn lock_run(&self, owner: &Owner, id: &str) -> Result<Option<Lock>> {
        // Somebody who only looks holds the lock for an instant.
        for _ in 0..3 {
            if let Some(lock) = self.try_lock(&lock_name(owner, id)).await? {
                return Ok(Some(lock));
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(None)
    }

    /// Whether a live process drives the run, or a worker is to.
    pub async fn is_driven(&self, owner: &Owner, id: &str) -> Result<bool> {
        Ok(self.is_held(owner, id).await? || self.is_due(owner, id).await?)
    }

    /// Whether a live process has the run's lock.
    pub async fn is_held(&self, owner: &Owner, id: &str) -> Result<bool> {
        self.is_locked(&lock_name(owner, id)).await
    }

    /// Stores a run with its first event and gives its number, or `None` if the id is taken.
    /// With `terms`, it is [due](orders::place) for a worker.
    pub async fn create_run(
        &self,
        owner: &Owner,
        id: &str,
        session: Option<&str>,
        first: &impl Serialize,
        terms: Option<&serde_json::Value>,
    ) -> Result<Option<i64>> {
        let Owner { project, caller } = owner;
        let run = sql!(
            "INSERT INTO runs (project, caller, id, session, time) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
            project,
            caller,
            id,
            session,
            now()
        );
        let event = sql!(
            "INSERT INTO run_events SELECT number, 0, $4 FROM runs WHERE project = $1 AND caller = $2 AND id = $3
             RETURNING run",
            project,
            caller,
            id,
            json(first)?
        );
        let order = terms.map(|terms| orders::place(owner, id, terms)).transpose()?;
        let batch = [run.guard()].into_iter().chain(order).chain([event]).collect();
        let rows = self.db.run(batch, crate::Durability::Process).await?;
        rows.and_then(|mut rows| rows.pop()).map(|row| row.int(0)).transpose()
    }

    /// The owner's run with this id.
    pub async fn find_run(&self, owner: &Owner, id: &str) -> Result<Option<RunRef>> {
        let Owner { project, caller } = owner;
        let select =
            sql!("SELECT number, id FROM runs WHERE project = $1 AND caller = $2 AND id = $3", project, caller, id);
        self.query_one(select).await?.as_ref().map(RunRef::read).transpose()
    }

    /// The newest first.
    pub async fn runs(&self, owner: &Owner, limit: u32) -> Result<Vec<RunRef>> {
        self.runs_before(owner, i64::MAX, limit).await
    }

    /// Those with a lower number, the newest first.
    pub async fn runs_before(&self, owner: &Owner, number: i64, limit: u32) -> Result<Vec<RunRef>> {
        let select = sql!(
            "SELECT number, id FROM runs WHERE project = $1 AND caller = $2 AND number < $3
             ORDER BY number DESC LIMIT $4",
            &owner.project,
            &owner.caller,
            number,
            limit
        );
        self.query(select).await?.iter().map(RunRef::read).collect()
    }

    /// A run's events, in order, from `seq` on.
    pub async fn events<T: DeserializeOwned>(&self, run: i64, seq: u64) -> Result<Vec<T>> {
        if let Some(redis) = self.relay().filter(|_| run < 0) {
            return Box::pin(redis.events(run, seq)).await;
        }
        let select =
            sql!("SELECT event FROM run_events WHERE run = $1 AND seq >= $2 ORDER BY seq", run, seq.cast_signed());
        self.query(select).await?.iter().map(|row| row.json(0)).collect()
    }

    /// The event that answered the same request, if that is less than `lifetime` ago.
    pub async fn cached_reply<T: DeserializeOwned>(&self, request: Digest, lifetime: Duration) -> Result<Option<T>> {
        let select = sql!(
            "SELECT event FROM cached_replies JOIN run_events USING (run, seq) WHERE request = $1 AND time > $2",
            request,
            now() - millis(lifetime)
        );
        match (self.query_one(select).await?, self.relay()) {
            (None, Some(redis)) => Ok(Box::pin(redis.cached_reply(request, lifetime)).await),
            (row, _) => row.map(|row| row.json(0)).transpose(),
        }
    }

    /// Deletes a run with all that it said. Its calls stay on the audit chain. Hold its lock.
    pub async fn delete_run(&self, run: i64) -> Result<()> {
        if let Some(redis) = self.relay() {
            Box::pin(redis.delete_run(run)).await?;
        }
        let batch = vec![
            orders::close(run),
            sql!("DELETE FROM cached_replies WHERE run = $1", run),
            sql!("DELETE FROM run_events WHERE run = $1", run),
            sql!("DELETE FROM runs WHERE number = $1", run),
        ];
        self.apply(batch).await.map(drop)
    }

    /// Deletes a project's runs that were last at work before `time`, but no turn of a session.
    pub async fn collect_runs(&self, project: &str, time: i64) -> Result<usize> {
        let select = sql!(
            "SELECT number, id, caller FROM runs WHERE project = $1 AND time < $2 AND COALESCE(turn, 0) = 0",
            project,
            time
        );
        let mut deleted = 0;
        for row in self.query(select).await? {
            let (run, owner) = (RunRef::read(&row)?, Owner { project: project.into(), caller: row.text(2)?.into() });
            if let Some(_lock) = self.lock_run(&owner, &run.id).await? {
                self.delete_run(run.number).await?;
                deleted += 1;
            }
        }
        Ok(deleted)
    }
}

fn lock_name(owner: &Owner, id: &str) -> String {
    format!("run {}", Digest::of_parts(&[owner.project.as_bytes(), owner.caller.as_bytes(), id.as_bytes()]))
}
