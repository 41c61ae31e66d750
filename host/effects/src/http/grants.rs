//! Deciding whether a request may leave.

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use toolcell_core::ceiling::Bounds;
use toolcell_core::config::{Placement, SecretBinding, Section};
use toolcell_core::http_rule::{HttpRule, Target};
use toolcell_core::manifest::Capabilities;
use toolcell_core::text::toml_string;
use toolcell_core::{Denial, Error, Identity, Result};
use url::{Host, Url};

use super::address::Reach;
use super::ceiling::Limits;
use super::credentials::Credentials;
use super::network::{Failure, Network, Route};
use super::request::Asked;
use super::{Outgoing, Refusal, Response, SendError, response};
use crate::secrets::Secrets;

/// `CONNECT` opens a tunnel that no rule can see into. The others echo the request, secrets included.
const NEVER_SENT: [&str; 3] = ["CONNECT", "TRACE", "TRACK"];

const MAY_BE_READS: [&str; 6] = ["GET", "POST", "QUERY", "SEARCH", "REPORT", "PROPFIND"];

/// Some APIs refuse a request that names no client.
const DEFAULT_HEADERS: [(&str, &str); 2] = [("user-agent", "toolcell"), ("accept", "*/*")];

/// What one section's tools may do over HTTP: what they declare and the operator also grants.
pub struct Grants {
    declared: Vec<HttpRule>,
    granted: Vec<HttpRule>,
    reads: Vec<HttpRule>,
    idempotent: Vec<HttpRule>,
    private_hosts: Vec<String>,
    proxy_with_wildcard_hosts: bool,
    limits: Limits,
    credentials: Credentials,
    network: Network,
}

impl Grants {
    /// Reads no secret and touches no network.
    pub fn new(section: &Section, declared: &Capabilities, secrets: Secrets, network: Network) -> Result<Self> {
        let private_hosts = section.private_hosts.iter().map(|name| match Host::parse(name.trim_end_matches('.')) {
            Ok(host) => Ok(host.to_string()),
            Err(cause) => Err(Error::config(format!("`{name}` in `private_hosts` is not a host: {cause}"))),
        });
        Ok(Self {
            declared: declared.http.clone(),
            granted: section.http.clone(),
            reads: section.http_reads.clone(),
            idempotent: section.http_idempotent.clone(),
            private_hosts: private_hosts.collect::<Result<_>>()?,
            proxy_with_wildcard_hosts: section.proxy_with_wildcard_hosts,
            limits: Limits::default(),
            credentials: Credentials::new(&section.secrets, &declared.secrets, secrets),
            network,
        })
    }

    /// Checks every request against `bounds` too.
    #[must_use]
    pub fn under(self, bounds: &Bounds) -> Self {
        Self { limits: Limits(bounds.clone()), ..self }
    }

    /// The secrets that the ceilings let go nowhere, in plain words.
    pub fn secrets_beyond_ceilings(&self) -> impl Iterator<Item = String> {
        self.credentials.bindings.iter().filter_map(|SecretBinding { from, .. }| {
            let bound = self.limits.0.iter().find(|bound| !bound.lists_secret(&self.credentials.secrets.real(from)))?;
            Some(format!("the secret `{from}` is {}", bound.outside("secrets")))
        })
    }

    /// Makes every check that needs no network, and sends nothing. `read_only` is for a `read` tool.
    pub fn prepare(&self, request: http::Request<Bytes>, read_only: bool) -> Result<Outgoing, Refusal> {
        self.prepare_for(request, read_only, None)
    }

    /// [`prepare`](Self::prepare), for a caller who may have a token.
    pub fn prepare_for(
        &self,
        request: http::Request<Bytes>,
        read_only: bool,
        caller: Option<&Arc<Identity>>,
    ) -> Result<Outgoing, Refusal> {
        self.decide(Asked::read(request)?, read_only, caller).map(|(outgoing, _)| outgoing)
    }

    /// What [`prepare`](Self::prepare) would say to a request with no headers and no body, in words.
    pub fn explain(&self, method: &str, url: &str, read_only: bool) -> Result<String, Denial> {
        self.explain_for(method, url, read_only, None)
    }

