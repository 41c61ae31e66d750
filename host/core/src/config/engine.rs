//! `[engine]`: a Temporal server that spreads runs over workers.

use std::time::Duration;

use serde::Deserialize;
use url::{Host, Url};

use super::{SecretSource, Span};
use crate::{Error, Result};

/// The whole table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct EngineConfig {
    /// With none, the process that is asked for a run drives it.
    pub temporal: Option<Address>,
    /// Temporal's namespace.
    pub namespace: String,
    /// With none, each project of each store has its own.
    pub task_queue: Option<String>,
    /// With none, it is on unless the server is on loopback.
    pub tls: Option<bool>,
    /// Sent as a bearer.
    pub api_key: Option<SecretSource>,
    /// The runs that one worker drives at once.
    pub concurrency: usize,
    /// How long a silent worker keeps its runs.
    pub lease: Span,
    /// How long a worker that is told to stop goes on with its runs.
    pub drain: Span,
}

impl Default for EngineConfig {
    fn default() -> Self {
        let [lease, drain] = [15, 30].map(|seconds| Span(Duration::from_secs(seconds)));
        let namespace = "default".into();
        Self { temporal: None, namespace, task_queue: None, tls: None, api_key: None, concurrency: 16, lease, drain }
    }
}

/// `HOST:PORT`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address {
    host: Host,
    port: u16,
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let read = |(host, port): (&str, &str)| Some(Self { host: Host::parse(host).ok()?, port: port.parse().ok()? });
        let address = text.trim().rsplit_once(':').and_then(read).filter(|address| address.port != 0);
        address.ok_or("`temporal` is HOST:PORT with no scheme, such as `127.0.0.1:7233`; `tls` turns TLS on or off")
    }
}

impl Address {
    fn is_loopback(&self) -> bool {
        match &self.host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        }
    }
}

impl EngineConfig {
    /// Where Temporal is, with `https` for TLS.
    pub fn url(&self) -> Option<Url> {
        let address @ Address { host, port } = self.temporal.as_ref()?;
        let scheme = if self.tls.unwrap_or(!address.is_loopback()) { "https" } else { "http" };
        format!("{scheme}://{host}:{port}").parse().ok()
    }

    pub(super) fn check(&self) -> Result<()> {
        let fail = |message: &str, hint: &str| Err(Error::config(message).hint(hint));
        let is_name = |name: &String| (1..=200).contains(&name.len()) && name.chars().all(|c| c.is_ascii_graphic());
        match &self.temporal {
            None if *self != Self::default() => fail("`temporal` is missing", "add `temporal = \"HOST:PORT\"`"),
            Some(_) if self.url().is_none() => fail("`temporal` names no host", "write HOST:PORT"),
            Some(address) if self.api_key.is_some() && self.tls == Some(false) && !address.is_loopback() => {
                fail("`api_key` would cross the network in the clear", "remove `tls = false`")
            }
            _ if self.api_key == Some(SecretSource::Caller) => {
                fail("`api_key` cannot be a caller's token", "use `env:NAME`, `file:PATH` or `secret:NAME`")
            }
            _ if !self.task_queue.iter().chain([&self.namespace]).all(is_name) => {
                fail("`namespace` and `task_queue` are 1 to 200 ASCII characters, with no space", "correct it")
            }
            _ if !(1..=1000).contains(&self.concurrency) => fail("`concurrency` is from 1 to 1000", "correct it"),
            _ if !(1..=120).contains(&self.lease.0.as_secs()) => fail("`lease` is from 1s to 2m", "correct it"),
            _ => Ok(()),
        }
    }

    /// What trust covers, in plain words.
    pub fn reach(&self) -> Option<String> {
        let key = self.api_key.as_ref().map_or_else(String::new, |from| format!(", logging in with `{from}`"));
        Some(format!("runs are handed to workers through Temporal at {}{key}", self.url()?))
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    fn url(table: &str) -> crate::Result<String> {
        Config::parse(&format!("[engine]\n{table}"), "t").map(|config| config.engine.url().unwrap().into())
    }

    #[test]
    fn tls_is_on_away_from_loopback_and_a_key_needs_it_there() {
        assert_eq!(url("temporal = 'LocalHost:7233'").unwrap(), "http://localhost:7233/");
        assert_eq!(url("temporal = '[::1]:7233'\ntls = true").unwrap(), "https://[::1]:7233/");
        assert_eq!(url("temporal = 't.example:7233'").unwrap(), "https://t.example:7233/");
        assert_eq!(url("temporal = 't.example:7233'\ntls = false").unwrap(), "http://t.example:7233/");
        for (table, said) in [
            ("temporal = 't.example:7233'\ntls = false\napi_key = 'env:K'", "in the clear"),
            ("temporal = 'https://t.example:7233'", "HOST:PORT"),
            ("temporal = 'me@t.example:7233'", "HOST:PORT"),
            ("temporal = 't.example'", "HOST:PORT"),
            ("namespace = 'n'", "`temporal` is missing"),
            ("temporal = 'localhost:1'\nconcurrency = 0", "from 1 to 1000"),
        ] {
            let error = url(table).unwrap_err().to_string();
            assert!(error.contains(said), "{table}: {error}");
        }
    }
}
