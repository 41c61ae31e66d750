//! `[engine]` from the side of those who ask for runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::{Mutex, OnceCell};
use toolcell_agent::{Agent, Controls, Engine, Run};
use toolcell_core::ceiling::Ceilings;
use toolcell_core::text::harmless;
use toolcell_core::{Answer, Code, Digest, Error, Identity, Result};
use toolcell_gate::Answerer;
use toolcell_temporal::{Settings, Signal, Temporal};

use crate::terms::Terms;
use crate::{Host, Overrides};

/// How long a worker that has just started is given to show up.
const ARRIVAL: Duration = Duration::from_secs(3);
/// Once workers have been seen, Temporal is not asked about them again for this long.
const SEEN: Duration = Duration::from_secs(5);

/// A host's connection to Temporal, made when it is first needed.
#[derive(Default)]
pub(crate) struct Link {
    temporal: OnceCell<Temporal>,
    workers_seen: Mutex<Option<Instant>>,
}

/// The engine for one agent of one caller.
pub(crate) struct Handover {
    pub host: Host,
    pub overrides: Overrides,
    pub caller: String,
    pub identity: Option<Arc<Identity>>,
}

#[async_trait]
impl Engine for Handover {
    async fn check(&self) -> Result<()> {
        let seen = &self.host.link().workers_seen;
        if seen.lock().await.is_none_or(|time| time.elapsed() > SEEN) {
            self.host.check_engine().await?;
            *seen.lock().await = Some(Instant::now());
        }
        Ok(())
    }

    async fn terms(&self, agent: &Agent, controls: &Controls) -> Result<serde_json::Value> {
        Terms::of(self, agent, controls).await.map(|terms| serde_json::json!(terms))
    }

    async fn announce(&self, run: i64) {
        self.host.signal(run, Signal::GoOn).await;
    }

    async fn call_off(&self, run: i64) {
        self.host.signal(run, Signal::Cancel).await;
    }

    async fn answer(&self, approval: &str, answer: Answer) -> Result<()> {
        let user = self.identity.as_ref().map(|identity| identity.user.clone());
        let who = Answerer { caller: self.caller.clone(), user, for_others: false };
        self.host.gate().answer_as(approval, answer, &who).await.map(drop)
    }
}

impl Host {
    /// Whether the config names an engine.
    pub fn has_engine(&self) -> bool {
        self.config().engine.temporal.is_some()
    }

    /// Says how many workers there are. Fails if Temporal cannot be used, or there is none.
    pub async fn check_engine(&self) -> Result<String> {
        let (temporal, began) = (self.temporal().await?, Instant::now());
        let queue = temporal.task_queue();
        loop {
            match temporal.workers().await? {
                0 if began.elapsed() < ARRIVAL => tokio::time::sleep(ARRIVAL / 10).await,
                0 => {
                    let error = Error::new(Code::Limit, format!("no worker polls Temporal's task queue `{queue}`"))
                        .hint("start `toolcell worker` with this project's config and store");
                    return Err(Error { retryable: true, ..error });
                }
                count => return Ok(format!("the task queue `{queue}` is polled by {count}")),
            }
        }
    }

    /// Signals that a question or a doubt of the runs with this id is settled. False unless workers have one.
    pub async fn signal_answer(&self, run_id: &str) -> bool {
        if !self.has_engine() {
            return false;
        }
        let orders = self.gate().store().orders(self.gate().project().id(), Some(run_id)).await.unwrap_or_default();
        for order in &orders {
            self.signal(order.run.number, Signal::GoOn).await;
        }
        !orders.is_empty()
    }

    /// Cancels a run of `caller`, wherever it is, and withdraws its questions. It can be resumed.
    pub async fn cancel(&self, run_id: &str, caller: &str) -> Result<()> {
        let (store, owner) = (self.gate().store(), self.owner(caller));
        let orders = if self.has_engine() { store.orders(&owner.project, Some(run_id)).await? } else { vec![] };
        Run::cancel(store, &owner, run_id).await?;
        if let Some(order) = orders.iter().find(|order| order.owner.caller == caller) {
            self.signal(order.run.number, Signal::Cancel).await;
        }
        Ok(())
    }

    /// False if it was not delivered. That only delays a run, since workers look for such runs in the store.
    pub(crate) async fn signal(&self, run: i64, signal: Signal) -> bool {
        let sent = async { self.temporal().await?.signal(run, signal).await }.await;
        let warn = |error: &Error| {
            tracing::warn!("{}; workers catch up from the store once they can", harmless(&error.message));
        };
        sent.inspect_err(warn).is_ok()
    }

    pub(crate) async fn temporal(&self) -> Result<&Temporal> {
        let (gate, config, ceilings) = (self.gate(), &self.config().engine, Ceilings::current()?);
        let url = config.url().ok_or_else(|| {
            Error::config("the config names no engine").hint("add `temporal = \"HOST:PORT\"` under [engine]")
        })?;
        ceilings.check_destination("the engine", "POST", &url)?;
        config.api_key.iter().try_for_each(|from| ceilings.check_secret(&gate.secrets().real(from), Some(&url)))?;
        let connect = || async move {
            let api_key = config.api_key.as_ref().map(|from| gate.secrets().read(from)).transpose()?;
            let store = gate.store().server_secret("engine").await?;
            let home = Digest::of_parts(&[&store.0, gate.project().id().as_bytes()]).short();
            Box::pin(Temporal::connect(Settings { config: config.clone(), api_key, home })).await
        };
        self.link().temporal.get_or_try_init(connect).await
    }
}
