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
use super::sessions::Session;
use super::{agents, headers};
use crate::events;
use crate::http::{App, Caller};
use crate::mcp::exchange::{Client, Exchange, Request, Step};
use crate::mcp::shapes;

/// A call that is silent for this long becomes a stream, whose comments keep proxies from giving up on it.
const QUIET: Duration = Duration::from_secs(15);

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
    // A suspended call has its place already. One that has stopped waiting holds it until it is swept away.
    let admit = || app.admit_call(caller).or_else(|_| (hub.desk.sweep(), app.admit_call(caller)).1);
    let place = match params.request_state.is_none().then(admit).transpose() {
        Ok(place) => place,
        Err(overload) => return Ok(overload.into_response()),
    };
    let entry;
    (entry, call.cancel) = session.as_ref().map(|session| session.begin_call(id.clone())).unzip();
    let request = Request { call, meta: &meta, state: params.request_state, responses: params.input_responses };
    let exchange = Exchange::open(&hub.desk, client, request, |call| {
        let run = agent.map(|name| (app.clone(), caller.clone(), name));
        async move {
            let _held = (entry, place);
            match run {
                Some((app, caller, name)) => agents::call(app, caller, name, call).boxed().await,
                None => host.call(call).await,
            }
        }
        .boxed()
    });

    let mut attended = Attended {
        app: app.clone(),
        id,
        exchange: exchange.map_err(super::failed)?,
        is_stateless,
        session,
        asked: vec![],
    };
    let first = match streams {
        true => tokio::time::timeout(QUIET, attended.next()).await.ok(),
        false => Some(attended.next().await),
    };
    if let Some(last) = first.as_ref().filter(|message| is_last(message)) {
        return Ok(axum::Json(last).into_response());
    }
    let rest = stream::unfold(Some(attended), async |attended| {
        let mut attended = attended?;
        let message = attended.next().await;
        let attended = (!is_last(&message)).then_some(attended);
        Some((message, attended))
    });
    Ok(events::respond(stream::iter(first).chain(rest).map(|message| events::data(&message))))
}

fn is_last(message: &ServerJsonRpcMessage) -> bool {
    matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_))
}

impl Attended {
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
        self.asked.iter().for_each(|question| session.answer(*question, Answer::Nobody));
        if let Some(call) = self.exchange.abandon() {
            self.app.detach(call);
        }
    }
}
