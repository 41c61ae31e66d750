//! A session with a PostgreSQL server, on the messages of `postgres-protocol`.
//!
//! The usual client takes in a row of any size before it shows it, and only in binary, which has a format for every
//! type. Here a row's size is known before it is read, and the server spells each value.

use std::io;
use std::ops::ControlFlow;

use bytes::{Buf, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{DATA_ROW_TAG, DataRowBody, ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend;
use postgres_protocol::{IsNull, Oid};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Any message but a row of a result.
const MAX_MESSAGE: usize = 1 << 20;

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

pub enum Fault {
    /// The server said no.
    Refused {
        state: String,
        text: String,
        is_fatal: bool,
    },
    Broken(io::Error),
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        Self::Broken(cause)
    }
}

impl From<ErrorResponseBody> for Fault {
    fn from(body: ErrorResponseBody) -> Self {
        let (mut state, mut text, mut is_fatal, mut fields) = (String::new(), String::new(), false, body.fields());
        while let Ok(Some(field)) = fields.next() {
            let value = String::from_utf8_lossy(field.value_bytes());
            match field.type_() {
                b'C' => state = value.into(),
                b'V' => is_fatal = value != "ERROR",
                b'M' => text.insert_str(0, &value),
                b'D' | b'H' => text.extend(["; ", &value]),
                _ => {}
            }
        }
        Self::Refused { state, text, is_fatal }
    }
}

/// The values of a row, as the server spells them.
pub type Row = Vec<Option<String>>;

/// What the server makes of a statement, without running it.
#[derive(Default)]
pub struct Shape {
    pub params: Vec<Oid>,
    /// `None` if it returns no rows.
    pub columns: Option<Vec<(String, Oid)>>,
}

pub struct Wire {
    stream: Box<dyn Stream>,
    input: BytesMut,
    pub output: BytesMut,
    /// The server has yet to finish with what it was sent, so the session cannot be used again.
    pub is_busy: bool,
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, input: BytesMut::new(), output: BytesMut::new(), is_busy: false }
    }

    async fn fill(&mut self) -> io::Result<()> {
        self.input.reserve(16 << 10);
        match self.stream.read_buf(&mut self.input).await? {
            0 => Err(io::Error::other("the server closed the connection")),
            _ => Ok(()),
        }
    }

    /// Sends what is waiting, and reads the next message. `None` is a row above `max_row`, which is passed over.
    pub async fn next(&mut self, max_row: usize) -> io::Result<Option<Message>> {
        if !self.output.is_empty() {
            self.stream.write_all_buf(&mut self.output).await?;
            self.stream.flush().await?;
        }
        loop {
            let Some(header) = Header::parse(&self.input)? else {
                self.fill().await?;
                continue;
            };
            let mut length = header.len() as usize + 1;
            if header.tag() == DATA_ROW_TAG && length > max_row {
                while length > self.input.len() {
                    length -= self.input.len();
                    self.input.clear();
                    self.fill().await?;
                }
                self.input.advance(length);
                return Ok(None);
            }
            if header.tag() != DATA_ROW_TAG && length > MAX_MESSAGE {
                return Err(io::Error::other("the server sent a message that is too long"));
            }
            match Message::parse(&mut self.input)? {
                Some(message) => return Ok(Some(message)),
                None => self.fill().await?,
            }
        }
    }

    /// Hands on the server's messages until it is ready again, or `hear` has had enough.
    async fn exchange(
        &mut self,
        max_row: usize,
        mut hear: impl FnMut(Option<Message>) -> io::Result<ControlFlow<()>>,
    ) -> Result<(), Fault> {
        self.is_busy = true;
        let mut refusal = None;
        loop {
            match self.next(max_row).await {
                Ok(Some(Message::ReadyForQuery(_))) => {
                    self.is_busy = false;
                    return refusal.map_or(Ok(()), Err);
                }
                Ok(Some(Message::ErrorResponse(body))) => refusal = refusal.or(Some(body.into())),
                Ok(Some(Message::CopyInResponse(_) | Message::CopyOutResponse(_))) => {
                    let text = "COPY cannot be used; write a SELECT or an INSERT".into();
                    return Err(Fault::Refused { state: "42501".into(), text, is_fatal: false });
                }
                Ok(message) => {
                    if hear(message)?.is_break() {
                        return Ok(());
                    }
                }
                Err(cause) => return Err(refusal.unwrap_or(cause.into())),
            }
        }
    }

    /// Runs statements that the host wrote.
    pub async fn batch(&mut self, sql: &str) -> Result<(), Fault> {
        frontend::query(sql, &mut self.output)?;
        self.exchange(0, |_| Ok(ControlFlow::Continue(()))).await
    }

    /// The server refuses more than one statement here.
    pub async fn describe(&mut self, sql: &str) -> Result<Shape, Fault> {
        frontend::parse("", sql, [], &mut self.output)?;
        frontend::describe(b'S', "", &mut self.output)?;
        frontend::sync(&mut self.output);
        let mut shape = Shape::default();
        let described = self.exchange(0, |message| {
            match message {
                Some(Message::ParameterDescription(body)) => shape.params = body.parameters().collect()?,
                Some(Message::RowDescription(body)) => {
                    shape.columns = Some(body.fields().map(|it| Ok((it.name().into(), it.type_oid()))).collect()?);
                }
                _ => {}
            }
            Ok(ControlFlow::Continue(()))
        });
        described.await.map(|()| shape)
    }

    /// Runs one statement for at most `limit` rows, or all if that is 0, and gives the count that the server ends with.
    pub async fn execute(
        &mut self,
        sql: &str,
        params: &[(Oid, Option<String>)],
        (limit, max_row): (usize, usize),
        mut take: impl FnMut(Option<Row>) -> ControlFlow<()>,
    ) -> Result<Option<u64>, Fault> {
        // A message that is half written must not be followed by another.
        self.is_busy = true;
        frontend::parse("", sql, params.iter().map(|(oid, _)| *oid), &mut self.output)?;
        let write = |(_, value): &(Oid, Option<String>), output: &mut BytesMut| {
            output.extend_from_slice(value.as_deref().unwrap_or_default().as_bytes());
            Ok(if value.is_some() { IsNull::No } else { IsNull::Yes })
        };
        frontend::bind("", "", [], params, write, [], &mut self.output)
            .map_err(|_| io::Error::other("the statement has too many parameters"))?;
        frontend::execute("", limit.try_into().unwrap_or(i32::MAX), &mut self.output)?;
        frontend::sync(&mut self.output);
        let mut count = None;
        let done = self.exchange(max_row, |message| {
            Ok(match message {
                None => take(None),
                Some(Message::DataRow(body)) => take(Some(values(&body)?)),
                Some(Message::CommandComplete(body)) => {
                    count = body.tag()?.rsplit(' ').next().and_then(|last| last.parse().ok());
                    ControlFlow::Continue(())
                }
                Some(_) => ControlFlow::Continue(()),
            })
        });
        done.await.map(|()| count)
    }

    /// The rows of a small query that the host wrote, with NULL as an empty string.
    pub async fn ask(&mut self, sql: &str, params: &[&str]) -> Result<Vec<Vec<String>>, Fault> {
        let (params, mut rows): (Vec<_>, Vec<_>) =
            (params.iter().map(|text| (0, Some((*text).into()))).collect(), vec![]);
        let asked = self.execute(sql, &params, (10_000, MAX_MESSAGE), |row| {
            rows.extend(row.map(|row| row.into_iter().map(Option::unwrap_or_default).collect()));
            ControlFlow::Continue(())
        });
        asked.await.map(|_| rows)
    }
}

fn values(body: &DataRowBody) -> io::Result<Row> {
    let text = |range| String::from_utf8_lossy(body.buffer().get(range).unwrap_or_default()).into_owned();
    body.ranges().map(|range: Option<std::ops::Range<usize>>| Ok(range.map(text))).collect()
}
