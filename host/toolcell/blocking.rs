//! The same API, for code that is not async.
//!
//! The work runs on a runtime of toolcell's own. Calling in from another runtime does not panic, but it
//! holds up the calling thread like any blocking call.

use std::sync::{Arc, LazyLock};

use tokio::runtime::{Builder, Handle, Runtime};

use crate::{Call, Event, Member, Outcome, Output, Report, Result, Task, ToolInfo, Value};

#[expect(clippy::expect_used, reason = "nothing can be done without threads")]
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().thread_name("toolcell").enable_all().build().expect("cannot start threads")
});

/// Waits for any future of the async API.
pub fn block_on<T: Send>(work: impl Future<Output = T> + Send) -> T {
    let wait = || RUNTIME.block_on(work);
    if Handle::try_current().is_err() {
        return wait();
    }
    // A runtime refuses to block one of another's threads.
    std::thread::scope(|scope| scope.spawn(wait).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// A blocking [`crate::Toolcell`], from [`Builder::open_blocking`](crate::Builder::open_blocking).
#[derive(Clone)]
pub struct Toolcell(crate::Toolcell);

impl From<crate::Toolcell> for Toolcell {
    fn from(cell: crate::Toolcell) -> Self {
        Self(cell)
    }
}

impl Toolcell {
    /// See [`crate::Toolcell::tools`].
    pub fn tools(&self) -> Result<Vec<Arc<ToolInfo>>> {
        block_on(self.0.tools())
    }

    /// See [`crate::Toolcell::call`].
    pub fn call(&self, tool: &str, arguments: Value) -> Result<Output> {
        block_on(self.0.call(tool, arguments))
    }

    /// See [`crate::Toolcell::call_with`].
    pub fn call_with(&self, call: Call) -> Outcome {
        block_on(self.0.call_with(call))
    }

    /// See [`crate::Toolcell::agent`].
    pub fn agent(&self) -> Result<Agent> {
        self.0.agent().map(Agent)
    }

    /// See [`crate::Toolcell::named_agent`].
    pub fn named_agent(&self, name: &str) -> Result<Agent> {
        self.0.named_agent(name).map(Agent)
    }

    /// See [`crate::Toolcell::team`].
    pub fn team(&self, root: Member) -> Result<Agent> {
        self.0.team(root).map(Agent)
    }

    /// The rest of the API, whose futures [`block_on`] waits for.
    pub fn as_async(&self) -> &crate::Toolcell {
        &self.0
    }
}

/// A blocking [`crate::Agent`].
#[derive(Clone)]
#[must_use]
pub struct Agent(crate::Agent);

impl From<crate::Agent> for Agent {
    fn from(agent: crate::Agent) -> Self {
        Self(agent)
    }
}

impl Agent {
    /// See [`crate::Agent::with`].
    pub fn with(self, change: impl FnOnce(Member) -> Member) -> Self {
        Self(self.0.with(change))
    }

    /// See [`crate::Agent::dry_run`].
    pub fn dry_run(self) -> Self {
        Self(self.0.dry_run())
    }

    /// See [`crate::Agent::ask`].
    pub fn ask(&self, task: impl Into<Task>) -> Result<String> {
        block_on(self.0.ask(task.into()))
    }

    /// See [`crate::Agent::run`].
    pub fn run(&self, task: impl Into<Task>) -> Result<Report> {
        block_on(self.0.run(task.into()))
    }

    /// See [`crate::Agent::resume`].
    pub fn resume(&self, run_id: &str) -> Result<Report> {
        block_on(self.0.resume(run_id))
    }

    /// See [`crate::Agent::stream`].
    pub fn stream<T: Into<Task>>(&self, task: T) -> impl Iterator<Item = Result<Event>> + use<T> {
        let mut events = self.0.stream(task);
        std::iter::from_fn(move || block_on(events.next()))
    }
}
