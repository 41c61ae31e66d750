//! The [`Database`] on a PostgreSQL server, which replicas on several machines share.
//!
//! All its I/O runs on a thread of its own. A busy or blocked caller then cannot cost the process its
//! lease, and a caller that goes away cannot leave a transaction half done.

mod connection;
mod import;
mod locks;
mod schema;
mod server;
pub mod tls;
mod values;
pub mod vectors;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub use import::Imported;
use parking_lot::Mutex;
pub use server::{Server, cause_of};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio_postgres::error::SqlState;
use toolcell_core::{Error, Result};

use self::connection::Connection;
use crate::database::sql;
use crate::{Database, Durability, Lock, Row, Statement, Store};

/// How long one batch may take, with its wait for a connection.
const PATIENCE: Duration = Duration::from_secs(30);

/// Where the store is, and how it is used.
#[derive(Clone)]
pub struct Settings {
    /// Where the database is.
    pub server: Server,
    /// The schema that holds the tables: letters, digits and `_`.
    pub schema: String,
    /// The most that are open at once, besides the one that holds the lease.
    pub connections: usize,
    /// How long a silent process keeps its locks.
    pub lease: Duration,
}

impl Store {
    /// Connects, and brings the schema up to date. It blocks until that is done.
    ///
    /// With the store comes the id of the project that its replicas share, which is `project` if it is new.
    pub fn connect(settings: Settings, project: &str) -> Result<(Self, String)> {
        let database = Postgres::start(settings)?;
        let pool = database.pool.clone();
        let batch =
            [sql!("UPDATE store SET project = $1 WHERE project IS NULL", project), sql!("SELECT project FROM store")];
        let project = database.wait(async move {
            schema::prepare(&pool).await?;
            let rows = pool.run(&batch).await?.unwrap_or_default();
            rows.first().unwrap_or(&Row(vec![])).text(0).map(String::from)
        })?;
        Ok((Self { pgvector: Some(Arc::default()), ..Self::on(Arc::new(database)) }, project))
    }
}

struct Postgres {
    pool: Arc<Pool>,
    locks: Arc<locks::Locks>,
    /// The thread ends when this is dropped.
    _alive: oneshot::Sender<()>,
}

struct Pool {
    settings: Settings,
    runtime: Handle,
    idle: Mutex<Vec<Connection>>,
    room: Semaphore,
}

impl Postgres {
    fn start(settings: Settings) -> Result<Self> {
        let (runtime, alive) = crate::thread::start("store")?;
        let room = Semaphore::new(settings.connections);
        let pool = Arc::new(Pool { settings, runtime, idle: Mutex::default(), room });
        Ok(Self { locks: Arc::new(locks::Locks::new(pool.clone())), pool, _alive: alive })
    }

    /// Runs `work` to its end on the store's thread, whatever becomes of the caller.
    async fn finish<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        self.pool.runtime.spawn(work).await.map_err(|cause| Error::storage("use the store", cause))?
    }

    /// The same for a caller that is not async.
    fn wait<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        let (done, result) = std::sync::mpsc::channel();
        self.pool.runtime.spawn(async move { done.send(work.await).is_ok() });
        result.recv().map_err(|cause| Error::storage("use the store", cause))?
    }
}

#[async_trait]
impl Database for Postgres {
    /// Every commit is synced, since a server can fail while toolcell goes on.
    async fn run(&self, batch: Vec<Statement>, _: Durability) -> Result<Option<Vec<Row>>> {
        let pool = self.pool.clone();
        self.finish(async move { pool.run(&batch).await }).await
    }

    async fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        self.finish(self.locks.clone().try_take(name.into())).await
    }

    async fn is_locked(&self, name: &str) -> Result<bool> {
        self.finish(self.locks.clone().is_held(name.into())).await
    }

    fn server(&self) -> Option<&Settings> {
        Some(&self.pool.settings)
    }
}

impl Pool {
    async fn run(&self, batch: &[Statement]) -> Result<Option<Vec<Row>>> {
        self.in_time(async {
            let _place = self.room.acquire().await;
            let open = std::iter::from_fn(|| self.idle.lock().pop()).find(|connection| !connection.is_closed());
            let mut connection = match open {
                Some(connection) => connection,
                None => Connection::new(self.connect().await?),
            };
            let result = loop {
                match connection.transact(batch).await {
                    // The server has rolled it back in favour of another, so it is safe to run again.
                    Err(cause) if cause.code() == Some(&SqlState::T_R_DEADLOCK_DETECTED) => {}
                    result => break result,
                }
            };
            self.idle.lock().push(connection);
            result
        })
        .await
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        match tokio::time::timeout(PATIENCE, work).await {
            Ok(result) => result.map_err(|cause| self.explain(&cause)),
            Err(_) => Err(self.unreachable(format_args!("no answer came in {} s", PATIENCE.as_secs()))),
        }
    }

    async fn connect(&self) -> Result<tokio_postgres::Client, tokio_postgres::Error> {
        let Settings { server, schema, lease, .. } = &self.settings;
        let client = server.connect().await?;
        // A stalled process must not keep rows locked. Every query of ours has an index, which a plan that was
        // made while a table was empty would not use.
        let set_up = format!(
            "SET search_path = \"{schema}\", public; SET idle_in_transaction_session_timeout = {};
             SET default_transaction_isolation = 'read committed'; SET enable_seqscan = off; SET jit = off;
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
            lease.as_millis()
        );
        client.batch_execute(&set_up).await.map(|()| client)
    }

    fn unreachable(&self, cause: impl std::fmt::Display) -> Error {
        let error = Error::storage(format_args!("reach the store {}", self.settings.server), cause)
            .hint("check that PostgreSQL is up and that `store.url` is right; nothing runs without the store");
        Error { retryable: true, ..error }
    }

    fn explain(&self, cause: &tokio_postgres::Error) -> Error {
        let refused =
            |hint| Error::storage(format_args!("use the store {}", self.settings.server), cause_of(cause)).hint(hint);
        match cause.code().map(SqlState::code) {
            Some(locks::LOST) => locks::lost(),
            Some("28000" | "28P01") => refused("check the user in `store.url`, and `store.password`"),
            Some("3D000") => refused("create the database, or correct `store.url`"),
            Some("42501") => refused("let the user create a schema in the database, or give it one as `store.schema`"),
            Some("42704") => refused("the store needs PostgreSQL 14 or later"),
            Some("42P07") => refused("choose a `store.schema` that holds no other tables"),
            Some("53300") => refused("lower `store.connections`, or raise the server's `max_connections`"),
            Some(code) if !code.starts_with("08") && !code.starts_with("57P") => refused("see PostgreSQL's log"),
            _ if cause_of(cause).contains("certificate") => {
                refused("add `sslrootcert=FILE` to `store.url`, with the certificate of the server's issuer")
            }
            _ => self.unreachable(cause_of(cause)),
        }
    }
}
