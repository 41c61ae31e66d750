//! `[engine]` from the side of a worker. Temporal says which run to look at, and the store what to do with it.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use toolcell_agent::{CancellationToken, Controls, Run, Status};
use toolcell_core::text::{harmless, one_line};
use toolcell_core::{Code, Error, Result};
use toolcell_gate::Gate;
use toolcell_store::approvals::LIFETIME;
use toolcell_store::orders::{self, Order};
use toolcell_store::{millis, now};
use toolcell_temporal::{Next, Signal, Work};

use crate::Host;
use crate::terms::Terms;

/// How soon a cancellation is noticed.
const TICK: Duration = Duration::from_millis(400);
/// How often the store is searched for runs whose signal was lost.
const SWEEP: Duration = Duration::from_secs(5);
/// A run that is still not taken is signalled at ever longer intervals, up to this.
const MAX_RECHECK: Duration = Duration::from_secs(600);
/// After the drain: for runs to store their last step, and then again for Temporal to hear of it.
const GRACE: Duration = Duration::from_secs(5);

/// Drives the runs of one project.
pub struct Worker {
    /// The first version of the project, which has the connection.
    link: Host,
    host: watch::Receiver<Host>,
    runs: TaskTracker,
    /// Makes it let go of its runs.
    leave: CancellationToken,
}

impl Worker {
    /// Connects, and follows each gate that `gates` comes to hold. Also gives the name of its task queue.
    pub async fn connect(mut gates: watch::Receiver<Gate>) -> Result<(Self, String)> {
        let link = Host::new(gates.borrow_and_update().clone())?;
        let temporal = link.temporal().await?;
        // This finds a wrong namespace or key at once.
        temporal.workers().await?;
        let queue = temporal.task_queue().into();
        let (hosts, host) = watch::channel(link.clone());
        let engine = link.config().engine.clone();
        tokio::spawn(async move {
            while gates.changed().await.is_ok() {
                match Host::new(gates.borrow_and_update().clone()) {
                    Ok(host) => {
                        if host.config().engine != engine {
                            tracing::warn!("[engine] has changed; restart the worker to use it");
                        }
                        hosts.send_replace(host);
                    }
                    Err(error) => report("the previous config stays in force", &error),
                }
            }
        });
        Ok((Self { link, host, runs: TaskTracker::new(), leave: CancellationToken::new() }, queue))
    }

    /// Works until `stop`, and drains. Runs that do not end in time go to other workers.
    pub async fn work(self, stop: CancellationToken) -> Result<()> {
        let worker = Arc::new(self);
        let ended = tokio::select! {
            ended = worker.link.temporal().await?.work(worker.clone(), &stop) => ended,
            () = worker.drain(&stop) => Ok(()),
            never = worker.keep_sweeping() => match never {},
        };
        worker.let_go().await;
        ended
    }

    async fn drain(&self, stop: &CancellationToken) {
        stop.cancelled().await;
        let drain = self.link.config().engine.drain;
        self.runs.close();
        if !self.runs.is_empty() {
            tracing::info!("stopping: the runs under way have {drain} to end");
        }
        let _ = timeout(drain.0, self.runs.wait()).await;
        self.let_go().await;
        sleep(GRACE).await;
    }

    async fn let_go(&self) {
        self.runs.close();
        self.leave.cancel();
        let _ = timeout(GRACE, self.runs.wait()).await;
    }

    fn host(&self) -> Host {
        self.host.borrow().clone()
    }

    async fn look_at(&self, run: i64) -> Result<Next> {
        let host = self.host();
        let (store, project) = (host.gate().store(), host.gate().project().id());
        let mut has_driven = false;
        loop {
            let Some((order, terms)) = store.order(project, run).await? else { return Ok(Next::End) };
            if order.awaits.is_some() {
                if !is_ready(&order, &waiting(&host, &order).await?) {
                    return Ok(Next::Wait);
                }
                wake(&host, &order, terms).await?;
            }
            if has_driven || self.runs.is_closed() {
                return Ok(Next::Retry);
            }
            self.drive(&host, &order).await?;
            has_driven = true;
        }
    }

