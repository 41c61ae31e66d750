//! One message from a client, and the answer to it.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use rmcp::ErrorData;
use rmcp::model::{
    InputResponses, JsonObject, JsonRpcMessage, JsonRpcVersion2_0, RequestId, RequestMetaObject, ServerJsonRpcMessage,
    ServerResult,
};
use serde::Deserialize;
use serde_json::Value;

use crate::mcp::lines::{self, Unreadable};

/// A request, a notification or a response, read in one pass.
#[derive(Deserialize)]
pub struct Message {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    pub id: Option<RequestId>,
    pub method: Option<String>,
    pub params: Option<Params>,
    pub result: Option<Value>,
}

/// The parameters of all the methods that we have. Those of the rare ones are read when they are needed.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Params {
    #[serde(rename = "_meta")]
    pub meta: Option<RequestMetaObject>,
    pub name: Option<String>,
    pub arguments: Option<JsonObject>,
    pub input_responses: Option<InputResponses>,
    pub request_state: Option<String>,
    pub protocol_version: Option<String>,
    pub capabilities: Option<Value>,
    pub level: Option<Value>,
    pub request_id: Option<RequestId>,
    pub notifications: Option<Value>,
}

/// A message that is not carried out.
pub struct Refusal(pub StatusCode, pub ErrorData);

impl Refusal {
    pub fn bad(error: ErrorData) -> Self {
        Self(StatusCode::BAD_REQUEST, error)
    }

    pub fn answer(self, id: Option<RequestId>) -> Response {
        (self.0, axum::Json(ServerJsonRpcMessage::error(self.1, id))).into_response()
    }
}

/// The store has failed.
impl From<toolcell_core::Error> for Refusal {
    fn from(error: toolcell_core::Error) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, internal(error))
    }
}

pub fn internal(error: toolcell_core::Error) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

impl Message {
    pub fn read(body: &[u8]) -> Result<Self, Box<Response>> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii();
        // serde would also fill a struct from an array.
        let read = if body.starts_with(b"[") {
            Err(serde::de::Error::custom("a batch"))
        } else {
            serde_json::from_slice(body)
        };
        read.map_err(|cause| {
            let (error, id) = match lines::unreadable(body, &cause) {
                Unreadable::Request(id, error) => (error, Some(id)),
                Unreadable::Response(_, error) | Unreadable::Junk(error) => (error, None),
                Unreadable::Nothing => (ErrorData::parse_error(cause.to_string(), None), None),
            };
            Refusal::bad(error).answer(id).into()
        })
    }
}

/// The answer to request `id`, with the fields that its revision has.
pub fn reply(id: RequestId, is_stateless: bool, result: Result<ServerResult, ErrorData>) -> ServerJsonRpcMessage {
    let mut result = match result {
        Ok(result) => result,
        Err(error) => return JsonRpcMessage::error(error, Some(id)),
    };
    if is_stateless {
        result.fill_missing_result_type();
        result.fill_missing_cache_hints();
    } else {
        result.strip_result_type_for_legacy_peer();
        result.strip_cache_hints_for_legacy_peer();
        result.strip_non_object_output_for_legacy_peer();
    }
    JsonRpcMessage::response(result, id)
}
