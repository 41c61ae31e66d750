//! `wasi:http`: gathers each request whole, and hands it to the [`Host`].

use std::sync::Arc;
use std::task::Context;

use bytes::{Bytes, BytesMut};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use toolcell_core::config::Size;
use toolcell_core::{Code, Error};
use toolcell_effects::http::{BodyError, MAX_REQUEST_BODY, Response};
use wasmtime_wasi_http::{
    Error as HttpError, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

use crate::cell::Cell;
use crate::{Control, Host, RequestError};

const MAX_HEADER_BYTES: usize = 32 << 10;
/// Over all the request bodies of one call.
const MAX_UPLOAD_BYTES: usize = 128 << 20;
const CHUNK: usize = 16 << 10;
/// Many libraries write a body before they send its request, so the first few get a long buffer.
const BUFFERED_BODIES: u32 = 8;

pub struct Requests {
    context: WasiHttpCtx,
    hooks: Hooks,
}

struct Hooks {
    cap: u32,
    sent: u32,
    bodies: u32,
    control: Arc<Control>,
    host: Option<Arc<dyn Host>>,
    uploads: Uploads,
}

/// Requests whose bodies are still being written. The cell's own task reads them, in order, so
/// that a guest's n-th request is the same one on every run.
#[derive(Clone)]
pub struct Uploads(Arc<UploadState>);

struct UploadState {
    open: Mutex<Vec<BoxFuture<'static, ()>>>,
    room: Semaphore,
}

impl Uploads {
    pub fn poll(&self, context: &mut Context) {
        self.0.open.lock().retain_mut(|upload| upload.poll_unpin(context).is_pending());
    }

    pub fn clear(&self) {
        self.0.open.lock().clear();
    }

    async fn gather(&self, mut body: WasiBody, control: &Control) -> Result<Bytes, HttpError> {
        let mut whole = BytesMut::new();
        while let Some(frame) = body.frame().await {
            let chunk = frame?.into_data().unwrap_or_default();
            let room = self.0.room.try_acquire_many(chunk.len().try_into().unwrap_or(u32::MAX));
            if room.map(|room| room.forget()).is_err() || whole.len() + chunk.len() > MAX_REQUEST_BODY {
                let (one, all) = (Size(MAX_REQUEST_BODY as u64), Size(MAX_UPLOAD_BYTES as u64));
                let message = format!("the tool's request bodies are larger than {one} each or {all} in all");
                control.end(Error::new(Code::Limit, message).hint("send less in one call"));
                return Err(HttpError::HttpRequestBodySize(None));
            }
            whole.extend_from_slice(&chunk);
        }
        Ok(whole.freeze())
    }
}

impl Requests {
    pub fn new(cap: u32, control: Arc<Control>, host: Option<Arc<dyn Host>>) -> Self {
        let mut context = WasiHttpCtx::new();
        context.set_field_size_limit(MAX_HEADER_BYTES);
        let uploads = Uploads(Arc::new(UploadState { open: Mutex::default(), room: Semaphore::new(MAX_UPLOAD_BYTES) }));
        Self { context, hooks: Hooks { cap, sent: 0, bodies: 0, control, host, uploads } }
    }

    /// Lets go of the host.
    pub fn hang_up(&mut self) {
        self.hooks.host = None;
    }

    pub fn uploads(&self) -> Uploads {
        self.hooks.uploads.clone()
    }
}

/// An open upload refers to its own list, so a cancelled call would otherwise leak it.
impl Drop for Requests {
    fn drop(&mut self) {
        self.hooks.uploads.clear();
    }
}

impl WasiHttpView for Cell {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.requests.hooks, table: &mut self.table, ctx: &mut self.requests.context }
    }
}

type Io = Box<dyn Future<Output = Result<(), HttpError>> + Send>;
type Pending = Box<dyn Future<Output = Result<(http::Response<WasiBody>, Io), HttpError>> + Send>;

impl WasiHttpHooks for Hooks {
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        CHUNK
    }

    fn p2_outgoing_body_buffer_chunks(&mut self) -> usize {
        self.bodies = self.bodies.saturating_add(1);
        if self.bodies <= BUFFERED_BODIES { 1024 } else { 1 }
    }

    fn send_request(&mut self, request: http::Request<WasiBody>, options: Option<RequestOptions>, _: Io) -> Pending {
        self.sent = self.sent.saturating_add(1);
        if self.sent > self.cap {
            let error = Error::new(Code::Limit, format!("the tool made more than {} requests", self.cap));
            self.control.end(error.hint("raise `requests` in its section"));
        }
        let Some(host) = self.host.clone().filter(|_| self.sent <= self.cap) else {
            return Box::new(async { Err(HttpError::HttpRequestDenied) });
        };
        // A write may have to wait for a person, so only a read is held to the guest's own timeout.
        let patience = options.filter(|_| request.method().is_safe()).and_then(|options| {
            Some(options.first_byte_timeout?.saturating_add(options.connect_timeout.unwrap_or_default()))
        });
        let (sender, handed_over) = oneshot::channel();
        let (uploads, control) = (self.uploads.clone(), self.control.clone());
        let upload = async move {
            let (head, body) = request.into_parts();
            let body = uploads.gather(body, &control).await;
            let _ = sender.send(body.map(|body| host.request(http::Request::from_parts(head, body))));
        };
        self.uploads.0.open.lock().push(tokio::task::unconstrained(upload).boxed());

        let control = self.control.clone();
        Box::new(async move {
            let answer = handed_over.await.map_err(|_| HttpError::ConnectionTerminated)??;
            let answer = match patience {
                Some(limit) => tokio::time::timeout(limit, answer).await.map_err(|_| HttpError::HttpResponseTimeout)?,
                None => answer.await,
            };
            match answer {
                Ok(response) => Ok((for_guest(response, control)?, Box::new(async { Ok(()) }) as Io)),
                Err(RequestError::Denied) => Err(HttpError::HttpRequestDenied),
                Err(RequestError::Failed(cause)) => Err(HttpError::InternalError(Some(cause))),
            }
        })
    }
}

fn for_guest(response: Response, control: Arc<Control>) -> Result<http::Response<WasiBody>, HttpError> {
    let frames = response.body.map(move |chunk| match chunk {
        Ok(bytes) => Ok(Frame::data(bytes)),
        Err(BodyError::Broken(cause)) => Err(HttpError::InternalError(Some(cause))),
        Err(BodyError::Fatal(reason)) => {
            control.end(reason);
            Err(HttpError::HttpResponseBodySize(None))
        }
    });
    let mut answer = http::Response::new(StreamBody::new(frames).boxed_unsync());
    *answer.status_mut() = response.status.try_into().map_err(|_| HttpError::HttpProtocolError)?;
    *answer.headers_mut() = response.headers;
    Ok(answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bodies_are_capped_each_and_together() {
        let zeros = Bytes::from(vec![0; MAX_REQUEST_BODY + 1]);
        for sizes in [&[(32 << 20) + 1][..], &[32 << 20, 32 << 20, 32 << 20, 32 << 20, 1]] {
            let control = Arc::<Control>::default();
            let requests = Requests::new(100, control.clone(), None);
            for size in sizes {
                assert_eq!(control.ended(), None);
                let body = StreamBody::new(futures::stream::iter([Ok(Frame::data(zeros.slice(..*size)))]));
                requests.uploads().gather(body.boxed_unsync(), &control).now_or_never();
            }
            assert_eq!(control.ended().map(|error| error.code), Some(Code::Limit));
        }
    }
}
