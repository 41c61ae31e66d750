//! The [`Database`] on one SQLite file in WAL mode.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode};
use toolcell_core::{Code, Digest, Error, Result};

use crate::file_lock::FileLock;
use crate::schema::{MIGRATIONS, Migration};
use crate::{Database, Durability, Lock, Row, Statement, Value};

/// How long we wait for another process to finish its write.
const PATIENCE: Duration = Duration::from_secs(20);

/// How long we wait for another thread to finish its own, which is enough unless it syncs.
const TURN: Duration = Duration::from_micros(200);

pub struct Sqlite {
    connection: Arc<Mutex<Connection>>,
    file: PathBuf,
    locks: PathBuf,
}

impl Sqlite {
    pub fn open(folder: &Path) -> Result<Self> {
        let (file, locks) = (folder.join("toolcell.db"), folder.join("locks"));
        let in_folder = |error| Error::storage(format_args!("use the state folder {}", folder.display()), error);
        DirBuilder::new().recursive(true).mode(0o700).create(&locks).map_err(in_folder)?;
        // SQLite does not wait when two processes switch a new file to WAL, so they take turns.
        let turn = File::open(&locks).and_then(|turn| turn.lock().map(|()| turn)).map_err(in_folder)?;
        // Closing any descriptor of the file would drop the locks of other connections in this process.
        if !file.exists() {
            File::options().append(true).create(true).mode(0o600).open(&file).map_err(in_folder)?;
        }
        let connection = Connection::open(&file).map_err(|error| explain(&file, &error))?;
        let version = set_up(&connection).map_err(|error| explain(&file, &error))?;
        drop(turn);
        if version > MIGRATIONS.len() {
            let message = format!("the store {} was written by a newer toolcell", file.display());
            return Err(Error::new(Code::Storage, message).hint("upgrade toolcell, or set `TOOLCELL_HOME` elsewhere"));
        }
        Ok(Self { connection: Arc::new(Mutex::new(connection)), file, locks })
    }

    fn lock_file(&self, name: &str) -> PathBuf {
        self.locks.join(Digest::of(name).to_string())
    }
}

/// A store as it stands, for copying. Nobody can write to it meanwhile.
pub struct Snapshot {
    connection: Mutex<Connection>,
    file: PathBuf,
}

impl Snapshot {
    pub fn open(folder: &Path) -> Result<Self> {
        let Sqlite { file, .. } = Sqlite::open(folder)?;
        let connection = Connection::open(&file).map_err(|error| explain(&file, &error))?;
        connection.execute_batch("BEGIN IMMEDIATE").map_err(|error| explain(&file, &error))?;
        Ok(Self { connection: connection.into(), file })
    }

    #[expect(clippy::await_holding_lock, reason = "one thread has it, and does nothing else")]
    pub async fn each(&self, select: &str, mut visit: impl AsyncFnMut(Row) -> Result<()>) -> Result<()> {
        let (connection, failed) = (self.connection.lock(), |error| explain(&self.file, &error));
        let mut statement = connection.prepare(select).map_err(failed)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().map_err(failed)? {
            visit(read(row).map_err(failed)?).await?;
        }
        Ok(())
    }

    /// The highest number that a table has ever given a row, if it uses none twice.
    pub fn last_number(&self, table: &str) -> Result<i64> {
        let select = "SELECT COALESCE(MAX(seq), 0) FROM sqlite_sequence WHERE name = ?";
        self.connection.lock().query_row(select, [table], |row| row.get(0)).map_err(|error| explain(&self.file, &error))
    }
}

/// Returns the version that the file had.
fn set_up(connection: &Connection) -> rusqlite::Result<usize> {
    connection.busy_timeout(PATIENCE)?;
    connection.set_prepared_statement_cache_capacity(64);
    let version = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
    if version == 0 {
        connection.execute_batch("PRAGMA journal_mode = WAL")?;
    }
    connection
        .execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -128; PRAGMA journal_size_limit = 8388608")?;
    for (from, Migration { both, sqlite, .. }) in MIGRATIONS.iter().enumerate().skip(version) {
        connection
            .execute_batch(&format!("BEGIN IMMEDIATE; {both} {sqlite} PRAGMA user_version = {}; COMMIT", from + 1))?;
    }
    // From here on `run` does the waiting, without blocking a thread.
    connection.busy_timeout(Duration::ZERO)?;
    Ok(version)
}

