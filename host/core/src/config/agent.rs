//! `[agent]` and `[agents.NAME]`.

mod check;
mod inherit;
mod team;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::PathBuf;

pub use check::{PLANNERS, Shape, check_agent_name};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
pub use team::{AgentPolicy, Kind, Pattern};
pub use watch::{GuardrailConfig, HookConfig, Moment, Stage};

use super::provider::Effort;
use super::{Rate, Size, Span};
use crate::Digest;
use crate::policy::NameGlob;

/// One agent: its model, its limits and its children.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct AgentConfig {
    /// `provider/model`
    pub model: Option<String>,
    /// The system prompt.
    pub instructions: Option<String>,
    /// The models to try, in order, when `model` fails.
    pub fallback: Vec<String>,
    /// The provider's own, if it is not set.
    #[serde(deserialize_with = "temperature")]
    pub temperature: Option<f64>,
    /// For one reply.
    pub max_output_tokens: Option<std::num::NonZeroU64>,
    /// How hard the model reasons.
    pub effort: Option<Effort>,
    /// For one `ask`, `resume` or turn of a chat.
    pub timeout: Option<Span>,
    /// For one attempt at a reply. It replaces the providers' own.
    pub model_timeout: Option<Span>,
    /// What a run may use.
    pub budget: Budget,
    /// How often calls may be made.
    pub rate_limit: RateLimits,
    /// How long a reply is reused for an identical request.
    pub cache: Option<Span>,
    /// How the prompt is fitted to the model's window.
    pub context: ContextConfig,
    /// How much of a session a run is given.
    pub session: SessionLimits,
    /// A JSON Lines file that every run's events are added to.
    pub events: Option<PathBuf>,
    /// What it recalls before a run and remembers after it.
    pub memory: Option<super::memory::AgentMemory>,

    /// What a model that may choose this agent is told about it.
    pub description: Option<String>,
    /// One of [`PLANNERS`], or the name of a tool that plans.
    pub planner: Option<String>,
    /// If set, it and its children may call only these.
    pub tools: Option<Vec<NameGlob>>,
    /// Narrows `[policy]` for it and its children.
    pub policy: AgentPolicy,
    /// They hold in its children too.
    pub hooks: Vec<HookConfig>,
    /// They hold in its children too.
    pub guardrails: Vec<GuardrailConfig>,
    /// The databases whose tables it is told of. This grants nothing.
    pub data: Option<super::data::DataAgent>,

    /// What it does with its children.
    pub kind: Kind,
    /// The names of its children.
    pub agents: Vec<String>,
    /// Each child sees all that was said before it, tool calls included.
    pub shared_context: bool,
    /// The member whose latest answer is that of a sequence or a loop. By default it is the last to run.
    pub answer: Option<String>,
    /// A loop ends once a member's answer matches. Without it, members are given `finish_loop`.
    pub until: Option<Pattern>,
    /// How often a loop runs its members at most.
    pub max_rounds: Option<NonZeroU32>,
    /// A router with these asks no model: the first member with one in the question gets it.
    pub keywords: BTreeMap<String, Vec<String>>,
    /// The member that a router falls back on. By default it is the first.
    pub default: Option<String>,
    /// How often a task may change hands.
    pub max_handoffs: Option<u32>,
    /// Where a remote agent is.
    pub a2a: Option<super::A2a>,
}

impl AgentConfig {
    /// Each place that these settings send data to or write to, in plain words. Trust covers this list.
    pub fn reach(&self) -> Vec<String> {
        fn provider(model: &str) -> &str {
            model.split_once('/').or_else(|| model.split_once('-')).map_or(model, |(provider, _)| provider)
        }
        let providers: BTreeSet<_> = self.models().map(provider).collect();
        let prompts = providers.into_iter().map(|provider| format!("send prompts to `{provider}`"));
        let mut reach: Vec<_> = prompts.collect();
        reach.extend(self.memory.iter().map(super::memory::AgentMemory::reach));
        reach.extend(self.events.iter().map(|file| format!("write events to `{}`", file.display())));
        reach.extend(self.a2a.iter().map(super::A2a::reach));
        reach.extend(self.own_tools().map(|tool| format!("show its runs to the tool `{tool}`")));
        reach
    }

    /// Each rule of these settings that holds something back, in plain words. Losing one needs new trust.
    pub fn guards(&self) -> Vec<String> {
        let globs = |globs: &[NameGlob]| globs.iter().map(NameGlob::as_str).collect::<Vec<_>>().join(", ");
        let lists = [("has", &self.tools), ("allows", &self.policy.allow), ("approves", &self.policy.approve)];
        let mut guards: Vec<_> =
            lists.iter().filter_map(|(verb, list)| Some(format!("{verb} only [{}]", globs(list.as_ref()?)))).collect();
        guards.extend(self.policy.deny.iter().map(|glob| format!("is denied `{}`", glob.as_str())));
        guards.extend(self.policy.confirm.iter().map(|glob| format!("has `{}` confirmed", glob.as_str())));
        for HookConfig { on, tool } in &self.hooks {
            guards.extend(on.iter().map(|moment| format!("has the hook `{tool}` on `{moment}`")));
        }
        for guardrail @ GuardrailConfig { on, patterns, tool, rubric, .. } in &self.guardrails {
            let rules =
                patterns.iter().map(|pattern| pattern.0.as_str()).chain(tool.as_deref()).chain(rubric.as_deref());
            for rule in rules.map(|rule| Digest::of(rule).short().to_string()) {
                guards
                    .extend(on.iter().map(|stage| format!("has rule {rule} of `{}` on `{stage}`", guardrail.label())));
            }
        }
        guards
    }

