//! Serves a gate's tools to other programs.

mod a2a;
mod agents;
mod console;
mod events;
pub mod http;
pub mod mcp;
mod narration;
mod openai;
mod questions;
pub mod telemetry;
