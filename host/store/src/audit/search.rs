//! Finding records, at a cost that follows what is found and not the length of the chain.
//!
//! The chain is indexed in blocks, and only when it is searched. A search reads the blocks that can hold a
//! match, and the few records after the last block.

use std::collections::{BTreeSet, HashMap};

use toolcell_core::policy::NameGlob;
use toolcell_core::{Digest, Result};

use super::{Entry, Event, Record, record};
use crate::database::sql;
use crate::{Row, Statement, Store, Value};

/// The records in a block.
const BLOCK: usize = 256;
/// One page looks at no more blocks than this.
const MAX_BLOCKS: usize = 64;
/// Whoever changes the index takes turns under this name.
const INDEX: &str = "audit index";
/// The term that every block has.
const ANY: i64 = 0;
/// The most records in a page.
pub const MAX_PAGE: usize = 1000;

/// Which records are wanted. What is left out does not matter.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only this project's.
    pub project: Option<String>,
    /// Only those of tools that match.
    pub tool: Option<NameGlob>,
    /// Only this caller's.
    pub caller: Option<String>,
    /// `ok`, an error code, or [`Filter::FAILED`].
    pub outcome: Option<String>,
    /// Only this run's.
    pub run_id: Option<String>,
    /// Milliseconds since 1970.
    pub since: Option<i64>,
    /// The first millisecond that is left out.
    pub until: Option<i64>,
    /// Also intents and operators' answers. Otherwise there is one record for each call, and an intent
    /// stands in for a call that never ended.
    pub every_event: bool,
}

/// Where a page starts, and which way it goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cursor {
    /// Backwards from the end.
    Newest,
    /// Backwards from before this record.
    Before(i64),
    /// Forwards from the start.
    Oldest,
    /// Forwards from after this record.
    After(i64),
}

/// Some of the matches. It may be short, or empty, and still have a `next`.
#[derive(Debug)]
pub struct Page {
    /// Those that were found.
    pub records: Vec<Record>,
    /// Where to go on, unless the search has ended.
    pub next: Option<Cursor>,
}

/// The number of the latest intent of each call that has not ended.
type Unended = HashMap<String, i64>;

fn is_a_call(entry: &Entry) -> bool {
    !matches!(entry.event, Event::Answer | Event::Resolve)
}

fn follow(unended: &mut Unended, seq: i64, entry: &Entry) {
    if entry.event == Event::Intent {
        unended.insert(entry.call_id.clone(), seq);
    } else if is_a_call(entry) {
        unended.remove(&entry.call_id);
    }
}

/// Two that collide only make a search read a block in vain.
fn term(field: &str, value: &str) -> i64 {
    let [a, b, c, d, e, f, g, h, ..] = Digest::of_parts(&[field.as_bytes(), value.as_bytes()]).0;
    i64::from_le_bytes([a, b, c, d, e, f, g, h])
}

fn terms(entry: &Entry) -> impl Iterator<Item = i64> {
    let tool = entry.tool.to_ascii_lowercase();
    let all = [
        Some(("project", entry.project.as_str())),
        Some(("tool", &tool)),
        tool.split_once('_').map(|(section, _)| ("section", section)),
        Some(("caller", &entry.caller)),
        Some(("outcome", &entry.outcome)),
        (entry.outcome != "ok").then_some(("outcome", Filter::FAILED)),
        entry.run_id.as_deref().map(|id| ("run", id)),
    ];
    all.map(|pair| pair.map(|(field, value)| term(field, value))).into_iter().flatten()
}

impl Filter {
    /// The outcome that stands for any but `ok`.
    pub const FAILED: &str = "failed";

    /// The terms of every match, with the one that is likely to be the rarest first.
    fn terms(&self) -> Vec<i64> {
        let tool = self.tool.as_ref().and_then(|glob| match glob.as_str().contains(['*', '?', '[', '{']) {
            true => Some(term("section", &glob.section()?)),
            false => Some(term("tool", &glob.as_str().to_ascii_lowercase())),
        });
        let of = |field, value: &Option<String>| value.as_ref().map(|value| term(field, value));
        let all = [
            of("run", &self.run_id),
            tool,
            of("caller", &self.caller),
            of("outcome", &self.outcome),
            of("project", &self.project),
        ];
        all.into_iter().flatten().collect()
    }

