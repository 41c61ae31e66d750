//! How an agent gets from its question to its next step.

pub mod fuzzing;
mod plan;
mod react;
pub(crate) mod steps;
mod tool;

use std::sync::Arc;

use async_trait::async_trait;
pub use plan::PlanThenExecute;
pub use react::ReAct;
use serde_json::Value;
pub use steps::PlanStep;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Result, ToolInfo};
use toolcell_models::{Block, Message, ToolCall, Turn};

use crate::driver::Driver;
use crate::{Event, Prompt, Site, Verdict};

/// Chooses an agent's steps. With none, they are the model's own tool calls.
///
/// A planner only decides. Its calls go through policy, hooks and the gate like any others, and its
/// decisions are journaled, so it needs no state and is not asked again on a resume.
#[async_trait]
#[allow(unused_variables, reason = "the names document the methods")]
pub trait Planner: Send + Sync {
    /// What messages call it.
    fn name(&self) -> &str;

    /// Whether it has any part in the next step. The text of a reply that it reads is not streamed as it comes.
    fn applies(&self, situation: &Situation<'_>) -> bool {
        true
    }

    /// May take the step without the model.
    async fn decide(&self, situation: &Situation<'_>) -> Result<Decision> {
        Ok(Decision::Model)
    }

    /// Tells the model how to reply.
    fn prompt(&self, situation: &Situation<'_>, prompt: &mut Prompt) {}

    /// Says what the model's reply means.
    fn read(&self, situation: &Situation<'_>, reply: &Turn) -> Decision {
        Decision::Model
    }
}

/// Where an agent stands.
pub struct Situation<'a> {
    /// Which agent it is.
    pub site: &'a Site<'a>,
    /// Its question, and its steps so far with their results.
    pub messages: &'a [Message],
    /// What it may call.
    pub tools: &'a [Arc<ToolInfo>],
    /// How many steps it has taken.
    pub steps: usize,
}

/// A planner's next step.
#[derive(Clone, Debug)]
pub enum Decision {
    /// The model is asked, or its reply is taken as it is.
    Model,
    /// One call.
    Call {
        /// Why, for the transcript. It may be empty.
        thought: String,
        /// The tool's name.
        tool: String,
        /// A JSON object.
        arguments: Value,
    },
    /// Calls that run as soon as those they depend on have ended. An invalid plan counts as [`Self::FallBack`].
    Plan(Vec<PlanStep>),
    /// The agent's answer.
    Answer(String),
    /// The model is told this and asked again. Only [`Planner::read`] can decide it.
    Correct(String),
    /// The agent goes on with the model's own tool calls, and warns with this reason unless it is empty.
    FallBack(String),
}

/// The planner that a config names. `native` is none.
pub(crate) fn named(name: &str) -> Option<Arc<dyn Planner>> {
    match name {
        "native" => None,
        "react" => Some(Arc::new(ReAct)),
        "plan" => Some(Arc::new(PlanThenExecute)),
        tool => Some(Arc::new(tool::ToolPlanner(tool.into()))),
    }
}

/// What a decision comes to in the journal.
#[derive(Default)]
pub(crate) struct Reading {
    /// In place of the model's.
    pub turn: Option<Turn>,
    /// The event that follows it.
    pub then: Option<Event>,
}

impl Driver<'_> {
    pub(crate) fn situation(&self) -> Situation<'_> {
        let transcript = &self.state.transcript;
        let messages = &transcript.messages()[transcript.question()..];
        Situation { site: self.site, messages, tools: &self.state.setup.tools, steps: self.state.rounds }
    }

    pub(crate) fn read(&self, decision: Decision, planner: &dyn Planner) -> Result<Reading> {
        let round = self.state.rounds + 1;
        let call =
            |index, tool, arguments| Block::ToolCall(ToolCall::new(format!("step_{round}_{index}"), tool, arguments));
        let text = |text: String| Some(text).filter(|text| !text.trim().is_empty()).map(Block::text);
        let turn = |blocks: Vec<Block>| Some(Turn { blocks, origin: None });
        Ok(match decision {
            Decision::Model => Reading::default(),
            Decision::Answer(answer) => Reading { turn: turn(text(answer).into_iter().collect()), then: None },
            Decision::Call { thought, tool, arguments } => Reading {
                turn: turn(text(thought).into_iter().chain([call(0, tool, arguments)]).collect()),
                then: None,
            },
            Decision::Plan(plan) if plan.is_empty() => return self.read(Decision::FallBack(String::new()), planner),
            Decision::Plan(plan) => match steps::link(&plan, &self.state.setup.tools) {
                Ok(links) => {
                    let calls =
                        plan.into_iter().enumerate().map(|(index, step)| call(index, step.tool, step.arguments.into()));
                    Reading { turn: turn(calls.collect()), then: Some(Event::Planned { links }) }
                }
                Err(problem) => return self.read(Decision::FallBack(problem), planner),
            },
            Decision::Correct(problem) => {
                let verdict = Verdict::Correct { message: Message::user(problem), reask: false };
                Reading { turn: None, then: Some(Event::Evaluated(verdict)) }
            }
            Decision::FallBack(reason) => {
                if !reason.is_empty() {
                    self.site.warn(&format!("{} planner", self.site.agent()), || {
                        let (name, reason) = (planner.name(), clip(&reason, 300));
                        format!("the planner `{name}` falls back to native tool calls: {}", one_line(&reason))
                    })?;
                }
                Reading { turn: turn(Vec::new()), then: Some(Event::Evaluated(Verdict::FallBack)) }
            }
        })
    }
}

/// The tools in words, for a prompt that offers none natively.
fn catalogue(tools: &[Arc<ToolInfo>]) -> String {
    tools
        .iter()
        .map(|tool| format!("\n## {}\n{}\nArguments: {}\n", tool.name, tool.description, tool.input_schema))
        .collect()
}

/// `messages` with calls and results written out, since no provider takes those without tools.
fn as_text(messages: Vec<Message>) -> Vec<Message> {
    let mut plain: Vec<Message> = Vec::with_capacity(messages.len());
    for message in messages {
        let parts = match message {
            Message::User { content } => content,
            Message::Tool(result) => {
                let heading = toolcell_core::Part::text(if result.is_error {
                    "Observation (an error): "
                } else {
                    "Observation: "
                });
                [heading].into_iter().chain(result.content).collect()
            }
            Message::Assistant(turn) => {
                let action = |call: &ToolCall| {
                    let arguments = call.runnable().map_or_else(|_| "{}".into(), Value::to_string);
                    format!("\nAction: {}\nAction Input: {arguments}", call.name)
                };
                let (said, actions) = (turn.text(), turn.tool_calls().map(action).collect::<String>());
                let lead = if actions.is_empty() || said.is_empty() { "" } else { "Thought: " };
                plain.push(Message::assistant(format!("{lead}{said}{actions}").trim()));
                continue;
            }
        };
        match plain.last_mut() {
            Some(Message::User { content }) => content.extend(parts),
            _ => plain.push(Message::User { content: parts }),
        }
    }
    plain
}

/// The first JSON value in `text` that starts with one of `openers`. A code fence or words may surround it.
fn first_json(text: &str, openers: &[char]) -> Option<Result<Value, serde_json::Error>> {
    serde_json::Deserializer::from_str(&text[text.find(openers)?..]).into_iter().next()
}
