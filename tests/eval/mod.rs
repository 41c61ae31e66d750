//! Scoring agents.
