//! The variables that providers and `env:` secrets are looked up in.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::Error;

/// The process's environment over a trusted project's `.env`. No cell ever sees it.
#[derive(Clone, Default)]
pub struct Env(Arc<BTreeMap<String, String>>);

impl Env {
    /// An empty value counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The proxy that the usual variables name for `http` or `https`.
    pub fn proxy(&self, scheme: &str) -> Option<ProxySetting<'_>> {
        let variable = |name: &str| {
            let names = [name.to_owned(), name.to_ascii_uppercase()];
            names.into_iter().find_map(|name| Some((self.get(&name)?.trim(), name)))
        };
        let (url, name) = variable(&format!("{scheme}_proxy")).or_else(|| variable("all_proxy"))?;
        Some(ProxySetting { url, exceptions: variable("no_proxy").map_or("", |(list, _)| list), name })
    }
}

/// A proxy as the user wrote it. Not `Debug`, since the URL may hold a password.
pub struct ProxySetting<'a> {
    /// The proxy's address.
    pub url: &'a str,
    /// The hosts in `NO_PROXY`.
    pub exceptions: &'a str,
    name: String,
}

impl ProxySetting<'_> {
    /// The error for a URL that cannot be used.
    pub fn unusable(&self) -> Error {
        Error::config(format!("`{}` is not the URL of an HTTP proxy", self.name))
            .hint("write it as `http://HOST:PORT`, or unset it; SOCKS is not supported")
    }
}

/// A later pair replaces an earlier one of the same name.
impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(Arc::new(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()))
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
