//! The vectors of memories. They are made when they are first missed, so a change of model needs no step of its
//! own, and only what is searched is ever sent to a model.

use std::collections::HashMap;

use half::f16;
use half::slice::HalfFloatSliceExt;
use toolcell_core::{Code, Digest, Error, Result};

use crate::{Draft, Embedder, Memories};

/// The most that pgvector takes.
const MAX_DIMENSIONS: usize = 16_000;

/// Encoded vectors by their names among the derived pieces.
pub type Named = Vec<(String, Vec<u8>)>;

/// The start of the names of a text's vectors from every model. Versions with the same text share them.
pub fn prefix(text: &str) -> String {
    format!("v1/{}/", hex::encode(&Digest::of(text).0[..12]))
}

pub fn model_name(embedder: &dyn Embedder) -> String {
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
}
