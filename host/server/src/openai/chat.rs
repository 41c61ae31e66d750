//! `/v1/chat/completions`

use axum::Json;
use axum::extract::State;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use toolcell_agent::Report;

use super::{Common, MAIN, Result, bad, completed, conversation, seconds};
use crate::events;
use crate::http::{App, Body, Caller};
use crate::narration::{Piece, narrate};

#[derive(Deserialize)]
pub struct Request {
    #[serde(default)]
    messages: Value,
    #[serde(default)]
    response_format: Value,
    #[serde(default)]
    stream_options: Value,
    n: Option<u64>,
    #[serde(flatten)]
    common: Common,
}

/// Run an agent, as OpenAI's Chat Completions.
#[utoipa::path(post, path = "/v1/chat/completions", tag = "openai", operation_id = "create_chat_completion",
    request_body = Object, responses((status = 200, description = "A completion, or a stream of its chunks", body = Object)))]
pub async fn create(
    State(app): State<App>,
    caller: Caller,
    headers: HeaderMap,
    Body(request): Body<Request>,
) -> Result<Response> {
    let Request { messages, response_format, stream_options, n, common } = request;
    if n.is_some_and(|n| n != 1) {
        return Err(bad("an agent gives one answer", "leave `n` out"));
    }
    let mut task = conversation::task(&messages, None)?;
    task.schema = conversation::schema(&response_format)?;
    let live = task.schema.is_none();
    let run = common.start(&app, &caller, &headers, task, false).await?;
    let (id, model, created) = (run.id().to_owned(), common.agent(&app)?.unwrap_or_else(|| MAIN.into()), seconds());
    let head = json!({"id": format!("chatcmpl-{id}"), "created": created, "model": model});
    let object = move |kind: &str, choices: Value| {
        let mut object = head.clone();
        (object["object"], object["choices"]) = (kind.into(), choices);
        object
    };

    if common.stream != Some(true) {
        let report = completed(&id, run.report().await)?;
        let message = json!({"role": "assistant", "content": report.output, "refusal": null});
        let choice = json!({"index": 0, "message": message, "finish_reason": "stop", "logprobs": null});
        let mut completion = object("chat.completion", json!([choice]));
        completion["usage"] = usage(&report);
        return Ok(Json(completion).into_response());
    }

    let chunk = move |delta: Value, finish: Option<&str>| {
        object("chat.completion.chunk", json!([{"index": 0, "delta": delta, "finish_reason": finish}]))
    };
    let first = chunk(json!({"role": "assistant", "content": ""}), None);
    let chunks = narrate(run, live).flat_map(move |piece| {
        stream::iter(match piece {
            Piece::Text(text) => vec![chunk(json!({ "content": text }), None)],
            Piece::Break => vec![chunk(json!({"content": "\n\n"}), None)],
            Piece::End(end) => match completed(&id, end.map(|report| *report)) {
                Ok(report) => {
                    let last = chunk(json!({}), Some("stop"));
                    let mut counts = last.clone();
                    (counts["choices"], counts["usage"]) = (json!([]), usage(&report));
                    if stream_options["include_usage"] == true { vec![last, counts] } else { vec![last] }
                }
                Err(failure) => vec![failure.body()],
            },
        })
    });
    let chunks = stream::iter([first]).chain(chunks).map(|chunk| events::data(&chunk));
    Ok(events::respond(chunks.chain(stream::iter([Event::default().data("[DONE]")]))))
}

fn usage(Report { usage, .. }: &Report) -> Value {
    json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens.saturating_add(usage.output_tokens),
        "prompt_tokens_details": {"cached_tokens": usage.cache_read_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    })
}
