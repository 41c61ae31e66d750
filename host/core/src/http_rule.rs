//! HTTP rules: `METHOD[,METHOD] scheme://host[:port]/path`.

mod target;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use target::Reading;
pub use target::Target;

/// Host labels from the right, or path segments from the left.
#[derive(Clone, Debug, PartialEq)]
struct Steps {
    /// `None` is `*`.
    fixed: Vec<Option<Vec<u8>>>,
    /// Ends in `**`.
    rest: bool,
}

impl Steps {
    const ANY: Self = Self { fixed: Vec::new(), rest: true };

    fn parse<'a>(words: impl Iterator<Item = &'a str>, what: &str) -> Result<Self, String> {
        let mut steps = Self { fixed: vec![], rest: false };
        for word in words {
            match word {
                _ if steps.rest => return Err("`**` can only start a host or end a path".into()),
                "**" => steps.rest = true,
                "*" => steps.fixed.push(None),
                _ if word.contains('*') => return Err(format!("`*` stands for a whole {what}, not for part of one")),
                _ => steps.fixed.push(Some(percent_decode_str(word).collect())),
            }
        }
        Ok(steps)
    }

    /// `is_one` tells whether `*` may stand for the word at an index.
    fn matches(&self, words: &[impl AsRef<[u8]>], is_one: impl Fn(usize) -> bool) -> bool {
        (words.len() == self.fixed.len() || (self.rest && words.len() > self.fixed.len()))
            && self.fixed.iter().zip(words).enumerate().all(|(index, (step, word))| match step {
                Some(own) => own == word.as_ref(),
                None => !word.as_ref().is_empty() && is_one(index),
            })
    }

    fn covers(&self, other: &Self) -> bool {
        let fits = |(own, theirs): (&Option<Vec<u8>>, &Option<Vec<u8>>)| match own {
            Some(_) => own == theirs,
            None => theirs.as_ref().is_none_or(|word| Reading::of(word).is_plain()),
        };
        let length = if self.rest {
            other.fixed.len() >= self.fixed.len()
        } else {
            !other.rest && other.fixed.len() == self.fixed.len()
        };
        length && self.fixed.iter().zip(&other.fixed).all(fits)
    }

    fn has_wildcard(&self) -> bool {
        self.rest || self.fixed.contains(&None)
    }
}

/// `scheme://host[:port]/path`. `*` is one host label, one path segment or any port; `**` is the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct UrlPattern {
    text: String,
    scheme: Option<String>,
    host: Steps,
    port: Option<u16>,
    path: Steps,
}

impl UrlPattern {
    /// Written `*`. Tools may declare it; a grant has to spell its destinations out.
    pub fn any() -> Self {
        Self { text: "*".into(), scheme: None, host: Steps::ANY, port: None, path: Steps::ANY }
    }

    /// Whether it is `*`.
    pub fn is_any(&self) -> bool {
        self.scheme.is_none()
    }

    /// Whether it can match more than one host.
    pub fn has_wildcard_host(&self) -> bool {
        self.host.has_wildcard()
    }

    /// Whether it matches the scheme, host, port and path of `url`.
    pub fn matches(&self, url: &Url) -> bool {
        self.admits(&Target::new(url))
    }

    /// [`matches`](Self::matches), for a URL that is tried against many patterns.
    pub fn admits(&self, target: &Target<'_>) -> bool {
        let depth = self.path.fixed.len();
        // What follows a hidden `?` is lost to a server that decodes first, so nothing fixed may follow it.
        let is_one =
            |index: usize| target.readings[index].is_one && (!target.readings[index].cuts || index + 1 == depth);
        self.matches_origin(target.url) && depth <= target.floor && self.path.matches(&target.words, is_one)
    }

    /// Whether it matches the scheme, host and port of `url`.
    pub fn matches_origin(&self, url: &Url) -> bool {
        let labels: Vec<&str> = match url.host() {
            Some(Host::Domain(name)) => name.strip_suffix('.').unwrap_or(name).rsplit('.').collect(),
            // An address is not made of labels: only `**` or the same address matches it.
            Some(_) if self.host.fixed.contains(&None) => return false,
            Some(_) => url.host_str().into_iter().collect(),
            None => return false,
        };
        // `**.example.com` is what lies under that name, as in a certificate.
        let is_apex = self.host.rest && labels.len() == self.host.fixed.len();
        self.scheme.as_ref().is_none_or(|scheme| scheme == url.scheme())
            && self.port.is_none_or(|port| Some(port) == url.port_or_known_default())
            && !is_apex
            && self.host.matches(&labels, |_| true)
    }

    /// Whether every URL that `other` matches is matched by this one too. It errs towards no.
    ///
    /// A wildcard host does not cover an address or `localhost`, since a rule that names one reaches further.
    pub fn covers(&self, other: &Self) -> bool {
        let hosts = self.is_any()
            || self.host == other.host
            || (self.host.covers(&other.host)
                && other.host.fixed.len() > 1
                && !(self.host.rest && !other.host.rest && other.host.fixed.len() == self.host.fixed.len()));
        (self.is_any() || self.scheme == other.scheme)
            && self.port.is_none_or(|port| Some(port) == other.port)
            && hosts
            && self.path.covers(&other.path)
    }

