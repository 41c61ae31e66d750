//! The vectors of memories, and their sketches. Both are made when they are first missed, so a change of model needs
//! no step of its own, and only what is searched is ever sent to a model.

use std::collections::HashMap;

use half::f16;
use half::slice::HalfFloatSliceExt;
use toolcell_core::{Code, Digest, Error, Result};

use super::View;
use super::sketch::{self, Sketch};
use crate::{Draft, Embedder, Item, Memories};

/// The start of the names of the blocks of sketches, with the version of their format.
pub const SKETCHES: &str = "s1/";
/// How many versions share a block of sketches.
const BLOCK: usize = 1024;
/// In a block, a version has a byte that is 1 once it has a sketch, and then the sketch.
const ENTRY: usize = 1 + sketch::BYTES;
/// How many blocks are read at once.
const BLOCKS: usize = 8;
/// How many texts are embedded before their vectors are stored.
const BATCH: usize = 256;
const MAX_DIMENSIONS: usize = 16_384;

/// Encoded vectors by their names among the derived pieces.
pub type Named = Vec<(String, Vec<u8>)>;

/// The start of the names of a text's vectors from every model. Versions with the same text share them.
pub fn prefix(text: &str) -> String {
    format!("v1/{}/", hex::encode(&Digest::of(text).0[..12]))
}

fn model_name(embedder: &dyn Embedder) -> String {
    Digest::of(embedder.name()).short()
}

fn encode(vector: &[f32]) -> Vec<u8> {
    vector.iter().flat_map(|x| f16::from_f32(*x).to_le_bytes()).collect()
}

fn decode(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|pair| f16::from_le_bytes(*pair)).collect::<Vec<_>>().to_f32_vec()
}

/// The cosine of two vectors of length 1.
pub fn cosine(a: &[f32], b: &[f32]) -> Result<f32> {
    if a.len() != b.len() {
        let message = format!("the embedding model gave {} numbers for one text and {} for another", a.len(), b.len());
        return Err(
            Error::new(Code::Model, message).hint("if the model was replaced, run `toolcell memory index --afresh`")
        );
    }
    Ok(a.iter().zip(b).map(|(a, b)| a * b).sum())
}

/// One vector of length 1 for each text, or an error.
pub async fn embed(embedder: &dyn Embedder, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
    let mut vectors = embedder.embed(texts).await?;
    let unusable = |what: &str| {
        Error::new(Code::Model, format!("the embedding model gave {what}")).hint("check `embedding` under [memory]")
    };
    if vectors.len() != texts.len() {
        return Err(unusable("the wrong number of vectors"));
    }
    for vector in &mut vectors {
        let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
        if !length.is_normal() || vector.len() > MAX_DIMENSIONS {
            return Err(unusable("a vector that is empty, all zero, not finite or too long"));
        }
        vector.iter_mut().for_each(|x| *x /= length);
    }
    Ok(vectors)
}

impl Memories {
    /// Embeds a text that is about to be remembered, if there is an embedder.
    pub(crate) async fn embed_new(&self, text: &str) -> Result<Option<(String, Vec<u8>)>> {
        let Some(embedder) = self.embedder.as_deref() else { return Ok(None) };
        Ok(self.find_or_embed(embedder, &[text]).await?.1.pop())
    }

    /// The vector of each text, and those of them that were not stored.
    pub(crate) async fn find_or_embed(
        &self,
        embedder: &dyn Embedder,
        texts: &[&str],
    ) -> Result<(Vec<Vec<f32>>, Named)> {
        let model = model_name(embedder);
        let names: Vec<_> = texts.iter().map(|text| prefix(text) + &model).collect();
        let mut known = self.backend.derived(&self.owner, &names).await?;
        known.extend(self.staged_drafts().iter().filter_map(Draft::vector));
        let missing: HashMap<_, _> = names.iter().zip(texts).filter(|(name, _)| !known.contains_key(*name)).collect();
        let mut new = Named::new();
        if !missing.is_empty() {
            let (names, texts): (Vec<_>, Vec<&str>) =
                missing.into_iter().map(|(name, text)| (name.clone(), *text)).unzip();
            new.extend(names.into_iter().zip(embed(embedder, &texts).await?.iter().map(|vector| encode(vector))));
        }
        known.extend(new.iter().cloned());
        Ok((names.iter().map(|name| known.get(name).map(|bytes| decode(bytes)).unwrap_or_default()).collect(), new))
    }

