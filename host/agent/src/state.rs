//! The fold of a run's events. Every decision of the loop is made from it.

use std::collections::HashSet;
use std::sync::Arc;

use toolcell_core::{Error, Result};
use toolcell_models::{Failure, Message, OutputSchema, Request, Settings, Spend, Stop, ToolCall, Tools, Turn};

use crate::budget::Used;
use crate::repair::is_empty;
use crate::transcript::{Transcript, estimate_json, estimate_text};
use crate::{CallSummary, Event, Phase, Record, Report, Setup, Status, ToolEnd, Verdict};

#[derive(Default)]
pub(crate) struct State {
    /// The phase that comes next.
    pub next: Phase,
    pub nonce: String,
    pub setup: Setup,
    pub schema: Option<Arc<OutputSchema>>,
    pub transcript: Transcript,
    pub step: Option<Step>,
    /// What the budget has been charged.
    pub used: Used,
    pub warned: HashSet<String>,
    pub reasked: bool,
    /// The output limit that the budget put on the latest request.
    pub output_cap: Option<u64>,
    pub report: Report,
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
}

impl State {
    /// The state before a run's first event.
    pub fn new(run_id: &str, history: Vec<Message>) -> Self {
        Self { history, report: Report { run_id: run_id.into(), ..Report::default() }, ..Self::default() }
    }

    /// The request for the transcript as it stands.
    pub fn request(&self) -> Request<'_> {
        let usual = self.setup.settings;
        Request {
            system: self.setup.system.as_deref(),
            tools: &self.tools,
            settings: Settings { max_output_tokens: self.output_cap.or(usual.max_output_tokens), ..usual },
            output: self.schema.as_deref(),
            ..Request::new(self.transcript.messages())
        }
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
        self.report.duration_ms = record.elapsed_ms;
        let unanswered = &mut self.report.unanswered_requests;
        match record.event {
            Event::Requested { .. } => *unanswered += 1,
            Event::Replied { .. } | Event::ModelFailed { .. } => *unanswered = unanswered.saturating_sub(1),
            _ => {}
        }
        match &record.event {
            Event::Started(start) => {
                let history = [std::mem::take(&mut self.history), start.history.clone()].concat();
                self.transcript = Transcript::new(history, Message::User { content: start.prompt.clone() });
                self.schema = start.schema.clone().map(OutputSchema::new).transpose()?.map(Arc::new);
                (self.nonce, self.report.session) = (start.nonce.clone(), start.session.clone());
                self.next = Phase::Observe;
            }
            Event::Resumed => {
                (self.report.status, self.report.error, self.report.approvals) = (Status::Running, None, Vec::new());
                // The limits may have changed since the request was put together.
                if self.next == Phase::Plan {
                    self.next = Phase::Observe;
                }
            }
            Event::Configured(setup) => self.configure(setup),
            Event::Warned { topic, message } => {
                self.warned.insert(topic.clone());
                self.report.warnings.push(message.clone());
            }
            Event::Pruned(pruning) => {
                let before = self.transcript.total().max(1);
                self.transcript.prune(pruning);
                self.undercount = (self.undercount as f64 * self.transcript.total() as f64 / before as f64) as u64;
            }
            Event::Requested { max_output_tokens, .. } => {
                (self.output_cap, self.next) = (*max_output_tokens, Phase::Plan)
            }
            Event::Replied { reply, cached, estimated } => {
                if let Some(usage) = reply.usage {
                    self.undercount = usage.input_tokens.saturating_sub(self.fixed_tokens + self.transcript.total());
                }
                self.report.cycles += 1;
                self.report.model = Some(reply.model.clone());
                if !cached {
                    self.report.model_calls += 1;
                    self.report.add(reply.spend());
                    self.used
                        .add(estimated.unwrap_or(Spend { usage: reply.usage.unwrap_or_default(), cost: reply.cost }));
                    reply.discarded.iter().for_each(|failure| self.used.add(failure.spend()));
                }
                if !is_empty(&reply.turn) {
                    self.transcript.push(Message::Assistant(reply.turn.clone()));
                }
                let results: Vec<_> = reply.turn.tool_calls().map(|_| None).collect();
                self.next = if results.is_empty() { Phase::Evaluate } else { Phase::Act };
                self.step = Some(Step { seq: record.seq, turn: reply.turn.clone(), stop: reply.stop, results });
            }
            Event::ModelFailed { failure } => self.fail(failure),
            Event::ToolFinished(end) => self.finish_call(end)?,
            Event::Evaluated(verdict) => self.evaluate(verdict),
            Event::Stopped { status, error, approvals } => {
                (self.report.status, self.report.error, self.report.approvals) =
                    (*status, error.clone(), approvals.clone());
            }
        }
        Ok(())
    }

    fn configure(&mut self, setup: &Setup) {
        // The first setup comes before any reasoning, and a later one differs from what signed it.
        self.transcript.forget_reasoning();
        let tools = setup.tools.iter().map(|tool| estimate_json(&(&tool.name, &tool.description, &tool.input_schema)));
        self.fixed_tokens = setup.system.as_deref().map_or(0, estimate_text) + tools.sum::<u64>();
        self.tools = Arc::new(Tools::new(setup.tools.iter().cloned()));
        self.setup = setup.clone();
    }

    fn fail(&mut self, failure: &Failure) {
        self.report.add(failure.spend());
        self.used.add(failure.spend());
        self.next = Phase::Observe;
    }

    fn finish_call(&mut self, end: &ToolEnd) -> Result<()> {
        let unknown = || Error::storage("read the run", "a result in its journal has no call");
        let step = self.step.as_mut().ok_or_else(unknown)?;
        let call: &ToolCall = step.turn.tool_calls().nth(end.index).ok_or_else(unknown)?;
        step.results[end.index] = Some(Message::tool(&call.id, end.content.clone(), end.error.is_some()));
        self.report.tool_calls += 1;
        self.report.calls.push(CallSummary::new(call, end));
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
            Verdict::Answer => {
                let text = turn.text();
                self.report.structured = self.schema.as_ref().and_then(|schema| schema.check(&text).ok());
                self.report.output = Some(self.report.structured.as_ref().map_or(text, ToString::to_string));
                self.next = Phase::Finalize;
            }
            Verdict::Reject if is_empty(&turn) => {}
            Verdict::Reject => self.transcript.pop_reply(),
        }
    }

    /// Results join the transcript in the order of their calls, whichever finished first.
    fn add_results(&mut self) {
        let results = self.step.iter_mut().flat_map(|step| step.results.drain(..)).flatten();
        results.for_each(|result| self.transcript.push(result));
    }
}
