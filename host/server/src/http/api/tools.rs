//! Listing and calling tools.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_core::{Call, Error, ToolInfo, Toolbox, trace};
use toolcell_gate::Reach;
use utoipa::{IntoParams, ToSchema};

use super::shapes::{ErrorShape, OutcomeShape, ToolShape};
use crate::http::error::{answer, crashed};
use crate::http::{ApiResult, App, Body, Caller, Params, Segment, idempotency_key, status_of};

#[derive(Serialize, ToSchema)]
pub struct Tools {
    ok: bool,
    pub tools: Vec<ToolEntry>,
    /// Each has `name`, `source`, `sandboxed`, `digest`, `declared`, `granted` and `limits`.
    #[schema(value_type = Vec<Object>)]
    pub sections: Vec<Reach>,
    /// Why any other section does not load.
    #[schema(value_type = Vec<ErrorShape>)]
    errors: Vec<Error>,
}

#[derive(Serialize, ToSchema)]
pub struct ToolEntry {
    #[serde(flatten)]
    #[schema(value_type = ToolShape)]
    pub info: Arc<ToolInfo>,
    pub section: String,
}

impl Tools {
    pub async fn of(app: &App, caller: &Caller) -> ApiResult<Self> {
        let (host, identity) = (app.host(), caller.identity());
        let mut all = Self { ok: true, tools: vec![], sections: vec![], errors: vec![] };
        for section in host.gate().sections_for(identity.as_deref()).await {
            let mut tools = section.map_err(|error| all.errors.push(error)).unwrap_or_default();
            tools.retain(|tool| !host.hides(&tool.name));
            let Some(first) = tools.first() else { continue };
            let reach = host.gate().reach_of(&first.name, identity.as_deref()).await?;
            all.tools.extend(tools.into_iter().map(|info| ToolEntry { info, section: reach.name.clone() }));
            all.sections.push(reach);
        }
        Ok(all)
    }
}

/// List the tools that the caller may call, with what they declare and are granted
#[utoipa::path(get, path = "/v1/tools", tag = "tools", responses((status = OK, body = Tools)))]
pub async fn list_tools(State(app): State<App>, caller: Caller) -> ApiResult<Json<Tools>> {
    Tools::of(&app, &caller).await.map(Json)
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
        task.await.map_err(|_| crashed("call"))?
    } else {
        host.call(call).await
    };
    Ok(answer(outcome.result.as_ref().map_or_else(status_of, |_| StatusCode::OK), Duration::ZERO, outcome))
}
