//! Clients for tools and agents that run elsewhere.

pub mod mcp;
