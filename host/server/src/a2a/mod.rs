//! A2A 1.0, in its JSON-RPC binding. A task is a run, and a context is a session, so both belong to their caller.

mod card;
mod send;
mod tasks;

use a2a::{A2AError, JsonRpcId, JsonRpcRequest, JsonRpcResponse, error_code, methods};
use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use http::{HeaderMap, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolcell_core::Error;
use toolcell_core::text::clip;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::{ApiError, ApiResult, App, Caller, Segment};
use crate::{agents, events};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(to_main))
        .routes(routes!(to_named))
        .routes(routes!(card::of_main))
        .routes(routes!(card::of_named))
}

type Result<T, E = Failure> = std::result::Result<T, E>;

enum Failure {
    Protocol(A2AError),
    /// The server has no room. Clients and proxies know what to do with that status.
    Http(ApiError),
}

impl From<A2AError> for Failure {
    fn from(error: A2AError) -> Self {
        Self::Protocol(error)
    }
}

impl From<ApiError> for Failure {
    fn from(cause: ApiError) -> Self {
        let code = match cause.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => return Self::Http(cause),
            StatusCode::NOT_FOUND => error_code::TASK_NOT_FOUND,
            StatusCode::FORBIDDEN | StatusCode::CONFLICT => error_code::UNSUPPORTED_OPERATION,
            status if status.is_client_error() => error_code::INVALID_PARAMS,
            _ => error_code::INTERNAL_ERROR,
        };
        A2AError::new(code, cause.error.to_string()).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        ApiError::from(error).into()
    }
}

enum Reply {
    One(Value),
    Stream(BoxStream<'static, Result<Value>>),
}

/// Who calls which agent.
#[derive(Clone)]
struct Visit {
    app: App,
    caller: Caller,
    agent: Option<String>,
}

/// Send an A2A request to `[agent]`.
#[utoipa::path(post, path = "/a2a", tag = "a2a", operation_id = "a2a", request_body = Object,
    responses((status = 200, description = "A JSON-RPC response, or a stream of them", body = Object)))]
async fn to_main(State(app): State<App>, caller: Caller, headers: HeaderMap, body: Bytes) -> Response {
    Visit { app, caller, agent: None }.answer(&headers, &body).await
}

/// Send an A2A request to a named agent.
#[utoipa::path(post, path = "/a2a/{agent}", tag = "a2a", operation_id = "a2a_named", request_body = Object,
    params(("agent" = String, Path)),
    responses((status = 200, description = "A JSON-RPC response, or a stream of them", body = Object)))]
async fn to_named(
    State(app): State<App>,
    caller: Caller,
    Segment(agent): Segment,
    headers: HeaderMap,
    body: Bytes,
) -> ApiResult<Response> {
    let agent = agents::require(&app, &agent)?;
    Ok(Visit { app, caller, agent }.answer(&headers, &body).await)
}

impl Visit {
    async fn answer(self, headers: &HeaderMap, body: &[u8]) -> Response {
        let (id, reply) = match serde_json::from_slice::<JsonRpcRequest>(body) {
            Ok(request) => (request.id.clone(), self.dispatch(headers, request).await),
            Err(cause) => {
                let code = if cause.is_data() { error_code::INVALID_REQUEST } else { error_code::PARSE_ERROR };
                (JsonRpcId::Null, Err(A2AError::new(code, format!("the request cannot be read: {cause}")).into()))
            }
        };
        match reply {
            Ok(Reply::One(result)) => Json(envelope(id, Ok(result))).into_response(),
            Ok(Reply::Stream(results)) => {
                events::respond(results.map(move |it| events::data(&envelope(id.clone(), it))))
            }
            Err(Failure::Http(error)) => error.into_response(),
            Err(failure) => Json(envelope(id, Err(failure))).into_response(),
        }
    }

    async fn dispatch(self, headers: &HeaderMap, request: JsonRpcRequest) -> Result<Reply> {
        let JsonRpcRequest { jsonrpc, method, params, .. } = request;
        if jsonrpc != "2.0" {
            return Err(A2AError::invalid_request("`jsonrpc` must be `2.0`").into());
        }
        // No header means 0.3, but its methods have other names, such as `message/send`.
        let named =
            headers.get(a2a::SVC_PARAM_VERSION).and_then(|value| value.to_str().ok()).filter(|it| !it.is_empty());
        let version = named.unwrap_or(if method.contains('/') { "0.3" } else { a2a::VERSION });
        if version.split('.').next() != Some("1") {
            let message = format!("this server speaks A2A {}, not {}", a2a::VERSION, clip(version, 20));
            return Err(A2AError::new(error_code::VERSION_NOT_SUPPORTED, message).into());
        }
        match method.as_str() {
            methods::SEND_MESSAGE => self.send(read(params)?, false).await,
            methods::SEND_STREAMING_MESSAGE => self.send(read(params)?, true).await,
            methods::SUBSCRIBE_TO_TASK => self.subscribe(read(params)?).await,
            methods::GET_TASK => self.get(read(params)?).await.map(one),
            methods::CANCEL_TASK => self.cancel(read(params)?).await.map(one),
            methods::LIST_TASKS => self.list(read(params)?).await.map(one),
            methods::GET_EXTENDED_AGENT_CARD => {
                Ok(Reply::One(card::card(&self.app, headers, self.agent.as_deref(), Some(&self.caller))))
            }
            method if methods::is_valid(method) => Err(A2AError::push_notification_not_supported().into()),
            method => Err(A2AError::method_not_found(&clip(method, 100)).into()),
        }
    }
}

fn read<T: DeserializeOwned>(params: Option<Value>) -> Result<T> {
    let read = serde_json::from_value(params.unwrap_or_else(|| json!({})));
    Ok(read.map_err(|cause| A2AError::invalid_params(clip(&cause.to_string(), 500)))?)
}

fn one(result: impl Serialize) -> Reply {
    Reply::One(json!(result))
}

fn envelope(id: JsonRpcId, result: Result<Value>) -> JsonRpcResponse {
    match result {
        Ok(result) => JsonRpcResponse::success(id, result),
        Err(Failure::Protocol(error)) => JsonRpcResponse::error(id, error.into()),
        Err(Failure::Http(cause)) => JsonRpcResponse::error(id, A2AError::internal(cause.error.to_string()).into()),
    }
}
