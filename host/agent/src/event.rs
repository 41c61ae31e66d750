//! What a run's journal holds. Stored runs must open in every later release: add, never change.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_core::{Action, Code, Denial, Error, Part, ToolInfo};
use toolcell_models::{Failure, Message, Reply, Settings, Spend, Turn};

use crate::{Brought, Change};

/// The newest journal format that this release reads, and the one it writes.
pub(crate) const FORMAT: u32 = 2;

/// An event in its place in a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// Counts from 0.
    pub seq: u64,
    /// Milliseconds since 1970.
    pub at: u64,
    /// Milliseconds that the run had worked by then.
    pub elapsed_ms: u64,
    /// The place in the tree of the agent that it is about, such as `0:draft/2.1:researcher`. The root's is empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub frame: String,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

impl Record {
    /// The name of the child that it is about.
    pub fn agent(&self) -> Option<&str> {
        crate::tree::name_in(&self.frame)
    }
}

/// One step of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// The first event of every run.
    Started(Start),
    /// A stopped run goes on.
    Resumed,
    /// The first event of a child.
    Entered(Entry),
    /// The prompt has passed the hooks and guardrails.
    Admitted {
        /// What they made of it. A child's is left out if they did not change it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        prompt: Option<Vec<Part>>,
        /// The end of the history, if they changed it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        history: Option<Vec<Message>>,
    },
    /// A background was asked.
    Brought {
        /// The background's name.
        name: String,
        /// What it had.
        brought: Brought,
    },
    /// Holds from here on. It is written again only if it differs on a resume.
    Configured(Setup),
    /// Something that the user should know.
    Warned {
        /// A run warns once about each.
        topic: String,
        /// The warning.
        message: String,
    },
    /// The transcript was shortened.
    Pruned(Pruning),
    /// The next request is not simply the transcript: a context, planner or hook has changed it.
    Assembled(Change),
    /// A request goes to the model.
    Requested {
        /// Of its input.
        estimated_tokens: u64,
        /// Set where the budget leaves less than the usual output limit.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        max_output_tokens: Option<u64>,
    },
    /// A reply has come and is paid for. It follows as `replied` only if guardrails and hooks pass it.
    Withheld(Charge),
    /// The model's reply, as the planner read it.
    Replied {
        /// The reply.
        reply: Reply,
        /// It came from the response cache or a recording, and cost nothing.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        cached: bool,
        /// What the budget is charged, if the server reported no usage.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        estimated: Option<Spend>,
        /// It was charged for as `withheld`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        held: bool,
    },
    /// No model of the chain gave a reply.
    ModelFailed {
        /// The last attempt, with the earlier ones.
        failure: Failure,
    },
    /// A judge or a router was asked, outside the transcript.
    Consulted {
        /// `route`, or `guardrail` and its name.
        purpose: String,
        /// What it cost.
        charge: Charge,
        /// The verdict or the route. It is missing if the request failed.
        answer: Option<String>,
    },
    /// A planner took a step without the model.
    Decided {
        /// Its name.
        planner: String,
        /// The step, as if the model had taken it.
        turn: Turn,
    },
    /// The latest calls are a plan.
    Planned {
        /// One for each call.
        links: Vec<Link>,
    },
    /// A router has chosen.
    Routed {
        /// The member's name.
        to: String,
    },
    /// Hooks have passed a call.
    Cleared {
        /// Its position among the reply's calls.
        index: usize,
        /// What they made of the arguments, if they changed them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        arguments: Option<Value>,
    },
    /// A call has ended.
    ToolFinished(ToolEnd),
    /// A remote agent has noted where it stands.
    Saved {
        /// Its own notes.
        state: Value,
    },
    /// A hook or a guardrail has refused something.
    Blocked {
        /// Which, and why.
        error: Error,
    },
    /// The loop has judged the latest step.
    Evaluated(Verdict),
    /// A team or a remote agent has its answer.
    Answered {
        /// The answer.
        text: String,
        /// The agent whose words those are, if it is another.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
    },
    /// A background was given the answer.
    Kept {
        /// The background's name.
        name: String,
        /// How many it stored.
        memories: u64,
    },
    /// The last event of a child.
    Left,
    /// The run has stopped. A resume may follow, unless it is completed.
    Stopped {
        /// How it stands.
        status: Status,
        /// Why it is not completed.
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
            Self::Started(_) | Self::Resumed | Self::Entered(_) => Phase::Initialize,
            Self::Admitted { .. } | Self::Brought { .. } | Self::Configured(_) => Phase::Initialize,
            Self::Warned { .. } | Self::Pruned(_) | Self::Assembled(_) | Self::Requested { .. } => Phase::Observe,
            Self::Withheld(_) | Self::Replied { .. } | Self::ModelFailed { .. } | Self::Consulted { .. } => Phase::Plan,
            Self::Decided { .. } | Self::Planned { .. } | Self::Routed { .. } => Phase::Plan,
            Self::Cleared { .. } | Self::ToolFinished(_) | Self::Saved { .. } => Phase::Act,
            Self::Blocked { .. } | Self::Evaluated(_) | Self::Answered { .. } => Phase::Evaluate,
            Self::Kept { .. } | Self::Left | Self::Stopped { .. } => Phase::Finalize,
        }
    }
}

