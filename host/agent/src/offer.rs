//! The tools that a tree of agents adds to those of the toolbox.

use serde_json::{Value, json};
use toolcell_core::{Code, Effect, Error, Result, ToolInfo};

use crate::Member;

#[derive(Clone, Copy)]
pub(crate) enum Offer<'a> {
    /// A child, which answers and gives control back.
    Agent(&'a Member),
    /// Another member of a handoff, or a route.
    Transfer(&'a Member),
    FinishLoop,
}

impl Offer<'_> {
    pub fn name(&self) -> String {
        match self {
            Self::Agent(member) => member.name().into(),
            Self::Transfer(member) => format!("transfer_to_{}", member.name()),
            Self::FinishLoop => "finish_loop".into(),
        }
    }

    pub fn info(&self) -> ToolInfo {
        let about = |member: &Member| member.config.description.clone().unwrap_or_default();
        let text = |description: &str| json!({"type": "string", "description": description});
        let (description, input_schema) = match self {
            Self::Agent(member) => (
                format!("Asks the agent `{}`, and returns its answer. {}", member.name(), about(member)),
                json!({"type": "object", "required": ["message"],
                       "properties": {"message": text("The task, with all that the agent needs to know")}}),
            ),
            Self::Transfer(member) => (
                format!("Hands the task to the agent `{}`, which takes over. {}", member.name(), about(member)),
                json!({"type": "object", "properties": {"context": text("What that agent should know")}}),
            ),
            Self::FinishLoop => (
                "Ends the loop. Call it when the work needs no further round, and then give your answer.".into(),
                json!({"type": "object", "properties": {}}),
            ),
        };
        let (name, description) = (self.name(), description.trim_end().into());
        ToolInfo {
            name,
            description,
            input_schema,
            output_schema: None,
            effect: Effect::Write,
            network: false,
            sandboxed: true,
        }
    }

    /// The one text that the tool takes, if it was given.
    pub fn text(&self, arguments: &Value) -> Result<Option<String>> {
        let (key, needed) = match self {
            Self::Agent(_) => ("message", true),
            Self::Transfer(_) => ("context", false),
            Self::FinishLoop => return Ok(None),
        };
        match &arguments[key] {
            Value::String(text) if !text.trim().is_empty() => Ok(Some(text.clone())),
            Value::String(_) | Value::Null if !needed => Ok(None),
            _ => Err(Error::new(Code::InvalidArguments, format!("`{key}` must be a text that is not empty"))
                .hint(format!("`{}` takes {{\"{key}\": \"…\"}}", self.name()))),
        }
    }
}
