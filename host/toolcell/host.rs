//! A project's tools, and the way to its agents.

use std::path::PathBuf;
use std::sync::Arc;

use crate::agent::Controls;
use crate::{
    Agent, Approver, Builder, Call, Gate, Host, Member, Outcome, Output, Overrides, Result, ToolInfo, Toolbox, Value,
};

/// A set of sandboxed tools, and the agents that use them. Clones share everything.
#[derive(Clone)]
pub struct Toolcell {
    pub(crate) host: Host,
    pub(crate) approver: Option<Arc<dyn Approver>>,
}

impl Toolcell {
    /// Starts with no config and no tools.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Starts from a `toolcell.toml`, with its lock and its `.env`. It is trusted as given, as with `--config`.
    pub fn from_file(file: impl Into<PathBuf>) -> Builder {
        let mut builder = Builder::default();
        builder.file = Some(file.into());
        builder
    }

    /// The tools that policy allows.
    pub async fn tools(&self) -> Result<Vec<Arc<ToolInfo>>> {
        self.host.tools().await
    }

    /// Calls a tool.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Output> {
        self.call_with(Call::new(tool, arguments)).await.result
    }

    /// Makes a call with a key, as a dry run or for another caller, and also gives its id, effects and denials.
    pub async fn call_with(&self, mut call: Call) -> Outcome {
        call.approver = call.approver.or_else(|| self.approver.clone());
        self.host.call(call).await
    }

    /// The config's `[agent]`.
    pub fn agent(&self) -> Result<Agent> {
        self.agent_with(&Overrides::default())
    }

    /// The config's `[agents.NAME]`.
    pub fn named_agent(&self, name: &str) -> Result<Agent> {
        self.agent_with(&Overrides { agent: Some(name.into()), ..Overrides::default() })
    }

    /// An agent of the config, with what the command line's flags would change.
    pub fn agent_with(&self, overrides: &Overrides) -> Result<Agent> {
        self.host.agent_with(overrides, Call::LOCAL, None).map(|agent| self.controlled(agent))
    }

    /// An agent, or a tree of them, that was built in Rust. The hooks and guardrails of `[agent]` still hold.
    pub fn team(&self, root: Member) -> Result<Agent> {
        self.host.agent_of(root, Call::LOCAL, None).map(|agent| self.controlled(agent))
    }

    fn controlled(&self, inner: crate::agent::Agent) -> Agent {
        Agent { inner, controls: Controls { approver: self.approver.clone(), ..Controls::default() } }
    }

    /// The memories of the machine's own user in this project.
    pub fn memories(&self) -> Result<crate::memory::Memories> {
        self.gate().memories(Call::LOCAL)
    }

    /// For undo, waiting questions, doubt and the record.
    pub fn gate(&self) -> &Gate {
        self.host.gate()
    }

    /// For other callers' agents, stored runs and evals.
    pub fn host(&self) -> &Host {
        &self.host
    }
}
