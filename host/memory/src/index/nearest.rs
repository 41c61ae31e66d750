//! Finding the versions that are near a vector: with the backend's own index, or else by a pass over their sketches.
//!
//! Either way, blocks among the derived pieces say which versions have been taken in, and a search first takes in
//! those that it is missing.

use toolcell_core::{Error, Result};
use toolcell_store::postgres::vectors::INDEXED;

use super::View;
use super::segment::Facts;
use super::sketch::{self, Probe};
use super::vectors::{model_name, prefix};
use crate::recall::Best;
use crate::{Embedder, Indexed, Item, Memories, Select, VectorIndex};

/// The start of the names of all blocks, with the version of their format.
pub const SKETCHES: &str = "s1/";
/// How many versions share a block.
const BLOCK: usize = 1024;
/// In a block, a version has a byte that is 1 once it is taken in, and then its sketch, unless an index has it.
const ENTRY: usize = 1 + sketch::BYTES;
/// How many blocks are read at once.
const BLOCKS: usize = 8;
/// How many texts are embedded before their vectors are stored.
const BATCH: usize = 256;

/// Where one model's vectors are searched.
struct Space<'a> {
    embedder: &'a dyn Embedder,
    model: String,
    index: Option<Box<dyn VectorIndex>>,
}

impl Space<'_> {
    fn block_name(&self, number: usize) -> String {
        format!("{}{}/{number}", if self.index.is_some() { INDEXED } else { SKETCHES }, self.model)
    }

    fn entry(&self) -> usize {
        if self.index.is_some() { 1 } else { ENTRY }
    }

    /// The offsets that are shown and that the block lacks.
    fn missing(&self, block: &[u8], facts: &[Facts]) -> impl Iterator<Item = usize> {
        let entry = self.entry();
        (0..facts.len()).filter(move |offset| facts[*offset][0] != 0 && block.get(offset * entry) != Some(&1))
    }
}

impl Memories {
    async fn space<'a>(&self, embedder: &'a dyn Embedder) -> Result<Space<'a>> {
        Ok(Space { embedder, model: model_name(embedder), index: self.backend.vector_index().await? })
    }

    /// Sees that every stored version that the view shows has its vector, if there is an embedder.
    pub(crate) async fn embed_all(&self, view: &View) -> Result<()> {
        let Some(embedder) = self.embedder.as_deref() else { return Ok(()) };
        self.each_block(&self.space(embedder).await?, view, |_, _, _| {}).await
    }

    /// Of the stored versions that the view shows, `count` that are likely to be the nearest to `vector`.
    pub(crate) async fn nearest(
        &self,
        embedder: &dyn Embedder,
        view: &View,
        vector: &[f32],
        count: usize,
    ) -> Result<Vec<usize>> {
        let space = self.space(embedder).await?;
        let Some(index) = &space.index else {
            let (probe, mut best) = (Probe::new(vector), Best::new(count));
            let offer = |start: usize, block: &[u8], facts: &[Facts]| {
                for (offset, ([has, sketch @ ..], facts)) in block.as_chunks::<ENTRY>().0.iter().zip(facts).enumerate()
                {
                    if *has == 1 && facts[0] != 0 {
                        best.offer((probe.nearness(sketch), start + offset));
                    }
                }
            };
            self.each_block(&space, view, offer).await?;
            return Ok(best.into_values().map(|(_, seq)| seq).collect());
        };
        self.each_block(&space, view, |_, _, _| {}).await?;
        let among: Vec<_> = view.shown().take_while(|seq| *seq < view.stored).map(|seq| seq as u64).collect();
        let mut found = index.nearest(&self.owner, &space.model, vector, &among, count).await?;
        found.retain(|seq| among.binary_search(seq).is_ok());
        if found.len() < count.min(among.len()) {
            // It has vectors of another length, which scoring them will report.
            found.extend(among.iter().rev().take(count));
        }
        Ok(found.into_iter().map(|seq| seq as usize).collect())
    }

    /// Calls `each` with the start, the bytes and the facts of every block that the view shows something of.
    async fn each_block(
        &self,
        space: &Space<'_>,
        view: &View,
        mut each: impl FnMut(usize, &[u8], &[Facts]) + Send,
    ) -> Result<()> {
        let facts = &view.facts[..view.stored.min(view.facts.len())];
        let blocks = facts.chunks(BLOCK).enumerate().filter(|(_, facts)| facts.iter().any(|facts| facts[0] != 0));
        let blocks: Vec<_> = blocks.map(|(n, facts)| (space.block_name(n), n * BLOCK, facts)).collect();
        for blocks in blocks.chunks(BLOCKS * ENTRY / space.entry()) {
            let names: Vec<_> = blocks.iter().map(|(name, ..)| name.clone()).collect();
            let mut found = self.backend.derived(&self.owner, &names).await?;
            for (name, start, facts) in blocks {
                let mut block = found.remove(name).unwrap_or_default();
                if space.missing(&block, facts).next().is_some() {
                    block = self.fill(space, view, name, *start, facts).await?;
                }
                each(*start, &block, facts);
            }
        }
        Ok(())
    }

    /// Takes in what a block lacks.
    async fn fill(&self, space: &Space<'_>, view: &View, name: &str, start: usize, facts: &[Facts]) -> Result<Vec<u8>> {
        let (_lock, backend) = self.upkeep("vectors").await?;
        let mut block = self.backend.derived(&self.owner, &[name.into()]).await?.remove(name).unwrap_or_default();
        let missing: Vec<_> = space.missing(&block, facts).map(|offset| (start + offset) as u64).collect();
        let Space { embedder, model, .. } = space;
        let index = &if space.index.is_some() { backend.vector_index().await? } else { None };
        if index.is_some() != space.index.is_some() {
            return Err(Error::storage("index memories", "the index of vectors has gone").hint("try again"));
        }
        for numbers in missing.chunks(BATCH) {
            let versions = self.versions(Select::Numbered(numbers)).await?;
            let texts = versions.iter().filter_map(|version| match &version.item {
                Some(Item::Memory(memory)) => Some((version.seq, memory.text.as_str())),
                _ => None,
            });
            let (places, texts): (Vec<_>, Vec<_>) = texts.unzip();
            let (vectors, mut pieces) = self.find_or_embed(*embedder, &texts).await?;
            if pieces.len() == BATCH && numbers.as_ptr() == missing.as_ptr() {
                tracing::info!("embedding memories with {}: {start} of {} changes", embedder.name(), view.stored);
            }
            let mut indexed = vec![];
            for ((seq, text), vector) in places.into_iter().zip(texts).zip(vectors) {
                let at = (seq as usize - start) * space.entry();
                block.resize(block.len().max(at + space.entry()), 0);
                block[at] = 1;
                match index {
                    Some(_) => indexed.push(Indexed { seq, name: prefix(text) + model, vector }),
                    None => block[at + 1..][..sketch::BYTES].copy_from_slice(&sketch::of(&vector)),
                }
            }
            pieces.push((name.into(), block.clone()));
            match index {
                Some(index) => index.add(&self.owner, model, pieces, indexed).await?,
                None => backend.derive(&self.owner, &[], pieces).await?,
            }
            tokio::task::yield_now().await;
        }
        Ok(block)
    }
}
