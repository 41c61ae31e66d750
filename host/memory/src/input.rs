//! What callers ask for, and the limits on it.

use serde::Deserialize;
use serde_json::{Map, Value};
use toolcell_core::config::memory::{ANY_NAMESPACE, DEFAULT_NAMESPACE, EXAMPLES_NAMESPACE, is_name};
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, Result};

use crate::Item;

/// The bytes of a memory or a query.
pub const MAX_TEXT: usize = 32 << 10;
/// The bytes of a recalled text that an agent is shown.
pub const MAX_SHOWN: usize = 4000;
const MAX_METADATA: usize = 16 << 10;
/// JSON that nests deeper than its parser goes could be stored, and never read again.
const MAX_DEPTH: usize = 32;
const MAX_TAGS: usize = 64;
/// For a tag, a key, and each part of a triple.
const MAX_LABEL: usize = 1024;
/// How many results one request can have.
pub const MAX_LIMIT: usize = 1000;
pub const DEFAULT_IMPORTANCE: u8 = 5;
const QUESTION: &str = "Question: ";
const ANSWER: &str = "\nAnswer: ";
const CUT: char = '…';

/// Something to remember.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Note {
    /// At most 32 KiB.
    pub text: String,
    /// `default` by default.
    pub namespace: Option<String>,
    /// Labels to filter by.
    pub tags: Vec<String>,
    /// 1 to 10, and 5 by default.
    pub importance: Option<u8>,
    /// How long it is recalled for, such as `7d`.
    pub expires_in: Option<String>,
    /// Kept with it, and not searched.
    pub metadata: Map<String, Value>,
    /// Replaces the memory that has this key in the namespace.
    pub key: Option<String>,
    /// The id of a memory in the same namespace that this one makes out of date.
    pub supersedes: Option<String>,
}

impl Note {
    /// A note with nothing but its text.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// What an agent remembers of a run: the start of its question, and of its answer.
    pub fn of_exchange(question: &str, answer: &str) -> Self {
        let start = |text: &str, max| match text.trim() {
            text if text.len() > max => format!("{}{CUT}", &text[..text.floor_char_boundary(max)]),
            text => text.into(),
        };
        Self::new(format!("{QUESTION}{}{ANSWER}{}", start(question, 1000), start(answer, 2000)))
    }

    /// A few-shot example, in the usual namespace of those.
    pub fn of_example(input: &str, output: &str) -> Self {
        let metadata = Map::from_iter([("output".into(), output.into())]);
        Self { namespace: Some(EXAMPLES_NAMESPACE.into()), metadata, ..Self::new(input) }
    }
}

/// The question and the answer in a text from [`Note::of_exchange`].
pub fn exchange(text: &str) -> Option<[&str; 2]> {
    text.strip_prefix(QUESTION)?
        .split_once(ANSWER)
        .map(|parts| <[_; 2]>::from(parts).map(|it| it.trim_end_matches(CUT)))
}

/// Which memories to recall or list.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    /// Plain words, in which nothing is an operator. Listing does not use it.
    pub query: String,
    /// `default` by default; `*` is all of them.
    pub namespace: Option<String>,
    /// A memory must have one of these, unless there are none.
    pub tags: Vec<String>,
    /// At most 1,000. By default 5 are recalled and 50 listed.
    pub limit: Option<usize>,
    /// How many to skip.
    pub offset: usize,
    /// The lowest score, from 0 to 1.
    pub threshold: Option<f32>,
    /// The lowest importance.
    pub min_importance: Option<u8>,
    /// Also those that were superseded.
    pub superseded: bool,
    /// As things stood at this time, in milliseconds since 1970.
    pub as_of: Option<i64>,
}

impl Query {
    /// A query with nothing but its words.
    pub fn new(query: impl Into<String>) -> Self {
        Self { query: query.into(), ..Self::default() }
    }
}

/// A triple to state.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fact {
    /// What it is about.
    pub subject: String,
    /// The relation.
    pub predicate: String,
    /// What the subject is related to.
    pub object: String,
    /// From 0 to 1, and 1 by default.
    pub confidence: Option<f64>,
    /// The id of the memory, in the same namespace, that it was drawn from.
    pub source: Option<String>,
    /// `default` by default.
    pub namespace: Option<String>,
    /// Kept with it, and not searched.
    pub metadata: Map<String, Value>,
}

/// Which triples to find. A part that is given must be equal, letter case aside.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pattern {
    /// What it is about.
    pub subject: Option<String>,
    /// The relation.
    pub predicate: Option<String>,
    /// What the subject is related to.
    pub object: Option<String>,
    /// The id of the memory that it was drawn from.
    pub source: Option<String>,
    /// `default` by default; `*` is all of them.
    pub namespace: Option<String>,
    /// At most 1,000, and 50 by default.
    pub limit: Option<usize>,
    /// How many to skip.
    pub offset: usize,
    /// As things stood at this time, in milliseconds since 1970.
    pub as_of: Option<i64>,
}

