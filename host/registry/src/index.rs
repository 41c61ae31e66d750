//! `index.json`: what a marketplace lists and revokes. Unknown fields are passed over, so that the format can grow.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use toolcell_core::oci::{Reference, prefixed};
use toolcell_core::text::clip;
use toolcell_core::{Code, Digest, Effect, Error, Result};

use crate::files;
use crate::signature::MAX_BUNDLE;

/// Also keeps any other file that the same key signed from passing for an index.
pub const FORMAT: &str = "toolcell-index/1";
pub const FILE_NAME: &str = "index.json";
pub const SIGNATURE_NAME: &str = "index.json.sigstore.json";
pub const MAX_BYTES: u64 = 32 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Index {
    pub format: String,
    pub title: String,
    /// Grows with every build.
    pub serial: i64,
    /// When it was built, in RFC 3339.
    pub built: String,
    pub tools: Vec<Listing>,
    pub revoked: Vec<Revocation>,
}

/// The marketplace's word on a tool. `add` takes the digest from it, and reviews the artifact itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    pub name: String,
    pub reference: Reference,
    #[serde(with = "prefixed")]
    pub digest: Digest,
    #[serde(with = "prefixed")]
    pub component: Digest,
    pub version: Option<String>,
    pub description: String,
    /// Whose signature the marketplace checked.
    pub publisher: Option<String>,
    pub tools: Vec<Offer>,
    /// Its capabilities, in plain words.
    pub asks: Vec<String>,
    /// The kinds of those, such as `network`.
    pub kinds: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub name: String,
    pub effect: Effect,
    pub description: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revocation {
    /// Of a manifest, or of a wasm file.
    #[serde(with = "prefixed")]
    pub digest: Digest,
    pub reason: String,
}

/// An index and its signature, as they are served.
pub struct Files {
    pub index: Vec<u8>,
    pub signature: Vec<u8>,
}

impl Index {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: String,
        }
        let invalid = |cause: &dyn ToString| {
            Error::new(Code::Registry, format!("the index is not valid: {}", clip(&cause.to_string(), 300)))
                .hint("tell whoever runs the marketplace; if it was built by a newer toolcell, upgrade")
        };
        let Head { format } = serde_json::from_slice(bytes).map_err(|cause| invalid(&cause))?;
        if format != FORMAT {
            return Err(invalid(&format!("its format is `{format}`, not `{FORMAT}`")));
        }
        let index: Self = serde_json::from_slice(bytes).map_err(|cause| invalid(&cause))?;
        let mut seen = HashSet::new();
        match index.tools.iter().find(|tool| !is_name(&tool.name) || !seen.insert(&tool.name)) {
            Some(odd) => Err(invalid(&format!("`{}` is not a name, or is listed twice", odd.name))),
            None => Ok(index),
        }
    }

    pub fn listing(&self, name: &str) -> Option<&Listing> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

/// Whether a tool can be listed under `name`: a shell and `add` must both take it for a plain word.
pub fn is_name(name: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 64 && name.starts_with(is_letter) && name.chars().all(|c| is_letter(c) || "._-".contains(c))
}

impl Listing {
    /// How well it matches all of `words`, which are in lower case. `None` when one is missing.
    pub fn score(&self, words: &[String]) -> Option<u32> {
        let offers = self.tools.iter().flat_map(|tool| [&tool.name, &tool.description]);
        let rest: Vec<_> = offers.chain(&self.asks).chain(&self.kinds).chain(&self.publisher).map(|it| &**it).collect();
        let fields =
            [(8, self.name.clone()), (3, self.description.to_lowercase()), (1, rest.join("\n").to_lowercase())];
        let score = |word: &String| fields.iter().find(|(_, text)| text.contains(word)).map(|(score, _)| *score);
        words.iter().map(|word| if *word == self.name { Some(20) } else { score(word) }).sum()
    }
}

impl Files {
    pub(crate) fn read(folder: &Path) -> io::Result<Self> {
        let read = |name: &str, cap| {
            files::read(&folder.join(name), cap)
                .map_err(|cause| io::Error::new(cause.kind(), format!("{name}: {cause}")))
        };
        Ok(Self { index: read(FILE_NAME, MAX_BYTES)?, signature: read(SIGNATURE_NAME, MAX_BUNDLE)? })
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write(&folder.join(FILE_NAME), &self.index)?;
        files::write(&folder.join(SIGNATURE_NAME), &self.signature)
    }
}
