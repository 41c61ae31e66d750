//! The workflow and its activity. Workers replay the histories of earlier releases, so the order of its steps and
//! the names here never change.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use temporalio_common::RetryPolicy;
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::{ActivityOptions, ContinueAsNewOptions, SyncWorkflowContext, WorkflowContext, WorkflowResult};

use crate::{Next, Work};

/// After this many activities, a workflow goes on with an empty history.
const ROUNDS: usize = 20;
/// A parked run is looked at after this long without a signal, since it may have been deleted.
const UNHEARD: Duration = Duration::from_secs(24 * 3600);
/// Temporal wants a limit. The run's own limits and the heartbeat are what count.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// All that Temporal is told of a run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub home: String,
    pub run: i64,
    pub lease: Duration,
}

#[workflow]
#[derive(Default)]
pub struct RunWorkflow {
    /// A signal has come since the latest activity was scheduled.
    signalled: bool,
}

#[workflow_methods]
impl RunWorkflow {
    #[run(name = "toolcell-run")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, ticket: Ticket) -> WorkflowResult<()> {
        for _ in 0..ROUNDS {
            ctx.state_mut(|state| state.signalled = false);
            let next = ctx.execute_activity(Steps::advance, ticket.clone(), options(&ticket)).await?;
            if ctx.state(|state| state.signalled) {
                continue;
            }
            if next == Next::End {
                return Ok(());
            }
            temporalio_sdk::workflows::select! {
                signalled = ctx.wait_condition(|state: &Self| state.signalled) => signalled?,
                _ = ctx.timer(UNHEARD) => {}
            }
        }
        match ctx.continue_as_new(ticket, ContinueAsNewOptions::default())? {}
    }

    #[signal(name = "go-on")]
    pub fn go_on(&mut self, _ctx: &mut SyncWorkflowContext<Self>, _nothing: ()) {
        self.signalled = true;
    }

    #[signal(name = "cancel")]
    pub fn cancel(&mut self, _ctx: &mut SyncWorkflowContext<Self>, _nothing: ()) {
        self.signalled = true;
    }
}

/// Attempts add nothing to the history, so there is no limit on them.
fn options(ticket: &Ticket) -> ActivityOptions {
    let retries =
        RetryPolicy::builder().initial_interval(Duration::from_millis(250)).maximum_interval(Duration::from_secs(5));
    ActivityOptions::with_start_to_close_timeout(LONGEST)
        .heartbeat_timeout(ticket.lease)
        .retry_policy(retries.build())
        .build()
}

pub struct Steps {
    pub home: String,
    pub work: Arc<dyn Work>,
}

#[activities]
impl Steps {
    /// It heeds no cancellation from Temporal. The run's lock in the store says who drives it, and a worker that
    /// has only lost touch with Temporal should finish.
    #[activity(name = "toolcell-advance")]
    pub async fn advance(self: Arc<Self>, ctx: ActivityContext, ticket: Ticket) -> Result<Next, ActivityError> {
        if ticket.home != self.home {
            tracing::error!("the task queue has a run of another project or store; give each its own `task_queue`");
            return Err(std::io::Error::other("this worker serves another project or store").into());
        }
        let beat = async {
            loop {
                tokio::time::sleep(ticket.lease / 4).await;
                let _ = ctx.record_heartbeat(()).await;
            }
        };
        let next = tokio::select! { next = self.work.advance(ticket.run) => next, next = beat => next };
        match next {
            Next::Retry => Err(std::io::Error::other("the run is still due; the worker's log says why").into()),
            next => Ok(next),
        }
    }
}
