//! Finding what stands at some point of history, without reading the history.
//!
//! History only grows, so its length alone says how it is cut into segments: as many of the largest size as fit, and so
//! on down. A segment never changes, and is built by whoever first needs it. The last few versions, and those that a
//! call has staged, are indexed for each query.

pub mod nearest;
pub mod segment;
pub mod sketch;
pub mod vectors;
pub mod words;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use toolcell_core::Result;

use self::segment::{Builder, End, Facts, Kind, Segment, piece_of};
use self::words::{Term, term};
use crate::{Backend, Guard, Item, Memories, Select, Version};

/// How many versions are read at once.
pub const PAGE: usize = 1024;
/// The start of the names of the segments' pieces, with the version of their format.
pub const WORDS: &str = "w1/";
const SIZES: [usize; 4] = [32_768, 4096, 512, 64];
const VERSIONS_PER_BUCKET: usize = 64;

/// Which items a view shows.
#[derive(Default)]
pub struct Filter<'a> {
    pub kinds: &'a [Kind],
    pub namespace: Option<&'a str>,
    /// An item must have one of these, unless there are none.
    pub any: Vec<Term>,
    pub all: Vec<Term>,
    pub min_importance: u8,
    pub as_of: Option<i64>,
}

/// The items that fit a filter at one point of history.
pub struct View {
    segments: Vec<Segment>,
    /// For each version: all zero unless it is shown.
    pub facts: Vec<Facts>,
    /// How many of the versions are stored. The others are staged.
    pub stored: usize,
    /// The versions after the last stored segment.
    tail: Vec<Version>,
    namespace: Option<String>,
}

impl View {
    /// The versions that are shown, oldest first.
    pub fn shown(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.facts.iter().enumerate().filter(|(_, facts)| facts[0] != 0).map(|(seq, _)| seq)
    }

    /// Calls `each` with every shown version that has the term, how often it does, and its facts.
    pub fn each_with(&self, term: Term, mut each: impl FnMut(usize, u8, Facts)) {
        for segment in &self.segments {
            for &[low, high, count] in segment.postings(term) {
                let seq = segment.start + usize::from(u16::from_le_bytes([low, high]));
                if let Some(&facts) = self.facts.get(seq).filter(|facts| facts[0] != 0) {
                    each(seq, count, facts);
                }
            }
        }
    }

    fn narrow_to_any(&mut self, terms: &[Term]) {
        let mut kept = vec![[0; 4]; self.facts.len()];
        terms.iter().for_each(|term| self.each_with(*term, |seq, _, facts| kept[seq] = facts));
        self.facts = kept;
    }
}

fn prefix(start: usize, len: usize) -> String {
    format!("{WORDS}{len}/{start}/")
}

fn buckets(len: usize) -> u64 {
    (len / VERSIONS_PER_BUCKET).max(1) as u64
}

/// The start and length of each segment of a history of `len` versions.
fn stretches(len: usize) -> Vec<(usize, usize)> {
    let (mut found, mut start) = (vec![], 0);
    for size in SIZES {
        while start + size <= len {
            found.push((start, size));
            start += size;
        }
    }
    found
}

impl Memories {
    /// `words` are the terms that the view will be asked about.
    pub(crate) async fn view(&self, filter: &Filter<'_>, words: &[Term]) -> Result<View> {
        let namespace = filter.namespace.map(|name| term("namespace", name));
        let terms: Vec<_> = words.iter().chain(&filter.any).chain(&filter.all).chain(&namespace).copied().collect();
        let last = self.last().await?;
        let stored = last.as_ref().map_or(0, |last| last.seq as usize + 1);
        let stretches = stretches(stored);
        let indexed = stretches.last().map_or(0, |(start, len)| start + len);
        let mut segments = vec![];
        for (start, len) in stretches {
            segments.push(self.segment(start, len, &terms).await?);
        }
        let mut tail = self.versions(Select::Between(indexed as u64, stored as u64)).await?;
        tail.extend(self.place(last.as_ref(), "", self.staged_drafts()).await?);
        let mut builder = Builder::default();
        tail.iter().for_each(|version| builder.add(version));
        let pieces = builder.finish(1).into_iter().enumerate().collect();
        segments.push(Segment { start: indexed, len: tail.len(), buckets: 1, pieces });

        let end = match filter.as_of {
            Some(time) => self.point_at(time).await?.0 as usize,
            None => usize::MAX,
        };
        let now = filter.as_of.unwrap_or_else(|| self.now());
        let wanted = filter.kinds.iter().fold(0u8, |wanted, kind| wanted | 1 << *kind as u8);
        let fits = |facts: &Facts| wanted >> (facts[0] & 7) & 1 == 1 && facts[1] >= filter.min_importance;
        let mut facts = Vec::with_capacity(indexed + tail.len());
        for segment in &segments {
            facts.extend(segment.facts().iter().map(|facts| if fits(facts) { *facts } else { [0; 4] }));
            facts.resize(segment.start + segment.len, [0; 4]);
        }
        facts.truncate(end);
        for ended in segments.iter().flat_map(Segment::ends) {
            let gone = match ended {
                End::Replaced { old, by } if by < end => old,
                End::Expires { seq, time } if time <= now => seq,
                _ => continue,
            };
            facts.get_mut(gone).into_iter().for_each(|facts| *facts = [0; 4]);
        }
        let mut view = View { segments, facts, stored, tail, namespace: filter.namespace.map(Into::into) };
        filter.all.iter().chain(&namespace).for_each(|term| view.narrow_to_any(&[*term]));
        if !filter.any.is_empty() {
            view.narrow_to_any(&filter.any);
        }
        Ok(view)
    }

