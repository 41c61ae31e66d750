//! Finding memories that say nearly the same, and merging them.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;
use toolcell_core::Result;

use crate::index::segment::Kind;
use crate::index::sketch::{self, Sketch};
use crate::index::words::{self, Term};
use crate::index::{Filter, PAGE, vectors};
use crate::item::folded;
use crate::{Changed, Difference, Item, Memories, Memory, Operation, input};

/// From this similarity on, two memories are near-duplicates.
pub const DEFAULT_SIMILARITY: f64 = 0.9;
/// Among more memories than this, only those whose sketches share a band are compared.
const COMPARE_ALL: usize = 1000;
/// A band is 12 bits of a sketch. At a similarity of 0.9, a pair shares one of the 32 over 99 times in 100.
const BANDS: usize = 32;
/// How many of the memories that share a band are looked at.
const PER_BAND: usize = 32;
/// Words that reverse a sentence and hardly move its vector. `t` ends "isn't".
const NEGATIONS: [&str; 7] = ["no", "not", "never", "t", "cannot", "without", "nor"];

/// Near-duplicates that became one.
#[derive(Clone, Debug, Serialize)]
pub struct Merge {
    /// The most important of them, and the newest among equals, now with the tags of all.
    pub kept: Memory,
    /// The others, which it supersedes.
    pub merged: Vec<Memory>,
}

/// What two memories are compared by.
enum Likeness {
    Meaning(Vec<f32>),
    /// Its words and its pairs of neighbouring words, so that their order counts.
    Words(BTreeSet<Term>),
}

impl Likeness {
    fn of_words(text: &str) -> Self {
        let mut terms = words::of_text(text);
        if terms.is_empty() {
            terms.push(words::term("whole", text));
        }
        let pairs = terms.windows(2).map(|pair| words::mix(pair[0].rotate_left(1) ^ pair[1]));
        Self::Words(pairs.chain(terms.iter().copied()).collect())
    }

    fn sketch(&self) -> Sketch {
        match self {
            Self::Meaning(vector) => sketch::of(vector),
            Self::Words(terms) => {
                let mut vector = [0.0; 512];
                terms.iter().for_each(|term| vector[(term % 512) as usize] += if term >> 63 == 1 { 1.0 } else { -1.0 });
                sketch::of(&vector)
            }
        }
    }

    fn similarity(&self, other: &Self) -> Result<f64> {
        Ok(match (self, other) {
            (Self::Meaning(a), Self::Meaning(b)) => vectors::cosine(a, b)?.into(),
            (Self::Words(a), Self::Words(b)) => a.intersection(b).count() as f64 / ((a.len() * b.len()) as f64).sqrt(),
            _ => 0.0,
        })
    }
}

/// The numbers and negations in a text. Memories that differ in them disagree, however alike they are.
fn claims(text: &str) -> Vec<String> {
    let mut found = vec![];
    words::split(text, |word| {
        if word.contains(char::is_numeric) {
            found.push(word.into());
        } else if NEGATIONS.contains(&word) {
            found.push("not".into());
        }
    });
    found
}

fn bands(sketch: &Sketch) -> impl Iterator<Item = (usize, u16)> {
    (0..BANDS).map(|band| {
        let byte = band * 3 / 2;
        (band, u16::from_le_bytes([sketch[byte], sketch[byte + 1]]) >> (4 * (band % 2)) & 0xfff)
    })
}

