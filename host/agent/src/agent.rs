//! An agent, and the two ways into its loop.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio_util::sync::CancellationToken;
use toolcell_core::config::agent::AgentConfig;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Approver, Code, Error, Part, Result, Toolbox, crash_point};
use toolcell_models::{Client, Message, ModelInfo, Settings};
use toolcell_store::runs::Owner;
use toolcell_store::{Store, new_id};

use crate::driver::{Driver, cancelled};
use crate::event::FORMAT;
use crate::journal::{self, Journal};
use crate::repair::repair;
use crate::state::State;
use crate::{Event, Record, Report, Run, Setup, Sink, Start, Status, Update, budget, result, session};

/// The longest id of a run or name of a session.
const MAX_NAME_BYTES: usize = 128;

/// Takes secrets out of a text.
pub type Redact = Arc<dyn Fn(&str) -> Cow<'_, str> + Send + Sync>;

/// A model with tools and limits. It keeps no state, so it can drive many runs at once.
#[derive(Clone)]
pub struct Agent {
    pub(crate) client: Client,
    pub(crate) toolbox: Arc<dyn Toolbox>,
    pub(crate) store: Store,
    pub(crate) owner: Owner,
    pub(crate) config: AgentConfig,
    redact: Option<Redact>,
}

/// What a new run is asked.
#[derive(Clone, Debug, Default)]
pub struct Task {
    /// Text and attachments.
    pub prompt: Vec<Part>,
    /// A new one is made if there is none.
    pub run_id: Option<String>,
    /// The run is given this session's history, and becomes its next turn.
    pub session: Option<String>,
    /// Earlier messages that the caller keeps. They are repaired, and come after a session's.
    pub history: Vec<Message>,
    /// A JSON Schema that the answer must fit.
    pub schema: Option<Value>,
    /// Kept with the run, and never sent.
    pub metadata: Value,
}

impl Task {
    /// A task that is one text.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { prompt: vec![Part::text(prompt)], ..Self::default() }
    }
}

/// Who follows, answers and stops a run. None of it is stored, so a resume brings its own.
#[derive(Clone, Default)]
pub struct Controls {
    /// Answers every question with yes.
    pub yes: bool,
    /// With none, a question parks the run.
    pub approver: Option<Arc<dyn Approver>>,
    pub sinks: Vec<Arc<dyn Sink>>,
    /// Stops the run, which can then be resumed.
    pub cancel: CancellationToken,
}

impl Agent {
    /// `client` stands for the config's `model` and `fallback`, and the caller opens its `events` file.
    pub fn new(config: AgentConfig, client: Client, toolbox: Arc<dyn Toolbox>, store: Store, owner: Owner) -> Self {
        let client = match config.model_timeout {
            Some(timeout) => client.timeout(timeout.0),
            None => client,
        };
        Self { client, toolbox, store, owner, config, redact: None }
    }

    /// Passes prompts, instructions, tool results and errors through `redact` before they are stored or sent.
    #[must_use]
    pub fn redacting(self, redact: Redact) -> Self {
        Self { redact: Some(redact), ..self }
    }

    /// Starts a run and drives it until it stops. An error means that no run was started; the failure
    /// of a run is in its report.
    pub async fn run(&self, task: Task, controls: Controls) -> Result<Report> {
        let Task { mut prompt, run_id, session, mut history, schema, metadata } = task;
        let id = run_id.unwrap_or_else(new_id);
        check_name("run id", &id)?;
        session.iter().try_for_each(|name| check_name("session name", name))?;
        prompt.retain(|part| !matches!(part, Part::Text { text } if text.trim().is_empty()));
        if prompt.is_empty() {
            return Err(Error::config("the prompt is empty").hint("say what the agent should do"));
        }
        self.redact_parts(&mut prompt);
        history.iter_mut().for_each(|message| self.redact_message(message));
        let setup = self.setup(&controls).await?;

        let earlier = match &session {
            Some(name) => session::recall(&self.store, &self.owner, name, &self.config.session).await?,
            None => session::History::default(),
        };
        let (history, problems) = repair(history);
        if let Some(problem) = earlier.problems.iter().chain(&problems).next().filter(|_| self.config.context.strict) {
            return Err(Error::config(format!("the history is broken: {problem}")).hint(
                "resume or undo the turn that did not end, or turn `agent.context.strict` off to have it repaired",
            ));
        }

        let (nonce, turns) = (new_id(), earlier.turns);
        let start = Start { format: FORMAT, nonce, prompt, schema, session, earlier: turns, history, metadata };
        let first = Record::new(0, Duration::ZERO, Event::Started(start));
        let mut state = State::new(&id, earlier.messages);
        state.apply(&first)?;
        let lock = journal::lock(&self.store, &self.owner, &id).await?;
        crash_point();
        let number = self.store.create_run(&self.owner, &id, state.report.session.as_deref(), &first).await?;
        let number = number.ok_or_else(|| {
            Error::new(Code::Conflict, format!("there is a run `{id}` already"))
                .hint(format!("choose another id, or go on with it: `toolcell resume {id}`"))
        })?;

        let mut driver = Driver::new(self, controls, Journal::new(&self.store, lock, number, 1), state);
        driver.audience.tell(Update::Recorded(&first));
        // A session's cancelled turn is no news, and would be brought up at every later turn.
        if let Some(problem) = problems.first() {
            driver.warn("repair", || format!("the history was repaired: {problem}"))?;
        }
        Ok(driver.drive(setup).await)
    }

