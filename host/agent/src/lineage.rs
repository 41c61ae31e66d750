//! An agent in its place in a tree: what it takes from those above it, and what they hold it to.

use std::sync::Arc;

use toolcell_core::ceiling::Ceilings;
use toolcell_core::config::agent::{AgentConfig, Kind, Moment, Shape, Stage, check_agent_name};
use toolcell_core::policy::NameGlob;
use toolcell_core::text::{clip, nearest, one_line};
use toolcell_core::{Code, Error, Restraint, Result, ToolInfo};
use toolcell_models::Client;

use crate::{Agent, Context, Guardrail, Hook, Limits, Member, Planner, budget, planner};

pub(crate) struct Lineage<'a> {
    pub agent: &'a Agent,
    pub member: &'a Member,
    pub parent: Option<&'a Lineage<'a>>,
    /// With what it inherits.
    pub config: AgentConfig,
}

impl<'a> Lineage<'a> {
    pub fn root(agent: &'a Agent) -> Result<Self> {
        Self::new(agent, &agent.root, None)
    }

    pub fn child(&'a self, member: &'a Member) -> Result<Self> {
        Self::new(self.agent, member, Some(self))
    }

    fn new(agent: &'a Agent, member: &'a Member, parent: Option<&'a Self>) -> Result<Self> {
        let mut config = member.config.clone();
        if let Some(parent) = parent {
            config = config.inherit(&parent.config);
        }
        let limits = (config.budget.clone(), config.rate_limit.clone(), config.timeout);
        Ceilings::current()?.bound_agent(&mut config);
        // The root's limits hold a child to the ceiling already.
        if parent.is_some() {
            (config.budget, config.rate_limit, config.timeout) = limits;
        }
        Ok(Self { agent, member, parent, config })
    }

    /// This agent, and then each one above it.
    fn upward(&self) -> impl Iterator<Item = &Self> + Send {
        std::iter::successors(Some(self), |level| level.parent)
    }

    /// Whether it asks a model itself.
    pub fn uses_model(&self) -> bool {
        self.config.kind == Kind::Model || (self.config.kind == Kind::Router && self.config.keywords.is_empty())
    }

    /// For its own model, or for the one that is named.
    pub fn client(&self, named: Option<&str>) -> Result<Client> {
        let nearest = self.upward().find(|level| level.member.client.is_some() || level.member.config.model.is_some());
        let client = match (named, nearest.and_then(|level| level.member.client.as_ref())) {
            (None, Some(client)) => client.clone(),
            (None, None) => (self.agent.models)(self.config.model.as_deref(), &self.config.fallback)?,
            (Some(name), _) => (self.agent.models)(Some(name), &[])?,
        };
        Ok(match self.config.model_timeout {
            Some(timeout) => client.timeout(timeout.0),
            None => client,
        })
    }

    /// `None` stands for the model's own tool calls.
    pub fn planner(&self) -> Option<Arc<dyn Planner>> {
        let chooses = |member: &&Member| member.planner.is_some() || member.config.planner.is_some();
        let member = self.upward().map(|level| level.member).find(chooses)?;
        member.planner.clone().or_else(|| planner::named(member.config.planner.as_deref()?))
    }

