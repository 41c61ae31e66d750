//! A gate, with all that its agents share.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use toolcell_agent::{Agent, Controls, JsonLines, Kind, Member, Models, Outline, Owner, Report, Run, Sink, Status};
use toolcell_core::config::Config;
use toolcell_core::config::agent::AgentConfig;
use toolcell_core::{Code, Error, Identity, Result};
use toolcell_effects::secrets::Scrubber;
use toolcell_gate::Gate;
use toolcell_models::Providers;

use crate::engine::{Handover, Link};
use crate::{Overrides, background, events_file, remote};

/// A project's agents. Clones share everything, and so do all the runs of all their callers.
#[derive(Clone)]
pub struct Host {
    shared: Arc<Shared>,
    /// Its agents hand their runs to workers.
    hands_over: bool,
}

/// Each part is built when it is first needed, so that a host that only makes calls pays for none.
struct Shared {
    gate: Gate,
    providers: OnceLock<Providers>,
    redactor: OnceLock<Scrubber>,
    events_file: Option<PathBuf>,
    events: OnceLock<Arc<dyn Sink>>,
    link: OnceLock<Box<Link>>,
}

impl Host {
    /// Fails if the config's events file is behind a link.
    pub fn new(gate: Gate) -> Result<Self> {
        let file = events_file(gate.project()).transpose()?;
        Ok(Self::with_events(gate, file))
    }

    /// A host that adds events to `file`, and not to the config's. The project should have it hidden.
    pub fn with_events(gate: Gate, file: Option<PathBuf>) -> Self {
        let shared = Shared {
            gate,
            providers: OnceLock::new(),
            redactor: OnceLock::new(),
            events_file: file,
            events: OnceLock::new(),
            link: OnceLock::new(),
        };
        Self { shared: Arc::new(shared), hands_over: false }
    }

    /// Has workers drive the runs of the config's agents, if it names an engine. Otherwise this process does.
    pub fn on_engine(self) -> Result<Self> {
        let hands_over = self.has_engine();
        hands_over.then(toolcell_temporal::check_build).transpose()?;
        Ok(Self { hands_over, ..self })
    }

    pub(crate) fn link(&self) -> &Link {
        self.shared.link.get_or_init(Box::default)
    }

    /// Also hides a secret that the config does not name, such as a token that a server has made. Call it once, on
    /// a new host.
    #[must_use]
    pub fn redacting(self, secret: &str) -> Self {
        let mut values = crate::project::secret_values(self.gate().project(), self.gate().secrets());
        values.push(secret.into());
        let _ = self.shared.redactor.set(Scrubber::new(&values));
        self
    }

    /// The gate that every call goes through.
    pub fn gate(&self) -> &Gate {
        &self.shared.gate
    }

    /// The project's config.
    pub fn config(&self) -> &Config {
        &self.gate().project().config
    }

    /// The project's providers. The models of each share its connections.
    pub fn providers(&self) -> &Providers {
        self.shared.providers.get_or_init(|| crate::providers(self.gate().project()))
    }

    /// Hides the project's secrets and keys.
    pub fn redactor(&self) -> &Scrubber {
        self.shared.redactor.get_or_init(|| crate::redactor(self.gate().project(), self.gate().secrets()))
    }

    /// Whose runs and sessions those of `caller` are.
    pub fn owner(&self, caller: &str) -> Owner {
        Owner { project: self.gate().project().id().into(), caller: caller.into() }
    }

    /// The names under `[agents]`.
    pub fn agent_names(&self) -> impl Iterator<Item = &str> {
        self.config().agents.keys().map(String::as_str)
    }

    /// A named agent, or the one under `[agent]`, for one caller. An unknown name is `not_found`.
    pub fn agent(&self, name: Option<&str>, caller: &str, identity: Option<Arc<Identity>>) -> Result<Agent> {
        self.agent_with(&Overrides { agent: name.map(Into::into), ..Overrides::default() }, caller, identity)
    }

    /// The same, with other choices than the config's. Its runs keep them for [`Self::resume`].
    pub fn agent_with(&self, overrides: &Overrides, caller: &str, identity: Option<Arc<Identity>>) -> Result<Agent> {
        let system = overrides.system.as_deref().map(|text| self.redactor().text(text).into());
        let overrides = Overrides { system, ..overrides.clone() };
        let root = self.root(&overrides)?;
        let agent = self.assemble(root, caller, identity.clone()).noting(serde_json::json!(overrides));
        // Workers write the config's events file.
        let is_theirs = self.hands_over && self.shared.events_file == events_file(self.gate().project()).transpose()?;
        let mut agent = if is_theirs { agent } else { self.heard(agent)? };
        if overrides.offline {
            return Ok(agent);
        }
        if self.hands_over {
            agent =
                agent.driven_by(Arc::new(Handover { host: self.clone(), overrides, caller: caller.into(), identity }));
        }
        agent.check().map(|()| agent)
    }