    fn parse(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self::any());
        }
        let (scheme, rest) = text.split_once("://").ok_or("the URL must start with `https://` or `http://`")?;
        let (scheme, usual_port) = match scheme.to_ascii_lowercase().as_str() {
            "https" => ("https", 443),
            "http" => ("http", 80),
            _ => return Err("the scheme must be `https` or `http`".into()),
        };
        let (authority, path) = rest.split_once('/').ok_or("the path is missing; end with `/**` for every path")?;
        if rest.contains(['?', '#']) {
            return Err("a rule cannot restrict the query; end it at the path".into());
        }
        if authority.contains('@') || rest.contains(char::is_whitespace) {
            return Err("the URL has a space or a user name in it".into());
        }
        let (host, port) = match authority.rsplit_once(':').filter(|(_, port)| !port.contains(']')) {
            Some((host, "*")) => (host, None),
            Some((host, port)) => (host, Some(port.parse().map_err(|_| format!("`{port}` is not a port"))?)),
            None => (authority, Some(usual_port)),
        };
        // The parser that reads requests also reads rules, so both spell a host alike.
        let host = match Host::parse(host).map_err(|error| format!("`{host}` is not a host: {error}"))? {
            Host::Domain(name) => Steps::parse(name.strip_suffix('.').unwrap_or(&name).rsplit('.'), "host label")?,
            address => Steps { fixed: vec![Some(address.to_string().into())], rest: false },
        };
        if host.fixed.iter().flatten().any(Vec::is_empty) {
            return Err("the host has an empty label".into());
        }
        let path = Steps::parse(path.split('/'), "path segment")?;
        if path.fixed.iter().flatten().any(|word| word == b"." || word.contains(&b'\\') || Reading::of(word).climbs > 0)
        {
            return Err("the path has a dot segment or a backslash; write it as the server resolves it".into());
        }
        Ok(Self { text: text.into(), scheme: Some(scheme.into()), host, port, path })
    }
}

/// Methods and a [`UrlPattern`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HttpRule {
    /// In capitals. Empty for `*`.
    methods: Vec<String>,
    /// Where requests may go.
    pub url: UrlPattern,
}

impl HttpRule {
    /// Written `*`.
    pub fn any() -> Self {
        Self { methods: vec![], url: UrlPattern::any() }
    }

    /// `method` is compared as it will be sent, so `post` is not `POST`.
    pub fn matches(&self, method: &str, url: &Url) -> bool {
        self.allows_method(method) && self.url.matches(url)
    }

    /// [`matches`](Self::matches), for a URL that is tried against many rules.
    pub fn admits(&self, method: &str, target: &Target<'_>) -> bool {
        self.allows_method(method) && self.url.admits(target)
    }

    /// The rule to suggest for a request: it matches, and little else does. It never has a wildcard host.
    pub fn narrowest(method: &str, target: &Target<'_>) -> Option<Self> {
        let origin = target.url.origin().ascii_serialization();
        // A guest must not get a wildcard into a line that the operator will paste.
        let path = target.url.path().replace('*', "%2A");
        let safe: String = path.split('/').skip(1).take(target.floor).map(|word| format!("/{word}")).collect();
        [path, format!("{safe}/**"), "/**".into()]
            .iter()
            .flat_map(|path| [method, "*"].map(|method| format!("{method} {origin}{path}")))
            .filter_map(|text| Self::parse(&text).ok())
            .find(|rule| rule.admits(method, target) && !rule.url.has_wildcard_host())
    }

    /// Whether `method` is among its own.
    pub fn allows_method(&self, method: &str) -> bool {
        self.methods.is_empty() || self.methods.iter().any(|own| own == method)
    }

    /// Whether it matches every request that `other` does. It errs towards no.
    pub fn covers(&self, other: &Self) -> bool {
        let methods = self.methods.is_empty()
            || (!other.methods.is_empty() && other.methods.iter().all(|method| self.allows_method(method)));
        methods && self.url.covers(&other.url)
    }

    fn parse(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self::any());
        }
        let (methods, url) =
            text.rsplit_once(char::is_whitespace).ok_or("start with a method, as in `GET https://…`")?;
        let methods: Vec<String> = match methods.trim() {
            "*" => vec![],
            list => list.split(',').map(|method| method.trim().to_ascii_uppercase()).collect(),
        };
        const KNOWN: &str = "GET HEAD OPTIONS POST PUT PATCH DELETE QUERY PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK \
            REPORT SEARCH PURGE";
        if let Some(odd) = methods.iter().find(|method| !KNOWN.split(' ').any(|known| known == *method)) {
            return Err(format!("`{odd}` is not a method that a rule can name; `*` is any method"));
        }
        Ok(Self { methods, url: UrlPattern::parse(url)? })
    }
}

impl fmt::Display for UrlPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Display for HttpRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.methods.as_slice() {
            [] if self.url.is_any() => f.write_str("*"),
            [] => write!(f, "* {}", self.url),
            methods => write!(f, "{} {}", methods.join(","), self.url),
        }
    }
}

macro_rules! written_as_text {
    ($type:ty, $what:literal) => {
        impl FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                Self::parse(text.trim()).map_err(|cause| format!("`{text}` is not {}: {cause}", $what))
            }
        }

        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }
    };
}

written_as_text!(UrlPattern, "a URL pattern");
written_as_text!(HttpRule, "an HTTP rule");
