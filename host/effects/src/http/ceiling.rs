//! What the ceilings say about a request. Each table is asked as the section itself is.

use toolcell_core::ceiling::{Bound, Bounds};
use toolcell_core::http_rule::{HttpRule, Target};

use super::address::Reach;
use super::grants::{address_of, host_of};

/// The tables that apply to a section. Each refusal is a reason that names its ceiling.
#[derive(Default)]
pub(super) struct Limits(pub Bounds);

/// Whether a rule of the table names the request's host, as opposed to matching it by a wildcard.
fn names_host(bound: &Bound, method: &str, target: &Target<'_>) -> bool {
    bound.http.iter().flatten().any(|rule| rule.admits(method, target) && !rule.url.has_wildcard_host())
}

fn reach(bound: &Bound, method: &str, target: &Target<'_>) -> Reach {
    let (is_named, host) = (names_host(bound, method, target), host_of(target.url()));
    match &bound.private_hosts {
        Some(hosts) if hosts.iter().any(|glob| glob.matches(host) || glob.as_str().eq_ignore_ascii_case(host)) => {
            Reach::Any
        }
        _ if is_named && address_of(target.url()).is_some() => Reach::Any,
        _ if is_named && host == "localhost" => Reach::Loopback,
        None if is_named || bound.http.is_none() => Reach::Any,
        _ => Reach::Public,
    }
}

fn private(bound: &Bound) -> String {
    let key = if bound.private_hosts.is_some() { "private_hosts" } else { "http" };
    format!("a private or loopback address is {}", bound.outside(key))
}

impl Limits {
    /// Whether the request may be made at all.
    pub fn check(&self, method: &str, target: &Target<'_>) -> Result<(), String> {
        let is_local = host_of(target.url()) == "localhost";
        self.0.iter().try_for_each(|bound| {
            if bound.http.as_ref().is_some_and(|rules| !rules.iter().any(|rule| rule.admits(method, target))) {
                return Err(bound.outside("http"));
            }
            let reach = reach(bound, method, target);
            let is_beyond = address_of(target.url()).map_or(is_local && reach == Reach::Public, |it| !reach.admits(it));
            if is_beyond { Err(private(bound)) } else { Ok(()) }
        })
    }

    /// What is left of the section's `own` reach.
    pub fn reach(&self, own: Reach, method: &str, target: &Target<'_>) -> Reach {
        self.0.iter().map(|bound| reach(bound, method, target)).fold(own, |a, b| match (a, b) {
            (Reach::Any, other) | (other, Reach::Any) => other,
            (Reach::Loopback, Reach::Loopback) => Reach::Loopback,
            _ => Reach::Public,
        })
    }

    /// Why the section's `private_hosts` could not open the request's host, if it could not.
    pub fn keeps_public(&self, method: &str, target: &Target<'_>) -> Option<String> {
        self.0.iter().find(|bound| reach(bound, method, target) == Reach::Public).map(|bound| private(bound))
    }

    /// Whether the request may go through `proxy`, which resolves the host where nobody can check it.
    pub fn check_proxy(&self, proxy: &str, method: &str, target: &Target<'_>) -> Result<(), String> {
        self.0.iter().try_for_each(|bound| {
            if !bound.admits_proxy(proxy, bound.http.is_some() || bound.private_hosts.is_some()) {
                return Err(format!("the proxy in the environment is {}", bound.outside("proxies")));
            }
            let is_unchecked = reach(bound, method, target) == Reach::Public && !names_host(bound, method, target);
            if is_unchecked && bound.proxy_with_wildcard_hosts != Some(true) {
                return Err(format!(
                    "a proxy for a host that it does not name is {}",
                    bound.outside("proxy_with_wildcard_hosts")
                ));
            }
            Ok(())
        })
    }

    /// Why the section's `proxy_with_wildcard_hosts` does not count, if it does not.
    pub fn forbids_wildcard_proxy(&self) -> Option<String> {
        let bound = self.0.iter().find(|bound| bound.proxy_with_wildcard_hosts == Some(false))?;
        Some(format!("a proxy for a wildcard host is {}", bound.outside("proxy_with_wildcard_hosts")))
    }

    /// The first table that has the list `of`, and does not mark the request with it.
    pub fn unmarked(
        &self,
        of: fn(&Bound) -> &Option<Vec<HttpRule>>,
        is_marked: impl Fn(&[HttpRule]) -> bool,
    ) -> Option<&Bound> {
        self.0.iter().map(|bound| &**bound).find(|bound| of(bound).as_deref().is_some_and(|rules| !is_marked(rules)))
    }
}
