//! Everything that toolcell remembers: the audit chain, keys, journals, approvals and runs.
//!
//! The logic lives here, above the narrow [`Database`] trait, so that it is the same on any database.
#![warn(missing_docs)]

pub mod approvals;
pub mod audit;
pub mod commits;
mod database;
pub mod evals;
mod fenced;
mod file_lock;
mod inbox;
pub mod keys;
mod limits;
pub mod markets;
pub mod memories;
mod notes;
pub mod orders;
pub mod postgres;
pub mod redis;
pub mod requests;
pub mod runs;
mod schema;
mod servers;
pub mod sessions;
mod sqlite;
mod thread;
pub mod traces;
mod trust;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub use database::{Database, Durability, Lock, Row, Statement, Value};
use serde::Serialize;
use toolcell_core::{Error, Result};

/// A handle on the store. Clones share their connections.
#[derive(Clone)]
pub struct Store {
    db: Arc<dyn Database>,
    /// The same, without any [fence](Self::under).
    whole: Arc<dyn Database>,
    /// The state folder's, which is another only beside a shared store.
    local: Arc<dyn Database>,
    /// Whether a task is about to empty the inbox.
    chaining: Arc<AtomicBool>,
    /// The records that wait to be written together.
    ending: Arc<parking_lot::Mutex<Vec<Arc<audit::Sealed>>>>,
    /// The end of the audit chain as last seen. Another process may have moved it since.
    head: Arc<tokio::sync::Mutex<Option<audit::Head>>>,
    /// With it, `db` leads through it.
    redis: Option<Arc<redis::Redis>>,
    /// On PostgreSQL, what is known of pgvector.
    pgvector: Option<Arc<tokio::sync::Mutex<Option<postgres::vectors::Found>>>>,
}

impl Store {
    /// Opens or creates the SQLite store in `folder`, which several processes may share.
    pub fn open(folder: &Path) -> Result<Self> {
        Ok(Self::on(Arc::new(sqlite::Sqlite::open(folder)?)))
    }

    fn on(db: Arc<dyn Database>) -> Self {
        Self {
            whole: db.clone(),
            local: db.clone(),
            db,
            head: Arc::default(),
            ending: Arc::default(),
            chaining: Arc::default(),
            redis: None,
            pgvector: None,
        }
    }

    /// This shared store, with `local` for what belongs to one machine: trust, and the marketplaces' indexes.
    #[must_use]
    pub fn beside(self, local: &Self) -> Self {
        Self { local: local.local.clone(), ..self }
    }

    fn local(&self) -> Self {
        Self { db: self.local.clone(), ..self.clone() }
    }

    /// Whether it is on a server, and so other machines may be using it.
    pub fn is_shared(&self) -> bool {
        self.db.server().is_some()
    }

    /// Takes a named lock unless somebody, in any process, holds it. A dead owner holds nothing.
    pub async fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        self.db.try_lock(name).await
    }

    /// Waits for a named lock.
    pub async fn lock(&self, name: &str) -> Result<Lock> {
        let mut pause = Duration::from_millis(1);
        loop {
            if let Some(lock) = self.db.try_lock(name).await? {
                return Ok(lock);
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(20));
        }
    }

    /// Whether somebody holds a named lock.
    pub async fn is_locked(&self, name: &str) -> Result<bool> {
        self.db.is_locked(name).await
    }

    /// Applies the statements together. False when a guard changed no row, and then nothing is applied.
    pub async fn apply(&self, batch: Vec<Statement>) -> Result<bool> {
        Ok(self.db.run(batch, Durability::Process).await?.is_some())
    }

    /// Starts a batch that must not overlap another of the same name. SQLite runs all batches in turn, while a
    /// statement in PostgreSQL does not see what others have yet to commit.
    fn in_turn(&self, name: &str) -> Vec<Statement> {
        let wait = || database::sql!("SELECT pg_advisory_xact_lock(hashtext(current_schema()), hashtext($1))", name);
        self.is_shared().then(wait).into_iter().collect()
    }

    async fn query(&self, statement: Statement) -> Result<Vec<Row>> {
        Ok(self.db.run(vec![statement], Durability::Process).await?.unwrap_or_default())
    }

    async fn query_one(&self, statement: Statement) -> Result<Option<Row>> {
        Ok(self.query(statement).await?.pop())
    }
}

/// Milliseconds since 1970, which is how the store keeps time.
pub fn now() -> i64 {
    millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// A length of time, as the store keeps it.
pub fn millis(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

/// Bytes that nobody can guess.
pub fn random<const N: usize>() -> [u8; N] {
    rand::random()
}

/// A new id for a call, a run or an approval.
pub fn new_id() -> String {
    hex::encode(random::<8>())
}

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Error::storage("encode a record", error))
}
