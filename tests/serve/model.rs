//! Models on loopback that speak OpenAI chat.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

pub use crate::agent::agent;
use crate::agent::{calls, says};
use crate::support::server::Server;

fn chunk(delta: Value, finish: Option<&str>) -> String {
    let usage = finish.map(|_| json!({"prompt_tokens": 10, "completion_tokens": 5}));
    let end = if finish.is_some() { "data: [DONE]\n\n" } else { "" };
    format!(
        "data: {}\n\n{end}",
        json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], "usage": usage})
    )
}

/// Makes the call that a prompt such as `fs_read {"path": "a"}` spells, then says its result. Any other prompt it repeats.
pub fn obedient() -> Server {
    Server::start(|request| {
        let body: Value = request.body.parse().unwrap();
        let last = body["messages"].as_array().unwrap().last().unwrap();
        let text = last["content"].as_str().or(last["content"][0]["text"].as_str()).unwrap_or_default();
        match text.split_once(" {").filter(|_| last["role"] == "user") {
            Some((name, rest)) => calls(&[("a", name, format!("{{{rest}").parse().unwrap())]),
            None => says(&format!("said {text}")),
        }
    })
}

/// A model whose every word comes from the test, so that no test has to sleep.
pub struct Puppet {
    pub url: String,
    replies: Receiver<Reply>,
}

pub struct Reply(TcpStream);

impl Puppet {
    pub fn start() -> Self {
        let (listener, (sender, replies)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let head: Vec<_> =
                    (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let _ = reader.read_exact(&mut vec![0; length.unwrap_or(0)]);
                let _ = stream
                    .write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n");
                let _ = sender.send(Reply(stream));
            }
        });
        Self { url, replies }
    }

    /// Waits for the next request.
    pub fn asked(&self) -> Reply {
        self.replies.recv_timeout(Duration::from_secs(120)).unwrap()
    }
}

impl Reply {
    pub fn say(&mut self, text: &str) {
        self.0.write_all(chunk(json!({ "content": text }), None).as_bytes()).unwrap();
    }

    pub fn end(mut self, text: &str) {
        self.0.write_all(chunk(json!({ "content": text }), Some("stop")).as_bytes()).unwrap();
    }
}
