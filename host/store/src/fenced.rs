//! A view of the store that stops working once a lock is lost.

use std::sync::Arc;

use async_trait::async_trait;
use toolcell_core::Result;

use crate::database::Fence;
use crate::{Database, Durability, Lock, Row, Statement, Store, postgres};

struct Fenced {
    db: Arc<dyn Database>,
    fence: Fence,
}

impl Store {
    /// The store for whoever holds `lock`. If this process stalls and loses the lock, nothing more is written
    /// through it, and a write that it slept through is reported as failed, so that no effect follows.
    #[must_use]
    pub fn under(&self, lock: &Lock) -> Self {
        match lock.0.fence() {
            Some(fence) => Self { db: Arc::new(Fenced { db: self.db.clone(), fence }), ..self.clone() },
            None => self.clone(),
        }
    }

    pub(crate) fn unfenced(&self) -> Self {
        Self { db: self.whole.clone(), ..self.clone() }
    }
}

#[async_trait]
impl Database for Fenced {
    async fn run(&self, mut batch: Vec<Statement>, durability: Durability) -> Result<Option<Vec<Row>>> {
        // What only reads needs no transaction.
        if !batch.iter().all(|statement| statement.sql.starts_with("SELECT")) {
            batch.insert(0, self.fence.statement.clone());
        }
        let rows = self.db.run(batch, durability).await?;
        (self.fence.check)().map(|()| rows)
    }

    async fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        (self.fence.check)()?;
        self.db.try_lock(name).await
    }

    async fn is_locked(&self, name: &str) -> Result<bool> {
        self.db.is_locked(name).await
    }

    fn server(&self) -> Option<&postgres::Settings> {
        self.db.server()
    }
}
