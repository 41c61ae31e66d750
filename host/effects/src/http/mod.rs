//! HTTP on behalf of a cell: [`Grants::prepare`] decides, and [`Grants::send`] sends.
//!
//! Confirmation, the journal and the count of requests come between the two, and are the gate's.

mod address;
mod ceiling;
mod credentials;
mod grants;
mod network;
mod overrides;
mod request;
mod response;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use toolcell_core::config::Size;
use toolcell_core::http_rule::HttpRule;
use toolcell_core::{Code, Denial, Error, Identity};
use url::Url;

pub use grants::Grants;
pub use network::{Mock, Network, Resolver};

/// A request's body is held in memory, to be shown and journaled.
pub const MAX_REQUEST_BODY: usize = 32 << 20;
/// A response's body, as the server sends it.
pub const MAX_RESPONSE_BODY: u64 = 128 << 20;
/// A request's URL. Most servers stop at 8 KiB.
pub const MAX_URL: usize = 32 << 10;
/// The names and values of a request's headers together.
pub const MAX_REQUEST_HEADERS: usize = 64 << 10;

/// Why a request may not leave.
#[derive(Clone, Debug)]
pub enum Refusal {
    /// An ordinary error to the guest.
    Denied(Denial),
    /// An ordinary error to the guest, which no config line would mend.
    Malformed(String),
    /// Ends the call: `limit`, `config` for a missing secret or an unusable proxy, or `denied` for a caller with no token.
    Fatal(Error),
}

/// An allowed request, exactly as it is sent, less its secrets and its `Idempotency-Key`. Safe to journal and show.
#[derive(Clone, Debug)]
pub struct Outgoing {
    pub method: String,
    pub url: Url,
    /// Names are in lower case. `Host` and `Content-Length` follow from the URL and the body.
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    pub is_write: bool,
    /// The operator says that the endpoint honours `Idempotency-Key`.
    pub honours_key: bool,
    /// The other methods that the request asks to be taken as, by `X-HTTP-Method-Override` or the like.
    pub overrides: Vec<String>,
    route: network::Route,
    /// Which of the section's secrets go along.
    secrets: Vec<usize>,
    /// Whose token `caller:token` is. Its `Debug` leaves the token out.
    caller: Option<Arc<Identity>>,
}

impl Outgoing {
    /// Whether a rule, such as one in `approve`, matches the request under every method it may be taken as.
    pub fn is_matched_by(&self, rule: &HttpRule) -> bool {
        rule.matches(&self.method, &self.url) && self.overrides.iter().all(|method| rule.allows_method(method))
    }
}

/// Why no response came. No text holds a secret.
#[derive(Clone, Debug)]
pub enum SendError {
    /// Nothing left, as when the host resolved to a private address.
    Refused(Refusal),
    /// Nothing left: the name, the connection or TLS failed.
    NotSent(String),
    /// The request may have left.
    Lost(String),
}

/// A response, with the section's secrets scrubbed from it.
pub struct Response {
    pub status: u16,
    pub headers: http::HeaderMap,
    /// Yields no empty piece, and ends after an error.
    pub body: BoxStream<'static, Result<Bytes, BodyError>>,
}

/// Why a response's body ends early.
#[derive(Clone, Debug)]
pub enum BodyError {
    /// The connection broke, or the body cannot be searched for secrets. An ordinary error to the guest.
    Broken(String),
    /// The body is larger than [`MAX_RESPONSE_BODY`]. Ends the call.
    Fatal(Error),
}

fn too_large(what: &str, max: u64) -> Error {
    Error::new(Code::Limit, format!("{what} is larger than {}", Size(max))).hint("move the data in smaller parts")
}
