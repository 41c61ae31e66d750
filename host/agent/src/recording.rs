//! A run's replies, for running it again with no model.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use toolcell_core::{Code, Error, Result};
use toolcell_models::{
    Api, Attempt, Client, Completion, Failure, Model, ModelInfo, Price, Reason, Reply, Request, Stop,
};

use crate::{Brought, Event, Record, ToolEnd, Verdict};

/// All that models and remote agents said in a run, and what backgrounds brought, for each agent of its tree.
#[derive(Default)]
pub struct Recording {
    frames: HashMap<String, Frame>,
    tool_results: bool,
}

#[derive(Default)]
struct Frame {
    /// Each with what its planner made of it.
    replies: Vec<(Reply, Option<Event>)>,
    /// What came instead of a usable next reply, if the run ended there.
    ending: Option<Result<Reply>>,
    consulted: HashMap<String, Vec<String>>,
    brought: HashMap<String, Brought>,
    results: HashMap<(usize, usize), ToolEnd>,
    answer: Option<String>,
}

impl Frame {
    fn add(&mut self, event: &Event, is_held: bool) {
        match event {
            Event::Replied { reply, .. } => self.push(Reply { discarded: Vec::new(), ..reply.clone() }),
            Event::Decided { planner, turn } => self.push(Reply {
                model: planner.clone(),
                turn: turn.clone(),
                stop: Stop::End,
                usage: None,
                cost: None,
                discarded: Vec::new(),
            }),
            Event::Planned { .. } | Event::Evaluated(Verdict::FallBack | Verdict::Correct { reask: false, .. }) => {
                self.replies.last_mut().into_iter().for_each(|(_, then)| *then = Some(event.clone()));
            }
            Event::Evaluated(Verdict::Reject) => self.ending = self.replies.pop().map(|(reply, _)| Ok(reply)),
            Event::Blocked { error } if is_held => self.ending = Some(Err(error.clone())),
            Event::Consulted { purpose, answer: Some(answer), .. } => {
                self.consulted.entry(purpose.clone()).or_default().push(answer.clone());
            }
            Event::Brought { name, brought } => {
                self.brought.insert(name.clone(), Brought { spend: Default::default(), ..brought.clone() });
            }
            Event::ToolFinished(end) => drop(self.results.insert((self.replies.len(), end.index), end.clone())),
            Event::Answered { text, .. } => self.answer = Some(text.clone()),
            _ => {}
        }
    }

    fn push(&mut self, reply: Reply) {
        self.replies.push((reply, None));
        self.ending = None;
    }
}

impl Recording {
    /// From the records of one run. Its tools are called again, unless [`Self::with_tool_results`] follows.
    pub fn new(records: &[Record]) -> Self {
        let (mut recording, mut held) = (Self::default(), HashMap::new());
        for Record { frame, event, .. } in records {
            let is_held = held.entry(frame).or_insert(false);
            *is_held = matches!(event, Event::Withheld(_)) || (*is_held && !matches!(event, Event::Replied { .. }));
            recording.frames.entry(frame.clone()).or_default().add(event, *is_held);
        }
        recording
    }

    /// Gives each call that policy and hooks allow its recorded result, so that no tool runs.
    #[must_use]
    pub fn with_tool_results(self) -> Self {
        Self { tool_results: true, ..self }
    }

    /// The reply after `rounds` of them, and the event that its planner added.
    pub(crate) fn reply(&self, frame: &str, rounds: usize) -> Result<(Reply, Option<Event>)> {
        let ending = |own: &Frame| Some(own.ending.clone()?.map(|reply| (reply, None)));
        let found =
            self.frames.get(frame).and_then(|own| own.replies.get(rounds).cloned().map(Ok).or_else(|| ending(own)));
        found.unwrap_or_else(|| Err(missing(frame, "reply")))
    }

    pub(crate) fn consulted(&self, frame: &str, purpose: &str, used: usize) -> Result<String> {
        let found = self.frames.get(frame).and_then(|own| own.consulted.get(purpose)?.get(used));
        found.cloned().ok_or_else(|| missing(frame, &format!("answer for `{purpose}`")))
    }

    pub(crate) fn brought(&self, frame: &str, name: &str) -> Brought {
        self.frames.get(frame).and_then(|own| own.brought.get(name)).cloned().unwrap_or_default()
    }

    pub(crate) fn answer(&self, frame: &str) -> Result<String> {
        self.frames.get(frame).and_then(|own| own.answer.clone()).ok_or_else(|| missing(frame, "answer"))
    }

    /// `None` if the tool is to run.
    pub(crate) fn result(&self, frame: &str, round: usize, index: usize) -> Option<Result<ToolEnd>> {
        let found = || self.frames.get(frame)?.results.get(&(round, index)).cloned();
        // Nothing ran, so there is nothing to undo by the recorded id.
        let again = |end| ToolEnd { call_id: None, replayed: true, ..end };
        self.tool_results.then(|| found().map(again).ok_or_else(|| missing(frame, "tool result")))
    }
}

fn missing(frame: &str, what: &str) -> Error {
    let whose = crate::tree::name_in(frame).map_or("the agent".into(), |name| format!("`{name}`"));
    let error =
        Error::new(Code::Model, format!("the run has left its recording, which has no further {what} of {whose}"));
    Error { kind: Some("replay".into()), ..error.hint("record the run again") }
}

/// Stands in for the models of a replay.
pub(crate) fn no_model() -> Client {
    struct Absent(ModelInfo);

    #[async_trait]
    impl Model for Absent {
        fn info(&self) -> &ModelInfo {
            &self.0
        }

        fn render(&self, _: &Request<'_>) -> Result<Vec<u8>, Failure> {
            Err(Failure::new(Reason::InvalidRequest, "a replay has no model"))
        }

        async fn complete(&self, _: &Request<'_>, _: &mut Attempt<'_>) -> Result<Completion, Failure> {
            Err(Failure::new(Reason::InvalidRequest, "a replay has no model"))
        }
    }

    let mut info = ModelInfo::new("replay/recording", Api::OpenaiChat);
    info.price = Some(Price { input: 0.0, output: 0.0, cache_read: None, cache_write: None }.into());
    Client::new(Arc::new(Absent(info)))
}
