//! Temporal, as far as toolcell uses it: one workflow for each run, whose one activity has a worker look at the run.
//!
//! This crate knows a run only by its number, so nothing of what a run says can reach Temporal. Without the feature
//! `sdk` it has the same items, and cannot connect.

#![warn(missing_docs)]

#[cfg(not(feature = "sdk"))]
mod absent;
#[cfg(feature = "sdk")]
mod client;
#[cfg(feature = "sdk")]
mod workflow;

#[cfg(not(feature = "sdk"))]
pub use absent::Temporal;
use async_trait::async_trait;
#[cfg(feature = "sdk")]
pub use client::Temporal;
use serde::{Deserialize, Serialize};
use toolcell_core::config::engine::EngineConfig;
use toolcell_core::{Error, Result};

/// What it takes to connect.
pub struct Settings {
    /// The project's `[engine]`.
    pub config: EngineConfig,
    /// The value of its `api_key`.
    pub api_key: Option<String>,
    /// Stands for the project and its store, within which a run's number is unique.
    pub home: String,
}

/// A signal carries nothing, and only makes a worker look at the store. So access to Temporal approves nothing.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    /// The run is due, or something that it waits for has been answered.
    GoOn,
    /// It has been cancelled.
    Cancel,
}

/// What follows once a worker has looked at a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    /// The run needs no worker any more.
    End,
    /// It is parked.
    Wait,
    /// It is still due, for any worker.
    Retry,
}

/// What a worker does.
#[async_trait]
pub trait Work: Send + Sync {
    /// Takes a run as far as it can go.
    async fn advance(&self, run: i64) -> Next;
}

/// Fails, with the command that installs one, unless this build has the SDK.
pub fn check_build() -> Result<()> {
    if cfg!(feature = "sdk") { Ok(()) } else { Err(not_built()) }
}

fn not_built() -> Error {
    Error::config("this build of toolcell has no Temporal, which `[engine]` and `toolcell worker` need")
        .hint("install one that has: `cargo install --locked --path . --features temporal`, in toolcell's source")
}
