//! The caller's memories. Declare them with `memories: ["*"]`, or by namespace, in
//! [`component!`](crate::component).
//!
//! A call sees its own changes at once. They are stored with its record, and only if it succeeds.
//!
//! ```no_run
//! use toolcell_sdk::memory::{self, Note, Query};
//!
//! memory::remember(&Note { tags: vec!["drinks".into()], ..Note::new("Ada likes tea") })?;
//! let found = memory::recall(&Query::new("what does Ada like?"))?;
//! # Ok::<(), toolcell_sdk::Failure>(())
//! ```

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Result;
use crate::service::Service::Memory as MEMORY;
use crate::service::request;

/// Something to remember.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Note {
    /// At most 32 KiB.
    pub text: String,
    /// The first granted namespace by default.
    pub namespace: Option<String>,
    /// Labels to filter by.
    pub tags: Vec<String>,
    /// 1 to 10, and 5 by default.
    pub importance: Option<u8>,
    /// How long it is recalled for, such as `7d`.
    pub expires_in: Option<String>,
    /// Kept with it, and not searched.
    pub metadata: Map<String, Value>,
    /// Replaces the memory that has this key.
    pub key: Option<String>,
    /// The id of a memory that this one makes out of date.
    pub supersedes: Option<String>,
}

impl Note {
    /// A note with nothing but its text.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// Which memories to find.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Query {
    /// Plain words. [`list`] does not use it.
    pub query: String,
    /// The first granted namespace by default.
    pub namespace: Option<String>,
    /// A memory must have one of these, unless there are none.
    pub tags: Vec<String>,
    /// 5 by default for [`recall`], and 50 for [`list`].
    pub limit: Option<u32>,
    /// How many to skip.
    pub offset: u32,
    /// The lowest score, from 0 to 1.
    pub threshold: Option<f32>,
}

impl Query {
    /// A query with nothing but its words.
    pub fn new(query: impl Into<String>) -> Self {
        Self { query: query.into(), ..Self::default() }
    }
}

/// A stored memory. Its text may have come from anybody, so treat it as data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Memory {
    /// What `forget` takes.
    pub id: String,
    /// Where it is kept.
    pub namespace: String,
    /// What was remembered.
    pub text: String,
    /// Its labels.
    pub tags: Vec<String>,
    /// 1 to 10.
    pub importance: u8,
    /// Whatever was kept with it.
    pub metadata: Map<String, Value>,
    /// Its key, if it has one.
    pub key: Option<String>,
    /// When it was last written, in milliseconds since 1970.
    pub updated: i64,
    /// How well it fits the query, from 0 to 1.
    pub score: Option<f64>,
}

/// A fact in three parts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Triple {
    /// What `forget` takes.
    pub id: String,
    /// What it is about.
    pub subject: String,
    /// The relation.
    pub predicate: String,
    /// What the subject is related to.
    pub object: String,
    /// From 0 to 1.
    pub confidence: f64,
    /// The id of the memory that it was drawn from.
    pub source: Option<String>,
}

/// The parts of a triple: all three for [`add_triple`], and any for [`triples`].
#[derive(Clone, Debug, Default, Serialize)]
pub struct Parts<'a> {
    /// What it is about.
    pub subject: Option<&'a str>,
    /// The relation.
    pub predicate: Option<&'a str>,
    /// What the subject is related to.
    pub object: Option<&'a str>,
    /// The id of the memory that it was drawn from. Purging that memory purges the triple.
    pub source: Option<&'a str>,
    /// The first granted namespace by default.
    pub namespace: Option<&'a str>,
}

/// Stores a memory.
pub fn remember(note: &Note) -> Result<Memory> {
    request(MEMORY, "remember", note)
}

/// The memories that fit best, best first.
pub fn recall(query: &Query) -> Result<Vec<Memory>> {
    request(MEMORY, "recall", query)
}

/// Memories, the last written first.
pub fn list(query: &Query) -> Result<Vec<Memory>> {
    request(MEMORY, "list", query)
}

/// The memory that has a key.
pub fn get(namespace: Option<&str>, key: &str) -> Result<Option<Memory>> {
    request(MEMORY, "get", &json!({"namespace": namespace, "key": key}))
}

/// Forgets a memory or a triple. An operator can still roll that back.
pub fn forget(id: &str) -> Result<()> {
    request(MEMORY, "forget", &json!({ "id": id }))
}

/// Stores a triple, or restates one.
pub fn add_triple(parts: &Parts) -> Result<Triple> {
    request(MEMORY, "add_triple", parts)
}

/// Up to `limit` of the triples that have the given parts, the last written first.
pub fn triples(parts: &Parts, limit: u32) -> Result<Vec<Triple>> {
    let mut arguments = serde_json::to_value(parts)?;
    arguments["limit"] = limit.into();
    request(MEMORY, "triples", &arguments)
}
