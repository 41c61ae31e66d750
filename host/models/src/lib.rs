//! Model providers behind one trait, and a client that retries and falls back.
//!
//! [`Providers`] turns names such as `anthropic/claude-sonnet-5-6` into [`Model`]s, and a [`Client`]
//! calls a chain of them. `examples/ask.rs` is a whole program.
#![warn(missing_docs)]
#![allow(clippy::result_large_err, reason = "a failure happens once per network round trip at most")]

mod adapters;
mod attachment;
mod catalogue;
mod ceiling;
mod classify;
mod client;
mod draft;
mod endpoint;
mod failure;
#[doc(hidden)]
pub mod fuzzing;
mod info;
mod mask;
mod message;
mod model;
mod output;
mod prompted;
mod providers;
mod remote;
mod request;
mod salvage;
mod schema;
mod sse;
#[cfg(test)]
mod tests;
mod tools;
mod usage;
mod wire;

pub use attachment::{MAX_ATTACHMENT, attachment};
pub use catalogue::CATALOGUE_NOTICE;
pub use client::{Client, Event, Listener, Reply, Structured};
pub use failure::{Failure, Reason};
pub use info::{Abilities, ModelInfo, Pricing, Tier};
pub use message::{Arguments, Block, Extra, Message, Origin, ToolCall, ToolResult, Turn};
pub use model::{Attempt, Completion, Delta, Embeddings, Model, Patience, Stop};
pub use output::OutputSchema;
pub use providers::{ProviderStatus, Providers};
pub use request::{Request, Settings, ToolChoice};
pub use toolcell_core::config::provider::{Api, Effort, Price};
pub use tools::Tools;
pub use usage::{Spend, Usage};
