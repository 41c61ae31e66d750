//! A client of A2A 1.0, in its JSON-RPC binding. Every request passes the HTTP rules that a tool's would.

mod task;

use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use serde_json::{Value, json};
use toolcell_core::config::Size;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Code, Error, Identity, Part};
use toolcell_effects::http::{Grants, Refusal, SendError};
use url::Url;

pub use self::task::{Standing, State};

/// A card, or a task with its answer.
const MAX_RESPONSE: Size = Size(16 << 20);
/// Of what an agent says about a failure.
const MAX_MESSAGE: usize = 2 << 10;

/// Why a request has no result.
#[derive(Debug)]
pub struct Failure {
    /// The cause and the fix.
    pub error: Error,
    /// The agent may have acted on the request all the same.
    pub in_doubt: bool,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// An agent whose card has been read.
pub struct Client {
    http: Grants,
    /// Whose token `caller:token` is.
    caller: Option<Arc<Identity>>,
    endpoint: Url,
    tenant: Value,
}

impl Client {
    /// Reads the card. An endpoint on another origin is refused, so the card cannot send a token elsewhere.
    pub async fn connect(http: Grants, card: &Url, caller: Option<Arc<Identity>>) -> Result<Self, Error> {
        let read = exchange(&http, caller.as_ref(), card, None, false).await?;
        let mut interfaces = read["supportedInterfaces"].as_array().into_iter().flatten();
        let interface = interfaces.find(|it| {
            it["protocolBinding"] == "JSONRPC" && it["protocolVersion"].as_str().is_some_and(|it| it.starts_with('1'))
        });
        let endpoint = interface.and_then(|interface| card.join(interface["url"].as_str()?).ok()).ok_or_else(|| {
            Error::new(Code::ToolError, "its card offers no A2A 1.0 over JSON-RPC").hint("check `a2a.url`")
        })?;
        if endpoint.origin() != card.origin() {
            let origin = clip(&endpoint.origin().ascii_serialization(), 200).into_owned();
            return Err(Error::new(Code::Denied, format!("its card points to another origin, `{origin}`"))
                .hint("if you trust that one, make it the `a2a.url`"));
        }
        Ok(Self { http, caller, endpoint, tenant: interface.map(|it| it["tenant"].clone()).unwrap_or_default() })
    }

    /// Starts a task, and asks for its id at once. The request leaves one time at most.
    pub async fn send(&self, message_id: &str, prompt: &[Part]) -> Result<Standing, Failure> {
        let message = json!({"messageId": message_id, "role": "ROLE_USER", "parts": prompt.iter().map(task::part).collect::<Vec<_>>()});
        let params = json!({"message": message, "configuration": {"returnImmediately": true, "historyLength": 0}});
        let result = self.request("SendMessage", params, true).await?;
        match result.get("message").filter(|message| message.is_object()) {
            Some(message) => Ok(Standing::of_message(message)),
            None => Standing::of_task(&result["task"]).ok_or_else(|| lost("its answer is no task".into())),
        }
    }

    /// Where a task stands.
    pub async fn get(&self, task: &str) -> Result<Standing, Error> {
        let result = self.request("GetTask", json!({"id": task, "historyLength": 1}), false).await?;
        Standing::of_task(&result).ok_or_else(|| lost("its answer is no task".into()).error)
    }

    /// Asks for a task to be stopped.
    pub async fn cancel(&self, task: &str) -> Result<(), Error> {
        Ok(self.request("CancelTask", json!({ "id": task }), false).await.map(drop)?)
    }

    async fn request(&self, method: &str, mut params: Value, is_write: bool) -> Result<Value, Failure> {
        if self.tenant.is_string() {
            params["tenant"] = self.tenant.clone();
        }
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let mut answer = exchange(&self.http, self.caller.as_ref(), &self.endpoint, Some(body), is_write).await?;
        let Some(error) = answer.get("error").filter(|error| !error.is_null()) else {
            return answer.get_mut("result").map(Value::take).ok_or_else(|| lost("its answer has no result".into()));
        };
        let said = one_line(&clip(error["message"].as_str().unwrap_or("an error"), MAX_MESSAGE)).into_owned();
        // Any other code turns a request away, but an internal error can come after the work has begun.
        Err(Failure {
            error: Error::new(Code::ToolError, format!("it says: {said}")),
            in_doubt: error["code"] == -32603,
        })
    }
}

async fn exchange(
    http: &Grants,
    caller: Option<&Arc<Identity>>,
    url: &Url,
    body: Option<Value>,
    is_write: bool,
) -> Result<Value, Failure> {
    let request =
        http::Request::builder().uri(url.as_str()).header("a2a-version", "1.0").header("accept", "application/json");
    let request = match body {
        Some(body) => request.method("POST").header("content-type", "application/json").body(body.to_string().into()),
        None => request.body(Bytes::new()),
    };
    let request = request.map_err(|cause| Refusal::Malformed(cause.to_string()));
    let mut request = request.and_then(|request| http.prepare_for(request, false, caller)).map_err(refused)?;
    // The others may take a pooled connection, and be sent again if it has gone stale.
    request.is_write = is_write;
    let mut response = http.send(request, None).await.map_err(|failure| match failure {
        SendError::Refused(refusal) => refused(refusal),
        SendError::NotSent(cause) => Failure { in_doubt: false, ..lost(cause) },
        SendError::Lost(cause) => lost(cause),
    })?;
    let status = response.status;
    if status >= 300 {
        let hint = match status {
            401 | 403 => "give it a token that it accepts in `a2a.token`",
            ..=399 => "redirects are not followed; make the final address the `a2a.url`",
            _ => "check that it runs, at the `a2a.url`",
        };
        let error = Error::new(Code::ToolError, format!("it answered with status {status}")).hint(hint);
        let in_doubt = !matches!(status, 301 | 307 | 308 | 400..500);
        return Err(Failure { error: Error { retryable: in_doubt || status == 429, ..error }, in_doubt });
    }
    let mut bytes = Vec::new();
    while let Some(piece) = response.body.next().await {
        bytes.extend(piece.map_err(|_| lost("its answer broke off".into()))?);
        if bytes.len() as u64 > MAX_RESPONSE.0 {
            let error =
                Error::new(Code::Limit, format!("its answer is larger than {MAX_RESPONSE}")).hint("ask for less");
            return Err(Failure { error, in_doubt: true });
        }
    }
    serde_json::from_slice(&bytes).map_err(|_| lost("its answer is not JSON".into()))
}

fn lost(cause: String) -> Failure {
    let error = Error::new(Code::ToolError, cause).hint("check that it runs, at the `a2a.url`");
    Failure { error: Error { retryable: true, ..error }, in_doubt: true }
}

fn refused(refusal: Refusal) -> Failure {
    let error = match refusal {
        Refusal::Fatal(error) => error,
        Refusal::Malformed(cause) => Error::new(Code::ToolError, format!("the request cannot be sent: {cause}")),
        Refusal::Denied(denial) => Error::new(Code::Denied, format!("it may not be reached: {}", denial.reason)),
    };
    Failure { error, in_doubt: false }
}
