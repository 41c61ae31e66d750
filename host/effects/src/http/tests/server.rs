//! An HTTP/1.1 server on loopback that records requests as they were written.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use parking_lot::Mutex;

pub struct Server {
    pub port: u16,
    pub url: String,
    seen: Arc<Mutex<Vec<String>>>,
    connections: Arc<AtomicUsize>,
}

impl Server {
    /// `reply` gets each request, its number on its connection from 0, and the socket.
    pub fn start(reply: impl Fn(&str, usize, &TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let server =
            Self { port, url: format!("http://127.0.0.1:{port}"), seen: Arc::default(), connections: Arc::default() };
        let (seen, connections, reply) = (server.seen.clone(), server.connections.clone(), Arc::new(reply));
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                let (seen, reply) = (seen.clone(), reply.clone());
                thread::spawn(move || {
                    let mut reader = BufReader::new(&socket);
                    for (number, request) in std::iter::from_fn(|| read_request(&mut reader)).enumerate() {
                        seen.lock().push(request.clone());
                        reply(&request, number, &socket);
                    }
                });
            }
        });
        server
    }

    /// Answers each request with its own text.
    pub fn echo() -> Self {
        Self::start(|request, _, socket| respond(socket, "200 OK", request))
    }

    pub fn seen(&self) -> Vec<String> {
        self.seen.lock().clone()
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

fn read_request(reader: &mut BufReader<&TcpStream>) -> Option<String> {
    let mut text = String::new();
    while !text.ends_with("\r\n\r\n") {
        reader.read_line(&mut text).ok().filter(|length| *length > 0)?;
    }
    let length = text.lines().find_map(|line| line.strip_prefix("content-length: ")).map_or(0, |n| n.parse().unwrap());
    reader.take(length).read_to_string(&mut text).ok()?;
    Some(text)
}

pub fn write(mut socket: &TcpStream, text: &str) {
    let _ = socket.write_all(text.as_bytes());
}

/// `head` is the status, and then any header lines.
pub fn respond(socket: &TcpStream, head: &str, body: &str) {
    write(socket, &format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()));
}

pub fn hang_up(socket: &TcpStream) {
    let _ = socket.shutdown(Shutdown::Both);
}
