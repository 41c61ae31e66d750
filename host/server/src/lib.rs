//! Serves toolcell tools over MCP.