    /// [`explain`](Self::explain), for a caller who may have a token.
    pub fn explain_for(
        &self,
        method: &str,
        url: &str,
        read_only: bool,
        caller: Option<&Arc<Identity>>,
    ) -> Result<String, Denial> {
        let target = format!("{method} {url}");
        let decision =
            Asked::new(method, url, vec![], Bytes::new()).and_then(|asked| self.decide(asked, read_only, caller));
        let (outgoing, rule) = decision.map_err(|refusal| match refusal {
            Refusal::Denied(denial) => denial,
            Refusal::Malformed(cause) => Denial::new("http", &target, cause, None),
            Refusal::Fatal(Error { message, hint, .. }) => {
                Denial::new("http", &target, [message].into_iter().chain(hint).collect::<Vec<_>>().join("; "), None)
            }
        })?;
        let mut facts = vec![format!("allowed by `{rule}` in `http`")];
        facts.push(if outgoing.is_write { "it is a write request" } else { "it is not a write request" }.into());
        if outgoing.is_write && outgoing.honours_key {
            facts.push("the endpoint honours `Idempotency-Key`".into());
        }
        facts.extend(outgoing.secrets.iter().map(|&index| &self.credentials.bindings[index]).map(|binding| {
            match &binding.placement {
                Placement::Header(name) => format!("the secret `{}` goes in the header `{name}`", binding.from),
                Placement::Query(name) => format!("the secret `{}` goes in the parameter `{name}`", binding.from),
            }
        }));
        match outgoing.route {
            Route::Proxy(_) => facts.push("it goes through the proxy".into()),
            Route::Direct(Reach::Public) => facts.push("the host must have a public address".into()),
            Route::Direct(_) => {}
        }
        Ok(facts.join("; "))
    }

    /// Adds the secrets and the key, and sends the request: a write request once at most. Follows no redirect.
    pub async fn send(&self, request: Outgoing, idempotency_key: Option<&str>) -> Result<Response, SendError> {
        let Outgoing { method, url, headers, body, is_write, route, secrets, caller, .. } = request;
        let (method, mut headers) = head(&method, &headers, body.len(), idempotency_key)
            .map_err(|cause| SendError::Refused(Refusal::Malformed(cause.to_string())))?;
        // Not `tracestate`, which is the caller's text and was shown to nobody.
        if let Some(Ok(parent)) = toolcell_core::trace::current().map(|parent| parent.to_string().parse()) {
            headers.entry("traceparent").or_insert(parent);
        }
        let mut secret_url = url.clone();
        let scrubber = self.credentials.inject(&secrets, caller.as_deref(), &mut secret_url, &mut headers);
        let scrubber = scrubber.map_err(|error| SendError::Refused(Refusal::Fatal(error)))?;
        let mut request = reqwest::Request::new(method.clone(), secret_url);
        (*request.headers_mut(), *request.body_mut()) = (headers, Some(body.into()));
        let origin = url.origin().ascii_serialization();
        let explain =
            |what: &str, cause: &str| format!("{what} `{origin}`: {}", response::presentable(cause, &scrubber));
        match self.network.execute(request, route, is_write).await {
            Ok(answer) => Ok(response::receive(answer, &method, &scrubber)),
            Err(Failure::Private)
                if let Some(reason) = self.limits.keeps_public(method.as_str(), &Target::new(&url)) =>
            {
                Err(SendError::Refused(deny(method.as_str(), &url, &reason, None)))
            }
            Err(Failure::Private) => {
                let reason = "the host resolves to a private or loopback address";
                let allow = format!("private_hosts = [{}]", toml_string(host_of(&url)));
                Err(SendError::Refused(deny(method.as_str(), &url, reason, Some(allow))))
            }
            Err(Failure::NotSent(cause)) => Err(SendError::NotSent(explain("cannot connect to", &cause))),
            Err(Failure::Lost(cause)) => Err(SendError::Lost(explain("no response came from", &cause))),
        }
    }

