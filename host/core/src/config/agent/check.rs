//! Refuses trees of agents that cannot run, or that could grow without end.

use std::collections::{BTreeMap, BTreeSet};

use super::{AgentConfig, Kind};
use crate::config::Config;
use crate::config::server::MAIN_AGENT;
use crate::text::{clip, nearest, one_line};
use crate::{Error, Result};

/// How large a tree of agents is.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    depth: usize,
    /// An agent counts once for each place that it has.
    agents: u64,
    /// The most agents that one run can start, with each agent that is a tool called once.
    starts: u64,
}

impl Shape {
    /// Levels of a tree, its root included.
    pub const MAX_DEPTH: usize = 8;
    const MAX_CHILDREN: usize = 256;
    const MAX_AGENTS: u64 = 1024;
    const MAX_STARTS: u64 = 10_000;
}

/// With `transfer_to_` before it, a name still fits every provider's limit for tools.
const MAX_NAME_BYTES: usize = 48;
/// The planners that need no tool.
pub const PLANNERS: [&str; 3] = ["native", "react", "plan"];

fn refuse<T>(message: String, hint: impl Into<String>) -> Result<T> {
    Err(Error::config(message).hint(hint))
}

fn shown(name: &str) -> String {
    one_line(&clip(name, 100)).into()
}

/// Models call agents by their names, and journals hold them in paths.
pub fn check_agent_name(name: &str) -> Result<()> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.starts_with('-') || !name.bytes().all(legal) {
        let hint = format!("use up to {MAX_NAME_BYTES} ASCII letters, digits, `-` and `_`, with no `-` first");
        return refuse(format!("`{}` cannot be the name of an agent", shown(name)), hint);
    }
    Ok(())
}

fn too_deep<T>() -> Result<T> {
    refuse(format!("agents are nested more than {} deep", Shape::MAX_DEPTH), "flatten the tree")
}

impl AgentConfig {
    /// Checks this agent's own keys, and gives the shape of its tree from those of its children.
    pub fn check(&self, children: &[Shape]) -> Result<Shape> {
        self.check_keys()?;
        self.check_children()?;
        self.guardrails.iter().try_for_each(super::GuardrailConfig::check)?;
        if let Some(name) = self.planner.as_deref().filter(|name| !PLANNERS.contains(name) && !name.contains('_')) {
            let hint = match nearest(name, PLANNERS) {
                Some(guess) => format!("did you mean `{guess}`?"),
                None => "choose `native`, `react`, `plan`, or the name of a tool that plans".into(),
            };
            return refuse(format!("there is no planner `{}`", shown(name)), hint);
        }
        let starts = || children.iter().map(|child| child.starts);
        let starts = match self.kind {
            Kind::Loop => starts().sum::<u64>().saturating_mul(self.rounds().into()),
            Kind::Router => starts().max().unwrap_or(0),
            Kind::Handoff => starts().max().unwrap_or(0).saturating_mul(u64::from(self.handoffs()) + 1),
            _ => starts().sum(),
        };
        let shape = Shape {
            depth: 1 + children.iter().map(|child| child.depth).max().unwrap_or(0),
            agents: 1 + children.iter().map(|child| child.agents).sum::<u64>(),
            starts: starts.saturating_add(1),
        };
        if shape.depth > Shape::MAX_DEPTH {
            too_deep()
        } else if shape.agents > Shape::MAX_AGENTS {
            let message = format!("the tree has {} agents, and the limit is {}", shape.agents, Shape::MAX_AGENTS);
            refuse(message, "list fewer; an agent counts once for each place that it has")
        } else if shape.starts > Shape::MAX_STARTS {
            let message = format!("a run could start {} agents, and the limit is {}", shape.starts, Shape::MAX_STARTS);
            refuse(message, "lower `max_rounds` or `max_handoffs`; those of nested agents multiply")
        } else {
            Ok(shape)
        }
    }

