//! The caller's memories. Their times are milliseconds since 1970.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use toolcell_memory::{Changed, Hit, Memories, Memory, Note, Query, Timeline, Version};
use utoipa::{IntoParams, ToSchema};

use super::audit::moment;
use super::runs::NoParams;
use crate::http::{ApiResult, App, Body, Caller, Params, Segment};

fn memories(app: &App, caller: &Caller) -> ApiResult<Memories> {
    Ok(app.gate().memories(caller.id())?)
}

#[derive(Serialize, ToSchema)]
#[schema(as = Memory)]
pub struct MemoryShape {
    id: String,
    namespace: String,
    text: String,
    tags: Vec<String>,
    importance: u8,
    created: i64,
    updated: i64,
    /// Of one that was recalled: how well it fits, from 0 to 1.
    score: Option<f64>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MemoryPage {
    /// `default` unless given; `*` is all of them.
    namespace: Option<String>,
    tag: Option<String>,
    limit: Option<usize>,
    #[serde(default)]
    offset: usize,
}

#[derive(Serialize, ToSchema)]
pub struct MemoryList {
    ok: bool,
    #[schema(value_type = Vec<MemoryShape>)]
    memories: Vec<Memory>,
}

/// List the caller's memories, the newest first
#[utoipa::path(get, path = "/v1/memory", tag = "memory", params(MemoryPage), responses((status = OK, body = MemoryList)))]
pub async fn list_memories(
    State(app): State<App>,
    caller: Caller,
    Params(page): Params<MemoryPage>,
) -> ApiResult<Json<MemoryList>> {
    let MemoryPage { namespace, tag, limit, offset } = page;
    let query = Query { namespace, tags: tag.into_iter().collect(), limit, offset, ..Query::default() };
    Ok(Json(MemoryList { ok: true, memories: memories(&app, &caller)?.list(&query).await? }))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Recall)]
pub struct QueryShape {
    query: String,
    namespace: Option<String>,
    tags: Option<Vec<String>>,
    limit: Option<usize>,
    threshold: Option<f32>,
}

#[derive(Serialize, ToSchema)]
pub struct Recalled {
    ok: bool,
    #[schema(value_type = Vec<MemoryShape>)]
    memories: Vec<Hit>,
}

/// Find the memories that fit some words, the best first
#[utoipa::path(post, path = "/v1/memory/recall", tag = "memory", request_body = QueryShape,
    responses((status = OK, body = Recalled)))]
pub async fn recall(State(app): State<App>, caller: Caller, Body(query): Body<Query>) -> ApiResult<Json<Recalled>> {
    let _place = app.admit_call(&caller)?;
    Ok(Json(Recalled { ok: true, memories: memories(&app, &caller)?.recall(&query).await? }))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Note)]
pub struct NoteShape {
    text: String,
    namespace: Option<String>,
    tags: Option<Vec<String>>,
    /// 1 to 10.
    importance: Option<u8>,
    /// Such as `7d`.
    expires_in: Option<String>,
    /// Replaces the memory that has this key.
    key: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Remembered {
    ok: bool,
    #[schema(value_type = MemoryShape)]
    memory: Memory,
}

/// Remember something
#[utoipa::path(post, path = "/v1/memory", tag = "memory", request_body = NoteShape, responses((status = OK, body = Remembered)))]
pub async fn remember(
    State(app): State<App>,
    caller: Caller,
    _: Params<NoParams>,
    Body(note): Body<Note>,
) -> ApiResult<Json<Remembered>> {
    let _place = app.admit_call(&caller)?;
    Ok(Json(Remembered { ok: true, memory: memories(&app, &caller)?.remember(note).await? }))
}

#[derive(Serialize, ToSchema)]
pub struct MemoryChange {
    ok: bool,
    #[serde(flatten)]
    #[schema(value_type = ChangedShape)]
    changed: Changed,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Changed)]
pub struct ChangedShape {
    /// A rollback to this id, or an undo of it, takes the change back.
    change_id: Option<String>,
    /// Each has `id`, `before` and `after`.
    changes: Vec<serde_json::Value>,
}

/// Forget a memory
///
/// It stays in the timeline, so a rollback can bring it back.
#[utoipa::path(delete, path = "/v1/memory/{id}", tag = "memory", params(("id" = String, Path)),
    responses((status = OK, body = MemoryChange)))]
pub async fn forget(
    State(app): State<App>,
    caller: Caller,
    Segment(id): Segment,
    _: Params<NoParams>,
) -> ApiResult<Json<MemoryChange>> {
    Ok(Json(MemoryChange { ok: true, changed: memories(&app, &caller)?.forget(&id).await? }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VersionPage {
    /// Such as `2h`, `2027-01-02` or RFC 3339.
    since: Option<String>,
    until: Option<String>,
    /// Of a memory, a change or a run.
    id: Option<String>,
    limit: Option<usize>,
    #[serde(default)]
    offset: usize,
}

#[derive(Serialize, ToSchema)]
pub struct Versions {
    ok: bool,
    /// Each has `id`, `time`, `change_id`, `run_id`, `operation`, `namespace` and `item`.
    #[schema(value_type = Vec<Object>)]
    versions: Vec<Version>,
}

/// The changes to the caller's memories
#[utoipa::path(get, path = "/v1/memory/timeline", tag = "memory", params(VersionPage), responses((status = OK, body = Versions)))]
pub async fn memory_timeline(
    State(app): State<App>,
    caller: Caller,
    Params(page): Params<VersionPage>,
) -> ApiResult<Json<Versions>> {
    let since = moment(page.since.as_deref())?.map(|moment| moment.start);
    let until = moment(page.until.as_deref())?.map(|moment| moment.end - 1);
    let timeline = Timeline { since, until, id: page.id, limit: page.limit, offset: page.offset };
    Ok(Json(Versions { ok: true, versions: memories(&app, &caller)?.timeline(&timeline).await? }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// A time, or the id of a run or a change to go back to before.
    to: String,
    /// List the changes, and make none.
    #[serde(default)]
    dry_run: bool,
}

/// Put the caller's memories back as they were
#[utoipa::path(post, path = "/v1/memory/rollback", tag = "memory", request_body = Rollback,
    responses((status = OK, body = MemoryChange)))]
pub async fn rollback(
    State(app): State<App>,
    caller: Caller,
    _: Params<NoParams>,
    Body(Rollback { to, dry_run }): Body<Rollback>,
) -> ApiResult<Json<MemoryChange>> {
    let (memories, _place) = (memories(&app, &caller)?, app.admit_call(&caller)?);
    Ok(Json(MemoryChange { ok: true, changed: memories.rollback(memories.point(&to).await?, dry_run).await? }))
}
