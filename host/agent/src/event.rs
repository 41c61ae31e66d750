//! What a run's journal holds. Stored runs must open in every later release: add, never change.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_core::{Action, Code, Denial, Error, Part, ToolInfo};
use toolcell_models::{Failure, Message, Reply, Settings, Spend};

/// The newest journal format that this release reads, and the one it writes.
pub(crate) const FORMAT: u32 = 1;

/// An event in its place in a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// Counts from 0.
    pub seq: u64,
    /// Milliseconds since 1970.
    pub at: u64,
    /// Milliseconds that the run had worked by then.
    pub elapsed_ms: u64,
    #[serde(flatten)]
    pub event: Event,
}

/// One step of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Started(Start),
    Resumed,
    /// Holds from here on. It is written again only if it differs on a resume.
    Configured(Setup),
    /// Given once for each `topic`.
    Warned {
        topic: String,
        message: String,
    },
    Pruned(Pruning),
    /// The transcript as it stands goes to the model.
    Requested {
        estimated_tokens: u64,
        /// Set where the budget leaves less than the usual output limit.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        max_output_tokens: Option<u64>,
    },
    Replied {
        reply: Reply,
        /// It came from the response cache, and cost nothing.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        cached: bool,
        /// What the budget is charged, if the server reported no usage.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        estimated: Option<Spend>,
    },
    ModelFailed {
        failure: Failure,
    },
    ToolFinished(ToolEnd),
    Evaluated(Verdict),
    /// A resume may follow, unless the run is completed.
    Stopped {
        status: Status,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<Error>,
        /// The questions that a parked run waits for.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        approvals: Vec<String>,
    },
}

impl Event {
    /// The part of the loop that the event belongs to.
    pub fn phase(&self) -> Phase {
        match self {
            Self::Started(_) | Self::Resumed | Self::Configured(_) => Phase::Initialize,
            Self::Warned { .. } | Self::Pruned(_) | Self::Requested { .. } => Phase::Observe,
            Self::Replied { .. } | Self::ModelFailed { .. } => Phase::Plan,
            Self::ToolFinished(_) => Phase::Act,
            Self::Evaluated(_) => Phase::Evaluate,
            Self::Stopped { .. } => Phase::Finalize,
        }
    }
}

/// A run is initialized, goes round from observe to evaluate, and is finalized.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Initialize,
    /// Fits the prompt to the window and checks the budget.
    Observe,
    /// Gets the model's reply.
    Plan,
    /// Runs the reply's calls.
    Act,
    /// Decides whether the reply is the answer.
    Evaluate,
    Finalize,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a run was asked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Start {
    pub format: u32,
    /// Part of every key, so that a run id used again after its run was deleted replays nothing.
    pub nonce: String,
    pub prompt: Vec<Part>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The session's turns that the run was given, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Earlier>,
    /// The history that the caller gave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Message>,
    /// The caller's own notes.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub metadata: Value,
}

/// A turn of a session, as it stood when a later run began.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Earlier {
    /// The run's number in the store, which is never used again.
    pub run: i64,
    pub events: u64,
    /// Only the question and the answer fitted the session's limits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub brief: bool,
}

/// Everything in a request but its messages.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    /// The model, then its fallbacks.
    pub models: Vec<String>,
    pub system: Option<String>,
    pub settings: Settings,
    pub tools: Vec<Arc<ToolInfo>>,
}

/// What the context guard took out of the transcript, in this order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pruning {
    /// The question's position at the time. The history is shorter now if some of its runs were deleted.
    pub question: usize,
    /// The positions of tool results, each with the bytes of it that stay.
    pub results: Vec<(usize, usize)>,
    /// Messages dropped from just after the question.
    pub steps: usize,
    /// Messages dropped from the start.
    pub history: usize,
}

/// How a call ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolEnd {
    /// Its position among the reply's calls.
    pub index: usize,
    pub tool: String,
    /// The id on the audit record. A call with broken arguments never got that far.
    pub call_id: Option<String>,
    /// What the model is shown.
    pub content: Vec<Part>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Code>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<Denial>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Action>,
    pub duration_ms: u64,
}

/// What follows from a reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Verdict {
    /// The model is called again.
    Continue,
    /// The model is told what was wrong, and called again.
    Correct { message: Message, reask: bool },
    /// The reply is the answer.
    Answer,
    /// The reply is of no use. It leaves the transcript, and the run fails.
    Reject,
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Running,
    /// Its process died.
    Interrupted,
    Completed,
    /// It waits for a person.
    Parked,
    Cancelled,
    Failed,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
