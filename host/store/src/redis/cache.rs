//! The caches of results and replies. Whatever goes wrong with Redis is a miss.
//!
//! An effect must outdate the results even while Redis is away. So its transaction leaves a *debt* in the store, which
//! is deleted once Redis has been emptied, and no result is read while there is one.

use std::time::Duration;

use serde::de::DeserializeOwned;
use toolcell_core::{Digest, Result};

use super::client::{command, script};
use super::{Redis, lifetime};
use crate::database::sql;
use crate::keys::Success;
use crate::{Row, Statement, json, millis, new_id, now, random};

pub const RESULTS: &str = "results";
pub const REPLIES: &str = "replies";
const DAY: Duration = Duration::from_secs(24 * 3600);

/// What stands for the project in its debts, which outdating must not delete.
fn debtor(project: &str) -> String {
    format!("\u{1}redis {project}")
}

/// Debts take one of 256 rows: few enough to pile up harmlessly, and enough that replicas seldom wait for each other.
pub fn debt(project: &str) -> Statement {
    sql!(
        "INSERT INTO cached_results VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET result = $3",
        Digest::of_parts(&[project.as_bytes(), &random::<1>()]),
        debtor(project),
        new_id(),
        i64::MAX
    )
}

impl Redis {
    /// Empties the results if the store has a debt.
    pub(super) async fn settle(&self) -> Result<()> {
        let select =
            sql!("SELECT id, result FROM cached_results WHERE project = $1 ORDER BY id", debtor(&self.project));
        let debts = self.store.query(select).await?;
        if debts.is_empty() {
            return Ok(());
        }
        self.clear(&[RESULTS]).await?;
        // One that a later effect has renewed stays.
        let paid =
            |Row(params)| Statement { params, ..sql!("DELETE FROM cached_results WHERE id = $1 AND result = $2") };
        self.store.apply(debts.into_iter().map(paid).collect()).await.map(drop)
    }

    pub(crate) async fn cached(&self, id: Digest) -> Option<Success> {
        self.settle().await.ok()?;
        self.get(RESULTS, &id.0).await
    }

    /// Leaves a mark among the results, which an effect deletes with them.
    pub(crate) async fn begin_caching(&self, call_id: &str) {
        self.put(RESULTS, call_id.as_bytes(), "", DAY, "").await;
    }

    pub(crate) async fn cache(&self, call_id: &str, id: Digest, result: &Success, span: Duration) -> Result<()> {
        self.put(RESULTS, &id.0, &json(result)?, span, call_id).await;
        Ok(())
    }

    pub(crate) async fn cached_reply<T: DeserializeOwned>(&self, request: Digest, span: Duration) -> Option<T> {
        let (time, event): (i64, T) = self.get(REPLIES, &request.0).await?;
        (time > now() - millis(span)).then_some(event)
    }

    pub(super) async fn share_reply(&self, request: Vec<u8>) -> Result<()> {
        let select = sql!(
            "SELECT time, event FROM cached_replies JOIN run_events USING (run, seq) WHERE request = $1",
            request.clone()
        );
        if let Some(row) = self.store.query_one(select).await? {
            self.put(REPLIES, &request, &format!("[{},{}]", row.int(0)?, row.text(1)?), DAY, "").await;
        }
        Ok(())
    }

    /// A cache is a hash of its values and a sorted set of their expiries, so that one step deletes all of it.
    fn keys(&self, cache: &str) -> [String; 2] {
        [self.key(cache), self.key(&format!("{cache}:expiry"))]
    }

    pub(super) async fn clear(&self, caches: &[&str]) -> Result<()> {
        self.client.ask(command("UNLINK", Vec::from_iter(caches.iter().flat_map(|cache| self.keys(cache))))).await
    }

    async fn get<T: DeserializeOwned>(&self, cache: &str, id: &[u8]) -> Option<T> {
        let get = script(include_str!("scripts/cached.lua"), &self.keys(cache), id);
        serde_json::from_str(&self.client.ask::<Option<String>>(get).await.ok()??).ok()
    }

    /// With a `mark`, only if that is still there.
    async fn put(&self, cache: &str, id: &[u8], value: &str, span: Duration, mark: &str) {
        let put = script(include_str!("scripts/cache.lua"), &self.keys(cache), (id, value, lifetime(span), mark));
        let _ = self.client.ask::<()>(put).await;
    }
}
