//! `toolcell serve` on a free port, and a plain HTTP client for it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Deref;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::Project;

/// The token of the machine's own user.
pub const TOKEN: &str = "the-token-of-the-local-user";

/// A running server, and a client with its token. Dropping it kills the process.
pub struct Served {
    pub child: Child,
    /// What it printed as the console's link.
    pub console: String,
    client: Client,
    log: Arc<Mutex<String>>,
}

impl Served {
    pub fn start(project: &Project) -> Self {
        Self::from(project.command(&[]).env("TOOLCELL_TOKEN", TOKEN))
    }

    /// Adds `serve` and its flags to the command.
    pub fn from(command: &mut Command) -> Self {
        Self::spawn(command.args(["--json", "serve", "--listen", "127.0.0.1:0"]))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (log, stderr) = (Arc::<Mutex<String>>::default(), BufReader::new(child.stderr.take().unwrap()));
        let written = log.clone();
        std::thread::spawn(move || {
            stderr.lines().map_while(Result::ok).for_each(|line| *written.lock().unwrap() += &(line + "\n"))
        });
        let first = serde_json::Deserializer::from_reader(child.stdout.as_mut().unwrap()).into_iter::<Value>().next();
        let first = first.and_then(Result::ok).unwrap_or_default();
        let url = first["url"].as_str().unwrap_or_else(|| panic!("{first}\n{}", log.lock().unwrap())).to_owned();
        let client = Client { port: url.rsplit(':').next().unwrap().parse().unwrap(), url, token: Some(TOKEN.into()) };
        Self { child, console: first["console"].as_str().unwrap().into(), client, log }
    }

    /// Its stderr so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Sends SIGTERM.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Deref for Served {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Makes each request on a connection of its own.
#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub port: u16,
    token: Option<String>,
}

impl Client {
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self.clone() }
    }

    pub fn anonymous(&self) -> Self {
        Self { token: None, ..self.clone() }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &[], "")
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.send("POST", path, &[], &body.to_string())
    }

    pub fn delete(&self, path: &str) -> Answer {
        self.send("DELETE", path, &[], "")
    }

    /// A header that is given replaces the usual one of its name.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        self.stream(method, path, headers, body).whole()
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        // Only to end a test that is stuck.
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        stream
    }

    /// Returns once the head of the answer is there.
    pub fn stream(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Stream {
        Stream::read(self.begin(method, path, headers, body))
    }

    /// Sends a request, and reads nothing.
    pub fn begin(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> TcpStream {
        let usual = [
            ("host", Some(format!("127.0.0.1:{}", self.port))),
            ("authorization", self.token.as_ref().map(|token| format!("Bearer {token}"))),
            ("content-type", Some("application/json".into())),
            (
                "content-length",
                headers.iter().all(|(name, _)| *name != "transfer-encoding").then(|| body.len().to_string()),
            ),
            ("connection", Some("close".into())),
        ];
        let usual = usual.iter().filter(|(name, _)| !headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name)));
        let all = usual.filter_map(|(name, value)| Some((*name, value.as_deref()?))).chain(headers.iter().copied());
        let head: String = all.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = self.connect();
        stream.write_all(format!("{method} {path} HTTP/1.1\r\n{head}\r\n{body}").as_bytes()).unwrap();
        stream
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// Names are in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
    /// The body, if it is JSON.
    pub json: Value,
}

impl Answer {
    #[track_caller]
    pub fn ok(&self) -> &Value {
        assert!(self.status / 100 == 2 && self.json["ok"] == true, "{self:#?}");
        &self.json
    }

    /// Checks the status and the code, and gives the message and the hint.
    #[track_caller]
    pub fn fails(&self, status: u16, code: &str) -> String {
        let error = &self.json["error"];
        assert!(
            self.status == status && self.json["ok"] == false && error["code"] == code,
            "not {status} {code}: {self:#?}"
        );
        format!("{}\n{}", error["message"].as_str().unwrap(), error["hint"].as_str().unwrap_or_default())
    }

    /// The text at a JSON pointer.
    #[track_caller]
    pub fn at(&self, pointer: &str) -> &str {
        self.json.pointer(pointer).and_then(Value::as_str).unwrap_or_else(|| panic!("no {pointer}: {self:#?}"))
    }
}

/// A server-sent event. Data that is not JSON is a string.
#[derive(Clone, Debug, Default)]
pub struct Event {
    pub id: String,
    pub name: String,
    pub data: Value,
}

/// An answer whose body is still coming. As an iterator, it gives its server-sent events.
pub struct Stream {
    pub status: u16,
    pub headers: HashMap<String, String>,
    reader: BufReader<TcpStream>,
    unread: Vec<u8>,
}

impl Stream {
    pub fn read(stream: TcpStream) -> Self {
        let mut reader = BufReader::new(stream);
        let head: Vec<_> = (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let headers = head.iter().skip(1).filter_map(|line| line.split_once(':'));
        let headers = headers.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect();
        let status = head.first().expect("no answer").split(' ').nth(1).unwrap().parse().unwrap();
        Self { status, headers, reader, unread: vec![] }
    }

    /// Whether there was more of the body.
    fn fill(&mut self) -> bool {
        let chunked = self.headers.contains_key("transfer-encoding");
        let size = match chunked {
            true => {
                let line = (&mut self.reader).lines().map_while(Result::ok).find(|line| !line.is_empty());
                line.map_or(0, |line| u64::from_str_radix(&line, 16).unwrap())
            }
            false => self
                .headers
                .get("content-length")
                .map_or(0, |size| size.parse::<u64>().unwrap() - self.unread.len() as u64),
        };
        (&mut self.reader).take(size).read_to_end(&mut self.unread).is_ok_and(|read| read > 0)
    }

    /// The JSON of the body, or of its last event if it has become a stream.
    #[cfg(feature = "counterparts")]
    pub fn last_json(self) -> Value {
        if self.headers["content-type"] == "text/event-stream" { self.last().unwrap().data } else { self.whole().json }
    }

    pub fn whole(mut self) -> Answer {
        while self.fill() {}
        let body = String::from_utf8_lossy(&self.unread).into_owned();
        Answer { status: self.status, headers: self.headers, json: body.parse().unwrap_or_default(), body }
    }
}

impl Iterator for Stream {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        loop {
            let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") else {
                self.fill().then_some(())?;
                continue;
            };
            let block = String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap();
            let field = |name: &str| block.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
            if let Some(data) = field("data:").filter(|data| !data.is_empty()) {
                let [id, name] = ["id:", "event:"].map(|name| field(name).unwrap_or_default().into());
                return Some(Event { id, name, data: data.parse().unwrap_or_else(|_| data.into()) });
            }
        }
    }
}
