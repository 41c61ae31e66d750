//! Finding the copies of a text that calls and runs have left in the store.

use std::collections::HashSet;

use serde_json::Value;
use toolcell_core::Result;
use toolcell_core::text::harmless_json;

use crate::audit::Entry;
use crate::database::sql;
use crate::runs::Owner;
use crate::{Row, Statement, Store, json};

const PAGE: i64 = 500;
/// What stands in a run's events where the text stood.
const ERASED: &str = "[erased]";
/// A shorter text would be found in records that have nothing to do with it.
pub const MIN_TEXT: usize = 8;
const MIN_LABEL: usize = 4;
/// The fields of an event that a run needs unchanged in order to be read.
const STRUCTURE: &[&str] =
    &["type", "kind", "event", "role", "code", "status", "stop", "api", "id", "call_id", "run_id", "frame", "model"];

/// The fields of an event that hold what was said, in which even a single word is safe to change.
const SAID: &[&str] = &["text", "arguments", "structured"];

/// What marks a record as holding something that is to be erased.
pub struct Marks {
    ids: Vec<String>,
    texts: Vec<String>,
    labels: Vec<String>,
    calls: HashSet<String>,
}

/// Each text as it is, and as it is spelt inside one and two layers of JSON. The longest come first.
fn spellings<'a>(texts: impl Iterator<Item = &'a String>) -> Vec<String> {
    let escape = |text: &str| {
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let spell = |text: &String| {
        let (once, shown) = (escape(text), harmless_json(&escape(text)));
        [text.clone(), escape(&once), escape(&shown), once, shown]
    };
    let mut all = Vec::from_iter(texts.flat_map(spell).collect::<HashSet<_>>());
    all.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    all
}

impl Marks {
    /// `calls` are those that wrote the `texts`, and `ids` are what results name them by. `labels`, such as tags, mark
    /// nothing, and are blotted out of the events that are marked otherwise.
    pub fn new(ids: Vec<String>, texts: &[String], labels: &[String], calls: HashSet<String>) -> Self {
        let (long, short): (Vec<_>, Vec<_>) = texts.iter().partition(|text| text.len() >= MIN_TEXT);
        Self {
            ids: ids.into_iter().filter(|id| id.len() >= MIN_TEXT).collect(),
            texts: spellings(long.into_iter()),
            labels: spellings(labels.iter().chain(short).filter(|label| label.len() >= MIN_LABEL)),
            calls,
        }
    }

    pub(crate) fn are_in(&self, text: &str) -> bool {
        self.ids.iter().chain(&self.texts).any(|mark| text.contains(mark))
    }

    pub(crate) fn blot(&self, value: &mut Value, is_said: bool) {
        match value {
            Value::String(text) => {
                for spelling in self.texts.iter().chain(self.labels.iter().filter(|_| is_said)) {
                    *text = text.replace(spelling, ERASED);
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.blot(item, is_said)),
            Value::Object(fields) => {
                for (name, value) in fields {
                    let is_word = value.as_str().is_some_and(|text| !text.contains(' '));
                    if !(is_word && STRUCTURE.contains(&name.as_str())) {
                        self.blot(value, is_said || SAID.contains(&name.as_str()));
                    }
                }
            }
            _ => {}
        }
    }
}

impl Store {
    /// The statements that delete an owner's marked arguments, results and waiting questions, and that blot the
    /// texts out of the owner's runs. The chain still verifies after them, and keys are still recognised.
    pub async fn erase_traces(&self, owner: &Owner, marks: &Marks) -> Result<Vec<Statement>> {
        // This puts any record that is still on its way onto the chain.
        self.head().await?;
        let mut batch = vec![];
        let results = self.marked_results(owner, marks).await?;
        let mut own_results = HashSet::new();
        let mut after = 0;
        loop {
            let page =
                sql!("SELECT seq, entry, arguments FROM audit WHERE seq > $1 ORDER BY seq LIMIT $2", after, PAGE);
            let page = self.query(page).await?;
            let Some(last) = page.last() else { break };
            after = last.int(0)?;
            for row in &page {
                let entry: Entry = row.json(1)?;
                if entry.project != owner.project || entry.caller != owner.caller {
                    continue;
                }
                let has_result = results.iter().any(|(_, call_id)| *call_id == entry.call_id);
                if marks.calls.contains(&entry.call_id) || row.maybe(2, Row::text)?.is_some_and(|it| marks.are_in(it)) {
                    batch.push(sql!("UPDATE audit SET salt = NULL, arguments = NULL WHERE seq = $1", row.int(0)?));
                }
                own_results.extend(has_result.then_some(entry.call_id));
            }
        }
        let own = results.into_iter().filter(|(_, call_id)| own_results.contains(call_id));
        batch.extend(own.map(|(key, _)| sql!("UPDATE keys SET result = NULL WHERE id = $1", key)));

        for row in self.query(sql!("SELECT id, details FROM approvals WHERE project = $1", &owner.project)).await? {
            if marks.are_in(row.text(1)?) && row.json::<Value>(1)?["caller"] == *owner.caller {
                batch.push(sql!("DELETE FROM approvals WHERE id = $1", row.text(0)?));
            }
        }
        batch.extend(self.blot_runs(owner, marks).await?);
        Ok(batch)
    }

    /// The keys, of any caller in the project, whose results are marked, each with its call.
    async fn marked_results(&self, owner: &Owner, marks: &Marks) -> Result<Vec<(Vec<u8>, String)>> {
        let (mut found, mut after) = (vec![], vec![]);
        loop {
            let page = sql!(
                "SELECT id, succeeded_as, result FROM keys WHERE id > $1 AND project = $2 AND result IS NOT NULL
                 ORDER BY id LIMIT $3",
                after,
                &owner.project,
                PAGE
            );
            let page = self.query(page).await?;
            let Some(last) = page.last() else { return Ok(found) };
            after = last.blob(0)?.to_vec();
            for row in &page {
                if marks.calls.contains(row.text(1)?) || marks.are_in(row.text(2)?) {
                    found.push((row.blob(0)?.to_vec(), row.text(1)?.into()));
                }
            }
        }
    }

    async fn blot_runs(&self, owner: &Owner, marks: &Marks) -> Result<Vec<Statement>> {
        let runs = sql!("SELECT number FROM runs WHERE project = $1 AND caller = $2", &owner.project, &owner.caller);
        let mut batch = vec![];
        for run in self.query(runs).await? {
            let run = run.int(0)?;
            for row in self.query(sql!("SELECT seq, event FROM run_events WHERE run = $1", run)).await? {
                if marks.are_in(row.text(1)?) {
                    let mut event = row.json(1)?;
                    marks.blot(&mut event, false);
                    let (seq, event) = (row.int(0)?, json(&event)?);
                    batch.push(sql!("UPDATE run_events SET event = $3 WHERE run = $1 AND seq = $2", run, seq, event));
                }
            }
        }
        Ok(batch)
    }
}
