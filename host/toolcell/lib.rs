//! Lets AI agents use tools nobody has vetted: every call runs in a fresh WebAssembly sandbox.
//!
//! An agent with a sandboxed tool that may read one folder:
//!
//! ```no_run
//! use toolcell::{Tool, Toolcell};
//!
//! fn main() -> toolcell::Result<()> {
//!     toolcell::cap_compiles();
//!     let cell = Toolcell::builder()
//!         .tool("fs", Tool::new("builtin:fs").read("docs"))
//!         .model("anthropic/claude-sonnet-5-6")
//!         .open_blocking()?;
//!     println!("{}", cell.agent()?.ask("What do the docs say about keys?")?);
//!     Ok(())
//! }
//! ```
//!
//! The tools work with no agent, and what is not granted stays out of reach:
//!
//! ```
//! use toolcell::{Tool, Toolcell, json};
//!
//! # let temp = tempfile::tempdir().unwrap();
//! # let (folder, state) = (temp.path().join("project"), temp.path().join("state"));
//! # std::fs::create_dir_all(folder.join("docs")).unwrap();
//! # std::fs::write(folder.join("docs/a.txt"), "hello").unwrap();
//! # std::fs::write(folder.join("private.txt"), "no").unwrap();
//! # toolcell::blocking::block_on(async {
//! let fs = Tool::new("builtin:fs").read("docs");
//! let cell = Toolcell::builder().folder(folder).home(state).tool("fs", fs).open().await?;
//! assert!(cell.call("fs_read", json!({"path": "docs/a.txt"})).await?.text().contains("hello"));
//! assert!(cell.call("fs_read", json!({"path": "private.txt"})).await.is_err());
//! # Ok::<(), toolcell::Error>(()) }).unwrap();
//! ```
//!
//! | For | See |
//! |---|---|
//! | A `toolcell.toml` | [`Toolcell::from_file`] |
//! | Confirmation | [`Builder::confirm`] |
//! | A run's events | [`Agent::stream`] |
//! | Teams, planners, hooks, guardrails and context | [`Toolcell::team`], [`Agent::with`] and [`agent`] |
//! | Code that is not async | [`blocking`] |
//! | Components from strangers | [`cap_compiles`] |
//!
//! Every call goes through a [`Gate`], as on the command line, and nothing here lifts the machine's ceiling.

#![deny(missing_docs)]

pub mod blocking;
mod builder;
mod compiling;
mod events;
mod host;
mod runner;
mod tool;

pub use async_trait::async_trait;
pub use serde_json::{Value, json};
pub use toolcell_agent::{Member, Report, Task};
pub use toolcell_core::ceiling::add as add_ceiling;
pub use toolcell_core::config::agent::AgentConfig;
pub use toolcell_core::config::memory::AgentMemory;
pub use toolcell_core::text::harmless;
pub use toolcell_core::{
    Action, Answer, Approver, Call, Code, Denial, Effect, Error, Identity, Level, Notice, Observer, Outcome, Output,
    Part, Question, Result, Subject, ToolInfo, Toolbox,
};
pub use toolcell_gate::{Answerer, Caller, Compiler, Gate, Home, Project};
pub use toolcell_runtime::{Examples, Host, Overrides, Remembering};
pub use {toolcell_agent as agent, toolcell_eval as eval, toolcell_memory as memory, toolcell_models as models};

pub use self::builder::Builder;
pub use self::compiling::cap_compiles;
pub use self::events::{Event, Events};
pub use self::host::Toolcell;
pub use self::runner::Agent;
pub use self::tool::Tool;

/// The manual's Rust is compiled with the doctests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
#[doc = include_str!("../../docs/composition.md")]
#[doc = include_str!("../../docs/planners.md")]
struct Manual;
