//! Serves a gate's tools to other programs.

pub mod http;
pub mod mcp;
