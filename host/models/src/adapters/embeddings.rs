//! OpenAI's embeddings API, which compatible servers copy.

use serde::Deserialize;
use serde_json::Value;

use super::{bad_reply, openai_usage, parse};
use crate::wire::Json;
use crate::{Embeddings, Failure, classify};

pub const PATH: &str = "embeddings";
/// A batch of the longest vectors in use is under 10 MiB.
pub const MAX_BYTES: usize = 32 << 20;

pub fn write(model: &str, texts: &[&str], dimensions: Option<u32>) -> Vec<u8> {
    let mut json = Json::default();
    json.object(|json| {
        json.field("model", model)
            .field("input", texts)
            .field("encoding_format", "float")
            .some("dimensions", dimensions);
    });
    json.into_bytes()
}

#[derive(Deserialize)]
struct Body<'a> {
    #[serde(default)]
    data: Vec<Row>,
    #[serde(borrow)]
    usage: Option<&'a serde_json::value::RawValue>,
    #[serde(borrow)]
    error: Option<&'a serde_json::value::RawValue>,
}

#[derive(Deserialize)]
struct Row {
    /// Gemini leaves out a zero.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

/// The vectors for `count` texts, in the order of the texts.
pub fn read(body: &[u8], count: usize, dimensions: Option<u32>) -> Result<Embeddings, Failure> {
    let body = String::from_utf8_lossy(body);
    let Body { mut data, usage, error } = parse(&body)?;
    let small = |raw: &&serde_json::value::RawValue| raw.get().len() <= crate::sse::MAX_EVENT_BYTES;
    if let Some(error) = error.filter(small) {
        return Err(classify::event(error.get()));
    }
    data.sort_by_key(|row| row.index);
    if !data.iter().map(|row| row.index).eq(0..count) {
        return Err(bad_reply(format!("the reply does not hold one vector for each of the {count} texts")));
    }
    let length = dimensions.map(|length| length as usize).or(data.first().map(|row| row.embedding.len())).unwrap_or(0);
    let fits = |row: &Row| length > 0 && row.embedding.len() == length && row.embedding.iter().all(|x| x.is_finite());
    if !data.iter().all(fits) {
        return Err(bad_reply(format!("not every vector is {length} finite numbers")));
    }
    let usage = usage.filter(small).and_then(|raw| openai_usage(&parse::<Value>(raw.get()).ok()?));
    Ok(Embeddings { vectors: data.into_iter().map(|row| row.embedding).collect(), usage, cost: None })
}