    pub fn context(&self) -> &'a dyn Context {
        self.upward().find_map(|level| level.member.context.as_deref()).unwrap_or(&Limits)
    }

    /// Its instructions, after those of the teams that it is a member of. A router's are for routing.
    pub fn instructions(&self) -> Vec<&str> {
        let teams = self.upward().skip(1).take_while(|level| level.config.kind != Kind::Model);
        let levels = [self].into_iter().chain(teams.filter(|level| level.config.kind != Kind::Router));
        let mut texts: Vec<_> = levels.filter_map(|level| level.config.instructions.as_deref()).collect();
        texts.reverse();
        texts
    }

    /// The config's come last, since a root's end with those of `[agent]`.
    pub fn own_hooks(&self) -> impl Iterator<Item = &'a dyn Hook> + Send + use<'a> {
        let Member { config, hooks, .. } = self.member;
        hooks.iter().map(|hook| &**hook).chain(config.hooks.iter().map(|hook| hook as &dyn Hook))
    }

    pub fn own_guardrails(&self) -> impl Iterator<Item = &'a dyn Guardrail> + Send + use<'a> {
        let Member { config, guardrails, .. } = self.member;
        guardrails.iter().map(|it| &**it).chain(config.guardrails.iter().map(|it| it as &dyn Guardrail))
    }

    /// Its own come first, so that no child can rewrite what a parent has passed.
    pub fn hooks(&self, moment: Moment) -> Vec<&'a dyn Hook> {
        self.upward().flat_map(Self::own_hooks).filter(|hook| hook.wants(moment)).collect()
    }

    /// In the order of [`Self::hooks`].
    pub fn guardrails(&self, stage: Stage) -> Vec<&'a dyn Guardrail> {
        self.upward().flat_map(Self::own_guardrails).filter(|guardrail| guardrail.guards(stage)).collect()
    }

    /// What this agent and those above it say about a tool: a refusal, or what the gate must add to `[policy]`.
    pub fn verdict(&self, tool: &str) -> Result<Option<Restraint>> {
        let refuse = |why: String, hint: &str| {
            Err(Error::new(Code::Denied, format!("`{}` may not be called: {why}", one_line(&clip(tool, 100))))
                .hint(hint))
        };
        if self.agent.hides(tool) {
            return refuse("it is a hook, a guardrail or a planner".into(), "use the tools that are listed");
        }
        let find =
            |globs: &[NameGlob]| globs.iter().find(|glob| glob.matches(tool)).map(|glob| glob.as_str().to_owned());
        let leaves_out = |globs: &Option<Vec<NameGlob>>| globs.as_deref().is_some_and(|globs| find(globs).is_none());
        let mut verdict = None;
        for level in self.upward() {
            let (AgentConfig { tools, policy, .. }, name) = (&level.config, level.member.name());
            let hint = "an agent may call only what it and every agent above it allow";
            if let Some(glob) = find(&policy.deny) {
                return refuse(format!("the agent `{name}` has `{glob}` in `policy.deny`"), hint);
            }
            if leaves_out(tools) || leaves_out(&policy.allow) {
                return refuse(format!("it is not among the tools of the agent `{name}`"), hint);
            }
            let unapproved = || leaves_out(&policy.approve).then_some(Restraint::Unapproved);
            let confirm = |glob| Restraint::Confirm { agent: name.into(), glob };
            verdict = find(&policy.confirm).map(confirm).or(verdict).or_else(unapproved);
        }
        Ok(verdict)
    }

    /// Finds what would fail a run of this tree, before anything is spent. Without `models`, none is needed.
    pub fn check(&self, models: bool) -> Result<Shape> {
        let here = |error: Error| match &self.member.name {
            Some(name) => error.at(format_args!("agent `{}`", one_line(&clip(name, 100)))),
            None => error,
        };
        self.member.name.as_deref().map_or(Ok(()), check_agent_name)?;
        let mut children = Vec::new();
        for child in &self.member.children {
            children.push(self.child(child)?.check(models)?);
        }
        let shape = self.config.check(&children).map_err(here)?;
        if self.config.kind == Kind::Remote && self.member.remote.is_none() {
            return Err(here(Error::config("it is remote, but has no address").hint("build it with `Member::remote`")));
        }
        if models {
            self.check_models().map_err(here)?;
        }
        Ok(shape)
    }

    /// Finds the hooks, guardrails and planners of this tree that the toolbox does not have.
    pub fn check_tools(&self, tools: &[Arc<ToolInfo>]) -> Result<()> {
        let names = || tools.iter().map(|tool| tool.name.as_str());
        if let Some(missing) = self.member.config.own_tools().find(|own| !names().any(|name| name == *own)) {
            let guess = nearest(missing, names()).map(|guess| format!("did you mean `{guess}`?"));
            let (missing, name) = (clip(missing, 100), self.member.name());
            return Err(Error::config(format!(
                "`{name}` needs the tool `{}`, which is missing or denied",
                one_line(&missing)
            ))
            .hint(guess.unwrap_or_else(|| "`toolcell tools` lists the tools that `[policy]` allows".into())));
        }
        self.member.children.iter().try_for_each(|child| self.child(child)?.check_tools(tools))
    }

    fn check_models(&self) -> Result<()> {
        let judges = self.config.guardrails.iter().filter(|it| it.rubric.is_some()).map(|it| it.model.as_deref());
        for named in self.uses_model().then_some(None).into_iter().chain(judges) {
            let client = self.client(named)?;
            for level in self.upward() {
                budget::check_prices(&level.config.budget, client.models().iter().map(|model| model.info()))?;
            }
        }
        Ok(())
    }
}