#[async_trait]
impl Database for Sqlite {
    async fn run(&self, batch: Vec<Statement>, durability: Durability) -> Result<Option<Vec<Row>>> {
        let batch = Arc::new(batch);
        let mut began = None;
        loop {
            // A write without fsync takes less time than handing it to another thread.
            let at_once = (durability == Durability::Process).then(|| self.connection.try_lock_for(TURN)).flatten();
            let result = match at_once.map(|connection| transact(&connection, &batch)) {
                Some(result) => result,
                None => {
                    let (connection, batch) = (self.connection.clone(), batch.clone());
                    let job = tokio::task::spawn_blocking(move || durably(&connection.lock(), &batch, durability));
                    job.await.map_err(|error| Error::storage("write to the store", error))?
                }
            };
            match result {
                Err(error) if is_busy(&error) && began.get_or_insert_with(Instant::now).elapsed() < PATIENCE => {
                    tokio::time::sleep(Duration::from_micros(200)).await;
                }
                result => return result.map_err(|error| explain(&self.file, &error)),
            }
        }
    }

    async fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let failed = |error| Error::storage(format_args!("take a lock in {}", self.locks.display()), error);
        let lock = FileLock::try_take(self.lock_file(name)).map_err(failed)?;
        Ok(lock.map(|lock| Lock(Box::new(lock))))
    }

    async fn is_locked(&self, name: &str) -> Result<bool> {
        FileLock::is_held(&self.lock_file(name)).map_err(|error| Error::storage("look at a lock", error))
    }
}

fn durably(connection: &Connection, batch: &[Statement], durability: Durability) -> rusqlite::Result<Option<Vec<Row>>> {
    if durability == Durability::Process {
        return transact(connection, batch);
    }
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    let result = transact(connection, batch);
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA fullfsync = OFF")?;
    result
}

fn transact(connection: &Connection, batch: &[Statement]) -> rusqlite::Result<Option<Vec<Row>>> {
    if batch.len() <= 1 {
        return each(connection, batch);
    }
    let plain = |sql| connection.prepare_cached(sql)?.execute([]);
    plain("BEGIN IMMEDIATE")?;
    let result = each(connection, batch).and_then(|rows| rows.map(|rows| plain("COMMIT").map(|_| rows)).transpose());
    if !connection.is_autocommit() {
        plain("ROLLBACK")?;
    }
    result
}

fn each(connection: &Connection, batch: &[Statement]) -> rusqlite::Result<Option<Vec<Row>>> {
    let mut found = vec![];
    for Statement { sql, params, is_guard } in batch {
        let mut statement = connection.prepare_cached(sql)?;
        for index in 1..=statement.parameter_count() {
            // To SQLite `$2` is a name, numbered by where it first appears.
            let number = statement.parameter_name(index).and_then(|name| name.get(1..)?.parse::<usize>().ok());
            let value = number.and_then(|number| params.get(number.checked_sub(1)?));
            match value.ok_or(rusqlite::Error::InvalidQuery)? {
                Value::Null => statement.raw_bind_parameter(index, rusqlite::types::Null),
                Value::Int(number) => statement.raw_bind_parameter(index, number),
                Value::Text(text) => statement.raw_bind_parameter(index, text),
                Value::Blob(bytes) => statement.raw_bind_parameter(index, bytes),
            }?;
        }
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            found.push(read(row)?);
        }
        if *is_guard && connection.changes() == 0 {
            return Ok(None);
        }
    }
    Ok(Some(found))
}

fn read(row: &rusqlite::Row) -> rusqlite::Result<Row> {
    (0..row.as_ref().column_count()).map(|column| row.get_ref(column).map(owned)).collect::<Result<_, _>>().map(Row)
}

fn owned(value: ValueRef) -> Value {
    match value {
        ValueRef::Null | ValueRef::Real(_) => Value::Null,
        ValueRef::Integer(number) => Value::Int(number),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into()),
        ValueRef::Blob(bytes) => Value::Blob(bytes.into()),
    }
}

fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

fn explain(file: &Path, cause: &rusqlite::Error) -> Error {
    let error = Error::storage(format_args!("use the store {}", file.display()), cause);
    match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            error.hint("restore the state folder from a backup, or move it away to start afresh")
        }
        // That is all that SQLite says when it cannot even make the index of its log.
        Some(ErrorCode::SystemIoFailure) => Error { message: error.message + ", as when the disk is full", ..error },
        Some(ErrorCode::DatabaseBusy) => error.hint("another program keeps it locked; close that program"),
        _ => error,
    }
}
