//! Our tools, outcomes and questions in MCP's shapes.

use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{
    CallToolResult, ClientCapabilities, ContentBlock, ElicitRequestParams, ElicitResult, ElicitationAction,
    ElicitationSchema, Implementation, LoggingLevel, MetaObject, ProtocolVersion, ResourceContents, ServerCapabilities,
    ServerConfig, Tool, ToolAnnotations,
};
use serde_json::{Value, json};
use toolcell_core::{Answer, Code, Effect, Level, Outcome, Part, Question, Resource, ToolInfo};

pub fn server() -> ServerConfig {
    let capabilities = ServerCapabilities::builder().enable_logging().enable_tools().enable_tool_list_changed().build();
    ServerConfig::new(capabilities).with_server_info(Implementation::new("toolcell", env!("CARGO_PKG_VERSION")))
}

/// Revisions are dates, so they sort as text.
pub fn is_stateless(revision: &str) -> bool {
    revision >= ProtocolVersion::V_2026_07_28.as_str()
}

/// A client that declares neither mode takes forms.
pub fn can_elicit(capabilities: &ClientCapabilities) -> bool {
    capabilities.elicitation.as_ref().is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

pub fn tool(info: &ToolInfo) -> Tool {
    let object = |schema: &Value| Arc::new(schema.as_object().cloned().unwrap_or_default());
    let reads = info.effect == Effect::Read;
    let mut tool = Tool::new(info.name.clone(), info.description.clone(), object(&info.input_schema));
    tool.output_schema = info.output_schema.as_ref().map(object);
    // To MCP, any tool that may overwrite is destructive.
    tool.with_annotations(
        ToolAnnotations::new().read_only(reads).destructive(!reads).idempotent(reads).open_world(info.network),
    )
}

pub fn result(outcome: Outcome) -> Result<CallToolResult, ErrorData> {
    let Outcome { call_id, result, replayed, denied, effects, approval_id, .. } = outcome;
    let mut meta = MetaObject::new();
    let mut note = |name: &str, value: Value| _ = meta.insert(name.into(), value);
    note("toolcell/call-id", call_id.into());
    let mut result = match result {
        Ok(output) => {
            let mut result = CallToolResult::success(output.content.into_iter().map(block).collect());
            result.structured_content = output.structured;
            result
        }
        Err(error) if error.code == Code::UnknownTool => {
            return Err(ErrorData::invalid_params(error.to_string(), None));
        }
        Err(error) => {
            note("toolcell/error", json!(error));
            CallToolResult::error(vec![ContentBlock::text(error.to_string())])
        }
    };
    if !denied.is_empty() {
        // Clients show `_meta` to nobody, so the model is told in the content.
        let lines: Vec<_> = denied.iter().map(|denial| format!("toolcell denied {denial}")).collect();
        result.content.push(ContentBlock::text(lines.join("\n")));
        note("toolcell/denied", json!(denied));
    }
    if !effects.is_empty() {
        note("toolcell/effects", json!(effects));
    }
    if replayed {
        note("toolcell/replayed", true.into());
    }
    if let Some(id) = approval_id {
        note("toolcell/approval-id", id.into());
    }
    result.meta = Some(meta);
    Ok(result)
}

fn block(part: Part) -> ContentBlock {
    match part {
        Part::Text { text } => ContentBlock::text(text),
        Part::Image { data, mime_type } => ContentBlock::image(data, mime_type),
        Part::Audio { data, mime_type } => ContentBlock::audio(data, mime_type),
        Part::Resource { resource: Resource { uri, mime_type, text, blob } } => ContentBlock::resource(match blob {
            Some(blob) => ResourceContents::BlobResourceContents { uri, mime_type, blob, meta: None },
            None => {
                ResourceContents::TextResourceContents { uri, mime_type, text: text.unwrap_or_default(), meta: None }
            }
        }),
    }
}

pub fn elicitation(question: &Question) -> Option<ElicitRequestParams> {
    let details = indented_details(question);
    let always = json!({"type": "boolean", "title": "Always", "description": question.always(), "default": false});
    let properties = if question.offers_always() { json!({"always": always}) } else { json!({}) };
    let requested_schema: ElicitationSchema =
        serde_json::from_value(json!({"type": "object", "properties": properties})).ok()?;
    let message = format!("{}. Allow it?\n{details}", question.headline());
    Some(ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema })
}

pub fn answer(result: &ElicitResult) -> Answer {
    match result.action {
        ElicitationAction::Accept if result.content.as_ref().is_some_and(|form| form["always"] == true) => {
            Answer::Always
        }
        ElicitationAction::Accept => Answer::Once,
        _ => Answer::No,
    }
}

pub fn logging_level(level: Level) -> LoggingLevel {
    match level {
        Level::Debug => LoggingLevel::Debug,
        Level::Info => LoggingLevel::Info,
        Level::Warn => LoggingLevel::Warning,
        Level::Error => LoggingLevel::Error,
    }
}

/// Some clients render Markdown. Indented, the guest's text is a block of code that it cannot close.
pub fn indented_details(question: &Question) -> String {
    question.details().lines().map(|line| format!("\n    {line}")).collect()
}