    /// The tree under `[agents.NAME]`, as a child for a tree that is built in Rust.
    pub fn member(&self, name: &str) -> Result<Member> {
        self.finish(self.declared(Some(name))?, None)
    }

    /// An agent whose tree is built in Rust. It stands under `[agent]` as a named one does.
    pub fn agent_of(&self, root: Member, caller: &str, identity: Option<Arc<Identity>>) -> Result<Agent> {
        self.heard(self.assemble(root.configure(|config| self.put_under_defaults(config)), caller, identity))
    }

    /// Goes on with a run of `caller`, with the agent and the choices that it was started with.
    pub async fn resume(
        &self,
        run_id: &str,
        overrides: &Overrides,
        caller: &str,
        identity: Option<Arc<Identity>>,
        controls: Controls,
    ) -> Result<Report> {
        let run = Run::open(self.gate().store(), &self.owner(caller), run_id).await?;
        let (report, overrides) = (run.report()?, overrides.clone().or_kept(run.start()));
        drop(run);
        // This needs no model, so it needs no key.
        if report.status == Status::Completed {
            return Ok(report);
        }
        self.agent_with(&overrides, caller, identity)?.resume(run_id, controls).await
    }

    /// An agent's tree, with the tools that this caller gets in it. It needs no key.
    pub async fn describe(&self, name: Option<&str>, caller: &str, identity: Option<Arc<Identity>>) -> Result<Outline> {
        let root = self.root(&Overrides { agent: name.map(Into::into), ..Overrides::default() })?;
        self.assemble(root, caller, identity).outline().await
    }

    fn root(&self, overrides: &Overrides) -> Result<Member> {
        let root = self.declared(overrides.agent.as_deref())?.configure(|config| {
            if overrides.agent.is_some() {
                self.put_under_defaults(config);
            }
            config.model = overrides.model.clone().or(config.model.take());
            config.instructions = overrides.system.clone().or(config.instructions.take());
            config.planner = overrides.planner.clone().or(config.planner.take());
            config.timeout = overrides.timeout.or(config.timeout);
        });
        self.finish(root, Some(overrides))
    }

    fn declared(&self, name: Option<&str>) -> Result<Member> {
        if let Some(Err(error)) = name.map(|name| self.config().named_agent(name)) {
            return Err(Error { code: Code::NotFound, ..error });
        }
        Member::from_config(self.config(), name, &|child| self.finish(child, None))
    }

    fn put_under_defaults(&self, config: &mut AgentConfig) {
        *config = std::mem::take(config).under_defaults(&self.config().agent);
    }

    /// Adds what an agent's keys stand for outside the agent crate.
    fn finish(&self, mut member: Member, overrides: Option<&Overrides>) -> Result<Member> {
        if member.config().kind == Kind::Remote {
            let remote = remote::of(self, member.name(), member.config())?;
            member = member.remote(remote);
        }
        Ok(background::of(self, member.config(), overrides)?.into_iter().fold(member, Member::background))
    }

    pub(crate) fn assemble(&self, root: Member, caller: &str, identity: Option<Arc<Identity>>) -> Agent {
        let (host, redactor) = (self.clone(), self.redactor().clone());
        let models: Models = Arc::new(move |model, fallback| host.providers().client(model, fallback));
        let toolbox = Arc::new(self.gate().for_caller(caller.into(), identity.clone()));
        Agent::of(root, models, toolbox, self.gate().store().clone(), self.owner(caller))
            .redacting(Arc::new(move |text| redactor.text(text)))
            .hiding(self.own_tools().map(Into::into))
            .acting_for(identity)
    }

    /// The hooks, guardrails and planners of all the project's agents.
    pub(crate) fn own_tools(&self) -> impl Iterator<Item = &str> {
        self.config().all_agents().flat_map(|(_, agent)| agent.own_tools())
    }

    fn heard(&self, agent: Agent) -> Result<Agent> {
        let Shared { events_file, events, .. } = &*self.shared;
        let Some(file) = events_file else { return Ok(agent) };
        let sink = match events.get() {
            Some(sink) => sink,
            None => JsonLines::open(file).map(|lines| events.get_or_init(|| Arc::new(lines)))?,
        };
        Ok(agent.heard_by(sink.clone()))
    }
}
