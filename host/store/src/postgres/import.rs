//! Copies a SQLite store into an empty PostgreSQL one, whole or not at all.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error as Failure};
use toolcell_core::{Code, Error, Result};

use super::{Pool, Postgres, Settings, schema};
use crate::Store;
use crate::sqlite::Snapshot;

/// Of one machine, or of PostgreSQL alone.
const NOT_COPIED: &[&str] =
    &["trust", "market_indexes", "revocations", "store", "locks", "audit_inbox", "notes", "memory_vectors"];

/// How many rows each table got.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Imported(pub BTreeMap<String, u64>);

struct Table {
    name: String,
    columns: Vec<String>,
    types: Vec<Type>,
    /// The column that numbers its rows.
    identity: Option<String>,
}

impl Store {
    /// Copies the SQLite store in `folder` to the server, where `project` becomes the id of the project that
    /// replicas share. The SQLite store is left as it is. It blocks until that is done.
    pub fn import(folder: &Path, settings: Settings, project: &str) -> Result<Imported> {
        let (source, database, project) = (Snapshot::open(folder)?, Postgres::start(settings)?, project.to_owned());
        let pool = database.pool.clone();
        // Rows of SQLite cannot move between threads, so this one drives the copy.
        let copy = move || pool.runtime.block_on(import(&pool, &source, &project));
        std::thread::scope(|scope| scope.spawn(copy).join()).unwrap_or_else(|crash| std::panic::resume_unwind(crash))
    }
}

async fn import(pool: &Pool, source: &Snapshot, project: &str) -> Result<Imported> {
    schema::prepare(pool).await?;
    let failed = |cause: Failure| pool.explain(&cause);
    let client = pool.in_time(pool.connect()).await?;
    let tables = tables(&client).await.map_err(failed)?;
    let names = || tables.iter().map(|table| table.name.as_str()).chain(["audit_inbox"]);
    let begin = format!("BEGIN; LOCK TABLE {}", names().collect::<Vec<_>>().join(", "));
    client.batch_execute(&begin).await.map_err(failed)?;
    for name in names() {
        if client.query_opt(&format!("SELECT FROM {name} LIMIT 1"), &[]).await.map_err(failed)?.is_some() {
            let message = format!("the store {} is in use already: `{name}` has rows", pool.settings.server);
            return Err(Error::new(Code::Conflict, message)
                .hint("two chains cannot be joined; name an empty database, or another `store.schema`"));
        }
    }

    let mut imported = Imported::default();
    for Table { name, columns, types, identity } in &tables {
        let list = columns.iter().map(|column| format!("\"{column}\"")).collect::<Vec<_>>().join(", ");
        let sink = client.copy_in(&format!("COPY {name} ({list}) FROM STDIN BINARY")).await.map_err(failed)?;
        let mut writer = std::pin::pin!(BinaryCopyInWriter::new(sink, types));
        let select = format!("SELECT {list} FROM {name}");
        source.each(&select, async |row| writer.as_mut().write_raw(&row.0).await.map_err(failed)).await?;
        imported.0.insert(name.clone(), writer.finish().await.map_err(failed)?);
        if let Some(column) = identity {
            let go_on = format!(
                "SELECT setval(pg_get_serial_sequence('{name}', '{column}'), GREATEST(MAX({column}), {}, 1)) FROM {name}",
                source.last_number(name)?
            );
            client.batch_execute(&go_on).await.map_err(failed)?;
        }
    }
    client.execute("UPDATE store SET project = $1", &[&project]).await.map_err(failed)?;
    client.batch_execute("COMMIT").await.map_err(failed).map(|()| imported)
}

async fn tables(client: &Client) -> Result<Vec<Table>, Failure> {
    let select = "SELECT relname::text, attname::text, atttypid, attidentity != '' FROM pg_class
        JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
        WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r' ORDER BY pg_class.oid, attnum";
    let mut tables: Vec<Table> = vec![];
    for row in client.query(select, &[]).await? {
        let (name, column): (String, String) = (row.try_get(0)?, row.try_get(1)?);
        if tables.last().is_none_or(|table| table.name != name) {
            tables.push(Table { name, columns: vec![], types: vec![], identity: None });
        }
        if let (Some(table), Some(kind)) = (tables.last_mut(), Type::from_oid(row.try_get(2)?)) {
            table.identity = row.try_get::<_, bool>(3)?.then(|| column.clone()).or(table.identity.take());
            table.columns.push(column);
            table.types.push(kind);
        }
    }
    tables.retain(|table| !NOT_COPIED.contains(&&*table.name));
    Ok(tables)
}
