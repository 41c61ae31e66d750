//! One JSON-RPC request and its answer, which comes as JSON or at the end of an event stream.

use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use serde_json::{Value, json};
use sse_stream::SseStream;
use toolcell_core::config::Size;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Code, Error, Identity, Level, Notice, Result};
use toolcell_effects::http::{BodyError, Grants, Outgoing, Refusal, Response, SendError};

use super::{Client, STATELESS};

/// Of what a server says about a failure, or while it works.
const MAX_MESSAGE: usize = 2 << 10;
const MAX_REFUSAL: u64 = 64 << 10;
/// Each request that a server makes of us costs one of ours.
const MAX_SERVER_REQUESTS: u32 = 100;

/// Why a request has no result.
#[derive(Debug)]
pub enum Failure {
    /// Nothing reached the server.
    NotSent(Error),
    /// The server turned it away without acting on it.
    Refused {
        /// Of the HTTP response.
        status: u16,
        /// The cause and the fix.
        error: Error,
    },
    /// The server took it, and answered with an error or with something that cannot be used.
    Failed(Error),
    /// It left, and no answer came, for this reason.
    Lost(String),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NotSent(error) | Failure::Refused { error, .. } | Failure::Failed(error) => error,
            Failure::Lost(cause) => unavailable(cause),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Session {
    /// Not known until the handshake has ended.
    pub version: Option<&'static str>,
    pub id: Option<String>,
}

pub(super) struct Link<'a> {
    pub client: &'a Client,
    pub http: &'a Grants,
    /// For `caller:token`. It is not kept with the session.
    pub identity: Option<&'a Arc<Identity>>,
    pub session: Session,
}

pub(super) fn about_us() -> Value {
    json!({"name": "toolcell", "version": env!("CARGO_PKG_VERSION")})
}

/// A result, and the session that the server named with it.
type Answer = Result<(Value, Option<String>), Failure>;

impl Link<'_> {
    pub fn is_stateless(&self) -> bool {
        self.session.version == Some(STATELESS)
    }

    /// For a request that changes nothing. What is read comes out of `room`.
    pub async fn ask(&self, method: &str, parameters: Value, room: &mut u64) -> Result<Value, Failure> {
        self.ask_with_session(method, parameters, room).await.map(|(result, _)| result)
    }

    pub async fn ask_with_session(&self, method: &str, parameters: Value, room: &mut u64) -> Answer {
        let id = self.client.next_id();
        let mut request = self.request(id, method, parameters, vec![]).map_err(Failure::NotSent)?;
        // It may take a pooled connection.
        request.is_write = false;
        self.exchange(id, request, None, room, &|_| {}).await
    }

    pub fn request(
        &self,
        id: u64,
        method: &str,
        mut parameters: Value,
        mut headers: Vec<(String, String)>,
    ) -> Result<Outgoing> {
        if self.is_stateless() {
            let meta = &mut parameters["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
            meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
            meta["io.modelcontextprotocol/clientInfo"] = about_us();
            headers.push(("mcp-method".into(), method.into()));
        }
        let message = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": parameters});
        self.outgoing("POST", message.to_string(), headers)
    }

    fn outgoing(&self, method: &str, body: String, headers: Vec<(String, String)>) -> Result<Outgoing> {
        let usual = [
            ("content-type", Some("application/json")),
            ("accept", Some("application/json, text/event-stream")),
            ("mcp-protocol-version", self.session.version),
            ("mcp-session-id", self.session.id.as_deref()),
        ];
        let usual = usual.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let request = http::Request::builder().method(method).uri(self.client.url.as_str());
        let request = (usual.chain(headers.iter().map(|(name, value)| (name.as_str(), value.as_str()))))
            .fold(request, |request, (name, value)| request.header(name, value));
        let request = request.body(body.into()).map_err(|cause| Refusal::Malformed(cause.to_string()));
        request.and_then(|request| self.http.prepare_for(request, false, self.identity)).map_err(refused)
    }

    /// Sends a message that gets no answer. If it is lost, the next request finds out.
    pub async fn tell(&self, message: &Value) {
        self.send_and_forget("POST", message.to_string()).await;
    }

    pub async fn end(&self) {
        self.send_and_forget("DELETE", String::new()).await;
    }

    async fn send_and_forget(&self, method: &str, body: String) {
        if let Ok(mut request) = self.outgoing(method, body, vec![]) {
            request.is_write = false;
            let _ = self.http.send(request, None).await;
        }
    }

    pub async fn exchange(
        &self,
        id: u64,
        request: Outgoing,
        key: Option<&str>,
        room: &mut u64,
        hear: &(dyn Fn(Notice) + Sync),
    ) -> Answer {
        let response = self.http.send(request, key).await.map_err(|failure| match failure {
            SendError::Refused(refusal) => Failure::NotSent(refused(refusal)),
            SendError::NotSent(cause) => Failure::NotSent(unavailable(cause)),
            SendError::Lost(cause) => Failure::Lost(cause),
        })?;
        let header = |name| response.headers.get(name).and_then(|value| value.to_str().ok());
        let session = header("mcp-session-id").map(String::from);
        let is_stream =
            header("content-type").is_some_and(|it| it.to_ascii_lowercase().starts_with("text/event-stream"));
        let status = response.status;
        // A 302 or 303 may come after the work is done.
        if matches!(status, 301 | 307 | 308 | 400..500) {
            return Err(Failure::Refused { status, error: turned_away(response).await });
        }
        let (cap, mut passed) = (*room, false);
        let body = capped(response, room, &mut passed);
        let message = if is_stream { self.follow(id, body, hear).await } else { whole(body).await };
        let message = message.map_err(|cause| match passed {
            true => Failure::Failed(
                Error::new(Code::Limit, format!("the server's answer is larger than {}", Size(cap)))
                    .hint("ask for less, or raise `output` in its section"),
            ),
            false if status >= 300 => Failure::Lost(format!("the server answered with status {status}")),
            false => Failure::Lost(cause),
        })?;
        match message {
            Value::Object(mut fields) if is_answer(&message, id) => {
                match fields.remove("error").filter(|it| !it.is_null()) {
                    Some(error) => Err(Failure::Failed(rejection(&error))),
                    None => Ok((fields.remove("result").unwrap_or_default(), session)),
                }
            }
            _ => Err(Failure::Lost(format!("the server's response, with status {status}, is no answer to it"))),
        }
    }

    /// Reads events up to the answer. A stream that breaks is not resumed.
    async fn follow(
        &self,
        id: u64,
        body: impl Stream<Item = std::io::Result<Bytes>>,
        hear: &(dyn Fn(Notice) + Sync),
    ) -> Result<Value, String> {
        let (mut events, mut requests) = (std::pin::pin!(SseStream::from_bytes_stream(body)), 0..MAX_SERVER_REQUESTS);
        while let Some(event) = events.next().await.map(|event| event.map_err(|cause| cause.to_string())).transpose()? {
            let Some(message) = event.data.and_then(|data| serde_json::from_str::<Value>(&data).ok()) else { continue };
            match (message["method"].as_str(), message.get("id")) {
                _ if is_answer(&message, id) => return Ok(message),
                (Some(method), None) => notice(method, &message["params"]).into_iter().for_each(hear),
                (Some(method), Some(id)) if requests.next().is_some() => {
                    let mut reply = json!({"jsonrpc": "2.0", "id": id});
                    match method {
                        "ping" => reply["result"] = json!({}),
                        _ => reply["error"] = json!({"code": -32601, "message": "toolcell does not offer this"}),
                    }
                    self.tell(&reply).await;
                }
                _ => {}
            }
        }
        Err("the server ended its response before it had answered".into())
    }
}

