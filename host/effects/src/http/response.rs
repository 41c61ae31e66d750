//! What comes back: capped, and scrubbed before the guest sees it.

use std::borrow::Cow;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Method};
use toolcell_core::text::{clip, one_line};

use super::network::describe;
use super::request::is_hop_by_hop;
use super::{BodyError, MAX_RESPONSE_BODY, Response, too_large};
use crate::secrets::Scrubber;

pub(super) fn receive(answer: reqwest::Response, method: &Method, scrubber: &Scrubber) -> Response {
    let status = answer.status().as_u16();
    let mut headers = scrub_headers(answer.headers(), scrubber);
    if method == Method::HEAD || matches!(status, 204 | 304) || answer.content_length() == Some(0) {
        return Response { status, headers, body: stream::empty().boxed() };
    }
    let mut refusal = answer.content_length().filter(|length| *length > MAX_RESPONSE_BODY).map(|_| past_cap());
    if !scrubber.is_empty() {
        // Scrubbing changes the length.
        headers.remove(CONTENT_LENGTH);
        refusal = refusal.or(unsearchable(&answer).map(|what| {
            BodyError::Broken(format!("the response is {what}, so it cannot be searched for secrets and is withheld"))
        }));
    }
    // The status still counts: it tells that a write request has arrived.
    let body = match refusal {
        Some(error) => stream::once(future::err(error)).boxed(),
        None => scrub_body(answer, scrubber.clone()).boxed(),
    };
    Response { status, headers, body }
}

fn scrub_headers(headers: &HeaderMap, scrubber: &Scrubber) -> HeaderMap {
    let kept = headers
        .iter()
        .filter(|(name, _)| !is_hop_by_hop(name.as_str()) && matches!(scrubber.bytes(name.as_ref()), Cow::Borrowed(_)));
    kept.filter_map(|(name, value)| {
        Some((name.clone(), HeaderValue::from_bytes(&scrubber.bytes(value.as_bytes())).ok()?))
    })
    .collect()
}

fn unsearchable(answer: &reqwest::Response) -> Option<&'static str> {
    let is_other_than = |name, plain: &str| {
        let mut values = answer.headers().get_all(name).iter();
        values.any(|value| !value.is_empty() && !value.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
    };
    if is_other_than(CONTENT_ENCODING, "identity") || is_other_than(TRANSFER_ENCODING, "chunked") {
        return Some("compressed");
    }
    (answer.status() == 206).then_some("partial")
}

fn scrub_body(answer: reqwest::Response, scrubber: Scrubber) -> impl Stream<Item = Result<Bytes, BodyError>> {
    let pieces = stream::try_unfold(Some((answer, scrubber.stream(), 0)), move |state| {
        let scrubber = scrubber.clone();
        async move {
            let Some((mut answer, mut scrubbing, total)) = state else { return Ok(None) };
            match answer.chunk().await {
                Ok(Some(piece)) => match total + piece.len() as u64 {
                    total if total > MAX_RESPONSE_BODY => Err(past_cap()),
                    total => Ok(Some((scrubbing.push(piece), Some((answer, scrubbing, total))))),
                },
                Ok(None) => Ok(Some((scrubbing.finish(), None))),
                Err(cause) => Err(BodyError::Broken(format!(
                    "the response broke off: {}",
                    presentable(&describe(cause), &scrubber)
                ))),
            }
        }
    });
    pieces.try_filter(|piece| future::ready(!piece.is_empty()))
}

/// A cause may quote the server. It is clipped last, since half a secret would not be recognised.
pub(super) fn presentable(cause: &str, scrubber: &Scrubber) -> String {
    one_line(&clip(&scrubber.text(cause), 500)).into()
}

fn past_cap() -> BodyError {
    BodyError::Fatal(too_large("a response's body", MAX_RESPONSE_BODY))
}
