//! Serves a gate's tools to other programs.

pub mod mcp;
