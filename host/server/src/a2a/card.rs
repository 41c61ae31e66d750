//! Agent cards.

use axum::Json;
use axum::extract::State;
use http::HeaderMap;
use serde_json::{Value, json};

use crate::agents;
use crate::http::{ApiResult, App, Caller, Segment};

/// Only a caller who is known gets the operator's description.
pub fn card(app: &App, headers: &HeaderMap, agent: Option<&str>, caller: Option<&Caller>) -> Value {
    let url = format!("{}/a2a{}", app.base_url(headers), agent.map(|name| format!("/{name}")).unwrap_or_default());
    let (name, description) = (agent.unwrap_or(agents::MAIN), agents::description(app, agent, caller.is_some()));
    json!({
        "name": name,
        "description": description,
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": a2a::VERSION}],
        "capabilities": {"streaming": true, "pushNotifications": false, "extendedAgentCard": true},
        "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"bearer": {"list": []}}}],
        "defaultInputModes":
            ["text/plain", "application/json", "application/pdf", "image/png", "image/jpeg", "image/gif", "image/webp"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": name, "name": name, "description": description, "tags": ["agent"]}],
    })
}

/// Get the A2A card of `[agent]`.
#[utoipa::path(get, path = "/.well-known/agent-card.json", tag = "a2a", operation_id = "a2a_card", security(()),
    responses((status = 200, body = Object)))]
pub async fn of_main(State(app): State<App>, caller: Option<Caller>, headers: HeaderMap) -> Json<Value> {
    Json(card(&app, &headers, None, caller.as_ref()))
}

/// Get the A2A card of a named agent.
#[utoipa::path(get, path = "/a2a/{agent}/.well-known/agent-card.json", tag = "a2a", operation_id = "a2a_named_card",
    params(("agent" = String, Path)), responses((status = 200, body = Object)))]
pub async fn of_named(
    State(app): State<App>,
    caller: Caller,
    Segment(agent): Segment,
    headers: HeaderMap,
) -> ApiResult<Json<Value>> {
    Ok(Json(card(&app, &headers, agents::require(&app, &agent)?.as_deref(), Some(&caller))))
}
