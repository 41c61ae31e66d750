//! HTTP to servers that may be hostile: every reply is capped in size and time, and every hop is checked.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, LOCATION, RETRY_AFTER};
use reqwest::{Method, Response, StatusCode};
use tokio::time::{Instant, timeout, timeout_at};
use toolcell_core::config::Size;
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, Result};
use url::{Host, Url};

/// How long a server may stay silent.
const PATIENCE: Duration = Duration::from_secs(30);
/// In bytes a second. A transfer that is slower over its whole length is given up.
const SLOWEST: u64 = 8 << 10;
const MAX_REDIRECTS: usize = 5;
const MAX_RETRIES: u32 = 2;
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// Hears what is being downloaded, how many bytes of it have come, and how many there are.
pub type Progress = Arc<dyn Fn(&str, u64, u64) + Send + Sync>;

/// The way to registries and marketplaces. It makes no connection until it is used.
pub struct Transport {
    pub(crate) plain_http: bool,
    pub(crate) progress: Option<Progress>,
    patience: Duration,
    /// By whether they are for loopback, and for TLS.
    clients: Mutex<HashMap<(bool, bool), reqwest::Client>>,
}

#[derive(Clone)]
pub(crate) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: HeaderMap::new(), body: None }
    }

    pub fn header(mut self, name: HeaderName, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }
}

impl Transport {
    /// `plain_http` allows HTTP beyond loopback.
    pub fn new(plain_http: bool, progress: Option<Progress>) -> Self {
        Self { plain_http, progress, patience: PATIENCE, clients: Mutex::default() }
    }

    /// Sends a request on behalf of `home`, which the user named. Credentials go no further than the first origin.
    pub(crate) async fn send(&self, home: &Url, mut request: Request) -> Result<Response> {
        let mut from = home.clone();
        for _ in 0..=MAX_REDIRECTS {
            check_hop(&from, &request.url, self.plain_http)?;
            let response = self.retried(&request).await?;
            let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
            let next = location.and_then(|location| request.url.join(location).ok());
            let Some(next) = next.filter(|_| response.status().is_redirection()) else { return Ok(response) };
            if next.origin() != request.url.origin() {
                // A body may be a login.
                if request.method == Method::POST && request.body.is_some() {
                    return Err(faulty(&request.url, "it passes a login on to another server"));
                }
                request.headers.remove(AUTHORIZATION);
            }
            from = std::mem::replace(&mut request.url, next);
        }
        Err(faulty(home, format_args!("it redirects more than {MAX_REDIRECTS} times")))
    }

    async fn retried(&self, request: &Request) -> Result<Response> {
        let mut retries = 0;
        loop {
            let response = self.once(request.clone()).await?;
            let is_busy = matches!(response.status().as_u16(), 429 | 502..=504);
            if !is_busy || retries == MAX_RETRIES {
                return Ok(response);
            }
            let asked = response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
            let pause = asked.map_or(Duration::from_millis(250 << retries), Duration::from_secs);
            tokio::time::sleep(pause.min(MAX_PAUSE)).await;
            retries += 1;
        }
    }

    async fn once(&self, Request { method, url, headers, body }: Request) -> Result<Response> {
        let allowed = self.allowance(body.as_ref().map_or(0, Bytes::len));
        let mut request = self.client(&url)?.request(method.clone(), url.clone()).headers(headers);
        if method != Method::GET && method != Method::HEAD {
            let body = body.unwrap_or_default();
            request = request.header(reqwest::header::CONTENT_LENGTH, body.len()).body(body);
        }
        let sent = timeout(allowed, request.send()).await.map_err(|_| faulty(&url, "it does not answer"))?;
        sent.map_err(|cause| broken(&url, cause))
    }

    fn allowance(&self, bytes: usize) -> Duration {
        self.patience + Duration::from_millis(bytes as u64 * 1000 / SLOWEST)
    }

    /// The whole body, which is `what`, if it has at most `cap` bytes.
    pub(crate) async fn body(&self, response: Response, what: &str, cap: u64) -> Result<Vec<u8>> {
        self.watched_body(response, what, cap, |_| {}).await
    }

    /// [`body`](Self::body), telling `watch` how much has come.
    pub(crate) async fn watched_body(
        &self,
        mut response: Response,
        what: &str,
        cap: u64,
        watch: impl Fn(u64),
    ) -> Result<Vec<u8>> {
        let (url, began, mut bytes) = (response.url().clone(), Instant::now(), vec![]);
        let too_large = || too_large(what, cap).at(origin(&url));
        if response.content_length().is_some_and(|length| length > cap) {
            return Err(too_large());
        }
        loop {
            watch(bytes.len() as u64);
            let deadline = (began + self.allowance(bytes.len())).min(Instant::now() + self.patience);
            let piece = timeout_at(deadline, response.chunk()).await;
            let piece = piece.map_err(|_| faulty(&url, format_args!("{what} has stalled")))?;
            match piece.map_err(|cause| broken(&url, cause))? {
                None => return Ok(bytes),
                Some(piece) if (bytes.len() + piece.len()) as u64 > cap => return Err(too_large()),
                Some(piece) => bytes.extend(piece),
            }
        }
    }

