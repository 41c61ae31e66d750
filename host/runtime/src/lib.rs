//! From a project to its agents: the one wiring that every front end uses.

#![warn(missing_docs)]

mod background;
mod data;
mod direct;
mod engine;
mod host;
mod memory;
mod overrides;
mod project;
mod remote;
mod terms;
mod worker;

pub use host::Host;
pub use memory::{Examples, Remembering};
pub use overrides::Overrides;
pub use project::{events_file, providers, redactor};
pub use remote::check_remote;
pub use terms::VOUCHED;
pub use toolcell_temporal::check_build as check_engine_build;
pub use worker::Worker;
