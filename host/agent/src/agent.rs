//! A tree of agents with its tools and its caller, and the two ways into a run.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio_util::sync::CancellationToken;
use toolcell_core::config::agent::AgentConfig;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Approver, Code, Error, Identity, Part, Result, ToolInfo, Toolbox, crash_point};
use toolcell_models::{Client, Message, ModelInfo};
use toolcell_store::runs::{self, Owner};
use toolcell_store::{Store, new_id};

use crate::driver::{Driver, cancelled};
use crate::engine::withhold_prompt;
use crate::event::FORMAT;
use crate::journal::{self, Journal};
use crate::lineage::Lineage;
use crate::repair::repair;
use crate::site::Drive;
use crate::text::{texts_of_message, texts_of_parts};
use crate::tree::Tree;
use crate::{Engine, Event, Member, Record, Recording, Report, Run, Sink, Site, Start, Status, Update, session};

/// The longest id of a run or name of a session.
const MAX_NAME_BYTES: usize = 128;
/// The topic of the warning about a history that was repaired.
const REPAIR: &str = "repair";

/// Takes secrets out of a text.
pub type Redact = Arc<dyn Fn(&str) -> Cow<'_, str> + Send + Sync>;

/// Gives the client for a `provider/model`, or for the default one, with these fallbacks.
pub type Models = Arc<dyn Fn(Option<&str>, &[String]) -> Result<Client> + Send + Sync>;

/// One agent or a tree of them, with tools and limits. It keeps no state, so it can drive many runs at once.
#[derive(Clone)]
pub struct Agent {
    pub(crate) root: Arc<Member>,
    pub(crate) models: Models,
    pub(crate) toolbox: Arc<dyn Toolbox>,
    pub(crate) store: Store,
    pub(crate) owner: Owner,
    pub(crate) identity: Option<Arc<Identity>>,
    pub(crate) sinks: Vec<Arc<dyn Sink>>,
    pub(crate) engine: Option<Arc<dyn Engine>>,
    /// It drives a run that another worker could go on with.
    pub(crate) is_worker: bool,
    /// The tools that are hooks, guardrails or planners.
    pub(crate) hidden: Vec<String>,
    overrides: Value,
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

impl<T: Into<String>> From<T> for Task {
    fn from(prompt: T) -> Self {
        Self::new(prompt)
    }
}

/// Who follows, answers and stops a run. Only `dry_run` is stored, so a resume brings its own.
#[derive(Clone, Default)]
pub struct Controls {
    /// Answers every question with yes.
    pub yes: bool,
    /// With none, a question parks the run.
    pub approver: Option<Arc<dyn Approver>>,
    /// They hear the run as it goes.
    pub sinks: Vec<Arc<dyn Sink>>,
    /// Stops the run and all its agents. It can then be resumed.
    pub cancel: CancellationToken,
    /// Set before `cancel` if this process is only stopping. A run that workers drive then goes on without it.
    pub leave: CancellationToken,
    /// Every call is a dry run, and nothing is remembered. A run that starts so stays so.
    pub dry_run: bool,
    /// Stands in for every model and remote agent.
    pub replay: Option<Arc<Recording>>,
}

impl Agent {
    /// One agent. `client` stands for the config's `model` and `fallback`, and the caller opens its `events` file.
    pub fn new(config: AgentConfig, client: Client, toolbox: Arc<dyn Toolbox>, store: Store, owner: Owner) -> Self {
        let no_providers = |name: Option<&str>, _: &[String]| {
            Err(Error::config(format!("there is no client for `{}`", name.unwrap_or_default()))
                .hint("give the member a client, or build the agent with `Agent::of`"))
        };
        Self::of(Member::unnamed(config).client(client), Arc::new(no_providers), toolbox, store, owner)
    }

    /// A tree of agents. `models` serves those that have no client of their own.
    pub fn of(root: Member, models: Models, toolbox: Arc<dyn Toolbox>, store: Store, owner: Owner) -> Self {
        let (sinks, hidden, overrides) = (Vec::new(), Vec::new(), Value::Null);
        let (blank, identity, redact, engine, is_worker) = (Arc::default(), None, None, None, false);
        Self {
            root: blank,
            models,
            toolbox,
            store,
            owner,
            identity,
            sinks,
            engine,
            is_worker,
            hidden,
            overrides,
            redact,
        }
        .with(|_| root)
    }

