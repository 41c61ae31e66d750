//! The two kinds of effect that leave through the journal.

use toolcell_core::{Action, Digest};
use toolcell_effects::http::Outgoing;
use toolcell_store::requests::Request;

use super::Change;

pub enum Write {
    Request(Box<Outgoing>),
    Statement(Change),
}

impl Write {
    pub fn method(&self) -> &str {
        match self {
            Self::Request(request) => &request.method,
            Self::Statement(_) => Action::STATEMENT,
        }
    }

    pub fn target(&self) -> String {
        match self {
            Self::Request(request) => request.url.to_string(),
            Self::Statement(change) => change.target(),
        }
    }

    /// Whether it may be sent again while it is in doubt.
    pub fn honours_key(&self) -> bool {
        matches!(self, Self::Request(request) if request.honours_key)
    }

    /// Two with the same fingerprint are the same effect. Headers are left out, since dates and
    /// signatures in them differ from one attempt to the next.
    pub fn fingerprint(&self) -> Digest {
        match self {
            Self::Request(request) => {
                let Outgoing { method, overrides, url, body, .. } = &**request;
                Digest::of_parts(&[method.as_bytes(), overrides.join(",").as_bytes(), url.as_str().as_bytes(), body])
            }
            Self::Statement(change) => change.fingerprint,
        }
    }

    /// Whether it has the method and the destination of an earlier one.
    pub fn is_like(&self, earlier: &Request) -> bool {
        let has_destination = match self {
            Self::Request(request) => {
                earlier.url.parse().is_ok_and(|url: url::Url| url.origin() == request.url.origin())
            }
            Self::Statement(change) => earlier.url.split(':').next() == Some(change.database.name()),
        };
        has_destination && earlier.method == self.method()
    }
}
