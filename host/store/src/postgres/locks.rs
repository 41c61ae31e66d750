//! Named locks that a dead or stalled process loses.
//!
//! A process holds one advisory lock, on a connection that the server closes once it has been silent for
//! the lease. A row of `locks` counts only while its holder's advisory lock is held.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_postgres::Client;
use toolcell_core::{Code, Error, Result};

use super::Pool;
use crate::database::{Held, sql};
use crate::{Lock, Statement, random};

/// The SQLSTATE that `hold` raises.
pub const LOST: &str = "TC001";

pub fn lost() -> Error {
    let error = Error::new(Code::Storage, "this process lost its lease on the store, so another may have its work")
        .hint("it stalled or was cut off from PostgreSQL; resume the run, or make the call again under its key");
    Error { retryable: true, ..error }
}

pub struct Locks {
    pool: Arc<Pool>,
    lease: tokio::sync::Mutex<Option<Arc<Lease>>>,
}

/// One stretch of being in touch with the server. Once it has ended, it never holds again.
struct Lease {
    id: i64,
    client: Client,
    /// The server does not end it before this.
    until: Mutex<Instant>,
    /// Within the process, this says who has a lock, so that one can be taken again before its row is gone.
    names: Mutex<HashSet<String>>,
}

struct Row {
    pool: Arc<Pool>,
    lease: Arc<Lease>,
    name: String,
    token: i64,
    /// False once it is known that nothing was written.
    written: bool,
}

impl Lease {
    fn holds(&self) -> bool {
        !self.client.is_closed() && Instant::now() < *self.until.lock()
    }

    async fn renew(self: Arc<Self>, span: Duration) {
        loop {
            tokio::time::sleep(span / 4).await;
            let asked = Instant::now();
            if !self.holds() || !matches!(tokio::time::timeout(span, self.client.batch_execute("")).await, Ok(Ok(()))) {
                return;
            }
            if self.holds() {
                *self.until.lock() = asked + span;
            }
        }
    }
}

impl Locks {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool, lease: None.into() }
    }

    async fn lease(&self) -> Result<Arc<Lease>> {
        let (id, span) = (i64::from_le_bytes(random()), self.pool.settings.lease);
        let current = self.pool.in_time(async {
            let mut current = self.lease.lock().await;
            if let Some(lease) = current.as_ref().filter(|lease| lease.holds()) {
                return Ok(lease.clone());
            }
            let (client, until) = (self.pool.connect().await?, Instant::now() + span);
            // Its own advisory lock would look free from this connection, so the sweep comes first.
            let begin = format!(
                "DELETE FROM locks WHERE name IN (
                     SELECT name FROM locks WHERE pg_try_advisory_xact_lock_shared(holder) FOR UPDATE SKIP LOCKED
                 ); SET idle_session_timeout = {}; SELECT pg_advisory_lock('{id}'::bigint)",
                span.as_millis()
            );
            client.batch_execute(&begin).await?;
            let lease = Arc::new(Lease { id, client, until: until.into(), names: Mutex::default() });
            tokio::spawn(lease.clone().renew(span));
            Ok(current.insert(lease).clone())
        });
        current.await
    }

    pub async fn try_take(self: Arc<Self>, name: String) -> Result<Option<Lock>> {
        let lease = self.lease().await?;
        if !lease.names.lock().insert(name.clone()) {
            return Ok(None);
        }
        let token = i64::from_le_bytes(random());
        let mut row = Row { pool: self.pool.clone(), lease, name, token, written: true };
        let take = sql!(
            "INSERT INTO locks VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET holder = $2, token = $3
             WHERE locks.holder = $2 OR pg_try_advisory_xact_lock_shared(locks.holder)",
            &row.name,
            row.lease.id,
            token
        );
        row.written = self.pool.run(&[take.guard()]).await?.is_some();
        Ok(row.written.then(|| Lock(Box::new(row))))
    }

    pub async fn is_held(self: Arc<Self>, name: String) -> Result<bool> {
        let own = self.lease.lock().await.clone().filter(|lease| lease.holds());
        if own.as_ref().is_some_and(|lease| lease.names.lock().contains(&name)) {
            return Ok(true);
        }
        let others = sql!(
            "SELECT holder != $2 AND NOT pg_try_advisory_xact_lock_shared(holder) FROM locks WHERE name = $1",
            name,
            own.map_or(0, |lease| lease.id)
        );
        let rows = self.pool.run(&[others]).await?.unwrap_or_default();
        rows.first().map_or(Ok(false), |row| Ok(row.int(0)? == 1))
    }
}

impl Held for Row {
    fn fence(&self) -> Option<crate::database::Fence> {
        let lease = self.lease.clone();
        Some(crate::database::Fence {
            statement: sql!("CALL hold($1, $2)", &self.name, self.token),
            check: Arc::new(move || if lease.holds() { Ok(()) } else { Err(lost()) }),
        })
    }
}

impl Drop for Row {
    fn drop(&mut self) {
        self.lease.names.lock().remove(&self.name);
        if !self.written {
            return;
        }
        let release: [Statement; 1] =
            [sql!("DELETE FROM locks WHERE name = $1 AND token = $2", &self.name, self.token)];
        let (pool, lease) = (self.pool.clone(), self.lease.clone());
        self.pool.runtime.spawn(async move {
            // Others wait for the row for as long as the lease holds.
            while pool.run(&release).await.is_err() && lease.holds() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        });
    }
}
