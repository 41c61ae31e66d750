//! The rows behind memories that are kept in Redis. What they mean is the business of `toolcell-memory`.
//!
//! A caller has one hash, so that the history and what is derived from it are lost together or not at all:
//!
//! | Field | Holds |
//! |---|---|
//! | `count` | How many versions there are |
//! | `vSEQ`, `tSEQ` | A version without its body, and its time |
//! | `iID`, `sSLOT` | The last version of an id, and the last to have a slot |
//! | `cID` | The versions that a change or a run made |
//! | `dNAME` | A piece of derived data |
//!
//! Each body is a key of its own, which Redis deletes when the memory expires.

use std::collections::BTreeSet;
use std::time::Duration;

use redis::{Cmd, FromRedisValue};
use tokio::sync::oneshot;
use toolcell_core::{Code, Error, Result};

use super::client::{command, script};
use super::{Redis, lifetime};
use crate::memories::{Select, VersionRow};
use crate::{json, new_id};

/// How long a lock outlives a holder that has died.
const LEASE: Duration = Duration::from_secs(10);
/// How many fields one command reads or deletes.
const PAGE: usize = 1024;

/// A lock in Redis, held until it is dropped.
pub struct Held {
    release: Option<oneshot::Sender<std::sync::mpsc::Sender<()>>>,
}

impl Drop for Held {
    /// Waits a moment for the release, since a command that is about to exit would leave the next to wait for the lease.
    fn drop(&mut self) {
        let (done, released) = std::sync::mpsc::channel();
        drop(self.release.take().map(|release| release.send(done)));
        let _ = released.recv_timeout(Duration::from_millis(250));
    }
}