    fn decide(
        &self,
        mut asked: Asked,
        read_only: bool,
        caller: Option<&Arc<Identity>>,
    ) -> Result<(Outgoing, &HttpRule), Refusal> {
        let target = Target::new(&asked.url);
        let rule = self.rule_for(&asked.method, &target)?;
        for method in &asked.overrides {
            self.rule_for(method, &target)?;
        }
        // WebDAV writes to a second URL.
        for method in asked.methods().filter(|m| m.eq_ignore_ascii_case("COPY") || m.eq_ignore_ascii_case("MOVE")) {
            for (index, destination) in asked.header("destination").enumerate() {
                let url = asked.url.join(destination).ok().filter(|_| index == 0);
                let url = url.ok_or_else(|| Refusal::Malformed("the `Destination` header is not one URL".into()))?;
                self.rule_for(method, &Target::new(&url))?;
            }
        }
        let is_marked =
            |rules: &[HttpRule]| asked.methods().all(|method| rules.iter().any(|rule| rule.admits(method, &target)));
        let never_a_read = self.limits.unmarked(|bound| &bound.http_reads, is_marked);
        let is_write = !asked.is_safe() && (never_a_read.is_some() || !is_marked(&self.reads));
        if is_write && read_only {
            if let Some(bound) = never_a_read {
                let key = if bound.effect.is_some() { "effect" } else { "http_reads" };
                let reason = format!("a write request by a `read` tool is {}", bound.outside(key));
                return Err(deny(&asked.method, &asked.url, &reason, None));
            }
            // Searches are posted, but nothing makes a read of a PUT or a DELETE.
            let may_be_read = asked.overrides.is_empty() && MAY_BE_READS.contains(&&*asked.method);
            let allow = allow_line("http_reads", &asked.method, &target).filter(|_| may_be_read);
            return Err(deny(&asked.method, &asked.url, "a `read` tool sends no write request", allow));
        }
        let honours_key =
            is_marked(&self.idempotent) && self.limits.unmarked(|bound| &bound.http_idempotent, is_marked).is_none();
        let route = self.route(&asked, &target, rule)?;
        let secrets = self.secrets_for(&asked, &target, caller.map(Arc::as_ref))?;
        self.credentials.make_room(&secrets, &mut asked);
        for (name, value) in DEFAULT_HEADERS {
            if asked.header(name).next().is_none() {
                asked.headers.push((name.into(), value.into()));
            }
        }
        let Asked { method, url, headers, body, overrides } = asked;
        Ok((
            Outgoing {
                method,
                url,
                headers,
                body,
                is_write,
                honours_key,
                overrides,
                route,
                secrets,
                caller: caller.cloned(),
            },
            rule,
        ))
    }

    fn secrets_for(
        &self,
        asked: &Asked,
        target: &Target<'_>,
        caller: Option<&Identity>,
    ) -> Result<Vec<usize>, Refusal> {
        let bounds = || self.limits.0.iter().filter(|bound| bound.bounds_secrets());
        let chosen = self.credentials.choose(target).map_err(|error| match bounds().next() {
            Some(bound) => error.hint(format!("bind one in `secrets` that {} allows", bound.name("secrets"))),
            None => error,
        });
        let chosen = chosen.map_err(Refusal::Fatal)?;
        for SecretBinding { from, .. } in chosen.iter().map(|&index| &self.credentials.bindings[index]) {
            if let Some(bound) =
                bounds().find(|bound| !bound.admits_secret(&self.credentials.secrets.real(from), Some(target)))
            {
                let reason = format!(
                    "sending it to `{}` is {}",
                    asked.url.origin().ascii_serialization(),
                    bound.outside("secrets")
                );
                return Err(Refusal::Denied(Denial::new("secret", &from.to_string(), reason, None)));
            }
            self.credentials.secrets.read_for(from, caller).map_err(Refusal::Fatal)?;
        }
        Ok(chosen)
    }

