//! Calls that are part of no run.

use std::sync::Arc;

use async_trait::async_trait;
use toolcell_agent::{Member, Moment, Stage};
use toolcell_core::config::agent::AgentConfig;
use toolcell_core::{Call, Code, Error, Identity, Outcome, Result, ToolInfo, Toolbox};

use crate::Host;

impl Host {
    /// What this caller may call: the gate's tools, less the hooks, guardrails and planners.
    pub async fn tools_for(&self, identity: Option<&Identity>) -> Result<Vec<Arc<ToolInfo>>> {
        let mut tools = self.gate().tools_for(identity).await?;
        tools.retain(|tool| !self.hides(&tool.name));
        Ok(tools)
    }

    /// Whether a tool is kept from every model, since it is a hook, a guardrail or a planner.
    pub fn hides(&self, tool: &str) -> bool {
        self.own_tools().any(|own| own == tool)
    }
}

fn watches_calls(config: &AgentConfig) -> bool {
    let is_about_calls = |moment: &Moment| matches!(moment, Moment::BeforeTool | Moment::AfterTool | Moment::Error);
    config.hooks.iter().any(|hook| hook.on.iter().any(is_about_calls))
        || config.guardrails.iter().any(|guardrail| guardrail.on.contains(&Stage::ToolResult))
}

/// Calls are made under the tool hooks and the guardrails on results of `[agent]`.
#[async_trait]
impl Toolbox for Host {
    async fn tools(&self) -> Result<Vec<Arc<ToolInfo>>> {
        self.tools_for(None).await
    }

    async fn call(&self, call: Call) -> Outcome {
        if self.hides(&call.tool) {
            let message = format!("`{}` may not be called: it is a hook, a guardrail or a planner", call.tool);
            return self.refuse(call, Error::new(Code::Denied, message).hint("use the tools that are listed")).await;
        }
        let config = &self.config().agent;
        if !watches_calls(config) {
            return self.gate().call(call).await;
        }
        let agent = self.assemble(Member::unnamed(config.clone()), &call.caller, call.identity.clone());
        Box::pin(agent.call(call)).await
    }

    async fn refuse(&self, call: Call, error: Error) -> Outcome {
        self.gate().refuse(call, error).await
    }
}
