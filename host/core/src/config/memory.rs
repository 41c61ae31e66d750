//! `[memory]`, which says how memories are embedded, and `[agent.memory]`.

use std::path::PathBuf;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::Span;
use crate::text::clip;

/// The namespace of a memory that names none.
pub const DEFAULT_NAMESPACE: &str = "default";
/// Where few-shot examples are kept, unless an agent says otherwise.
pub const EXAMPLES_NAMESPACE: &str = "examples";
/// Stands for every namespace, in a grant or a query.
pub const ANY_NAMESPACE: &str = "*";

/// `[memory]`: how memories are kept and found.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct MemoryConfig {
    /// Without one, recall is by words alone.
    pub embedding: Option<Embedding>,
    /// The length of vector to ask a provider for.
    pub dimensions: Option<std::num::NonZeroU16>,
}

impl MemoryConfig {
    /// The `provider/model` that memories and queries are sent to, if any.
    pub fn provider_model(&self) -> Option<&str> {
        match &self.embedding {
            Some(Embedding::Provider(name)) => Some(name),
            _ => None,
        }
    }

    /// What it lets toolcell reach, in plain words.
    pub fn reach(&self) -> Option<String> {
        self.embedding.as_ref().map(|embedding| match embedding {
            Embedding::Provider(name) => format!("memories are sent to {name} to be embedded"),
            Embedding::Hub(name) => format!("the embedding model {name} is downloaded and run"),
            Embedding::Folder(path) => format!("the embedding model in {} is run", path.display()),
        })
    }
}

/// Where vectors come from.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Embedding {
    /// `sentence-transformers/NAME`, downloaded from Hugging Face and run here.
    Hub(String),
    /// A path that starts with `.` or `/`.
    Folder(PathBuf),
    /// `provider/model`
    Provider(String),
}

impl TryFrom<String> for Embedding {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        match text.split_once('/') {
            _ if text.starts_with(['.', '/']) => Ok(Self::Folder(text.into())),
            Some(("~", _)) => Err(format!("`{text}` is not expanded; write the path in full")),
            Some((maker, name)) if maker.eq_ignore_ascii_case("sentence-transformers") => match is_name(name) {
                true => Ok(Self::Hub(format!("sentence-transformers/{name}"))),
                false => Err(format!("`{}` is not the name of a model", clip(text, 200))),
            },
            Some((_, model)) if !model.is_empty() => Ok(Self::Provider(text.into())),
            _ => Err(format!(
                "`{}` is not an embedding model; write \"sentence-transformers/all-MiniLM-L6-v2\", \
                 \"provider/model\" or \"./folder\"",
                clip(text, 200)
            )),
        }
    }
}

/// What an agent recalls before a run and remembers after it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as `[agent.memory]` or `{ limit = 5 }`")]
pub struct AgentMemory {
    /// Where its memories are kept.
    pub backend: Keeping,
    /// The namespace that it uses.
    #[serde(deserialize_with = "namespace")]
    pub namespace: String,
    /// Whether memories are brought into a run.
    pub recall: bool,
    /// Whether a run is remembered.
    pub remember: bool,
    /// The most memories that are brought in.
    #[serde(deserialize_with = "within::<_, 1, 100, _>")]
    pub limit: usize,
    /// The lowest score that one may have.
    #[serde(deserialize_with = "threshold")]
    pub threshold: f32,
    /// Only memories with one of these are brought in.
    #[serde(deserialize_with = "tags")]
    pub recall_tags: Vec<String>,
    /// Given to what it remembers.
    #[serde(deserialize_with = "tags")]
    pub remember_tags: Vec<String>,
    /// Of what it remembers, from 1 to 10.
    #[serde(deserialize_with = "within::<_, 1, 10, _>")]
    pub importance: u8,
    /// How long that is kept.
    pub expires_in: Option<Span>,
    /// How many few-shot examples it is shown.
    #[serde(deserialize_with = "within::<_, 0, 100, _>")]
    pub examples: usize,
    /// Where its examples are kept.
    #[serde(deserialize_with = "namespace")]
    pub examples_namespace: String,
    /// Whether every caller is shown the operator's examples, in place of their own.
    pub shared_examples: bool,
}

impl Default for AgentMemory {
    fn default() -> Self {
        Self {
            backend: Keeping::Store,
            namespace: DEFAULT_NAMESPACE.into(),
            recall: true,
            remember: true,
            limit: 5,
            threshold: 0.3,
            recall_tags: vec![],
            remember_tags: vec![],
            importance: 5,
            expires_in: None,
            examples: 3,
            examples_namespace: EXAMPLES_NAMESPACE.into(),
            shared_examples: false,
        }
    }
}

impl AgentMemory {
    /// What the agent may do, in plain words.
    pub fn reach(&self) -> String {
        let whose = if self.shared_examples { "the operator's" } else { "its caller's" };
        format!("use the memories in `{}`, and {whose} examples in `{}`", self.namespace, self.examples_namespace)
    }
}

fn checked<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
    fits: fn(&T) -> bool,
    rule: &str,
) -> Result<T, D::Error> {
    Some(T::deserialize(from)?).filter(fits).ok_or_else(|| D::Error::custom(format!("it must be {rule}")))
}

fn within<'de, D: Deserializer<'de>, const LEAST: i64, const MOST: i64, T: From<u8>>(from: D) -> Result<T, D::Error> {
    checked(from, |number| (LEAST..=MOST).contains(number), &format!("{LEAST} to {MOST}")).map(|it| T::from(it as u8))
}

fn threshold<'de, D: Deserializer<'de>>(from: D) -> Result<f32, D::Error> {
    checked(from, |score| (0.0..=1.0).contains(score), "from 0 to 1")
}

fn namespace<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    checked(from, |name: &String| is_name(name), "a namespace: 1 to 64 letters, digits, `_`, `-` and `.`")
}

fn tags<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let fits =
        |tags: &Vec<String>| tags.len() <= 64 && tags.iter().all(|tag| !tag.trim().is_empty() && tag.len() <= 1024);
    checked(from, fits, "at most 64 tags, each of 1 to 1,024 bytes")
}

/// Where an agent's memories are kept.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Keeping {
    /// In the store.
    Store,
    /// In this process alone.
    InMemory,
    /// In the Redis that `[store]` names.
    Redis,
    /// Nowhere.
    None,
}

impl TryFrom<String> for Keeping {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match &*text.trim().to_lowercase().replace('_', "-") {
            "store" => Ok(Self::Store),
            "in-memory" => Ok(Self::InMemory),
            "redis" => Ok(Self::Redis),
            "none" => Ok(Self::None),
            _ => Err(format!(
                "`{}` is not a memory backend; use `store`, `redis`, `in-memory` or `none`",
                clip(&text, 100)
            )),
        }
    }
}

/// Whether the text can name a namespace: 1 to 64 letters, digits, `_`, `-` and `.`, with no `.` first.
pub fn is_name(text: &str) -> bool {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    (1..=64).contains(&text.len()) && !text.starts_with('.') && text.chars().all(is_legal)
}