    async fn drive(&self, host: &Host, Order { run, owner, .. }: &Order) -> Result<()> {
        let store = host.gate().store();
        let Some(lock) = store.lock_run(owner, &run.id).await? else { return Ok(()) };
        // Read again under the lock: it may have been cancelled, and resumed on other terms.
        let Some((Order { awaits: None, .. }, terms)) = store.order(&owner.project, run.number).await? else {
            return Ok(());
        };
        let (leave, cancel) = (self.leave.clone(), self.leave.child_token());
        let driving = async {
            let (agent, controls) = read(terms)?.agent(host, &owner.caller)?;
            Box::pin(agent.take_up(lock, &run.id, Controls { cancel: cancel.clone(), leave, ..controls })).await
        };
        let heeding = async {
            loop {
                sleep(TICK).await;
                let wished = store.wished_stops(&owner.project).await.unwrap_or_default();
                if wished.iter().any(|(caller, id)| *caller == owner.caller && *id == run.id) {
                    cancel.cancel();
                }
            }
        };
        tracing::debug!("taking up run {} (number {})", one_line(&run.id), run.number);
        match tokio::select! { driven = driving => driven, never = heeding => never } {
            Err(error) if error.code == Code::Cancelled => Ok(()),
            // Another attempt would fail in the same way, and the caller would never hear why.
            Err(mut error) if error.code != Code::Storage => {
                let texts = error.hint.iter_mut().chain([&mut error.message]);
                texts.for_each(|text| *text = host.redactor().text(text).into());
                let run = Run::open(store, owner, &run.id).await?;
                if !run.has_stopped() {
                    run.stop(store, Status::Failed, error.at("on the worker")).await?;
                }
                Ok(())
            }
            driven => driven,
        }
    }

    async fn keep_sweeping(&self) -> Infallible {
        loop {
            // Held through the pause, so that a fleet sweeps no more often than one worker.
            let gate = self.link.gate();
            let turn = gate.store().try_lock(&format!("sweep {}", gate.project().id())).await;
            if let Ok(Some(_)) = &turn
                && let Err(error) = self.sweep().await
            {
                report("cannot look for forgotten runs", &error);
            }
            sleep(SWEEP).await;
        }
    }

    /// Signals the runs that could go on and that nobody drives.
    async fn sweep(&self) -> Result<()> {
        let (store, project) = (self.link.gate().store(), self.link.gate().project().id());
        let mut orders = store.orders(project, None).await?;
        orders.retain(|order| order.recheck + millis(SWEEP) < now());
        if orders.is_empty() {
            return Ok(());
        }
        let waiting: HashSet<_> = store.waiting_ids(project).await?.into_iter().collect();
        for order in orders.iter().filter(|order| order.awaits.is_none() || is_ready(order, &waiting)) {
            let pause = match store.is_held(&order.owner, &order.run.id).await? {
                true => 4 * millis(SWEEP),
                false if self.link.signal(order.run.number, Signal::GoOn).await => (now() - order.time) / 2,
                false => break,
            };
            store.apply(vec![orders::put_off(order, now() + pause.min(millis(MAX_RECHECK)))]).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Work for Worker {
    async fn advance(&self, run: i64) -> Next {
        self.runs.track_future(self.look_at(run)).await.unwrap_or_else(|error| {
            report(&format!("run number {run} will be tried again"), &error);
            Next::Retry
        })
    }
}

/// Those of an order's questions that have no answer.
async fn waiting(host: &Host, order: &Order) -> Result<HashSet<String>> {
    let mut waiting = HashSet::new();
    for id in order.awaits.as_deref().unwrap_or_default() {
        waiting.extend(host.gate().store().waiting_question(&order.owner.project, id).await?.map(|it| it.id));
    }
    Ok(waiting)
}

/// Whether a parked order is to wait no longer.
fn is_ready(order: &Order, waiting: &HashSet<String>) -> bool {
    let is_answered = |ids: &Vec<String>| !ids.is_empty() && !ids.iter().any(|id| waiting.contains(id));
    order.settled || has_lapsed(order) || order.awaits.as_ref().is_some_and(is_answered)
}

/// A question that has expired is gone too, and nobody wants it asked anew. So the order ends just before.
fn has_lapsed(order: &Order) -> bool {
    now() - order.time > millis(LIFETIME - Duration::from_secs(3600))
}

/// Makes a parked run due, or leaves it for its caller to resume.
async fn wake(host: &Host, order: &Order, terms: Value) -> Result<()> {
    let store = host.gate().store();
    let run = Run::open(store, &order.owner, &order.run.id).await?;
    let terms = read(terms)?.renewed(host, run.start()).filter(|_| !has_lapsed(order));
    // Read after the journal, so that the records are not those of a later stop.
    let latest = store.order(&order.owner.project, order.run.number).await?;
    let is_same = latest.is_some_and(|(latest, _)| latest.awaits.is_some() && latest.time == order.time);
    match terms {
        Some(terms) if is_same && run.has_stopped() => run.order(store, &order.owner, &serde_json::json!(terms)).await,
        _ => store.apply(vec![orders::give_up(order)]).await,
    }
    .map(drop)
}

fn read(terms: Value) -> Result<Terms> {
    serde_json::from_value(terms).map_err(|cause| {
        Error::new(Code::Storage, format!("cannot read a run's order: {cause}")).hint("upgrade this worker")
    })
}

fn report(what: &str, error: &Error) {
    tracing::error!("{what}: {}", harmless(&error.to_string()));
}
