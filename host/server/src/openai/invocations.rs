//! `/invocations`. apx-agent's chat clients send `messages`, and its remote and eval clients send `input`.

use axum::Json;
use axum::extract::State;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use toolcell_agent::Report;

use super::{Common, Failure, MAIN, Result, completed, conversation, response};
use crate::events;
use crate::http::{App, Body, Caller};
use crate::narration::{Piece, narrate};

#[derive(Deserialize)]
pub struct Request {
    messages: Option<Value>,
    #[serde(default)]
    input: Value,
    #[serde(default)]
    context: Value,
    #[serde(flatten)]
    common: Common,
}

/// Run an agent, as apx-agent's clients do.
#[utoipa::path(post, path = "/invocations", tag = "openai", request_body = Object,
    responses((status = 200, description = "The answer in `messages` and in `output`, or a stream", body = Object)))]
pub async fn invoke(
    State(app): State<App>,
    caller: Caller,
    headers: HeaderMap,
    Body(request): Body<Request>,
) -> Result<Response> {
    let Request { messages, input, context, common } = request;
    let mut task = conversation::task(messages.as_ref().unwrap_or(&input), None)?;
    task.session = context["conversation_id"].as_str().map(Into::into);
    let run = common.start(&app, &caller, &headers, task, false).await?;
    let id = run.id().to_owned();

    if common.stream != Some(true) {
        let report = completed(&id, run.report().await)?;
        let output = response::message(&response::message_id(&id, 0), report.output.as_deref(), "completed");
        return Ok(Json(json!({"messages": [message(&report)], "output": [output], "run_id": id})).into_response());
    }
    if messages.is_some() {
        // Here a `delta` is a whole message.
        return Ok(events::respond(stream::once(async move {
            events::data(&completed(&id, run.report().await).map_or_else(error, |it| json!({"delta": message(&it)})))
        })));
    }
    let delta = |text: &str| events::data(&json!({"type": "response.output_text.delta", "delta": text}));
    Ok(events::respond(narrate(run, true).flat_map(move |piece| {
        stream::iter(match piece {
            Piece::Text(text) => vec![delta(&text)],
            Piece::Break => vec![delta("\n\n")],
            Piece::End(end) => {
                let failure = completed(&id, end.map(|report| *report)).err().map(|it| events::data(&error(it)));
                failure.into_iter().chain([Event::default().data("[DONE]")]).collect()
            }
        })
    })))
}

fn message(report: &Report) -> Value {
    json!({"role": "assistant", "content": report.output, "id": response::message_id(&report.run_id, 0)})
}

fn error(failure: Failure) -> Value {
    json!({"error": failure.cause.error.code, "message": failure.message()})
}

/// Describe the agent, as apx-agent's remote client asks before it calls.
#[utoipa::path(get, path = "/.well-known/agent.json", tag = "openai", operation_id = "apx_card", security(()),
    responses((status = 200, body = Object)))]
pub async fn card(State(app): State<App>, caller: Option<Caller>, headers: HeaderMap) -> Json<Value> {
    let url = app.base_url(&headers);
    Json(json!({
        "schemaVersion": "1.0", "name": MAIN, "description": crate::agents::description(&app, None, caller.is_some()),
        "url": url, "protocolVersion": "0.3.0", "capabilities": {"a2aVersion": "0.3.0", "streaming": true, "multiTurn": true},
        "authSchemes": [{"type": "bearer", "name": "bearer"}], "skills": [], "mcpEndpoint": format!("{url}/mcp"),
    }))
}
