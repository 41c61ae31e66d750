//! SQLite. Each statement opens the file anew, on a thread of its own, so nothing outlives it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::{Value as Stored, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio_util::sync::CancellationToken;
use toolcell_core::config::Size;
use toolcell_core::{Code, Error, Result};

use crate::params::{self, Params};
use crate::{Bounds, Column, Database, GRACE, Rows, Statement, forbidden, invalid, lost, read_only, rejected, rows};

/// One value, also one that a statement only works with.
const MAX_VALUE: i32 = 32 << 20;
/// Over all of SQLite in the process: it has no such limit for one connection.
const MAX_HEAP: i64 = 1 << 30;
/// Statements are stopped here, so that none can sit on the rest and leave the store without memory.
const HEAP_FOR_STATEMENTS: i64 = MAX_HEAP / 4 * 3;
const MAX_PATTERN: i32 = 256;
/// The product of the lengths of a searching function's text and pattern, which its worst case takes as steps.
const MAX_SEARCH: usize = 1 << 31;
const BUSY: Duration = Duration::from_secs(3);
const STORE: &str = "toolcell.db";

const VIEWS: &str = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type IN ('view', 'virtual')";
/// Without `:all`, only of plain tables.
const COLUMNS: &str = "
    SELECT t.name, NULL, c.name, c.type,
        (SELECT k.\"table\" || coalesce('.' || k.\"to\", '') FROM pragma_foreign_key_list(t.name) k WHERE k.\"from\" = c.name),
        NULL
    FROM pragma_table_list t, pragma_table_xinfo(t.name) c
    WHERE t.schema = 'main' AND t.name NOT LIKE 'sqlite^_%' ESCAPE '^' AND c.hidden != 1
        AND t.type IN ('table', iif(:all, 'view', NULL), iif(:all, 'virtual', NULL))
    ORDER BY t.name, c.cid";
const COLUMNS_OF: &str = "SELECT :name, NULL, name, type, NULL, NULL FROM pragma_table_xinfo(:name) WHERE hidden != 1";

/// Every column that can be read. A view that no longer works, or a table that needs an extension, is left out.
pub async fn columns(database: &Database, bounds: &Bounds) -> Result<Vec<[Option<String>; 6]>> {
    let ask = async |statement: Statement| database.run_as(&statement, None, bounds).await;
    match ask(Statement::read(COLUMNS, [("all", Some("1".into()))])).await {
        Err(error) if error.code == Code::ToolError => {}
        rows => return rows?.whole(),
    }
    let mut columns = ask(Statement::read(COLUMNS, [("all", None)])).await?.whole()?;
    for [name] in ask(Statement::read(VIEWS, [])).await?.whole::<[String; 1]>()? {
        match ask(Statement::read(COLUMNS_OF, [("name", Some(name))])).await {
            Err(error) if error.code == Code::ToolError && !error.retryable => {}
            rows => columns.extend(rows?.whole()?),
        }
    }
    Ok(columns)
}

/// The real path of the file, unless it is one of toolcell's own.
pub fn locate(database: &Database, path: &Path) -> Result<PathBuf> {
    let real = database.around.root.join(path).canonicalize().ok().filter(|real| real.is_file()).ok_or_else(|| {
        let cause = format!("`{}` is not a file", path.display());
        database.unusable(&cause, "create the database, or correct `sqlite`; it starts at the config's folder")
    })?;
    let identity = |path: &Path| path.metadata().ok().map(|about| (about.dev(), about.ino()));
    let holds_it = |folder: &PathBuf| {
        folder.canonicalize().is_ok_and(|folder| real.starts_with(folder))
            || identity(&folder.join(STORE)) == identity(&real)
    };
    if real.ends_with(STORE) || database.around.private.iter().any(holds_it) {
        return Err(database.unusable("it is toolcell's own state", "name a database of your own"));
    }
    Ok(real)
}

pub async fn run(
    database: &Database,
    path: &Path,
    statement: &Statement,
    bounds: &Bounds,
    place: Option<OwnedSemaphorePermit>,
) -> Result<Rows> {
    let (path, stop) = (locate(database, path)?, CancellationToken::new());
    let _stop_when_dropped = stop.drop_guard_ref();
    let ((sender, mut done), own) = (oneshot::channel(), statement.clone());
    let limits = Bounds { stop: stop.clone(), ..bounds.clone() };
    // The runtime would wait for a blocking task of its own before the process could end.
    let thread = std::thread::Builder::new().stack_size(8 << 20).spawn(move || {
        let _place = place;
        let _ = sender.send(open(&path, own.write, &limits).and_then(|file| transact(file, &own, &limits)));
    });
    thread.map_err(|cause| database.unavailable(&cause.to_string()))?;
    let (result, stopped) = match bounds.within(async { Ok((&mut done).await.ok()) }).await {
        Ok(result) => (result, None),
        Err(reason) => {
            stop.cancel();
            (tokio::time::timeout(GRACE, done).await.ok().and_then(Result::ok), Some(reason))
        }
    };
    match (result, stopped) {
        (Some(Ok(rows)), _) => rows,
        (None, _) if statement.write => Err(lost("SQLite did not say how it ended")),
        (_, Some(reason)) => Err(reason),
        (Some(Err(cause)), None) => Err(explain(database, &cause, statement.write)),
        (None, None) => Err(database.unavailable("SQLite did not say how the statement ended")),
    }
}

fn open(path: &Path, write: bool, bounds: &Bounds) -> rusqlite::Result<Connection> {
    let access = if write { OpenFlags::SQLITE_OPEN_READ_WRITE } else { OpenFlags::SQLITE_OPEN_READ_ONLY };
    let mut file = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NOFOLLOW)?;
    file.busy_timeout(BUSY)?;
    file.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    // Otherwise a misspelt name in double quotes is a string, and the result is wrong in silence.
    file.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    file.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    file.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE)?;
    file.set_limit(Limit::SQLITE_LIMIT_LIKE_PATTERN_LENGTH, MAX_PATTERN)?;
    file.pragma_update(None, "hard_heap_limit", MAX_HEAP)?;
    bound_searches(&mut file, &bounds.stop)?;
    file.execute_batch(if write { "BEGIN IMMEDIATE" } else { "PRAGMA query_only = ON" })?;
    let stop = bounds.stop.clone();
    file.progress_handler(100, Some(move || stop.is_cancelled() || heap_used() > HEAP_FOR_STATEMENTS))?;
    Ok(file)
}

