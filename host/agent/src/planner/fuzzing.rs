//! What `tests/fuzz` needs of the planners' private parts.

use std::sync::Arc;

use serde_json::Value;
use toolcell_core::{Part, Result, ToolInfo};
use toolcell_models::{Message, Stop, ToolCall, Turn};

use super::{Decision, PlanStep, plan, react, steps};
use crate::state::Step;

/// What a reply means to ReAct.
pub fn read_react(text: &str) -> Decision {
    react::parse(text)
}

/// What a reply means as a plan.
pub fn read_plan(text: &str) -> Decision {
    plan::parse(text)
}

/// The position and arguments of each step as it gets ready, if every step returns `result`.
pub fn run_plan(
    plan: &[PlanStep],
    tools: &[Arc<ToolInfo>],
    result: &str,
) -> Result<Vec<(usize, Result<Value>)>, String> {
    let (links, results) = (steps::link(plan, tools)?, vec![None; plan.len()]);
    let mut step =
        Step { seq: 0, turn: Turn::default(), stop: Stop::ToolCalls, results, links, cleared: Default::default() };
    let mut made = vec![];
    while let Some(index) = (0..plan.len()).find(|at| step.results[*at].is_none() && steps::is_ready(&step, *at)) {
        let call = ToolCall::new("", &plan[index].tool, plan[index].arguments.clone().into());
        made.push((index, steps::arguments(&step, index, &call, tools)));
        step.results[index] = Some(Message::tool("", vec![Part::text(result)], false));
    }
    Ok(made)
}