    /// Changes the root, as by adding a hook or a child.
    #[must_use]
    pub fn with(self, change: impl FnOnce(Member) -> Member) -> Self {
        fn own_tools(member: &Member, found: &mut Vec<String>) {
            found.extend(member.config.own_tools().map(Into::into));
            member.children.iter().for_each(|child| own_tools(child, found));
        }
        let (root, mut found) = (change(Arc::unwrap_or_clone(self.root)), Vec::new());
        own_tools(&root, &mut found);
        Self { root: Arc::new(root), ..self }.hiding(found)
    }

    /// Passes prompts, instructions, tool results and errors through `redact` before they are stored or sent.
    #[must_use]
    pub fn redacting(self, redact: Redact) -> Self {
        Self { redact: Some(redact), ..self }
    }

    /// Makes every call as this verified caller. It is never stored.
    #[must_use]
    pub fn acting_for(self, identity: Option<Arc<Identity>>) -> Self {
        Self { identity, ..self }
    }

    /// Keeps these tools from every model of the tree, as its own hooks are.
    #[must_use]
    pub fn hiding(mut self, tools: impl IntoIterator<Item = String>) -> Self {
        self.hidden.extend(tools);
        self.hidden.sort_unstable();
        self.hidden.dedup();
        self
    }

    /// Adds a sink that hears every run.
    #[must_use]
    pub fn heard_by(mut self, sink: Arc<dyn Sink>) -> Self {
        self.sinks.push(sink);
        self
    }

    /// Stores `overrides` with each run, as [`Start::overrides`], so that the same agent can be built for a resume.
    #[must_use]
    pub fn noting(self, overrides: Value) -> Self {
        Self { overrides, ..self }
    }

    /// Has workers drive its runs, which it then only follows. They build the agent from their own config, so
    /// what was added to this one in Rust does not hold there.
    #[must_use]
    pub fn driven_by(self, engine: Arc<dyn Engine>) -> Self {
        Self { engine: Some(engine), ..self }
    }

    /// The root of its tree.
    pub fn root(&self) -> &Member {
        &self.root
    }

    /// The root's model, then its fallbacks. A team that asks no model has none.
    pub fn models(&self) -> impl Iterator<Item = ModelInfo> + use<> {
        let client = Lineage::root(self).ok().filter(Lineage::uses_model).and_then(|root| root.client(None).ok());
        client.iter().flat_map(Client::models).map(|model| model.info().clone()).collect::<Vec<_>>().into_iter()
    }

    /// Finds what would keep a run from starting, such as a missing key or a tree that is too large.
    pub fn check(&self) -> Result<()> {
        Lineage::root(self)?.check(self.engine.is_none()).map(drop)
    }

    /// Loads the tools, and finds any hook, guardrail or planner that is not among them.
    pub async fn check_tools(&self) -> Result<()> {
        let tools = self.toolbox.tools().await?;
        Lineage::root(self)?.check_tools(&tools)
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
        if schema.is_some() && self.root.may_join_answers() {
            return Err(Error::config("a parallel agent has no single answer that could fit a schema")
                .hint("make it a member of a sequence that ends with an agent who merges the answers"));
        }
        self.redact_parts(&mut prompt);
        history.iter_mut().flat_map(texts_of_message).for_each(|text| self.redact(text));
        let ((root, tools), terms) = match &self.engine {
            Some(engine) => ((Lineage::root(self)?, vec![]), Some(self.terms(&**engine, &controls).await?)),
            None => (self.prepare(&controls).await?, None),
        };

        let earlier = match &session {
            Some(name) => session::recall(&self.store, &self.owner, name, &root.config.session).await?,
            None => session::History::default(),
        };
        let (history, problems) = repair(history);
        if let Some(problem) = earlier.problems.iter().chain(&problems).next().filter(|_| root.config.context.strict) {
            return Err(Error::config(format!("the history is broken: {problem}")).hint(
                "resume or undo the turn that did not end, or turn `agent.context.strict` off to have it repaired",
            ));
        }

        let start = Start {
            mixed: earlier.agents.iter().any(|agent| *agent != self.root.name),
            format: FORMAT,
            nonce: new_id(),
            prompt,
            schema,
            session,
            earlier: earlier.turns,
            history,
            metadata,
            agent: self.root.name.clone(),
            overrides: self.overrides.clone(),
            dry_run: controls.dry_run,
        };
        let mut first = Record::new(0, Duration::ZERO, String::new(), Event::Started(start));
        let mut tree = Tree::new(&id, earlier.messages);
        tree.apply(&first)?;
        let create = async {
            crash_point();
            let session = tree.totals.report.session.as_deref();
            self.store.create_run(&self.owner, &id, session, &first, terms.as_ref()).await?.ok_or_else(|| {
                Error::new(Code::Conflict, format!("there is a run `{id}` already"))
                    .hint(format!("choose another id, or go on with it: `toolcell resume {id}`"))
            })
        };
        // A session's cancelled turn is no news, and would be brought up at every later turn.
        let warning = problems.first().map(|problem| format!("the history was repaired: {problem}"));
        if let Some(engine) = &self.engine {
            let number = create.await?;
            crash_point();
            if let Some(mut message) = warning {
                self.redact(&mut message);
                let warned =
                    Record::new(1, Duration::ZERO, String::new(), Event::Warned { topic: REPAIR.into(), message });
                self.store.apply(vec![runs::append(number, 1, &warned)?]).await?;
            }
            return self.follow(&**engine, &id, number, 0, controls).await;
        }
        let lock = journal::lock(&self.store, &self.owner, &id).await?;
        let number = create.await?;
        withhold_prompt(&root, &mut first);
        let begin = |driver: &mut Driver<'_>| {
            driver.site.drive.audience.tell(Update::Recorded(&first));
            warning.map_or(Ok(()), |warning| driver.site.warn(REPAIR, || warning))
        };
        self.drive(&root, tools, controls, Journal::new(&self.store, lock, number, 1), tree, begin).await
    }

