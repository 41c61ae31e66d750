//! What a server keeps between requests, whichever transport they come on.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::Tool;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use toolcell_core::{Digest, Identity};
use toolcell_gate::Gate;
use toolcell_runtime::Host;

use super::exchange::Suspended;
use super::shapes;
use super::tally::Tally;

/// How long a list of tools waits for components to compile. Clients give up after about a minute.
const LIST_PATIENCE: Duration = Duration::from_secs(25);
/// A question can hold a cell, so only this many are open at once. Further ones wait in the store.
const MAX_QUESTIONS: usize = 48;

pub struct Desk {
    pub questions: Arc<Tally>,
    /// Once it is cancelled, questions go to the store.
    pub closing: CancellationToken,
    /// By a token that cannot be guessed.
    suspended: Mutex<HashMap<String, Suspended>>,
    /// Marked when tools have loaded that a list went without.
    late: watch::Sender<()>,
}

/// Hears whenever the list of tools may have changed.
pub struct Changes {
    gates: watch::Receiver<Gate>,
    late: watch::Receiver<()>,
}

impl Desk {
    pub fn new(closing: CancellationToken) -> Arc<Self> {
        let (questions, late) = (Tally::new(MAX_QUESTIONS), watch::Sender::new(()));
        Arc::new(Self { questions, closing, suspended: Mutex::default(), late })
    }

    /// A section that does not load leaves the others listed; calling one of its tools gives the cause.
    pub async fn tools(&self, gate: &Gate, identity: Option<&Identity>) -> Vec<Tool> {
        let (own, late) = (gate.clone(), self.late.clone());
        let mut loading = tokio::spawn(async move { drop(own.sections().await) });
        if tokio::time::timeout(LIST_PATIENCE, &mut loading).await.is_err() {
            tokio::spawn(async move {
                let _ = loading.await;
                late.send_replace(());
            });
        }
        let host = Host::with_events(gate.clone(), None);
        gate.loaded_tools_for(identity)
            .iter()
            .filter(|tool| !host.hides(&tool.name))
            .map(|tool| shapes::tool(tool))
            .collect()
    }

    pub fn changes(&self, mut gates: watch::Receiver<Gate>) -> Changes {
        gates.mark_unchanged();
        Changes { gates, late: self.late.subscribe() }
    }

    /// Keeps a call, and returns its token.
    pub fn suspend(&self, call: Suspended) -> String {
        self.sweep();
        let token = super::new_token();
        self.suspended.lock().insert(token.clone(), call);
        token
    }

    /// Lets go of the suspended calls that have stopped waiting.
    pub fn sweep(&self) {
        self.suspended.lock().retain(|_, call| !call.is_over());
    }

    /// The digest of the question that a call still waits for, and the call's id.
    pub fn question(&self, token: &str) -> Option<(Digest, String)> {
        let waiting = self.suspended.lock();
        let question = &waiting.get(token).filter(|call| !call.is_over())?.question;
        Some((question.digest, question.call_id.clone()))
    }

    /// A call that does not `fit` stays for its rightful request.
    pub fn take_suspended(&self, token: &str, fits: impl FnOnce(&Suspended) -> bool) -> Option<Suspended> {
        let mut waiting = self.suspended.lock();
        waiting.get(token).is_some_and(fits).then(|| waiting.remove(token)).flatten()
    }
}

impl Changes {
    pub async fn next(&mut self) {
        tokio::select! {
            Ok(()) = self.gates.changed() => {}
            Ok(()) = self.late.changed() => {}
            else => std::future::pending().await,
        }
    }
}
