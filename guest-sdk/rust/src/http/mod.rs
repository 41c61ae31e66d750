//! A small blocking HTTP client.
//!
//! ```no_run
//! # fn main() -> toolcell_sdk::Result<()> {
//! let page = toolcell_sdk::http::get("https://example.com/search").query("q", "a b").send()?.success()?.text()?;
//! # Ok(()) }
//! ```
//!
//! The host follows no redirect, so this client does, and the host checks every hop. Secrets are
//! added by the host. In native tests, requests go to the function given to `testing::serve`.

mod response;
#[cfg_attr(target_family = "wasm", path = "wasi.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
pub(crate) mod transport;

pub use response::Response;
use serde::Serialize;
pub use url::Url;

use crate::{Failure, Result};

/// The most redirects that one request follows by default.
pub const MAX_REDIRECTS: u32 = 10;
/// The most that [`Response::bytes`], [`Response::text`] and [`Response::json`] read.
pub const MAX_BODY: usize = 32 << 20;

/// The only headers that follow a redirect to another origin. Any other could be a credential.
const HARMLESS: [&str; 6] = ["accept", "accept-language", "content-language", "content-type", "range", "user-agent"];

/// Starts a GET request.
pub fn get(url: &str) -> Builder {
    request("GET", url)
}

/// Starts a POST request.
pub fn post(url: &str) -> Builder {
    request("POST", url)
}

/// Starts a request with any method.
pub fn request(method: &str, url: &str) -> Builder {
    let request = web_url(None, url).map(|url| Request {
        method: method.to_ascii_uppercase(),
        url,
        headers: Vec::new(),
        body: Vec::new(),
    });
    Builder { request, redirects: MAX_REDIRECTS }
}

/// One request, as it goes to the host.
#[derive(Clone, Debug)]
pub struct Request {
    /// In upper case.
    pub method: String,
    /// Where it goes.
    pub url: Url,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// Empty for none.
    pub body: Vec<u8>,
}

/// A request being put together. A mistake in it is reported by [`send`](Self::send).
#[must_use = "a request does nothing until it is sent"]
pub struct Builder {
    request: Result<Request>,
    redirects: u32,
}

impl Builder {
    /// Sets a header, replacing any of that name.
    pub fn header(self, name: &str, value: &str) -> Self {
        self.change(|request| {
            request.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
            request.headers.push((name.to_ascii_lowercase(), value.into()));
        })
    }

    /// Adds a query parameter, encoded.
    pub fn query(self, name: &str, value: &str) -> Self {
        self.change(|request| _ = request.url.query_pairs_mut().append_pair(name, value))
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        self.change(|request| request.body = body.into())
    }

    /// Sets a JSON body and its content type.
    pub fn json(self, value: &impl Serialize) -> Self {
        match serde_json::to_vec(value) {
            Ok(body) => self.header("content-type", "application/json").body(body),
            Err(error) => Self { request: Err(error.into()), ..self },
        }
    }

    /// Follows at most this many redirects. With 0, a redirect is returned like any response.
    pub fn redirects(self, redirects: u32) -> Self {
        Self { redirects, ..self }
    }

    /// Sends the request and waits for the head of the response. Any status is `Ok`; see [`Response::success`].
    pub fn send(self) -> Result<Response> {
        let mut request = self.request?;
        for _ in 0..=self.redirects {
            let response = transport::send(&request)?;
            match (response.status(), response.header("location")) {
                (status @ (301 | 302 | 303 | 307 | 308), Some(location)) if self.redirects > 0 => {
                    request.redirect(status, location)?;
                }
                _ => return Ok(response),
            }
        }
        let message = format!("gave up after {} redirects, the last to `{}`", self.redirects, request.url);
        Err(Failure::new(message).kind("too_many_redirects"))
    }

    fn change(mut self, change: impl FnOnce(&mut Request)) -> Self {
        if let Ok(request) = &mut self.request {
            change(request);
        }
        self
    }
}

impl Request {
    fn redirect(&mut self, status: u16, location: &str) -> Result<()> {
        let url = web_url(Some(&self.url), location)
            .map_err(|cause| Failure { message: format!("`{}` redirects, but {cause}", self.url), ..cause })?;
        if url.origin() != self.url.origin() {
            self.headers.retain(|(name, _)| HARMLESS.contains(&name.as_str()));
        }
        if (status == 303 && self.method != "HEAD") || (matches!(status, 301 | 302) && self.method == "POST") {
            self.method = "GET".into();
            self.body.clear();
            self.headers.retain(|(name, _)| !name.starts_with("content-"));
        }
        self.url = url;
        Ok(())
    }
}

fn web_url(base: Option<&Url>, text: &str) -> Result<Url> {
    let invalid = |cause: &str| Failure::new(format!("`{text}` {cause}")).kind("invalid_url");
    match Url::options().base_url(base).parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            let message = "the URL holds a user name or password; credentials go in a header, or in a secret";
            Err(Failure::new(message).kind("invalid_url"))
        }
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Err(invalid("must start with `https://` or `http://`")),
        Err(error) => Err(invalid(&format!("is not a URL: {error}"))),
    }
}