    /// The granted rule that allows this. One that names the host comes before a wildcard.
    fn rule_for(&self, method: &str, target: &Target<'_>) -> Result<&HttpRule, Refusal> {
        let url = target.url();
        let reason = if NEVER_SENT.iter().any(|never| never.eq_ignore_ascii_case(method)) {
            "this method is never sent"
        } else if !url.username().is_empty() || url.password().is_some() {
            "the URL has a user name or password in it; credentials belong in `secrets`"
        } else if !self.declared.iter().any(|rule| rule.admits(method, target)) {
            "the tool does not declare this request"
        } else {
            self.limits.check(method, target).map_err(|reason| deny(method, url, &reason, None))?;
            let rules = self.granted.iter().filter(|rule| rule.admits(method, target));
            let rule = rules.min_by_key(|rule| rule.url.has_wildcard_host());
            return rule
                .ok_or_else(|| deny(method, url, "no rule in `http` matches", allow_line("http", method, target)));
        };
        Err(deny(method, url, reason, None))
    }

    fn route(&self, Asked { method, url, .. }: &Asked, target: &Target<'_>, rule: &HttpRule) -> Result<Route, Refusal> {
        let is_named = !rule.url.has_wildcard_host();
        let address = address_of(url);
        let reach = match host_of(url) {
            host if self.private_hosts.iter().any(|own| own == host) => Reach::Any,
            _ if is_named && address.is_some() => Reach::Any,
            "localhost" if is_named => Reach::Loopback,
            _ => Reach::Public,
        };
        // An address in the URL never meets the resolver.
        if address.is_some_and(|address| !reach.admits(address)) {
            let reason = "a wildcard host does not reach a private or loopback address";
            return Err(deny(method, url, reason, allow_line("http", method, target)));
        }
        // A proxy would take these to mean its own machine.
        let is_local = address.is_some_and(|address| Reach::Loopback.admits(address))
            || host_of(url).rsplit('.').next() == Some("localhost");
        match if is_local { None } else { self.network.proxy_for(url).map_err(Refusal::Fatal)? } {
            None => Ok(Route::Direct(self.limits.reach(reach, method, target))),
            Some(proxy) if let Err(reason) = self.limits.check_proxy(&proxy.uri.to_string(), method, target) => {
                Err(deny(method, url, &reason, None))
            }
            Some(_) if !is_named && let Some(reason) = self.limits.forbids_wildcard_proxy() => {
                Err(deny(method, url, &reason, None))
            }
            Some(proxy) if is_named || self.proxy_with_wildcard_hosts => Ok(Route::Proxy(proxy)),
            Some(_) => {
                let reason = "the proxy resolves names itself, so a wildcard host could reach a private address";
                Err(deny(method, url, reason, Some("proxy_with_wildcard_hosts = true".into())))
            }
        }
    }
}

fn head(
    method: &str,
    headers: &[(String, String)],
    length: usize,
    key: Option<&str>,
) -> Result<(Method, HeaderMap), http::Error> {
    let mut map = HeaderMap::new();
    let all = headers.iter().map(|(name, value)| (&**name, &**value)).chain(key.map(|key| ("idempotency-key", key)));
    for (name, value) in all {
        map.try_append(HeaderName::try_from(name)?, HeaderValue::from_bytes(value.as_bytes())?)?;
    }
    // hyper leaves out a length of zero, which some servers answer with 411.
    if length > 0 || matches!(method, "POST" | "PUT" | "PATCH") {
        map.try_insert(http::header::CONTENT_LENGTH, length.into())?;
    }
    Ok((method.parse()?, map))
}

pub(super) fn address_of(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

pub(super) fn host_of(url: &Url) -> &str {
    let host = url.host_str().unwrap_or_default();
    host.strip_suffix('.').unwrap_or(host)
}

/// The target leaves the query out: no rule looks at it, and it may hold a credential of the guest's own.
fn deny(method: &str, url: &Url, reason: &str, allow: Option<String>) -> Refusal {
    let target = format!("{method} {}{}", url.origin().ascii_serialization(), url.path());
    Refusal::Denied(Denial::new("http", &target, reason, allow))
}

fn allow_line(key: &str, method: &str, target: &Target<'_>) -> Option<String> {
    HttpRule::narrowest(method, target).map(|rule| format!("{key} = [{}]", toml_string(&rule.to_string())))
}
