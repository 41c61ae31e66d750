//! What front ends need of a gate beside its calls.

use std::sync::Arc;

use toolcell_core::ceiling::Origin;
use toolcell_core::config::A2a;
use toolcell_core::manifest::Capabilities;
use toolcell_core::{Result, ToolInfo};
use toolcell_effects::http::Grants;

use crate::Gate;

impl Gate {
    /// `None` if there is no such tool, or its section does not load. Policy is left to the call.
    pub async fn tool(&self, name: &str) -> Option<Arc<ToolInfo>> {
        self.find(name, None).await.ok().map(|tool| tool.info.clone())
    }

    /// The way to the remote agent `name`. The ceilings bound it as they would a remote server's section.
    pub fn http_to(&self, name: &str, agent: &A2a) -> Result<Grants> {
        let (gate, origin) = (self.current()?, Origin::Remote(agent.card.clone()));
        let shared = &*gate.0;
        let bounds = shared.ceilings.bound_section(name, &mut agent.section.clone(), &origin, shared.project.root())?;
        let http =
            Grants::new(&agent.section, &Capabilities::everything(), shared.secrets.clone(), shared.network.clone())?;
        Ok(http.under(&bounds))
    }
}
