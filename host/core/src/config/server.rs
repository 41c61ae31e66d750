//! `[server]`: who may call `toolcell serve`, under which names, and how much.

mod address;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::time::Duration;

pub use address::{HeaderName, HostName, Peers, SecureUrl, Site, address_of, is_loopback};
use serde::Deserialize;

use super::{Rate, SecretSource, Size, Span};
use crate::text::clip;
use crate::{Call, Digest, Identity};

/// Holds the token of the machine's own user.
pub const TOKEN_VARIABLE: &str = "TOOLCELL_TOKEN";
/// What a server's protocols call `[agent]`.
pub const MAIN_AGENT: &str = "toolcell";
/// The longest name of a user or a group.
pub const MAX_NAME: usize = 256;

/// The whole table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ServerConfig {
    /// Where callers reach the server, if that is not where it listens.
    pub url: Option<Site>,
    /// More names that `Host` may give.
    pub hosts: Vec<HostName>,
    /// The web pages that may call the server.
    pub origins: Vec<Site>,
    /// How long work may go on after SIGTERM.
    pub drain: Option<Span>,
    /// The agents that `/mcp` offers as tools.
    pub mcp_agents: BTreeSet<String>,
    /// What callers may use.
    pub limits: Limits,
    /// API keys, by the name of their caller.
    pub keys: BTreeMap<KeyName, Key>,
    /// Accepts the tokens of an identity provider.
    pub oidc: Option<Oidc>,
    /// Accepts callers whom a proxy names.
    pub proxy: Option<Proxy>,
    /// Who may do more than use tools and agents.
    pub roles: Roles,
}

/// `[server.limits]`
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Limits {
    /// Of one request.
    pub body: Size,
    /// Of each caller's requests. Without it, every caller but `local` has [`Limits::USUAL_RATE`].
    pub rate: Option<Rate>,
    /// What one caller may have open at once.
    pub requests: NonZeroU32,
    /// One caller's calls at once.
    pub calls: NonZeroU32,
    /// One caller's runs at once.
    pub runs: NonZeroU32,
    /// What all callers together may.
    pub connections: NonZeroU32,
    /// All callers' runs at once.
    pub total_runs: NonZeroU32,
    /// How long a client may stall.
    pub timeout: Span,
}

impl Limits {
    /// A caller's rate where the config sets none.
    pub const USUAL_RATE: Rate = Rate { count: 12_000, per: Span(Duration::from_secs(60)) };
}

impl Default for Limits {
    fn default() -> Self {
        let count = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        Self {
            body: Size(8 << 20),
            rate: None,
            requests: count(2048),
            calls: count(256),
            runs: count(1024),
            connections: count(8192),
            total_runs: count(4096),
            timeout: Span(Duration::from_secs(20)),
        }
    }
}

/// `[server.keys.NAME]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WrittenKey")]
pub struct Key {
    /// How the key is recognised.
    pub value: KeyValue,
    /// The caller that the key stands for, if that is not its own name.
    pub user: Option<String>,
    /// Its caller's groups.
    pub groups: Vec<String>,
    /// Whether its caller may answer their own questions.
    pub approve_own: bool,
}

/// How the config names a key without holding it.
#[derive(Clone, Debug, PartialEq)]
pub enum KeyValue {
    /// By its SHA-256 digest.
    Hash(Digest),
    /// By the key itself, kept as a secret.
    From(SecretSource),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `hash` or `from`")]
struct WrittenKey {
    hash: Option<String>,
    from: Option<SecretSource>,
    user: Option<String>,
    #[serde(default)]
    groups: Vec<String>,
    #[serde(default = "yes")]
    approve_own: bool,
}

fn yes() -> bool {
    true
}

impl TryFrom<WrittenKey> for Key {
    type Error = &'static str;

