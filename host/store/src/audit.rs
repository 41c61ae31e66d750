//! The hash-chained record of every call, denial and effect.

mod anchor;
mod append;
mod memories;
mod search;

use serde::{Deserialize, Serialize};
use toolcell_core::{Action, Code, Denial, Digest, Error, Result};

pub use self::anchor::Anchor;
pub(crate) use self::append::Sealed;
pub use self::append::step_aside;
pub use self::search::{Cursor, Filter, MAX_PAGE, Page};
use crate::database::sql;
use crate::{Row, Store};

/// Longer arguments are kept as their digest alone.
pub const MAX_KEPT_ARGUMENTS: usize = 16 << 10;

const PAGE: i64 = 1000;

/// What a record is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A call ended.
    #[default]
    Call,
    /// An effect is about to happen. Its call's own record follows, unless the process dies.
    Intent,
    /// A call's changes were taken back.
    Undo,
    /// An operator settled a call in doubt.
    Resolve,
    /// An operator answered a waiting question.
    Answer,
    /// Memories were changed outside a call.
    Memory,
}

impl std::fmt::Display for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What the chain holds: metadata and salted digests, never a payload.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// Milliseconds since 1970. Set when it is recorded.
    pub time: i64,
    /// What it is about.
    pub event: Event,
    /// The project's id.
    pub project: String,
    /// The call that it belongs to.
    pub call_id: String,
    /// The tool's name.
    pub tool: String,
    /// Who made the call.
    pub caller: String,
    /// `ok` or an error code.
    pub outcome: String,
    /// The run that the call is part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// The build of the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub component: Option<Digest>,
    /// Of the salt and the arguments. Set when it is recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments_digest: Option<Digest>,
    /// How long the call took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub micros: Option<u64>,
    /// Its result was stored under its key.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
    /// Its result came from the cache.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cached: bool,
    /// Its effects were only listed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// Who or what said yes or no, the rule that denied the call, or what an operator decided.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<String>,
    /// The access that the tool tried and did not have.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<Denial>,
    /// What it did.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Action>,
}

/// An entry with its place in the chain, and its payload while that is kept.
#[derive(Clone, Debug, Serialize)]
pub struct Record {
    /// Its place in the chain.
    pub seq: i64,
    /// What it says.
    #[serde(flatten)]
    pub entry: Entry,
    /// The call's, until they are collected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<serde_json::Value>,
}

/// The end of the chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Head {
    /// The last record's place.
    pub seq: i64,
    /// Its hash, which covers every record before it.
    pub hash: Digest,
}

impl Head {
    pub(crate) fn then(self, entry: &str) -> Self {
        let seq = self.seq.saturating_add(1);
        Self { seq, hash: Digest::of_parts(&[&self.hash.0, &seq.to_le_bytes(), entry.as_bytes()]) }
    }
}

impl Store {
    /// The end of the chain. Whoever reads `audit` asks for this first, since it brings the chain up to date.
    pub async fn head(&self) -> Result<Head> {
        self.chain().await?;
        self.chained_head().await
    }

    pub(crate) async fn chained_head(&self) -> Result<Head> {
        let last = self.query_one(sql!("SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1")).await?;
        match last {
            Some(row) if row.int(0)? == i64::MAX => Err(broken(i64::MAX, "its number is out of range")),
            Some(row) => Ok(Head { seq: row.int(0)?, hash: row.digest(1)? }),
            None => Ok(Head::default()),
        }
    }

    async fn page_after(&self, seq: i64) -> Result<Vec<Row>> {
        self.query(sql!("SELECT * FROM audit WHERE seq > $1 ORDER BY seq LIMIT $2", seq, PAGE)).await
    }

    /// Walks the whole chain. Fails with `tampered` at the first record that does not fit, or if the stored memories
    /// are not those that it records.
    pub async fn verify(&self) -> Result<Head> {
        let head = self.verify_after(Head::default()).await?;
        self.verify_memories().await.map(|()| head)
    }

    /// Walks the records after a head that has been verified, which must still be there.
    pub async fn verify_after(&self, mut head: Head) -> Result<Head> {
        self.chain().await?;
        let mut after = if head.seq == 0 { i64::MIN } else { head.seq };
        let known = sql!("SELECT 1 FROM audit WHERE seq = $1 AND hash = $2", head.seq, head.hash);
        if head.seq != 0 && self.query_one(known).await?.is_none() {
            return Err(broken(head.seq, "it was changed or removed"));
        }
        loop {
            tokio::task::yield_now().await;
            let page = self.page_after(after).await?;
            if page.is_empty() {
                return Ok(head);
            }
            for row in page {
                after = row.int(0)?;
                head = head.then(row.text(1).unwrap_or_default());
                if after != head.seq {
                    return Err(broken(head.seq, "it is missing"));
                }
                if row.digest(2).ok() != Some(head.hash) {
                    return Err(broken(head.seq, "it was changed"));
                }
                if !payload_fits(&row).unwrap_or(false) {
                    return Err(broken(head.seq, "its arguments were changed"));
                }
            }
        }
    }

    /// Deletes the payloads of a project's records from before `time`. The chain still verifies.
    pub async fn collect_arguments(&self, project: &str, time: i64) -> Result<usize> {
        let (mut count, mut after) = (0, 0);
        loop {
            let page = sql!(
                "SELECT seq, entry FROM audit WHERE seq > $1 AND salt IS NOT NULL ORDER BY seq LIMIT $2",
                after,
                PAGE
            );
            let (page, mut batch) = (self.query(page).await?, vec![]);
            let mut done = page.is_empty();
            for row in page {
                let entry: Entry = row.json(1)?;
                (after, done) = (row.int(0)?, entry.time >= time);
                if !done && entry.project == project {
                    batch.push(sql!("UPDATE audit SET salt = NULL, arguments = NULL WHERE seq = $1", after));
                }
            }
            count += batch.len();
            self.apply(batch).await?;
            if done {
                return Ok(count);
            }
        }
    }
}

fn record(row: &Row) -> Result<Record> {
    Ok(Record { seq: row.int(0)?, entry: row.json(1)?, arguments: row.json(4).ok() })
}

fn payload_fits(row: &Row) -> Result<bool> {
    let Some(arguments) = row.maybe(4, Row::text)? else { return Ok(true) };
    Ok(row.json::<Entry>(1)?.arguments_digest == Some(Digest::of_parts(&[row.blob(3)?, arguments.as_bytes()])))
}

fn broken(seq: i64, cause: &str) -> Error {
    Error::new(Code::Tampered, format!("the audit chain is broken at record {seq}: {cause}"))
        .hint("the records before it are intact; compare the store with a backup")
}
