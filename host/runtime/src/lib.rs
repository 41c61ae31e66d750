//! From a project to its agents: the one wiring that every front end uses.

#![warn(missing_docs)]

mod background;
mod direct;
mod host;
mod overrides;
mod project;
mod remote;

pub use host::Host;
pub use overrides::Overrides;
pub use project::{events_file, providers, redactor};
