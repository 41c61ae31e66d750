//! Recall: ranking by words, by meaning, or by both. Also the listings.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use serde::Serialize;
use toolcell_core::Result;

use crate::index::segment::{Facts, Kind, part_terms};
use crate::index::words::{self, Term, term};
use crate::index::{Filter, View, vectors};
use crate::input::{self, MAX_LIMIT, MAX_TEXT, invalid};
use crate::item::folded;
use crate::{Baseline, Item, Memories, Memory, Pattern, Query, Triple};

const RECALLED: usize = 5;
const LISTED: usize = 50;
/// How many more than were asked for are compared in full, of the nearest vectors and of the best by words.
const SPARE_BY_MEANING: usize = 200;
const SPARE_BY_WORDS: usize = 40;
/// With no threshold, a memory that shares no word with the query must be at least this near.
const UNRELATED: f32 = 0.15;
/// BM25's usual constants.
const K1: f32 = 1.2;
const B: f32 = 0.75;

/// A recalled memory.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hit {
    /// What was recalled.
    #[serde(flatten)]
    pub memory: Memory,
    /// How well it fits, from 0 to 1.
    pub score: f64,
}

/// The highest few of many.
pub struct Best<T> {
    heap: BinaryHeap<Reverse<T>>,
    room: usize,
}

impl<T: Ord> Best<T> {
    pub fn new(room: usize) -> Self {
        Self { heap: BinaryHeap::new(), room }
    }

    #[inline]
    pub fn offer(&mut self, value: T) {
        if self.heap.len() < self.room {
            self.heap.push(Reverse(value));
        } else if let Some(mut lowest) = self.heap.peek_mut().filter(|lowest| lowest.0 < value) {
            lowest.0 = value;
        }
    }

    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.heap.into_iter().map(|value| value.0)
    }
}

fn length(facts: Facts) -> u16 {
    u16::from_le_bytes([facts[2], facts[3]])
}

/// Importance only orders memories that fit about as well.
fn weight(importance: u8) -> f32 {
    0.9 + 0.01 * f32::from(importance)
}

/// Each version's BM25, as a share of what a memory of the usual length with every word of the query would get.
/// It is measured among the shown versions alone, so it tells nothing about any other.
fn coverage(view: &View, terms: &[Term]) -> Vec<f32> {
    let shown = view.facts.iter().filter(|facts| facts[0] != 0);
    let (count, words) =
        shown.fold((0u64, 0u64), |(count, words), facts| (count + 1, words + u64::from(length(*facts))));
    let per_word = K1 * B * count as f32 / words.max(1) as f32;
    let rarity = |term: &Term| {
        let mut with = 0u64;
        view.each_with(*term, |_, _, _| with += 1);
        (with > 0).then(|| (*term, ((count as f32 + 1.0) / (with as f32 + 0.5)).ln().max(0.01)))
    };
    let known: Vec<_> = terms.iter().filter_map(rarity).collect();
    // A word that no memory has counts as half of a usual one, or a long question would recall nothing.
    let whole =
        known.iter().map(|(_, rarity)| rarity).sum::<f32>() * (0.5 + 0.5 * terms.len() as f32 / known.len() as f32);
    let mut scores = vec![0.0; view.facts.len()];
    for (term, rarity) in known {
        let share = (K1 + 1.0) * rarity / whole;
        view.each_with(term, |seq, times, facts| {
            let times = f32::from(times);
            scores[seq] += share * times / (times + K1 * (1.0 - B) + per_word * f32::from(length(facts)));
        });
    }
    scores
}

/// From coverage to a score from 0 to 1. Having every word gives about 0.9, and one of five about 0.55.
fn by_words(coverage: f32) -> f32 {
    1.0 - (-2.5 * coverage).exp()
}

fn filter(query: &Query) -> Result<Filter<'_>> {
    input::tags(&query.tags)?;
    Ok(Filter {
        kinds: if query.superseded { &[Kind::Memory, Kind::Superseded] } else { &[Kind::Memory] },
        namespace: input::scope(query.namespace.as_deref())?,
        any: query.tags.iter().map(|tag| term("tag", &folded(tag))).collect(),
        all: vec![],
        min_importance: query.min_importance.unwrap_or(0),
        as_of: query.as_of,
    })
}

