//! Hooks, guardrails and planners that are sandboxed tools.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use toolcell_core::config::agent::{HookConfig, Moment};
use toolcell_core::{Code, Error, Part, Result};
use toolcell_models::{Message, Reply};

use crate::text::words;
use crate::{Hook, Prompt, Site, ToolEnd, block};

/// Calls `tool` with the fields that its schema names, and gives the text that it returns.
pub(crate) async fn call(site: &Site<'_>, tool: &str, event: String, fields: Value) -> Result<String> {
    let mut all = Map::new();
    let common = [("event", &*event), ("agent", site.agent()), ("run_id", site.run_id()), ("caller", site.caller())];
    all.extend(common.map(|(key, value)| (key.into(), value.into())));
    if let Value::Object(fields) = fields {
        all.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
    }
    let schema = site.drive.tools.iter().find(|info| info.name == tool).map(|info| &info.input_schema);
    if let Some(declared) = schema.and_then(|schema| schema["properties"].as_object()).filter(|it| !it.is_empty()) {
        all.retain(|key, _| declared.contains_key(key));
        // A typed component has no type for any JSON, so it may take it as text.
        let is_text = |key: &str| {
            let kind = &declared[key]["type"];
            *kind == "string" || *kind == json!(["string", "null"])
        };
        for (_, value) in all.iter_mut().filter(|(key, value)| !value.is_string() && is_text(key)) {
            *value = value.to_string().into();
        }
    }
    Ok(words(&site.call(tool, all.into()).await?.content))
}

/// What a hook or a guardrail returns.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Answer {
    pass: Option<bool>,
    reason: Option<String>,
    pub text: Option<String>,
    system: Option<String>,
    messages: Option<Value>,
    arguments: Option<Value>,
}

/// The answer is not quoted, since it may hold the text that was to be checked.
fn unclear() -> Error {
    Error::new(Code::ToolError, "its answer is no verdict").hint(
        "return `true`, `false`, or an object with `pass` and any of `reason`, `text`, `system`, `messages` and `arguments`",
    )
}

impl Answer {
    /// The reason, if it blocks. Silence is no pass.
    pub fn verdict(&self) -> Result<Option<String>> {
        Ok((!self.pass.ok_or_else(unclear)?).then(|| self.reason.clone().unwrap_or_default()))
    }
}

pub(crate) async fn ask(site: &Site<'_>, tool: &str, event: String, fields: Value) -> Result<Answer> {
    Ok(match serde_json::from_str(&call(site, tool, event, fields).await?) {
        Ok(Value::Bool(pass)) => Answer { pass: Some(pass), ..Answer::default() },
        Ok(object @ Value::Object(_)) => {
            let blocks = (object["pass"] == false).then_some(false);
            serde_json::from_value(object).unwrap_or(Answer { pass: blocks, ..Answer::default() })
        }
        _ => Answer::default(),
    })
}

/// JSON that may have come as text.
fn structure<T: serde::de::DeserializeOwned>(value: Value) -> Result<T> {
    match value {
        Value::String(text) => serde_json::from_str(&text),
        value => serde_json::from_value(value),
    }
    .map_err(|_| unclear())
}

async fn before(config: &HookConfig, site: &Site<'_>, moment: Moment, fields: Value) -> Result<Answer> {
    let answer = ask(site, &config.tool, moment.to_string(), fields).await?;
    answer.verdict()?.map_or(Ok(answer), |reason| Err(block(reason)))
}

/// A hook that only watches need give no verdict.
async fn after(config: &HookConfig, site: &Site<'_>, moment: Moment, fields: Value) -> Result<()> {
    let answer = ask(site, &config.tool, moment.to_string(), fields).await?;
    answer.verdict().ok().flatten().map_or(Ok(()), |reason| Err(block(reason)))
}

#[async_trait]
impl Hook for HookConfig {
    fn name(&self) -> &str {
        &self.tool
    }

    fn wants(&self, moment: Moment) -> bool {
        self.on.contains(&moment)
    }

    async fn before_run(&self, site: &Site<'_>, prompt: &mut Vec<Part>) -> Result<()> {
        let said = words(prompt);
        let answer = before(self, site, Moment::BeforeRun, json!({ "text": said })).await?;
        if let Some(text) = answer.text.filter(|text| *text != said) {
            prompt.retain(|part| !matches!(part, Part::Text { .. }));
            prompt.push(Part::text(text));
        }
        Ok(())
    }

    async fn after_run(&self, site: &Site<'_>, answer: &str) -> Result<()> {
        after(self, site, Moment::AfterRun, json!({ "text": answer })).await
    }

    async fn before_model(&self, site: &Site<'_>, prompt: &mut Prompt) -> Result<()> {
        let Prompt { system, messages, tools, settings, .. } = &*prompt;
        let fields = json!({ "system": system, "messages": messages, "tools": tools, "settings": settings });
        let answer = before(self, site, Moment::BeforeModel, fields).await?;
        if let Some(messages) = answer.messages {
            prompt.messages = structure(messages)?;
        }
        prompt.system = answer.system.or(prompt.system.take()).filter(|text| !text.is_empty());
        Ok(())
    }

    async fn after_model(&self, site: &Site<'_>, reply: &Reply) -> Result<()> {
        let call = |call: &toolcell_models::ToolCall| json!({ "tool": call.name, "arguments": call.runnable().ok() });
        let calls: Vec<_> = reply.turn.tool_calls().map(call).collect();
        let fields = json!({ "text": reply.turn.text(), "calls": calls, "model": reply.model, "usage": reply.usage });
        after(self, site, Moment::AfterModel, fields).await
    }

    async fn before_tool(&self, site: &Site<'_>, tool: &str, arguments: &mut Value) -> Result<()> {
        let answer = before(self, site, Moment::BeforeTool, json!({ "tool": tool, "arguments": arguments })).await?;
        if let Some(rewritten) = answer.arguments {
            *arguments = structure(rewritten)?;
        }
        Ok(())
    }

    async fn after_tool(&self, site: &Site<'_>, arguments: &Value, end: &ToolEnd) -> Result<()> {
        let fields =
            json!({ "tool": end.tool, "arguments": arguments, "text": words(&end.content), "error": end.error });
        after(self, site, Moment::AfterTool, fields).await
    }

    async fn on_chunk(&self, site: &Site<'_>, text: &str) -> Result<()> {
        after(self, site, Moment::Chunk, json!({ "text": text })).await
    }

    async fn on_error(&self, site: &Site<'_>, tool: Option<&str>, error: &Error) -> Result<()> {
        after(self, site, Moment::Error, json!({ "tool": tool, "error": error.code, "text": error.message })).await
    }

    async fn on_context(&self, site: &Site<'_>, messages: &[Message]) -> Result<()> {
        after(self, site, Moment::Context, json!({ "messages": messages })).await
    }

    async fn on_system_prompt(&self, site: &Site<'_>, system: Option<&str>) -> Result<()> {
        after(self, site, Moment::SystemPrompt, json!({ "system": system })).await
    }
}
