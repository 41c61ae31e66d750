//! Drives the real binary with real components, real SQLite and real servers on loopback.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a panic is how a test fails")]

mod agent;
mod audit;
mod authoring;
mod bundled;
mod calls;
mod ceiling;
mod cells;
mod commands;
mod compiling;
mod compose;
mod config;
mod confirm;
mod console;
mod data;
mod deploy;
mod distribution;
mod engine;
mod eval;
mod faults;
mod files;
#[cfg(feature = "counterparts")]
mod fleet;
mod floods;
mod keys;
#[cfg(feature = "counterparts")]
mod languages;
mod library;
mod limits;
mod manual;
mod mcp;
mod memory;
mod prebuilt;
mod protocols;
mod reload;
mod remote;
mod requests;
mod serve;
mod stored;
#[cfg(feature = "counterparts")]
mod stores;
mod support;
mod values;
mod wassette;
