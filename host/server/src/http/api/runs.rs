//! Starting, listing and stopping runs.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_agent::{Report, Run, Status, Task};
use toolcell_core::text::clip;
use toolcell_core::{Part, Resource, is_mime_type};
use toolcell_models::Message;
use utoipa::{IntoParams, ToSchema};

use super::events::{self, wants_events};
use super::shapes::{Done, PartShape, ReportShape, page_size, timestamp};
use crate::http::error::answer;
use crate::http::{
    ApiError, ApiResult, App, Body, Caller, Following, NewRun, Params, Segment, idempotency_key, status_of,
};

/// Of a prompt, in a list.
const MAX_SHOWN: usize = 300;

/// A text, or parts.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "a prompt is a text, or a list of parts such as {\"type\": \"text\", \"text\": \"…\"}")]
pub enum Content {
    Text(String),
    #[schema(value_type = Vec<PartShape>)]
    Parts(Vec<Part>),
}

impl Content {
    fn parts(self) -> ApiResult<Vec<Part>> {
        let parts = match self {
            Self::Text(text) => vec![Part::text(text)],
            Self::Parts(parts) => parts,
        };
        let is_sound = |part: &Part| match part {
            Part::Text { .. } => true,
            Part::Image { mime_type, .. } | Part::Audio { mime_type, .. } => is_mime_type(mime_type),
            Part::Resource { resource: Resource { mime_type, text, blob, .. } } => {
                mime_type.as_deref().is_none_or(is_mime_type) && text.is_some() != blob.is_some()
            }
        };
        let hint = "give a `mimeType` such as `image/png`, and a resource either `text` or `blob`";
        parts.iter().all(is_sound).then_some(parts).ok_or_else(|| ApiError::bad("a part is malformed", hint))
    }
}

/// Something said earlier.
#[derive(Deserialize, ToSchema)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Said {
    User { content: Content },
    Assistant { content: String },
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StartRun {
    prompt: Content,
    /// One of `[agents]`, or else `[agent]`.
    agent: Option<String>,
    /// The run is given this session's history, and becomes its next turn.
    session: Option<String>,
    run_id: Option<String>,
    /// A JSON Schema that the answer must fit.
    schema: Option<Value>,
    #[serde(default)]
    history: Vec<Said>,
    /// Answer the run's questions with yes.
    #[serde(default)]
    yes: bool,
    /// List the effects, and have none.
    #[serde(default)]
    dry_run: bool,
    /// Answer with the run's events.
    #[serde(default)]
    stream: bool,
    /// Answer at once.
    #[serde(default)]
    background: bool,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResumeRun {
    yes: bool,
    stream: bool,
    background: bool,
}

/// A flag that is taken for the query's, as with a call, must not be passed over.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoParams {}

/// A run's report, with `ok`.
#[derive(Serialize, ToSchema)]
pub struct RunResult {
    ok: bool,
    #[serde(flatten)]
    #[schema(value_type = ReportShape)]
    report: Report,
}

impl From<Report> for RunResult {
    fn from(report: Report) -> Self {
        Self { ok: report.error.is_none(), report }
    }
}

/// Start a run
///
/// Answers when the run stops: 200 if it completed, 202 if it waits for a person. The run goes on if the client leaves.
#[utoipa::path(post, path = "/v1/runs", tag = "runs", request_body = StartRun,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat gets the same run")),
    responses((status = OK, content((RunResult = "application/json"), (String = "text/event-stream"))),
        (status = ACCEPTED, description = "Parked, or in the background", body = RunResult)))]
pub async fn start_run(
    State(app): State<App>,
    caller: Caller,
    _: Params<NoParams>,
    headers: HeaderMap,
    Body(body): Body<StartRun>,
) -> ApiResult<Response> {
    let StartRun { prompt, agent, session, run_id, schema, history, yes, dry_run, stream, background } = body;
    let history = history.into_iter().map(|said| match said {
        Said::User { content } => content.parts().map(|content| Message::User { content }),
        Said::Assistant { content } => Ok(Message::assistant(content)),
    });
    let task = Task {
        prompt: prompt.parts()?,
        run_id,
        session,
        schema,
        history: history.collect::<ApiResult<_>>()?,
        ..Task::default()
    };
    let agent = agent.filter(|name| !crate::agents::is_main(&app, name));
    let new = NewRun { agent, task, yes, dry_run, key: idempotency_key(&headers)?, ..NewRun::default() };
    let run = app.start_run(&caller, new).await?;
    deliver(&app, &caller, run, stream || wants_events(&headers), background).await
}

/// Go on with a run that has stopped
///
/// No effect and no stored reply is repeated.
#[utoipa::path(post, path = "/v1/runs/{id}/resume", tag = "runs", request_body = Option<ResumeRun>,
    params(("id" = String, Path)),
    responses((status = OK, content((RunResult = "application/json"), (String = "text/event-stream"))),
        (status = ACCEPTED, description = "Parked, or in the background", body = RunResult)))]
pub async fn resume_run(
    State(app): State<App>,
    caller: Caller,
    Segment(id): Segment,
    _: Params<NoParams>,
    headers: HeaderMap,
    Body(ResumeRun { yes, stream, background }): Body<ResumeRun>,
) -> ApiResult<Response> {
    let run = app.resume_run(&caller, &id, yes).await?;
    deliver(&app, &caller, run, stream || wants_events(&headers), background).await
}

