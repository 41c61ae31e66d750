//! What `toolcell doctor` checks about trees of agents.

use toolcell_agent::Outline;
use toolcell_core::{Call, Result};
use toolcell_gate::Gate;
use toolcell_runtime::Host;

use super::console::count;

/// For each agent that is more than the single loop, its table and whether a run of it could start.
pub async fn check(gate: &Gate) -> Vec<(String, Result<String>)> {
    let (host, mut checks) = (Host::with_events(gate.clone(), None), Vec::new());
    for (name, config) in host.config().all_agents() {
        let is_plain = config.agents.is_empty() && config.guardrails.is_empty() && config.own_tools().next().is_none();
        if name.is_some() || !is_plain {
            checks.push((name.map_or("agent".into(), |name| format!("agents.{name}")), tree(&host, name).await));
        }
    }
    checks
}

async fn tree(host: &Host, name: Option<&str>) -> Result<String> {
    let agent = host.agent(name, Call::LOCAL, None)?;
    agent.check_tools().await?;
    let Outline { kind, model, tools, children, .. } = agent.outline().await?;
    let members = count(children.len() as u64, "member");
    Ok(match model.filter(|_| children.is_empty()) {
        Some(model) => format!("{model} with {}", count(tools.len() as u64, "tool")),
        None if children.is_empty() => kind.to_string(),
        None => format!("{kind} with {members}"),
    })
}
