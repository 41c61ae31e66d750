//! The little that memories need from wherever they are kept.

mod in_memory;
mod in_redis;
pub(crate) mod stored;

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
pub use in_memory::InMemory;
pub use in_redis::InRedis;
use toolcell_core::Result;
use toolcell_store::audit::Entry;
pub use toolcell_store::memories::Select;
pub use toolcell_store::postgres::vectors::Indexed;

use crate::{Owner, Version};

/// A lock, held until it is dropped.
pub type Guard = Box<dyn Any + Send + Sync>;

/// Keeps each owner's versions, and named bytes that are derived from them. It needs to understand neither.
///
/// [`Store`](toolcell_store::Store), [`InRedis`] and [`InMemory`] are backends; the last is a short example of one.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Waits until nobody else holds the owner's lock of this name.
    async fn lock(&self, owner: &Owner, name: &str) -> Result<Guard>;

    /// The backend for whoever holds `guard`, if a process that stalls can lose it. It then writes nothing more.
    fn while_held(&self, _guard: &Guard) -> Option<Arc<dyn Backend>> {
        None
    }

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

    /// The backend's own way to find near vectors. With none, they are found by sketches among the derived pieces.
    async fn vector_index(&self) -> Result<Option<Box<dyn VectorIndex>>> {
        Ok(None)
    }
}

/// Finds the candidates of a recall by meaning. They are scored afterwards, so it may be approximate.
#[async_trait]
pub trait VectorIndex: Send + Sync {
    /// Keeps the derived `pieces`, and then the vectors, all or none. A vector goes when the piece that it names does.
    async fn add(
        &self,
        owner: &Owner,
        model: &str,
        pieces: Vec<(String, Vec<u8>)>,
        vectors: Vec<Indexed>,
    ) -> Result<()>;

    /// The `count` versions nearest to `vector`, of those in `among`, which is sorted. It gives fewer only if it has no more.
    async fn nearest(
        &self,
        owner: &Owner,
        model: &str,
        vector: &[f32],
        among: &[u64],
        count: usize,
    ) -> Result<Vec<u64>>;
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
