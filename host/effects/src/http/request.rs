//! Reading a guest's request: what will be sent, and what a server may take it to mean.

use bytes::Bytes;
use http::Uri;
use percent_encoding::percent_decode;
use toolcell_core::text::{clip, one_line};
use url::Url;

use super::{MAX_REQUEST_BODY, MAX_REQUEST_HEADERS, MAX_URL, Refusal, overrides, too_large};

/// An honest request has one at most.
const MAX_OVERRIDES: usize = 4;
const MAX_METHOD: usize = 64;
/// The longest name that DNS can hold, with its final dot.
const MAX_HOST: usize = 254;

/// A request with its URL normalised, and without the headers that are the host's to set.
pub(super) struct Asked {
    pub method: String,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    /// In capitals.
    pub overrides: Vec<String>,
}

impl Asked {
    pub fn read(request: http::Request<Bytes>) -> Result<Self, Refusal> {
        let (head, body) = request.into_parts();
        let uri = head.uri.to_string();
        let header_bytes = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        for (what, size, max) in [
            ("a request's body", body.len(), MAX_REQUEST_BODY),
            ("a request's URL", uri.len(), MAX_URL),
            ("a request's header block", header_bytes, MAX_REQUEST_HEADERS),
        ] {
            if size > max {
                return Err(Refusal::Fatal(too_large(what, max as u64)));
            }
        }
        let mut headers = vec![];
        for (name, value) in head.headers.iter().filter(|(name, _)| !is_reserved(&fold(name.as_str()))) {
            let value = str::from_utf8(value.as_bytes())
                .map_err(|_| malformed(name.as_str(), "has a value that is not UTF-8"))?;
            headers.push((name.as_str().to_owned(), value.trim_ascii().to_owned()));
        }
        Self::new(head.method.as_str(), &uri, headers, body)
    }

    pub fn new(method: &str, url: &str, headers: Vec<(String, String)>, body: Bytes) -> Result<Self, Refusal> {
        let mut parsed = Url::parse(url).map_err(|cause| malformed(url, &format!("is not a URL: {cause}")))?;
        parsed.set_fragment(None);
        if !matches!(parsed.scheme(), "http" | "https") || parsed.as_str().parse::<Uri>().is_err() {
            return Err(malformed(url, "is not an `http` or `https` URL"));
        }
        if parsed.host_str().is_some_and(|host| host.len() > MAX_HOST) {
            return Err(malformed(url, "has a host name longer than DNS allows"));
        }
        let mut asked = Self { method: method.into(), url: parsed, headers, body, overrides: vec![] };
        asked.overrides = overrides::find(&asked).take(MAX_OVERRIDES + 1).collect();
        if asked.overrides.len() > MAX_OVERRIDES || asked.methods().any(|method| method.len() > MAX_METHOD) {
            return Err(malformed(method, "comes with too many or too long method names"));
        }
        Ok(asked)
    }

    /// Every method that a server may take the request to have.
    pub fn methods(&self) -> impl Iterator<Item = &str> {
        [&self.method].into_iter().chain(&self.overrides).map(String::as_str)
    }

    /// Whether HTTP itself says that the request changes nothing.
    pub fn is_safe(&self) -> bool {
        matches!(&*self.method, "GET" | "HEAD" | "OPTIONS") && self.body.is_empty() && self.overrides.is_empty()
    }

    /// The values of a header, however its name is spelt.
    pub fn header<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.headers.iter().filter(move |(own, _)| fold(own) == name).map(|(_, value)| value.as_str())
    }

    pub fn remove_header(&mut self, name: &str) {
        let name = fold(name);
        self.headers.retain(|(own, _)| fold(own) != name);
    }

    /// Leaves the rest of the query as it is, byte for byte, since it may be signed.
    pub fn remove_parameter(&mut self, name: &str) {
        let (name, Some(query)) = (fold(name), self.url.query()) else { return };
        let others = query.split('&').filter(|pair| !fields(pair.as_bytes()).any(|(own, _)| is_named(own, &name)));
        let query = others.collect::<Vec<_>>().join("&");
        self.url.set_query(Some(&*query).filter(|query| !query.is_empty()));
    }
}

fn malformed(input: &str, cause: &str) -> Refusal {
    Refusal::Malformed(format!("`{}` {cause}", one_line(&clip(input, 200))))
}

/// A name as CGI and PHP read it: letter case and the kind of separator make no difference.
pub(super) fn fold(name: &str) -> String {
    name.chars().map(fold_char).collect()
}

fn fold_char(c: char) -> char {
    if matches!(c, '_' | '.') { '-' } else { c.to_ascii_lowercase() }
}

/// The names and values in a query or a form, still encoded.
pub(super) fn fields(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    text.split(|byte| matches!(byte, b'&' | b';')).map(|pair| {
        let mut halves = pair.splitn(2, |byte| *byte == b'=');
        (halves.next().unwrap_or_default(), halves.next().unwrap_or_default())
    })
}

/// Whether a server may take the name of a field to be `folded`, as it does `name[]` for `name`.
pub(super) fn is_named(encoded: &[u8], folded: &str) -> bool {
    fn core(name: impl Iterator<Item = u8>) -> impl Iterator<Item = char> {
        let name = name.map(char::from).skip_while(|c| matches!(c, ' ' | '+' | '[' | '"'));
        name.take_while(|c| !matches!(c, '[' | ']' | '"' | '\0')).map(fold_char)
    }
    encoded.len() >= folded.len() && core(percent_decode(encoded)).eq(core(folded.bytes()))
}

/// Headers about the connection rather than the message.
pub(super) fn is_hop_by_hop(folded: &str) -> bool {
    matches!(
        folded,
        "connection" | "keep-alive" | "te" | "trailer" | "transfer-encoding" | "upgrade" | "http2-settings"
    ) || folded.starts_with("proxy-")
}

/// Headers that the host sets, or that would have a server or proxy act on another request than the one we checked.
fn is_reserved(folded: &str) -> bool {
    const NAMES: &str = "host content-length expect idempotency-key proxy forwarded x-host x-http-host-override \
        x-http-destinationurl x-rewrite-url x-override-url x-real-ip x-client-ip true-client-ip x-middleware-subrequest";
    is_hop_by_hop(folded)
        || NAMES.split(' ').any(|name| name == folded)
        || ["x-forwarded", "x-original-", "x-envoy-"].iter().any(|prefix| folded.starts_with(prefix))
}