    fn admits(&self, Record { seq, entry, .. }: &Record, unended: &Unended) -> bool {
        let is = |wanted: &Option<String>, own: &String| wanted.as_ref().is_none_or(|wanted| wanted == own);
        let stands_for_its_call =
            || is_a_call(entry) && (entry.event != Event::Intent || unended.get(&entry.call_id) == Some(seq));
        is(&self.project, &entry.project)
            && is(&self.caller, &entry.caller)
            && (is(&self.outcome, &entry.outcome)
                || (self.outcome.as_deref() == Some(Self::FAILED) && entry.outcome != "ok"))
            && (self.run_id.is_none() || self.run_id == entry.run_id)
            && self.tool.as_ref().is_none_or(|glob| glob.matches(&entry.tool))
            && (self.since.unwrap_or(i64::MIN)..self.until.unwrap_or(i64::MAX)).contains(&entry.time)
            && (self.every_event || stands_for_its_call())
    }
}

/// The state of the index, and the records after it.
struct Indexed {
    last: i64,
    unended: Unended,
    tail: Vec<Row>,
}

impl Store {
    /// Up to `limit` records that `filter` admits, in the order that `cursor` goes.
    pub async fn search(&self, filter: &Filter, cursor: Cursor, limit: usize) -> Result<Page> {
        self.head().await?;
        let Indexed { last, mut unended, tail } = self.catch_up().await?;
        for row in &tail {
            follow(&mut unended, row.int(0)?, &row.json(1).unwrap_or_default());
        }
        let (forward, mut at) = match cursor {
            Cursor::Newest => (false, i64::MAX),
            Cursor::Before(seq) => (false, seq),
            Cursor::Oldest => (true, 0),
            Cursor::After(seq) => (true, seq),
        };
        let (limit, mut records, mut tail) = (limit.clamp(1, MAX_PAGE), vec![], Some(tail));
        let next = |at| Some(if forward { Cursor::After(at) } else { Cursor::Before(at) });
        for _ in 0..MAX_BLOCKS {
            // The tail comes first on the way back, and last on the way forward.
            let block =
                if forward || tail.is_none() { self.next_block(filter, forward, at, last).await? } else { None };
            let mut rows = match block {
                Some((first, last)) => {
                    self.query(sql!("SELECT * FROM audit WHERE seq BETWEEN $1 AND $2 ORDER BY seq", first, last))
                        .await?
                }
                None => match tail.take() {
                    Some(tail) => tail,
                    None => return Ok(Page { records, next: None }),
                },
            };
            if !forward {
                rows.reverse();
            }
            for row in rows {
                let seq = row.int(0)?;
                if if forward { seq > at } else { seq < at } {
                    at = seq;
                    records.extend(Some(record(&row)?).filter(|record| filter.admits(record, &unended)));
                }
                if records.len() == limit {
                    return Ok(Page { records, next: next(at) });
                }
            }
            // Somebody may have removed the block's outer records.
            at = block.map_or(at, |(first, last)| if forward { last } else { first });
        }
        Ok(Page { records, next: next(at) })
    }

