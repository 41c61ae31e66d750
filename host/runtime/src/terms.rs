//! What a worker is told of a run beyond its journal. It goes through the store, and never through Temporal.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toolcell_agent::{Agent, Controls, Outline, Start};
use toolcell_core::config::server::KeyValue;
use toolcell_core::config::{Config, SecretSource, Section, Span};
use toolcell_core::{Code, Digest, Error, Identity, Result, ceiling};

use crate::engine::Handover;
use crate::{Host, Overrides};

/// What an issuer or a proxy said of a caller is acted on for this long. After that they resume the run themselves.
pub const VOUCHED: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
pub(crate) struct Terms {
    /// The user and the groups that a server has verified. Their token stays behind.
    identity: Option<(String, Vec<String>)>,
    /// When that was, in milliseconds since 1970.
    time: i64,
    yes: bool,
    dry_run: bool,
    overrides: Overrides,
    timeout: Option<Duration>,
    /// The path and the digest of each `--ceiling`.
    ceilings: Vec<(PathBuf, Option<Digest>)>,
}

fn ceilings() -> impl Iterator<Item = (PathBuf, Option<Digest>)> {
    ceiling::files().into_iter().map(|file| (file.clone(), std::fs::read(file).ok().map(Digest::of)))
}

impl Terms {
    pub async fn of(handover: &Handover, agent: &Agent, controls: &Controls) -> Result<Self> {
        let Handover { host, overrides, identity, .. } = handover;
        if identity.as_ref().is_some_and(|identity| identity.token.is_some())
            && let Some(user) = token_user(host.config(), agent).await?
        {
            let message =
                format!("`{user}` needs the caller's own token, which is never stored and so reaches no worker");
            return Err(Error::new(Code::Denied, message)
                .hint("leave it out of this agent, call the tool directly, or serve the agent without [engine]"));
        }
        Ok(Self {
            identity: identity.as_ref().map(|identity| (identity.user.clone(), identity.groups.clone())),
            time: toolcell_store::now(),
            yes: controls.yes,
            dry_run: controls.dry_run,
            overrides: overrides.clone(),
            timeout: overrides.timeout.map(|span| span.0),
            ceilings: ceilings().skip(1).collect(),
        })
    }

    /// The agent and the controls that a worker drives the run with.
    pub fn agent(self, host: &Host, caller: &str) -> Result<(Agent, Controls)> {
        let is_in_force = |(file, digest): &&(PathBuf, Option<Digest>)| {
            ceilings().any(|own| own.0 == *file || own.1.is_some() && own.1 == *digest)
        };
        if let Some((file, _)) = self.ceilings.iter().find(|ceiling| !is_in_force(ceiling)) {
            return Err(Error::config(format!(
                "the run is under the ceiling {}, and its worker is not",
                file.display()
            ))
            .hint("start every worker with the same `--ceiling`"));
        }
        let identity = self.identity.map(|(user, groups)| Arc::new(Identity { user, groups, token: None }));
        let overrides = Overrides { timeout: self.timeout.map(Span), ..self.overrides };
        let controls = Controls { yes: self.yes, dry_run: self.dry_run, ..Controls::default() };
        Ok((host.agent_with(&overrides, caller, identity)?, controls))
    }

    /// The terms on which a parked run goes on by itself, if today's config still lets its caller in as they came.
    pub fn renewed(self, host: &Host, start: &Start) -> Option<Self> {
        let Some((user, groups)) = &self.identity else { return Some(self) };
        let (server, source) = (&host.config().server, &start.metadata["server"]["source"]);
        let is_vouched = toolcell_store::now() - self.time < toolcell_store::millis(VOUCHED);
        let holds = match source.as_str() {
            Some("oidc") => is_vouched && server.oidc.is_some(),
            Some("proxy") => is_vouched && server.proxy.is_some(),
            _ => server.keys.iter().any(|(name, key)| {
                let is_revoked =
                    || matches!(&key.value, KeyValue::From(from) if host.gate().secrets().check(from).is_err());
                let is_theirs = key.user.as_ref().unwrap_or(&name.0) == user && key.groups == *groups;
                source["key"] == name.0 && is_theirs && !is_revoked()
            }),
        };
        holds.then_some(Self { yes: false, ..self })
    }
}

/// A tool or a remote agent of the tree that is sent the caller's own token.
async fn token_user(config: &Config, agent: &Agent) -> Result<Option<String>> {
    fn find(outline: &Outline, is_user: &dyn Fn(&str, bool) -> bool) -> Option<String> {
        let mut tools = outline.tools.iter().chain(&outline.hooks).chain(&outline.guardrails).chain(&outline.planner);
        let own = tools.find(|tool| is_user(tool, true)).or(Some(&outline.name).filter(|name| is_user(name, false)));
        own.cloned().or_else(|| outline.children.iter().find_map(|child| find(child, is_user)))
    }

    let (prefixes, remotes) = token_users(config);
    // An outline loads every tool, which whoever hands a run over need not do otherwise.
    if prefixes.is_empty() && remotes.is_empty() {
        return Ok(None);
    }
    let outline = agent.outline().await?;
    Ok(find(&outline, &|name, is_tool| match is_tool {
        true => prefixes.iter().any(|prefix| name.starts_with(prefix)),
        false => remotes.contains(&name),
    }))
}

/// The prefixes of the tools, and the names of the remote agents, that are sent the caller's own token.
fn token_users(config: &Config) -> (Vec<String>, Vec<&str>) {
    let passes_token = |name: &str| config.connection(name).is_ok_and(|it| it.as_caller && it.databricks.is_some());
    let needs_token = |section: &Section| {
        section.secrets.iter().any(|secret| secret.from == SecretSource::Caller)
            || section.connections().any(|(name, _)| passes_token(name))
    };
    let sections = config.sections().filter(|(_, section)| needs_token(section));
    let prefixes: Vec<_> = sections.map(|(name, _)| format!("{name}_")).collect();
    let remotes = config
        .all_agents()
        .filter(|(_, it)| it.a2a.as_ref().and_then(|a2a| a2a.token()) == Some(&SecretSource::Caller));
    let remotes: Vec<_> = remotes.map(|(name, _)| name.unwrap_or("agent")).collect();
    (prefixes, remotes)
}
