//! Drives the real binary with real components, real SQLite and real servers on loopback.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a panic is how a test fails")]

mod agent;
mod audit;
mod authoring;
mod bundled;
mod calls;
mod cells;
mod commands;
mod compiling;
mod config;
mod confirm;
mod files;
mod keys;
#[cfg(feature = "counterparts")]
mod languages;
mod mcp;
mod prebuilt;
mod reload;
mod requests;
mod stored;
mod support;
mod values;
mod wassette;
