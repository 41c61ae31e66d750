//! The questions that wait for a person.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use toolcell_core::{Answer, Subject};
use toolcell_store::approvals::{Approval, Needs};
use utoipa::ToSchema;

use super::runs::NoParams;
use super::shapes::timestamp;
use crate::http::{ApiResult, App, Body, Caller, Params, Segment};

#[derive(Serialize, ToSchema)]
pub struct Question {
    id: String,
    tool: String,
    call_id: String,
    run_id: Option<String>,
    /// Whose call it is.
    caller: String,
    time: String,
    summary: String,
    /// Exactly what a yes allows. By its `kind`: `call` has `arguments`, `request` has `method`, `url`, `headers` and
    /// `body`, and `files` has `changes` and `diff`.
    #[schema(value_type = Object)]
    effect: Subject,
    /// Whether a yes from this caller would count.
    can_approve: bool,
    /// What "always" would mean, where it can be said.
    always: Option<String>,
}

impl Question {
    fn of(approval: Approval, reader: &Caller) -> Self {
        let can_approve = reader.may_approve(&approval);
        let Approval { id, question, caller, run_id, time, needs, .. } = approval;
        let (summary, always) =
            (question.headline(), (can_approve && needs == Needs::Anyone).then(|| question.always()));
        let (tool, call_id, effect) = (question.tool, question.call_id, question.subject);
        Self { id, tool, call_id, run_id, caller, time: timestamp(time), summary, effect, can_approve, always }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Inbox {
    ok: bool,
    approvals: Vec<Question>,
}

/// List the waiting questions, the oldest first
///
/// The caller's own, and with the role `approver` everybody's. Of each caller's, the oldest 1,000 are listed.
#[utoipa::path(get, path = "/v1/approvals", tag = "approvals", responses((status = OK, body = Inbox)))]
pub async fn list_approvals(State(app): State<App>, caller: Caller) -> ApiResult<Json<Inbox>> {
    let waiting = app.gate().approvals_for(&caller.answerer()).await?.into_iter();
    Ok(Json(Inbox { ok: true, approvals: waiting.map(|approval| Question::of(approval, &caller)).collect() }))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approve {
    /// Also say yes in future to this caller, this build of the tool and this kind of effect.
    always: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Answered {
    ok: bool,
    #[serde(flatten)]
    question: Question,
    /// Whether its run has gone on.
    resumed: bool,
}

async fn answer(app: &App, caller: &Caller, id: &str, answer: Answer) -> ApiResult<Json<Answered>> {
    let (approval, resumed) = app.answer_and_resume(caller, id, answer).await?;
    Ok(Json(Answered { ok: true, question: Question::of(approval, caller), resumed }))
}

/// Say yes
///
/// A parked run goes on. A direct call does when the same request is sent again.
#[utoipa::path(post, path = "/v1/approvals/{id}/approve", tag = "approvals", params(("id" = String, Path)),
    request_body = Option<Approve>, responses((status = OK, body = Answered)))]
pub async fn approve(
    State(app): State<App>,
    caller: Caller,
    Segment(id): Segment,
    _: Params<NoParams>,
    Body(Approve { always }): Body<Approve>,
) -> ApiResult<Json<Answered>> {
    answer(&app, &caller, &id, if always { Answer::Always } else { Answer::Once }).await
}

/// Say no
///
/// A parked run goes on, and its model is told.
#[utoipa::path(post, path = "/v1/approvals/{id}/deny", tag = "approvals", params(("id" = String, Path)),
    responses((status = OK, body = Answered)))]
pub async fn deny(
    State(app): State<App>,
    caller: Caller,
    Segment(id): Segment,
    _: Params<NoParams>,
) -> ApiResult<Json<Answered>> {
    answer(&app, &caller, &id, Answer::No).await
}