    /// Drives a stopped run on, with this agent's models, tools and limits. No effect and no stored reply
    /// is repeated. A completed run only gives its report again.
    pub async fn resume(&self, run_id: &str, controls: Controls) -> Result<Report> {
        if let Some(engine) = &self.engine {
            return Box::pin(self.hand_on(&**engine, run_id, controls)).await;
        }
        let lock = journal::lock(&self.store, &self.owner, run_id).await?;
        let run = Run::open(&self.store, &self.owner, run_id).await?;
        let tree = run.tree(&self.store).await?;
        if tree.totals.report.status == Status::Completed {
            return Ok(tree.totals.report);
        }
        self.check_owns(run_id, &run)?;
        let (root, tools) = self.prepare(&controls).await?;
        let journal = Journal::new(&self.store, lock, run.number(), run.records().len() as u64);
        drop(run);
        self.drive(&root, tools, controls, journal, tree, |driver| driver.record(Event::Resumed)).await
    }

    pub(crate) fn check_owns(&self, run_id: &str, run: &Run) -> Result<()> {
        if run.start().agent == self.root.name {
            return Ok(());
        }
        let theirs = run.start().agent.as_ref().map_or("the default agent".into(), |name| format!("`{name}`"));
        Err(Error::config(format!("run `{run_id}` belongs to {theirs}")).hint("resume it without `--agent`"))
    }

    pub(crate) async fn prepare(&self, controls: &Controls) -> Result<(Lineage<'_>, Vec<Arc<ToolInfo>>)> {
        let root = Lineage::root(self)?;
        root.check(controls.replay.is_none())?;
        // A component may have to be compiled first, which can take a while.
        let tools = controls.cancel.run_until_cancelled(self.toolbox.tools()).await.ok_or_else(cancelled)??;
        root.check_tools(&tools)?;
        Ok((root, tools))
    }

    pub(crate) async fn drive(
        &self,
        root: &Lineage<'_>,
        tools: Vec<Arc<ToolInfo>>,
        controls: Controls,
        journal: Journal,
        Tree { totals, root: state, frames }: Tree,
        begin: impl FnOnce(&mut Driver<'_>) -> Result<()>,
    ) -> Result<Report> {
        let drive = Drive { tools, frames: frames.into(), ..Drive::new(self, controls, Some(journal), totals) };
        let site = Site::root(&drive, root);
        let mut driver = Driver::new(&site, state, Vec::new());
        begin(&mut driver)?;
        let driving: futures::future::BoxFuture<'_, Report> = Box::pin(driver.drive());
        Ok(driving.await)
    }

    pub(crate) fn hides(&self, tool: &str) -> bool {
        self.hidden.iter().any(|hidden| hidden == tool)
    }

    pub(crate) fn redact(&self, text: &mut String) {
        if let Some(Cow::Owned(clean)) = self.redact.as_ref().map(|redact| redact(text)) {
            *text = clean;
        }
    }

    pub(crate) fn redact_parts(&self, parts: &mut [Part]) {
        texts_of_parts(parts).into_iter().for_each(|text| self.redact(text));
    }

    pub(crate) fn redact_error(&self, mut error: Error) -> Error {
        error.hint.iter_mut().chain([&mut error.message]).for_each(|text| self.redact(text));
        error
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
