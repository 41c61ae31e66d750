//! Agents: models that call tools, alone or in a tree, with every step journaled.
//!
//! A run is an append-only list of [`Event`]s in the store. Each agent decides its next step from the fold
//! of that list alone, so a fresh run, a resumed one and [`Run`], the view of a stored one, share one
//! code path. Tools are known only as a [`toolcell_core::Toolbox`].

#![warn(missing_docs)]

mod act;
mod admit;
mod agent;
mod background;
mod budget;
mod call;
mod child;
mod clock;
mod component;
mod context;
mod direct;
mod driver;
mod engine;
mod evaluate;
mod event;
mod guard;
mod guardrail;
mod hook;
mod journal;
mod lineage;
mod member;
mod model;
mod observe;
mod offer;
mod outline;
mod outside;
mod plan;
mod planner;
mod prompt;
mod recording;
mod remote;
mod repair;
mod report;
mod result;
mod router;
mod run;
mod session;
mod sink;
mod site;
mod state;
mod team;
mod text;
mod transcript;
mod tree;
mod verdict;

pub use agent::{Agent, Controls, Models, Redact, Task, check_name};
pub use background::{Background, Brought, Occasion};
pub use budget::check_prices;
pub use context::{Context, Draft, Limits};
pub use engine::Engine;
pub use event::{
    Charge, Earlier, Entry, Event, Link, Phase, Pruning, Record, Sees, Setup, Signal, Start, Status, ToolEnd, Verdict,
};
pub use guardrail::{Guardrail, Ruling};
pub use hook::{Hook, block};
pub use member::Member;
pub use outline::Outline;
#[doc(hidden)]
pub use planner::fuzzing;
pub use planner::{Decision, PlanStep, PlanThenExecute, Planner, ReAct, Situation};
pub use prompt::{Change, Prompt};
pub use recording::Recording;
pub use remote::{Errand, Remote};
pub use report::{CallSummary, Report};
pub use run::Run;
pub use sink::{JsonLines, Sink, Update};
pub use site::Site;
use text::fence;
pub use tokio_util::sync::CancellationToken;
pub use toolcell_core::config::agent::{Kind, Moment, Stage};
pub use toolcell_store::runs::Owner;
pub use verdict::read_verdict;
