//! What is remembered, and its versions. These shapes are stored, so a field is only ever added.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolcell_core::Digest;

/// A piece of text. Times are milliseconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The same in every version.
    pub id: String,
    /// Where it is kept.
    pub namespace: String,
    /// What was remembered.
    pub text: String,
    /// Labels to filter by.
    pub tags: Vec<String>,
    /// 1 to 10.
    pub importance: u8,
    /// Kept with it, and not searched.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub metadata: Map<String, Value>,
    /// At most one memory in a namespace has a key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// From then on it is not recalled or listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<i64>,
    /// The memory that made this one out of date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<String>,
    /// When it was first written.
    pub created: i64,
    /// When its text was last written.
    pub updated: i64,
}

impl Memory {
    /// The date, in UTC, on which it was last written.
    pub fn day(&self) -> String {
        jiff::Timestamp::from_millisecond(self.updated).unwrap_or_default().strftime("%F").to_string()
    }
}

/// A fact in three parts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Triple {
    /// The same in every version.
    pub id: String,
    /// Where it is kept.
    pub namespace: String,
    /// What it is about.
    pub subject: String,
    /// The relation.
    pub predicate: String,
    /// What the subject is related to.
    pub object: String,
    /// From 0 to 1.
    pub confidence: f64,
    /// The id of the memory that it was drawn from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Kept with it, and not searched.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub metadata: Map<String, Value>,
    /// When it was last stated, in milliseconds since 1970.
    pub updated: i64,
}

/// A query, and what it should recall first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    /// The same in every version.
    pub id: String,
    /// Where the query is run.
    pub namespace: String,
    /// What is asked.
    pub query: String,
    /// The id of a memory, or some of its text.
    pub expected: String,
}

/// Anything that has an id and a history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Item {
    /// A piece of text.
    Memory(Memory),
    /// A fact in three parts.
    Triple(Triple),
    /// A check for [`Memories::evaluate`](crate::Memories::evaluate).
    Baseline(Baseline),
}

impl Item {
    /// Its id.
    pub fn id(&self) -> &str {
        let (Self::Memory(Memory { id, .. }) | Self::Triple(Triple { id, .. }) | Self::Baseline(Baseline { id, .. })) =
            self;
        id
    }

    /// Its namespace, which never changes.
    pub fn namespace(&self) -> &str {
        match self {
            Self::Memory(memory) => &memory.namespace,
            Self::Triple(triple) => &triple.namespace,
            Self::Baseline(baseline) => &baseline.namespace,
        }
    }

    /// What it says.
    pub fn summary(&self) -> String {
        match self {
            Self::Memory(memory) => memory.text.clone(),
            Self::Triple(triple) => format!("({}, {}, {})", triple.subject, triple.predicate, triple.object),
            Self::Baseline(baseline) => format!("baseline: {} -> {}", baseline.query, baseline.expected),
        }
    }

    /// What no other item may have at the same time: a key, a triple's parts, or a baseline's query.
    pub fn slot(&self) -> Option<String> {
        match self {
            Self::Memory(Memory { key: Some(key), superseded_by: None, namespace, .. }) => {
                Some(key_slot(namespace, key))
            }
            Self::Memory(_) => None,
            Self::Triple(Triple { namespace, subject, predicate, object, .. }) => {
                Some(slot(&["triple", namespace, &folded(subject), &folded(predicate), &folded(object)]))
            }
            Self::Baseline(baseline) => Some(slot(&["baseline", &baseline.namespace, &baseline.query])),
        }
    }

    /// The memory that it is, if it is one.
    pub fn into_memory(self) -> Option<Memory> {
        if let Self::Memory(memory) = self { Some(memory) } else { None }
    }

    pub(crate) fn into_triple(self) -> Option<Triple> {
        if let Self::Triple(triple) = self { Some(triple) } else { None }
    }

    pub(crate) fn into_baseline(self) -> Option<Baseline> {
        if let Self::Baseline(baseline) = self { Some(baseline) } else { None }
    }
}

pub(crate) fn key_slot(namespace: &str, key: &str) -> String {
    slot(&["key", namespace, key])
}

fn slot(parts: &[&str]) -> String {
    hex::encode(&Digest::of_parts(&parts.iter().map(|part| part.as_bytes()).collect::<Vec<_>>()).0[..16])
}

/// How tags and the parts of triples are compared.
pub(crate) fn folded(text: &str) -> String {
    unicode_normalization::UnicodeNormalization::nfc(text.trim()).collect::<String>().to_lowercase()
}

/// Why a version was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// Something new.
    Remember,
    /// A new value under a key, or a triple stated again.
    Update,
    /// Another memory made it out of date.
    Supersede,
    /// It was forgotten, or another took its key.
    Forget,
    /// It was erased, with its history.
    Purge,
    /// It was put back as it had been at some time.
    Rollback,
    /// What a call or a run did to it was taken back.
    Undo,
    /// It was merged with its near-duplicates.
    Consolidate,
    /// It was read from an export.
    Import,
}

impl std::fmt::Display for Operation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One step of an owner's history.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Version {
    /// Its place in the history, from 0 and without gaps.
    pub seq: u64,
    /// Of the item.
    pub id: String,
    /// The place of the version that it replaces.
    pub previous: Option<u64>,
    /// Milliseconds since 1970. It never goes back along the history.
    pub time: i64,
    /// The id of the call or command that made it, which is also the id of its audit record.
    #[serde(rename = "change_id")]
    pub change: String,
    /// The agent run that made it.
    #[serde(rename = "run_id")]
    pub run: Option<String>,
    /// Why it was made.
    pub operation: Operation,
    /// Of the item.
    pub namespace: String,
    /// The item from then on. `None` if it was forgotten, and in every version of one that was purged.
    pub item: Option<Item>,
    /// With the item, it gives the digest on the audit chain. It is erased with the item.
    #[serde(skip)]
    pub salt: String,
}
