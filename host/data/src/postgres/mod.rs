//! PostgreSQL. Each statement has a transaction of its own, in a pooled session that is wiped afterwards.

mod connect;
mod transaction;
mod values;
mod wire;

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use postgres_protocol::Oid;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;
use toolcell_core::config::data::Address;
use toolcell_core::{Error, Result};
use toolcell_effects::secrets::Scrubber;

use self::connect::{Key, Login};
use self::transaction::Transaction;
use self::values::Type;
use self::wire::{Fault, Wire};
use crate::{Bounds, Database, GRACE, Rows, Statement, forbidden, lost, read_only, rejected, timed_out};

pub const COLUMNS: &str = include_str!("columns.sql");
pub const FUNCTION: &str = include_str!("function.sql");

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A login's powers are looked at when a session opens, so none is used for longer than this.
const MAX_AGE: Duration = Duration::from_secs(60);
/// Ends a statement whose client has gone, even one that catches being cancelled. Not every server has it.
const WATCH_CLIENT: &str = "SET LOCAL client_connection_check_interval = 250;";

#[derive(Default)]
pub struct Pool(Arc<Mutex<Vec<Session>>>);

struct Session {
    wire: Wire,
    login: Login,
    tls: Option<TlsConnector>,
    key: Key,
    opened: Instant,
    has_timer: bool,
    watches_client: bool,
    types: HashMap<Oid, Type>,
}

impl Pool {
    fn take(&self, login: &Login) -> Option<Session> {
        let mut idle = self.0.lock();
        idle.retain(|session| session.login == *login && session.opened.elapsed() < MAX_AGE);
        idle.pop()
    }

    /// Keeps a session until it is too old, and then closes it even if no statement comes.
    fn put(&self, mut session: Session) {
        let expiry = session.opened + MAX_AGE;
        let has_timer = std::mem::replace(&mut session.has_timer, true);
        if Instant::now() < expiry {
            self.0.lock().push(session);
        }
        if !has_timer {
            let idle = Arc::downgrade(&self.0);
            tokio::spawn(async move {
                tokio::time::sleep_until(expiry).await;
                idle.upgrade().inspect(|idle| idle.lock().retain(|session| session.opened.elapsed() < MAX_AGE));
            });
        }
    }
}

pub fn location(database: &Database, address: &Address) -> Result<url::Url> {
    let Login { host, port, database: name, .. } = Login::of(database, address)?;
    let host = if host.contains(':') { format!("[{host}]") } else { host.replace('/', "%2F") };
    let url = format!("postgres://{host}:{port}/{name}").parse();
    url.map_err(|_| database.unusable("its host is not a name or an address", "correct its URL"))
}

pub async fn run(
    database: &Database,
    address: &Address,
    statement: &Statement,
    role: Option<&str>,
    bounds: &Bounds,
) -> Result<Rows> {
    let (login, transaction) = (Login::of(database, address)?, Transaction { database, statement, role, bounds });
    let mut session = bounds.within(begin(&transaction, &login)).await?;
    let mut result = bounds.within(transaction.run(&mut session)).await;
    if session.wire.is_busy {
        let _ = timeout(GRACE, session.login.cancel(session.tls.as_ref(), session.key)).await;
        // Closing the session rolls it back.
        return result;
    }
    if statement.write && result.is_ok() {
        // A cursor that outlives the transaction would be run to its end by the commit.
        match timeout_at(bounds.deadline + GRACE, session.wire.batch("CLOSE ALL; COMMIT")).await {
            Ok(Ok(())) => {}
            Ok(Err(fault @ Fault::Refused { is_fatal: false, .. })) => result = Err(explain(database, fault)),
            Ok(Err(_)) | Err(_) => return Err(lost("the server did not confirm its commit")),
        }
    }
    let wipe = async {
        if !statement.write || result.is_err() {
            session.wire.batch("ROLLBACK").await?;
        }
        session.wire.batch("DISCARD ALL").await
    };
    if matches!(timeout(GRACE, wipe).await, Ok(Ok(()))) {
        database.postgres.put(session);
    }
    result
}

/// A session with the transaction open in it. One that the server has closed meanwhile is passed over.
async fn begin(transaction: &Transaction<'_>, login: &Login) -> Result<Session> {
    let database = transaction.database;
    while let Some(mut session) = database.postgres.take(login) {
        if matches!(timeout(GRACE, transaction.begin(&mut session)).await, Ok(Ok(()))) {
            return Ok(session);
        }
    }
    let mut session = open(database, login).await?;
    transaction.begin(&mut session).await.map_err(|fault| explain(database, fault))?;
    Ok(session)
}

async fn open(database: &Database, login: &Login) -> Result<Session> {
    let tls = login.connector(database).await?;
    let opened = timeout(CONNECT_TIMEOUT, login.open(tls.as_ref())).await;
    let (mut wire, key) =
        opened.map_err(|_| database.unavailable("the server does not answer"))?.map_err(|fault| match fault {
            Fault::Refused { state, text, .. } => {
                let text = Scrubber::new(login.password.as_slice()).text(&text).into_owned();
                match state.get(..2) {
                    Some("53" | "57") => database.unavailable(&text),
                    _ => database.unusable(&text, "check its URL and its `password`"),
                }
            }
            Fault::Broken(cause) if cause.kind() == ErrorKind::InvalidData => database.unusable(
                &cause.to_string(),
                "name the server's authority in `ca`; on a network that you trust, `?sslmode=disable` turns TLS off",
            ),
            Fault::Broken(cause) => database.unavailable(&cause.to_string()),
        })?;
    let powers = wire.ask(include_str!("powers.sql"), &[]).await.map_err(|fault| explain(database, fault))?;
    if let Some([power, fix]) = powers.first().map(Vec::as_slice) {
        return Err(
            database.unusable(&format!("its login {power}, so a statement could reach beyond the database"), fix)
        );
    }
    let watches_client = wire.batch(&format!("{WATCH_CLIENT} SELECT")).await.is_ok();
    Ok(Session {
        wire,
        login: login.clone(),
        tls,
        key,
        opened: Instant::now(),
        has_timer: false,
        watches_client,
        types: HashMap::new(),
    })
}

fn explain(database: &Database, fault: Fault) -> Error {
    match fault {
        Fault::Broken(cause) => database.unavailable(&cause.to_string()),
        Fault::Refused { state, text, is_fatal } => match &*state {
            "25006" => read_only(),
            "42501" => forbidden(&text),
            "57014" => timed_out(),
            "40001" | "40P01" => Error { retryable: true, ..rejected(&text) },
            _ if is_fatal => database.unavailable(&text),
            _ => rejected(&text),
        },
    }
}