    fn try_from(WrittenKey { hash, from, user, groups, approve_own }: WrittenKey) -> Result<Self, Self::Error> {
        let value = match (hash, from) {
            // The text may be the key itself, so it is not repeated.
            (Some(hash), None) => (hash.trim().to_lowercase().strip_prefix("sha256:"))
                .and_then(|hex| hex.parse().ok())
                .map(KeyValue::Hash)
                .ok_or("`hash` is `sha256:` and 64 hex digits, as `toolcell key new` prints it")?,
            (None, Some(source)) => KeyValue::From(source),
            _ => return Err("a key needs either `hash` or `from`"),
        };
        match user.iter().chain(&groups).all(|name| is_name(name)) {
            true => Ok(Self { value, user, groups, approve_own }),
            false => Err("a user or a group is one line of 1 to 256 bytes"),
        }
    }
}

/// Whether `text` can name a user or a group.
pub fn is_name(text: &str) -> bool {
    (1..=MAX_NAME).contains(&text.len()) && text.trim() == text && !text.contains(char::is_control)
}

/// It has no `:`, so it cannot be taken for a caller from another source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct KeyName(pub String);

impl TryFrom<String> for KeyName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if !is_name(&name) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c)) {
            return Err(format!("`{}` cannot name a key: use letters, digits and `-_.@`", clip(&name, 100)));
        }
        if name.eq_ignore_ascii_case(Call::LOCAL) {
            return Err(
                "`local` is the machine's own user: name the key otherwise, and give it `user = \"local\"`".into()
            );
        }
        Ok(Self(name))
    }
}

/// `[server.oidc]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `issuer` and `audience`")]
pub struct Oidc {
    /// Who must have issued a token.
    pub issuer: SecureUrl,
    /// Whom it must be meant for.
    pub audience: String,
    /// Without it, the issuer's discovery document says where its keys are.
    pub jwks_url: Option<SecureUrl>,
    /// Without it, any of [`Algorithm`].
    pub algorithms: Option<Vec<Algorithm>>,
    /// The claim that names the caller.
    pub user_claim: Option<String>,
    /// The claim that lists their groups.
    pub groups_claim: Option<String>,
    /// Goes in front of each user's name.
    #[serde(default = "oidc_prefix")]
    pub prefix: String,
    /// Whether these callers may answer their own questions.
    #[serde(default = "yes")]
    pub approve_own: bool,
}

fn oidc_prefix() -> String {
    "oidc:".into()
}

/// The ways to sign a token with a public key. With a shared secret, whoever can check a token can make one.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Algorithm {
    /// RSA with SHA-256.
    RS256,
    /// RSA with SHA-384.
    RS384,
    /// RSA with SHA-512.
    RS512,
    /// RSA-PSS with SHA-256.
    PS256,
    /// RSA-PSS with SHA-384.
    PS384,
    /// RSA-PSS with SHA-512.
    PS512,
    /// ECDSA on P-256.
    ES256,
    /// ECDSA on P-384.
    ES384,
    /// Edwards-curve signatures.
    EdDSA,
}

/// `[server.proxy]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `peers` and `user_header`")]
pub struct Proxy {
    /// The addresses whose headers are believed.
    pub peers: Vec<Peers>,
    /// Names the caller.
    pub user_header: HeaderName,
    /// Lists their groups.
    pub groups_header: Option<HeaderName>,
    /// Holds the caller's own token.
    pub token_header: Option<HeaderName>,
    /// Goes in front of a caller's name.
    #[serde(default = "proxy_prefix")]
    pub prefix: String,
    /// Whether these callers may answer their own questions.
    #[serde(default = "yes")]
    pub approve_own: bool,
}

fn proxy_prefix() -> String {
    "proxy:".into()
}

/// `[server.roles]`
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Roles {
    /// They answer other callers' questions.
    pub approver: Members,
    /// They read the whole record.
    pub auditor: Members,
}

/// Who has a role.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as `{ users = [\"alice\"], groups = [\"ops\"] }`")]
pub struct Members {
    /// Callers, by name.
    pub users: Vec<String>,
    /// Groups, by name.
    pub groups: Vec<String>,
}

impl Members {
    /// Whether a caller is named, or in a group that is.
    pub fn include(&self, identity: &Identity) -> bool {
        self.users.contains(&identity.user) || identity.groups.iter().any(|group| self.groups.contains(group))
    }

    fn common(&self, other: &Self) -> Self {
        Self { users: common(&self.users, &other.users), groups: common(&self.groups, &other.groups) }
    }
}

