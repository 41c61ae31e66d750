//! A view of the store that stops working once a lock is lost.

use std::sync::Arc;

use async_trait::async_trait;
use toolcell_core::{Result, Tenure};

use crate::database::Fence;
use crate::{Database, Durability, Lock, Row, Statement, Store, postgres};

struct Fenced {
    db: Arc<dyn Database>,
    statement: Option<Statement>,
    check: Tenure,
}

impl Lock {
    /// Tells whether it is still held. `None` for a lock that a live process cannot lose.
    pub fn tenure(&self) -> Option<Tenure> {
        self.0.fence().map(|fence| fence.check)
    }
}

impl Store {
    /// The store for whoever holds `lock`. If this process stalls and loses the lock, nothing more is written
    /// through it, and a write that it slept through is reported as failed, so that no effect follows.
    #[must_use]
    pub fn under(&self, lock: &Lock) -> Self {
        match lock.0.fence() {
            Some(Fence { statement, check }) => self.fenced(Some(statement), check),
            None => self.clone(),
        }
    }

    /// The store for work that is part of what another lock stands for. It gives no lock once that one is lost, and
    /// a process loses all its locks together.
    #[must_use]
    pub fn during(&self, tenure: Tenure) -> Self {
        self.fenced(None, tenure)
    }

    fn fenced(&self, statement: Option<Statement>, check: Tenure) -> Self {
        Self { db: Arc::new(Fenced { db: self.db.clone(), statement, check }), ..self.clone() }
    }

    pub(crate) fn unfenced(&self) -> Self {
        Self { db: self.whole.clone(), ..self.clone() }
    }
}

#[async_trait]
impl Database for Fenced {
    async fn run(&self, mut batch: Vec<Statement>, durability: Durability) -> Result<Option<Vec<Row>>> {
        // What only reads needs no transaction.
        let writes = !batch.iter().all(|statement| statement.sql.starts_with("SELECT"));
        match &self.statement {
            Some(statement) if writes => batch.insert(0, statement.clone()),
            _ => (self.check)()?,
        }
        let rows = self.db.run(batch, durability).await?;
        (self.check)().map(|()| rows)
    }

    async fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        // Afterwards, since a process that has lost its lease takes the lock under a new one.
        let lock = self.db.try_lock(name).await?;
        (self.check)().map(|()| lock)
    }

    async fn is_locked(&self, name: &str) -> Result<bool> {
        self.db.is_locked(name).await
    }

    fn server(&self) -> Option<&postgres::Settings> {
        self.db.server()
    }
}