    /// Calls `each` with the sketch of every stored version that the view shows, if there is an embedder.
    pub(crate) async fn each_sketch(&self, view: &View, mut each: impl FnMut(usize, &Sketch) + Send) -> Result<()> {
        let Some(embedder) = self.embedder.as_deref() else { return Ok(()) };
        let (model, facts) = (model_name(embedder), &view.facts[..view.stored.min(view.facts.len())]);
        let blocks = facts.chunks(BLOCK).enumerate().filter(|(_, facts)| facts.iter().any(|facts| facts[0] != 0));
        let blocks: Vec<_> = blocks.map(|(n, facts)| (format!("{SKETCHES}{model}/{n}"), n * BLOCK, facts)).collect();
        for blocks in blocks.chunks(BLOCKS) {
            let names: Vec<_> = blocks.iter().map(|(name, ..)| name.clone()).collect();
            let mut found = self.backend.derived(&self.owner, &names).await?;
            for (name, start, facts) in blocks {
                let mut block = found.remove(name).unwrap_or_default();
                let shown = || facts.iter().enumerate().filter(|(_, facts)| facts[0] != 0).map(|(offset, _)| offset);
                if shown().any(|offset| block.get(offset * ENTRY) != Some(&1)) {
                    block = self.fill(embedder, view, name, *start, shown().collect()).await?;
                }
                for (offset, ([has, sketch @ ..], facts)) in block.as_chunks::<ENTRY>().0.iter().zip(*facts).enumerate()
                {
                    if *has == 1 && facts[0] != 0 {
                        each(start + offset, sketch);
                    }
                }
            }
        }
        Ok(())
    }

    /// Gives a block the sketches at `offsets`.
    async fn fill(
        &self,
        embedder: &dyn Embedder,
        view: &View,
        name: &str,
        start: usize,
        offsets: Vec<usize>,
    ) -> Result<Vec<u8>> {
        // A purge takes this lock too, so that no vector comes back for a text that it erased.
        let _lock = self.backend.lock(&self.owner, "vectors").await?;
        let mut block = self.backend.derived(&self.owner, &[name.into()]).await?.remove(name).unwrap_or_default();
        let missing = offsets.into_iter().filter(|offset| block.get(offset * ENTRY) != Some(&1));
        let missing: Vec<_> = missing.map(|offset| (start + offset) as u64).collect();
        for numbers in missing.chunks(BATCH) {
            let versions = self.versions(crate::Select::Numbered(numbers)).await?;
            let texts = versions.iter().filter_map(|version| match &version.item {
                Some(Item::Memory(memory)) => Some((version.seq as usize - start, memory.text.as_str())),
                _ => None,
            });
            let (offsets, texts): (Vec<_>, Vec<_>) = texts.unzip();
            let (vectors, mut pieces) = self.find_or_embed(embedder, &texts).await?;
            if pieces.len() == BATCH && numbers.as_ptr() == missing.as_ptr() {
                tracing::info!("embedding memories with {}: {start} of {} changes", embedder.name(), view.stored);
            }
            for (offset, vector) in offsets.into_iter().zip(vectors) {
                block.resize(block.len().max((offset + 1) * ENTRY), 0);
                block[offset * ENTRY] = 1;
                block[offset * ENTRY + 1..][..sketch::BYTES].copy_from_slice(&sketch::of(&vector));
            }
            pieces.push((name.into(), block.clone()));
            self.backend.derive(&self.owner, &[], pieces).await?;
            tokio::task::yield_now().await;
        }
        Ok(block)
    }
}
