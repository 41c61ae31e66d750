//! One score for how well memories serve, and how it has moved.

use std::collections::BTreeMap;

use serde::Serialize;
use toolcell_core::Result;

use crate::index::Filter;
use crate::index::segment::Kind;
use crate::item::folded;
use crate::{Baseline, DEFAULT_SIMILARITY, Item, Memories, Memory, Query, input};

/// A memory that was written within this many milliseconds is fresh.
const FRESH: i64 = 30 * 24 * 3600 * 1000;

/// Each share is from 0 to 1, and is 1 when there is nothing to count.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Health {
    /// 0.7 of `recall`, 0.2 of `freshness` and 0.1 of `consistency`.
    pub score: f64,
    /// The share of baselines whose query recalls what they expect first.
    pub recall: f64,
    /// The share of memories that were written in the last 30 days.
    pub freshness: f64,
    /// The share of memories and triples that are in no conflict.
    pub consistency: f64,
    /// How many memories can be recalled.
    pub memories: usize,
    /// How many baselines there are.
    pub baselines: usize,
    /// The baselines that fail.
    pub misses: Vec<Miss>,
    /// The ids in each conflict: near-duplicate memories, or triples that differ only in their object.
    pub conflicts: Vec<Vec<String>>,
    /// What has changed lately.
    pub drift: Drift,
}

/// A baseline that fails.
#[derive(Clone, Debug, Serialize)]
pub struct Miss {
    /// What was expected.
    #[serde(flatten)]
    pub baseline: Baseline,
    /// What was recalled first instead.
    pub recalled: Option<Memory>,
}

/// The difference between an earlier time and now. It is no part of the score.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Drift {
    /// The earlier time, in milliseconds since 1970.
    pub since: i64,
    /// The score now less the score then, by today's baselines. `None` if there were no memories then.
    pub score_change: Option<f64>,
    /// How many memories and triples are new.
    pub added: usize,
    /// How many are different.
    pub changed: usize,
    /// How many are gone.
    pub removed: usize,
}

fn rounded(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}

fn share_without(bad: usize, all: usize) -> f64 {
    if all == 0 { 1.0 } else { rounded(1.0 - bad as f64 / all as f64) }
}

impl Memories {
    /// Scores a namespace, or with `*` all of them, and measures drift from the time `since`.
    pub async fn evaluate(&self, namespace: Option<&str>, since: i64) -> Result<Health> {
        let (baselines, namespace) = (self.baselines(namespace).await?, input::scope(namespace)?);
        let mut health = self.health(namespace, &baselines, None).await?;
        let then = self.health(namespace, &baselines, Some(since)).await?;
        let score_change = (then.memories > 0).then(|| rounded(health.score - then.score));
        health.drift = Drift { since, score_change, ..Drift::default() };
        for change in self.diff(self.point_at(since).await?, None).await? {
            let is_within = |item: &Item| namespace.is_none_or(|name| name == item.namespace());
            match (change.before.filter(is_within), change.after.filter(is_within)) {
                (None, Some(_)) => health.drift.added += 1,
                (Some(_), Some(_)) => health.drift.changed += 1,
                (Some(_), None) => health.drift.removed += 1,
                (None, None) => {}
            }
        }
        Ok(health)
    }

    async fn health(&self, namespace: Option<&str>, baselines: &[Baseline], as_of: Option<i64>) -> Result<Health> {
        let mut misses = vec![];
        for baseline in baselines {
            let query = Query {
                namespace: Some(baseline.namespace.clone()),
                limit: Some(1),
                as_of,
                ..Query::new(&baseline.query)
            };
            let recalled = self.recall(&query).await?.pop().map(|hit| hit.memory);
            let fits =
                |it: &Memory| it.id == baseline.expected || folded(&it.text).contains(&folded(&baseline.expected));
            if !recalled.as_ref().is_some_and(fits) {
                misses.push(Miss { baseline: baseline.clone(), recalled });
            }
        }

        let filter = |kinds| Filter { kinds, namespace, as_of, ..Filter::default() };
        let mut memories = self.comparable(&filter(&[Kind::Memory])).await?;
        let (count, now) = (memories.len(), as_of.unwrap_or_else(|| self.now()));
        let stale = memories.iter().filter(|memory| now.saturating_sub(memory.updated) > FRESH).count();
        memories.retain(|memory| memory.key.is_none());
        let twins = self.twins(&memories, DEFAULT_SIMILARITY, |_| vec![]).await?;
        let ids = |group: Vec<usize>| group.into_iter().map(|position| memories[position].id.clone()).collect();
        let mut conflicts: Vec<Vec<String>> = twins.into_iter().map(ids).collect();
        let triples = self.all(&filter(&[Kind::Triple])).await?;
        let (all, mut claims) = (count + triples.len(), BTreeMap::<_, Vec<_>>::new());
        for triple in triples.into_iter().filter_map(Item::into_triple) {
            claims
                .entry((triple.namespace, folded(&triple.subject), folded(&triple.predicate)))
                .or_default()
                .push(triple.id);
        }
        conflicts.extend(claims.into_values().filter(|ids| ids.len() > 1));

        let (recall, freshness) = (share_without(misses.len(), baselines.len()), share_without(stale, count));
        let consistency = share_without(conflicts.iter().map(Vec::len).sum(), all);
        let score = rounded(0.7 * recall + 0.2 * freshness + 0.1 * consistency);
        let (baselines, drift) = (baselines.len(), Drift::default());
        Ok(Health { score, recall, freshness, consistency, memories: count, baselines, misses, conflicts, drift })
    }
}
