//! What a data agent knows before its first question.

use std::sync::Arc;

use async_trait::async_trait;
use toolcell_agent::{Background, Brought, Occasion};
use toolcell_core::Result;
use toolcell_core::config::agent::AgentConfig;
use toolcell_core::config::data::DataAgent;
use toolcell_gate::Gate;

use crate::Host;

struct Tables {
    gate: Gate,
    agent: DataAgent,
}

pub(crate) fn of(host: &Host, config: &AgentConfig) -> Option<Arc<dyn Background>> {
    config.data.clone().map(|agent| Arc::new(Tables { gate: host.gate().clone(), agent }) as _)
}

#[async_trait]
impl Background for Tables {
    fn name(&self) -> &str {
        "tables"
    }

    async fn bring(&self, occasion: &Occasion<'_>) -> Result<Brought> {
        let identity = occasion.identity.map(Arc::as_ref);
        let text = self.gate.tables_for(&self.agent, &occasion.tools, identity, occasion.question).await?;
        Ok(Brought { text, instructions: toolcell_data::instructions(&self.agent), ..Brought::default() })
    }
}
