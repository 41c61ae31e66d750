//! The record, and the results of evals.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, time};
use toolcell_store::audit::{Cursor, Filter};
use utoipa::{IntoParams, ToSchema};

use super::shapes::{ErrorShape, page_size, timestamp};
use crate::http::error::crashed;
use crate::http::{ApiError, ApiResult, App, Caller, Params, Role, Segment};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// A name, or a glob such as `fs_*`.
    tool: Option<String>,
    /// Another's needs the role `auditor`.
    caller: Option<String>,
    /// `ok`, `failed` or an error code.
    outcome: Option<String>,
    run_id: Option<String>,
    /// Such as `2h`, `2027-01-02` or RFC 3339.
    since: Option<String>,
    until: Option<String>,
    /// Also intents, and the answers to questions.
    #[serde(default)]
    all: bool,
    /// 50 unless given, and at most 1,000.
    limit: Option<u32>,
    /// The `next` of the page before.
    before: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct Records {
    ok: bool,
    /// Each has `seq`, `time`, `event`, `call_id`, `tool`, `caller` and `outcome`, and where there are any `run_id`,
    /// `arguments`, `decisions`, `denied` and `effects`.
    #[schema(value_type = Vec<Object>)]
    records: Vec<Value>,
    /// A page may be short, or empty, and still have one.
    next: Option<i64>,
}

/// A time in a query, in which a blank is none.
pub fn moment(text: Option<&str>) -> ApiResult<Option<time::Moment>> {
    Ok(text.filter(|text| !text.is_empty()).map(|text| time::parse(text, toolcell_store::now())).transpose()?)
}

/// Search the record, the newest first
///
/// The caller's own calls, and with the role `auditor` everybody's.
#[utoipa::path(get, path = "/v1/audit", tag = "record", params(AuditQuery), responses((status = OK, body = Records)))]
pub async fn search_record(
    State(app): State<App>,
    caller: Caller,
    Params(query): Params<AuditQuery>,
) -> ApiResult<Json<Records>> {
    // A form sends its empty fields too.
    let [tool, whose, outcome, run_id] =
        [query.tool, query.caller, query.outcome, query.run_id].map(|text| text.filter(|text| !text.is_empty()));
    if whose.as_ref().is_some_and(|whose| whose != caller.id()) {
        caller.require(Role::Auditor)?;
    }
    if let Some(outcome) = outcome.as_deref().filter(|outcome| !["ok", Filter::FAILED].contains(outcome)) {
        let unknown = |_| {
            ApiError::bad(format!("`{}` is not an outcome", clip(outcome, 100)), "give `ok`, `failed` or an error code")
        };
        Code::deserialize(json!(outcome)).map_err(unknown)?;
    }
    let gate = app.gate();
    let filter = Filter {
        project: Some(gate.project().id().into()),
        tool: tool
            .map(TryInto::try_into)
            .transpose()
            .map_err(|cause| ApiError::bad(cause, "give a name, or a glob such as `fs_*`"))?,
        caller: if caller.has(Role::Auditor) { whose } else { Some(caller.id().into()) },
        outcome,
        run_id,
        since: moment(query.since.as_deref())?.map(|moment| moment.start),
        until: moment(query.until.as_deref())?.map(|moment| moment.end),
        every_event: query.all,
    };
    let page = gate
        .store()
        .search(&filter, query.before.map_or(Cursor::Newest, Cursor::Before), page_size(query.limit) as usize)
        .await?;
    let records = page.records.iter().map(|record| {
        let mut fields = json!(record);
        fields["time"] = timestamp(record.entry.time).into();
        fields
    });
    let next = if let Some(Cursor::Before(seq)) = page.next { Some(seq) } else { None };
    Ok(Json(Records { ok: true, records: records.collect(), next }))
}

#[derive(Serialize, ToSchema)]
pub struct Chain {
    ok: bool,
    intact: bool,
    /// `seq` and `hash` of the last record.
    #[schema(value_type = Option<Object>)]
    head: Option<toolcell_store::audit::Head>,
    /// Where it is broken.
    #[schema(value_type = Option<ErrorShape>)]
    problem: Option<Error>,
}

/// Check the whole chain
///
/// Needs the role `auditor`.
#[utoipa::path(get, path = "/v1/audit/verify", tag = "record", responses((status = OK, body = Chain)))]
pub async fn verify_record(State(app): State<App>, caller: Caller) -> ApiResult<Json<Chain>> {
    // It reads every record, so it gets one thread, and none of those that answer requests.
    static TURN: Mutex<()> = Mutex::const_new(());
    caller.require(Role::Auditor)?;
    let (store, turn) = (app.gate().store().clone(), TURN.lock().await);
    let verified = tokio::task::spawn_blocking(move || (Handle::current().block_on(store.verify()), turn).0).await;
    let (head, problem) = match verified.map_err(|_| crashed("check"))? {
        Ok(head) => (Some(head), None),
        Err(error) if error.code == Code::Tampered => (None, Some(error)),
        Err(error) => return Err(error.into()),
    };
    Ok(Json(Chain { ok: true, intact: problem.is_none(), head, problem }))
}

#[derive(Serialize, ToSchema)]
pub struct EvalList {
    ok: bool,
    evals: Vec<EvalEntry>,
}

#[derive(Serialize, ToSchema)]
pub struct EvalEntry {
    id: String,
    file: String,
    time: String,
    total: i64,
    passed: i64,
}

/// List the latest 1,000 results of `toolcell eval`, the newest first
///
/// Needs the role `auditor`.
#[utoipa::path(get, path = "/v1/evals", tag = "record", responses((status = OK, body = EvalList)))]
pub async fn list_evals(State(app): State<App>, caller: Caller) -> ApiResult<Json<EvalList>> {
    caller.require(Role::Auditor)?;
    let gate = app.gate();
    let evals = gate.store().evals(gate.project().id(), page_size(Some(u32::MAX))).await?.into_iter();
    let evals = evals.map(|it| EvalEntry {
        id: it.id,
        file: it.file,
        time: timestamp(it.time),
        total: it.total,
        passed: it.passed,
    });
    Ok(Json(EvalList { ok: true, evals: evals.collect() }))
}

#[derive(Serialize, ToSchema)]
pub struct EvalResult {
    ok: bool,
    /// As `toolcell eval --json` printed it.
    #[schema(value_type = Object)]
    eval: Value,
}

/// Read one result, with its cases
///
/// Needs the role `auditor`.
#[utoipa::path(get, path = "/v1/evals/{id}", tag = "record", params(("id" = String, Path)),
    responses((status = OK, body = EvalResult)))]
pub async fn get_eval(State(app): State<App>, caller: Caller, Segment(id): Segment) -> ApiResult<Json<EvalResult>> {
    caller.require(Role::Auditor)?;
    let gate = app.gate();
    let missing = || {
        Error::new(Code::NotFound, format!("there is no eval `{}`", clip(&id, 100))).hint("`GET /v1/evals` lists them")
    };
    Ok(Json(EvalResult { ok: true, eval: gate.store().eval(gate.project().id(), &id).await?.ok_or_else(missing)? }))
}