    /// Every model that it names, those of its judges included.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        let judges = self.guardrails.iter().filter_map(|guardrail| guardrail.model.as_ref());
        self.model.iter().chain(&self.fallback).chain(judges).map(String::as_str)
    }

    /// The tools that are its hooks, guardrails or planner.
    pub fn own_tools(&self) -> impl Iterator<Item = &str> {
        let guardrails = self.guardrails.iter().filter_map(|guardrail| guardrail.tool.as_deref());
        let planner = self.planner.as_deref().filter(|name| name.contains('_'));
        self.hooks.iter().map(|hook| hook.tool.as_str()).chain(guardrails).chain(planner)
    }

    /// `max_rounds`, or its default.
    pub fn rounds(&self) -> u32 {
        self.max_rounds.map_or(5, u32::from)
    }

    /// `max_handoffs`, or its default.
    pub fn handoffs(&self) -> u32 {
        self.max_handoffs.unwrap_or(5)
    }
}

/// The most that one run may use, over all its resumptions.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Replies from a provider.
    pub model_calls: u64,
    /// Calls of tools.
    pub tool_calls: u64,
    /// Rounds of the loop. Unlike `model_calls`, this counts those that the cache answered.
    pub cycles: Option<u64>,
    /// Input and output together.
    pub tokens: Option<u64>,
    /// Over all requests.
    pub input_tokens: Option<u64>,
    /// Over all replies.
    pub output_tokens: Option<u64>,
    /// US dollars. When it is not set, [`Self::DEFAULT_COST`] holds for the models whose price is known.
    #[serde(deserialize_with = "dollars")]
    pub cost: Option<f64>,
    /// Time spent parked or waiting for a person is not counted.
    pub time: Option<Span>,
    /// The share of any limit at which a warning is given.
    #[serde(deserialize_with = "share")]
    pub warn_at: f64,
    /// It was written in a config, though perhaps with the default values.
    #[serde(skip, default = "stated")]
    pub stated: bool,
}

impl Budget {
    /// US dollars, where the config sets no cost.
    pub const DEFAULT_COST: f64 = 10.0;
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            model_calls: 50,
            tool_calls: 200,
            cycles: None,
            tokens: None,
            input_tokens: None,
            output_tokens: None,
            cost: None,
            time: None,
            warn_at: 0.8,
            stated: false,
        }
    }
}

/// Shared by all the runs of a project, in every process. A run waits for its turn.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RateLimits {
    /// For requests to models.
    pub model_calls: Option<Rate>,
    /// For calls of tools.
    pub tool_calls: Option<Rate>,
}

/// What goes into a prompt.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ContextConfig {
    /// Keeps the prompt inside the model's window.
    pub guard: bool,
    /// Tokens. It replaces the model's own window.
    pub window: Option<std::num::NonZeroU64>,
    /// The most text of one tool result that the model is shown.
    pub tool_result: Size,
    /// Refuses a history in which calls and results do not pair up, instead of repairing it.
    pub strict: bool,
    /// It was written in a config, though perhaps with the default values.
    #[serde(skip, default = "stated")]
    pub stated: bool,
}

impl Default for ContextConfig {
    fn default() -> Self {
        Self { guard: true, window: None, tool_result: Size(100 << 10), strict: false, stated: false }
    }
}

/// How much of a session's history a run is given. The rest stays in the store.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SessionLimits {
    /// The most earlier messages.
    pub messages: usize,
    /// The most tokens in them.
    pub tokens: u64,
    /// It was written in a config, though perhaps with the default values.
    #[serde(skip, default = "stated")]
    pub stated: bool,
}

impl Default for SessionLimits {
    fn default() -> Self {
        Self { messages: 200, tokens: 100_000, stated: false }
    }
}

fn stated() -> bool {
    true
}

fn within<'de, D: Deserializer<'de>>(deserializer: D, max: f64, expected: &str) -> Result<f64, D::Error> {
    Some(f64::deserialize(deserializer)?).filter(|n| (0.0..=max).contains(n)).ok_or_else(|| D::Error::custom(expected))
}

fn temperature<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    within(deserializer, 2.0, "`temperature` is a number from 0 to 2").map(Some)
}

fn dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    within(deserializer, f64::MAX, "`cost` is US dollars, zero or more").map(Some)
}

fn share<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    within(deserializer, 1.0, "`warn_at` is a share from 0 to 1, such as 0.8")
}
