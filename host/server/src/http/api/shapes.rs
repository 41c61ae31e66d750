//! The shapes that several routes share.
//!
//! Those that end in `Shape` only describe a type of another crate to OpenAPI. A test holds real answers against them.

use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

/// The most items in one page of a list.
const MAX_PAGE: u32 = 1000;
const USUAL_PAGE: u32 = 50;

/// The size of a page, given what was asked for.
pub fn page_size(limit: Option<u32>) -> u32 {
    limit.unwrap_or(USUAL_PAGE).clamp(1, MAX_PAGE)
}

/// Milliseconds since 1970, in RFC 3339.
pub fn timestamp(millis: impl TryInto<u64>) -> String {
    // The last moment that has a four-digit year.
    const LAST: u64 = 253_402_300_799_000;
    let since = Duration::from_millis(millis.try_into().unwrap_or(0).min(LAST));
    humantime::format_rfc3339_millis(UNIX_EPOCH + since).to_string()
}

// A misspelt `dry_run` must not make the change real.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DryRun {
    /// List the changes, and make none.
    pub dry_run: bool,
}

/// Success, with nothing to add.
#[derive(Serialize, ToSchema)]
pub struct Done {
    pub ok: bool,
}

/// A refusal or a failure. That of a call or a run has its other fields too.
#[derive(Serialize, ToSchema)]
pub struct Failure {
    ok: bool,
    error: ErrorShape,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Error)]
pub struct ErrorShape {
    /// Such as `denied`, `invalid_arguments` or `unconfirmed`. These names never change.
    code: String,
    message: String,
    /// What to do about it.
    hint: Option<String>,
    /// A tool's own name for its error.
    kind: Option<String>,
    /// The same request may succeed later.
    retryable: Option<bool>,
}

/// A piece of a prompt or a result, as in MCP.
#[derive(Serialize, ToSchema)]
#[schema(as = Part)]
#[serde(rename_all = "camelCase")]
pub struct PartShape {
    /// `text`, `image`, `audio` or `resource`.
    r#type: String,
    text: Option<String>,
    /// In base64.
    data: Option<String>,
    mime_type: Option<String>,
    resource: Option<Value>,
}

/// Something that a call did, or would do in a dry run.
#[derive(Serialize, ToSchema)]
#[schema(as = Effect)]
pub struct EffectShape {
    /// Such as `create`, `modify`, `delete` or `request`.
    kind: String,
    path: Option<String>,
    method: Option<String>,
    url: Option<String>,
    status: Option<u16>,
}

/// As `toolcell call --json` prints it.
#[derive(Serialize, ToSchema)]
#[schema(as = Outcome)]
pub struct OutcomeShape {
    ok: bool,
    call_id: String,
    content: Option<Vec<PartShape>>,
    structured: Option<Value>,
    error: Option<ErrorShape>,
    /// The result was stored under the key, and nothing ran.
    replayed: bool,
    cached: bool,
    /// What the tool tried and was not granted.
    denied: Vec<Value>,
    effects: Vec<EffectShape>,
    /// The question that waits. Once it is answered, the same request goes on.
    approval_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Usage)]
pub struct UsageShape {
    input_tokens: u64,
    output_tokens: u64,
}

/// As `toolcell ask --json` prints it.
#[derive(Serialize, ToSchema)]
#[schema(as = Report)]
pub struct ReportShape {
    run_id: String,
    /// `running`, `completed`, `parked`, `cancelled`, `failed` or `interrupted`.
    status: String,
    output: Option<String>,
    structured: Option<Value>,
    error: Option<ErrorShape>,
    /// The questions that a parked run waits for.
    approvals: Option<Vec<String>>,
    session: Option<String>,
    model_calls: u64,
    tool_calls: u64,
    usage: UsageShape,
    cost_usd: Option<f64>,
    duration_ms: u64,
    calls: Vec<Value>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Tool)]
pub struct ToolShape {
    name: String,
    description: String,
    input_schema: Value,
    output_schema: Option<Value>,
    /// `read`, `write` or `destructive`.
    effect: String,
}
