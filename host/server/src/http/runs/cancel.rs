//! Cancelling a run, wherever it is: going on here, going on in another server or a worker, parked or interrupted.

use toolcell_agent::{Report, Run};

use super::not_found;
use crate::http::{ApiResult, App, Caller};

impl App {
    /// Stops a run, waits until it has stopped, and withdraws its questions. It can be resumed.
    pub async fn cancel_run(&self, caller: &Caller, id: &str) -> ApiResult<Report> {
        if let Some(mut live) = self.0.runs.live(caller.id(), id) {
            live.cancel.cancel();
            let _ = live.ended().await;
        }
        let gate = self.gate();
        gate.store().find_run(&caller.owner(&gate), id).await?.ok_or_else(|| not_found(id))?;
        self.host().cancel(id, caller.id()).await?;
        self.0.runs.parked.lock().remove(&(caller.id().into(), id.into()));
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
