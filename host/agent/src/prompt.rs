//! A request that can be changed, and how the journal holds one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolcell_core::ToolInfo;
use toolcell_models::{Message, OutputSchema, Request, Settings, Tools};

use crate::repair::repair;
use crate::state::State;
use crate::transcript::{estimate, estimate_setup};

/// All that a model is sent.
#[derive(Clone, Debug, Default)]
pub struct Prompt {
    /// The instructions.
    pub system: Option<String>,
    /// Oldest first.
    pub messages: Vec<Message>,
    /// The tools that the model is offered. Leaving one out does not forbid it: policy does that.
    pub tools: Vec<Arc<ToolInfo>>,
    /// A budget may lower the output limit afterwards.
    pub settings: Settings,
    /// What the answer must fit.
    pub schema: Option<Arc<OutputSchema>>,
}

/// How a prompt differs from an earlier one, so that a journal grows with the run and not with its square.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    /// The earlier one is the agent's last changed prompt, and not its transcript.
    pub from_last: bool,
    /// How many of the earlier one's first messages stay.
    pub keep: usize,
    /// The messages after those.
    pub messages: Vec<Message>,
    /// The instructions, if they differ. Empty stands for none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// The tools, if they differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<Arc<ToolInfo>>>,
    /// The settings.
    pub settings: Settings,
    /// Whether the run's schema was sent.
    pub schema: bool,
}

fn same_tools(ours: &[Arc<ToolInfo>], theirs: &[Arc<ToolInfo>]) -> bool {
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(our, their)| Arc::ptr_eq(our, their))
}

impl Prompt {
    /// An estimate, at four bytes a token.
    pub fn tokens(&self) -> u64 {
        estimate_setup(self.system.as_deref(), &self.tools) + self.messages.iter().map(estimate).sum::<u64>()
    }

    /// Adds a paragraph to the instructions.
    pub fn instruct(&mut self, text: &str) {
        self.system = Some(self.system.take().map_or_else(|| text.into(), |system| format!("{system}\n\n{text}")));
    }

    pub(crate) fn of(state: &State) -> Self {
        let (setup, messages) = (&state.setup, state.transcript.messages().to_vec());
        let (system, tools, schema) = (setup.system.clone(), setup.tools.clone(), state.schema.clone());
        Self { system, messages, tools, settings: setup.settings, schema }
    }

    /// Whether it is just what `state` would send.
    pub(crate) fn is_plain(&self, state: &State) -> bool {
        (&self.system, self.settings, &self.messages[..])
            == (&state.setup.system, state.setup.settings, state.transcript.messages())
            && same_tools(&self.tools, &state.setup.tools)
            && self.schema.as_ref().map(Arc::as_ptr) == state.schema.as_ref().map(Arc::as_ptr)
    }

    /// No provider takes a result that has lost its call.
    pub(crate) fn repaired(self) -> Self {
        Self { messages: repair(self.messages).0, ..self }
    }

    /// `tools` are this prompt's.
    pub(crate) fn request<'a>(&'a self, tools: &'a Tools, settings: Settings) -> Request<'a> {
        let (system, output) = (self.system.as_deref(), self.schema.as_deref());
        Request { system, tools, settings, output, ..Request::new(&self.messages) }
    }

    pub(crate) fn change(&self, state: &State, last: Option<&Self>) -> Change {
        let common =
            |theirs: &[Message]| self.messages.iter().zip(theirs).take_while(|(our, their)| our == their).count();
        let (plain, setup) = (common(state.transcript.messages()), &state.setup);
        let last = last.map(|last| (last, common(&last.messages))).filter(|(_, keep)| *keep >= plain);
        let (system, tools, keep) =
            last.map_or((&setup.system, &setup.tools, plain), |(last, keep)| (&last.system, &last.tools, keep));
        Change {
            from_last: last.is_some(),
            keep,
            messages: self.messages[keep..].to_vec(),
            system: (self.system != *system).then(|| self.system.clone().unwrap_or_default()),
            tools: (!same_tools(&self.tools, tools)).then(|| self.tools.clone()),
            settings: self.settings,
            schema: self.schema.is_some(),
        }
    }
}

impl Change {
    pub(crate) fn apply(&self, state: &State, last: Option<Prompt>) -> Prompt {
        let mut prompt = last.filter(|_| self.from_last).unwrap_or_else(|| Prompt::of(state));
        prompt.messages.truncate(self.keep);
        prompt.messages.extend_from_slice(&self.messages);
        Prompt {
            system: self.system.clone().map_or(prompt.system, |system| Some(system).filter(|text| !text.is_empty())),
            tools: self.tools.clone().unwrap_or(prompt.tools),
            settings: self.settings,
            schema: state.schema.clone().filter(|_| self.schema),
            messages: prompt.messages,
        }
    }
}
