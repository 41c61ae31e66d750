//! The vectors of memories in pgvector, where the server has it.
//!
//! The table is no part of the migrations, since the extension is optional and every row can be made again. A row
//! refers to the piece of derived data that it copies, so whatever deletes that, a purge above all, deletes the row.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use toolcell_core::Result;

use super::schema::TURN;
use crate::database::sql;
use crate::memories::key;
use crate::runs::Owner;
use crate::{Statement, Store, Value, json};

/// The start of the names of the derived pieces that say which versions have a row. A purge deletes all of `s1/`.
pub const INDEXED: &str = "s1/pg/";
/// Among no more than this many, each vector is compared.
const EXACT: usize = 2000;
/// The most dimensions that an HNSW index takes.
const MAX_INDEXED: usize = 4000;

/// pgvector, or why it is not in use.
pub type Found = std::result::Result<Arc<Pgvector>, String>;

/// The extension, with toolcell's table.
pub struct Pgvector {
    /// Such as `0.8.1`.
    pub version: String,
    /// The schema that it is installed in, quoted.
    home: String,
    /// The dimensions whose index has been seen to.
    indexed: Mutex<BTreeSet<usize>>,
}

/// The vector of a version.
pub struct Indexed {
    /// The version's place in the history.
    pub seq: u64,
    /// The piece of derived data that has the same vector. When that is deleted, so is this.
    pub name: String,
    /// Of length 1.
    pub vector: Vec<f32>,
}

/// A type's dimensions and schema cannot be parameters. There are few such texts, so each is kept for good.
fn statement(text: String, params: Vec<Value>) -> Statement {
    static TEXTS: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut texts = TEXTS.lock();
    let sql = texts.get(text.as_str()).copied().unwrap_or_else(|| text.leak());
    texts.insert(sql);
    Statement { sql, params, is_guard: false }
}

const HAS_TABLE: &str = "EXISTS (SELECT FROM pg_attribute WHERE attname = 'embedding'
    AND attrelid = to_regclass(quote_ident(current_schema()) || '.memory_vectors'))";

impl Store {
    /// Sets pgvector up if that is still to do. `None` on SQLite.
    pub async fn pgvector(&self) -> Result<Option<Found>> {
        let Some(known) = &self.pgvector else { return Ok(None) };
        let mut known = known.lock().await;
        if known.is_none() {
            *known = Some(match self.set_up_pgvector().await {
                Err(error) if error.retryable => return Err(error),
                found => found.unwrap_or_else(|refusal| Err(refusal.message)),
            });
        }
        Ok(known.clone())
    }

    async fn set_up_pgvector(&self) -> Result<Found> {
        let turn = || sql!("SELECT pg_advisory_xact_lock($1)", TURN);
        let select = format!(
            "SELECT extversion, extnamespace::regnamespace::text, {HAS_TABLE},
                 string_to_array(extversion, '.')::int[] >= '{{0,8}}' FROM pg_extension WHERE extname = 'vector'"
        );
        let installed = || self.query_one(statement(select.clone(), vec![]));
        let mut found = installed().await?;
        if found.is_none()
            && !self.query(sql!("SELECT FROM pg_available_extensions WHERE name = 'vector'")).await?.is_empty()
        {
            self.apply(vec![turn(), sql!("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")]).await?;
            found = installed().await?;
        }
        let Some(row) = found else { return Ok(Err("the server does not have pgvector".into())) };
        let (version, home) = (row.text(0)?.to_owned(), row.text(1)?.to_owned());
        if row.int(3)? == 0 {
            return Ok(Err(format!("pgvector {version} is older than 0.8")));
        }
        if row.int(2)? == 0 {
            // Dropping the extension leaves the table without its column, and a restore may leave the marks alone.
            let create = format!(
                "DO $make$ BEGIN IF NOT {HAS_TABLE} THEN
                     EXECUTE format('DROP TABLE IF EXISTS %I.memory_vectors', current_schema());
                     DELETE FROM memory_derived WHERE starts_with(name, '{INDEXED}');
                     CREATE TABLE memory_vectors (
                         owner BYTEA, model TEXT COLLATE \"C\", seq BIGINT, name TEXT COLLATE \"C\" NOT NULL,
                         dimensions BIGINT NOT NULL, embedding {home}.halfvec NOT NULL, PRIMARY KEY (owner, model, seq),
                         FOREIGN KEY (owner, name) REFERENCES memory_derived ON DELETE CASCADE
                     );
                     CREATE INDEX memory_vectors_by_name ON memory_vectors (name, owner);
                 END IF; END $make$"
            );
            self.apply(vec![turn(), statement(create, vec![])]).await?;
        }
        Ok(Ok(Arc::new(Pgvector { version, home, indexed: Mutex::default() })))
    }