#[allow(unsafe_code, reason = "rusqlite does not wrap it")]
fn heap_used() -> i64 {
    // SAFETY: it takes no arguments, and reads a counter under SQLite's own lock.
    unsafe { rusqlite::ffi::sqlite3_memory_used() }
}

/// Nothing interrupts a function, and these can take hours. Each is replaced by one that looks at the sizes,
/// and then asks a plain connection.
fn bound_searches(file: &mut Connection, stop: &CancellationToken) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    for (name, arity) in [("instr", 2), ("replace", 3), ("trim", 2), ("ltrim", 2), ("rtrim", 2), ("unhex", 2)] {
        let sql = format!("SELECT {name}({})", vec!["?"; arity].join(","));
        let (plain, stop) = (std::cell::OnceCell::new(), stop.clone());
        file.create_scalar_function(name, arity as i32, flags, move |call| {
            let size = |n: usize| call.get_raw(n).as_bytes().map_or(32, <[u8]>::len);
            if size(0).saturating_mul(size(1)) > MAX_SEARCH || stop.is_cancelled() {
                return Err(rusqlite::Error::UserFunctionError(
                    format!("the arguments of {name}() are too long").into(),
                ));
            }
            let plain: &Connection = match plain.get() {
                Some(plain) => plain,
                None => {
                    let new = Connection::open_in_memory()?;
                    new.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE)?;
                    plain.get_or_init(|| new)
                }
            };
            let arguments = (0..arity).map(|n| call.get_raw(n));
            plain.prepare_cached(&sql)?.query_row(rusqlite::params_from_iter(arguments), |row| row.get::<_, Stored>(0))
        })?;
    }
    Ok(())
}

/// What no statement may do, whether or not it may write.
fn authorize(context: AuthContext<'_>) -> Authorization {
    const LISTS: &str = "table_info table_xinfo table_list index_list index_info index_xinfo foreign_key_list";
    // These only tell while they are given no value. Full-text and R-tree tables ask for the first two.
    const FACTS: &str = "data_version page_size page_count user_version schema_version application_id";
    let is_in = |list: &str, name: &str| list.split(' ').any(|known| known.eq_ignore_ascii_case(name));
    let allowed = match context.action {
        AuthAction::Pragma { pragma_name, pragma_value } => {
            is_in(LISTS, pragma_name) || (is_in(FACTS, pragma_name) && pragma_value.is_none())
        }
        AuthAction::Function { function_name } => !is_in("load_extension fts3_tokenizer", function_name),
        AuthAction::Attach { .. }
        | AuthAction::Detach { .. }
        | AuthAction::Transaction { .. }
        | AuthAction::Savepoint { .. }
        | AuthAction::Unknown { .. } => false,
        _ => true,
    };
    if allowed { Authorization::Allow } else { Authorization::Deny }
}

