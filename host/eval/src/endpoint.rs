//! An agent behind a URL: `toolcell serve`, or any server with an `/invocations` route.

use std::path::Path;
use std::time::Duration;

use futures::StreamExt;
use serde_json::{Value, json};
use toolcell_core::ceiling::Ceilings;
use toolcell_core::config::{Config, Size};
use toolcell_core::manifest::Capabilities;
use toolcell_core::text::{clip, one_line, toml_string};
use toolcell_core::{Code, Env, Error, Part, Result};
use toolcell_effects::http::{BodyError, Grants, Network, Refusal, SendError};
use toolcell_effects::secrets::{Scrubber, Secrets};
use toolcell_models::Message;
use url::Url;

use crate::Case;
use crate::runner::Ran;

const MAX_ANSWER: Size = Size(32 << 20);
const FIRST_LOOK: Duration = Duration::from_secs(30);
/// How often a case is offered again to a server that is too busy to start it.
const MAX_BUSY: u32 = 60;

/// A server whose agent is to be scored.
pub struct Endpoint {
    http: Grants,
    /// Where a case is posted.
    url: Url,
    token: Option<String>,
    scrubber: Scrubber,
    is_toolcell: bool,
}

struct Answer {
    status: u16,
    json: Value,
}

impl Endpoint {
    /// How long a case may take, unless the eval says otherwise.
    pub const PATIENCE: Duration = Duration::from_secs(600);

    /// Finds out what kind of server is at `address`. With no `token`, a toolcell server gets `TOOLCELL_TOKEN`.
    pub async fn connect(address: &str, token: Option<String>, env: &Env) -> Result<Self> {
        let bad = |cause: &str| Error::config(format!("the URL {cause}")).hint("write it as `https://HOST[:PORT]`");
        let given = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let given = given.ok_or_else(|| bad("is not an `http` or `https` one"))?;
        if !given.username().is_empty() || given.password().is_some() || given.fragment().is_some() {
            return Err(bad("has credentials or a `#` in it, but a token is given with `--token`"));
        }
        let path = given.path().trim_end_matches('/');
        let base = ["/invocations", "/v1/runs", "/v1"].iter().find_map(|end| path.strip_suffix(end)).unwrap_or(path);
        let at = |route: &str| {
            let mut url = given.clone();
            url.set_path(&format!("{base}{route}"));
            url
        };
        let (http, scrubber) = (grants(&given, env)?, Scrubber::new(token.as_slice()));
        let mut endpoint = Self { http, url: at("/invocations"), token, scrubber, is_toolcell: false };
        let mut answer = endpoint.look(&at("/v1/me")).await?;
        let wants_token = |answer: &Answer| answer.status == 401 && answer.json["ok"] == false;
        if let Some(token) = env.get("TOOLCELL_TOKEN").filter(|_| endpoint.token.is_none() && wants_token(&answer)) {
            endpoint.token = Some(token.trim().into());
            endpoint.scrubber = Scrubber::new(endpoint.token.as_slice());
            answer = endpoint.look(&at("/v1/me")).await?;
        }
        if wants_token(&answer) {
            return Err(Error::config("the server refuses the token, or needs one")
                .hint("set `TOOLCELL_TOKEN`, or pass `--token env:NAME`"));
        }
        if answer.json["ok"] == true && answer.json["approves_own"].is_boolean() {
            (endpoint.url, endpoint.is_toolcell) = (at("/v1/runs"), true);
        }
        Ok(endpoint)
    }

    /// Only a toolcell server is known to.
    pub fn holds_dry_runs(&self) -> bool {
        self.is_toolcell
    }

    async fn look(&self, url: &Url) -> Result<Answer> {
        tokio::time::timeout(FIRST_LOOK, self.send("GET", url, String::new())).await.map_err(|_| {
            Error::new(Code::Timeout, "the server does not answer").hint("check the URL, and that the server runs")
        })?
    }

    pub(crate) async fn run(&self, case: &Case, agent: Option<&str>, dry_run: bool, yes: bool) -> Result<Ran> {
        let mut messages: Vec<_> = case.task.history.iter().filter_map(plain).collect();
        let body = if self.is_toolcell {
            json!({"prompt": case.input, "history": messages, "agent": agent, "dry_run": dry_run, "yes": yes})
        } else {
            messages.push(json!({"role": "user", "content": case.input}));
            // Servers differ on which of the two they read.
            json!({"messages": messages, "input": messages})
        };
        let mut tries = 0..MAX_BUSY;
        loop {
            let Answer { status, json } = self.send("POST", &self.url, body.to_string()).await?;
            let is_busy = status == 429 || (status == 503 && self.is_toolcell);
            match status {
                _ if self.is_toolcell && json["run_id"].is_string() => return Ok(Ran::of_report(&json)),
                _ if is_busy && tries.next().is_some() => tokio::time::sleep(Duration::from_secs(1)).await,
                200..300 if !self.is_toolcell => return foreign(&json),
                _ => {
                    let said = json["error"]["message"].as_str().or(json["detail"].as_str()).unwrap_or_default();
                    return Err(failed(format!("the server answered with status {status} {}", clip(said, 500))));
                }
            }
        }
    }

