//! How one agent differs from its config.

use serde::{Deserialize, Serialize};
use toolcell_agent::Start;
use toolcell_core::config::Span;

/// Choices for the root of a run. Its children follow it wherever they have no setting of their own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Overrides {
    /// The one under `[agents.NAME]`, instead of `[agent]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// `provider/model`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The instructions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// `native`, `react`, `plan`, or a tool that plans.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planner: Option<String>,
    /// What `--memory` was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<String>,
    /// For one run or resume. It is not kept.
    #[serde(skip)]
    pub timeout: Option<Span>,
    /// The agent is for replays, so it needs no model and no key. It is not kept.
    #[serde(skip)]
    pub offline: bool,
}

impl Overrides {
    /// These, and for the rest those that a run was started with.
    #[must_use]
    pub fn or_kept(self, start: &Start) -> Self {
        let stored = if start.format == 1 { &start.metadata } else { &start.overrides };
        let kept = Self::deserialize(stored).unwrap_or_default();
        Self {
            agent: self.agent.or_else(|| start.agent.clone()),
            model: self.model.or(kept.model),
            system: self.system.or(kept.system),
            planner: self.planner.or(kept.planner),
            memory: self.memory.or(kept.memory),
            ..self
        }
    }
}
