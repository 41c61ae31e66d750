//! An answer that is in memory for as long as its client is slow.

use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use hyper::body::{Frame, SizeHint};

/// A body in one piece, which keeps `held` until the client has taken it.
pub struct Unread<T> {
    pub body: Body,
    pub held: Option<T>,
}

struct Sending<T> {
    data: Bytes,
    _held: Option<T>,
}

impl<T> AsRef<[u8]> for Sending<T> {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl<T: Send + Unpin + 'static> HttpBody for Unread<T> {
    type Data = Bytes;
    type Error = axum::Error;

    // hyper drops a body once it has the last frame, and a frame only once it is written.
    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        polled.map_ok(|frame| frame.map_data(|data| Bytes::from_owner(Sending { data, _held: self.held.take() })))
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