    fn client(&self, url: &Url) -> Result<reqwest::Client> {
        let (is_local, is_tls) = (is_loopback(url), url.scheme() == "https");
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&(is_local, is_tls)) {
            return Ok(client.clone());
        }
        // This fails only if the program has chosen its own provider, which will do.
        #[allow(deprecated, reason = "ring is the provider that this workspace uses for TLS")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("toolcell/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(self.patience);
        if is_local {
            builder = if is_tls { builder } else { builder.tls_certs_only([]) }.no_proxy();
        }
        let client = builder.build().map_err(|cause| broken(url, cause))?;
        clients.insert((is_local, is_tls), client.clone());
        Ok(client)
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.') == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

/// Whether the server at `from` may send us on to `to`.
fn check_hop(from: &Url, to: &Url, plain_http: bool) -> Result<()> {
    let refuse = |why: &str| Err(faulty(from, format_args!("it points to {}, {why}", origin(to))));
    match to.scheme() {
        _ if to.authority().contains('@') => refuse("with a login in the address"),
        _ if is_loopback(to) && !is_loopback(from) => refuse("which is this machine"),
        "https" => Ok(()),
        "http" if from.scheme() == "https" => refuse("which is plain HTTP"),
        "http" if plain_http || is_loopback(to) => Ok(()),
        "http" => Err(Error::config(format!("{} is plain HTTP, and not on this machine", origin(to)))
            .hint("use HTTPS, or accept that others can read and change the traffic with `--plain-http`")),
        _ => refuse("which is not HTTP"),
    }
}

/// All of a URL that messages give, since the rest may hold a token.
pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

pub(crate) fn too_large(what: &str, cap: u64) -> Error {
    Error::new(Code::Limit, format!("{what} is larger than {}", Size(cap))).hint("tell whoever publishes it")
}

pub(crate) fn faulty(url: &Url, cause: impl std::fmt::Display) -> Error {
    Error::new(Code::Registry, format!("cannot use {}: {cause}", origin(url)))
        .hint("check the address and the network, and try again")
}

pub(crate) fn refused(url: &Url, status: StatusCode, detail: &str) -> Error {
    faulty(url, format_args!("it answers {status}{detail}"))
}

fn broken(url: &Url, error: reqwest::Error) -> Error {
    let error = error.without_url();
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    let cause = root.map_or_else(|| error.to_string(), ToString::to_string);
    let failure = faulty(url, clip(&cause, 300));
    match cause.to_lowercase() {
        cause if cause.contains("certificate") => {
            failure.hint("check the server's certificate and the system's CA certificates; SSL_CERT_FILE names others")
        }
        cause if cause.contains("corrupt message") => failure.hint("if the server has no TLS, pass `--plain-http`"),
        _ => failure,
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[test]
    fn no_hop_drops_to_plain_http_or_turns_to_this_machine() {
        for (from, to, plain_http, is_allowed) in [
            ("https://a.example", "https://cdn.example/x", false, true),
            ("https://a.example", "http://a.example/x", true, false),
            ("https://a.example", "https://127.0.0.1/x", false, false),
            ("https://a.example", "https://[::ffff:127.0.0.1]/x", false, false),
            ("https://a.example", "https://u:p@cdn.example/x", false, false),
            ("https://a.example", "file:///x", false, false),
            ("http://a.example", "http://a.example", false, false),
            ("http://a.example", "http://a.example", true, true),
            ("http://localhost:1", "http://127.0.0.1:2", false, true),
            ("http://localhost:1", "http://localhost.example", false, false),
        ] {
            let verdict = check_hop(&from.parse().unwrap(), &to.parse().unwrap(), plain_http);
            assert_eq!(verdict.is_ok(), is_allowed, "{from} to {to}");
        }
    }

    /// Why a download fails from a server that sends `head`, and then `piece` every 20 ms.
    async fn failure(head: &'static str, piece: &'static str) -> String {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url: Url = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
        tokio::spawn(async move {
            let mut stream = listener.accept().await.unwrap().0;
            let _ = (stream.read(&mut [0; 1000]).await, stream.write_all(head.as_bytes()).await);
            while stream.write_all(piece.as_bytes()).await.is_ok() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        });
        let transport = Transport { patience: Duration::from_secs(2), ..Transport::new(false, None) };
        let response = transport.send(&url, Request::new(Method::GET, url.clone())).await;
        async { transport.body(response?, "it", 1000).await }.await.unwrap_err().message
    }

    #[tokio::test]
    async fn silence_a_trickle_and_a_flood_all_end() {
        const ENDLESS: &str = "HTTP/1.1 200 OK\r\n\r\n";
        let flood = "x".repeat(2000).leak();
        let (silent, stalled, trickle, flood) =
            tokio::join!(failure("", ""), failure(ENDLESS, ""), failure(ENDLESS, "x"), failure(ENDLESS, flood));
        assert!(silent.contains("does not answer"), "{silent}");
        assert!(stalled.contains("stalled") && trickle.contains("stalled"), "{stalled}, {trickle}");
        assert!(flood.contains("larger than"), "{flood}");
    }
}
