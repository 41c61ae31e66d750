//! Database connections that toolcell holds for its tools.
//!
//! A [`Database`] runs one statement at a time, within caps, and knows its tables. Grants, confirmation and the
//! journal are the gate's.

mod databricks;
mod grounding;
mod named;
mod params;
mod postgres;
mod rows;
mod schema;
mod sqlite;
mod tls;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use grounding::{instructions, tables_for};
pub use named::Named;
pub use params::Params;
pub use rows::{Column, Rows};
pub use schema::{Origin, Schema, Table};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolcell_core::config::Size;
use toolcell_core::config::data::{Address, Connection, Engine};
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Code, Error, Identity, Result};
use toolcell_effects::secrets::Secrets;

/// The text of one statement. All of it fits in the question that a person is shown.
pub const MAX_SQL: usize = 64 << 10;
/// Of one statement. A person is shown each.
const MAX_PARAMS: usize = 10_000;
/// The statements that run at once on one connection. Others wait.
const MAX_RUNNING: usize = 16;
/// How long a statement that has been stopped is given to end in order.
const GRACE: Duration = Duration::from_secs(5);
/// For what the host itself asks of a database.
const OWN_TIMEOUT: Duration = Duration::from_secs(30);

/// What connections need of their project.
pub struct Surroundings {
    /// Where relative paths start.
    pub root: PathBuf,
    /// toolcell's own folders, in which nothing is a connection.
    pub private: Vec<PathBuf>,
    pub secrets: Secrets,
}

/// One statement with its parameters.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Statement {
    pub sql: String,
    pub params: Params,
    /// Without this, the database refuses any change.
    pub write: bool,
}

impl Statement {
    fn read(sql: &str, params: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Self {
        let params = params.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { sql: sql.into(), params: Params::Named(params), write: false }
    }

    /// Fails if it could not be sent to any database.
    pub fn check(&self) -> Result<()> {
        if self.sql.len() > MAX_SQL {
            let message = format!("the statement is longer than {}", Size(MAX_SQL as u64));
            return Err(invalid(message).hint("pass long values as parameters"));
        }
        if self.params.count() > MAX_PARAMS {
            return Err(invalid(format!("there are more than {MAX_PARAMS} parameters")).hint("pass a list as one"));
        }
        if self.sql.trim().is_empty() || self.sql.contains('\0') {
            return Err(invalid("the statement is empty, or has a NUL in it"));
        }
        Ok(())
    }
}

/// When a statement is stopped, and how much of its result is kept.
#[derive(Clone)]
struct Bounds {
    deadline: Instant,
    stop: CancellationToken,
    rows: usize,
    bytes: usize,
}

impl Bounds {
    /// For what the host itself asks.
    fn own() -> Self {
        Self { deadline: Instant::now() + OWN_TIMEOUT, stop: CancellationToken::new(), rows: 500_000, bytes: 24 << 20 }
    }

    /// Gives up on `work` when the statement has to stop.
    async fn within<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = tokio::time::sleep_until(self.deadline) => Err(timed_out()),
            () = self.stop.cancelled() => Err(Error::new(Code::Cancelled, "the statement was cancelled")),
            result = work => result,
        }
    }
}

/// A configured connection. Nothing is opened until a statement needs it.
pub struct Database {
    name: String,
    config: Connection,
    around: Arc<Surroundings>,
    running: Arc<Semaphore>,
    postgres: postgres::Pool,
    databricks: databricks::Http,
    schemas: schema::Cache,
}