fn is_answer(message: &Value, id: u64) -> bool {
    message["id"] == id && (message.get("result").is_some() || message.get("error").is_some())
}

fn capped(response: Response, room: &mut u64, passed: &mut bool) -> impl Stream<Item = std::io::Result<Bytes>> {
    response.body.map(move |piece| {
        match piece {
            Ok(piece) if piece.len() as u64 <= *room => {
                *room -= piece.len() as u64;
                return Ok(piece);
            }
            Err(BodyError::Broken(cause)) => return Err(std::io::Error::other(cause)),
            _ => *passed = true,
        }
        Err(std::io::ErrorKind::FileTooLarge.into())
    })
}

async fn whole(body: impl Stream<Item = std::io::Result<Bytes>>) -> Result<Value, String> {
    let bytes = body.map_ok(Vec::from).try_concat().await.map_err(|cause| cause.to_string())?;
    serde_json::from_slice(&bytes).map_err(|_| "the server's response is not JSON".into())
}

fn notice(method: &str, parameters: &Value) -> Option<Notice> {
    match method {
        "notifications/progress" => Some(Notice::Progress {
            done: parameters["progress"].as_f64()?,
            total: parameters["total"].as_f64(),
            message: parameters["message"].as_str().map(|text| clip(text, MAX_MESSAGE).into()),
        }),
        "notifications/message" => {
            let level = match parameters["level"].as_str()? {
                "debug" => Level::Debug,
                "info" | "notice" => Level::Info,
                "warning" => Level::Warn,
                _ => Level::Error,
            };
            let data = &parameters["data"];
            let text = data.as_str().map_or_else(|| data.to_string(), String::from);
            Some(Notice::Log { level, message: clip(&text, MAX_MESSAGE).into() })
        }
        _ => None,
    }
}

fn rejection(error: &Value) -> Error {
    let code = if error["code"] == -32602 { Code::InvalidArguments } else { Code::ToolError };
    Error::new(code, format!("the server says: {}", clip(error["message"].as_str().unwrap_or("error"), MAX_MESSAGE)))
}

async fn turned_away(response: Response) -> Error {
    let status = response.status;
    let place = response.headers.get("location").and_then(|place| place.to_str().ok());
    let hint = match (status, place) {
        (300..=399, Some(place)) => {
            format!("redirects are not followed; if you trust `{}`, make it the `source`", one_line(&clip(place, 300)))
        }
        (401 | 403, _) => "bind a token that it accepts in the section's `secrets`".into(),
        (408 | 429, _) => "try again later".into(),
        _ => "check that `source` is the server's Streamable HTTP endpoint, which often ends in `/mcp`".into(),
    };
    let body = whole(capped(response, &mut { MAX_REFUSAL }, &mut false)).await.unwrap_or_default();
    let said = body["error"]["message"].as_str().map(|text| format!(": {}", one_line(&clip(text, MAX_MESSAGE))));
    let message = format!("the server refused the request with status {status}{}", said.unwrap_or_default());
    Error { retryable: matches!(status, 408 | 429), ..Error::new(Code::ToolError, message).hint(hint) }
}

fn unavailable(cause: String) -> Error {
    Error { retryable: true, ..Error::new(Code::ToolError, cause).hint("check that the server runs, at the `source`") }
}

fn refused(refusal: Refusal) -> Error {
    match refusal {
        Refusal::Fatal(error) => error,
        Refusal::Malformed(cause) => Error::new(Code::InvalidArguments, format!("the request cannot be sent: {cause}")),
        Refusal::Denied(denial) => Error {
            hint: denial.allow.map(|line| format!("to allow it, add `{line}` to its section")),
            ..Error::new(Code::Denied, format!("the server may not be reached: {}", denial.reason))
        },
    }
}
