//! Comparing the stored versions of memories with the digests that the chain has for them.
//!
//! A change is stored with its record, under its owner's lock. So an owner's versions are in the order of their records.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::value::RawValue;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Action, Code, Digest, Error, Result};

use super::{Entry, Event, PAGE};
use crate::Store;
use crate::database::sql;
use crate::memories::{Select, VersionRow, digest, digest_of_all, key};
use crate::runs::Owner;

/// How far one owner's history has been matched.
#[derive(Default)]
struct Progress {
    next: u64,
    purged: HashSet<String>,
    /// Records that do not fit, each with the emptied ids of which a later purge would explain that.
    doubts: Vec<(i64, Vec<String>)>,
}

fn digest_of(row: &VersionRow) -> Option<Digest> {
    #[derive(Deserialize)]
    struct Body<'a> {
        salt: &'a str,
        #[serde(borrow)]
        item: &'a RawValue,
    }
    let Some(body) = &row.body else { return Some(removal(&row.id)) };
    serde_json::from_str::<Body>(body).ok().map(|body| digest(body.salt, &row.id, body.item.get().as_bytes()))
}

fn removal(id: &str) -> Digest {
    digest("", id, b"null")
}

/// An item that loses its key to another is forgotten just before, and the record lists only the other.
fn is_forgetting(row: &VersionRow) -> bool {
    row.operation == "forget" && row.body.is_none()
}

fn tampered(cause: String) -> Error {
    Error::new(Code::Tampered, format!("the stored memories differ from the audit chain: {cause}"))
        .hint("the chain itself is intact; compare the store with a backup")
}

fn unlike(seq: i64, id: &str) -> Error {
    tampered(format!("`{}` is not as record {seq} left it", one_line(&clip(id, 100))))
}

impl Progress {
    /// Matches the versions that stand for one effect of record `seq`, and gives their ids.
    fn take(&mut self, seq: i64, action: &Action, rows: &mut &[VersionRow]) -> Result<Vec<String>> {
        let before = rows.len();
        let mut next = |wanted: Option<Digest>| {
            let start = rows.iter().position(|row| !is_forgetting(row) || digest_of(row) == wanted)?;
            let row = rows[start].clone();
            *rows = &rows[start + 1..];
            Some(row)
        };
        let (taken, fits) = match action {
            // A change that waited while its item was purged is dropped.
            Action::Memory { id, digest, .. } if self.purged.contains(id) && *digest != removal(id) => (vec![], true),
            Action::Memory { id, digest, namespace, .. } => {
                let row = next(Some(*digest)).filter(|row| row.id == *id && row.namespace == *namespace);
                let row = row.ok_or_else(|| unlike(seq, id))?;
                let fits = digest_of(&row) == Some(*digest);
                (vec![row], fits)
            }
            Action::Memories { count, digest } => {
                let taken: Option<Vec<_>> = (0..*count).map(|_| next(None)).collect();
                let taken = taken.ok_or_else(|| tampered(format!("some of those of record {seq} are missing")))?;
                let fits = digest_of_all(taken.iter().filter_map(digest_of)) == *digest;
                (taken, fits)
            }
            _ => (vec![], true),
        };
        if !fits {
            let emptied: Vec<_> = taken.iter().filter(|row| row.body.is_none()).map(|row| row.id.clone()).collect();
            match (&taken[..], &emptied[..]) {
                ([row], []) => return Err(unlike(seq, &row.id)),
                _ => self.doubts.push((seq, emptied)),
            }
        }
        self.next += (before - rows.len()) as u64;
        Ok(taken.into_iter().map(|row| row.id).collect())
    }
}

impl Store {
    /// Fails with `tampered` if a version of a memory was changed, emptied, removed or added behind the chain's back.
    pub(super) async fn verify_memories(&self) -> Result<()> {
        // Read first: whatever is added meanwhile has a record that the walk may not reach.
        let ends = self.query(sql!("SELECT owner, MIN(seq), MAX(seq) FROM memory_versions GROUP BY owner")).await?;
        let (mut owners, mut after) = (HashMap::<Vec<u8>, Progress>::new(), 0);
        loop {
            self.chain().await?;
            let page = sql!(
                "SELECT seq, entry FROM audit WHERE seq > $1 AND entry LIKE $2 ORDER BY seq LIMIT $3",
                after,
                r#"%"kind":"memor%"#,
                PAGE
            );
            let page = self.query(page).await?;
            if page.is_empty() {
                break;
            }
            for row in page {
                after = row.int(0)?;
                self.follow_memories(after, row.json(1)?, &mut owners).await?;
            }
            tokio::task::yield_now().await;
        }
        for end in ends {
            let vouched = owners.get(end.blob(0)?).map_or(0, |progress| progress.next);
            if end.int(1)? < 0 || end.int(2)?.cast_unsigned() >= vouched {
                return Err(tampered("there is one that no record stands for".into()));
            }
        }
        for Progress { purged, doubts, .. } in owners.values() {
            if let Some((seq, _)) = doubts.iter().find(|(_, emptied)| !emptied.iter().any(|id| purged.contains(id))) {
                return Err(tampered(format!("one of those of record {seq} was changed or emptied")));
            }
        }
        Ok(())
    }

    async fn follow_memories(&self, seq: i64, entry: Entry, owners: &mut HashMap<Vec<u8>, Progress>) -> Result<()> {
        if entry.event == Event::Intent || entry.dry_run || entry.replayed || entry.cached {
            return Ok(());
        }
        let count = |action: &Action| match action {
            Action::Memory { .. } => 1,
            Action::Memories { count, .. } => *count,
            _ => 0,
        };
        let most = 2 * entry.effects.iter().map(count).sum::<u64>();
        let owner = Owner { project: entry.project, caller: entry.caller };
        let progress = owners.entry(key(&owner)).or_default();
        let rows = self.memory_versions(&owner, Select::Between(progress.next, progress.next + most)).await?;
        let is_own =
            |(row, place): &(&VersionRow, u64)| row.seq.cast_unsigned() == *place && row.change == entry.call_id;
        let mut rows = &rows[..rows.iter().zip(progress.next..).take_while(is_own).count()];
        for action in &entry.effects {
            let ids = progress.take(seq, action, &mut rows)?;
            if entry.event == Event::Memory && entry.tool == "memory purge" {
                progress.purged.extend(ids);
            }
        }
        Ok(())
    }
}