/// The outer error is SQLite's. Without a commit, closing the file rolls everything back.
fn execute(file: &Connection, statement: &Statement, bounds: &Bounds) -> rusqlite::Result<Result<Rows>> {
    let mut prepared = file.prepare(&statement.sql)?;
    if !statement.write && !prepared.readonly() {
        return Ok(Err(read_only()));
    }
    let values = match ordered(&prepared, &statement.params) {
        Ok(values) => values,
        Err(error) => return Ok(Err(error)),
    };
    for (index, value) in values.into_iter().enumerate() {
        prepared.raw_bind_parameter(index + 1, stored(value))?;
    }
    let column = |it: rusqlite::Column| Column { name: it.name().into(), kind: it.decl_type().map(Into::into) };
    let mut result = Rows::new(prepared.columns().map(column).collect());
    let (width, mut found) = (result.columns.len(), prepared.raw_query());
    while let Some(row) = found.next()? {
        let cells = (0..width).map(|n| row.get_ref(n).map_or_else(|_| rows::null(), cell));
        if !result.push(cells, bounds) && !statement.write {
            break;
        }
    }
    result.changed = statement.write.then(|| file.changes());
    Ok(Ok(result))
}

/// Runs the statement under the authorizer, and commits a write unless it has been stopped.
fn transact(mut file: Connection, statement: &Statement, bounds: &Bounds) -> rusqlite::Result<Result<Rows>> {
    file.authorizer(Some(authorize))?;
    let result = execute(&file, statement, bounds)?;
    if statement.write && result.is_ok() {
        if bounds.stop.is_cancelled() {
            return Err(rusqlite::Error::SqliteFailure(
                rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_INTERRUPT),
                None,
            ));
        }
        file.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
        file.progress_handler(0, None::<fn() -> bool>)?;
        file.execute_batch("COMMIT")?;
    }
    Ok(result)
}

fn ordered<'a>(prepared: &rusqlite::Statement, params: &'a Params) -> Result<Vec<&'a Value>> {
    let count = prepared.parameter_count();
    let named = match params {
        Params::Positional(values) if values.len() == count => return Ok(values.iter().collect()),
        Params::Positional(values) => return Err(params::wrong_count(count, values.len())),
        Params::Named(named) => named,
    };
    let names: Vec<_> = (1..=count).map(|n| prepared.parameter_name(n).unwrap_or("?")).collect();
    let value = |name: &&str| named.get(&name[1..]).ok_or_else(|| invalid(format!("`{name}` is given no value")));
    let values = names.iter().map(value).collect::<Result<Vec<_>>>()?;
    named
        .keys()
        .find(|key| !names.iter().any(|name| name[1..] == **key))
        .map_or(Ok(values), |key| Err(params::unused(key)))
}

fn stored(value: &Value) -> Stored {
    match value {
        Value::Null => Stored::Null,
        Value::Bool(value) => Stored::Integer((*value).into()),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Stored::Integer),
        other => params::bytes_of(other).map_or_else(|| Stored::Text(params::spelt(other)), Stored::Blob),
    }
}

fn cell(value: ValueRef) -> String {
    match value {
        ValueRef::Null => rows::null(),
        ValueRef::Integer(number) => rows::integer(number),
        ValueRef::Real(number) => rows::float(number),
        ValueRef::Text(bytes) => str::from_utf8(bytes).map_or_else(|_| rows::blob(bytes), rows::text),
        ValueRef::Blob(bytes) => rows::blob(bytes),
    }
}

fn explain(database: &Database, cause: &rusqlite::Error, write: bool) -> Error {
    let (code, text) = match cause {
        rusqlite::Error::MultipleStatement => {
            return invalid("there is more than one statement").hint("send one at a time");
        }
        rusqlite::Error::SqlInputError { error, msg, .. } => (Some(error.code), msg.clone()),
        other => (other.sqlite_error_code(), other.to_string()),
    };
    match code {
        _ if code == Some(ErrorCode::AuthorizationForStatementDenied) || text.starts_with("not authorized") => {
            forbidden("no statement may attach a file, load code, change a setting or control a transaction")
        }
        Some(ErrorCode::ReadOnly) if !write => read_only(),
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => database.unavailable(&text),
        Some(ErrorCode::TooBig | ErrorCode::OutOfMemory | ErrorCode::OperationInterrupted) => {
            let (one, all) = (Size(MAX_VALUE as u64), Size(HEAP_FOR_STATEMENTS as u64));
            Error::new(Code::Limit, format!("the statement needs a value over {one}, or over {all} in all"))
                .hint("ask for less")
        }
        Some(ErrorCode::NotADatabase | ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::DatabaseCorrupt) => {
            database.unusable(&text, "check that `sqlite` names a SQLite database, and the permissions of its folder")
        }
        _ => rejected(&text),
    }
}
