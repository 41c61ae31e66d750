//! One agent of a tree, before it has a toolbox and a caller.

use std::sync::Arc;

use toolcell_core::Result;
use toolcell_core::config::Config;
use toolcell_core::config::agent::{AgentConfig, Kind};
use toolcell_models::Client;

use crate::{Background, Context, Guardrail, Hook, Planner, Remote};

/// An agent's settings and children. A tree of them shares one toolbox, one store and one caller.
#[derive(Clone, Default)]
pub struct Member {
    pub(crate) name: Option<String>,
    pub(crate) config: AgentConfig,
    pub(crate) client: Option<Client>,
    pub(crate) children: Vec<Arc<Member>>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) guardrails: Vec<Arc<dyn Guardrail>>,
    pub(crate) planner: Option<Arc<dyn Planner>>,
    pub(crate) context: Option<Arc<dyn Context>>,
    pub(crate) backgrounds: Vec<Arc<dyn Background>>,
    pub(crate) remote: Option<Arc<dyn Remote>>,
}

impl Member {
    /// What an agent with no name is called in messages.
    pub const UNNAMED: &str = "agent";

    /// An agent with the settings of an `[agents.NAME]` table. Its children are added with [`Self::child`].
    pub fn new(name: impl Into<String>, config: AgentConfig) -> Self {
        Self { name: Some(name.into()), ..Self::unnamed(config) }
    }

    /// A model with tools, and the settings of the agent above it.
    pub fn named(name: impl Into<String>) -> Self {
        Self::new(name, AgentConfig::default())
    }

    /// The root of a tree, as `[agent]` is.
    pub fn unnamed(config: AgentConfig) -> Self {
        Self { config: AgentConfig { agents: Vec::new(), ..config }, ..Self::default() }
    }

    /// The tree of a config's agent; with no name, of `[agent]`. `finish` is given each agent in it.
    pub fn from_config(config: &Config, name: Option<&str>, finish: &dyn Fn(Self) -> Result<Self>) -> Result<Self> {
        Self::declared(config, name, finish, 1)
    }

    fn declared(
        config: &Config,
        name: Option<&str>,
        finish: &dyn Fn(Self) -> Result<Self>,
        depth: usize,
    ) -> Result<Self> {
        let own = name.map_or(Ok(&config.agent), |name| config.named_agent(name))?;
        let mut member = Self { name: name.map(Into::into), ..Self::unnamed(own.clone()) };
        // A config that was put together in Rust has not been checked for cycles. A run refuses this depth.
        for child in own.agents.iter().filter(|_| depth <= toolcell_core::config::agent::Shape::MAX_DEPTH) {
            member = member.child(finish(Self::declared(config, Some(child), finish, depth + 1)?)?);
        }
        Ok(member)
    }

    fn team(kind: Kind, name: impl Into<String>, members: impl IntoIterator<Item = Self>) -> Self {
        members.into_iter().fold(Self::new(name, AgentConfig { kind, ..AgentConfig::default() }), Self::child)
    }

    /// Runs its members in order. Each is given the question and the earlier answers.
    pub fn sequential(name: impl Into<String>, members: impl IntoIterator<Item = Self>) -> Self {
        Self::team(Kind::Sequential, name, members)
    }

    /// Runs its members at once, and joins their answers.
    pub fn parallel(name: impl Into<String>, members: impl IntoIterator<Item = Self>) -> Self {
        Self::team(Kind::Parallel, name, members)
    }

    /// Runs its members in order until one ends the loop.
    pub fn looping(name: impl Into<String>, members: impl IntoIterator<Item = Self>) -> Self {
        Self::team(Kind::Loop, name, members)
    }

    /// Gives the question to one of its members.
    pub fn router(name: impl Into<String>, members: impl IntoIterator<Item = Self>) -> Self {
        Self::team(Kind::Router, name, members)
    }

    /// Starts its first member. Each may pass the task to another.
    pub fn handoff(name: impl Into<String>, members: impl IntoIterator<Item = Self>) -> Self {
        Self::team(Kind::Handoff, name, members)
    }

    /// Whether its answer can be the joined answers of a parallel agent.
    pub(crate) fn may_join_answers(&self) -> bool {
        let mut members = self.children.iter();
        let answers = |member: &&Arc<Self>| self.config.answer.as_deref().is_none_or(|name| member.name() == name);
        match self.config.kind {
            Kind::Parallel => true,
            Kind::Sequential | Kind::Loop => members.rfind(answers).is_some_and(|member| member.may_join_answers()),
            Kind::Router | Kind::Handoff => members.any(|member| member.may_join_answers()),
            Kind::Model | Kind::Remote => false,
        }
    }

    /// Its name, or [`Self::UNNAMED`].
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(Self::UNNAMED)
    }

    /// Its own settings, without what it takes from its parent.
    pub fn config(&self) -> &AgentConfig {
        &self.config
    }

    /// Changes any setting that has no method of its own. The children stay as they are.
    #[must_use]
    pub fn configure(mut self, change: impl FnOnce(&mut AgentConfig)) -> Self {
        change(&mut self.config);
        self.config.agents = self.children.iter().map(|child| child.name().into()).collect();
        self
    }

    /// Adds a member to a team, or an agent that a model can call as a tool.
    #[must_use]
    pub fn child(mut self, child: Self) -> Self {
        self.config.agents.push(child.name().into());
        self.children.push(Arc::new(child));
        self
    }

    /// What a model that may choose this agent is told about it.
    #[must_use]
    pub fn description(self, text: impl Into<String>) -> Self {
        self.configure(|config| config.description = Some(text.into()))
    }

    /// Its system prompt.
    #[must_use]
    pub fn instructions(self, text: impl Into<String>) -> Self {
        self.configure(|config| config.instructions = Some(text.into()))
    }

    /// Its `provider/model`.
    #[must_use]
    pub fn model(self, name: impl Into<String>) -> Self {
        Self { client: None, ..self }.configure(|config| config.model = Some(name.into()))
    }

    /// Stands for its `model` and `fallback`, and for those of the children that name none.
    #[must_use]
    pub fn client(self, client: Client) -> Self {
        Self { client: Some(client), ..self }
    }

    /// Adds a hook, which holds inside every child too.
    #[must_use]
    pub fn hook(mut self, hook: Arc<dyn Hook>) -> Self {
        self.hooks.push(hook);
        self
    }

    /// Adds a guardrail, which holds inside every child too.
    #[must_use]
    pub fn guardrail(mut self, guardrail: Arc<dyn Guardrail>) -> Self {
        self.guardrails.push(guardrail);
        self
    }

    /// Stands for its `planner`, and for those of the children that name none.
    #[must_use]
    pub fn planner(self, planner: Arc<dyn Planner>) -> Self {
        Self { planner: Some(planner), ..self }
    }

    /// Assembles its prompts, and those of the children that have no context of their own.
    #[must_use]
    pub fn context(self, context: Arc<dyn Context>) -> Self {
        Self { context: Some(context), ..self }
    }

    /// Adds a source of what it should know before it starts.
    #[must_use]
    pub fn background(mut self, background: Arc<dyn Background>) -> Self {
        self.backgrounds.push(background);
        self
    }

    /// Makes it an agent that runs elsewhere.
    #[must_use]
    pub fn remote(self, remote: Arc<dyn Remote>) -> Self {
        Self { remote: Some(remote), ..self }.configure(|config| config.kind = Kind::Remote)
    }
}
