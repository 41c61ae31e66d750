//! Finding out who a request is from.

mod keys;
mod oidc;

use std::net::IpAddr;
use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use keys::Keys;
pub use keys::new_token;
use oidc::Issuer;
use toolcell_core::config::server::{Proxy, ServerConfig, is_name};
use toolcell_core::{Call, Code, Error, Identity};
use toolcell_gate::Gate;

use super::caller::Source;
use super::extract::header;
use super::{ApiError, Caller};

/// More than any directory puts a person in.
const MAX_GROUPS: usize = 1000;

/// Why a request has no caller.
pub enum Refusal {
    Anonymous,
    /// What is wrong with its credentials. It never repeats them.
    Invalid(String),
    /// They could not be checked.
    Failed(ApiError),
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let message = match refusal {
            Refusal::Anonymous => "the request has no token".into(),
            Refusal::Invalid(message) => message,
            Refusal::Failed(failure) => return failure,
        };
        let hint = "send `Authorization: Bearer TOKEN`, with the token of `toolcell serve`, a key or an OIDC token";
        Self::new(StatusCode::UNAUTHORIZED, Error::new(Code::Unauthenticated, message).hint(hint))
    }
}

/// The ways in that one version of the config has.
pub struct Auth {
    keys: Keys,
    issuer: Option<Arc<Issuer>>,
}

impl Auth {
    /// Also gives the problem of each key that has been left out. `made` is the token that `serve` made itself.
    pub fn new(gate: &Gate, made: Option<&str>, old: Option<&Self>) -> (Self, Vec<Error>) {
        let issuer = gate.project().config.server.oidc.as_ref().map(|config| {
            let known = old.and_then(|old| old.issuer.clone()).filter(|issuer| issuer.config == *config);
            known.unwrap_or_else(|| Arc::new(Issuer::new(config.clone())))
        });
        let (keys, problems) = Keys::read(gate, made);
        (Self { keys, issuer }, problems)
    }

    pub async fn caller(&self, config: &ServerConfig, peer: IpAddr, headers: &HeaderMap) -> Result<Caller, Refusal> {
        if let Some(proxy) = config.proxy.as_ref().filter(|proxy| proxy.peers.iter().any(|range| range.include(peer)))
            && let Some(identity) = named_by(proxy, headers)?
        {
            return Ok(Caller::new(identity, Source::Proxy, proxy.approve_own, &config.roles));
        }
        let token = once(headers, "authorization")?.and_then(bearer).ok_or(Refusal::Anonymous)?;
        match (self.keys.holder(token), &self.issuer) {
            (Some(caller), _) => Ok(caller.clone()),
            (None, Some(issuer)) if token.contains('.') => {
                let identity = Box::pin(issuer.verify(token)).await?;
                Ok(Caller::new(identity, Source::Oidc, issuer.config.approve_own, &config.roles))
            }
            _ => Err(Refusal::Invalid("the token is not one that this server knows".into())),
        }
    }

    /// The callers of the token and the keys.
    pub fn holders(&self) -> impl Iterator<Item = &Caller> {
        self.keys.holders()
    }
}

fn once<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Refusal> {
    header(headers, name).map_err(|failure| Refusal::Invalid(failure.error.message))
}

fn bearer(value: &str) -> Option<&str> {
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Whom a trusted proxy says the request is from.
fn named_by(proxy: &Proxy, headers: &HeaderMap) -> Result<Option<Identity>, Refusal> {
    let Some(user) = once(headers, &proxy.user_header.0)?.filter(|user| !user.is_empty()) else { return Ok(None) };
    // Leaving out a line that cannot be read could leave out a group that policy denies.
    let lines = proxy.groups_header.iter().flat_map(|name| headers.get_all(name.0.as_str()));
    let lines: Vec<_> = lines.map(|line| String::from_utf8_lossy(line.as_bytes())).collect();
    let groups = lines.iter().flat_map(|line| line.split(',')).map(str::trim).filter(|group| !group.is_empty());
    let token = proxy.token_header.as_ref().map(|name| once(headers, &name.0)).transpose()?.flatten();
    let token = token.map(|value| bearer(value).unwrap_or(value)).filter(|token| !token.is_empty());
    identity(&proxy.prefix, user, groups.map(Into::into).collect(), token).map(Some)
}

/// A user whom somebody else vouches for. Nobody can vouch for the machine's own.
fn identity(prefix: &str, name: &str, groups: Vec<String>, token: Option<&str>) -> Result<Identity, Refusal> {
    let user = format!("{prefix}{name}");
    if !is_name(name) || user.eq_ignore_ascii_case(Call::LOCAL) {
        return Err(Refusal::Invalid("the user's name is `local`, or is not one line of 1 to 256 bytes".into()));
    }
    if groups.len() > MAX_GROUPS {
        return Err(Refusal::Invalid(format!("the user is in more than {MAX_GROUPS} groups")));
    }
    Ok(Identity { user, groups, token: token.map(Into::into) })
}