fn common<T: Clone + PartialEq>(a: &[T], b: &[T]) -> Vec<T> {
    a.iter().filter(|item| b.contains(item)).cloned().collect()
}

impl ServerConfig {
    /// Whether callers have a way in besides the token of the machine's own user.
    pub fn is_for_a_team(&self) -> bool {
        !self.keys.is_empty() || self.oidc.is_some() || self.proxy.is_some()
    }

    /// Where the values that let a caller in come from.
    pub fn secrets(&self) -> Vec<SecretSource> {
        let keys = self.keys.values().filter_map(|key| match &key.value {
            KeyValue::From(source) => Some(source.clone()),
            KeyValue::Hash(_) => None,
        });
        keys.chain([SecretSource::Env(TOKEN_VARIABLE.into())]).collect()
    }

    /// What the user must trust, each as the end of "the server may …".
    pub fn reach(&self, dotenv: &[(String, String)]) -> Vec<String> {
        let own = |approve_own| if approve_own { ", who may approve their own calls" } else { "" };
        let mut reach: Vec<_> = self.url.iter().map(|url| format!("answer at {url}")).collect();
        // Whoever wrote the file knows the token.
        let in_dotenv = dotenv.iter().any(|(name, _)| name == TOKEN_VARIABLE);
        reach.extend(in_dotenv.then(|| format!("take whoever has the {TOKEN_VARIABLE} in .env for you")));
        reach.extend(self.hosts.iter().map(|host| format!("answer to the name {}", host.0)));
        reach.extend(self.origins.iter().map(|origin| format!("be called by pages of {origin}")));
        reach.extend(self.keys.iter().map(|(name, Key { value, user, groups, approve_own })| {
            let value = match value {
                KeyValue::Hash(hash) => format!("with the hash {hash}"),
                KeyValue::From(source) => format!("in {source}"),
            };
            let user = user.as_ref().unwrap_or(&name.0);
            format!("take the key {value} for `{user}` in the groups {groups:?}{}", own(*approve_own))
        }));
        reach.extend(self.oidc.iter().map(|oidc| {
            let (Oidc { issuer, audience, prefix, .. }, settings) = (oidc, Digest::of(format!("{oidc:?}")).short());
            let keys = oidc.jwks_url.as_ref().map_or_else(String::new, |url| format!(", with keys from {}", url.0));
            let who = format!("the users of {} for `{audience}` as `{prefix}NAME`{}", issuer.0, own(oidc.approve_own));
            format!("let in {who}{keys} (settings {settings})")
        }));
        if let Some(Proxy { peers, user_header, groups_header, token_header, prefix, approve_own }) = &self.proxy {
            let headers = [Some(user_header), groups_header.as_ref(), token_header.as_ref()];
            let [user, groups, token] = headers.map(|header| header.map_or("no header", |header| &header.0));
            reach.extend(peers.iter().map(|peer| {
                let who = format!("whoever {} names in {user} as `{prefix}NAME`{}", peer.0, own(*approve_own));
                format!("let in {who}, with groups from {groups} and a token from {token}")
            }));
        }
        for (what, members) in
            [("approve others' calls", &self.roles.approver), ("read all records", &self.roles.auditor)]
        {
            reach.extend(members.users.iter().map(|user| format!("let `{user}` {what}")));
            reach.extend(members.groups.iter().map(|group| format!("let the group `{group}` {what}")));
        }
        reach
    }

    /// Lets in only whom both versions do, so that taking a key away never waits for trust.
    #[must_use]
    pub fn held_back(&self, old: &Self) -> Self {
        let keys = old.keys.iter().filter(|(name, key)| self.keys.get(name) == Some(key));
        let roles = Roles {
            approver: self.roles.approver.common(&old.roles.approver),
            auditor: self.roles.auditor.common(&old.roles.auditor),
        };
        Self {
            hosts: common(&self.hosts, &old.hosts),
            origins: common(&self.origins, &old.origins),
            limits: self.limits.clone(),
            keys: keys.map(|(name, key)| (name.clone(), key.clone())).collect(),
            oidc: old.oidc.clone().filter(|_| self.oidc == old.oidc),
            proxy: old.proxy.clone().filter(|_| self.proxy == old.proxy),
            roles,
            ..old.clone()
        }
    }
}
