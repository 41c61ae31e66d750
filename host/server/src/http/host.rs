//! A gate with the agent of its project.

use std::sync::Arc;

use toolcell_agent::{Agent, Controls, Owner, Report};
use toolcell_core::{Call, Code, Error, Identity, Outcome, Result, ToolInfo, Toolbox};
use toolcell_gate::Gate;
use toolcell_models::Providers;

/// What calls and runs go through.
#[derive(Clone)]
pub struct Host {
    gate: Gate,
    providers: Arc<Providers>,
}

impl Host {
    pub fn new(gate: Gate) -> Result<Self> {
        Ok(Self { providers: Providers::new(&gate.project().config.providers, gate.project().env()).into(), gate })
    }

    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    pub fn agent(&self, name: Option<&str>, caller: &str, _: Option<Arc<Identity>>) -> Result<Agent> {
        if name.is_some() {
            return Err(Error::new(Code::NotFound, "there is no such agent"));
        }
        let (project, store) = (self.gate.project(), self.gate.store().clone());
        let (config, owner) = (&project.config.agent, Owner { project: project.id().into(), caller: caller.into() });
        let client = self.providers.client(config.model.as_deref(), &config.fallback)?;
        Ok(Agent::new(config.clone(), client, Arc::new(self.clone()), store, owner))
    }

    pub async fn resume(
        &self,
        id: &str,
        caller: &str,
        identity: Option<Arc<Identity>>,
        controls: Controls,
    ) -> Result<Report> {
        self.agent(None, caller, identity)?.resume(id, controls).await
    }
}

#[async_trait::async_trait]
impl Toolbox for Host {
    async fn tools(&self) -> Result<Vec<Arc<ToolInfo>>> {
        self.gate.tools().await
    }

    async fn call(&self, call: Call) -> Outcome {
        self.gate.call(call).await
    }
}
