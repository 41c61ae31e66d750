//! The headers in which revision 2026-07-28 repeats parts of a call, for gateways to route by.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Definition;

pub(super) fn of_call(tool: &Definition, arguments: &Value) -> Vec<(String, String)> {
    let mut headers = vec![("mcp-name".into(), encode(&tool.name))];
    mirror(&tool.input_schema, arguments, &mut headers);
    headers
}

fn mirror(schema: &Value, value: &Value, headers: &mut Vec<(String, String)>) {
    for (name, field) in value.as_object().into_iter().flatten() {
        let schema = &schema["properties"][name];
        match (schema["x-mcp-header"].as_str(), field) {
            (_, Value::Object(_)) => mirror(schema, field, headers),
            (None, _) | (_, Value::Null | Value::Array(_)) => {}
            (Some(header), Value::String(text)) => headers.push((format!("mcp-param-{header}"), encode(text))),
            (Some(header), other) => headers.push((format!("mcp-param-{header}"), other.to_string())),
        }
    }
}

fn encode(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text;
    match is_plain && !(text.starts_with("=?base64?") && text.ends_with("?=")) {
        true => text.into(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)),
    }
}
