//! The fold of one agent's events. Every decision of its loop is made from it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;
use toolcell_core::{Error, Part, Result};
use toolcell_models::{Message, OutputSchema, Request, Settings, Stop, ToolCall, Tools, Turn};

use crate::repair::{is_empty, repair};
use crate::transcript::{Transcript, estimate_setup};
use crate::tree::{Frames, name_in};
use crate::{Entry, Event, Link, Phase, Record, Sees, Setup, Signal, ToolEnd, Verdict, fence};

#[derive(Default)]
pub(crate) struct State {
    /// The phase that comes next.
    pub next: Phase,
    pub setup: Setup,
    pub schema: Option<Arc<OutputSchema>>,
    pub transcript: Transcript,
    pub step: Option<Step>,
    pub reasked: bool,
    /// The output limit that the budget put on the latest request.
    pub output_cap: Option<u64>,
    /// The `provider/model` that replied last.
    pub model: String,
    /// The replies that were not rejected.
    pub rounds: usize,
    /// The run's working time when this agent started.
    pub began_ms: u64,
    /// Its prompt has passed the hooks and guardrails.
    pub admitted: bool,
    /// The backgrounds that have been asked, and those that have kept the answer.
    pub brought: HashSet<String>,
    pub kept: HashSet<String>,
    /// What backgrounds added to the system prompt.
    pub briefing: Vec<String>,
    /// The planner has given way to the model's own tool calls.
    pub fell_back: bool,
    pub signal: Option<Signal>,
    pub route: Option<String>,
    /// What a remote agent needs to go on.
    pub saved: Option<Value>,
    pub answer: Option<String>,
    pub structured: Option<Value>,
    pub answered_by: Option<String>,
    /// A child that has handed its answer to its parent.
    pub left: bool,
    /// The messages of the history that come after a session's: the caller's, and those of this run's other agents.
    pub given: usize,
    /// The session's turns may not have passed this agent's guardrails.
    pub mixed: bool,
    /// The first parts of the question are what backgrounds brought.
    background_parts: usize,
    tools: Arc<Tools>,
    /// The history, until the first event puts it in the transcript.
    history: Vec<Message>,
    /// The estimate of the instructions and tools.
    fixed_tokens: u64,
    /// How far the provider's last count was above our estimate.
    undercount: u64,
}

/// The latest reply, and how far its calls have got.
pub(crate) struct Step {
    /// The reply's place in the journal.
    pub seq: u64,
    pub turn: Turn,
    pub stop: Stop,
    /// One for each call.
    pub results: Vec<Option<Message>>,
    /// One for each call, if they are a plan.
    pub links: Vec<Link>,
    /// The calls that hooks have passed, with the arguments that they changed.
    pub cleared: HashMap<usize, Option<Value>>,
}

impl State {
    /// The state before a run's first event.
    pub fn new(history: Vec<Message>) -> Self {
        Self { history, ..Self::default() }
    }

    /// The state of a child before its first event. What it takes from other agents is stored once, with them.
    pub fn child(&self, entry: &Entry, frames: &Frames) -> Self {
        let (history, recalled) = match &entry.sees {
            Sees::Nothing => Default::default(),
            Sees::History => (self.transcript.history().to_vec(), self.recalled()),
            Sees::Parent => (self.conversation(), self.recalled()),
            Sees::Sibling(frame) => frames.get(frame).map(|it| (it.conversation(), it.recalled())).unwrap_or_default(),
        };
        let (schema, given) = (self.schema.clone().filter(|_| entry.schema), history.len().saturating_sub(recalled));
        let mut child = Self { schema, given, mixed: true, ..Self::default() };
        let mut content = Vec::new();
        if entry.question {
            content = self.transcript.question_parts().to_vec();
            child.background_parts = self.background_parts;
        }
        if entry.question || matches!(entry.sees, Sees::Sibling(_)) {
            child.briefing.clone_from(&self.briefing);
        }
        for frame in &entry.answers {
            let answer = frames.get(frame).and_then(|state| state.answer.as_deref()).filter(|it| !it.trim().is_empty());
            content.extend(answer.map(|text| Part::text(fence("answer", name_in(frame).unwrap_or_default(), text))));
        }
        child.transcript = Transcript::new(history, Message::User { content });
        child
    }

