//! How a ceiling names sources, secrets and other things.

use std::fmt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use serde::Deserialize;
use url::Url;

use super::folder::with_real_top;
use crate::Digest;
use crate::config::{MAX_GLOB, SecretSource};
use crate::http_rule::{Target, UrlPattern};

/// A glob over a name.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    text: String,
    matcher: GlobSet,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::new(text.trim(), false)
    }
}

impl Pattern {
    fn new(text: &str, stops_at_slash: bool) -> Result<Self, String> {
        if text.is_empty() || text.len() > MAX_GLOB {
            return Err(format!("a glob is 1 to {MAX_GLOB} bytes long"));
        }
        let glob = GlobBuilder::new(text).literal_separator(stops_at_slash).build();
        let matcher = glob.and_then(|glob| GlobSet::new([glob]));
        Ok(Self {
            text: text.into(),
            matcher: matcher.map_err(|error| format!("`{text}` is not a glob: {}", error.kind()))?,
        })
    }

    /// As it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether it matches the whole of `name`.
    pub fn matches(&self, name: &str) -> bool {
        self.matcher.is_match(name)
    }

    /// Whether a list that may be left out lets `name` through.
    pub fn admits(list: Option<&[Self]>, name: &str) -> bool {
        list.is_none_or(|list| list.iter().any(|pattern| pattern.matches(name)))
    }

    /// Whether it matches the text, or a start of it that ends before a `/`.
    fn holds(&self, text: &str) -> bool {
        self.matches(text) || text.match_indices('/').any(|(end, _)| self.matches(&text[..end]))
    }
}

/// Where a section's code really comes from.
#[derive(Clone, Debug)]
pub enum Origin {
    /// A bundled tool, by name.
    Builtin(String),
    /// A path without links, and the component's digest once it has been read.
    File(PathBuf, Option<Digest>),
    /// A normalised reference without `oci://`, and the component's digest once that is known.
    Oci(String, Option<Digest>),
    /// A remote server, by its address.
    Remote(Url),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin(name) => write!(f, "builtin:{name}"),
            Self::File(path, _) => path.display().fmt(f),
            Self::Oci(reference, _) => write!(f, "oci://{reference}"),
            Self::Remote(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}

/// An entry of `sources`, or a table's `source`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum SourcePattern {
    Any,
    Builtin(Pattern),
    Absolute(Pattern),
    InProject(Pattern),
    Oci(Pattern),
    Remote(UrlPattern),
    Digest(Digest),
}

impl TryFrom<String> for SourcePattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        let glob = |text: &str| {
            Pattern::new(Some(text.trim_end_matches('/')).filter(|it| !it.is_empty()).unwrap_or("**"), true)
        };
        let first = text.split('/').next().unwrap_or_default();
        let is_registry = first.contains(['.', ':']) && !first.starts_with('.') && !text.ends_with(".wasm");
        match text.split_once(':') {
            _ if matches!(text, "*" | "**") => Ok(Self::Any),
            Some(("builtin", name)) => glob(name).map(Self::Builtin),
            Some(("sha256", hex)) => {
                hex.parse().map(Self::Digest).map_err(|_| format!("`{text}` is not a SHA-256 digest"))
            }
            Some(("oci", rest)) => glob(rest.trim_start_matches('/')).map(Self::Oci),
            Some(("mcp", url)) => url_pattern(url).map(Self::Remote),
            Some(("http" | "https", _)) => url_pattern(text).map(Self::Remote),
            _ if text.is_empty()
                || text.contains("://")
                || text.starts_with(['~', '$'])
                || text.split('/').any(|it| it == "..") =>
            {
                Err(format!(
                    "`{text}` is not a source; write `builtin:NAME`, a path in full, `oci://…`, a URL or `sha256:…`"
                ))
            }
            _ if text.starts_with('/') => glob(&with_real_top(text)).map(Self::Absolute),
            _ if is_registry => glob(text).map(Self::Oci),
            _ => glob(if text == "." { "" } else { text.trim_start_matches("./") }).map(Self::InProject),
        }
    }
}

/// A URL pattern in which a missing path is any path.
fn url_pattern(text: &str) -> Result<UrlPattern, String> {
    let text = text.trim();
    text.parse().or_else(|cause| format!("{text}/**").parse().map_err(|_| cause))
}

impl SourcePattern {
    /// A digest that is not known yet may still turn out to match.
    pub fn matches(&self, origin: &Origin, project: &Path) -> bool {
        match (self, origin) {
            (Self::Any, _) => true,
            (Self::Builtin(glob), Origin::Builtin(name)) => glob.matches(name),
            (Self::Absolute(glob), Origin::File(path, _)) => glob.holds(&path.to_string_lossy()),
            (Self::InProject(glob), Origin::File(path, _)) => {
                path.strip_prefix(project).is_ok_and(|rest| glob.holds(&rest.to_string_lossy()))
            }
            (Self::Oci(glob), Origin::Oci(reference, _)) => {
                let tagged = reference.split('@').next().unwrap_or_default();
                let repository =
                    tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(tagged, |it| it.0);
                // With a digest, the tag says nothing about what is fetched.
                glob.holds(repository) || glob.as_str() == reference || (tagged == reference && glob.matches(tagged))
            }
            (Self::Remote(pattern), Origin::Remote(url)) => pattern.matches(url),
            (Self::Digest(own), Origin::File(_, digest) | Origin::Oci(_, digest)) => digest.is_none_or(|it| it == *own),
            _ => false,
        }
    }
}

/// An entry of `secrets`: which secrets may be sent, and where to.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenSecret")]
pub(super) struct SecretPattern {
    pub from: Pattern,
    to: Option<UrlPattern>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a secret is \"env:NAME\" or { from = \"env:NAME\", to = \"https://…/**\" }"
)]
enum WrittenSecret {
    From(String),
    #[expect(
        dead_code,
        reason = "a line copied from a config has these, and where in a request a secret goes bounds nothing"
    )]
    Table {
        from: Option<String>,
        to: Option<String>,
        header: Option<String>,
        query: Option<String>,
        prefix: Option<String>,
    },
}

impl TryFrom<WrittenSecret> for SecretPattern {
    type Error = String;

    fn try_from(written: WrittenSecret) -> Result<Self, String> {
        let (from, to) = match written {
            WrittenSecret::From(from) => (from, None),
            WrittenSecret::Table { from, to, .. } => (from.unwrap_or_else(|| "*".into()), to),
        };
        let from = match from.trim().split_once(':') {
            Some(("file", path)) if path.starts_with(['/', '*']) => format!("file:{}", with_real_top(path)),
            Some(("file", _)) => return Err("in a ceiling, the path of a `file:` secret is written in full".into()),
            _ if from == "*" || from == "caller:*" => from,
            // The text may be the secret itself, and this error does not repeat it.
            _ => SecretSource::try_from(from.replace(['*', '?'], "x")).map(|_| from)?,
        };
        Ok(Self { from: from.try_into()?, to: to.as_deref().map(url_pattern).transpose()? })
    }
}

impl SecretPattern {
    pub fn admits(&self, from: &str, target: Option<&Target<'_>>) -> bool {
        self.from.matches(from) && self.to.as_ref().is_none_or(|to| target.is_some_and(|target| to.admits(target)))
    }
}
