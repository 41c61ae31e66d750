//! A response whose body is still on its way.

use std::fmt;
use std::io::{self, Read};

use serde::de::DeserializeOwned;
use url::Url;

use super::{MAX_BODY, Request};
use crate::{Failure, Result};

/// A response. It implements [`Read`], which streams the body.
pub struct Response {
    url: Url,
    status: u16,
    headers: Vec<(String, String)>,
    body: Box<dyn Read>,
}

impl Response {
    /// The response to `request`. Tests make their own.
    pub fn new(request: &Request, status: u16, body: impl Read + 'static) -> Self {
        Self { url: request.url.clone(), status, headers: Vec::new(), body: Box::new(body) }
    }

    /// Adds a header.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }

    /// The address that answered, after any redirects.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The status code.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// Every header, with its name in lower case.
    pub fn headers(&self) -> &[(String, String)] {
        &self.headers
    }

    /// The first header of that name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// Fails unless the status is 2xx, quoting the start of the body. 408, 429, 502, 503 and 504 are retryable.
    pub fn success(mut self) -> Result<Self> {
        const QUOTED: usize = 1000;
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let start = self.read_up_to(QUOTED).unwrap_or_default();
        Err(self.failure(&String::from_utf8_lossy(&start)))
    }

    /// The failure that stands for this response's status, followed by `detail`.
    pub fn failure(&self, detail: &str) -> Failure {
        let mut message = format!("`{}` answered with status {}", self.url, self.status);
        if !detail.trim().is_empty() {
            message.extend([": ", detail.trim()]);
        }
        let retryable = matches!(self.status, 408 | 429 | 502..=504);
        Failure { message, kind: Some(format!("http_{}", self.status)), retryable }
    }

    /// The next `limit` bytes of the body, or what is left of it.
    pub fn read_up_to(&mut self, limit: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.take(limit as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The whole body. Fails past [`MAX_BODY`].
    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let bytes = self.read_up_to(MAX_BODY + 1)?;
        if bytes.len() > MAX_BODY {
            let message = format!("the response from `{}` is larger than {} MiB", self.url, MAX_BODY >> 20);
            return Err(Failure::new(message).kind("too_large"));
        }
        Ok(bytes)
    }

    /// The whole body as UTF-8, with U+FFFD for what is not.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }

    /// The whole body as JSON.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let url = self.url.clone();
        serde_json::from_slice(&self.bytes()?).map_err(|error| {
            Failure::new(format!("the response from `{url}` is not the expected JSON: {error}")).kind("bad_response")
        })
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.body.read(buffer)
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {}", self.status, self.url)
    }
}