    /// How many of the first messages are a session's.
    pub fn recalled(&self) -> usize {
        self.transcript.history().len().saturating_sub(self.given)
    }

    /// All that has been said, less a reply whose calls are still running.
    fn conversation(&self) -> Vec<Message> {
        let messages = self.transcript.messages();
        let open = self.step.as_ref().is_some_and(|step| !step.results.is_empty());
        let mut messages = messages[..messages.len().saturating_sub(open.into())].to_vec();
        messages.iter_mut().for_each(Message::forget_reasoning);
        repair(messages).0
    }

    /// What the agent was asked, without what backgrounds brought.
    pub fn prompt(&self) -> &[Part] {
        self.transcript.question_parts().get(self.background_parts..).unwrap_or_default()
    }

    /// The request for the transcript as it stands.
    pub fn request(&self) -> Request<'_> {
        Request {
            system: self.setup.system.as_deref(),
            tools: &self.tools,
            settings: self.capped(self.setup.settings),
            output: self.schema.as_deref(),
            ..Request::new(self.transcript.messages())
        }
    }

    /// `usual`, within what the budget left for the latest request.
    pub fn capped(&self, usual: Settings) -> Settings {
        Settings { max_output_tokens: self.output_cap.or(usual.max_output_tokens), ..usual }
    }

    /// The input tokens of that request.
    pub fn estimate(&self) -> u64 {
        self.overhead().saturating_add(self.transcript.total())
    }

    /// The part of the estimate that is in no message.
    pub fn overhead(&self) -> u64 {
        self.fixed_tokens.saturating_add(self.undercount)
    }

    /// The run's own messages, with the results of a step that did not end.
    pub fn into_turn(mut self) -> Vec<Message> {
        self.add_results();
        self.transcript.into_turn()
    }

    pub fn apply(&mut self, record: &Record) -> Result<()> {
        match &record.event {
            Event::Started(start) => {
                let history = [std::mem::take(&mut self.history), start.history.clone()].concat();
                self.transcript = Transcript::new(history, Message::User { content: start.prompt.clone() });
                self.schema = start.schema.clone().map(OutputSchema::new).transpose()?.map(Arc::new);
                (self.given, self.answered_by, self.next) = (start.history.len(), start.agent.clone(), Phase::Observe);
                self.mixed = start.mixed;
            }
            Event::Entered(entry) => {
                self.transcript.reword(|_, question| question.extend(entry.message.iter().map(Part::text)));
                (self.began_ms, self.next) = (record.elapsed_ms, Phase::Observe);
                self.answered_by = record.agent().map(Into::into);
            }
            Event::Admitted { prompt, history } => self.admit(prompt.as_deref(), history.as_deref()),
            Event::Brought { name, brought } => {
                self.brought.insert(name.clone());
                self.briefing.extend(Some(brought.instructions.clone()).filter(|text| !text.is_empty()));
                if !brought.text.is_empty() {
                    let (at, part) = (self.background_parts, Part::text(fence("background", name, &brought.text)));
                    self.transcript.reword(|_, question| question.insert(at.min(question.len()), part));
                    self.background_parts += 1;
                }
            }
            Event::Kept { name, .. } => drop(self.kept.insert(name.clone())),
            Event::Configured(setup) => self.configure(setup),
            Event::Pruned(pruning) => {
                let before = self.transcript.total().max(1);
                self.transcript.prune(pruning);
                self.undercount = (self.undercount as f64 * self.transcript.total() as f64 / before as f64) as u64;
            }
            Event::Requested { max_output_tokens, .. } => {
                (self.output_cap, self.next, self.admitted) = (*max_output_tokens, Phase::Plan, true);
            }
            Event::Replied { reply, .. } => {
                if let Some(usage) = reply.usage {
                    self.undercount = usage.input_tokens.saturating_sub(self.fixed_tokens + self.transcript.total());
                }
                self.model.clone_from(&reply.model);
                self.begin_step(record.seq, &reply.turn, reply.stop);
            }
            Event::Decided { turn, .. } => self.begin_step(record.seq, turn, Stop::End),
            Event::Planned { links } => self.step.iter_mut().for_each(|step| step.links.clone_from(links)),
            Event::ModelFailed { .. } => self.next = Phase::Observe,
            Event::Cleared { index, arguments } => {
                self.step.iter_mut().for_each(|step| drop(step.cleared.insert(*index, arguments.clone())));
            }
            Event::ToolFinished(end) => self.finish_call(end)?,
            Event::Evaluated(verdict) => self.evaluate(verdict),
            Event::Routed { to } => self.route = Some(to.clone()),
            Event::Saved { state } => self.saved = Some(state.clone()),
            Event::Answered { text, by } => {
                if !text.trim().is_empty() {
                    self.transcript.push(Message::assistant(text));
                }
                self.answered_by = by.clone().or(self.answered_by.take());
                self.conclude(text.clone());
            }
            Event::Left => self.left = true,
            Event::Resumed
            | Event::Warned { .. }
            | Event::Assembled(_)
            | Event::Withheld(_)
            | Event::Consulted { .. }
            | Event::Blocked { .. }
            | Event::Stopped { .. } => {}
        }
        Ok(())
    }

    fn admit(&mut self, prompt: Option<&[Part]>, history: Option<&[Message]>) {
        self.admitted = true;
        let background = self.background_parts;
        self.transcript.reword(|earlier, question| {
            if let Some(prompt) = prompt {
                question.truncate(background);
                question.extend_from_slice(prompt);
            }
            if let Some(history) = history {
                earlier.truncate(earlier.len().saturating_sub(history.len()));
                earlier.extend_from_slice(history);
            }
        });
    }

    fn configure(&mut self, setup: &Setup) {
        // The first setup comes before any reasoning, and a later one differs from what signed it.
        self.transcript.forget_reasoning();
        self.fixed_tokens = estimate_setup(setup.system.as_deref(), &setup.tools);
        self.tools = Arc::new(Tools::new(setup.tools.iter().cloned()));
        self.setup = setup.clone();
    }

    fn begin_step(&mut self, seq: u64, turn: &Turn, stop: Stop) {
        if !is_empty(turn) {
            self.transcript.push(Message::Assistant(turn.clone()));
        }
        let results: Vec<_> = turn.tool_calls().map(|_| None).collect();
        self.next = if results.is_empty() { Phase::Evaluate } else { Phase::Act };
        self.rounds += 1;
        self.step = Some(Step { seq, turn: turn.clone(), stop, results, links: Vec::new(), cleared: HashMap::new() });
    }

    fn finish_call(&mut self, end: &ToolEnd) -> Result<()> {
        let unknown = || Error::storage("read the run", "a result in its journal has no call");
        let step = self.step.as_mut().ok_or_else(unknown)?;
        let call: &ToolCall = step.turn.tool_calls().nth(end.index).ok_or_else(unknown)?;
        let result = Some(Message::tool(&call.id, end.content.clone(), end.error.is_some()));
        *step.results.get_mut(end.index).ok_or_else(unknown)? = result;
        self.signal = self.signal.take().or_else(|| end.signal.clone());
        if step.results.iter().all(Option::is_some) {
            self.next = Phase::Evaluate;
        }
        Ok(())
    }

    fn evaluate(&mut self, verdict: &Verdict) {
        self.add_results();
        let turn = self.step.take().map(|step| step.turn).unwrap_or_default();
        self.next = Phase::Observe;
        match verdict {
            Verdict::Continue => {}
            Verdict::Correct { message, reask } => {
                self.transcript.push(message.clone());
                self.reasked |= reask;
            }
            Verdict::Answer | Verdict::Transfer => self.conclude(turn.text()),
            Verdict::Reject | Verdict::FallBack => {
                if !is_empty(&turn) {
                    self.transcript.pop_reply();
                }
                let rejected = matches!(verdict, Verdict::Reject);
                (self.rounds, self.fell_back) =
                    (self.rounds.saturating_sub(rejected.into()), self.fell_back || !rejected);
            }
        }
    }

    fn conclude(&mut self, text: String) {
        self.structured = self.schema.as_ref().and_then(|schema| schema.check(&text).ok());
        self.answer = Some(self.structured.as_ref().map_or(text, ToString::to_string));
        self.next = Phase::Finalize;
    }

    /// Results join the transcript in the order of their calls, whichever finished first.
    fn add_results(&mut self) {
        let results = self.step.iter_mut().flat_map(|step| step.results.drain(..)).flatten();
        results.for_each(|result| self.transcript.push(result));
    }
}
