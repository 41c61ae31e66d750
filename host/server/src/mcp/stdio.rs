//! MCP's stdio transport. rmcp has one, but it leaves a request that it cannot read unanswered, and
//! keeps any amount of output for a client that does not read.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures::TryFutureExt;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::lines::{Line, Unreadable};
use super::shortcut::{Begun, Calls};

/// Output that the client has yet to read. Beyond it, an answer is replaced by an error.
const MAX_BACKLOG: usize = 256 << 20;
/// How long the client gets to read what is left when the server ends.
const FLUSH: Duration = Duration::from_secs(5);
/// Calls that have arrived together are begun for this long before the first is answered.
const TOGETHER: Duration = Duration::from_micros(200);
const BUFFER: usize = 64 << 10;

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;
type Writing = JoinHandle<io::Result<()>>;

pub struct Stdio {
    input: BufReader<Reader>,
    line: Line,
    /// Cancelled at the end of the input.
    ended: CancellationToken,
    output: Option<(mpsc::UnboundedSender<Vec<u8>>, Writing)>,
    backlog: Arc<AtomicUsize>,
    calls: Arc<Calls>,
    /// The calls that were begun together, and when the first was.
    begun: Vec<(Result<Begun, ErrorData>, ClientJsonRpcMessage)>,
    since: Instant,
    /// What rmcp is to be given next.
    ready: VecDeque<ClientJsonRpcMessage>,
}

impl Stdio {
    /// `broken` is told if the output fails.
    pub fn new(calls: Arc<Calls>, ended: CancellationToken, broken: impl FnOnce(&io::Error) + Send + 'static) -> Self {
        let (reader, writer) = streams();
        let ((sender, messages), backlog) = (mpsc::unbounded_channel(), Arc::<AtomicUsize>::default());
        let output = Some((sender, tokio::spawn(write(writer, messages, backlog.clone()).inspect_err(broken))));
        let (input, line) = (BufReader::with_capacity(BUFFER, reader), Line::default());
        Self {
            input,
            line,
            ended,
            output,
            backlog,
            calls,
            begun: vec![],
            since: Instant::now(),
            ready: VecDeque::new(),
        }
    }

    fn accept(&mut self, mut message: ClientJsonRpcMessage) -> io::Result<()> {
        if self.begun.is_empty() {
            self.since = Instant::now();
        }
        match self.calls.begin(&mut message) {
            Some(begun) => self.begun.push((begun, message)),
            None => self.settle().map(|()| self.ready.push_back(message))?,
        }
        Ok(())
    }

    /// Answers the calls that were begun, or leaves them to rmcp. The first of them writes the records of all.
    fn settle(&mut self) -> io::Result<()> {
        for (begun, message) in std::mem::take(&mut self.begun) {
            match Begun::settle(begun, message) {
                Ok(answer) => self.queue(answer)?,
                Err(message) => self.ready.push_back(message),
            }
        }
        Ok(())
    }

    fn queue(&self, message: ServerJsonRpcMessage) -> io::Result<()> {
        let message = match message {
            message if self.backlog.load(Ordering::Relaxed) < MAX_BACKLOG => message,
            JsonRpcMessage::Response(response) => {
                let cause =
                    "the request was carried out, but its answer is dropped: the client is not reading its input";
                JsonRpcMessage::error(ErrorData::internal_error(cause, None), Some(response.id))
            }
            JsonRpcMessage::Notification(_) => return Ok(()),
            message => message,
        };
        let mut line = Vec::with_capacity(512);
        serde_json::to_writer(&mut line, &message)?;
        line.push(b'\n');
        self.backlog.fetch_add(line.len(), Ordering::Relaxed);
        let sent = self.output.as_ref().and_then(|(sender, _)| sender.send(line).ok());
        sent.ok_or(io::ErrorKind::BrokenPipe.into())
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(self.queue(message))
    }

    /// rmcp drops this future at any await, so a line that is half read stays in `self`.
    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let has_more = memchr::memchr(b'\n', self.input.buffer()).is_some();
            if !self.begun.is_empty() && (!has_more || self.since.elapsed() > TOGETHER) {
                self.settle().ok()?;
                // The answers leave before the next calls begin.
                if !self.input.buffer().is_empty() {
                    tokio::task::yield_now().await;
                }
            }
            if !self.ready.is_empty() || self.ended.is_cancelled() {
                return self.ready.pop_front();
            }
            let bytes = self.input.fill_buf().await.unwrap_or_default();
            let (end, length) = (memchr::memchr(b'\n', bytes), bytes.len());
            self.line.extend(&bytes[..end.unwrap_or(length)]);
            self.input.consume(end.map_or(length, |end| end + 1));
            if length == 0 {
                self.ended.cancel();
            } else if end.is_none() {
                continue;
            }
            match self.line.take() {
                Ok(message) => self.accept(message).ok()?,
                Err(Unreadable::Request(id, error)) => self.queue(JsonRpcMessage::error(error, Some(id))).ok()?,
                // Whoever waits for that response gets the error in its place.
                Err(Unreadable::Response(id, error)) => self.accept(JsonRpcMessage::error(error, Some(id))).ok()?,
                Err(Unreadable::Junk(error)) => self.queue(JsonRpcMessage::error(error, None)).ok()?,
                Err(Unreadable::Nothing) => {}
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        let Some((sender, writing)) = self.output.take() else { return Ok(()) };
        drop(sender);
        tokio::time::timeout(FLUSH, writing).await??
    }
}

/// Messages that are ready together go out in one write.
async fn write(
    writer: Writer,
    mut lines: mpsc::UnboundedReceiver<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(BUFFER, writer);
    while let Some(line) = lines.recv().await {
        writer.write_all(&line).await?;
        backlog.fetch_sub(line.len(), Ordering::Relaxed);
        if lines.is_empty() {
            writer.flush().await?;
        }
    }
    Ok(())
}

/// Stdin and stdout, without a thread hop for each message where that can be had.
fn streams() -> (Reader, Writer) {
    match (socket(io::stdin()), socket(io::stdout())) {
        (Some(reader), Some(writer)) => (Box::new(reader), Box::new(writer)),
        (None, None) => {
            let (reader, writer) = rmcp::transport::io::stdio_pipes();
            (Box::new(reader), Box::new(writer))
        }
        (Some(reader), None) => (Box::new(reader), Box::new(tokio::io::stdout())),
        (None, Some(writer)) => (Box::new(tokio::io::stdin()), Box::new(writer)),
    }
}

/// Node.js, which most clients run on, gives a child sockets rather than pipes.
fn socket(stream: impl AsFd) -> Option<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(stream.as_fd().try_clone_to_owned().ok()?);
    socket.local_addr().and_then(|_| socket.set_nonblocking(true)).and_then(|()| UnixStream::from_std(socket)).ok()
}