impl Memories {
    /// The memories that fit a query best, best first.
    pub async fn recall(&self, query: &Query) -> Result<Vec<Hit>> {
        input::text("query", &query.query, MAX_TEXT)?;
        query.threshold.map_or(Ok(()), |threshold| input::fraction("threshold", threshold.into()))?;
        let wanted = input::limit(query.limit, RECALLED)?.saturating_add(query.offset);
        if wanted > MAX_LIMIT {
            return Err(invalid(format!("recall goes no further than the best {MAX_LIMIT}"), "lower the offset"));
        }
        let terms = words::of_query(&query.query);
        let view = self.view(&filter(query)?, &terms).await?;
        let coverage = coverage(&view, &terms);
        let mut best = Best::new(wanted + SPARE_BY_WORDS);
        // Newest first, so that equals seldom displace each other. The bits of a positive float order as it does.
        for (seq, share) in coverage.iter().enumerate().rev().filter(|(_, share)| **share > 0.0) {
            best.offer(((by_words(*share) * weight(view.facts[seq][1])).to_bits(), seq));
        }
        let mut places: BTreeSet<_> = best.into_values().map(|(_, seq)| seq).collect();

        let mut meaning = None;
        if let Some(embedder) = self.embedder.as_deref().filter(|_| view.shown().next().is_some()) {
            let vector = vectors::embed(embedder, &[&query.query]).await?.remove(0);
            places.extend(self.nearest(embedder, &view, &vector, 2 * wanted + SPARE_BY_MEANING).await?);
            places.extend(view.shown().rev().take_while(|seq| *seq >= view.stored));
            meaning = Some((embedder, vector));
        }
        let found = self.items(&view, &places.into_iter().rev().collect::<Vec<_>>()).await?;
        let found: Vec<_> =
            found.into_iter().filter_map(|(seq, item)| Some((coverage[seq], item.into_memory()?))).collect();
        let mut cosines = vec![None; found.len()];
        if let Some((embedder, vector)) = meaning {
            let texts: Vec<_> = found.iter().map(|(_, memory)| memory.text.as_str()).collect();
            let (own, _) = self.find_or_embed(embedder, &texts).await?;
            cosines = own.iter().map(|own| vectors::cosine(own, &vector).map(Some)).collect::<Result<_>>()?;
        }

        let mut hits = vec![];
        for ((coverage, memory), cosine) in found.into_iter().zip(cosines) {
            // Words close up to half of the gap that meaning leaves.
            let both = |cosine: f32| 1.0 - (1.0 - cosine.clamp(0.0, 1.0)) * (1.0 - 0.5 * by_words(coverage));
            let score = cosine.map_or(by_words(coverage), both) * weight(memory.importance);
            let score = (f64::from(score) * 1e4).round() / 1e4;
            let is_related = coverage > 0.0 || cosine.is_some_and(|cosine| cosine >= UNRELATED);
            if query.threshold.map_or(is_related, |threshold| score as f32 >= threshold) {
                hits.push((coverage, Hit { memory, score }));
            }
        }
        hits.sort_by(|(a_words, a), (b_words, b)| b.score.total_cmp(&a.score).then(b_words.total_cmp(a_words)));
        Ok(hits.into_iter().take(wanted).skip(query.offset).map(|(_, hit)| hit).collect())
    }

    /// Memories, the last written first.
    pub async fn list(&self, query: &Query) -> Result<Vec<Memory>> {
        Ok(self.page(&filter(query)?, query.limit, query.offset).await?.filter_map(Item::into_memory).collect())
    }

    /// The triples that have the given parts, the last written first.
    pub async fn triples(&self, pattern: &Pattern) -> Result<Vec<Triple>> {
        let Pattern { subject, predicate, object, source, namespace, limit, offset, as_of } = pattern;
        let filter = Filter {
            kinds: &[Kind::Triple],
            namespace: input::scope(namespace.as_deref())?,
            all: part_terms([subject, predicate, object, source].map(Option::as_ref)),
            as_of: *as_of,
            ..Filter::default()
        };
        Ok(self.page(&filter, *limit, *offset).await?.filter_map(Item::into_triple).collect())
    }

    /// The baselines of a namespace, or with `*` of all, oldest first.
    pub async fn baselines(&self, namespace: Option<&str>) -> Result<Vec<Baseline>> {
        let filter = Filter { kinds: &[Kind::Baseline], namespace: input::scope(namespace)?, ..Filter::default() };
        Ok(self.all(&filter).await?.into_iter().filter_map(Item::into_baseline).collect())
    }

    async fn page(
        &self,
        filter: &Filter<'_>,
        limit: Option<usize>,
        offset: usize,
    ) -> Result<impl Iterator<Item = Item> + use<>> {
        let (limit, view) = (input::limit(limit, LISTED)?, self.view(filter, &[]).await?);
        let places: Vec<_> = view.shown().rev().skip(offset).take(limit).collect();
        Ok(self.items(&view, &places).await?.into_iter().map(|(_, item)| item))
    }
}
