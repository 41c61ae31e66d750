//! MCP's Streamable HTTP transport.
//!
//! rmcp has one, but it starts a service and its tasks for each request, and its sessions belong to nobody.

mod agents;
mod call;
mod headers;
pub(super) mod message;
mod relay;
mod sessions;
mod shared;

use std::sync::Arc;
use std::time::Instant;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::{HeaderMap, StatusCode, header};
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{DiscoverResult, ErrorCode, ListToolsResult, ProtocolVersion, RequestId, ServerResult};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use toolcell_core::Answer;
use toolcell_core::text::clip;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::call::Sender;
use self::message::{Message, Params, Refusal};
use self::sessions::{Session, Sessions};
use self::shared::Signal;
use super::desk::Desk;
use super::shapes;
use crate::events;
use crate::http::{App, Caller};

const LIST_CHANGED: &str = "notifications/tools/list_changed";

/// What `/mcp` keeps between requests.
pub struct Hub {
    desk: Arc<Desk>,
    sessions: Mutex<Sessions>,
}

impl Hub {
    pub fn new(stopping: CancellationToken) -> Self {
        Self { desk: Desk::new(stopping), sessions: Mutex::default() }
    }
}

/// The session that a request names. A request may name none, and then it cannot be asked or cancelled.
async fn session(app: &App, caller: &Caller, headers: &HeaderMap) -> Result<Option<Arc<Session>>, Refusal> {
    let Some(id) = headers::single(headers, headers::SESSION)? else { return Ok(None) };
    let (gate, here) = (app.gate(), &app.mcp().sessions);
    let found = match gate.store().is_shared() {
        true => Box::pin(shared::find(gate.store(), here, caller.id(), id)).await?,
        false => here.lock().find(caller.id(), id, Instant::now()),
    };
    found.map(Some).ok_or_else(no_session)
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(post, get, delete))
}

/// Send an MCP message.
#[utoipa::path(post, path = "/mcp", tag = "mcp", operation_id = "mcp_post", request_body = Object, responses(
    (status = 200, description = "The JSON-RPC response, alone or at the end of a stream of events"),
    (status = 202, description = "A notification or a response was taken"),
))]
async fn post(State(app): State<App>, caller: Caller, headers: HeaderMap, body: Bytes) -> Response {
    let Message { id, method, params, result, .. } = match Message::read(&body) {
        Ok(message) => message,
        Err(refusal) => return *refusal,
    };
    drop(body);
    let params = params.unwrap_or_default();
    if let (Some(id), Some(method)) = (&id, &method) {
        let answer = request(&app, &caller, &headers, id.clone(), method, params).await;
        return answer.unwrap_or_else(|refusal| refusal.answer(Some(id.clone())));
    }
    let signal = match (id, method.as_deref()) {
        (None, None) => return Refusal::bad(ErrorData::invalid_request("`method` is missing", None)).answer(None),
        (None, Some("notifications/cancelled")) => params.request_id.map(Signal::Cancel),
        (Some(RequestId::Number(id)), _) => {
            let reply = result.and_then(|result| serde_json::from_value(result).ok());
            Some(Signal::Answer(id, reply.as_ref().map_or(Answer::Nobody, shapes::answer)))
        }
        _ => None,
    };
    let taken = Box::pin(async {
        if let Some((session, signal)) = session(&app, &caller, &headers).await?.zip(signal) {
            session.signal(signal).await?;
        }
        Ok::<_, Refusal>(())
    });
    taken.await.map_or_else(|refusal| refusal.answer(None), |()| StatusCode::ACCEPTED.into_response())
}

async fn request(
    app: &App,
    caller: &Caller,
    headers: &HeaderMap,
    id: RequestId,
    method: &str,
    mut params: Params,
) -> Result<Response, Refusal> {
    let hub = app.mcp();
    let is_stateless = headers::is_stateless(headers, method, params.meta.get_or_insert_default())?;
    let session = if is_stateless || method == "initialize" { None } else { session(app, caller, headers).await? };
    let result = match (method, is_stateless) {
        ("tools/call", _) => {
            return call::call(Sender { app, caller, headers, is_stateless, session }, id, params).await;
        }
        ("tools/list", _) => {
            let mut tools = hub.desk.tools(&app.gate(), caller.identity().as_deref()).await;
            tools.extend(agents::list(app).iter().map(shapes::tool));
            ServerResult::ListToolsResult(ListToolsResult::with_all_items(tools))
        }
        ("server/discover", true) => {
            let versions = ProtocolVersion::KNOWN_VERSIONS.to_vec();
            ServerResult::DiscoverResult(DiscoverResult::from_server_info(versions, shapes::server()))
        }
        ("subscriptions/listen", true) => return listen(app, id, params),
        ("initialize", false) => return Box::pin(initialize(app, caller, id, params)).await,
        ("ping", false) => ServerResult::empty(()),
        ("logging/setLevel", false) => {
            let level = serde_json::from_value(params.level.unwrap_or_default());
            let level = level.map_err(|cause| failed(ErrorData::invalid_params(format!("`level`: {cause}"), None)))?;
            if let Some(session) = session {
                Box::pin(session.signal(Signal::Level(level))).await?;
            }
            ServerResult::empty(())
        }
        _ => {
            // In the older revisions, 404 says that the session is gone.
            let status = if is_stateless { StatusCode::NOT_FOUND } else { StatusCode::OK };
            let message = format!("there is no method `{}`", clip(method, 100));
            return Err(Refusal(status, ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None)));
        }
    };
    Ok(axum::Json(message::reply(id, is_stateless, Ok(result))).into_response())
}

