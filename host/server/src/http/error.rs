//! A failure as an HTTP answer.

use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::RETRY_AFTER;
use serde_json::json;
use toolcell_core::{Code, Error};

/// The result of a handler.
pub type ApiResult<T> = Result<T, ApiError>;

/// Answers as `{"ok": false, "error": {…}}`.
#[derive(Clone, Debug)]
pub struct ApiError {
    pub status: StatusCode,
    pub error: Box<Error>,
    /// How long to wait after a 429 or a 503.
    pub wait: Duration,
}

/// The status that goes with a failure. What a tool did wrong is a 4xx, since clients repeat a 5xx unasked.
pub fn status_of(error: &Error) -> StatusCode {
    match error.code {
        Code::Config | Code::InvalidArguments => StatusCode::BAD_REQUEST,
        Code::Denied => StatusCode::FORBIDDEN,
        Code::UnknownTool | Code::NotFound => StatusCode::NOT_FOUND,
        Code::Unconfirmed | Code::Parked | Code::Cancelled | Code::Conflict | Code::KeyConflict | Code::InDoubt => {
            StatusCode::CONFLICT
        }
        Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Code::Limit | Code::Storage if error.retryable => StatusCode::SERVICE_UNAVAILABLE,
        Code::Model => StatusCode::BAD_GATEWAY,
        Code::Storage | Code::Tampered => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    }
}

impl ApiError {
    /// A failure with another status than its code's.
    pub fn new(status: StatusCode, error: Error) -> Self {
        Self { status, error: error.into(), wait: Duration::ZERO }
    }

    /// A request that is wrong in itself.
    pub fn bad(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Error::new(Code::InvalidArguments, message).hint(hint).into()
    }

    /// Something that the caller may not do.
    pub fn forbidden(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Error::new(Code::Denied, message).hint(hint).into()
    }

    /// The caller has used up their share of what `server.limits.KEY` allows.
    pub(crate) fn too_many(message: String, key: &str) -> Self {
        let hint = format!("try again soon, or raise `{key}` in [server.limits]");
        Error { retryable: true, ..Error::new(Code::RateLimited, message).hint(hint) }.into()
    }

    /// The server cannot take the request now, whoever sends it.
    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Error { retryable: true, ..Error::new(Code::Limit, message).hint("try again soon") }.into()
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self::new(status_of(&error), error)
    }
}

impl From<ApiError> for Error {
    fn from(failure: ApiError) -> Self {
        *failure.error
    }
}

/// For a task that has panicked.
pub(crate) fn crashed(what: &str) -> Error {
    Error::new(Code::Trap, format!("the {what} failed inside toolcell")).hint("please report this")
}

/// `body` as JSON, with the `Retry-After` that the status calls for.
pub(crate) fn answer(status: StatusCode, wait: Duration, body: impl serde::Serialize) -> Response {
    let mut response = (status, Json(body)).into_response();
    if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
        response.headers_mut().insert(RETRY_AFTER, (wait.as_secs() + 1).into());
    }
    response
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        answer(self.status, self.wait, json!({"ok": false, "error": self.error}))
    }
}
