//! Planners, teams, hooks and guardrails.