    /// After a failure the server is looked at afresh, since the extension or the table may have been dropped.
    async fn run_on_vectors(&self, batch: Vec<Statement>) -> Result<Vec<u64>> {
        let rows = self.db.run(batch, crate::Durability::Process).await;
        if let (Err(_), Some(known)) = (&rows, &self.pgvector) {
            known.lock().await.take();
        }
        rows?.unwrap_or_default().iter().map(|row| row.int(0).map(i64::cast_unsigned)).collect()
    }
}

impl Pgvector {
    /// Adds a model's vectors, in one transaction with `first`, which must store any piece that they refer to.
    pub async fn add(
        &self,
        store: &Store,
        owner: &Owner,
        model: &str,
        mut first: Vec<Statement>,
        vectors: Vec<Indexed>,
    ) -> Result<()> {
        let home = &self.home;
        let insert = format!(
            "INSERT INTO memory_vectors VALUES ($1, $2, $3, $4, $5, $6::{home}.halfvec) ON CONFLICT DO NOTHING"
        );
        let insert = statement(insert, vec![]).sql;
        for Indexed { seq, name, vector } in vectors {
            self.index(store, vector.len()).await?;
            let row = sql!("", key(owner), model, seq.cast_signed(), name, vector.len() as i64, json(&vector)?);
            first.push(Statement { sql: insert, ..row });
        }
        store.run_on_vectors(first).await.map(drop)
    }

    /// Each number of dimensions has an index of its own, made before its first row so that there is nothing to build.
    async fn index(&self, store: &Store, dimensions: usize) -> Result<()> {
        if dimensions > MAX_INDEXED || self.indexed.lock().contains(&dimensions) {
            return Ok(());
        }
        let (home, name) = (&self.home, format!("memory_vectors_{dimensions}"));
        let exists = sql!("SELECT FROM pg_indexes WHERE schemaname = current_schema() AND indexname = $1", &name);
        if store.query(exists).await?.is_empty() {
            let create = format!(
                "CREATE INDEX IF NOT EXISTS {name} ON memory_vectors
                 USING hnsw ((embedding::{home}.halfvec({dimensions})) {home}.halfvec_ip_ops) WHERE dimensions = {dimensions}"
            );
            match store.apply(vec![sql!("SELECT pg_advisory_xact_lock($1)", TURN), statement(create, vec![])]).await {
                Err(error) if error.retryable => return Err(error),
                // Only the table's owner may add an index, and a search is right without one.
                _ => {}
            }
        }
        self.indexed.lock().insert(dimensions);
        Ok(())
    }

    /// The `count` nearest to `vector` of the versions in `among`, which is sorted.
    pub async fn nearest(
        &self,
        store: &Store,
        owner: &Owner,
        model: &str,
        vector: &[f32],
        among: &[u64],
        count: usize,
    ) -> Result<Vec<u64>> {
        let (home, dimensions, vector) = (&self.home, vector.len(), json(&vector)?);
        // The subquery has the vector parsed once, and not for each row.
        let distance = format!("OPERATOR({home}.<#>) (SELECT $3::{home}.halfvec({dimensions}))");
        let select = |filter: &str, order: String, among: Value| {
            let text = format!(
                "SELECT seq FROM memory_vectors WHERE owner = $1 AND model = $2 AND dimensions = {dimensions}
                 AND {filter} ORDER BY {order} LIMIT $5"
            );
            statement(text, sql!("", key(owner), model, &vector, among, count as i64).params)
        };
        if among.len() > EXACT.max(count) && dimensions <= MAX_INDEXED {
            let mut bits = vec![0u8; among.last().map_or(0, |last| *last as usize / 8 + 1)];
            among.iter().for_each(|seq| bits[*seq as usize / 8] |= 1 << (seq % 8));
            let filter = "CASE WHEN seq < 8 * length($4) THEN get_bit($4, seq) = 1 END";
            let batch = vec![
                // The scan goes on until enough rows have passed the filters, which the planner cannot estimate.
                sql!("SET LOCAL hnsw.iterative_scan = relaxed_order"),
                sql!("SET LOCAL hnsw.ef_search = 400"),
                sql!("SET LOCAL enable_sort = off"),
                select(filter, format!("embedding::{home}.halfvec({dimensions}) {distance}"), bits.into()),
            ];
            let found = store.run_on_vectors(batch).await?;
            // It gives up early where nearly all that is near belongs to other owners, or is filtered out.
            if found.len() == count {
                return Ok(found);
            }
        }
        let list = format!("{{{}}}", Vec::from_iter(among.iter().map(u64::to_string)).join(","));
        let filter = "seq = ANY (ARRAY(SELECT unnest($4::bigint[])))";
        store.run_on_vectors(vec![select(filter, format!("embedding {distance}, seq DESC"), list.into())]).await
    }
}
