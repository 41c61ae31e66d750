//! What is done to a run by somebody who does not drive it.
//!
//! Each adds one event after those that were read, so it does nothing if the run has moved on since.

use std::time::Duration;

use serde_json::Value;
use toolcell_core::{Code, Error, Result};
use toolcell_store::runs::{self, Owner};
use toolcell_store::{Lock, Statement, Store, orders};

use crate::driver::cancelled;
use crate::{Event, Record, Run, Status, run};

/// How long another process has to let go of a run.
const PATIENCE: Duration = Duration::from_secs(5);

impl Run {
    /// Stops a run that a server or a worker drives, or that is queued, parked or interrupted, and withdraws its
    /// questions. It can be resumed.
    pub async fn cancel(store: &Store, owner: &Owner, id: &str) -> Result<()> {
        let lock = take_over(store, owner, id, run::find(store, owner, id).await?.number).await?;
        let store = &store.under(&lock);
        loop {
            let run = Self::open(store, owner, id).await?;
            let is_over = run.has_stopped() && run.report()?.status != Status::Parked;
            if is_over || run.stop(store, Status::Cancelled, cancelled()).await? {
                return store.withdraw_of_run(owner, id).await;
            }
        }
    }

    /// Whether its last event is `stopped`.
    pub fn has_stopped(&self) -> bool {
        matches!(self.records().last(), Some(Record { event: Event::Stopped { .. }, .. }))
    }

    /// Ends it with an error. False if it has moved on.
    pub async fn stop(&self, store: &Store, status: Status, error: Error) -> Result<bool> {
        let event = Event::Stopped { status, error: Some(error), approvals: vec![] };
        self.add(store, event, orders::close(self.number())).await
    }

    /// Resumes it for a worker to drive on these terms. False if it has moved on.
    pub async fn order(&self, store: &Store, owner: &Owner, terms: &Value) -> Result<bool> {
        self.add(store, Event::Resumed, orders::place(owner, self.id(), terms)?).await
    }

    async fn add(&self, store: &Store, event: Event, along: Statement) -> Result<bool> {
        let (number, record) = (self.number(), self.next(event));
        store.apply(vec![runs::append(number, record.seq, &record)?, runs::touch(number), along]).await
    }

    fn next(&self, event: Event) -> Record {
        let elapsed = Duration::from_millis(self.records().last().map_or(0, |last| last.elapsed_ms));
        Record::new(self.records().len() as u64, elapsed, String::new(), event)
    }
}

async fn take_over(store: &Store, owner: &Owner, id: &str, number: i64) -> Result<Lock> {
    if let Some(lock) = store.lock_run(owner, id).await? {
        return Ok(lock);
    }
    store.wish_stop(number, PATIENCE).await?;
    let lock = tokio::time::timeout(PATIENCE, async {
        loop {
            if let Some(lock) = store.lock_run(owner, id).await.transpose() {
                return lock;
            }
        }
    });
    let lock = lock.await;
    store.forget_stop(number).await?;
    lock.map_err(|_| {
        Error::new(Code::Conflict, "the run is going on in another process, which has not stopped it")
            .hint("try again; a run of the command line is stopped there, with Ctrl-C")
    })?
}
