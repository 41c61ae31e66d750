//! Database connections and data agents.