    /// Drives a stopped run on, with this agent's model, tools and limits. No effect and no stored reply
    /// is repeated. A completed run only gives its report again.
    pub async fn resume(&self, run_id: &str, controls: Controls) -> Result<Report> {
        let lock = journal::lock(&self.store, &self.owner, run_id).await?;
        let run = Run::open(&self.store, &self.owner, run_id).await?;
        let state = run.state(&self.store).await?;
        if state.report.status == Status::Completed {
            return Ok(state.report);
        }
        let setup = self.setup(&controls).await?;
        let journal = Journal::new(&self.store, lock, run.number(), run.records().len() as u64);
        let mut driver = Driver::new(self, controls, journal, state);
        driver.record(Event::Resumed)?;
        Ok(driver.drive(setup).await)
    }

    /// The model, then its fallbacks.
    pub fn models(&self) -> impl Iterator<Item = &ModelInfo> + Clone {
        self.client.models().iter().map(|model| model.info())
    }

    async fn setup(&self, controls: &Controls) -> Result<Setup> {
        let AgentConfig { instructions, temperature, max_output_tokens, effort, budget, .. } = &self.config;
        budget::check_prices(budget, self.models())?;
        let mut system = instructions.clone().filter(|text| !text.trim().is_empty());
        system.iter_mut().for_each(|text| self.redact(text));
        let max_output_tokens = max_output_tokens.map(u64::from);
        Ok(Setup {
            models: self.models().map(|model| model.name.clone()).collect(),
            system,
            settings: Settings { temperature: *temperature, max_output_tokens, effort: *effort },
            // A component may have to be compiled first, which can take a while.
            tools: controls.cancel.run_until_cancelled(self.toolbox.tools()).await.ok_or_else(cancelled)??,
        })
    }

    fn redact(&self, text: &mut String) {
        if let Some(Cow::Owned(clean)) = self.redact.as_ref().map(|redact| redact(text)) {
            *text = clean;
        }
    }

    pub(crate) fn redact_parts(&self, parts: &mut [Part]) {
        parts.iter_mut().filter_map(result::text_of).for_each(|text| self.redact(text));
    }

    pub(crate) fn redact_error(&self, mut error: Error) -> Error {
        error.hint.iter_mut().chain([&mut error.message]).for_each(|text| self.redact(text));
        error
    }

    fn redact_message(&self, message: &mut Message) {
        match message {
            Message::User { content } => self.redact_parts(content),
            Message::Tool(result) => self.redact_parts(&mut result.content),
            Message::Assistant(turn) => {
                for block in &mut turn.blocks {
                    if let toolcell_models::Block::Text { text, .. } = block {
                        self.redact(text);
                    }
                }
            }
        }
    }
}

/// Names appear in commands that we suggest, so they hold nothing that a shell or a terminal would act on.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    let legal = |c: char| c.is_alphanumeric() || "-_.:/@+=".contains(c);
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.starts_with('-') || !name.chars().all(legal) {
        return Err(Error::config(format!("`{}` cannot be a {what}", one_line(&clip(name, MAX_NAME_BYTES))))
            .hint(format!("use up to {MAX_NAME_BYTES} letters, digits and `-_.:/@+=`, with no `-` first")));
    }
    Ok(())
}
