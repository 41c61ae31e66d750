//! The loop against a scripted model and scripted tools, on a real store.

#![allow(clippy::unwrap_used, reason = "tests")]

mod context;
mod limits;
mod rig;
mod sessions;
mod steps;
mod trees;
