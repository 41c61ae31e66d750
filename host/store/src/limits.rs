//! Rate limits and the result cache, shared by every process on the store, or on its Redis.

use std::time::Duration;

use toolcell_core::config::Rate;
use toolcell_core::{Digest, Result};

use crate::audit::Entry;
use crate::database::sql;
use crate::keys::Success;
use crate::{Statement, Store, json, millis, now};

pub const OUTDATE: &str = "DELETE FROM cached_results WHERE project = $1";

impl Store {
    /// Counts one use of `name`, unless that would pass `rate` in any window: then it says how long to wait.
    pub async fn take_rate(&self, name: &str, rate: Rate) -> Result<Option<Duration>> {
        if let Some(redis) = self.redis() {
            return Box::pin(redis.take_rate(name, rate)).await;
        }
        let (name, window) = (Digest::of(name), millis(rate.per.0));
        loop {
            let select = sql!(
                "SELECT last, (SELECT time FROM rate_hits WHERE name = $1 AND seq = last + 1 - $2)
                 FROM (SELECT COALESCE(MAX(seq), 0) AS last FROM rate_hits WHERE name = $1) AS hits",
                name,
                rate.count
            );
            let row = self.query_one(select).await?;
            let last = row.as_ref().map_or(Ok(0), |row| row.int(0))?;
            let wait = row.and_then(|row| row.int(1).ok()).map_or(0, |oldest| oldest + window - now());
            if wait > 0 {
                return Ok(Some(Duration::from_millis(wait.min(window).unsigned_abs())));
            }
            let batch = vec![
                sql!("INSERT INTO rate_hits VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", name, last + 1, now()).guard(),
                // One spare row stays, so that a racing process still collides with the place it read.
                sql!(
                    "DELETE FROM rate_hits WHERE name = $1 AND seq < $2 AND time < $3",
                    name,
                    last - i64::from(rate.count),
                    now() - window
                ),
            ];
            if self.apply(batch).await? {
                return Ok(None);
            }
        }
    }

    /// The result under `id`, unless it has expired.
    pub async fn cached(&self, id: Digest) -> Result<Option<Success>> {
        if let Some(redis) = self.redis() {
            return Ok(Box::pin(redis.cached(id)).await);
        }
        let select = sql!("SELECT result FROM cached_results WHERE id = $1 AND expires > $2", id, now());
        self.query_one(select).await?.map(|row| row.json(0)).transpose()
    }

    /// Notes that the call is about to read. An effect from now on keeps its result out of the cache.
    pub async fn begin_caching(&self, project: &str, call_id: &str) -> Result<()> {
        const DAY: i64 = 24 * 3600 * 1000;
        if let Some(redis) = self.redis() {
            Box::pin(redis.begin_caching(call_id)).await;
            return Ok(());
        }
        let mark =
            sql!("INSERT INTO cached_results VALUES ($1, $2, '', $3)", Digest::of(call_id), project, now() + DAY);
        self.apply(vec![sql!("DELETE FROM cached_results WHERE expires <= $1", now()), mark]).await.map(drop)
    }

    /// Keeps a read's result for `lifetime`.
    pub async fn cache(&self, call: &Entry, id: Digest, result: &Success, lifetime: Duration) -> Result<()> {
        if let Some(redis) = self.redis() {
            return Box::pin(redis.cache(&call.call_id, id, result, lifetime)).await;
        }
        // The mark itself becomes the result, so an effect that deletes it at this very moment deletes the result.
        let fill = sql!(
            "UPDATE cached_results SET id = $2, result = $3, expires = $4 WHERE id = $1",
            Digest::of(&call.call_id),
            id,
            json(result)?,
            now() + millis(lifetime)
        );
        let mut batch = self.in_turn(&id.to_string());
        batch.extend([sql!("DELETE FROM cached_results WHERE id = $1", id), fill.guard()]);
        self.apply(batch).await.map(drop)
    }

    /// Empties a project's cache, since an effect may have changed what its tools would read.
    pub fn outdate_cache(project: &str) -> Statement {
        Statement { sql: OUTDATE, ..sql!("", project) }
    }
}