async fn deliver(app: &App, caller: &Caller, run: Following, stream: bool, background: bool) -> ApiResult<Response> {
    if stream && !background {
        return Ok(events::stream(run));
    }
    let report = if background { app.run_report(caller, run.id()).await? } else { run.report().await? };
    let status = match &report.error {
        _ if background || report.status == Status::Parked => StatusCode::ACCEPTED,
        error => error.as_ref().map_or(StatusCode::OK, status_of),
    };
    Ok(answer(status, Duration::ZERO, RunResult::from(report)))
}

/// Stop a run
///
/// A parked run's questions are withdrawn. A cancelled run can be resumed.
#[utoipa::path(post, path = "/v1/runs/{id}/cancel", tag = "runs", params(("id" = String, Path)),
    responses((status = OK, body = RunResult)))]
pub async fn cancel_run(
    State(app): State<App>,
    caller: Caller,
    Segment(id): Segment,
    _: Params<NoParams>,
) -> ApiResult<Json<RunResult>> {
    Ok(Json(RunResult { ok: true, report: app.cancel_run(&caller, &id).await? }))
}

/// The text of what a run was asked.
pub fn prompt_of(run: &Run) -> String {
    let texts = run.start().prompt.iter().map(|part| match part {
        Part::Text { text } => text.clone(),
        Part::Image { mime_type, .. } | Part::Audio { mime_type, .. } => format!("({mime_type})"),
        Part::Resource { resource } => format!("({})", resource.uri),
    });
    texts.collect::<Vec<_>>().join("\n")
}

fn started(run: &Run) -> String {
    timestamp(run.records().first().map_or(0, |first| first.at))
}

#[derive(Serialize, ToSchema)]
pub struct RunDetails {
    #[serde(flatten)]
    result: RunResult,
    /// The one of `[agents]` that was asked. `agent` is the one that answered, which may be its child.
    asked_agent: Option<String>,
    prompt: String,
    started: String,
    dry_run: bool,
}

impl RunDetails {
    pub fn of(run: &Run) -> ApiResult<Self> {
        let (dry_run, asked_agent) = (run.start().dry_run, run.start().agent.clone());
        Ok(Self { result: run.report()?.into(), asked_agent, prompt: prompt_of(run), started: started(run), dry_run })
    }
}

/// How a run has gone so far
#[utoipa::path(get, path = "/v1/runs/{id}", tag = "runs", params(("id" = String, Path)),
    responses((status = OK, body = RunDetails)))]
pub async fn get_run(State(app): State<App>, caller: Caller, Segment(id): Segment) -> ApiResult<Json<RunDetails>> {
    RunDetails::of(&app.open_run(&caller, &id).await?).map(Json)
}

/// Delete a run's prompts, replies and results
///
/// Its calls stay on the record.
#[utoipa::path(delete, path = "/v1/runs/{id}", tag = "runs", params(("id" = String, Path)),
    responses((status = OK, body = Done)))]
pub async fn delete_run(
    State(app): State<App>,
    caller: Caller,
    Segment(id): Segment,
    _: Params<NoParams>,
) -> ApiResult<Json<Done>> {
    app.delete_run(&caller, &id).await.map(|()| Json(Done { ok: true }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RunPage {
    /// 50 unless given, and at most 1,000.
    limit: Option<u32>,
    /// The `next` of the page before.
    before: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct RunList {
    ok: bool,
    runs: Vec<RunSummary>,
    next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct RunSummary {
    run_id: String,
    #[schema(value_type = String)]
    status: Status,
    agent: Option<String>,
    /// Its beginning.
    prompt: String,
    started: String,
    session: Option<String>,
    model_calls: u64,
    tool_calls: u64,
    cost_usd: Option<f64>,
    duration_ms: u64,
}

/// List the caller's runs, the newest first
#[utoipa::path(get, path = "/v1/runs", tag = "runs", params(RunPage), responses((status = OK, body = RunList)))]
pub async fn list_runs(
    State(app): State<App>,
    caller: Caller,
    Params(page): Params<RunPage>,
) -> ApiResult<Json<RunList>> {
    let (gate, limit) = (app.gate(), page_size(page.limit));
    let (store, owner) = (gate.store(), caller.owner(&gate));
    let names = store.runs_before(&owner, page.before.unwrap_or(i64::MAX), limit).await?;
    let next = names.last().filter(|_| names.len() == limit as usize).map(|last| last.number);
    let mut runs = vec![];
    for name in names {
        tokio::task::consume_budget().await;
        // It may have been deleted since, and one that cannot be read must not hide the rest.
        let Ok(run) = Run::skim(store, &owner, name).await else { continue };
        let Ok(Report { run_id, status, session, model_calls, tool_calls, cost_usd, duration_ms, .. }) = run.report()
        else {
            continue;
        };
        let (agent, started) = (run.start().agent.clone(), started(&run));
        let prompt = clip(&prompt_of(&run), MAX_SHOWN).into();
        runs.push(RunSummary {
            run_id,
            status,
            agent,
            prompt,
            started,
            session,
            model_calls,
            tool_calls,
            cost_usd,
            duration_ms,
        });
    }
    Ok(Json(RunList { ok: true, runs, next }))
}
