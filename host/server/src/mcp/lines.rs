//! One line from the client, and the message in it.

use memchr::memmem;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequest, CallToolRequestMethod, CallToolRequestParams, ClientJsonRpcMessage, ClientRequest, InputResponses,
    JsonObject, JsonRpcMessage, JsonRpcVersion2_0, RequestId, RequestMetaObject,
};
use serde::Deserialize;
use serde::de::IgnoredAny;

/// Room for the largest arguments that the gate takes, so that the gate is the one to refuse more.
const MAX_MESSAGE: usize = 32 << 20;
/// How much of the end of a longer line is kept, since some clients put the id last.
const TAIL: usize = 512;

#[derive(Default)]
pub struct Line {
    bytes: Vec<u8>,
    is_cut: bool,
}

pub enum Unreadable {
    Request(RequestId, ErrorData),
    Response(RequestId, ErrorData),
    Junk(ErrorData),
    /// A blank line, or a notification, which is never answered.
    Nothing,
}

/// Nearly every message is this one. rmcp would find that out by trying each kind in turn on a copy.
#[derive(Deserialize)]
struct ToolCall {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    id: RequestId,
    params: Params,
    /// Without a flattened field, serde would also take an array of the fields' values.
    #[serde(flatten)]
    _object: (),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    name: String,
    /// Some clients send `null` for none.
    arguments: Option<JsonObject>,
    #[serde(rename = "_meta")]
    meta: Option<RequestMetaObject>,
    input_responses: Option<InputResponses>,
    request_state: Option<String>,
    #[serde(flatten)]
    _object: (),
}

/// What can be told of a message whatever is wrong inside it.
#[derive(Deserialize)]
struct Envelope {
    id: Option<RequestId>,
    method: Option<IgnoredAny>,
}

impl Line {
    pub fn extend(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() > MAX_MESSAGE {
            self.bytes.drain(TAIL..self.bytes.len() - TAIL);
            self.is_cut = true;
        }
    }

    /// Reads the line, and starts the next.
    pub fn take(&mut self) -> Result<ClientJsonRpcMessage, Unreadable> {
        let line = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes).trim_ascii();
        let message = if std::mem::take(&mut self.is_cut) { Err(too_long(line)) } else { parse(line) };
        self.bytes.clear();
        self.bytes.shrink_to(64 << 10);
        message
    }
}

fn parse(line: &[u8]) -> Result<ClientJsonRpcMessage, Unreadable> {
    if let Ok(ToolCall { id, params, .. }) = serde_json::from_slice(line) {
        let mut call = CallToolRequestParams::new(params.name);
        (call.arguments, call.input_responses, call.request_state) =
            (params.arguments, params.input_responses, params.request_state);
        let mut request = CallToolRequest::new(call);
        params.meta.into_iter().for_each(|meta| _ = request.extensions.insert(meta));
        return Ok(JsonRpcMessage::request(ClientRequest::CallToolRequest(request), id));
    }
    serde_json::from_slice(line).map_err(|cause| unreadable(line, &cause))
}

/// What is left of a message that failed to parse for `cause`.
pub fn unreadable(line: &[u8], cause: &serde_json::Error) -> Unreadable {
    let error = ErrorData::invalid_request(format!("the message cannot be read: {cause}"), None);
    match serde_json::from_slice(line) {
        _ if line.is_empty() => Unreadable::Nothing,
        _ if line.starts_with(b"[") => Unreadable::Junk(ErrorData::invalid_request("batches are not supported", None)),
        Ok(Envelope { id: Some(id), method: Some(_) }) => Unreadable::Request(id, error),
        Ok(Envelope { id: Some(id), method: None }) => Unreadable::Response(id, error),
        Ok(Envelope { id: None, method: Some(_) }) => Unreadable::Nothing,
        Ok(_) => Unreadable::Junk(error),
        Err(_) => Unreadable::Junk(ErrorData::parse_error(error.message, None)),
    }
}

/// The middle of the line is gone, so the id is looked for before the parameters, or as the last field.
fn too_long(line: &[u8]) -> Unreadable {
    let error = ErrorData::invalid_request(format!("the message is larger than {} MiB", MAX_MESSAGE >> 20), None);
    let head = &line[..memmem::find(line, b"\"params\"").unwrap_or(0)];
    let at = memmem::find(head, b"\"id\"").or_else(|| memmem::rfind(line, b"\"id\""));
    let value = at.and_then(|at| line[at + 4..].trim_ascii_start().strip_prefix(b":"));
    match value.and_then(|value| serde_json::Deserializer::from_slice(value).into_iter().next()?.ok()) {
        Some(id) => Unreadable::Request(id, error),
        None => Unreadable::Junk(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_objects_make_a_call() {
        let is_call = |line: &str| match parse(line.as_bytes()) {
            Ok(JsonRpcMessage::Request(message)) => matches!(message.request, ClientRequest::CallToolRequest(_)),
            _ => false,
        };
        assert!(is_call(r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"f","new":1},"new":1}"#));
        assert!(!is_call(r#"["2.0","tools/call",1,{"name":"f"}]"#));
        assert!(!is_call(r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":["f",{},null,null,null]}"#));
    }
}
