//! The rows behind memories. What they mean is the business of `toolcell-memory`.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use toolcell_core::{Code, Digest, Error, Result};

use crate::database::sql;
use crate::runs::Owner;
use crate::{Durability, Row, Statement, Store, json};

/// One version of a memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VersionRow {
    /// Its place in the history.
    pub seq: i64,
    /// The memory's id.
    pub id: String,
    /// The version that it replaces.
    pub previous: Option<i64>,
    /// In milliseconds since 1970.
    pub time: i64,
    /// The change that it is part of.
    pub change: String,
    /// The run that made it.
    pub run_id: Option<String>,
    /// What was done.
    pub operation: String,
    /// Where the memory is kept.
    pub namespace: String,
    /// What no two live memories share.
    pub slot: Option<String>,
    /// The memory as JSON, if this version has one.
    pub body: Option<String>,
}

/// Which of an owner's versions to read. They come oldest first.
#[derive(Clone, Debug)]
pub enum Select<'a> {
    /// The last one whose time is at or before this.
    LastAt(i64),
    /// Those with these numbers, from the first up to but not including the second.
    Between(u64, u64),
    /// Those with these numbers.
    Numbered(&'a [u64]),
    /// The last one of each of these ids.
    LastOf(&'a [String]),
    /// The last one that had each of these slots.
    LastIn(&'a [String]),
    /// Every one of an id.
    AllOf(&'a str),
    /// Those that a change, a call or a run made.
    MadeBy(&'a str),
}

/// Ends a statement with the rows of a list, which each database spells in its own way, and a closing bracket.
macro_rules! with_list {
    ($store:expr, $start:literal, $owner:expr, $list:expr) => {
        Statement {
            sql: match $store.is_shared() {
                true => concat!($start, "json_array_elements_text($2::text::json) AS list (value))"),
                false => concat!($start, "json_each($2) AS list)"),
            },
            ..sql!("", $owner, json(&$list)?)
        }
    };
}

pub(crate) fn key(owner: &Owner) -> Vec<u8> {
    Digest::of_parts(&[owner.project.as_bytes(), owner.caller.as_bytes()]).0[..16].to_vec()
}

/// What stands for a version on the audit chain. `item` is its JSON.
pub fn digest(salt: &str, id: &str, item: &[u8]) -> Digest {
    Digest::of_parts(&[salt.as_bytes(), id.as_bytes(), item])
}

/// What stands for a change of more versions than a record lists.
pub fn digest_of_all(digests: impl Iterator<Item = Digest>) -> Digest {
    Digest::of(digests.flat_map(|digest| digest.0).collect::<Vec<_>>())
}

/// Adds versions. Hold the owner's lock, so that their numbers are free.
pub fn append(owner: &Owner, rows: Vec<VersionRow>) -> Vec<Statement> {
    let key = key(owner);
    let inserts = rows.into_iter().map(|row| {
        sql!(
            "INSERT INTO memory_versions VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
            key.clone(),
            row.seq,
            row.id,
            row.previous,
            row.time,
            row.change,
            row.run_id,
            row.operation,
            row.namespace,
            row.slot,
            row.body
        )
    });
    inserts.chain([Store::outdate_cache(&owner.project)]).collect()
}

/// Empties every version of an id.
pub fn erase(owner: &Owner, id: &str) -> Statement {
    sql!("UPDATE memory_versions SET slot = NULL, body = NULL WHERE owner = $1 AND id = $2", key(owner), id)
}

/// Stores a piece of derived data.
pub fn keep(owner: &Owner, name: String, bytes: Vec<u8>) -> Statement {
    sql!(
        "INSERT INTO memory_derived VALUES ($1, $2, $3) ON CONFLICT (owner, name) DO UPDATE SET bytes = $3",
        key(owner),
        name,
        bytes
    )
}

/// Deletes the derived data whose name, which is ASCII, starts with `prefix`.
pub fn discard(owner: &Owner, prefix: &str) -> Statement {
    let end = format!("{prefix}\x7f");
    sql!("DELETE FROM memory_derived WHERE owner = $1 AND name >= $2 AND name < $3", key(owner), prefix, end)
}

impl Store {
    /// The owner's versions that `select` names.
    pub async fn memory_versions(&self, owner: &Owner, select: Select<'_>) -> Result<Vec<VersionRow>> {
        let owner = key(owner);
        // Each is one statement, since a batch would wait for the right to write.
        let statement = match select {
            Select::LastAt(time) => sql!(
                "SELECT * FROM memory_versions WHERE owner = $1 AND time <= $2 ORDER BY time DESC, seq DESC LIMIT 1",
                owner,
                time
            ),
            Select::Between(start, end) => sql!(
                "SELECT * FROM memory_versions WHERE owner = $1 AND seq >= $2 AND seq < $3",
                owner,
                start.cast_signed(),
                end.cast_signed()
            ),
            Select::Numbered(numbers) => with_list!(
                self,
                "SELECT * FROM memory_versions WHERE owner = $1 AND seq IN (SELECT CAST(value AS BIGINT) FROM ",
                owner,
                numbers
            ),
            Select::LastOf(ids) => with_list!(
                self,
                "SELECT * FROM memory_versions WHERE owner = $1 AND seq IN (
                     SELECT (SELECT MAX(seq) FROM memory_versions AS own WHERE own.owner = $1 AND own.id = list.value)
                     FROM ",
                owner,
                ids
            ),
            Select::LastIn(slots) => with_list!(
                self,
                "SELECT * FROM memory_versions WHERE owner = $1 AND seq IN (
                     SELECT (SELECT MAX(seq) FROM memory_versions AS own WHERE own.owner = $1 AND own.slot = list.value)
                     FROM ",
                owner,
                slots
            ),
            Select::AllOf(id) => sql!("SELECT * FROM memory_versions WHERE owner = $1 AND id = $2", owner, id),
            Select::MadeBy(id) => sql!(
                "SELECT * FROM memory_versions WHERE owner = $1 AND change = $2
                 UNION ALL SELECT * FROM memory_versions WHERE owner = $1 AND run_id = $2 AND change != $2",
                owner,
                id
            ),
        };
        let mut rows = self.query(statement).await?.iter().map(version).collect::<Result<Vec<_>>>()?;
        rows.sort_by_key(|row| row.seq);
        Ok(rows)
    }

    /// Those of the named pieces of derived data that exist.
    pub async fn memory_derived(&self, owner: &Owner, names: &[String]) -> Result<Vec<(String, Vec<u8>)>> {
        let select = with_list!(
            self,
            "SELECT name, bytes FROM memory_derived WHERE owner = $1 AND name IN (SELECT value FROM ",
            key(owner),
            names
        );
        let piece = |Row(values)| match <[_; 2]>::try_from(values) {
            Ok([crate::Value::Text(name), crate::Value::Blob(bytes)]) => Some((name, bytes)),
            _ => None,
        };
        Ok(self.query(select).await?.into_iter().filter_map(piece).collect())
    }

    /// Rewrites the database and empties its log, so that no deleted byte is left in either. A server's files
    /// are its administrator's to clean.
    pub async fn scrub(&self) -> Result<()> {
        const PATIENCE: Duration = Duration::from_secs(20);
        if self.is_shared() {
            return Ok(());
        }
        self.db.run(vec![sql!("VACUUM")], Durability::Machine).await?;
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            let rows = self.db.run(vec![sql!("PRAGMA wal_checkpoint(TRUNCATE)")], Durability::Machine).await?;
            if rows.unwrap_or_default().first().is_some_and(|busy| busy.int(0) == Ok(0)) {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Err(Error::new(Code::Storage, "deleted text is still in the store's log, which another program is reading")
            .hint("close that program, and purge again"))
    }
}

fn version(row: &Row) -> Result<VersionRow> {
    let text = |column| row.text(column).map(String::from);
    let optional = |column| row.maybe(column, Row::text).map(|text| text.map(String::from));
    Ok(VersionRow {
        seq: row.int(1)?,
        id: text(2)?,
        previous: row.maybe(3, Row::int)?,
        time: row.int(4)?,
        change: text(5)?,
        run_id: optional(6)?,
        operation: text(7)?,
        namespace: text(8)?,
        slot: optional(9)?,
        body: optional(10)?,
    })
}
