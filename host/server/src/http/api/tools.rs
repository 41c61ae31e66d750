//! Listing and calling tools.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_core::{Call, Code, Error, ToolInfo, Toolbox, trace};
use utoipa::{IntoParams, ToSchema};

use super::shapes::{OutcomeShape, ToolShape};
use crate::http::error::answer;
use crate::http::{ApiResult, App, Body, Caller, Params, Segment, idempotency_key, status_of};

#[derive(Serialize, ToSchema)]
pub struct Tools {
    ok: bool,
    #[schema(value_type = Vec<ToolShape>)]
    tools: Vec<Arc<ToolInfo>>,
}

/// List the tools that the caller may call
#[utoipa::path(get, path = "/v1/tools", tag = "tools", responses((status = OK, body = Tools)))]
pub async fn list_tools(State(app): State<App>) -> ApiResult<Json<Tools>> {
    Ok(Json(Tools { ok: true, tools: app.host().tools().await? }))
}

// A misspelt `dry_run` must not make the call real.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CallFlags {
    /// List the effects, and have none.
    dry_run: bool,
    /// Answer the call's questions with yes.
    yes: bool,
}

/// Call a tool
///
/// The body is the tool's arguments. A call that needs a yes fails with `unconfirmed` and an `approval_id`.
#[utoipa::path(post, path = "/v1/tools/{name}", tag = "tools", request_body = Object,
    params(("name" = String, Path), CallFlags,
        ("Idempotency-Key" = Option<String>, Header, description = "Makes the call happen at most once")),
    responses((status = OK, body = OutcomeShape)))]
pub async fn call_tool(
    State(app): State<App>,
    caller: Caller,
    Segment(name): Segment,
    Params(CallFlags { dry_run, yes }): Params<CallFlags>,
    headers: HeaderMap,
    Body(arguments): Body<Value>,
) -> ApiResult<Response> {
    let (key, yes, place) = (idempotency_key(&headers)?, caller.says_yes(yes)?, app.admit_call(&caller)?);
    let (host, call) = (app.host(), Call { key, yes, dry_run, ..caller.call(name, arguments) });
    let outcome = if call.key.is_some() {
        // It goes on without its client, whose retry then finds the result.
        let call = Call { cancel: Some(Box::pin(app.0.halt.clone().cancelled_owned())), ..call };
        let task = app.0.work.spawn(trace::carried(Box::pin(async move { (host.call(call).await, place).0 })));
        task.await.map_err(|_| Error::new(Code::Trap, "the call failed inside toolcell").hint("please report this"))?
    } else {
        host.call(call).await
    };
    Ok(answer(outcome.result.as_ref().map_or_else(status_of, |_| StatusCode::OK), Duration::ZERO, outcome))
}
