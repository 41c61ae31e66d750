//! The state that every route shares, and keeping it in step with the config.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::HOST;
use http::{HeaderMap, StatusCode};
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolcell_core::text::harmless;
use toolcell_core::{Digest, Error, Result};
use toolcell_gate::Gate;
use toolcell_runtime::Host;

use super::auth::Auth;
use super::limits::{Permit, Usage};
use super::runs::Runs;
use super::{ApiResult, Caller};
use crate::mcp::http::Hub;

/// How soon a key in a file, or what another process has answered or cancelled, is noticed.
const TICK: Duration = Duration::from_millis(500);

/// What the command line says about a server.
pub struct Options {
    /// Where it listens.
    pub address: SocketAddr,
    /// The token of the machine's own user, where `TOOLCELL_TOKEN` is not set.
    pub token: Option<String>,
    /// Answers every caller's questions with yes.
    pub yes: bool,
    /// Begins the drain.
    pub stop: CancellationToken,
}

/// A server's state. Clones share everything.
#[derive(Clone)]
pub struct App(pub(super) Arc<Shared>);

pub(super) struct Shared {
    options: Options,
    version: RwLock<Arc<Version>>,
    gates: watch::Sender<Gate>,
    refused: Mutex<BTreeMap<u16, u64>>,
    pub usage: Usage,
    pub runs: Runs,
    mcp: Hub,
    /// The requests and runs that a drain waits for.
    pub work: TaskTracker,
    /// Stops the runs that outlast the drain.
    pub halt: CancellationToken,
    /// The value of the console's cookie.
    pub pass: Digest,
}

/// All that comes from one version of the config. It is replaced whole.
pub(super) struct Version {
    pub host: Host,
    pub auth: Auth,
}

fn host_of(gate: Gate, options: &Options) -> Result<Host> {
    Host::new(gate)?.on_engine().map(|host| options.token.iter().fold(host, |host, token| host.redacting(token)))
}

impl App {
    /// Serves each gate that `gates` comes to hold. Fails if a key cannot be read.
    pub async fn new(mut gates: watch::Receiver<Gate>, options: Options) -> Result<Self> {
        let gate = gates.borrow_and_update().clone();
        let (auth, problems) = Auth::new(&gate, options.token.as_deref(), None);
        problems.into_iter().try_for_each(Err)?;
        let host = host_of(gate.clone(), &options)?;
        let pass = gate.store().server_secret("console").await?;
        let app = Self(Arc::new(Shared {
            mcp: Hub::new(options.stop.clone()),
            options,
            version: Arc::new(Version { host, auth }).into(),
            gates: watch::Sender::new(gate),
            refused: Mutex::default(),
            usage: Usage::default(),
            runs: Runs::default(),
            work: TaskTracker::new(),
            halt: CancellationToken::new(),
            pass,
        }));
        // Apart, so that a slow store never holds up the revoking of a key.
        tokio::spawn(app.0.halt.clone().run_until_cancelled_owned(app.clone().keep_up(gates)));
        tokio::spawn(app.0.halt.clone().run_until_cancelled_owned(app.clone().tend_runs()));
        Ok(app)
    }

    async fn keep_up(self, mut gates: watch::Receiver<Gate>) {
        let keys_of = |gate: &Gate| gate.secrets().fingerprint(gate.project().config.server.secrets().iter());
        let (mut known, mut keys) = (Vec::<Error>::new(), keys_of(&self.gate()));
        loop {
            let reloaded = tokio::select! {
                Ok(()) = gates.changed() => Some(gates.borrow_and_update().clone()),
                () = tokio::time::sleep(TICK) => None,
            };
            let (old, is_new) = (self.version(), reloaded.is_some());
            let gate = reloaded.unwrap_or_else(|| old.host.gate().clone());
            // A host knows which values to redact.
            let has_new_keys = std::mem::replace(&mut keys, keys_of(&gate)) != keys;
            let report = |what: &str, error: &Error| tracing::error!("{what}: {}", harmless(&error.to_string()));
            let new = (is_new || has_new_keys).then(|| host_of(gate, &self.0.options));
            let new =
                new.and_then(|host| host.inspect_err(|error| report("the previous config stays in force", error)).ok());
            let host = new.unwrap_or_else(|| old.host.clone());
            // Keys are read each time, so that one in a file is changed or revoked with that file.
            let (auth, problems) = Auth::new(host.gate(), self.0.options.token.as_deref(), Some(&old.auth));
            problems.iter().filter(|error| !known.contains(error)).for_each(|error| report("a key is off", error));
            known = problems;
            *self.0.version.write() = Arc::new(Version { host, auth });
            if is_new {
                self.0.gates.send_replace(self.gate());
            }
            self.0.usage.sweep();
        }
    }

    async fn tend_runs(self) {
        loop {
            tokio::time::sleep(TICK).await;
            self.stop_wished().await;
            self.resume_answered().await;
        }
    }

    pub(super) fn version(&self) -> Arc<Version> {
        self.0.version.read().clone()
    }

    /// The tools and agents in force. Make calls through it, so that hooks and guardrails hold.
    pub fn host(&self) -> Host {
        self.0.version.read().host.clone()
    }

    /// The gate in force.
    pub fn gate(&self) -> Gate {
        self.0.version.read().host.gate().clone()
    }

    /// Hears of each new gate.
    pub fn gates(&self) -> watch::Receiver<Gate> {
        self.0.gates.subscribe()
    }

    pub(crate) fn mcp(&self) -> &Hub {
        &self.0.mcp
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.0.options.address
    }

    pub(super) fn says_yes(&self) -> bool {
        self.0.options.yes
    }

    /// Where the sender of these headers reaches the server, with no `/` at the end.
    pub fn base_url(&self, headers: &HeaderMap) -> String {
        match (&self.gate().project().config.server.url, headers.get(HOST).and_then(|host| host.to_str().ok())) {
            (Some(url), _) => url.to_string(),
            (None, Some(host)) => format!("http://{host}"),
            (None, None) => format!("http://{}", self.address()),
        }
    }

    /// Cancelled when the drain begins. A stream that never ends by itself should end then.
    pub fn stopping(&self) -> &CancellationToken {
        &self.0.options.stop
    }

    /// A place among the caller's direct tool calls, to be held until the call ends.
    pub fn admit_call(&self, caller: &Caller) -> ApiResult<Permit> {
        self.0.usage.call(caller, &self.gate().project().config.server.limits)
    }

    /// Lets a call go on without its client. A drain waits for it as for any other.
    pub(crate) fn detach(&self, call: impl Future<Output: Send> + Send + 'static) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.0.work.spawn_on(self.0.halt.clone().run_until_cancelled_owned(call), &runtime);
        }
    }

    /// The runs that this process is driving.
    pub fn active_runs(&self) -> usize {
        self.0.usage.runs.get() as usize
    }

    /// The open connections of callers.
    pub fn connections(&self) -> usize {
        self.0.usage.connections.get() as usize
    }

    /// How many requests were refused before they reached a route, by status.
    pub fn refused(&self) -> BTreeMap<u16, u64> {
        self.0.refused.lock().clone()
    }

    pub(super) fn count_refusal(&self, status: StatusCode) {
        *self.0.refused.lock().entry(status.as_u16()).or_default() += 1;
    }
}