    async fn send(&self, method: &str, url: &Url, body: String) -> Result<Answer> {
        Ceilings::current()?.check_destination("an eval", method, url)?;
        let request =
            http::Request::builder().method(method).uri(url.as_str()).header("content-type", "application/json");
        let request = self
            .token
            .iter()
            .fold(request, |request, token| request.header("authorization", format!("Bearer {token}")));
        let request = request.body(body.into()).map_err(|_| Error::config("the token cannot go into a header"))?;
        let sent = async { self.http.send(self.http.prepare(request, false).map_err(SendError::Refused)?, None).await };
        let mut response = sent.await.map_err(|failure| match failure {
            SendError::Refused(Refusal::Fatal(error)) => error,
            SendError::Refused(Refusal::Denied(denial)) => Error::new(Code::Denied, denial.reason),
            SendError::Refused(Refusal::Malformed(cause)) | SendError::NotSent(cause) | SendError::Lost(cause) => {
                failed(cause)
            }
        })?;
        let mut bytes = vec![];
        while let Some(piece) = response.body.next().await {
            match piece {
                Ok(piece) if (bytes.len() + piece.len()) as u64 <= MAX_ANSWER.0 => bytes.extend(piece),
                Err(BodyError::Broken(cause)) => return Err(failed(cause)),
                _ => return Err(Error::new(Code::Limit, format!("the server's answer is larger than {MAX_ANSWER}"))),
            }
        }
        Ok(Answer {
            status: response.status,
            json: serde_json::from_slice(&self.scrubber.bytes(&bytes)).unwrap_or_default(),
        })
    }
}

/// The one server that the user named, wherever it is, by the route that a tool's requests take.
fn grants(url: &Url, env: &Env) -> Result<Grants> {
    let rule = toml_string(&format!("GET,POST {}/**", url.origin().ascii_serialization()));
    let host = toml_string(url.host_str().unwrap_or_default());
    let config =
        Config::parse(&format!("tools.url = {{ source = '-', http = [{rule}], private_hosts = [{host}] }}"), "--url")?;
    let secrets = Secrets::new(Env::default(), Path::new(""), Path::new(""));
    Grants::new(&config.tools["url"], &Capabilities::everything(), secrets, Network::new(env))
}

fn failed(cause: String) -> Error {
    Error::new(Code::Model, one_line(cause.trim())).hint("check the URL, and that the server runs")
}

fn plain(message: &Message) -> Option<Value> {
    match message {
        Message::User { content } if let [Part::Text { text }] = &content[..] => {
            Some(json!({"role": "user", "content": text}))
        }
        Message::Assistant(turn) => Some(json!({"role": "assistant", "content": turn.text()})),
        _ => None,
    }
}

/// Reads an answer in the shape of the Responses API, of Chat Completions, or of a list of `messages`.
fn foreign(answer: &Value) -> Result<Ran> {
    let listed = [&answer["output"], &answer["messages"]].into_iter().find_map(Value::as_array).into_iter().flatten();
    let items: Vec<_> = listed.chain(answer["choices"][0].get("message")).collect();
    let last = items.iter().rev().find(|item| item["role"] == "assistant" || item["type"] == "message");
    let text = last.and_then(|message| match &message["content"] {
        Value::Array(parts) => Some(parts.iter().filter_map(|part| part["text"].as_str()).collect()),
        text => text.as_str().map(String::from),
    });
    let output = text.or_else(|| Some(answer["output"].as_str().or(answer["output_text"].as_str())?.into()));
    let output = output.filter(|_| answer["error"].is_null());
    let output =
        output.ok_or_else(|| failed(format!("the server gave no answer: {}", clip(&answer.to_string(), 200))))?;
    let functions = items.iter().flat_map(|item| {
        let nested = item["tool_calls"].as_array().into_iter().flatten().map(|call| &call["function"]);
        nested.chain((item["type"] == "function_call").then_some(*item))
    });
    let calls = functions.filter_map(|function| {
        let arguments = function["arguments"].as_str().and_then(|text| text.parse().ok());
        Some((function["name"].as_str()?.into(), arguments.unwrap_or_default()))
    });
    Ok(Ran { output: Ok(output), calls: calls.collect(), run_id: None, cost_usd: None })
}
