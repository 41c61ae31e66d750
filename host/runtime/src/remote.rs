//! Agents with `kind = "remote"`.

use std::sync::Arc;

use toolcell_agent::Remote;
use toolcell_core::config::agent::AgentConfig;
use toolcell_core::{Error, Result};

use crate::Host;

pub(crate) fn of(_host: &Host, name: &str, _config: &AgentConfig) -> Result<Arc<dyn Remote>> {
    Err(Error::config(format!("the remote agent `{name}` has no address")))
}
