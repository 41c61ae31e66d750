//! `[store]`: a PostgreSQL server in place of the state folder's SQLite file, and Redis beside either.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;

use super::{SecretSource, Span};
use crate::{Digest, Error, Result};

/// The whole table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct StoreConfig {
    /// With none, and no [`Self::VARIABLE`], the store is SQLite.
    pub url: Option<ServerUrl>,
    /// It replaces one in the URL.
    pub password: Option<SecretSource>,
    /// The PostgreSQL schema that holds the tables.
    pub schema: String,
    /// Keeps this project apart from others in the same schema.
    pub project: Option<String>,
    /// For each process.
    pub connections: usize,
    /// How long a stalled process keeps its calls and runs.
    pub lease: Span,
    /// For what replicas share and can afford to lose.
    pub redis: Option<ServerUrl>,
    /// Those with the same one are one project to Redis.
    pub redis_prefix: Option<String>,
    /// For one exchange with Redis.
    pub redis_timeout: Span,
}

impl Default for StoreConfig {
    fn default() -> Self {
        let lease = Span(Duration::from_secs(15));
        Self {
            url: None,
            password: None,
            schema: "toolcell".into(),
            project: None,
            connections: 10,
            lease,
            redis: None,
            redis_prefix: None,
            redis_timeout: Span(Duration::from_secs(2)),
        }
    }
}

impl StoreConfig {
    /// Stands in for a `url` that the config does not give.
    pub const VARIABLE: &str = "TOOLCELL_STORE";

    pub(super) fn check(&self) -> Result<()> {
        let fail = |message: &str, hint: &str| Err(Error::config(message).hint(hint));
        let is_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        match &self.url {
            Some(ServerUrl::Written(url)) if !url.starts_with("postgres://") && !url.starts_with("postgresql://") => {
                fail(
                    "`url` does not start with postgres://",
                    "for SQLite leave it out; `TOOLCELL_HOME` moves that file",
                )
            }
            _ if !self.schema.starts_with(|c: char| c.is_ascii_lowercase())
                || self.schema.len() > 63
                || !self.schema.chars().all(is_name) =>
            {
                fail("`schema` is up to 63 lowercase letters, digits and `_`, with a letter first", "rename it")
            }
            _ if self.project.as_ref().is_some_and(|name| name.trim().is_empty() || name.len() > 1024) => {
                fail("`project` is 1 to 1024 bytes long", "give a name, or leave it out")
            }
            _ if !(1..=1000).contains(&self.connections) => fail("`connections` is from 1 to 1000", "correct it"),
            _ if !(1..=3600).contains(&self.lease.0.as_secs()) => fail("`lease` is from 1s to 1h", "correct it"),
            _ if self.redis_prefix.as_ref().is_some_and(|name| !super::memory::is_name(name)) => {
                fail("`redis_prefix` is 1 to 64 letters, digits, `_`, `-` and `.`", "rename it")
            }
            _ if !(10..=60_000).contains(&self.redis_timeout.0.as_millis()) => {
                fail("`redis_timeout` is from 10ms to 1min", "correct it")
            }
            _ if matches!(&self.redis, Some(ServerUrl::Written(url)) if !url.starts_with("redis://") && !url.starts_with("rediss://")) => {
                fail(
                    "`redis` does not start with redis:// or rediss://",
                    "give a URL, or a secret such as `env:REDIS_URL`",
                )
            }
            _ => Ok(()),
        }
    }

    /// Takes `schema=NAME` out of a URL's options, and gives the rest with the schema that holds.
    pub fn split_schema(&self, url: &str) -> Result<(String, String)> {
        let (base, query) = url.trim().split_once('?').unwrap_or((url, ""));
        let (named, rest): (Vec<_>, Vec<_>) = query.split('&').partition(|pair| pair.starts_with("schema="));
        let Some((_, schema)) = named.last().and_then(|pair| pair.split_once('=')) else {
            return Ok((url.into(), self.schema.clone()));
        };
        if ![&*Self::default().schema, schema].contains(&&*self.schema) {
            return Err(Error::config("the store's URL names another schema than [store]").hint("remove one of them"));
        }
        Self { schema: schema.into(), ..Self::default() }.check().map_err(|error| error.at("the store's URL"))?;
        Ok((format!("{base}?{}", rest.join("&")), schema.into()))
    }

    /// The secrets that it reads.
    pub fn secrets(&self) -> impl Iterator<Item = &SecretSource> {
        self.url.iter().chain(&self.redis).filter_map(ServerUrl::secret).chain(&self.password)
    }

    /// What trust covers, in plain words.
    pub fn reach(&self) -> Vec<String> {
        let project = self.project.as_ref().map_or_else(String::new, |name| format!(", as the project `{name}`"));
        let password = self.password.as_ref().map_or_else(String::new, |from| format!(", logging in with `{from}`"));
        let place = self.url.as_ref().map_or_else(|| format!("`{}`", Self::VARIABLE), ToString::to_string);
        let Self { redis, redis_prefix, redis_timeout, .. } = self.clone();
        let store = (*self != Self { redis, redis_prefix, redis_timeout, ..Self::default() })
            .then(|| format!("records, runs and memories are kept at {place}{project}{password}"));
        let prefix = self.redis_prefix.as_ref().map_or_else(String::new, |name| format!(", under `{name}`"));
        let redis =
            self.redis.as_ref().map(|url| format!("sessions, cached results and rates are shared at {url}{prefix}"));
        store.into_iter().chain(redis).collect()
    }
}

/// The URL of a server, or the secret that holds it. It displays without the login.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(from = "String")]
pub enum ServerUrl {
    /// As it stands in the config.
    Written(String),
    /// Read when the store is opened.
    Secret(SecretSource),
}

impl ServerUrl {
    /// The secret that holds it, if one does.
    pub fn secret(&self) -> Option<&SecretSource> {
        match self {
            Self::Written(_) => None,
            Self::Secret(source) => Some(source),
        }
    }
}

impl From<String> for ServerUrl {
    fn from(text: String) -> Self {
        text.clone().try_into().map_or_else(|_| Self::Written(text.trim().into()), Self::Secret)
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret(source) => write!(f, "the URL in `{source}`"),
            Self::Written(text) => {
                let (scheme, rest) = text.split_once("://").unwrap_or_default();
                let (place, query) = rest.rsplit('@').next().unwrap_or_default().split_once('?').unzip();
                let place = place.or(rest.rsplit('@').next()).unwrap_or_default();
                // A query can name another host, or a password.
                let query = query.map_or_else(String::new, |query| format!(" (options {})", Digest::of(query).short()));
                write!(f, "{scheme}://{place}{query}")
            }
        }
    }
}

impl fmt::Debug for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
