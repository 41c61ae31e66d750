//! MCP over HTTP, A2A and the OpenAI routes.