/// What a child is given. It refers to what other agents' events hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// Its history.
    pub sees: Sees,
    /// Its prompt starts with its parent's.
    pub question: bool,
    /// The frames whose answers come next in it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<String>,
    /// The end of its prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Its answer must fit its parent's schema, if there is one.
    pub schema: bool,
}

/// The history of a child.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sees {
    /// It starts afresh.
    #[default]
    Nothing,
    /// What came before its parent's question.
    History,
    /// Its parent's whole conversation.
    Parent,
    /// The whole conversation of the agent in this frame.
    Sibling(String),
}

/// What a request used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Charge {
    /// The `provider/model` that was asked last.
    pub model: String,
    /// As the provider reported it, failed attempts included.
    pub reported: Spend,
    /// What the budget is charged, if that differs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budgeted: Option<Spend>,
}

/// A step's place in its plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    /// What other steps call it.
    pub id: String,
    /// The positions of the steps that it waits for.
    pub after: Vec<usize>,
}

/// What a member tells its team by calling a tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// Another member of the handoff takes over.
    Transfer {
        /// Its name.
        to: String,
        /// What it should know.
        context: Option<String>,
    },
    /// The loop needs no further round.
    Finish,
}

/// A run is initialized, goes round from observe to evaluate, and is finalized.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Takes in the prompt and the tools.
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
    /// Hands the answer over.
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
    /// The journal's format.
    pub format: u32,
    /// Part of every key, so that a run id used again after its run was deleted replays nothing.
    pub nonce: String,
    /// Text and attachments. Once hooks and guardrails have passed them, the store has them as they passed.
    /// A sink is given none if they have yet to pass.
    pub prompt: Vec<Part>,
    /// What the answer must fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    /// The session that the run is a turn of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The session's turns that the run was given, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Earlier>,
    /// Some of those turns were another agent's, so they have not passed this one's guardrails.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mixed: bool,
    /// The history that the caller gave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Message>,
    /// The caller's own notes.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub metadata: Value,
    /// The name of the root, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// How the agent differed from its config, for whoever builds it again.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub overrides: Value,
    /// Every call of the run is a dry run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
}

/// A turn of a session, as it stood when a later run began.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Earlier {
    /// The run's number in the store, which is never used again.
    pub run: i64,
    /// How many events it had.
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
    /// The instructions.
    pub system: Option<String>,
    /// The temperature and the like.
    pub settings: Settings,
    /// What the model is offered.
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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolEnd {
    /// Its position among the reply's calls.
    pub index: usize,
    /// The tool's name, as the model wrote it.
    pub tool: String,
    /// The id on the audit record. A call with broken arguments never got that far.
    pub call_id: Option<String>,
    /// What the model is shown.
    pub content: Vec<Part>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Code>,
    /// The result was stored, and nothing ran.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
    /// The access that the tool was refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<Denial>,
    /// What it did.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Action>,
    /// How long it took.
    pub duration_ms: u64,
    /// What it was called with, if a plan or a hook changed what the model wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    /// What it tells the agent's team.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
}

/// What follows from a reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Verdict {
    /// The model is called again.
    Continue,
    /// The model is told what was wrong, and called again.
    Correct {
        /// What it is told.
        message: Message,
        /// The answer did not fit the schema, which is allowed once.
        reask: bool,
    },
    /// The reply is the answer.
    Answer,
    /// The reply is of no use, and leaves the transcript.
    Reject,
    /// The reply leaves the transcript, and the planner gives way to the model's own tool calls.
    FallBack,
    /// The agent has handed its task to another.
    Transfer,
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// A process drives it.
    #[default]
    Running,
    /// Its process died.
    Interrupted,
    /// It has its answer.
    Completed,
    /// It waits for a person.
    Parked,
    /// Its caller stopped it.
    Cancelled,
    /// An error stopped it.
    Failed,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