    /// The first and last numbers of the nearest block beyond `at`, and not after `end`, that can hold a match.
    async fn next_block(&self, filter: &Filter, forward: bool, at: i64, end: i64) -> Result<Option<(i64, i64)>> {
        macro_rules! nearest {
            ($side:literal, $order:literal) => {
                concat!(
                    "SELECT NULL, COALESCE(MAX(last_seq), 0) FROM audit_blocks UNION ALL SELECT * FROM (
                     SELECT first_seq, b.last_seq FROM audit_terms t JOIN audit_blocks b ON b.last_seq = t.last_seq
                     WHERE t.term = $5 AND t.last_seq <= $2 AND latest >= $3 AND earliest < $4 AND ",
                    $side,
                    "
                       AND EXISTS (SELECT 1 FROM audit_terms WHERE term = $6 AND last_seq = t.last_seq)
                       AND EXISTS (SELECT 1 FROM audit_terms WHERE term = $7 AND last_seq = t.last_seq)
                       AND EXISTS (SELECT 1 FROM audit_terms WHERE term = $8 AND last_seq = t.last_seq)
                       AND EXISTS (SELECT 1 FROM audit_terms WHERE term = $9 AND last_seq = t.last_seq)
                     ORDER BY t.last_seq ",
                    $order,
                    " LIMIT 1) AS nearest"
                )
            };
        }
        let sql = if forward { nearest!("t.last_seq > $1", "ASC") } else { nearest!("first_seq < $1", "DESC") };
        // Spares the way back a walk from the newest block.
        let end = if forward { end } else { end.min(self.end_of_block(at).await?) };
        let (since, until, terms) =
            (filter.since.unwrap_or(i64::MIN), filter.until.unwrap_or(i64::MAX), filter.terms());
        let terms = (0..5).map(|index| terms.get(index).map_or(ANY, |term| *term).into());
        let params = [at, end, since, until].map(Value::Int).into_iter().chain(terms).collect();
        let select = Statement { sql, params, is_guard: false };
        loop {
            let (mut found, mut indexed) = (None, 0);
            for row in self.query(select.clone()).await? {
                match row.maybe(0, Row::int)? {
                    Some(first) => found = Some((first, row.int(1)?)),
                    None => indexed = row.int(1)?,
                }
            }
            // A verification may have emptied the index since this search began.
            if indexed >= end || self.catch_up().await?.last < end {
                return Ok(found);
            }
        }
    }

    async fn end_of_block(&self, seq: i64) -> Result<i64> {
        let select = sql!("SELECT last_seq FROM audit_blocks WHERE last_seq >= $1 ORDER BY last_seq LIMIT 1", seq);
        self.query_one(select).await?.map_or(Ok(i64::MAX), |row| row.int(0))
    }

    /// Indexes every full block that is not indexed yet.
    async fn catch_up(&self) -> Result<Indexed> {
        loop {
            let (last, mut unended) = self.index_state().await?;
            let rows = self
                .query(sql!("SELECT * FROM audit WHERE seq > $1 ORDER BY seq LIMIT $2", last, BLOCK as i64))
                .await?;
            let (Some(first), Some(end)) = (rows.first(), rows.get(BLOCK - 1)) else {
                return Ok(Indexed { last, unended, tail: rows });
            };
            let (before, mut all) = (unended.clone(), BTreeSet::from([ANY]));
            let (mut earliest, mut latest) = (i64::MAX, i64::MIN);
            for row in &rows {
                // `verify` reports a damaged record. It must not keep the others from being found.
                let entry: Entry = row.json(1).unwrap_or_default();
                (earliest, latest) = (earliest.min(entry.time), latest.max(entry.time));
                all.extend(terms(&entry));
                follow(&mut unended, row.int(0)?, &entry);
            }
            let (first, hash, end) = (first.int(0)?, end.blob(2).unwrap_or_default().to_vec(), end.int(0)?);
            // It adds nothing if another process got there first, or has emptied the index.
            let block = sql!(
                "INSERT INTO audit_blocks SELECT $1, $2, $3, $4, $5 WHERE (SELECT COALESCE(MAX(last_seq), 0) FROM audit_blocks) = $6",
                first,
                end,
                hash,
                earliest,
                latest,
                last
            );
            let mut batch = self.in_turn(INDEX);
            batch.push(block.guard());
            batch.extend(
                all.into_iter()
                    .map(|term| sql!("INSERT INTO audit_terms VALUES ($1, $2) ON CONFLICT DO NOTHING", term, end)),
            );
            let ended = before.iter().filter(|(id, seq)| unended.get(*id) != Some(seq));
            batch.extend(ended.map(|(id, _)| sql!("DELETE FROM audit_unended WHERE call_id = $1", id)));
            let begun = unended.iter().filter(|(_, seq)| **seq > last);
            batch.extend(begun.map(|(id, seq)| sql!("INSERT INTO audit_unended VALUES ($1, $2)", id, *seq)));
            self.apply(batch).await?;
            // The first search of a long chain must not hold up a server's other tasks.
            tokio::task::yield_now().await;
        }
    }

