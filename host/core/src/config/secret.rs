//! One entry of a section's `secrets`: where a secret comes from and where it may go.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

use crate::http_rule::UrlPattern;

/// A secret, the URLs it is sent to, and its place in a request.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct SecretBinding {
    /// Where its value is kept.
    pub from: SecretSource,
    /// The URLs that get it.
    pub to: UrlPattern,
    /// Its place in a request.
    pub placement: Placement,
    /// Goes in front of the value, such as `Bearer `.
    pub prefix: String,
}

/// The header or query parameter that carries a secret.
#[derive(Clone, Debug, PartialEq)]
pub enum Placement {
    /// The header of this name.
    Header(String),
    /// The parameter of this name.
    Query(String),
}

impl Placement {
    /// Whether a request has room for only one of the two.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Header(own), Self::Header(theirs)) => own.eq_ignore_ascii_case(theirs),
            _ => self == other,
        }
    }

    fn check(&self) -> Result<(), String> {
        const RESERVED: &str = "host content-length transfer-encoding connection keep-alive te trailer upgrade expect \
            accept-encoding range idempotency-key proxy-authorization";
        let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
        match self {
            // The text may have the secret in it, as in `Authorization: Bearer …`, so it is not repeated.
            Self::Header(name) if name.is_empty() || !name.chars().all(is_token) => {
                Err("`header` must be a name alone, such as `Authorization`; put `Bearer ` in `prefix`".into())
            }
            Self::Header(name) if RESERVED.split(' ').any(|own| own.eq_ignore_ascii_case(name)) => {
                Err(format!("toolcell sets the header `{name}` itself, so it cannot carry a secret"))
            }
            Self::Query(name) if name.is_empty() || name.contains(['=', '&', '?', ';']) => {
                Err("`query` must be the name of a parameter alone, such as `api_key`".into())
            }
            _ => Ok(()),
        }
    }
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
        placement.check()?;
        if prefix.contains(char::is_control) {
            return Err("`prefix` has a line break or another control character in it".into());
        }
        Ok(Self { from, to, placement, prefix })
    }
}

/// Written `env:NAME`, `file:PATH`, `secret:NAME` or `caller:token`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum SecretSource {
    /// A variable of the process, or of the project's `.env`.
    Env(String),
    /// A file with the value on one line.
    File(PathBuf),
    /// Set with `toolcell secret set`.
    Stored(String),
    /// The token that a server's caller came with.
    Caller,
}

impl SecretSource {
    /// Checks the name of a stored secret, which becomes the name of a file.
    pub fn check_name(name: &str) -> Result<(), &'static str> {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        if name.is_empty() || name.len() > 128 || name.starts_with('.') || !name.chars().all(is_legal) {
            return Err("a stored secret's name is 1 to 128 letters, digits, `_`, `-` and `.`, and starts with no `.`");
        }
        Ok(())
    }
}

impl TryFrom<String> for SecretSource {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.split_once(':').map(|(kind, name)| (kind.trim(), name.trim())).filter(|(_, name)| !name.is_empty()) {
            Some(("env", name)) if name.contains(['=', '$', ' ']) => {
                Err("`env:` takes the name of a variable alone, as in `env:GITHUB_TOKEN`")
            }
            Some(("env", name)) => Ok(Self::Env(name.into())),
            Some(("file", path)) if path.starts_with("~/") || path.starts_with('$') => {
                Err("a `file:` path is not expanded; write it in full")
            }
            Some(("file", path)) => Ok(Self::File(path.into())),
            Some(("secret", name)) => Self::check_name(name).map(|()| Self::Stored(name.into())),
            Some(("caller", "token")) => Ok(Self::Caller),
            // The text may be the secret itself, so it is not repeated.
            _ => Err("`from` must be `env:NAME`, `file:PATH`, `secret:NAME` or `caller:token`"),
        }
    }
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => write!(f, "env:{name}"),
            Self::File(path) => write!(f, "file:{}", path.display()),
            Self::Stored(name) => write!(f, "secret:{name}"),
            Self::Caller => f.write_str("caller:token"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(from: &str, rest: &str) -> Result<SecretBinding, String> {
        let text = format!("from = '{from}'\nto = 'https://api.example.com/**'\n{rest}");
        toml::from_str(&text).map_err(|error| error.message().into())
    }

    #[test]
    fn a_source_is_shown_as_it_is_written() {
        for text in ["env:TOKEN", "file:keys/a:b.txt", "secret:github-token", "caller:token"] {
            assert_eq!(parse(text, "query = 'key'").unwrap().from.to_string(), text);
        }
    }

    #[test]
    fn a_binding_that_cannot_work_is_refused_without_repeating_a_pasted_value() {
        for (from, rest, cause) in [
            ("hunter2", "query = 'key'", "`env:NAME`"),
            ("env:", "query = 'key'", "`env:NAME`"),
            ("env:TOKEN=hunter2", "query = 'key'", "name of a variable"),
            ("file:~/token", "query = 'key'", "not expanded"),
            ("secret:../hunter2", "query = 'key'", "letters, digits"),
            ("env:A", "", "either"),
            ("env:A", "query = 'key'\nheader = 'Key'", "either"),
            ("env:A", "header = 'Authorization: Bearer hunter2'", "name alone"),
            ("env:A", "header = 'HOST'", "sets the header"),
            ("env:A", "query = 'key=hunter2'", "parameter alone"),
            ("env:A", "header = 'Key'\nprefix = \"a\\r\\n\"", "line break"),
            ("env:A", "header = 'Key'\nprefx = 'a'", "prefx"),
        ] {
            let error = parse(from, rest).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{from} {rest}: {error}");
        }
    }
}
