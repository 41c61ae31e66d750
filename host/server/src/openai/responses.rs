//! `/v1/responses`. A response is a run, so it belongs to its caller and any process of the project can give it.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use toolcell_agent::{Run, Status, Task};
use toolcell_core::config::Size;
use toolcell_models::Message;

use super::response::{self, Head, PREFIX};
use super::{Common, MAIN, Result, bad, completed, conversation, seconds};
use crate::http::{App, Body, Caller, Following, Segment};
use crate::questions;

/// What a chain of `previous_response_id` may bring along.
const MAX_HISTORY: Size = Size(32 << 20);

#[derive(Deserialize)]
pub struct Request {
    #[serde(default)]
    input: Value,
    instructions: Option<String>,
    previous_response_id: Option<String>,
    #[serde(default)]
    conversation: Value,
    #[serde(default)]
    text: Value,
    #[serde(default)]
    metadata: Value,
    background: Option<bool>,
    #[serde(flatten)]
    common: Common,
}

/// Run an agent, as OpenAI's Responses. `/responses` is the same.
#[utoipa::path(post, path = "/v1/responses", tag = "openai", operation_id = "create_response",
    request_body = Object, responses((status = 200, description = "A response, or a stream of its events", body = Object)))]
pub async fn create(
    State(app): State<App>,
    caller: Caller,
    headers: HeaderMap,
    Body(request): Body<Request>,
) -> Result<Response> {
    let Request { input, instructions, previous_response_id, conversation, text, metadata, background, common } =
        request;
    let previous = match &previous_response_id {
        Some(id) => Some(open(&app, &caller, id).await?),
        None => None,
    };
    let (answers, background) = (answers(&input)?, background.unwrap_or_default());
    if !answers.is_empty() {
        let missing = || bad("an answer needs its response", "name it in `previous_response_id`");
        let (head, run) = previous.ok_or_else(missing)?;
        let (report, live) = (run.report()?, run.start().schema.is_none());
        let run = match questions::answer(&app, &caller, &report, &answers).await? {
            Some(resumed) => resumed,
            None => app.follow_run(&caller, &head.run_id, Default::default()).await?,
        };
        return respond(app, head, run, common.stream.unwrap_or_default().then_some(live), background).await;
    }

    let mut task = conversation::task(&input, instructions.as_deref())?;
    task.schema = conversation::schema(&text["format"])?;
    task.session = conversation.as_str().or(conversation["id"].as_str()).map(Into::into);
    if let Some((_, run)) = previous {
        go_on_from(&run, &mut task)?;
    }
    let model = common.agent(&app)?.unwrap_or_else(|| MAIN.into());
    let echo = json!({"model": model, "metadata": metadata, "previous_response_id": previous_response_id, "background": background});
    task.metadata = json!({ "response": echo });
    let live = task.schema.is_none();
    let run = common.start(&app, &caller, &headers, task, background).await?;
    let head = Head { run_id: run.id().into(), created: seconds(), model, echo };
    respond(app, head, run, common.stream.unwrap_or_default().then_some(live), background).await
}

/// `stream` says whether the text is live, if the client wants events.
async fn respond(app: App, head: Head, run: Following, stream: Option<bool>, background: bool) -> Result<Response> {
    match stream {
        Some(live) => Ok(response::stream(app, head, run, live)),
        None if background => Ok(Json(head.in_progress()).into_response()),
        None => {
            let end = match run.report().await {
                Ok(report) if !report.approvals.is_empty() => report,
                // A client that only reads `output_text` would take a failed response for an empty answer.
                end => completed(&head.run_id, end)?,
            };
            Ok(Json(head.response(&app, Ok(end)).await).into_response())
        }
    }
}

fn answers(input: &Value) -> Result<Vec<(String, bool)>> {
    let items = input.as_array().into_iter().flatten().filter(|item| item["type"] == "mcp_approval_response");
    let answer = |item: &Value| Some((item["approval_request_id"].as_str()?.into(), item["approve"].as_bool()?));
    let unreadable = || bad("an `mcp_approval_response` cannot be read", "give it `approval_request_id` and `approve`");
    items.map(|item| answer(item).ok_or_else(unreadable)).collect()
}

/// Puts the questions and answers that led to `run` before the task's own.
fn go_on_from(run: &Run, task: &mut Task) -> Result<()> {
    let (start, report) = (run.start(), run.report()?);
    if report.status != Status::Completed {
        let message = format!("the previous response is {}", report.status);
        return Err(bad(message, "answer its questions, or go on from one that is completed"));
    }
    if start.session.is_some() {
        task.session.clone_from(&start.session);
        return Ok(());
    }
    let earlier = start.history.iter().filter(|message| !conversation::is_instructions(message)).cloned();
    let turn = [Message::User { content: start.prompt.clone() }, Message::assistant(report.output.unwrap_or_default())];
    let at = usize::from(task.history.first().is_some_and(conversation::is_instructions));
    task.history.splice(at..at, earlier.chain(turn));
    if serde_json::to_vec(&task.history).is_ok_and(|json| json.len() as u64 > MAX_HISTORY.0) {
        return Err(bad(format!("the conversation is larger than {MAX_HISTORY}"), "start a new one"));
    }
    Ok(())
}

fn run_id(id: &str) -> &str {
    id.strip_prefix(PREFIX).unwrap_or(id)
}

async fn open(app: &App, caller: &Caller, id: &str) -> Result<(Head, Run)> {
    let (run_id, run) = (run_id(id), app.open_run(caller, run_id(id)).await?);
    let created = run.records().first().map_or(0, |first| (first.at / 1000).cast_signed());
    let echo = run.start().metadata["response"].clone();
    Ok((Head { run_id: run_id.into(), created, model: MAIN.into(), echo }, run))
}

/// Get a response.
#[utoipa::path(get, path = "/v1/responses/{id}", tag = "openai", operation_id = "get_response",
    params(("id" = String, Path)), responses((status = 200, body = Object)))]
pub async fn get(State(app): State<App>, caller: Caller, Segment(id): Segment) -> Result<Json<Value>> {
    let (head, run) = open(&app, &caller, &id).await?;
    Ok(Json(head.response(&app, Ok(run.report()?)).await))
}

/// Cancel a response.
#[utoipa::path(post, path = "/v1/responses/{id}/cancel", tag = "openai", operation_id = "cancel_response",
    params(("id" = String, Path)), responses((status = 200, body = Object)))]
pub async fn cancel(State(app): State<App>, caller: Caller, Segment(id): Segment) -> Result<Json<Value>> {
    let (head, _) = open(&app, &caller, &id).await?;
    let report = app.cancel_run(&caller, &head.run_id).await?;
    Ok(Json(head.response(&app, Ok(report)).await))
}

/// Cancel a response, and delete it.
#[utoipa::path(delete, path = "/v1/responses/{id}", tag = "openai", operation_id = "delete_response",
    params(("id" = String, Path)), responses((status = 200, body = Object)))]
pub async fn delete(State(app): State<App>, caller: Caller, Segment(id): Segment) -> Result<Json<Value>> {
    app.delete_run(&caller, run_id(&id)).await?;
    Ok(Json(json!({"id": id, "object": "response", "deleted": true})))
}
