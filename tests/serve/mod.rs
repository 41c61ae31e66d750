//! The HTTP API and its callers.