impl Database {
    pub fn new(name: &str, config: Connection, around: Arc<Surroundings>) -> Self {
        let (postgres, databricks, schemas) = Default::default();
        let running = Arc::new(Semaphore::new(MAX_RUNNING));
        Self { name: name.into(), config, around, running, postgres, databricks, schemas }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn config(&self) -> &Connection {
        &self.config
    }

    /// Where it is now, with no credentials: a `file:`, `postgres:` or `https:` URL.
    pub fn location(&self) -> Result<url::Url> {
        match self.config.engine()? {
            Engine::Sqlite(path) => url::Url::from_file_path(sqlite::locate(self, path)?)
                .map_err(|()| self.unusable("its path is not absolute", "give the project's folder in full")),
            Engine::Postgres(address) => postgres::location(self, address),
            Engine::Databricks(address) => databricks::workspace(self, address),
        }
    }

    /// Whether it is on this machine.
    pub fn is_local(&self) -> Result<bool> {
        Ok(self.location()?.host_str().is_none_or(|host| tls::is_loopback(host) || host.starts_with("%2F")))
    }

    /// The role or token that `identity`'s statements run with. `None` is the connection's own.
    ///
    /// Fails with `denied` where statements run as the caller, and there is nothing to run them with.
    pub fn acting<'a>(&'a self, identity: Option<&'a Identity>) -> Result<Option<&'a str>> {
        if !self.config.as_caller {
            return Ok(None);
        }
        let refuse = |cause: &str, hint: &str| {
            Error::new(Code::Denied, format!("`{}` runs statements as the caller, {cause}", self.name)).hint(hint)
        };
        let identity = identity.filter(|identity| !identity.user.is_empty()).ok_or_else(|| {
            refuse(
                "and this call has no identity",
                "call it through `toolcell serve`, with a key or a login of your own",
            )
        })?;
        let found = match (&self.config.databricks, &self.config.roles) {
            (Some(_), _) => identity.token.as_deref().filter(|token| !token.is_empty()).ok_or_else(|| {
                refuse("who came with no token", "sign in by OIDC, or through a proxy that forwards the token")
            }),
            (None, Some(roles)) => roles.get(&identity.user).map(String::as_str).ok_or_else(|| {
                refuse(&format!("and `{}` has no role", clip(&identity.user, 100)), "add the user to its `roles`")
            }),
            (None, None) => Ok(&*identity.user),
        };
        found.map(Some)
    }

    /// Runs a statement. At `deadline` or `stop` it is cancelled in the database, so await this to its end.
    ///
    /// A write that fails has changed nothing, unless the error is `in_doubt`.
    pub async fn run(
        &self,
        statement: &Statement,
        identity: Option<&Identity>,
        deadline: Instant,
        stop: CancellationToken,
    ) -> Result<Rows> {
        statement.check()?;
        let Connection { max_rows, max_bytes, timeout, .. } = self.config;
        let bounds = Bounds {
            deadline: timeout.map_or(deadline, |timeout| deadline.min(Instant::now() + timeout.0)),
            stop,
            rows: max_rows.map_or(Connection::DEFAULT_ROWS, Into::into) as usize,
            bytes: max_bytes.unwrap_or(Connection::DEFAULT_BYTES).0 as usize,
        };
        let rows = self.run_as(statement, self.acting(identity)?, &bounds).await?;
        if rows.truncated && rows.row_count == 0 && !statement.write {
            let message = format!("the first row is larger than {}", Size(bounds.bytes as u64));
            return Err(Error::new(Code::Limit, message)
                .hint("select fewer columns or a part of the value, or raise `max_bytes` of the connection"));
        }
        Ok(rows)
    }

    async fn run_as(&self, statement: &Statement, acting: Option<&str>, bounds: &Bounds) -> Result<Rows> {
        let place = bounds.within(async { Ok(self.running.clone().acquire_owned().await.ok()) }).await?;
        match self.config.engine()? {
            Engine::Sqlite(path) => sqlite::run(self, path, statement, bounds, place).await,
            Engine::Postgres(address) => postgres::run(self, address, statement, acting, bounds).await,
            Engine::Databricks(address) => databricks::run(self, address, statement, acting, bounds).await,
        }
    }

    /// Tries the connection with its own credentials, and says what it found.
    pub async fn check(&self) -> Result<String> {
        let (engine, location) = (self.config.engine()?, self.location()?);
        let proof = match engine {
            Engine::Databricks(_) if self.config.as_caller => {
                return Ok(format!("{location}, with each caller's token"));
            }
            Engine::Sqlite(_) => "SELECT count(*) FROM sqlite_schema",
            _ => "SELECT 1",
        };
        self.run_as(&Statement::read(proof, []), None, &Bounds::own()).await?;
        Ok(format!("{} at {location} answers", engine.dialect()))
    }

    fn address(&self, address: &Address) -> Result<String> {
        match address {
            Address::Url(url) => Ok(url.to_string()),
            Address::Secret(source) => self.around.secrets.read(source),
        }
    }

    /// A fault that only the operator can mend.
    fn unusable(&self, cause: &str, hint: &str) -> Error {
        Error::config(format!("the connection `{}` cannot be used: {}", self.name, quoted(cause))).hint(hint)
    }

    fn unavailable(&self, cause: &str) -> Error {
        let message = format!("the connection `{}` is not available: {}", self.name, quoted(cause));
        Error { retryable: true, kind: Some("unavailable".into()), ..Error::new(Code::ToolError, message) }
    }
}

/// A database's own words, fit for a message.
fn quoted(text: &str) -> String {
    one_line(&clip(text, 2000)).into()
}

/// The database did not accept the statement.
fn rejected(cause: &str) -> Error {
    Error { kind: Some("sql".into()), ..Error::new(Code::ToolError, quoted(cause)) }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidArguments, message)
}

/// The statement is of a kind that may not run here.
fn forbidden(cause: &str) -> Error {
    Error::new(Code::Denied, quoted(cause))
}

fn read_only() -> Error {
    forbidden("a query can only read, and this statement would not")
        .hint("changes need `sql_write` and a tool that writes")
}

fn timed_out() -> Error {
    Error::new(Code::Timeout, "the statement did not finish in time, and was cancelled")
        .hint("ask for less, or raise `timeout` in the tool's section and in the connection")
}

/// Nobody knows whether a write took effect.
fn lost(cause: &str) -> Error {
    Error::new(Code::InDoubt, quoted(cause))
}
