//! Erasing for good, which is the one change that rewrites history.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use toolcell_core::Result;
use toolcell_store::new_id;
use toolcell_store::traces::MIN_TEXT;

use crate::index::nearest::SKETCHES;
use crate::index::{PAGE, WORDS, vectors};
use crate::memories::not_found;
use crate::{Changed, Draft, Erasure, Item, MAX_SHOWN, Memories, Operation, Select, Version};

/// Adds every string in a value.
fn strings(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) => found.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| strings(item, found)),
        Value::Object(fields) => fields.values().for_each(|field| strings(field, found)),
        _ => {}
    }
}

impl Memories {
    /// Erases every version of an item, its words and vectors, the triples that were drawn from it, the baselines that
    /// expect it and the memories of runs that quote it, with the copies that the backend knows of. Nothing can bring
    /// them back.
    pub async fn purge(&self, id: &str, dry_run: bool) -> Result<Changed> {
        let turn = self.turn().await?;
        let _locks = (self.backend.lock(&self.owner, "words").await?, self.backend.lock(&self.owner, "vectors").await?);
        let own = self.versions(Select::AllOf(id)).await?;
        let mut doomed =
            vec![Draft::remove(Operation::Purge, id, &own.first().ok_or_else(|| not_found(id))?.namespace)];
        let (dependants, still_in) = self.dependants(id, &own).await?;
        doomed.extend(dependants);
        let purged: Vec<_> = doomed.iter().map(|draft| draft.id.clone()).collect();
        if dry_run {
            return Ok(Changed { purged, still_in, ..Changed::default() });
        }

        let mut erasure =
            Erasure { ids: purged.clone(), discard: vec![WORDS.into(), SKETCHES.into()], ..Erasure::default() };
        for id in &purged {
            for Version { item, change, .. } in self.versions(Select::AllOf(id)).await? {
                erasure.calls.insert(change);
                let memory = match item {
                    Some(Item::Memory(memory)) => memory,
                    Some(Item::Triple(triple)) => {
                        erasure.labels.extend([triple.subject, triple.predicate, triple.object]);
                        strings(&triple.metadata.into(), &mut erasure.labels);
                        continue;
                    }
                    _ => continue,
                };
                erasure.labels.extend(memory.tags.into_iter().chain(memory.key));
                erasure.texts.push(memory.text[..memory.text.floor_char_boundary(MAX_SHOWN)].into());
                erasure.discard.push(vectors::prefix(&memory.text));
                strings(&memory.metadata.into(), &mut erasure.labels);
                // An agent's memory of a run is a labelled question and answer, and the run has them unlabelled.
                erasure.texts.extend(crate::input::exchange(&memory.text).into_iter().flatten().map(String::from));
                erasure.texts.push(memory.text);
            }
        }
        let change = new_id();
        self.append(&turn, "purge", &change, doomed, Some(erasure)).await?;
        Ok(Changed { change_id: Some(change), changes: vec![], purged, still_in })
    }

    /// What came from the item in any version, forgotten ones too, and the ids of the other memories that have its text.
    async fn dependants(&self, id: &str, own: &[Version]) -> Result<(Vec<Draft>, Vec<String>)> {
        let texts: BTreeSet<_> =
            own.iter().filter_map(|it| it.item.clone()?.into_memory()).map(|it| it.text.to_lowercase()).collect();
        let namespace = own.first().map(|version| &version.namespace);
        let quotes_it = |other: &str| {
            let other = other.to_lowercase();
            texts.iter().any(|text| other == *text || (text.len() >= MIN_TEXT && other.contains(text.as_str())))
        };
        let (mut found, mut others) = (BTreeMap::<String, String>::new(), BTreeSet::new());
        for from in (0..self.point_at(i64::MAX).await?.0).step_by(PAGE) {
            for version in self.versions(Select::Between(from, from + PAGE as u64)).await? {
                let depends = match &version.item {
                    Some(Item::Triple(triple)) => {
                        triple.source.as_deref().is_some_and(|source| source == id || found.contains_key(source))
                    }
                    // An agent makes its copy unasked. Any other memory is somebody's own, and only they may erase it.
                    Some(Item::Memory(memory)) if version.id != id && quotes_it(&memory.text) => {
                        others.insert(version.id.clone());
                        crate::input::exchange(&memory.text).is_some()
                    }
                    Some(Item::Baseline(baseline)) if Some(&baseline.namespace) == namespace => {
                        baseline.expected == id
                            || texts.iter().any(|text| text.contains(&baseline.expected.to_lowercase()))
                    }
                    _ => false,
                };
                if depends && version.id != id {
                    found.insert(version.id, version.namespace);
                }
            }
            tokio::task::yield_now().await;
        }
        let drafts = found.iter().map(|(id, namespace)| Draft::remove(Operation::Purge, id, namespace)).collect();
        Ok((drafts, others.into_iter().filter(|id| !found.contains_key(id)).collect()))
    }
}
