//! Redis as a backend, for memories that replicas share and that may be lost.

use std::collections::HashMap;

use async_trait::async_trait;
use toolcell_core::{Error, Result};
use toolcell_store::Store;
use toolcell_store::audit::Entry;
use toolcell_store::redis::Redis;

use super::{Backend, Erasure, Guard, Select, stored};
use crate::{Item, Owner, Version};

/// A backend in the project's Redis, which deletes a memory's text when it expires. It keeps no audit trail.
pub struct InRedis(Store);

impl InRedis {
    /// Fails unless the store has Redis beside it.
    pub fn new(store: &Store) -> Result<Self> {
        let backend = Self(store.clone());
        backend.redis()?;
        Ok(backend)
    }

    fn redis(&self) -> Result<&Redis> {
        self.0.redis().ok_or_else(|| {
            Error::config("the memory backend `redis` needs a Redis server")
                .hint("set `redis` in [store], or use `store` or `in-memory`")
        })
    }
}

#[async_trait]
impl Backend for InRedis {
    async fn lock(&self, owner: &Owner, name: &str) -> Result<Guard> {
        Ok(Box::new(self.redis()?.lock_memories(&owner.caller, name).await?))
    }

    async fn versions(&self, owner: &Owner, select: Select<'_>) -> Result<Vec<Version>> {
        stored::versions(self.redis()?.memory_versions(&owner.caller, select).await?)
    }

    async fn append(&self, owner: &Owner, versions: Vec<Version>, _: Entry, erasure: Option<Erasure>) -> Result<()> {
        // The copies go first, since the texts that find them are gone afterwards.
        if let Some(erasure) = &erasure {
            let copies = stored::erase_copies(&self.0, owner, erasure).await?;
            self.0.apply(copies).await?;
            self.0.scrub().await?;
        }
        let row = |version: Version| {
            let expires = if let Some(Item::Memory(memory)) = &version.item { memory.expires } else { None };
            Ok((stored::row(version)?, expires))
        };
        let (rows, erasure) = (versions.into_iter().map(row).collect::<Result<_>>()?, erasure.unwrap_or_default());
        self.redis()?.append_memories(&owner.caller, rows, &erasure.ids, &erasure.discard).await
    }

    async fn derived(&self, owner: &Owner, names: &[String]) -> Result<HashMap<String, Vec<u8>>> {
        Ok(self.redis()?.memory_derived(&owner.caller, names).await?.into_iter().collect())
    }

    async fn derive(&self, owner: &Owner, discard: &[String], pieces: Vec<(String, Vec<u8>)>) -> Result<()> {
        self.redis()?.derive(&owner.caller, discard, pieces).await
    }
}
