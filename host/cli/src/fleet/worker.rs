//! `toolcell worker`

use serde_json::json;
use toolcell_core::Result;
use toolcell_core::text::one_line;
use toolcell_gate::{Gate, Home};
use toolcell_runtime::Worker;
use toolcell_server::telemetry::Telemetry;

use crate::Exit;
use crate::context::{Context, compiler, on_interrupt};

pub async fn run(context: &Context) -> Result<Exit> {
    toolcell_runtime::check_engine_build()?;
    let (project, needs_trust) = (context.project().await?, context.globals.config.is_none());
    let (name, concurrency) = (one_line(project.id()).into_owned(), project.config.engine.concurrency);
    if context.globals.yes {
        tracing::warn!("`--yes` does nothing here: give it to the command or the server that starts a run");
    }
    let gates = Gate::follow(project, Home::find()?, context.store()?, compiler(), needs_trust).await?;
    let ((worker, queue), stop) = (Worker::connect(gates).await?, on_interrupt());
    context.output.success(json!({"task_queue": queue, "concurrency": concurrency}), || {
        format!("Driving the runs of {name}, {concurrency} at a time, from the task queue {queue}")
    })?;
    let telemetry = Telemetry::traces_only();
    let ended = Box::pin(worker.work(stop)).await;
    telemetry.finish().await;
    ended.map(|()| Exit::Success)
}
