//! One call on its way through the gate.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use toolcell_core::{Action, Approver, Code, Denials, Digest, Error, Observer, Result};
use toolcell_store::Store;
use toolcell_store::approvals::Approval;
use toolcell_store::audit::Entry;

use crate::Gate;
use crate::catalog::Tool;

pub struct Flight {
    pub gate: Gate,
    pub tool: Arc<Tool>,
    /// Who calls what: the start of each of the call's records.
    pub entry: Entry,
    /// The arguments as JSON.
    pub arguments: Arc<str>,
    pub key: Option<Key>,
    /// The store for as long as this process has the call's run, where it can lose that.
    pub in_run: Option<Store>,
    /// The same under the key's lock, once that is held.
    pub fenced: std::sync::OnceLock<Store>,
    pub identity: Option<Arc<toolcell_core::Identity>>,
    pub yes: bool,
    pub approver: Option<Arc<dyn Approver>>,
    pub observer: Option<Arc<dyn Observer>>,
    pub stop: CancellationToken,
    pub denials: Denials,
    pub notes: Mutex<Notes>,
}

pub struct Key {
    pub text: String,
    pub id: Digest,
    /// Of the tool and arguments that it comes with.
    pub request: Digest,
}

/// What the call has done so far.
#[derive(Default)]
pub struct Notes {
    pub decisions: Vec<String>,
    pub requests: Vec<Action>,
    /// The questions that got a yes, so that a retry does not ask them again.
    pub agreed: Vec<Digest>,
    /// A stored yes to starting the call. It is put back if the call has to wait at a later question.
    pub start: Option<Approval>,
    pub approval_id: Option<String>,
    /// The current attempt's use of memories, from its first request.
    pub memory: Option<Arc<toolcell_memory::Session>>,
}

impl Flight {
    pub fn store(&self) -> &Store {
        self.fence().unwrap_or(self.gate.store())
    }

    /// The store, if it stops working once the call's key or run is lost.
    pub fn fence(&self) -> Option<&Store> {
        self.fenced.get().or(self.in_run.as_ref())
    }

    /// The store for an intent. Without the call's lock, others would take its request for one in doubt.
    pub fn store_in_flight(&self, call: &toolcell_store::Lock) -> Store {
        // That lock is lost only together with the key's.
        if self.key.is_some() { self.store().clone() } else { self.store().under(call) }
    }

    pub fn key_id(&self) -> Option<Digest> {
        self.key.as_ref().map(|key| key.id)
    }

    /// Whose journal the call's write requests go into. A call without a key is its own.
    pub fn owner(&self) -> Digest {
        self.key_id().unwrap_or_else(|| toolcell_store::requests::keyless(&self.entry.call_id))
    }

    /// What the same call, made again, has in common with this one.
    pub fn same_call(&self) -> Digest {
        let arguments = Digest::of_json(&serde_json::from_str(&self.arguments).unwrap_or_default());
        let [project, caller, tool] = [&self.entry.project, &self.entry.caller, &self.entry.tool].map(String::as_bytes);
        Digest::of_parts(&[b"same call", project, caller, tool, &arguments.0])
    }

    /// Waits for something that is safe to abandon.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        unless_stopped(&self.stop, work).await
    }
}

pub async fn unless_stopped<T>(stop: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
    stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(cancelled()))
}

pub fn cancelled() -> Error {
    Error::new(Code::Cancelled, "the call was cancelled")
        .hint("no file was changed; `effects` lists any request that was sent")
}
