//! `a2a` in `[agents.NAME]`: an agent that runs elsewhere.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{Config, SecretSource, Section, Span};

const CARD: &str = ".well-known/agent-card.json";

/// Where a remote agent is, and what may be sent there.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct A2a {
    /// The address of its card.
    pub card: Url,
    /// Grants its origin and binds its token, so that its requests are held to the rules of a tool's.
    /// Its `timeout` is how long a task is waited for.
    pub section: Section,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as `{ url = \"https://…\" }`")]
struct Written {
    url: String,
    token: Option<String>,
    /// Carries the token as it is, in place of `Authorization: Bearer`.
    header: Option<String>,
    timeout: Option<Span>,
}

impl TryFrom<Written> for A2a {
    type Error = String;

    fn try_from(Written { url, token, header, timeout }: Written) -> Result<Self, String> {
        // The text may hold a password, so it is not repeated.
        let card = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut card = card.ok_or("`url` must be the agent's address, such as `https://agent.example.com`")?;
        let (origin, host) = (card.origin().ascii_serialization(), card.host_str().unwrap_or_default().to_owned());
        if !card.username().is_empty() || card.password().is_some() || card.query().is_some() || host.contains('*') {
            return Err("`url` takes no `*`, query or password; credentials belong in `token`".into());
        }
        if token.is_none() && header.is_some() {
            return Err("`header` needs a `token` to carry".into());
        }
        if !card.path().ends_with(".json") {
            card.set_path(&format!("{}/{CARD}", card.path().trim_end_matches('/')));
        }
        let secret = token.map(|from| {
            let prefix = if header.is_some() { "" } else { "Bearer " };
            json!({"from": from, "to": format!("{origin}/**"), "header": header.as_deref().unwrap_or("Authorization"), "prefix": prefix})
        });
        // The operator has named the host, as for a provider, so it may be on their own network.
        let section = json!({
            "source": format!("mcp:{card}"), "http": [format!("GET,POST {origin}/**")], "private_hosts": [host],
            "secrets": Vec::from_iter(secret),
        });
        let mut section: Section = serde_json::from_value(section).map_err(|cause| cause.to_string())?;
        section.timeout = timeout.unwrap_or(Span(Duration::from_secs(10 * 60)));
        Ok(Self { card, section })
    }
}

impl A2a {
    /// Where its token comes from.
    pub fn token(&self) -> Option<&SecretSource> {
        self.section.secrets.first().map(|secret| &secret.from)
    }

    /// What it sends where, for trust.
    pub fn reach(&self) -> String {
        let token = self.token().map_or_else(String::new, |from| format!(" with the secret `{from}`"));
        format!("send what it is asked to the remote agent at {}{token}", self.card)
    }
}

impl Config {
    /// The tokens of the remote agents.
    pub fn remote_agent_secrets(&self) -> impl Iterator<Item = &SecretSource> {
        self.all_agents().filter_map(|(_, agent)| agent.a2a.as_ref()?.token())
    }
}
