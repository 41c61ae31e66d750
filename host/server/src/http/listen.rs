//! Connections: taking them, cutting off those that stall, and ending in order.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use futures::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{Sleep, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::lobby::{Lobby, Seat};
use super::{App, door, routes};

/// Within the 30 seconds that most supervisors give.
const USUAL_DRAIN: Duration = Duration::from_secs(20);
/// How long each step after the drain may take.
const GRACE: Duration = Duration::from_secs(2);
const BACKLOG: u32 = 4096;
/// Room for the largest tokens that issuers make.
const MAX_HEADERS: usize = 64 << 10;

/// Listens, with room for a thousand clients that connect at once.
pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

impl App {
    /// Serves until it is told to stop and has drained. Runs that do not end in time are left to be resumed.
    pub async fn serve(self, listener: TcpListener) {
        let connections = Connections {
            router: routes::router(self.clone()),
            app: self.clone(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
            cut: CancellationToken::new(),
        };
        // Meanwhile the probes are answered, and a client can come back to its stream.
        tokio::select! { () = connections.accept(&listener) => {}, () = self.drain() => {} }
        drop(listener);
        self.0.halt.cancel();
        connections.closing.cancel();
        connections.tasks.close();
        let _ = timeout(GRACE, connections.tasks.wait()).await;
        connections.cut.cancel();
        let _ = timeout(GRACE, self.gate().idle()).await;
    }

    async fn drain(&self) {
        self.stopping().cancelled().await;
        let (work, drain) =
            (&self.0.work, self.gate().project().config.server.drain.map_or(USUAL_DRAIN, |span| span.0));
        work.close();
        if !work.is_empty() {
            tracing::info!("stopping: what is under way has {} to end", humantime::format_duration(drain));
        }
        if timeout(drain, work.wait()).await.is_err() {
            tracing::warn!("stopping the rest, with {} runs that can be resumed", self.active_runs());
            self.0.halt.cancel();
            let _ = timeout(GRACE, work.wait()).await;
        }
    }
}

#[derive(Clone)]
struct Connections {
    app: App,
    router: Router,
    tasks: TaskTracker,
    /// Ends each connection after its answer.
    closing: CancellationToken,
    /// Ends it at once.
    cut: CancellationToken,
}

impl Connections {
    async fn accept(&self, listener: &TcpListener) {
        let mut lobby = Lobby::new();
        loop {
            let (stream, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(cause) => {
                    tracing::warn!("cannot take a connection: {cause}");
                    sleep(Duration::from_millis(250)).await;
                    continue;
                }
            };
            let (patience, cut) = (self.app.gate().project().config.server.limits.timeout.0, self.cut.child_token());
            let connection = self.clone().converse(stream, peer.ip(), lobby.enter(cut.clone()).into(), patience);
            self.tasks.spawn(cut.run_until_cancelled_owned(Box::pin(connection)));
        }
    }

    async fn converse(self, mut stream: TcpStream, peer: IpAddr, seat: Arc<Seat>, patience: Duration) {
        let _ = stream.set_nodelay(true);
        let closing = self.closing.child_token();
        {
            let service = service_fn(|request| {
                Box::pin(
                    door::enter(self.app.clone(), self.router.clone(), peer, seat.clone(), request)
                        .map(Ok::<_, Infallible>),
                )
            });
            let socket = TokioIo::new(Impatient { stream: &mut stream, patience, stalled: None });
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(patience).max_header_size(MAX_HEADERS);
            let mut connection = pin!(http.serve_connection(socket, service));
            if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
        closing.run_until_cancelled(timeout(GRACE, linger(stream))).await;
    }
}

/// Closing with unread input resets the connection, and a client that is still sending would never see its refusal.
async fn linger(mut stream: TcpStream) {
    let _ = stream.shutdown().await;
    let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
}

/// A socket whose writes fail once the client has taken nothing for too long.
struct Impatient<'a> {
    stream: &'a mut TcpStream,
    patience: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Impatient<'_> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Impatient<'_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let (written, patience) = (Pin::new(&mut self.stream).poll_write_vectored(cx, pieces), self.patience);
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        let stalled = self.stalled.get_or_insert_with(|| Box::pin(sleep(patience)));
        stalled.poll_unpin(cx).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
