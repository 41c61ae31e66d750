//! The one pipeline that every call passes through, whoever makes it:
//!
//! find tool → policy → validate arguments → key → confirm → cache, rate limit → run in a cell →
//! confirm and commit staged files → record.
#![warn(missing_docs)]

mod builtin;
mod caller;
mod catalog;
mod ceiling;
mod commit;
mod confirm;
mod damage;
mod data;
mod dotenv;
mod edit;
mod explain;
mod flight;
mod home;
mod keepsakes;
mod lookup;
mod memory;
mod operator;
mod pipeline;
mod project;
mod provider;
mod reach;
mod reload;
mod remote;
mod remote_agent;
mod requests;
mod restraint;
mod storage;
mod undo;
mod workers;

use std::sync::Arc;

use async_trait::async_trait;
pub use builtin::source_of;
pub use caller::{Answerer, Caller};
pub use commit::recover;
pub use explain::{Decision, Explanation, Finding};
pub use home::Home;
pub use operator::{Collected, Resolution};
pub use project::Project;
pub use reach::{Grants, Reach};
pub use remote::{Change, Review};
pub use remote_agent::Passage;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use toolcell_core::ceiling::Ceilings;
use toolcell_core::text::harmless;
use toolcell_core::trace::{Ending, Span, Work};
use toolcell_core::{Call, Code, Error, Outcome, Result, ToolInfo, Toolbox};
use toolcell_effects::http::Network;
use toolcell_effects::secrets::Secrets;
pub use toolcell_remote::mcp::Definition;
pub use toolcell_sandbox::{Compiler, Component, Kind, Progress, Sandbox, Source, compile_for_parent};
use toolcell_store::Store;
pub use undo::Undone;

/// A project's tools, and the only way to call them. Clones share everything.
#[derive(Clone)]
pub struct Gate(Arc<Shared>);

struct Shared {
    project: Project,
    home: Home,
    store: Store,
    sandbox: Sandbox,
    secrets: Secrets,
    network: Network,
    embedder: memory::LazyEmbedder,
    sections: catalog::Sections,
    databases: data::Databases,
    /// Those that the sections are granted under, and the gate that stands in for this one once they have changed.
    ceilings: Ceilings,
    successor: parking_lot::Mutex<Option<Gate>>,
    /// Each call holds some until it is on the record.
    room: Arc<Semaphore>,
}

impl Gate {
    /// Finishes or reverts any commit that a crash cut short. Components load when first needed.
    ///
    /// `store` is the state folder's. One that the config names takes its place.
    pub async fn open(mut project: Project, home: Home, store: Store, compiler: Compiler) -> Result<Self> {
        let store = project.attach(&home, store).await?;
        let (sandbox, network) = (home.sandbox(compiler)?, Network::new(project.env()));
        let gate = Self::from_parts(project, home, store, sandbox, network)?;
        gate.recover_or_warn().await;
        Ok(gate)
    }

    /// A gate on a new store, with cells and a network that the caller provides, as a tool's tests do.
    pub fn from_parts(project: Project, home: Home, store: Store, sandbox: Sandbox, network: Network) -> Result<Self> {
        let sections = catalog::Sections::new(&project)?;
        Self::assemble(project, home, store, sandbox, network, sections, Self::room())
    }

    fn assemble(
        project: Project,
        home: Home,
        store: Store,
        sandbox: Sandbox,
        network: Network,
        sections: catalog::Sections,
        room: Arc<Semaphore>,
    ) -> Result<Self> {
        let (secrets, databases) = (home.secrets(&project), Default::default());
        let (ceilings, successor) = (Ceilings::current()?, None.into());
        Ok(Self(Arc::new(Shared {
            embedder: Default::default(),
            project,
            home,
            store,
            sandbox,
            secrets,
            network,
            sections,
            databases,
            ceilings,
            successor,
            room,
        })))
    }

    /// Another gate, with which this one shares its cells and its room for calls.
    fn with(&self, mut project: Project, network: Network, sections: catalog::Sections) -> Result<Self> {
        project.stay_with(self.project())?;
        let Shared { home, store, sandbox, room, .. } = &*self.0;
        Self::assemble(project, home.clone(), store.clone(), sandbox.clone(), network, sections, room.clone())
    }

    fn room() -> Arc<Semaphore> {
        Arc::new(Semaphore::new(pipeline::ROOM as usize))
    }

    /// Reading is still safe after a failure. The next commit meets the same error, and stops.
    async fn recover_or_warn(&self) {
        if let Err(error) = self.recover().await {
            tracing::warn!("{}", harmless(&error.to_string()));
        }
    }

    /// Waits until every call that has begun is on the record.
    pub async fn idle(&self) {
        let _ = self.0.room.acquire_many(pipeline::ROOM).await;
    }

    /// The project, as it was when the gate opened.
    pub fn project(&self) -> &Project {
        &self.0.project
    }

    /// The store that holds its record.
    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// The project's secrets.
    pub fn secrets(&self) -> &Secrets {
        &self.0.secrets
    }
}

#[async_trait]
impl Toolbox for Gate {
    async fn tools(&self) -> Result<Vec<Arc<ToolInfo>>> {
        self.tools_for(None).await
    }

    async fn refuse(&self, call: Call, error: Error) -> Outcome {
        self.call(Call { restraint: Some(Box::new(toolcell_core::Restraint::Refuse(error))), ..call }).await
    }

    async fn call(&self, mut call: Call) -> Outcome {
        let (cancel, stop) = (call.cancel.take(), CancellationToken::new());
        // The call goes on without this future if need be, so that it always reaches the record.
        let _stop_when_dropped = stop.drop_guard_ref();
        let mut work = std::pin::pin!(async {
            let span = Span::begin(Work::Tool { name: &call.tool });
            let done = span.over(std::pin::pin!(workers::run(pipeline::run(self.clone(), call, stop.clone())))).await;
            let outcome = done.unwrap_or_else(|| {
                let error = Error::new(Code::Trap, "the call failed inside toolcell").hint("please report this");
                Outcome::new(toolcell_store::new_id(), Err(error))
            });
            span.end(|| Ending::of_call(&outcome));
            outcome
        });
        if let Some(cancel) = cancel {
            tokio::select! {
                biased;
                () = cancel => stop.cancel(),
                outcome = &mut work => return outcome,
            }
        }
        work.await
    }
}
