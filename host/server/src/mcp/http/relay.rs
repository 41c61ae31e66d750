//! A suspended call whose answer comes to another replica.
//!
//! The call stays where it is. Its ticket in the store makes its `requestState` work once, anywhere, and the answer
//! and then the result pass through the store too. If its replica has gone without the answer, the call is made
//! again, and the answer goes to the identical question alone.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::response::{IntoResponse, Response};
use futures::{FutureExt, stream};
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{RequestId, ServerJsonRpcMessage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolcell_core::{Answer, Approver, Call, Code, Digest, Error, Question, Result};
use toolcell_store::{Lock, Store, requests};

use super::call::QUIET;
use super::message::{self, Refusal};
use crate::events;
use crate::http::App;
use crate::mcp::exchange::{self, Client, Exchange, Step};

/// As long as a question is open.
const LIFETIME: Duration = Duration::from_secs(10 * 60);
/// How soon a suspended call hears of its answer, and that its client has left.
const CALL_POLL: Duration = Duration::from_millis(200);
/// How soon the replica with the client hears of the result.
const CLIENT_POLL: Duration = Duration::from_millis(50);

/// What it takes to make a suspended call again.
#[derive(Serialize, Deserialize)]
struct Ticket {
    key: Option<String>,
    question: Digest,
    call_id: String,
}

#[derive(Serialize, Deserialize)]
struct Reply {
    id: RequestId,
    answer: Option<Answer>,
}

/// One call, through all its rounds.
#[derive(Clone)]
pub struct Relay {
    app: App,
    store: Store,
    /// Of the caller, the tool and its arguments.
    request: Digest,
    /// From the first round.
    key: Option<String>,
    /// The answer to a question that a replica took with it.
    carried: Option<(Digest, Answer)>,
}

/// Where the call that a `requestState` names goes on.
pub enum Place {
    Here,
    /// Its replica has the answer. It goes on while the lock is held.
    There(Lock),
    /// Nowhere, but it can be made again with nothing repeated.
    Again,
}

impl Relay {
    pub fn new(app: &App, store: &Store, call: &Call, key: Option<String>) -> Self {
        Self { app: app.clone(), store: store.clone(), request: exchange::digest(call), key, carried: None }
    }

    fn name(&self, what: &str, token: &str) -> Digest {
        Digest::of_parts(&[b"mcp call", what.as_bytes(), token.as_bytes(), &self.request.0])
    }

    fn lock_name(&self, what: &str, token: &str) -> String {
        format!("mcp {}", self.name(what, token))
    }

    /// Lets any replica take the answer to a call that has been suspended here. After a failure the call is cancelled.
    pub async fn offer(&self, token: String) -> Result<()> {
        let desk = &self.app.mcp().desk;
        let Some((question, call_id)) = desk.question(&token) else { return Ok(()) };
        let offered = async {
            let lock = self.store.lock(&self.lock_name("suspended", &token)).await?;
            let ticket = Ticket { key: self.key.clone(), question, call_id };
            self.store.leave_note(self.name("ticket", &token), &ticket, LIFETIME).await.map(|()| lock)
        };
        let lock = offered.await.inspect_err(|_| drop(desk.take_suspended(&token, |_| true)))?;
        self.app.detach(self.clone().attend(token, lock));
        Ok(())
    }

    /// Waits for an answer from elsewhere, and sends back what comes of it. Boxed, since that may be another question.
    fn attend(self, token: String, lock: Lock) -> futures::future::BoxFuture<'static, ()> {
        async move {
            let (_lock, desk) = (lock, &self.app.mcp().desk);
            let Reply { id, answer } = loop {
                tokio::time::sleep(CALL_POLL).await;
                if desk.question(&token).is_none() {
                    return;
                }
                if let Ok(Some(reply)) = self.store.take_note::<Reply>(self.name("reply", &token)).await {
                    break reply;
                }
            };
            let go_on = async {
                let client = Client { is_stateless: true, can_elicit: true, progress: None, log_level: None };
                let mut exchange = Exchange::take_up(desk, client, &token, self.request, answer)?;
                loop {
                    if let Step::End(result) = exchange.next().await {
                        return result.map(|result| (result, exchange.token.take()));
                    }
                }
            };
            let client_left = async {
                let awaited = self.lock_name("awaited", &token);
                while self.store.is_locked(&awaited).await.unwrap_or(true) {
                    tokio::time::sleep(CALL_POLL).await;
                }
            };
            let ended = tokio::select! {
                ended = go_on => ended,
                () = client_left => return,
            };
            let result = match ended {
                Ok((result, Some(next))) => self.offer(next).await.map(|()| result).map_err(message::internal),
                ended => ended.map(|(result, _)| result),
            };
            let reply = json!(message::reply(id, true, result.map(Into::into)));
            let _ = self.store.leave_note(self.name("result", &token), &reply, LIFETIME).await;
        }
        .boxed()
    }

    /// Uses up a `requestState`. A call that is not `repeatable` is never made again.
    pub async fn find(
        &mut self,
        token: &str,
        id: &RequestId,
        answer: Option<Answer>,
        repeatable: bool,
    ) -> Result<Place, Refusal> {
        let ticket = self.store.take_note::<Ticket>(self.name("ticket", token)).await?;
        let Ticket { key, question, call_id } = ticket.ok_or_else(|| super::failed(exchange::used_up()))?;
        self.key = key;
        if self.app.mcp().desk.question(token).is_some() {
            return Ok(Place::Here);
        }
        let (awaited, reply) = (self.store.lock(&self.lock_name("awaited", token)).await?, self.name("reply", token));
        self.store.leave_note(reply, &Reply { id: id.clone(), answer }, LIFETIME).await?;
        while self.store.is_locked(&self.lock_name("suspended", token)).await? {
            if self.store.note::<Reply>(reply).await?.is_none() {
                return Ok(Place::There(awaited));
            }
            tokio::time::sleep(CLIENT_POLL).await;
        }
        if self.store.take_note::<Reply>(reply).await?.is_none() {
            return Ok(Place::There(awaited));
        }
        // A second call finds a key's requests, and those that a server set aside as it stopped.
        if !repeatable || !self.store.requests_of(requests::keyless(&call_id)).await?.is_empty() {
            let cause = format!(
                "the server that asked has stopped, and calling again could repeat what call {call_id} did before it asked"
            );
            return Err(super::failed(ErrorData::invalid_params(cause, None)));
        }
        self.carried = answer.map(|answer| (question, answer));
        Ok(Place::Again)
    }

    /// Gives a call that is made again its key and its answer.
    pub fn carry(&self, call: &mut Call) {
        call.key.clone_from(&self.key);
        if let Some((given, otherwise)) = self.carried.zip(call.approver.clone()) {
            call.approver = Some(Arc::new(Carried { given: Some(given).into(), otherwise }));
        }
    }

    /// The response to a request whose call goes on at another replica.
    pub async fn respond(self, token: String, id: RequestId, awaited: Lock, streams: bool) -> Response {
        let mut reply = async move {
            let (reply, _awaited) = (self.result(&token).await, awaited);
            reply.unwrap_or_else(|error| json!(ServerJsonRpcMessage::error(message::internal(error), Some(id))))
        }
        .boxed();
        match tokio::time::timeout(QUIET, &mut reply).await {
            Ok(reply) => axum::Json(reply).into_response(),
            Err(_) if streams => events::respond(stream::once(reply.map(|reply| events::data(&reply)))),
            Err(_) => axum::Json(reply.await).into_response(),
        }
    }

    async fn result(&self, token: &str) -> Result<Value> {
        loop {
            // Looked at first, so that a result that comes meanwhile is found.
            let is_running = self.store.is_locked(&self.lock_name("suspended", token)).await?;
            match self.store.take_note(self.name("result", token)).await? {
                Some(reply) => return Ok(reply),
                None if is_running => tokio::time::sleep(CLIENT_POLL).await,
                None => {
                    let error = Error::new(Code::InDoubt, "the server with the call stopped after it got the answer");
                    return Err(error.hint("`toolcell audit list` shows what the call did; under a key, make it again"));
                }
            }
        }
    }
}

struct Carried {
    given: Mutex<Option<(Digest, Answer)>>,
    otherwise: Arc<dyn Approver>,
}

#[async_trait]
impl Approver for Carried {
    async fn ask(&self, question: &Question) -> Answer {
        let given = self.given.lock().take_if(|(digest, _)| *digest == question.digest);
        match given {
            Some((_, answer)) => answer,
            None => self.otherwise.ask(question).await,
        }
    }
}
