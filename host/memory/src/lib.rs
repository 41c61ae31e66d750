//! Memories and triples that can be rolled back.
//!
//! An owner's history is one list of [`Version`]s that only grows. The state at any time is the last version of each id
//! up to then, so recall as of a time, a diff, a rollback and an undo are all readings of that list. [`Memories`] holds
//! the logic, above a [`Backend`] that only stores the list and some data that is derived from it.

#![deny(missing_docs)]

mod backend;
mod embed;
mod health;
mod history;
mod index;
mod input;
mod item;
mod memories;
mod purge;
mod recall;
mod session;
#[cfg(test)]
mod tests;
mod transfer;
mod twins;
mod write;

pub use backend::{Backend, Erasure, Guard, InMemory, InRedis, Indexed, Select, VectorIndex};
pub use embed::{Embedder, LocalModel, embedder};
pub use health::{Drift, Health, Miss};
pub use history::{Changed, Difference, Point, Timeline};
pub use input::{Fact, MAX_SHOWN, MAX_TEXT, Note, Pattern, Query};
pub use item::{Baseline, Item, Memory, Operation, Triple, Version};
pub use memories::Memories;
pub use recall::Hit;
pub use session::{Grant, Session};
pub use toolcell_store::runs::Owner;
pub use twins::{DEFAULT_SIMILARITY, Merge};
pub use write::{Draft, Prepared};
