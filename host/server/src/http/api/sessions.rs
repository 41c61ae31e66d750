//! A caller's sessions. One begins with the first run that names it.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use toolcell_agent::{Report, Run, Status};
use toolcell_core::text::clip;
use toolcell_core::{Code, Error};
use toolcell_store::runs::RunRef;
use utoipa::{IntoParams, ToSchema};

use super::runs::{NoParams, prompt_of};
use super::shapes::{Done, page_size, timestamp};
use crate::http::{ApiError, ApiResult, App, Caller, Params, Segment};

/// The older turns of a session are left out once its prompts and answers come to this many bytes.
const MAX_SHOWN: usize = 32 << 20;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SessionPage {
    /// 1,000 unless given, and no more.
    limit: Option<u32>,
    /// The `next` of the page before.
    before: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct SessionList {
    ok: bool,
    sessions: Vec<SessionSummary>,
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct SessionSummary {
    name: String,
    turns: i64,
    updated: String,
}

/// List the caller's sessions, the most recently used first
#[utoipa::path(get, path = "/v1/sessions", tag = "sessions", params(SessionPage),
    responses((status = OK, body = SessionList)))]
pub async fn list_sessions(
    State(app): State<App>,
    caller: Caller,
    Params(page): Params<SessionPage>,
) -> ApiResult<Json<SessionList>> {
    let (gate, limit) = (app.gate(), page_size(page.limit.or(Some(u32::MAX))));
    let place = |text: &str| text.split_once('.').and_then(|(time, run)| time.parse().ok().zip(run.parse().ok()));
    let before = page.before.as_deref().map_or(Some((i64::MAX, i64::MAX)), place);
    let before = before.ok_or_else(|| ApiError::bad("`before` names no page", "give the `next` of the page before"))?;
    let sessions = gate.store().sessions_before(&caller.owner(&gate), before, limit).await?;
    let last = sessions.last().filter(|_| sessions.len() == limit as usize);
    let next = last.map(|last| format!("{}.{}", last.updated, last.newest));
    let sessions = sessions.into_iter().map(|it| SessionSummary {
        name: it.name,
        turns: it.turns,
        updated: timestamp(it.updated),
    });
    Ok(Json(SessionList { ok: true, sessions: sessions.collect(), next }))
}

#[derive(Serialize, ToSchema)]
pub struct SessionDetails {
    ok: bool,
    session: String,
    /// The latest 1,000 or 32 MiB, the oldest first. Those that are going on, parked or failed are among them.
    turns: Vec<SessionTurn>,
}

#[derive(Serialize, ToSchema)]
pub struct SessionTurn {
    run_id: String,
    #[schema(value_type = String)]
    status: Status,
    prompt: String,
    output: Option<String>,
}

/// The newest first, each with whether it was taken back.
async fn runs_of(app: &App, caller: &Caller, name: &str) -> ApiResult<Vec<(RunRef, bool)>> {
    let gate = app.gate();
    let runs = gate.store().session_runs(&caller.owner(&gate), name).await?;
    if runs.is_empty() {
        let message = format!("the caller has no session `{}`", clip(name, 200));
        return Err(Error::new(Code::NotFound, message).hint("`GET /v1/sessions` lists their sessions").into());
    }
    Ok(runs)
}

/// Read a session
#[utoipa::path(get, path = "/v1/sessions/{name}", tag = "sessions", params(("name" = String, Path)),
    responses((status = OK, body = SessionDetails)))]
pub async fn get_session(
    State(app): State<App>,
    caller: Caller,
    Segment(name): Segment,
) -> ApiResult<Json<SessionDetails>> {
    let (gate, mut turns, mut size) = (app.gate(), vec![], 0);
    let kept = runs_of(&app, &caller, &name).await?.into_iter().filter(|(_, taken_back)| !taken_back);
    for (run, _) in kept.take(page_size(Some(u32::MAX)) as usize) {
        tokio::task::consume_budget().await;
        let run = Run::load(gate.store(), &caller.owner(&gate), run).await?;
        let Report { run_id, status, output, .. } = run.report()?;
        let prompt = prompt_of(&run);
        size += prompt.len() + output.as_ref().map_or(0, String::len);
        turns.push(SessionTurn { run_id, status, prompt, output });
        if size >= MAX_SHOWN {
            break;
        }
    }
    turns.reverse();
    Ok(Json(SessionDetails { ok: true, session: name, turns }))
}

/// Delete a session and its runs
#[utoipa::path(delete, path = "/v1/sessions/{name}", tag = "sessions", params(("name" = String, Path)),
    responses((status = OK, body = Done)))]
pub async fn delete_session(
    State(app): State<App>,
    caller: Caller,
    Segment(name): Segment,
    _: Params<NoParams>,
) -> ApiResult<Json<Done>> {
    for (run, _) in runs_of(&app, &caller, &name).await? {
        match run.is_elsewhere() {
            true => app.gate().store().delete_run(run.number).await?,
            false => app.delete_run(&caller, &run.id).await?,
        }
    }
    Ok(Json(Done { ok: true }))
}
