//! From a server's result to ours.

use serde::Deserialize;
use serde_json::{Value, json};
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, Output, Part, Result, is_mime_type};

const MAX_PARTS: usize = 1000;
const MAX_FAILURE: usize = 16 << 10;

pub(super) fn output(result: Value) -> Result<Output> {
    let Value::Object(mut result) = result else { return Err(malformed("a result that is not an object")) };
    if result.get("resultType").is_some_and(|kind| kind != "complete") {
        return Err(Error::new(Code::ToolError, "the server asks for more input, or turned the call into a task")
            .hint("toolcell offers remote tools no elicitation, sampling or tasks"));
    }
    let parts = match result.remove("content") {
        Some(Value::Array(parts)) if parts.len() <= MAX_PARTS => parts,
        Some(Value::Array(_)) => {
            return Err(
                Error::new(Code::Limit, format!("the result has more than {MAX_PARTS} parts")).hint("ask for less")
            );
        }
        None | Some(Value::Null) => vec![],
        Some(_) => return Err(malformed("`content` that is not a list")),
    };
    if result.get("isError").is_some_and(|failed| failed == true) {
        let text = parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n");
        let text = if text.is_empty() { "the tool failed, and gave no reason" } else { &text };
        return Err(Error::new(Code::ToolError, clip(text, MAX_FAILURE)));
    }
    let mut content: Vec<_> = parts.iter().map(part).collect::<Result<_>>()?;
    let structured = result.remove("structuredContent").filter(|value| !value.is_null());
    // A model is shown only the content.
    if content.is_empty() {
        content.extend(structured.iter().map(|value| Part::text(value.to_string())));
    }
    let structured = structured.map(|value| if value.is_object() { value } else { json!({ "result": value }) });
    Ok(Output { content, structured })
}

fn part(given: &Value) -> Result<Part> {
    if !matches!(given["type"].as_str(), Some("text" | "image" | "audio" | "resource")) {
        // Links, and kinds that are newer than we are, lose nothing as text.
        return Ok(Part::text(given.to_string()));
    }
    let part = Part::deserialize(given)
        .map_err(|cause| malformed(&format!("a bad part: {}", clip(&cause.to_string(), 200))))?;
    let is_base64 = |data: &str| data.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    let is_sound = match &part {
        Part::Text { .. } => true,
        Part::Image { data, mime_type } | Part::Audio { data, mime_type } => is_mime_type(mime_type) && is_base64(data),
        Part::Resource { resource } => {
            resource.text.is_some() != resource.blob.is_some()
                && resource.mime_type.as_deref().is_none_or(is_mime_type)
                && resource.blob.as_deref().is_none_or(is_base64)
        }
    };
    if is_sound { Ok(part) } else { Err(malformed("a part with a bad MIME type or bad data")) }
}

pub(super) fn malformed(what: &str) -> Error {
    Error::new(Code::ToolError, format!("the server returned {what}")).hint("tell its operator")
}
