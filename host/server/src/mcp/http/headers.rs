//! The headers that name a request's revision and, from 2026-07-28, repeat its body for proxies to route by.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, header};
use rmcp::ErrorData;
use rmcp::model::{ErrorCode, ProtocolVersion, RequestMetaObject};
use serde_json::{Value, json};
use toolcell_core::text::clip;

use super::message::Refusal;
use crate::mcp::shapes;

pub const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
const META_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const META_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

/// Whether a request is of a revision without sessions. It is refused unless its headers and `_meta` agree on one.
pub fn is_stateless(headers: &HeaderMap, method: &str, meta: &RequestMetaObject) -> Result<bool, Refusal> {
    let (in_header, in_meta) = (single(headers, VERSION)?, meta.get(META_VERSION).and_then(Value::as_str));
    if in_meta.is_some() && in_meta != in_header {
        return Err(mismatch("MCP-Protocol-Version"));
    }
    // The handshake names its revision in its parameters, and is told which one it gets.
    if method == "initialize" && in_meta.is_none() {
        return Ok(false);
    }
    let known = ProtocolVersion::KNOWN_VERSIONS;
    if let Some(version) = in_header.filter(|version| known.iter().all(|known| known.as_str() != *version)) {
        let data = json!({"requested": version, "supported": known});
        let error = ErrorData::new(ErrorCode::UNSUPPORTED_PROTOCOL_VERSION, "unsupported protocol version", Some(data));
        return Err(Refusal::bad(error));
    }
    if !in_header.is_some_and(shapes::is_stateless) && method != "server/discover" {
        return Ok(false);
    }
    if in_meta.is_none() || !meta.get(META_CAPABILITIES).is_some_and(Value::is_object) {
        let message = format!("`_meta` needs `{META_VERSION}` and `{META_CAPABILITIES}`");
        return Err(Refusal::bad(ErrorData::invalid_params(message, None)));
    }
    if single(headers, "mcp-method")? != Some(method) {
        return Err(mismatch("Mcp-Method"));
    }
    Ok(true)
}

/// `Mcp-Name` must be the tool's name.
pub fn check_name(headers: &HeaderMap, tool: &str) -> Result<(), Refusal> {
    if decoded(headers, "mcp-name")?.as_deref() == Some(tool) { Ok(()) } else { Err(mismatch("Mcp-Name")) }
}

/// Each argument that `schema` marks with `x-mcp-header` must be in its `Mcp-Param-` header too.
pub fn check_arguments(headers: &HeaderMap, schema: &Value, arguments: &Value) -> Result<(), Refusal> {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let argument = &arguments[name];
        check_arguments(headers, property, argument)?;
        let Some(header) = property["x-mcp-header"].as_str().map(|name| format!("Mcp-Param-{name}")) else { continue };
        let agrees = match (decoded(headers, &header)?, argument) {
            (Some(sent), Value::String(text)) => sent == text.as_str(),
            (Some(sent), Value::Bool(flag)) => sent.parse() == Ok(*flag),
            (Some(sent), Value::Number(number)) => sent.parse().ok() == number.as_f64(),
            (Some(_), _) => false,
            (None, argument) => argument.is_null() || argument.is_object() || argument.is_array(),
        };
        if !agrees {
            return Err(mismatch(&header));
        }
    }
    Ok(())
}

/// Whether the answer may be a stream of events.
pub fn accepts_events(headers: &HeaderMap) -> bool {
    let mut lists = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok()).peekable();
    lists.peek().is_none() || lists.any(|list| list.contains("text/event-stream") || list.contains("/*"))
}

/// With two values, a proxy could route by one while we act on the other.
pub fn single<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Refusal> {
    let mut values = headers.get_all(name).iter();
    match (values.next().map(|value| value.to_str()), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(value)), None) => Ok(Some(value)),
        _ => Err(mismatch(name)),
    }
}

fn decoded<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<Cow<'a, str>>, Refusal> {
    let Some(value) = single(headers, name)? else { return Ok(None) };
    let Some(base64) = value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) else {
        return Ok(Some(value.into()));
    };
    let text = STANDARD.decode(base64).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.map(|text| Some(text.into())).ok_or_else(|| mismatch(name))
}

fn mismatch(header: &str) -> Refusal {
    let message = format!("the header `{}` is missing, repeated or does not match the body", clip(header, 100));
    Refusal::bad(ErrorData::header_mismatch(message, None))
}
