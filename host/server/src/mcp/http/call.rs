//! `tools/call` over HTTP: plain JSON, unless something has to be said before the result.

use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use futures::{FutureExt, StreamExt, stream};
use http::HeaderMap;
use rmcp::ErrorData;
use rmcp::model::{ElicitRequest, JsonRpcMessage, RequestId, ServerJsonRpcMessage, ServerRequest};
use toolcell_core::{Answer, Toolbox};

use super::message::{self, Params, Refusal};
use super::relay::{Place, Relay};
use super::sessions::Session;
use super::{agents, headers, shared};
use crate::events;
use crate::http::{App, Caller};
use crate::mcp::exchange::{self, Client, Exchange, Request, Step};
use crate::mcp::shapes;

/// A call that is silent for this long becomes a stream, whose comments keep proxies from giving up on it.
pub const QUIET: Duration = Duration::from_secs(15);

/// Who sent a request, and in which way.
pub struct Sender<'a> {
    pub app: &'a App,
    pub caller: &'a Caller,
    pub headers: &'a HeaderMap,
    pub is_stateless: bool,
    pub session: Option<Arc<Session>>,
}

/// An exchange for as long as its connection lasts.
struct Attended {
    app: App,
    id: RequestId,
    exchange: Exchange,
    is_stateless: bool,
    session: Option<Arc<Session>>,
    /// The questions that the client was sent.
    asked: Vec<i64>,
    relay: Option<Box<Relay>>,
}

pub async fn call(sender: Sender<'_>, id: RequestId, params: Params) -> Result<Response, Refusal> {
    let Sender { app, caller, headers, is_stateless, session } = sender;
    let (hub, host, meta) = (app.mcp(), app.host(), params.meta.unwrap_or_default());
    let name = params.name.ok_or_else(|| super::failed(ErrorData::invalid_params("`name` is missing", None)))?;
    let mut call = caller.call(name, params.arguments.unwrap_or_default().into());
    let agent = agents::named(host.gate(), &call.tool);
    if is_stateless {
        headers::check_name(headers, &call.tool)?;
        if let Some(tool) = host.gate().tool(&call.tool).await {
            headers::check_arguments(headers, &tool.input_schema, &call.arguments)?;
        }
    }

    let streams = headers::accepts_events(headers);
    let (can_elicit, log_level) = match &session {
        _ if is_stateless => (meta.client_capabilities().as_ref().is_some_and(shapes::can_elicit), meta.log_level()),
        Some(session) => (session.can_elicit && streams, Some(*session.log_level.lock())),
        None => (false, None),
    };
    let client = Client {
        is_stateless,
        can_elicit: can_elicit && caller.approves_own(),
        progress: meta.get_progress_token().filter(|_| streams),
        log_level: log_level.filter(|_| streams),
    };
    let (store, mut state) = (host.gate().store(), params.request_state);
    let mut relay = (store.is_shared() && (state.is_some() || is_stateless && client.can_elicit)).then(|| {
        let key = meta.get(exchange::KEY).and_then(|key| key.as_str()).map(Into::into);
        Box::new(Relay::new(app, store, &call, key))
    });
    if let Some(relay) = &mut relay
        && let Some(token) = state.take()
    {
        let answer = exchange::answer_in(params.input_responses.as_ref());
        let place = relay.find(&token, &id, answer, agent.is_none()).boxed().await?;
        match place {
            Place::Here => state = Some(token),
            Place::There(awaited) => return Ok(Relay::clone(relay).respond(token, id, awaited, streams).boxed().await),
            Place::Again => {}
        }
    }
    // A suspended call has its place already. One that has stopped waiting holds it until it is swept away.
    let admit = || app.admit_call(caller).or_else(|_| (hub.desk.sweep(), app.admit_call(caller)).1);
    let place = match state.is_none().then(admit).transpose() {
        Ok(place) => place,
        Err(overload) => return Ok(overload.into_response()),
    };
    let entry;
    (entry, call.cancel) = session.as_ref().map(|session| session.begin_call(id.clone())).unzip();
    let request = Request { call, meta: &meta, state, responses: params.input_responses };
    let exchange = Exchange::open(&hub.desk, client, request, |mut call| {
        relay.iter().for_each(|relay| relay.carry(&mut call));
        let run = agent.map(|name| (app.clone(), caller.clone(), name));
        let work = async move {
            let _held = (entry, place);
            match run {
                Some((app, caller, name)) => agents::call(app, caller, name, call).boxed().await,
                None => host.call(call).await,
            }
        };
        shared::watched(session.as_ref(), work.boxed())
    });

    let mut attended = Attended {
        app: app.clone(),
        id,
        exchange: exchange.map_err(super::failed)?,
        is_stateless,
        session,
        asked: vec![],
        relay,
    };
    let mut first = match streams {
        true => tokio::time::timeout(QUIET, attended.next()).await.ok(),
        false => Some(attended.next().await),
    };
    if let Some(last) = first.as_mut().filter(|message| is_last(message)) {
        attended.offer(last).await;
        return Ok(axum::Json(last).into_response());
    }
    let rest = stream::unfold(Some(attended), async |attended| {
        let mut attended = attended?;
        let mut message = attended.next().await;
        attended.offer(&mut message).await;
        let attended = (!is_last(&message)).then_some(attended);
        Some((message, attended))
    });
    Ok(events::respond(stream::iter(first).chain(rest).map(|message| events::data(&message))))
}

fn is_last(message: &ServerJsonRpcMessage) -> bool {
    matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_))
}

impl Attended {
    /// Before the client hears that its call is suspended, the other replicas must be able to take its answer.
    async fn offer(&mut self, reply: &mut ServerJsonRpcMessage) {
        if let Some((relay, token)) = self.relay.as_ref().zip(self.exchange.token.take())
            && let Err(error) = relay.offer(token).boxed().await
        {
            *reply = JsonRpcMessage::error(message::internal(error), Some(self.id.clone()));
        }
    }

    async fn next(&mut self) -> ServerJsonRpcMessage {
        loop {
            match self.exchange.next().await {
                Step::End(result) => return message::reply(self.id.clone(), self.is_stateless, result.map(Into::into)),
                Step::Tell(notification) => return JsonRpcMessage::notification(*notification),
                Step::Ask(form, answer) => {
                    let Some(session) = &self.session else { continue };
                    let id = session.begin_question(answer);
                    self.asked.push(id);
                    let request = ServerRequest::ElicitRequest(ElicitRequest::new(*form));
                    return JsonRpcMessage::request(request, RequestId::Number(id));
                }
            }
        }
    }
}

/// From 2026-07-28, closing the connection cancels the call. In a session only a notification does, so the call goes on.
impl Drop for Attended {
    fn drop(&mut self) {
        let Some(session) = &self.session else { return };
        self.asked.iter().for_each(|question| _ = session.answer(*question, Answer::Nobody));
        if let Some(call) = self.exchange.abandon() {
            self.app.detach(call);
        }
    }
}