    /// A key that would do nothing is a slip, such as a forgotten `kind`.
    fn check_keys(&self) -> Result<()> {
        use Kind::{Handoff, Loop, Model, Router, Sequential};
        let policy = &self.policy;
        let narrows =
            policy.allow.is_some() || policy.approve.is_some() || policy.deny.len() + policy.confirm.len() > 0;
        let here = [Model, Sequential, Kind::Parallel, Loop, Router, Handoff];
        let keys: [(&str, bool, &[Kind]); 12] = [
            ("a2a", self.a2a.is_some(), &[Kind::Remote]),
            ("until", self.until.is_some(), &[Loop]),
            ("max_rounds", self.max_rounds.is_some(), &[Loop]),
            ("answer", self.answer.is_some(), &[Sequential, Loop]),
            ("keywords", !self.keywords.is_empty(), &[Router]),
            ("default", self.default.is_some(), &[Router]),
            ("max_handoffs", self.max_handoffs.is_some(), &[Handoff]),
            ("shared_context", self.shared_context, &[Model, Sequential, Loop, Handoff]),
            ("agents", !self.agents.is_empty(), &here),
            ("instructions", self.instructions.is_some(), &here),
            ("tools", self.tools.is_some(), &here),
            ("policy", narrows, &here),
        ];
        match keys.iter().find(|(_, given, kinds)| *given && !kinds.contains(&self.kind)) {
            Some((key, _, [only])) => refuse(
                format!("`{key}` does nothing in a {} agent", self.kind),
                format!("remove it, or set `kind = \"{only}\"`"),
            ),
            Some((key, ..)) => refuse(format!("`{key}` does nothing in a {} agent", self.kind), "remove it"),
            None => Ok(()),
        }
    }

    fn check_children(&self) -> Result<()> {
        if self.agents.is_empty() && !matches!(self.kind, Kind::Model | Kind::Remote) {
            return refuse(
                format!("a `{}` agent needs members", self.kind),
                "name them, as in `agents = [\"a\", \"b\"]`",
            );
        }
        if self.agents.len() > Shape::MAX_CHILDREN {
            return refuse(format!("`agents` has more than {} names", Shape::MAX_CHILDREN), "list fewer");
        }
        self.agents.iter().try_for_each(|name| check_agent_name(name))?;
        let (mut seen, by_name) = (BTreeSet::new(), matches!(self.kind, Kind::Model | Kind::Router | Kind::Handoff));
        if let Some(twin) = self.agents.iter().find(|name| !seen.insert(*name) && by_name) {
            return refuse(format!("`{twin}` is in `agents` twice"), "list it once");
        }
        let mut named = self.answer.iter().chain(&self.default).chain(self.keywords.keys());
        if let Some(stranger) = named.find(|name| !seen.contains(name)) {
            return refuse(format!("`{}` is not among this agent's `agents`", shown(stranger)), "add it there");
        }
        if self.keywords.values().flatten().any(|word| word.trim().is_empty()) {
            return refuse("one of the `keywords` is empty".into(), "remove it; `default` takes what has no keyword");
        }
        Ok(())
    }
}

impl Config {
    /// `[agent]`, which has no name, and then each of `[agents]`.
    pub fn all_agents(&self) -> impl Iterator<Item = (Option<&str>, &AgentConfig)> {
        let named = self.agents.iter().map(|(name, agent)| (Some(name.as_str()), agent));
        [(None, &self.agent)].into_iter().chain(named)
    }

    /// The agent under `[agents.NAME]`.
    pub fn named_agent(&self, name: &str) -> Result<&AgentConfig> {
        self.agents.get(name).ok_or_else(|| {
            let names: Vec<_> = self.agents.keys().map(String::as_str).collect();
            let hint = match nearest(name, names.iter().copied()) {
                Some(guess) => format!("did you mean `{guess}`?"),
                None if names.is_empty() => "declare it under `[agents.NAME]` in toolcell.toml".into(),
                None => format!("the agents are {}", clip(&names.join(", "), 500)),
            };
            Error::config(format!("there is no agent `{}`", shown(name))).hint(hint)
        })
    }

