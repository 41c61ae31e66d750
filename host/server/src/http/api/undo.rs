//! Taking back what a call or a run did.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use toolcell_core::Action;
use toolcell_gate::Undone;
use utoipa::ToSchema;

use super::shapes::{DryRun, EffectShape};
use crate::http::error::crashed;
use crate::http::{ApiResult, App, Body, Caller, Params, Segment};

#[derive(Serialize, ToSchema)]
pub struct UndoResult {
    ok: bool,
    /// The undo can itself be undone by this id.
    call_id: Option<String>,
    #[schema(value_type = Vec<EffectShape>)]
    effects: Vec<Action>,
    /// What nothing can take back, such as a request that was sent.
    #[schema(value_type = Vec<EffectShape>)]
    not_undone: Vec<Action>,
}

/// Undo a call or a run of the caller's
///
/// Fails with `conflict` rather than destroy a later edit.
#[utoipa::path(post, path = "/v1/undo/{id}", tag = "tools", params(("id" = String, Path), DryRun),
    responses((status = OK, body = UndoResult)))]
pub async fn undo(
    State(app): State<App>,
    caller: Caller,
    Segment(id): Segment,
    Params(query): Params<DryRun>,
    Body(body): Body<DryRun>,
) -> ApiResult<Json<UndoResult>> {
    let (gate, dry_run) = (app.gate(), query.dry_run || body.dry_run);
    if !dry_run {
        caller.require_own_approval("an undo is a change too; an operator can run `toolcell undo` with a call's id")?;
    }
    // A commit must not be dropped half-way because its client has left.
    let undone = app
        .0
        .work
        .spawn(async move { gate.undo_as(caller.id(), caller.identity().as_deref(), &id, dry_run).await })
        .await;
    let undone = undone.map_err(|_| crashed("undo"))?;
    let Undone { call_id, effects, not_undone } = undone?;
    Ok(Json(UndoResult { ok: true, call_id, effects, not_undone }))
}