pub fn invalid(message: impl Into<String>, hint: &str) -> Error {
    Error::new(Code::InvalidArguments, message).hint(hint)
}

/// The one namespace that is meant.
pub fn namespace(given: Option<&str>) -> Result<&str> {
    match given.unwrap_or(DEFAULT_NAMESPACE) {
        name if is_name(name) => Ok(name),
        name => Err(invalid(
            format!("`{}` is not a namespace", clip(name, 100)),
            "write 1 to 64 letters, digits, `_`, `-` and `.`",
        )),
    }
}

/// The namespace to look in, or `None` for all.
pub fn scope(given: Option<&str>) -> Result<Option<&str>> {
    if given == Some(ANY_NAMESPACE) { Ok(None) } else { namespace(given).map(Some) }
}

pub fn limit(given: Option<usize>, default: usize) -> Result<usize> {
    match given.unwrap_or(default) {
        limit @ 1..=MAX_LIMIT => Ok(limit),
        limit => {
            Err(invalid(format!("a limit of `{limit}` is not 1 to {MAX_LIMIT}"), "page with an offset to get more"))
        }
    }
}

pub fn fraction(what: &str, value: f64) -> Result<()> {
    match (0.0..=1.0).contains(&value) {
        true => Ok(()),
        false => Err(invalid(format!("a {what} of `{value}` is not from 0 to 1"), "write it like 0.7")),
    }
}

pub fn text(what: &str, text: &str, max: usize) -> Result<()> {
    if text.trim().is_empty() {
        return Err(invalid(format!("the {what} is empty"), "give some text"));
    }
    if text.len() > max {
        return Err(Error::new(Code::Limit, format!("the {what} is longer than {} KiB", max >> 10)).hint("shorten it"));
    }
    Ok(())
}

pub fn tags(tags: &[String]) -> Result<()> {
    if tags.len() > MAX_TAGS {
        return Err(Error::new(Code::Limit, format!("there are more than {MAX_TAGS} tags")).hint("give fewer"));
    }
    tags.iter().try_for_each(|tag| text("tag", tag, MAX_LABEL))
}

fn metadata(fields: &Map<String, Value>) -> Result<()> {
    fn fits(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room > 0 && items.iter().all(|item| fits(item, room - 1)),
            Value::Object(fields) => room > 0 && fields.values().all(|item| fits(item, room - 1)),
            _ => true,
        }
    }
    let is_small = || serde_json::to_vec(fields).is_ok_and(|json| json.len() <= MAX_METADATA);
    if fields.values().all(|value| fits(value, MAX_DEPTH)) && is_small() {
        return Ok(());
    }
    Err(Error::new(Code::Limit, format!("the metadata is larger than 16 KiB or deeper than {MAX_DEPTH} levels"))
        .hint("keep less with it"))
}

fn id(id: &str) -> Result<()> {
    match is_name(id) {
        true => Ok(()),
        false => {
            Err(invalid(format!("`{}` is not an id", clip(id, 100)), "write 1 to 64 letters, digits, `_`, `-` and `.`"))
        }
    }
}

/// Fails unless the item may be stored.
pub fn check(item: &Item) -> Result<()> {
    namespace(Some(item.namespace()))?;
    id(item.id())?;
    match item {
        Item::Memory(memory) => {
            text("text", &memory.text, MAX_TEXT)?;
            if !(1..=10).contains(&memory.importance) {
                let message = format!("an importance of `{}` is not 1 to 10", memory.importance);
                return Err(invalid(message, "5 is the default"));
            }
            memory.key.iter().try_for_each(|key| text("key", key, MAX_LABEL))?;
            memory.superseded_by.as_deref().map_or(Ok(()), id)?;
            tags(&memory.tags).and_then(|()| metadata(&memory.metadata))
        }
        Item::Triple(triple) => {
            text("subject", &triple.subject, MAX_LABEL)?;
            text("predicate", &triple.predicate, MAX_LABEL)?;
            text("object", &triple.object, MAX_LABEL)?;
            triple.source.as_deref().map_or(Ok(()), id)?;
            fraction("confidence", triple.confidence).and_then(|()| metadata(&triple.metadata))
        }
        Item::Baseline(baseline) => {
            text("query", &baseline.query, MAX_TEXT).and_then(|()| text("expected text", &baseline.expected, MAX_TEXT))
        }
    }
}
