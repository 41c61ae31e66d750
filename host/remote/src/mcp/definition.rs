//! What a server says of a tool, cut down to what we act on or show.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_core::Effect;
use toolcell_core::manifest::Function;

/// A tool as it is pinned. Two are equal whatever the order of their schemas' keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// The server's own name for it.
    pub name: String,
    /// Shown to models.
    #[serde(default)]
    pub description: String,
    /// Arguments are checked against it before they leave.
    pub input_schema: Value,
    /// Kept only if it describes an object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// What the server's annotations say outright. It can only restrict the tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Effect>,
}

impl Definition {
    /// Takes an entry of `tools/list`. What is missing from it stays empty, and fails a later check.
    pub fn from_listing(tool: &Value) -> Self {
        let hint = |name: &str| tool["annotations"][name].as_bool();
        let label = match (hint("readOnlyHint"), hint("destructiveHint")) {
            (Some(true), _) => Some(Effect::Read),
            (_, Some(true)) => Some(Effect::Destructive),
            (Some(false), _) => Some(Effect::Write),
            (None, _) => None,
        };
        Self {
            name: tool["name"].as_str().unwrap_or_default().into(),
            description: tool["description"].as_str().unwrap_or_default().into(),
            input_schema: tool["inputSchema"].clone(),
            output_schema: Some(&tool["outputSchema"]).filter(|schema| schema["type"] == "object").cloned(),
            label,
        }
    }

    /// The tool as a manifest would have it.
    pub fn function(&self, effect: Effect) -> Function {
        let Self { name, description, input_schema, output_schema, .. } = self.clone();
        Function { name: function_name(&name), description, input_schema, output_schema, effect }
    }
}

/// Servers also put `.` and `/` in names, which model APIs refuse.
pub fn function_name(name: &str) -> String {
    name.replace(['-', '.', '/', ':', ' '], "_")
}
