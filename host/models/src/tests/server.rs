//! A loopback server that plays its answers in order, then repeats the last.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::{provider_section, providers};
use crate::{Api, Client, Failure, Message, Reply, Request};

#[derive(Clone)]
pub struct Answer {
    status: u16,
    headers: String,
    body: String,
    /// The body never ends.
    hangs: bool,
}

/// The connection is closed instead.
pub fn closed() -> Answer {
    status(0, "")
}

pub fn ok(body: impl ToString) -> Answer {
    status(200, body)
}

pub fn status(status: u16, body: impl ToString) -> Answer {
    Answer { status, headers: String::new(), body: body.to_string(), hangs: false }
}

impl Answer {
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn hang(self) -> Self {
        Self { hangs: true, ..self }
    }
}

#[derive(Clone)]
pub struct Seen {
    /// The request line and the headers.
    pub head: String,
    pub body: Vec<u8>,
    pub connection: usize,
}

impl Seen {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    pub async fn start(answers: impl Into<Vec<Answer>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (answers, seen) = (answers.into(), server.seen.clone());
        tokio::spawn(async move {
            for connection in 0.. {
                tokio::spawn(serve(listener.accept().await.unwrap().0, connection, answers.clone(), seen.clone()));
            }
        });
        server
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    /// A client for `mock/m` that does not back off. `rest` continues the provider's section.
    pub fn client(&self, api: Api, rest: &str) -> Client {
        let providers = providers(&(provider_section("mock", api, &self.url) + rest), &[]);
        providers.client(Some("mock/m"), &[]).unwrap().backoff(Duration::ZERO)
    }
}

async fn serve(stream: TcpStream, connection: usize, answers: Vec<Answer>, seen: Arc<Mutex<Vec<Seen>>>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            stream.read_line(&mut head).await.ok().filter(|bytes| *bytes > 0)?;
        }
        let mut body = vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?];
        stream.read_exact(&mut body).await.ok()?;
        seen.lock().push(Seen { head, body, connection });
        let Answer { status, headers, body, hangs } = &answers[seen.lock().len().min(answers.len()) - 1];
        if *status == 0 {
            return None;
        }
        let chunk = if body.is_empty() { String::new() } else { format!("{:x}\r\n{body}\r\n", body.len()) };
        let response = format!("HTTP/1.1 {status} X\r\ntransfer-encoding: chunked\r\n{headers}\r\n{chunk}");
        stream.write_all(response.as_bytes()).await.ok()?;
        if *hangs {
            std::future::pending::<()>().await;
        }
        // As from a real server, the end of the body comes after the last event.
        for _ in 0..8 {
            tokio::task::yield_now().await;
        }
        stream.write_all(b"0\r\n\r\n").await.ok()?;
    }
}

pub async fn ask(client: &Client) -> Result<Reply, Failure> {
    client.complete(&Request::new(&[Message::user("go")]), &mut |_| {}).await
}
