//! The store as a backend: each change is on the audit chain, in the same transaction.

use std::collections::HashMap;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use toolcell_core::{Error, Result};
use toolcell_store::audit::Entry;
use toolcell_store::memories::{self, VersionRow};
use toolcell_store::traces::Marks;
use toolcell_store::{Durability, Statement, Store};

use super::{Backend, Erasure, Guard, Select};
use crate::{Item, Owner, Version};

#[derive(Serialize, Deserialize)]
struct Body {
    salt: String,
    item: Item,
}

fn damaged(cause: serde_json::Error) -> Error {
    Error::storage("read a memory", cause).hint("upgrade toolcell, or restore the state folder from a backup")
}

pub fn statements(owner: &Owner, versions: Vec<Version>) -> Result<Vec<Statement>> {
    let row = |Version { seq, id, previous, time, change, run, operation, namespace, item, salt }| {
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
    };
    Ok(memories::append(owner, versions.into_iter().map(row).collect::<Result<_>>()?))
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

    async fn versions(&self, owner: &Owner, select: Select<'_>) -> Result<Vec<Version>> {
        self.memory_versions(owner, select).await?.into_iter().map(|row| version(row).map_err(damaged)).collect()
    }

    async fn append(
        &self,
        owner: &Owner,
        versions: Vec<Version>,
        record: Entry,
        erasure: Option<Erasure>,
    ) -> Result<()> {
        let mut along = statements(owner, versions)?;
        let Some(Erasure { ids, discard, texts, labels, calls }) = erasure else {
            return self.record(record, None, along, Durability::Process).await;
        };
        along.extend(ids.iter().map(|id| memories::erase(owner, id)));
        along.extend(discard.iter().map(|prefix| memories::discard(owner, prefix)));
        along.extend(self.erase_traces(owner, &Marks::new(ids, &texts, &labels, calls)).await?);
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
}
