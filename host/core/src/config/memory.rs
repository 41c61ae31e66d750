//! `[memory]`: how memories are embedded.

use std::path::PathBuf;

use serde::Deserialize;

use crate::text::clip;

/// The namespace of a memory that names none.
pub const DEFAULT_NAMESPACE: &str = "default";
/// Stands for every namespace, in a grant or a query.
pub const ANY_NAMESPACE: &str = "*";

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

/// Whether the text can name a namespace: 1 to 64 letters, digits, `_`, `-` and `.`, with no `.` first.
pub fn is_name(text: &str) -> bool {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    (1..=64).contains(&text.len()) && !text.starts_with('.') && text.chars().all(is_legal)
}
