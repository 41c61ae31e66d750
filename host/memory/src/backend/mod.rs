//! The little that memories need from wherever they are kept.

mod in_memory;
pub(crate) mod stored;

use std::any::Any;
use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
pub use in_memory::InMemory;
use toolcell_core::Result;
use toolcell_store::audit::Entry;
pub use toolcell_store::memories::Select;

use crate::{Owner, Version};

/// A lock, held until it is dropped.
pub type Guard = Box<dyn Any + Send + Sync>;

/// Keeps each owner's versions, and named bytes that are derived from them. It needs to understand neither.
///
/// [`Store`](toolcell_store::Store) and [`InMemory`] are backends; the second is a short example of one.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Waits until nobody else holds the owner's lock of this name.
    async fn lock(&self, owner: &Owner, name: &str) -> Result<Guard>;

    /// Reads versions, oldest first.
    async fn versions(&self, owner: &Owner, select: Select<'_>) -> Result<Vec<Version>>;

    /// Adds versions to the end of the history, all or none. `record` describes them without their text, for an audit
    /// trail. With an `erasure`, that happens in the same step.
    async fn append(
        &self,
        owner: &Owner,
        versions: Vec<Version>,
        record: Entry,
        erasure: Option<Erasure>,
    ) -> Result<()>;

    /// Those of the named pieces that are kept. A backend may lose any, at the cost of their being made again.
    async fn derived(&self, owner: &Owner, names: &[String]) -> Result<HashMap<String, Vec<u8>>>;

    /// Deletes the pieces whose names start with any of `discard`, and then keeps `pieces`. Names are ASCII.
    async fn derive(&self, owner: &Owner, discard: &[String], pieces: Vec<(String, Vec<u8>)>) -> Result<()>;
}

/// What a purge must leave no trace of.
#[derive(Clone, Debug, Default)]
pub struct Erasure {
    /// Every version of these loses its `item` and its `salt`.
    pub ids: Vec<String>,
    /// The derived pieces whose names start with any of these are deleted.
    pub discard: Vec<String>,
    /// What the items said, for finding copies.
    pub texts: Vec<String>,
    /// Their keys, tags, metadata and parts, which are too common to find copies by.
    pub labels: Vec<String>,
    /// The calls that wrote them.
    pub calls: HashSet<String>,
}
