//! The store as a backend: each change is on the audit chain, in the same transaction.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use toolcell_core::{Error, Result};
use toolcell_store::audit::Entry;
use toolcell_store::memories::{self, VersionRow};
use toolcell_store::postgres::vectors::Pgvector;
use toolcell_store::traces::Marks;
use toolcell_store::{Durability, Statement, Store};

use super::{Backend, Erasure, Guard, Indexed, Select, VectorIndex};
use crate::{Item, Owner, Version};

#[derive(Serialize, Deserialize)]
struct Body {
    salt: String,
    item: Item,
}

fn damaged(cause: serde_json::Error) -> Error {
    Error::storage("read a memory", cause).hint("upgrade toolcell, or restore the state folder from a backup")
}

pub fn row(
    Version { seq, id, previous, time, change, run, operation, namespace, item, salt }: Version,
) -> Result<VersionRow> {
    Ok(VersionRow {
        seq: seq.cast_signed(),
        id,
        previous: previous.map(u64::cast_signed),
        time,
        change,
        run_id: run,
        operation: operation.to_string(),
        namespace,
        slot: item.as_ref().and_then(Item::slot),
        body: item.map(|item| serde_json::to_string(&Body { salt, item })).transpose().map_err(damaged)?,
    })
}

pub fn statements(owner: &Owner, versions: Vec<Version>) -> Result<Vec<Statement>> {
    Ok(memories::append(owner, versions.into_iter().map(row).collect::<Result<_>>()?))
}

pub fn versions(rows: Vec<VersionRow>) -> Result<Vec<Version>> {
    rows.into_iter().map(|row| version(row).map_err(damaged)).collect()
}

/// Erases the copies in the project's Redis, and gives the statements that erase those in the store.
pub async fn erase_copies(store: &Store, owner: &Owner, erasure: &Erasure) -> Result<Vec<Statement>> {
    let marks = Marks::new(erasure.ids.clone(), &erasure.texts, &erasure.labels, erasure.calls.clone());
    if let Some(redis) = store.redis() {
        redis.erase_traces(owner, &marks).await?;
    }
    store.erase_traces(owner, &marks).await
}

fn version(row: VersionRow) -> serde_json::Result<Version> {
    let body = row.body.map(|body| serde_json::from_str::<Body>(&body)).transpose()?;
    let (salt, item) = body.map(|body| (body.salt, body.item)).unzip();
    Ok(Version {
        seq: row.seq.cast_unsigned(),
        id: row.id,
        previous: row.previous.map(i64::cast_unsigned),
        time: row.time,
        change: row.change,
        run: row.run_id,
        operation: serde_json::from_value(row.operation.into())?,
        namespace: row.namespace,
        item,
        salt: salt.unwrap_or_default(),
    })
}

#[async_trait]
impl Backend for Store {
    async fn lock(&self, owner: &Owner, name: &str) -> Result<Guard> {
        Ok(Box::new(Store::lock(self, &format!("memory {name} {:?} {:?}", owner.project, owner.caller)).await?))
    }

    fn while_held(&self, guard: &Guard) -> Option<Arc<dyn Backend>> {
        Some(Arc::new(self.under(guard.downcast_ref()?)))
    }

    async fn versions(&self, owner: &Owner, select: Select<'_>) -> Result<Vec<Version>> {
        versions(self.memory_versions(owner, select).await?)
    }

    async fn append(
        &self,
        owner: &Owner,
        versions: Vec<Version>,
        record: Entry,
        erasure: Option<Erasure>,
    ) -> Result<()> {
        let mut along = statements(owner, versions)?;
        let Some(erasure) = erasure else {
            return self.record(record, None, along, Durability::Process).await;
        };
        along.extend(erasure.ids.iter().map(|id| memories::erase(owner, id)));
        along.extend(erasure.discard.iter().map(|prefix| memories::discard(owner, prefix)));
        along.extend(erase_copies(self, owner, &erasure).await?);
        self.record(record, None, along, Durability::Machine).await?;
        self.scrub().await
    }

    async fn derived(&self, owner: &Owner, names: &[String]) -> Result<HashMap<String, Vec<u8>>> {
        Ok(self.memory_derived(owner, names).await?.into_iter().collect())
    }

    async fn derive(&self, owner: &Owner, discard: &[String], pieces: Vec<(String, Vec<u8>)>) -> Result<()> {
        let discards = discard.iter().map(|prefix| memories::discard(owner, prefix));
        let keeps = pieces.into_iter().map(|(name, bytes)| memories::keep(owner, name, bytes));
        self.apply(discards.chain(keeps).collect()).await.map(drop)
    }

    async fn vector_index(&self) -> Result<Option<Box<dyn VectorIndex>>> {
        let pgvector = self.pgvector().await?.and_then(|found| found.ok());
        Ok(pgvector.map(|pgvector| Box::new(InPgvector { store: self.clone(), pgvector }) as _))
    }
}

struct InPgvector {
    store: Store,
    pgvector: Arc<Pgvector>,
}

#[async_trait]
impl VectorIndex for InPgvector {
    async fn add(
        &self,
        owner: &Owner,
        model: &str,
        pieces: Vec<(String, Vec<u8>)>,
        vectors: Vec<Indexed>,
    ) -> Result<()> {
        let keeps = pieces.into_iter().map(|(name, bytes)| memories::keep(owner, name, bytes)).collect();
        self.pgvector.add(&self.store, owner, model, keeps, vectors).await
    }

    async fn nearest(
        &self,
        owner: &Owner,
        model: &str,
        vector: &[f32],
        among: &[u64],
        count: usize,
    ) -> Result<Vec<u64>> {
        self.pgvector.nearest(&self.store, owner, model, vector, among, count).await
    }
}