    pub(crate) fn check_agents(&self) -> Result<()> {
        let mut shapes = BTreeMap::new();
        for (name, agent) in self.all_agents() {
            self.check_references(name, agent).map_err(|error| self.in_agent(name, error))?;
        }
        self.all_agents().try_for_each(|(name, agent)| self.shape(name, agent, &mut Vec::new(), &mut shapes).map(drop))
    }

    /// Those of `server.mcp_agents`, whose tools are named `agent_NAME`.
    pub(crate) fn check_offered_agents(&self) -> Result<()> {
        let (offered, place) = (&self.server.mcp_agents, || self.place_of(&["server", "mcp_agents"]));
        if !offered.is_empty() && self.tools.contains_key("agent") {
            let error = Error::config("the tools of `mcp_agents` could have the names of those in [tools.agent]");
            return Err(error.hint("rename that section").at(place()));
        }
        let mut named = offered.iter().filter(|name| *name != MAIN_AGENT);
        named.try_for_each(|name| self.named_agent(name).map(drop).map_err(|error| error.at(place())))
    }

    fn check_references(&self, name: Option<&str>, agent: &AgentConfig) -> Result<()> {
        name.map_or(Ok(()), check_agent_name)?;
        if name.is_some() && agent.events.is_some() {
            return refuse("`events` is one file for all the runs of a project".into(), "move it under `[agent]`");
        }
        if agent.kind == Kind::Remote && agent.a2a.is_none() {
            return refuse("a `remote` agent needs `a2a`".into(), "add `a2a = { url = \"https://…\" }`");
        }
        agent.agents.iter().try_for_each(|child| self.named_agent(child).map(drop))?;
        agent.data.iter().try_for_each(|data| self.check_data_agent(data))?;
        let has_section =
            |tool: &&str| tool.split_once('_').is_some_and(|(section, _)| self.tools.contains_key(section));
        match agent.own_tools().find(|tool| !has_section(tool)) {
            Some(tool) => refuse(
                format!("`{}` is no tool of any section", shown(tool)),
                "add its component under `[tools.SECTION]`, and name the tool as `SECTION_function`",
            ),
            None => Ok(()),
        }
    }

    /// `path` leads to this agent, and `known` keeps the work in proportion to the config.
    fn shape<'a>(
        &'a self,
        name: Option<&'a str>,
        agent: &'a AgentConfig,
        path: &mut Vec<&'a str>,
        known: &mut BTreeMap<Option<&'a str>, Shape>,
    ) -> Result<Shape> {
        if let Some(shape) = known.get(&name) {
            return Ok(*shape);
        }
        path.extend(name);
        let mut children = Vec::new();
        for child in &agent.agents {
            if let Some(first) = path.iter().position(|above| above == child) {
                let error = Error::config(format!("`{child}` is in a cycle: {} → {child}", path[first..].join(" → ")))
                    .hint("to let agents pass a task back and forth, list them in one `handoff` or `loop` agent");
                return Err(self.in_agent(name, error));
            }
            if path.len() > Shape::MAX_DEPTH {
                return too_deep().map_err(|error| self.in_agent(path.first().copied(), error));
            }
            children.push(self.shape(Some(child), self.named_agent(child)?, path, known)?);
        }
        path.pop();
        let shape = agent.check(&children).map_err(|error| self.in_agent(name, error))?;
        known.insert(name, shape);
        Ok(shape)
    }

    fn in_agent(&self, name: Option<&str>, error: Error) -> Error {
        let keys = name.map_or(vec!["agent"], |name| vec!["agents", name]);
        let place = self.place(&keys, &error.message);
        error.at(format_args!("{place}: [{}]", shown(&keys.join("."))))
    }
}
