//! What an agent's config has brought into its runs.

use std::sync::Arc;

use toolcell_agent::Background;
use toolcell_core::Result;
use toolcell_core::config::agent::AgentConfig;

use crate::{Host, Overrides};

/// Only the root of a run has `overrides`.
pub(crate) fn of(host: &Host, config: &AgentConfig, overrides: Option<&Overrides>) -> Result<Vec<Arc<dyn Background>>> {
    Ok(crate::data::of(host, config).into_iter().chain(crate::memory::of(host, config, overrides)?).collect())
}
