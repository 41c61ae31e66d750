//! A run as server-sent events.

use axum::extract::State;
use axum::response::Response;
use axum::response::sse::Event as Sse;
use http::HeaderMap;
use http::header::ACCEPT;
use serde_json::{Value, json};
use toolcell_agent::{Event, Record};
use toolcell_core::Notice;

use super::runs::RunResult;
use crate::http::extract::header;
use crate::http::{ApiError, ApiResult, App, Caller, Following, RunEvent, Segment};

pub fn wants_events(headers: &HeaderMap) -> bool {
    headers.get(ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(b"text/event-stream"))
}

/// Follow a run
///
/// Server-sent events, from the run's start or from after `Last-Event-ID`. The last is `done`, or else `error`.
#[utoipa::path(get, path = "/v1/runs/{id}/events", tag = "runs",
    params(("id" = String, Path), ("Last-Event-ID" = Option<String>, Header, description = "The id of the last event read")),
    responses((status = OK, body = String, content_type = "text/event-stream")))]
pub async fn run_events(
    State(app): State<App>,
    caller: Caller,
    Segment(id): Segment,
    headers: HeaderMap,
) -> ApiResult<Response> {
    let after = header(&headers, "last-event-id")?.filter(|id| !id.is_empty()).map(str::parse).transpose();
    let after = after.map_err(|_| {
        ApiError::bad("`Last-Event-ID` is not the id of an event", "send the last `id` that was read, or none")
    })?;
    app.follow_run(&caller, &id, after.unwrap_or_default()).await.map(stream)
}

pub fn stream(run: Following) -> Response {
    let events = futures::stream::unfold(run, async |mut run| {
        let mut data = fields(run.next().await?);
        data["run_id"] = run.id().into();
        let event = Sse::default().id(run.cursor().to_string()).event(data["type"].as_str().unwrap_or_default());
        Some((event.data(data.to_string()), run))
    });
    crate::events::respond(events)
}

fn fields(event: RunEvent) -> Value {
    let (kind, mut fields) = match event {
        RunEvent::Record(record) => return shown(&record),
        RunEvent::Text(text) => ("text", json!({ "text": text })),
        RunEvent::Reasoning(text) => ("reasoning", json!({ "text": text })),
        RunEvent::Discarded => ("discarded", json!({})),
        RunEvent::ToolStarted { tool, arguments } => ("tool_started", json!({"tool": tool, "arguments": arguments})),
        RunEvent::Notice { tool, notice: Notice::Log { level, message } } => {
            ("log", json!({"tool": tool, "level": level, "message": message}))
        }
        RunEvent::Notice { tool, notice: Notice::Progress { done, total, message } } => {
            ("progress", json!({"tool": tool, "done": done, "total": total, "message": message}))
        }
        RunEvent::Done(report) => ("done", json!(RunResult::from(*report))),
        RunEvent::Lost(error) => ("error", json!({"ok": false, "error": error})),
    };
    fields["type"] = kind.into();
    fields
}

/// What a caller is shown of a record. The journal also holds the operator's instructions, and replies that a
/// guardrail has yet to pass, so a kind of record that is not named here shows only that it happened.
fn shown(record: &Record) -> Value {
    let mut fields = json!(record);
    let kept: &[&str] = match &record.event {
        Event::ToolFinished(_) | Event::Stopped { .. } | Event::Warned { .. } | Event::ModelFailed { .. } => {
            return fields;
        }
        Event::Replied { reply, .. } => {
            (fields["model"], fields["usage"], fields["cost_usd"]) =
                (json!(reply.model), json!(reply.usage), json!(reply.cost));
            &["model", "usage", "cost_usd", "cached"]
        }
        _ => &[],
    };
    let is_kept = |name: &str| ["type", "seq", "at", "elapsed_ms", "frame"].contains(&name) || kept.contains(&name);
    fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| is_kept(name)));
    fields
}