impl Memories {
    /// Groups of near-duplicates, as positions in `memories`. Each is alike to the first of its group, and has the
    /// same namespace and the same `class`.
    pub(crate) async fn twins(
        &self,
        memories: &[Memory],
        similarity: f64,
        class: fn(&str) -> Vec<String>,
    ) -> Result<Vec<Vec<usize>>> {
        // Far more bits than a pair at this similarity is likely to differ in. Storing a vector rounds it a little.
        let (farthest, similarity) =
            ((similarity.acos() / std::f64::consts::PI * 384.0) as u32 + 48, similarity - 1e-3);
        let mut groups: Vec<(Likeness, Sketch, Vec<usize>)> = vec![];
        let mut classes = HashMap::new();
        let mut buckets: HashMap<_, Vec<u32>> = HashMap::new();
        for (page, chunk) in memories.chunks(PAGE).enumerate() {
            let texts: Vec<_> = chunk.iter().map(|memory| memory.text.as_str()).collect();
            let likenesses: Vec<_> = match self.embedder.as_deref() {
                Some(embedder) => {
                    self.find_or_embed(embedder, &texts).await?.0.into_iter().map(Likeness::Meaning).collect()
                }
                None => texts.iter().map(|text| Likeness::of_words(text)).collect(),
            };
            'memories: for (offset, (memory, likeness)) in chunk.iter().zip(likenesses).enumerate() {
                let (position, sketch, next) = (page * PAGE + offset, likeness.sketch(), classes.len());
                let class = *classes.entry((&memory.namespace, class(&memory.text))).or_insert(next);
                let (keys, window): (Vec<_>, _) = match memories.len() <= COMPARE_ALL {
                    true => (vec![(class, (0, 0))], COMPARE_ALL),
                    false => (bands(&sketch).map(|band| (class, band)).collect(), PER_BAND),
                };
                for group in
                    keys.iter().filter_map(|key| buckets.get(key)).flat_map(|bucket| bucket.iter().rev().take(window))
                {
                    let (first, its_sketch, members) = &mut groups[*group as usize];
                    if sketch::distance(its_sketch, &sketch) <= farthest && first.similarity(&likeness)? >= similarity {
                        members.push(position);
                        continue 'memories;
                    }
                }
                keys.into_iter().for_each(|key| buckets.entry(key).or_default().push(groups.len() as u32));
                groups.push((likeness, sketch, vec![position]));
            }
            tokio::task::yield_now().await;
        }
        Ok(groups.into_iter().map(|(_, _, members)| members).filter(|members| members.len() > 1).collect())
    }

    /// The memories that can be recalled, with their vectors stored, the best to keep first.
    pub(crate) async fn comparable(&self, filter: &Filter<'_>) -> Result<Vec<Memory>> {
        let view = self.view(filter, &[]).await?;
        self.embed_all(&view).await?;
        let items = self.items(&view, &Vec::from_iter(view.shown().rev())).await?;
        let mut memories: Vec<_> = items.into_iter().filter_map(|(_, item)| item.into_memory()).collect();
        memories.sort_by_key(|memory| std::cmp::Reverse((memory.importance, memory.updated)));
        Ok(memories)
    }

    /// Merges the near-duplicates of a namespace, or with `*` of each, in one change that can be rolled back.
    /// Memories that have keys, or that differ in a number or a negation, are never merged.
    pub async fn consolidate(
        &self,
        namespace: Option<&str>,
        similarity: f64,
        dry_run: bool,
    ) -> Result<(Changed, Vec<Merge>)> {
        input::fraction("similarity", similarity)?;
        let filter = Filter { kinds: &[Kind::Memory], namespace: input::scope(namespace)?, ..Filter::default() };
        let turn = self.turn().await?;
        let mut memories = self.comparable(&filter).await?;
        memories.retain(|memory| memory.key.is_none());
        let (mut changed, mut merges) = (Changed::default(), vec![]);
        for group in self.twins(&memories, similarity, claims).await? {
            let (mut kept, mut merged) = (memories[group[0]].clone(), vec![]);
            for twin in group[1..].iter().map(|position| &memories[*position]) {
                let mut wider = kept.clone();
                wider.tags.extend(
                    twin.tags.iter().filter(|tag| !kept.tags.iter().any(|own| folded(own) == folded(tag))).cloned(),
                );
                wider.expires = kept.expires.zip(twin.expires).map(|(a, b)| a.max(b));
                // One whose tags do not fit stays apart, so that a filter still finds it.
                if input::tags(&wider.tags).is_ok() {
                    merged.push(Memory { superseded_by: Some(kept.id.clone()), ..twin.clone() });
                    changed.changes.extend(difference(twin, merged.last()));
                    kept = wider;
                }
            }
            changed.changes.extend(difference(&memories[group[0]], Some(&kept)));
            merges.extend((!merged.is_empty()).then_some(Merge { kept, merged }));
        }
        if !dry_run {
            let drafts = Difference::drafts(&changed.changes, Operation::Consolidate);
            changed.change_id = self.write(&turn, "consolidate", drafts).await?;
        }
        Ok((changed, merges))
    }
}

fn difference(before: &Memory, after: Option<&Memory>) -> Option<Difference> {
    let [before, after] = [before, after.filter(|after| *after != before)?].map(|memory| Item::Memory(memory.clone()));
    Some(Difference { id: before.id().into(), before: Some(before), after: Some(after) })
}
