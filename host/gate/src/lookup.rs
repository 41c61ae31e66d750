//! What front ends need of a gate beside its calls.

use std::sync::Arc;

use toolcell_core::ToolInfo;

use crate::Gate;

impl Gate {
    /// `None` if there is no such tool, or its section does not load. Policy is left to the call.
    pub async fn tool(&self, name: &str) -> Option<Arc<ToolInfo>> {
        self.find(name, None).await.ok().map(|tool| tool.info.clone())
    }
}
