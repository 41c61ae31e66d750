//! The agent loop: a model that calls tools, with every step journaled.
//!
//! A run is an append-only list of [`Event`]s in the store. The loop decides each step from the fold
//! of that list alone, so a fresh run, a resumed one and [`Run`], the view of a stored one, share one
//! code path. Tools are known only as a [`toolcell_core::Toolbox`].

mod act;
mod agent;
mod budget;
mod clock;
mod driver;
mod evaluate;
mod event;
mod guard;
mod journal;
mod observe;
mod plan;
mod repair;
mod report;
mod result;
mod run;
mod session;
mod sink;
mod state;
mod transcript;

pub use agent::{Agent, Controls, Redact, Task, check_name};
pub use budget::check_prices;
pub use event::{Earlier, Event, Phase, Pruning, Record, Setup, Start, Status, ToolEnd, Verdict};
pub use report::{CallSummary, Report};
pub use run::Run;
pub use sink::{JsonLines, Sink, Update};
pub use tokio_util::sync::CancellationToken;
pub use toolcell_store::runs::Owner;
