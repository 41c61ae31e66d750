//! Lets AI agents use tools nobody has vetted: every call runs in a fresh WebAssembly sandbox.
//!
//! A [`Gate`] is the only way to call a tool, from this library as from the command line or over MCP.
//!
//! ```no_run
//! use toolcell::{Call, Compiler, Gate, Home, Project, Toolbox};
//!
//! # async fn example() -> toolcell::Result<()> {
//! let (project, home) = (Project::load("toolcell.toml".as_ref())?, Home::find()?);
//! let gate = Gate::open(project, home.clone(), home.store()?, Compiler::InProcess).await?;
//! let outcome = gate.call(Call::new("fs_read", serde_json::json!({"path": "README.md"}))).await;
//! println!("{:?}", outcome.result?.content);
//! # Ok(()) }
//! ```

pub use toolcell_core::{
    Action, Answer, Approver, Call, Code, Denial, Effect, Error, Notice, Observer, Outcome, Output, Part, Question,
    Result, Subject, ToolInfo, Toolbox,
};
pub use toolcell_gate::{Compiler, Gate, Home, Project};
pub use {toolcell_agent as agent, toolcell_models as models};