    /// A lock, and the backend to write to under it. A purge takes these locks too, so that no word or vector that it
    /// erased comes back with what was being built.
    async fn upkeep(&self, name: &str) -> Result<(Guard, Arc<dyn Backend>)> {
        let guard = self.backend.lock(&self.owner, name).await?;
        let backend = self.backend.while_held(&guard).unwrap_or_else(|| self.backend.clone());
        Ok((guard, backend))
    }

    async fn segment(&self, start: usize, len: usize, terms: &[Term]) -> Result<Segment> {
        let (prefix, buckets) = (prefix(start, len), buckets(len));
        let wanted: BTreeSet<_> = terms.iter().map(|term| piece_of(*term, buckets)).chain([0]).collect();
        let names: Vec<_> = wanted.iter().map(|piece| format!("{prefix}{piece}")).collect();
        let read = async || {
            let mut found = self.backend.derived(&self.owner, &names).await?;
            let pieces = wanted.iter().zip(&names).map(|(piece, name)| Some((*piece, found.remove(name)?)));
            Ok::<Option<HashMap<_, _>>, toolcell_core::Error>(pieces.collect())
        };
        if let Some(pieces) = read().await? {
            return Ok(Segment { start, len, buckets, pieces });
        }
        let (_lock, backend) = self.upkeep("words").await?;
        if let Some(pieces) = read().await? {
            return Ok(Segment { start, len, buckets, pieces });
        }
        let mut builder = Builder::default();
        for from in (start..start + len).step_by(PAGE) {
            let page = self.versions(Select::Between(from as u64, (from + PAGE).min(start + len) as u64)).await?;
            page.iter().for_each(|version| builder.add(version));
            tokio::task::yield_now().await;
        }
        let all = builder.finish(buckets);
        let pieces = wanted.iter().map(|piece| (*piece, all[*piece].clone())).collect();
        let smaller = SIZES.into_iter().filter(|size| *size < len);
        let replaced: Vec<_> = smaller
            .flat_map(|size| (start..start + len).step_by(size).map(move |from| self::prefix(from, size)))
            .collect();
        let named = all.into_iter().enumerate().map(|(piece, bytes)| (format!("{prefix}{piece}"), bytes));
        backend.derive(&self.owner, &replaced, named.collect()).await?;
        Ok(Segment { start, len, buckets, pieces })
    }

    /// The items at these places of a view, in the same order. One that was purged meanwhile is left out.
    pub(crate) async fn items(&self, view: &View, places: &[usize]) -> Result<Vec<(usize, Item)>> {
        let tail_start = view.tail.first().map_or(usize::MAX, |version| version.seq as usize);
        let mut found = Vec::with_capacity(places.len());
        for places in places.chunks(PAGE) {
            let numbers: Vec<_> = places.iter().filter(|seq| **seq < tail_start).map(|seq| *seq as u64).collect();
            let versions = self.versions(Select::Numbered(&numbers)).await?;
            let mut stored: HashMap<_, _> = versions.into_iter().map(|it| (it.seq as usize, it.item)).collect();
            found.extend(places.iter().filter_map(|&seq| {
                let item = stored
                    .remove(&seq)
                    .or_else(|| Some(view.tail.get(seq.checked_sub(tail_start)?)?.item.clone()))??;
                // The index knows a namespace only by its hash, which must not be all that guards it.
                view.namespace.as_ref().is_none_or(|name| name == item.namespace()).then_some((seq, item))
            }));
        }
        Ok(found)
    }

    /// Every item that fits, oldest first.
    pub(crate) async fn all(&self, filter: &Filter<'_>) -> Result<Vec<Item>> {
        let view = self.view(filter, &[]).await?;
        Ok(self.items(&view, &Vec::from_iter(view.shown())).await?.into_iter().map(|(_, item)| item).collect())
    }

    /// Builds now whatever the next recall would have to, and says how many memories there are to recall.
    /// With `afresh`, the index and the vectors of every model are deleted first.
    pub async fn index(&self, afresh: bool) -> Result<usize> {
        if afresh {
            let _lock = self.backend.lock(&self.owner, "vectors").await?;
            self.backend.derive(&self.owner, &[String::new()], vec![]).await?;
        }
        let view = self.view(&Filter { kinds: &[Kind::Memory], ..Filter::default() }, &[]).await?;
        self.embed_all(&view).await?;
        Ok(view.shown().count())
    }
}
