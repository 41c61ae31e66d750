//! Idempotency keys, and the results stored under them.

use serde::{Deserialize, Serialize};
use toolcell_core::{Action, Denial, Digest, Output, Result};

use crate::database::sql;
use crate::{Lock, Row, Statement, Store, json, now};

/// A successful call, as it is kept for a replay.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Success {
    /// What the tool gave.
    pub output: Output,
    /// The access that it tried and did not have.
    pub denied: Vec<Denial>,
    /// What it did.
    pub effects: Vec<Action>,
    /// Stands for the ceilings' bounds on what the tool could learn, if there were any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ceiling: Option<Box<Digest>>,
    /// The changes to memories that are to be stored with its record. A replay has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memories: Option<std::sync::Arc<serde_json::Value>>,
}

/// What is known about a key.
pub enum Seen {
    /// The key is new.
    Never,
    /// With another tool or other arguments.
    Otherwise,
    /// It failed or crashed this many times.
    Tried(u32),
    /// `result` is gone once it has been collected.
    Succeeded {
        /// The call that succeeded.
        call_id: String,
        /// `None` once it has been collected.
        result: Option<Success>,
    },
}

/// Keys belong to a project and a caller.
pub fn key_id(project: &str, caller: &str, key: &str) -> Digest {
    Digest::of_parts(&[b"key", project.as_bytes(), caller.as_bytes(), key.as_bytes()])
}

/// Marks the key as succeeded. It goes into the transaction that records the call.
pub fn succeed(key: Digest, call_id: &str, result: &Success) -> Result<Statement> {
    let result = match result.memories {
        Some(_) => json(&Success { memories: None, ..result.clone() })?,
        None => json(result)?,
    };
    Ok(sql!("UPDATE keys SET succeeded_as = $2, result = $3, time = $4 WHERE id = $1", key, call_id, result, now()))
}

impl Store {
    /// Waits until nobody, in any process, is running a call under the key.
    pub async fn lock_key(&self, key: Digest) -> Result<Lock> {
        self.lock(&format!("key {key}")).await
    }

    /// `request` is the digest of the tool and arguments that the key now comes with.
    pub async fn seen(&self, key: Digest, request: Digest) -> Result<Seen> {
        let select = sql!("SELECT request, attempts, succeeded_as, result FROM keys WHERE id = $1", key);
        let Some(row) = self.query_one(select).await? else { return Ok(Seen::Never) };
        Ok(match row.maybe(2, Row::text)? {
            _ if row.digest(0)? != request => Seen::Otherwise,
            Some(call_id) => Seen::Succeeded { call_id: call_id.into(), result: row.maybe(3, Row::json)? },
            None => Seen::Tried(row.int(1)?.try_into().unwrap_or(u32::MAX)),
        })
    }

    /// Binds the key to its request, and counts an attempt.
    pub async fn attempt(&self, project: &str, key: Digest, request: Digest, attempt: u32) -> Result<()> {
        let upsert = sql!(
            "INSERT INTO keys VALUES ($1, $2, $3, $4, NULL, NULL, $5)
             ON CONFLICT (id) DO UPDATE SET attempts = $4, time = $5",
            key,
            project,
            request,
            attempt,
            now()
        );
        self.apply(vec![upsert]).await.map(drop)
    }

    /// Deletes a project's results from before `time`. Their keys are still recognised.
    pub async fn collect_results(&self, project: &str, time: i64) -> Result<usize> {
        let update = sql!(
            "UPDATE keys SET result = NULL WHERE project = $1 AND time < $2 AND result IS NOT NULL RETURNING 1",
            project,
            time
        );
        Ok(self.query(update).await?.len())
    }
}
