//! One entry of a section's `secrets`: where a secret comes from and where it may go.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

use crate::http_rule::UrlPattern;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct SecretBinding {
    pub from: SecretSource,
    pub to: UrlPattern,
    pub placement: Placement,
    /// Goes in front of the value, such as `Bearer `.
    pub prefix: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Placement {
    Header(String),
    Query(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    from: SecretSource,
    to: UrlPattern,
    header: Option<String>,
    query: Option<String>,
    #[serde(default)]
    prefix: String,
}

impl TryFrom<Written> for SecretBinding {
    type Error = String;

    fn try_from(Written { from, to, header, query, prefix }: Written) -> Result<Self, String> {
        let placement = match (header, query) {
            (Some(name), None) => Placement::Header(name),
            (None, Some(name)) => Placement::Query(name),
            _ => return Err("a secret needs either `header` or `query`".into()),
        };
        Ok(Self { from, to, placement, prefix })
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum SecretSource {
    Env(String),
    File(PathBuf),
    /// Set with `toolcell secret set`.
    Stored(String),
}

impl TryFrom<String> for SecretSource {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.split_once(':').filter(|(_, name)| !name.is_empty()) {
            Some(("env", name)) => Ok(Self::Env(name.into())),
            Some(("file", path)) => Ok(Self::File(path.into())),
            Some(("secret", name)) => Ok(Self::Stored(name.into())),
            // The text may be the secret itself, so it is not repeated.
            _ => Err("`from` must be `env:NAME`, `file:PATH` or `secret:NAME`"),
        }
    }
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => write!(f, "env:{name}"),
            Self::File(path) => write!(f, "file:{}", path.display()),
            Self::Stored(name) => write!(f, "secret:{name}"),
        }
    }
}