impl Redis {
    /// Waits for a caller's lock of this name.
    pub async fn lock_memories(&self, caller: &str, name: &str) -> Result<Held> {
        let (key, token) = ([self.key_of("lock", &[caller, name])], new_id());
        let hold = move |span: i64| script(include_str!("scripts/lock.lua"), &key, (&token, span));
        let mut pause = Duration::from_millis(1);
        while !self.client.ask::<bool>(hold(lifetime(LEASE))).await? {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(20));
        }
        let (client, (release, mut released)) = (self.client.clone(), oneshot::channel());
        self.client.runtime.spawn(async move {
            let _done = loop {
                match tokio::time::timeout(LEASE / 4, &mut released).await {
                    Ok(done) => break done,
                    Err(_) => drop(client.ask::<()>(hold(lifetime(LEASE))).await),
                }
            };
            let _ = client.ask::<()>(hold(0)).await;
        });
        Ok(Held { release: Some(release) })
    }

    /// The caller's versions that `select` names. One that has expired has no body.
    pub async fn memory_versions(&self, caller: &str, select: Select<'_>) -> Result<Vec<VersionRow>> {
        let key = self.key_of("memories", &[caller]);
        let numbers: BTreeSet<u64> = match select {
            Select::LastAt(time) => {
                self.client.ask(script(include_str!("scripts/last_at.lua"), std::slice::from_ref(&key), time)).await?
            }
            Select::Between(start, end) => {
                let count: Option<u64> = self.client.ask(command("HGET", (&key, "count"))).await?;
                (start..end.min(count.unwrap_or(0))).collect()
            }
            Select::Numbered(numbers) => numbers.iter().copied().collect(),
            Select::LastOf(ids) => self.last(&key, 'i', ids).await?,
            Select::LastIn(slots) => self.last(&key, 's', slots).await?,
            Select::AllOf(id) => {
                self.client.ask(script(include_str!("scripts/all_of.lua"), std::slice::from_ref(&key), id)).await?
            }
            Select::MadeBy(id) => {
                let list: Option<String> = self.client.ask(command("HGET", (&key, format!("c{id}")))).await?;
                list.unwrap_or_default().split(' ').filter_map(|seq| seq.parse().ok()).collect()
            }
        };
        let numbers = Vec::from_iter(numbers);
        let mut rows = vec![];
        for numbers in numbers.chunks(PAGE) {
            let heads = command("HMGET", (&key, Vec::from_iter(numbers.iter().map(|seq| format!("v{seq}")))));
            let bodies = command("MGET", Vec::from_iter(numbers.iter().map(|seq| format!("{key}:{seq}"))));
            let mut found = self.client.ask_all::<Vec<Option<String>>>([heads, bodies]).await?.into_iter();
            for (head, body) in found.next().unwrap_or_default().into_iter().zip(found.next().unwrap_or_default()) {
                let Some(head) = head else { continue };
                rows.push(VersionRow { body, ..serde_json::from_str(&head).map_err(|_| self.client.damaged())? });
            }
        }
        Ok(rows)
    }

    /// Adds versions, each with the time at which it expires. In the same step, it empties every version of the
    /// `erased` ids and deletes the derived data whose name starts with any of `discard`.
    pub async fn append_memories(
        &self,
        caller: &str,
        rows: Vec<(VersionRow, Option<i64>)>,
        erased: &[String],
        discard: &[String],
    ) -> Result<()> {
        let Some(first) = rows.first().map(|(row, _)| row.seq) else { return Ok(()) };
        let key = self.key_of("memories", &[caller]);
        let mut emptied = vec![];
        for id in erased {
            emptied.extend(self.memory_versions(caller, Select::AllOf(id)).await?);
        }
        // What was derived from a body that has expired can no longer be told from the rest.
        let has_expired = emptied.iter().any(|row| row.body.is_none() && row.operation != "forget");
        let everything = [String::new()];
        let mut gone = self.derived_fields(&key, if has_expired { &everything } else { discard }).await?;
        let mut change = (vec![], vec![]);
        for row in emptied {
            let holder = self.fields::<Option<i64>>(&key, row.slot.iter().map(|slot| format!("s{slot}"))).await?;
            gone.extend(row.slot.iter().filter(|_| holder == [Some(row.seq)]).map(|slot| format!("s{slot}")));
            change.0.push((row.seq, json(&VersionRow { slot: None, body: None, ..row })?));
        }
        for (mut row, expires) in rows {
            let body = row.body.take();
            change.1.push((json(&row)?, body.unwrap_or_default(), expires.map(|time| time.max(1).to_string())));
        }
        let append = script(include_str!("scripts/append.lua"), &[key], (first, json(&change)?, json(&gone)?));
        match self.client.ask(append).await? {
            true => Ok(()),
            false => Err(Error::new(Code::Conflict, "the memories in Redis changed meanwhile").hint("try again")),
        }
    }

    /// Those of the named pieces of derived data that exist.
    pub async fn memory_derived(&self, caller: &str, names: &[String]) -> Result<Vec<(String, Vec<u8>)>> {
        let key = self.key_of("memories", &[caller]);
        let found: Vec<Option<Vec<u8>>> = self.fields(&key, names.iter().map(|name| format!("d{name}"))).await?;
        Ok(names.iter().zip(found).filter_map(|(name, bytes)| Some((name.clone(), bytes?))).collect())
    }

    /// Deletes the derived data whose name starts with any of `discard`, and then keeps `pieces`.
    pub async fn derive(&self, caller: &str, discard: &[String], pieces: Vec<(String, Vec<u8>)>) -> Result<()> {
        let key = self.key_of("memories", &[caller]);
        let gone = self.derived_fields(&key, discard).await?;
        let mut all: Vec<Cmd> = gone.chunks(PAGE).map(|fields| command("HDEL", (&key, fields))).collect();
        all.extend(pieces.into_iter().map(|(name, bytes)| command("HSET", (&key, format!("d{name}"), bytes))));
        self.client.ask_all::<()>(all).await.map(drop)
    }

    /// The last version of each id or slot that has one.
    async fn last(&self, key: &str, kind: char, names: &[String]) -> Result<BTreeSet<u64>> {
        let found: Vec<Option<u64>> = self.fields(key, names.iter().map(|name| format!("{kind}{name}"))).await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn derived_fields(&self, key: &str, prefixes: &[String]) -> Result<Vec<String>> {
        let mut fields: Vec<String> =
            if prefixes.is_empty() { vec![] } else { self.client.ask(command("HKEYS", key)).await? };
        let is_named = |name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
        fields.retain(|field| field.strip_prefix('d').is_some_and(is_named));
        Ok(fields)
    }

    fn fields<T: FromRedisValue>(
        &self,
        key: &str,
        fields: impl Iterator<Item = String>,
    ) -> impl Future<Output = Result<Vec<T>>> {
        self.client.ask_all(Vec::from_iter(fields.map(|field| command("HGET", (key, field)))))
    }
}
