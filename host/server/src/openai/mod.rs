//! Agents behind OpenAI's APIs and apx-agent's, so that existing clients can talk to them.

mod chat;
mod conversation;
mod invocations;
mod response;
mod responses;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use toolcell_agent::{Report, Status, Task};
use toolcell_core::{Code, Error};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::agents::{self, MAIN};
use crate::http::{ApiError, App, Caller, Following, NewRun, Segment, idempotency_key};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(chat::create))
        .routes(routes!(responses::create))
        .routes(routes!(responses::get, responses::delete))
        .routes(routes!(responses::cancel))
        .routes(routes!(invocations::invoke))
        .routes(routes!(invocations::card))
        .routes(routes!(models))
        .routes(routes!(model))
        .route("/responses", axum::routing::post(responses::create))
}

/// What the three ways to start a run have in common. Other fields, such as `temperature`, are the agent's to set.
#[derive(Deserialize)]
struct Common {
    model: Option<String>,
    stream: Option<bool>,
    dry_run: Option<bool>,
    /// Only its `session_id` is read. Who calls is never taken from a body.
    #[serde(default)]
    custom_inputs: Value,
    #[serde(default)]
    tool_choice: Value,
    #[serde(default)]
    function_call: Value,
}

impl Common {
    /// Many clients send the name of a vendor's model, so where there is only `[agent]`, any name means it. Where there
    /// is a choice, a misspelt name must not run an agent that may have more tools.
    fn agent(&self, app: &App) -> Result<Option<String>> {
        let has_choice = !app.gate().project().config.agents.is_empty();
        let name = self.model.as_deref().filter(|name| has_choice && !name.is_empty());
        Ok(agents::require(app, name.unwrap_or(MAIN))?)
    }

    /// Unless the run can be found again, by its key or because it is `kept`, it ends with its connection.
    async fn start(
        &self,
        app: &App,
        caller: &Caller,
        headers: &HeaderMap,
        mut task: Task,
        kept: bool,
    ) -> Result<Following> {
        // Many clients offer their `tools` with every request. A model is free not to call them, unless it is told to.
        let is_free =
            |choice: &Value| choice.is_null() || choice == "auto" || choice == "none" || choice["mode"] == "auto";
        if !is_free(&self.tool_choice) || !is_free(&self.function_call) {
            let hint = "leave `tool_choice` out; for JSON, ask with `response_format`";
            return Err(bad("the agent calls only its own tools, so it cannot be made to call the client's", hint));
        }
        task.session = self.custom_inputs["session_id"].as_str().map(Into::into).or(task.session);
        let key = idempotency_key(headers)?;
        let kept = kept || key.is_some();
        let dry_run = self.dry_run.unwrap_or_default();
        let run =
            app.start_run(caller, NewRun { agent: self.agent(app)?, task, key, dry_run, ..NewRun::default() }).await?;
        Ok(if kept { run } else { run.cancel_on_drop() })
    }
}

type Result<T, E = Failure> = std::result::Result<T, E>;

/// An error in OpenAI's shape.
struct Failure {
    cause: ApiError,
    /// The run, with the questions that it waits for.
    run: Option<Box<(String, Vec<String>)>>,
}

impl<E: Into<ApiError>> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self { cause: cause.into(), run: None }
    }
}

impl Failure {
    fn message(&self) -> String {
        let Error { message, hint, .. } = &*self.cause.error;
        hint.as_ref().map_or_else(|| message.clone(), |hint| format!("{message}; {hint}"))
    }

    fn body(&self) -> Value {
        let kind = if self.cause.status.is_server_error() { "server_error" } else { "invalid_request_error" };
        let mut error = json!({"message": self.message(), "type": kind, "code": self.cause.error.code, "param": null});
        if let Some((id, approvals)) = self.run.as_deref() {
            (error["run_id"], error["approvals"]) = (json!(id), json!(approvals));
        }
        json!({"ok": false, "error": error})
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let body = Json(self.body());
        match self.run {
            // OpenAI's clients would send a 409 or a 502 again, and a second run would repeat the effects of the first.
            Some(_) => (self.cause.status, [("x-should-retry", "false")], body).into_response(),
            None => (self.cause.into_response().into_parts().0, body).into_response(),
        }
    }
}

fn bad(message: impl Into<String>, hint: &str) -> Failure {
    ApiError::bad(message.into(), hint).into()
}

/// The report of a run that is completed, and the failure of any other.
fn completed(id: &str, end: toolcell_core::Result<Report>) -> Result<Report> {
    let (error, approvals) = match end {
        Ok(report) if report.status == Status::Completed => return Ok(report),
        Ok(Report { error, status, approvals, .. }) => {
            (error.unwrap_or_else(|| Error::new(Code::Cancelled, format!("the run is {status}"))), approvals)
        }
        Err(error) => (error, vec![]),
    };
    let error = match approvals.is_empty() {
        true => error,
        false => error.hint(format!("answer in the console, and the run `{id}` goes on")),
    };
    Err(Failure { cause: error.into(), run: Some(Box::new((id.into(), approvals))) })
}

fn seconds() -> i64 {
    toolcell_store::now() / 1000
}

fn as_model(id: &str) -> Value {
    json!({"id": id, "object": "model", "created": 0, "owned_by": "toolcell"})
}

/// List the agents as models.
#[utoipa::path(get, path = "/v1/models", tag = "openai", responses((status = 200, body = Object)))]
async fn models(State(app): State<App>) -> Json<Value> {
    let gate = app.gate();
    let names =
        [MAIN].into_iter().chain(gate.project().config.agents.keys().map(String::as_str).filter(|name| *name != MAIN));
    Json(json!({"object": "list", "data": names.map(as_model).collect::<Vec<_>>()}))
}

/// Get an agent as a model.
#[utoipa::path(get, path = "/v1/models/{id}", tag = "openai", params(("id" = String, Path)), responses((status = 200, body = Object)))]
async fn model(State(app): State<App>, Segment(id): Segment) -> Result<Json<Value>> {
    Ok(agents::require(&app, &id).map(|_| Json(as_model(&id)))?)
}
