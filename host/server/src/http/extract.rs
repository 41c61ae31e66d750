//! Extractors that refuse in toolcell's own words.

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use bytes::Bytes;
use http::HeaderMap;
use http::request::Parts;
use serde::de::DeserializeOwned;
use toolcell_core::text::clip;

use super::{ApiError, ApiResult};

const SEE_OPENAPI: &str = "`GET /openapi.json` describes every request";

/// A JSON body, whatever its `Content-Type`. None at all counts as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let bytes = Bytes::from_request(request, state).await.map_err(|cause| refused("body", cause))?;
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        serde_json::from_slice(if text.is_empty() { b"{}" } else { text }).map(Self).map_err(|cause| {
            match cause.is_data() {
                true => refused("body", cause),
                false => ApiError::bad(format!("the body is not JSON: {cause}"), "send one JSON object, in UTF-8"),
            }
        })
    }
}

/// The parameters in the query.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        Query::try_from_uri(&parts.uri).map(|Query(params)| Self(params)).map_err(|cause| refused("query", cause))
    }
}

/// The one parameter in the path.
pub struct Segment(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(text)| Self(text)).map_err(|cause| refused("path", cause))
    }
}

fn refused(part: &str, cause: impl ToString) -> ApiError {
    let cause = cause.to_string().replace("Failed to deserialize query string: ", "");
    ApiError::bad(format!("the {part} does not fit: {}", clip(&cause, 500)), SEE_OPENAPI)
}

/// The value of a header that may come once. A second could be the one that a proxy looked at.
pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> ApiResult<Option<&'a str>> {
    let mut values = headers.get_all(name).iter().map(|value| str::from_utf8(value.as_bytes()));
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(value)), None) => Ok(Some(value)),
        _ => Err(ApiError::bad(format!("the header `{name}` is repeated or is not UTF-8"), "send it once, as text")),
    }
}

/// The request's `Idempotency-Key`. The standard puts it in quotes, and most clients do not.
pub fn idempotency_key(headers: &HeaderMap) -> ApiResult<Option<String>> {
    let key = header(headers, "idempotency-key")?;
    Ok(key.map(|key| key.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(key).into()))
}
