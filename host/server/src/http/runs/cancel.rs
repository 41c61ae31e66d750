//! Cancelling a run, wherever it is: going on here, going on in another server, parked or interrupted.

use std::time::Duration;

use serde_json::json;
use toolcell_agent::{Event, Owner, Report, Run, Status};
use toolcell_core::{Code, Error, Result};
use toolcell_store::{Lock, Store, now, runs};

use super::not_found;
use crate::http::{ApiResult, App, Caller};

/// How long another process has to let go of a run.
const PATIENCE: Duration = Duration::from_secs(5);

impl App {
    /// Stops a run, waits until it has stopped, and withdraws its questions. It can be resumed.
    pub async fn cancel_run(&self, caller: &Caller, id: &str) -> ApiResult<Report> {
        if let Some(mut live) = self.0.runs.live(caller.id(), id) {
            live.cancel.cancel();
            let _ = live.ended().await;
        }
        let gate = self.gate();
        let (store, owner) = (gate.store(), caller.owner(&gate));
        let number = store.find_run(&owner, id).await?.ok_or_else(|| not_found(id))?.number;
        let lock = take_over(store, &owner, id, number).await?;
        let store = store.under(&lock);
        let run = self.open_run(caller, id).await?;
        // An interrupted run seems to be running, because of our own lock.
        if let (Status::Parked | Status::Running, Some(last)) = (run.report()?.status, run.records().last()) {
            let error = Some(Error::new(Code::Cancelled, "the run was cancelled"));
            let mut record = json!(Event::Stopped { status: Status::Cancelled, error, approvals: vec![] });
            (record["seq"], record["at"], record["elapsed_ms"]) =
                ((last.seq + 1).into(), now().into(), last.elapsed_ms.into());
            store.apply(vec![runs::append(number, last.seq + 1, &record)?]).await?;
        }
        self.0.runs.parked.lock().remove(&(caller.id().into(), id.into()));
        store.withdraw_of_run(&owner, id).await?;
        self.run_report(caller, id).await
    }

    /// Cancels a run, and deletes its prompts, replies and results.
    pub async fn delete_run(&self, caller: &Caller, id: &str) -> ApiResult<()> {
        let gate = self.gate();
        self.cancel_run(caller, id).await?;
        Ok(Run::delete(gate.store(), &caller.owner(&gate), id).await?)
    }

    /// Stops the runs here that were cancelled at another server.
    pub(in crate::http) async fn stop_wished(&self) {
        if self.active_runs() > 0 {
            let gate = self.gate();
            let wished = gate.store().wished_stops(gate.project().id()).await.unwrap_or_default();
            wished.iter().filter_map(|(caller, id)| self.0.runs.live(caller, id)).for_each(|live| live.cancel.cancel());
        }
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
