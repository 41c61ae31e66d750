//! Stdin and stdout, without a thread hop for each message where that can be had.

use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll};

use rmcp::RoleServer;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, Chain, ReadBuf};
use tokio::net::UnixStream;
use tokio_util::sync::CancellationToken;

/// Room for the largest arguments that the gate takes, so that the gate is the one to refuse more.
const MAX_MESSAGE: usize = 32 << 20;

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// Follows the input, to tell when that has ended.
pub struct End(CancellationToken);

impl AsyncRead for End {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context<'_>, _: &mut ReadBuf<'_>) -> Poll<std::io::Result<()>> {
        self.0.cancel();
        Poll::Ready(Ok(()))
    }
}

/// Cancels `ended` at the end of the input.
pub fn transport(ended: CancellationToken) -> AsyncRwTransport<RoleServer, Chain<Reader, End>, Writer> {
    let (reader, writer): (Reader, Writer) = match (socket(std::io::stdin()), socket(std::io::stdout())) {
        (Some(reader), Some(writer)) => (Box::new(reader), Box::new(writer)),
        (None, None) => {
            let (reader, writer) = rmcp::transport::io::stdio_pipes();
            (Box::new(reader), Box::new(writer))
        }
        (Some(reader), None) => (Box::new(reader), Box::new(tokio::io::stdout())),
        (None, Some(writer)) => (Box::new(tokio::io::stdin()), Box::new(writer)),
    };
    AsyncRwTransport::new_server(reader.chain(End(ended)), writer).with_max_line_length(MAX_MESSAGE)
}

/// Node.js, which most clients run on, gives a child sockets rather than pipes.
fn socket(stream: impl AsFd) -> Option<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(stream.as_fd().try_clone_to_owned().ok()?);
    socket.local_addr().and_then(|_| socket.set_nonblocking(true)).and_then(|()| UnixStream::from_std(socket)).ok()
}
