//! `[agent]`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::provider::Effort;
use super::{Rate, Size, Span};

/// The model, and the limits of a run.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    /// `provider/model`
    pub model: Option<String>,
    pub instructions: Option<String>,
    pub fallback: Vec<String>,
    #[serde(deserialize_with = "temperature")]
    pub temperature: Option<f64>,
    pub max_output_tokens: Option<std::num::NonZeroU64>,
    pub effort: Option<Effort>,
    /// For one `ask`, `resume` or turn of a chat.
    pub timeout: Option<Span>,
    /// For one attempt at a reply. It replaces the providers' own.
    pub model_timeout: Option<Span>,
    pub budget: Budget,
    pub rate_limit: RateLimits,
    /// How long a reply is reused for an identical request.
    pub cache: Option<Span>,
    pub context: ContextConfig,
    pub session: SessionLimits,
    /// A JSON Lines file that every run's events are added to.
    pub events: Option<PathBuf>,
}

impl AgentConfig {
    /// Each place that these settings send data to or write to, in plain words. Trust covers this list.
    pub fn reach(&self) -> Vec<String> {
        fn provider(model: &str) -> &str {
            model.split_once('/').or_else(|| model.split_once('-')).map_or(model, |(provider, _)| provider)
        }
        let providers: BTreeSet<_> = self.model.iter().chain(&self.fallback).map(|model| provider(model)).collect();
        let prompts = providers.into_iter().map(|provider| format!("send prompts to `{provider}`"));
        prompts.chain(self.events.iter().map(|file| format!("write events to `{}`", file.display()))).collect()
    }
}

/// The most that one run may use, over all its resumptions.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub model_calls: u64,
    pub tool_calls: u64,
    /// Rounds of the loop. Unlike `model_calls`, this counts those that the cache answered.
    pub cycles: Option<u64>,
    /// Input and output together.
    pub tokens: Option<u64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// US dollars. When it is not set, [`Self::DEFAULT_COST`] holds for the models whose price is known.
    #[serde(deserialize_with = "dollars")]
    pub cost: Option<f64>,
    /// Time spent parked or waiting for a person is not counted.
    pub time: Option<Span>,
    /// The share of any limit at which a warning is given.
    #[serde(deserialize_with = "share")]
    pub warn_at: f64,
}

impl Budget {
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
        }
    }
}

/// Shared by all the runs of a project, in every process. A run waits for its turn.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RateLimits {
    pub model_calls: Option<Rate>,
    pub tool_calls: Option<Rate>,
}

/// What goes into a prompt.
#[derive(Clone, Debug, Deserialize)]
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
}

impl Default for ContextConfig {
    fn default() -> Self {
        Self { guard: true, window: None, tool_result: Size(100 << 10), strict: false }
    }
}

/// How much of a session's history a run is given. The rest stays in the store.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SessionLimits {
    pub messages: usize,
    pub tokens: u64,
}

impl Default for SessionLimits {
    fn default() -> Self {
        Self { messages: 200, tokens: 100_000 }
    }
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
