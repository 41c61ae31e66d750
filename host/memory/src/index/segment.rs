//! The index of one stretch of history, as bytes that are searched without being decoded first.
//!
//! The *facts* hold 4 bytes for each version, and then 11 for each that replaces another or expires. The terms are
//! spread over *buckets*, so that a query reads only those of its own terms. A bucket is a list of: a term in 8 bytes,
//! a count in 2, and that many postings of 3.

use std::collections::HashMap;

use super::words::{self, Term, term};
use crate::item::folded;
use crate::{Item, Version};

/// What a version holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Memory = 1,
    Superseded = 2,
    Triple = 3,
    Baseline = 4,
}

/// A version's kind (0 for nothing), its importance, and its length in words in two bytes.
pub type Facts = [u8; 4];
/// A version's offset in two bytes, and how often it has the term.
pub type Posting = [u8; 3];

const REPLACES: u8 = 0;
const EXPIRES: u8 = 1;

#[derive(Default)]
pub struct Builder {
    facts: Vec<u8>,
    ends: Vec<u8>,
    postings: HashMap<Term, Vec<u8>>,
}

impl Builder {
    /// Adds the next version, of at most 32,768.
    pub fn add(&mut self, version: &Version) {
        let offset = ((self.facts.len() / 4) as u16).to_le_bytes();
        let mut end = |why: u8, value: [u8; 8]| self.ends.extend([why].iter().chain(&offset).chain(&value));
        version.previous.into_iter().for_each(|previous| end(REPLACES, previous.to_le_bytes()));
        let (kind, importance, length, mut terms) = match &version.item {
            None => return self.facts.extend([0; 4]),
            Some(Item::Memory(memory)) => {
                memory.expires.into_iter().for_each(|time| end(EXPIRES, time.to_le_bytes()));
                let mut terms = words::of_text(&memory.text);
                terms.extend(memory.key.iter().flat_map(|key| words::of_text(key)));
                let length = u16::try_from(terms.len()).unwrap_or(u16::MAX);
                terms.extend(memory.tags.iter().map(|tag| term("tag", &folded(tag))));
                (
                    if memory.superseded_by.is_some() { Kind::Superseded } else { Kind::Memory },
                    memory.importance,
                    length,
                    terms,
                )
            }
            Some(Item::Triple(triple)) => {
                let parts =
                    [Some(&triple.subject), Some(&triple.predicate), Some(&triple.object), triple.source.as_ref()];
                (Kind::Triple, 0, 0, part_terms(parts))
            }
            Some(Item::Baseline(_)) => (Kind::Baseline, 0, 0, vec![]),
        };
        self.facts.extend([kind as u8, importance].into_iter().chain(length.to_le_bytes()));
        terms.push(term("namespace", &version.namespace));
        terms.sort_unstable();
        for same in terms.chunk_by(|a, b| a == b) {
            let count = u8::try_from(same.len()).unwrap_or(u8::MAX);
            self.postings.entry(same[0]).or_default().extend([offset[0], offset[1], count]);
        }
    }

    /// The facts, and then each of the buckets.
    pub fn finish(mut self, buckets: u64) -> Vec<Vec<u8>> {
        self.facts.append(&mut self.ends);
        let mut pieces = vec![self.facts];
        pieces.resize(1 + buckets as usize, vec![]);
        for (term, postings) in self.postings {
            let bucket = &mut pieces[piece_of(term, buckets)];
            bucket.extend(term.to_le_bytes().into_iter().chain(((postings.len() / 3) as u16).to_le_bytes()));
            bucket.extend(postings);
        }
        pieces
    }
}

/// The terms of a triple's subject, predicate, object and source, of those that are given.
pub fn part_terms(parts: [Option<&String>; 4]) -> Vec<Term> {
    let fields = ["subject", "predicate", "object", "source"].into_iter().zip(parts);
    fields.filter_map(|(field, part)| Some(term(field, &folded(part?)))).collect()
}

/// Which piece of a segment has a term. Piece 0 is the facts.
pub fn piece_of(term: Term, buckets: u64) -> usize {
    1 + (term % buckets) as usize
}

/// Those pieces of a segment that a query needs.
pub struct Segment {
    pub start: usize,
    pub len: usize,
    pub buckets: u64,
    pub pieces: HashMap<usize, Vec<u8>>,
}

/// Why a version may not count.
pub enum End {
    /// The version at `by` replaces the one at `old`.
    Replaced {
        old: usize,
        by: usize,
    },
    Expires {
        seq: usize,
        time: i64,
    },
}

impl Segment {
    fn split_facts(&self) -> (&[u8], &[u8]) {
        self.pieces.get(&0).and_then(|bytes| bytes.split_at_checked(4 * self.len)).unwrap_or_default()
    }

    pub fn facts(&self) -> &[Facts] {
        self.split_facts().0.as_chunks().0
    }

    pub fn ends(&self) -> impl Iterator<Item = End> {
        self.split_facts().1.as_chunks::<11>().0.iter().map(|&[why, low, high, ref value @ ..]| {
            let seq = self.start + usize::from(u16::from_le_bytes([low, high]));
            match why {
                REPLACES => End::Replaced { old: u64::from_le_bytes(*value) as usize, by: seq },
                _ => End::Expires { seq, time: i64::from_le_bytes(*value) },
            }
        })
    }

    pub fn postings(&self, term: Term) -> &[Posting] {
        let mut rest = self.pieces.get(&piece_of(term, self.buckets)).map_or(&[][..], Vec::as_slice);
        while let Some((&[ref own @ .., low, high], after)) = rest.split_first_chunk::<10>()
            && let Some((postings, after)) = after.split_at_checked(3 * usize::from(u16::from_le_bytes([low, high])))
        {
            if u64::from_le_bytes(*own) == term {
                return postings.as_chunks().0;
            }
            rest = after;
        }
        &[]
    }
}
