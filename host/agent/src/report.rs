//! How a run went.

use serde::Serialize;
use serde_json::Value;
use toolcell_core::{Action, Code, Denial, Error};
use toolcell_models::{Spend, ToolCall, Usage};

use crate::{Status, ToolEnd};

/// A run's result, over all its resumptions. With `ok` added, it is what `toolcell ask --json` prints.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The id for `resume`, `undo` and `runs show`.
    pub run_id: String,
    /// Where the run stands.
    pub status: Status,
    /// The answer of a completed run. Under a schema, it is the JSON alone.
    pub output: Option<String>,
    /// The answer as data, under a schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub structured: Option<Value>,
    /// The named agent whose words the answer is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// Why the run is not completed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// The questions that a parked run waits for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<String>,
    /// The session that the run is a turn of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The `provider/model` that replied last.
    pub model: Option<String>,
    /// Replies from a provider. Failed attempts and replies from the cache are not counted.
    pub model_calls: u64,
    /// Calls by every agent of the tree, failed ones included.
    pub tool_calls: u64,
    /// Rounds of the loop.
    pub cycles: u64,
    /// Memories that were brought into the run.
    pub memories_recalled: u64,
    /// Memories that were stored after it.
    pub memories_stored: u64,
    /// As the providers reported it, failed attempts included.
    pub usage: Usage,
    /// US dollars, or `None` if the cost of any reply is unknown.
    pub cost_usd: Option<f64>,
    /// Requests with no stored outcome, as after Ctrl-C. The provider may bill them; `usage` and the cost leave them out.
    pub unanswered_requests: u64,
    /// Time spent parked or waiting for a person is not counted.
    pub duration_ms: u64,
    /// In the order in which they finished.
    pub calls: Vec<CallSummary>,
    /// What the run warned of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Default for Report {
    fn default() -> Self {
        Self {
            run_id: String::new(),
            status: Status::Running,
            output: None,
            structured: None,
            agent: None,
            error: None,
            approvals: Vec::new(),
            session: None,
            model: None,
            model_calls: 0,
            tool_calls: 0,
            cycles: 0,
            memories_recalled: 0,
            memories_stored: 0,
            usage: Usage::default(),
            cost_usd: Some(0.0),
            unanswered_requests: 0,
            duration_ms: 0,
            calls: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

impl Report {
    /// The tokens and dollars together.
    pub fn spend(&self) -> Spend {
        Spend { usage: self.usage, cost: self.cost_usd }
    }

    pub(crate) fn add(&mut self, more: Spend) {
        let mut spend = self.spend();
        spend += more;
        (self.usage, self.cost_usd) = (spend.usage, spend.cost);
    }
}

/// One tool call of a run.
#[derive(Clone, Debug, Serialize)]
pub struct CallSummary {
    /// The tool's name.
    pub tool: String,
    /// The child that called it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// What it was called with; `null` if the model's were broken.
    pub arguments: Value,
    /// The id for `toolcell undo` and on the audit record.
    pub call_id: Option<String>,
    /// Whether it succeeded.
    pub ok: bool,
    /// Why it did not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Code>,
    /// The access that the tool was refused.
    pub denied: Vec<Denial>,
    /// What it did.
    pub effects: Vec<Action>,
}

impl CallSummary {
    pub(crate) fn new(call: &ToolCall, end: &ToolEnd, agent: Option<&str>) -> Self {
        Self {
            tool: end.tool.clone(),
            agent: agent.map(Into::into),
            arguments: end.arguments.as_ref().or(call.runnable().ok()).cloned().unwrap_or_default(),
            call_id: end.call_id.clone(),
            ok: end.error.is_none(),
            error: end.error,
            denied: end.denied.clone(),
            effects: end.effects.clone(),
        }
    }
}
