//! The addresses and header names in `[server]`.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::Deserialize;
use url::{Host, Url};

use crate::text::clip;

/// A scheme, a host and a port, spelt as a browser spells an origin.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Site {
    /// As an `Origin` header has it.
    pub origin: String,
    /// As a `Host` header has it.
    pub host: String,
}

impl TryFrom<String> for Site {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let site = Url::parse(&text).ok().and_then(|url| {
            let (origin, host) = (url.origin().ascii_serialization(), url.host_str()?.to_owned());
            let is_bare = url.as_str() == format!("{origin}/") && !host.contains('*');
            (is_bare && ["http", "https"].contains(&url.scheme())).then_some(Self { origin, host })
        });
        site.ok_or_else(|| {
            format!("`{}` is not one site with no path, such as \"https://example.com\"", clip(&text, 200))
        })
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin)
    }
}

/// A host with no port, in lower case.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostName(pub String);

impl TryFrom<String> for HostName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match Host::parse(text.trim()) {
            Ok(host) if !text.contains('*') => Ok(Self(host.to_string())),
            _ => Err(format!("`{}` is not one host with no port, such as \"tools.example.com\"", clip(&text, 200))),
        }
    }
}

/// An address that nobody on the network can answer for. It keeps its spelling, since a token must match that.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct SecureUrl(pub String);

impl TryFrom<String> for SecureUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match Url::parse(&text) {
            Ok(url) if url.scheme() == "https" => Ok(Self(text.trim().into())),
            Ok(url) if url.scheme() == "http" && url.host_str().is_some_and(is_loopback) => {
                Ok(Self(text.trim().into()))
            }
            _ => Err(format!("`{}` is not an `https://` URL; plain HTTP will do on loopback alone", clip(&text, 200))),
        }
    }
}

/// The address that a URL's host spells, unless that is a name.
pub fn address_of(host: &str) -> Option<IpAddr> {
    host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host).parse().ok()
}

/// Whether a URL's host is this machine.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || address_of(host).is_some_and(|address| address.is_loopback())
}

/// One address, or a range.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Peers(pub IpNet);

impl Peers {
    /// Whether `address` is among them.
    pub fn include(&self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
    }
}

impl TryFrom<String> for Peers {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from)) {
            Ok(range) if range.prefix_len() > 0 => Ok(Self(range)),
            Ok(_) => Err(format!("`{text}` would let anybody say who they are: name the proxy's own addresses")),
            Err(_) => Err(format!("`{}` is not an address or a range, such as \"10.0.0.0/24\"", clip(&text, 200))),
        }
    }
}

/// The name of an HTTP header, in lower case.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct HeaderName(pub String);

impl TryFrom<String> for HeaderName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            true => Ok(Self(text.to_ascii_lowercase())),
            false => Err(format!("`{}` is not the name of a header, such as \"X-Forwarded-User\"", clip(&text, 100))),
        }
    }
}
