//! An HTTP server on loopback that records what it is sent.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Request {
    /// Its place among the server's requests, from 1.
    pub number: usize,
    pub method: String,
    pub path: String,
    /// Names are in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
}

#[derive(Clone)]
pub enum Response {
    Full(u16, Vec<(&'static str, String)>, String),
    /// Says nothing until the client goes away.
    Hang,
    /// Closes the connection without a word.
    Drop,
}

impl Response {
    pub fn ok(body: impl Into<String>) -> Self {
        Self::Full(200, vec![], body.into())
    }
}

pub struct Server {
    pub url: String,
    pub port: u16,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// Answers its n-th request with `reply-n`.
    pub fn counting() -> Self {
        Self::start(|request| Response::ok(format!("reply-{}", request.number)))
    }

    pub fn start(reply: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let server = Self { url: format!("http://127.0.0.1:{port}"), port, seen: Arc::default() };
        let (seen, reply) = (server.seen.clone(), Arc::new(reply));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (seen, reply) = (seen.clone(), reply.clone());
                std::thread::spawn(move || serve(stream, &seen, &*reply));
            }
        });
        server
    }

    pub fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    /// The config line that grants every request to this server.
    pub fn grant(&self) -> String {
        format!("http = ['* {}/**']\n", self.url)
    }

    pub fn seen(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }

    pub fn count(&self, method: &str) -> usize {
        self.seen().iter().filter(|request| request.method == method).count()
    }
}

fn serve(mut stream: TcpStream, seen: &Mutex<Vec<Request>>, reply: &dyn Fn(&Request) -> Response) -> io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    loop {
        let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some([method, path, _]) =
            head.first().and_then(|line| <[&str; 3]>::try_from(line.split(' ').collect::<Vec<_>>()).ok())
        else {
            return Ok(());
        };
        let headers = head[1..].iter().filter_map(|line| line.split_once(':'));
        let headers: HashMap<_, _> =
            headers.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let (method, path, body) = (method.into(), path.into(), String::from_utf8_lossy(&body).into());
        let mut all = seen.lock().unwrap();
        let request = Request { number: all.len() + 1, method, path, headers, body };
        all.push(request.clone());
        drop(all);
        match reply(&request) {
            Response::Full(status, headers, body) => {
                let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
                let response = format!("HTTP/1.1 {status} -\r\ncontent-length: {}\r\n{headers}\r\n{body}", body.len());
                stream.write_all(response.as_bytes())?;
            }
            Response::Hang => return io::copy(&mut reader, &mut io::sink()).map(drop),
            Response::Drop => return Ok(()),
        }
    }
}
