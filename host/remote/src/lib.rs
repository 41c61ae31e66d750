//! Clients for tools and agents that run elsewhere.

pub mod a2a;
pub mod mcp;