    /// The number of the last indexed record, and the calls that had not ended by then.
    async fn index_state(&self) -> Result<(i64, Unended)> {
        let select = sql!(
            "SELECT last_seq, NULL, (SELECT COUNT(*) FROM audit WHERE seq = last_seq AND audit.hash = audit_blocks.hash)
             FROM audit_blocks WHERE last_seq = (SELECT MAX(last_seq) FROM audit_blocks)
             UNION ALL SELECT seq, call_id, 1 FROM audit_unended"
        );
        let (mut last, mut unended) = (0, Unended::new());
        for row in self.query(select).await? {
            match row.maybe(1, Row::text)? {
                Some(call_id) => _ = unended.insert(call_id.into(), row.int(0)?),
                None if row.int(2)? == 1 => last = row.int(0)?,
                // The chain was cut short or replaced, as by restoring a backup of that table.
                None => return self.forget_index().await.map(|()| (0, Unended::new())),
            }
        }
        Ok((last, unended))
    }

    /// Empties the index, which the chain's hashes do not cover. The next search builds it again.
    pub async fn forget_index(&self) -> Result<()> {
        let mut batch = self.in_turn(INDEX);
        batch.extend([
            sql!("DELETE FROM audit_blocks"),
            sql!("DELETE FROM audit_terms"),
            sql!("DELETE FROM audit_unended"),
        ]);
        self.apply(batch).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Durability;

    async fn all(store: &Store, filter: &Filter, start: Cursor, limit: usize) -> Vec<i64> {
        let (mut found, mut next) = (vec![], Some(start));
        while let Some(cursor) = next {
            let page = store.search(filter, cursor, limit).await.unwrap();
            assert!(page.records.len() <= limit);
            found.extend(page.records.iter().map(|record| record.seq));
            next = page.next;
        }
        found
    }

    #[tokio::test]
    async fn a_search_finds_what_reading_every_record_does() {
        let folder = tempfile::tempdir().unwrap();
        let (store, mut random) = (Store::open(folder.path()).unwrap(), fastrand::Rng::with_seed(3));
        // Most values are the first, so that whole blocks lack the others.
        let mut rare = move |values: [&str; 3]| values[random.usize(..600).saturating_sub(597)].to_owned();
        let mut random = fastrand::Rng::with_seed(4);
        for round in 0..4 {
            for _ in 0..300 {
                let entry = Entry {
                    event: *random.choice(&[Event::Call, Event::Call, Event::Intent, Event::Answer]).unwrap(),
                    call_id: random.u8(..200).to_string(),
                    project: rare(["p", "q", "r"]),
                    tool: rare(["a_x", "a_Y", "b_x"]),
                    caller: rare(["local", "ann", "bob"]),
                    outcome: rare(["ok", "denied", "trap"]),
                    ..Entry::default()
                };
                store.record(entry, None, vec![], Durability::Process).await.unwrap();
            }
            if round == 3 {
                store.apply(vec![sql!("DELETE FROM audit WHERE seq > 700")]).await.unwrap();
            }
            let rows = store.query(sql!("SELECT * FROM audit ORDER BY seq")).await.unwrap();
            let (records, mut unended): (Vec<_>, _) =
                (rows.iter().map(|row| record(row).unwrap()).collect(), Unended::new());
            records.iter().for_each(|record| follow(&mut unended, record.seq, &record.entry));
            for _ in 0..12 {
                let mut some = |values: &[&str]| values.get(random.usize(..3 * values.len())).map(|it| it.to_string());
                let filter = Filter {
                    project: some(&["p", "q"]),
                    tool: some(&["a_y", "a_*", "*_x"]).map(|glob| glob.try_into().unwrap()),
                    caller: some(&["local", "ann"]),
                    outcome: some(&["ok", "denied", "failed"]),
                    since: random.choice(&records).map(|it| it.entry.time).filter(|_| random.bool()),
                    until: random.choice(&records).map(|it| it.entry.time).filter(|_| random.u8(..4) == 0),
                    every_event: random.bool(),
                    run_id: None,
                };
                let mut expected: Vec<_> =
                    records.iter().filter(|it| filter.admits(it, &unended)).map(|it| it.seq).collect();
                assert_eq!(all(&store, &filter, Cursor::Oldest, 150).await, expected, "{filter:?}");
                expected.reverse();
                assert_eq!(all(&store, &filter, Cursor::Newest, 150).await, expected, "{filter:?}");
            }
        }
    }
}
