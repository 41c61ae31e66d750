//! What an agent takes from the one above it.

use super::{AgentConfig, Budget, ContextConfig, SessionLimits};

impl AgentConfig {
    /// Fills in the model and its settings from `parent`, where this agent has none of its own.
    /// Budgets, rate limits, policy, hooks and guardrails are not copied: the parent's hold as well.
    #[must_use]
    pub fn inherit(mut self, parent: &Self) -> Self {
        // Another model's fallbacks are no choice of this agent's.
        if self.model.is_none() && self.fallback.is_empty() {
            self.fallback.clone_from(&parent.fallback);
        }
        if self.context == ContextConfig::default() {
            let window = parent.context.window.filter(|_| self.model.is_none());
            self.context = ContextConfig { window, ..parent.context.clone() };
        }
        self.model = self.model.or_else(|| parent.model.clone());
        self.planner = self.planner.or_else(|| parent.planner.clone());
        self.temperature = self.temperature.or(parent.temperature);
        self.max_output_tokens = self.max_output_tokens.or(parent.max_output_tokens);
        self.effort = self.effort.or(parent.effort);
        self.model_timeout = self.model_timeout.or(parent.model_timeout);
        self.cache = self.cache.or(parent.cache);
        self
    }

    /// This agent as the root of a run, under the project's `[agent]`.
    #[must_use]
    pub fn under_defaults(self, defaults: &Self) -> Self {
        let mut own = self.inherit(defaults);
        if !own.has_budget() {
            own.budget = defaults.budget.clone();
        }
        if own.session == SessionLimits::default() {
            own.session = defaults.session.clone();
        }
        own.memory = own.memory.or_else(|| defaults.memory.clone());
        own.timeout = own.timeout.or(defaults.timeout);
        own.rate_limit.model_calls = own.rate_limit.model_calls.or(defaults.rate_limit.model_calls);
        own.rate_limit.tool_calls = own.rate_limit.tool_calls.or(defaults.rate_limit.tool_calls);
        // They come last, as a parent's do, and keep their judge.
        own.hooks.extend_from_slice(&defaults.hooks);
        own.guardrails.extend(defaults.guardrails.iter().cloned().map(|mut guardrail| {
            guardrail.model = guardrail.model.or_else(|| guardrail.rubric.as_ref().and(defaults.model.clone()));
            guardrail
        }));
        own
    }

    /// Whether a budget was given. A child without one is held by those above it alone.
    pub fn has_budget(&self) -> bool {
        self.budget != Budget::default()
    }
}
