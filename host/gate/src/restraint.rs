//! What a calling agent adds to the project's policy.

use std::sync::Arc;

use toolcell_core::Restraint;
use toolcell_core::policy::{Rule, Verdict};

use crate::catalog::Tool;

/// The tool under the stricter of its own verdict and the agent's.
pub fn restrained(tool: Arc<Tool>, restraint: Option<&Restraint>) -> Arc<Tool> {
    let verdict = match (restraint, &tool.verdict) {
        (Some(Restraint::Confirm { agent, glob }), Verdict::Allowed(_) | Verdict::Approved(_)) => {
            let table = Some((Rule::OF_AGENT, agent.clone()));
            Verdict::Confirm(Rule { table, key: "confirm", glob: glob.clone(), ceiling: None })
        }
        (Some(Restraint::Unapproved), Verdict::Approved(rule)) => Verdict::Allowed(rule.clone()),
        _ => return tool,
    };
    let mut tool = Tool::clone(&tool);
    tool.verdict = verdict;
    Arc::new(tool)
}