async fn initialize(app: &App, caller: &Caller, id: RequestId, params: Params) -> Result<Response, Refusal> {
    let missing = || failed(ErrorData::invalid_params("`protocolVersion` is missing", None));
    let (wanted, mut server) = (params.protocol_version.ok_or_else(missing)?, shapes::server());
    let known = ProtocolVersion::KNOWN_VERSIONS.iter().find(|known| known.as_str() == wanted);
    let known = known.filter(|known| !shapes::is_stateless(known.as_str()));
    server.protocol_version = known.cloned().unwrap_or(ProtocolVersion::V_2025_11_25);
    let capabilities = params.capabilities.and_then(|capabilities| serde_json::from_value(capabilities).ok());
    let can_elicit = capabilities.as_ref().is_some_and(shapes::can_elicit);
    let gate = app.gate();
    let session = match gate.store().is_shared() {
        true => Some(shared::begin(gate.store(), caller.id(), can_elicit).await?),
        false => app.mcp().sessions.lock().begin(caller.id(), can_elicit, Instant::now()),
    };
    let session = session.ok_or_else(|| {
        Refusal(StatusCode::SERVICE_UNAVAILABLE, ErrorData::internal_error("too many sessions are open", None))
    })?;
    let hello = message::reply(id, false, Ok(ServerResult::InitializeResult(server)));
    Ok(([(headers::SESSION, session)], axum::Json(hello)).into_response())
}

/// From revision 2026-07-28, a client hears of changes while it listens.
fn listen(app: &App, id: RequestId, params: Params) -> Result<Response, Refusal> {
    let missing = || failed(ErrorData::invalid_params("`notifications` is missing", None));
    let wanted = params.notifications.ok_or_else(missing)?["toolsListChanged"] == true;
    let meta = json!({"io.modelcontextprotocol/subscriptionId": id});
    let accepted = if wanted { json!({"toolsListChanged": true}) } else { json!({}) };
    let first =
        notification("notifications/subscriptions/acknowledged", json!({"_meta": meta, "notifications": accepted}));
    let last = json!({"jsonrpc": "2.0", "id": id, "result": {"resultType": "complete", "_meta": meta}});
    let changes = changes(app, app.stopping().clone()).filter(move |()| std::future::ready(wanted));
    let changes = changes.map(move |()| notification(LIST_CHANGED, json!({ "_meta": meta })));
    Ok(events::respond(stream::iter([first]).chain(changes).chain(stream::iter([last])).map(|it| events::data(&it))))
}

/// Hear of changes to the tools, in a session.
#[utoipa::path(get, path = "/mcp", tag = "mcp", operation_id = "mcp_get", responses(
    (status = 200, description = "A stream of notifications", content_type = "text/event-stream"),
    (status = 405, description = "The request names no session"),
))]
async fn get(State(app): State<App>, caller: Caller, headers: HeaderMap) -> Response {
    let session = match session(&app, &caller, &headers).await {
        Ok(Some(session)) => session,
        Ok(None) => return only_post(),
        Err(refusal) => return refusal.answer(None),
    };
    if let Err(error) = session.signal(Signal::Listen).await {
        return Refusal::from(error).answer(None);
    }
    let ended = app.stopping().child_token();
    session.begin_stream(ended.clone());
    // The watch also keeps the session alive.
    let changes = changes(&app, ended).take_until(session.watch(shared::STREAM_POLL));
    events::respond(changes.map(|()| events::data(&notification(LIST_CHANGED, json!({})))))
}

/// End a session, and cancel its calls.
#[utoipa::path(delete, path = "/mcp", tag = "mcp", operation_id = "mcp_delete", responses(
    (status = 200, description = "The session has ended"),
    (status = 404, description = "The caller has no such session"),
))]
async fn delete(State(app): State<App>, caller: Caller, headers: HeaderMap) -> Response {
    let (gate, id) = match headers::single(&headers, headers::SESSION) {
        Ok(None) => return only_post(),
        Ok(Some(id)) => (app.gate(), id),
        Err(_) => return no_session().answer(None),
    };
    let was_here = app.mcp().sessions.lock().end(caller.id(), id);
    match if gate.store().is_shared() { shared::end(gate.store(), caller.id(), id).await } else { Ok(was_here) } {
        Ok(true) => StatusCode::OK.into_response(),
        Ok(false) => no_session().answer(None),
        Err(error) => Refusal::from(error).answer(None),
    }
}

fn changes(app: &App, ended: CancellationToken) -> impl Stream<Item = ()> + use<> {
    let changes = app.mcp().desk.changes(app.gates());
    let all = stream::unfold(changes, async |mut changes| Some((changes.next().await, changes)));
    all.take_until(ended.cancelled_owned())
}

fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

/// An error of the method, which leaves nothing wrong with the HTTP request.
fn failed(error: ErrorData) -> Refusal {
    Refusal(StatusCode::OK, error)
}

fn no_session() -> Refusal {
    Refusal(
        StatusCode::NOT_FOUND,
        ErrorData::invalid_request("there is no such session; send `initialize` again", None),
    )
}

fn only_post() -> Response {
    (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response()
}
