//! Plan, then execute.

use serde_json::Value;
use toolcell_models::Turn;

use super::{Decision, Planner, Situation, as_text, catalogue, first_json};
use crate::Prompt;

/// The model writes all its calls as one plan. Steps run as soon as those that they depend on have
/// ended, and the model then answers from the results, or goes on with its own tool calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanThenExecute;

const FORMAT: &str = r#"Do not answer yet. Plan the tool calls that the task needs, and reply with one JSON object alone:

{"steps": [{"id": "a", "tool": "TOOL", "arguments": {}, "depends_on": []}]}

Steps run at the same time, unless `depends_on` names the ids of steps that must end first. In a text among the arguments, {{a}} stands for the result of step `a`, and {{a.items.0.name}} for a part of a JSON result. You will see all the results, and can then call more tools or answer. If no tool is needed, give no steps.

These are the tools.
"#;

impl Planner for PlanThenExecute {
    fn name(&self) -> &str {
        "plan"
    }

    fn applies(&self, situation: &Situation<'_>) -> bool {
        situation.steps == 0 && !situation.tools.is_empty()
    }

    fn prompt(&self, _: &Situation<'_>, prompt: &mut Prompt) {
        let tools = catalogue(&std::mem::take(&mut prompt.tools));
        prompt.instruct(&format!("{FORMAT}{tools}"));
        (prompt.messages, prompt.schema) = (as_text(std::mem::take(&mut prompt.messages)), None);
    }

    fn read(&self, _: &Situation<'_>, reply: &Turn) -> Decision {
        if reply.tool_calls().next().is_some() { Decision::Model } else { parse(&reply.text()) }
    }
}

pub(super) fn parse(text: &str) -> Decision {
    let json =
        text.split_once("```").filter(|(lead, _)| !lead.contains("\"steps\"")).map_or(text, |(_, fenced)| fenced);
    match first_json(json, if json.trim_start_matches("json").trim_start().starts_with('[') { &['['] } else { &['{'] })
    {
        Some(Ok(plan)) => decision(plan),
        _ => Decision::FallBack("the plan is not JSON".into()),
    }
}

/// From `{"steps": […]}`, or from the list alone. The reason quotes nothing, since no guardrail has seen the text.
pub(super) fn decision(mut plan: Value) -> Decision {
    let steps = plan.get_mut("steps").map(Value::take).unwrap_or(plan);
    match serde_json::from_value(steps) {
        Ok(steps) => Decision::Plan(steps),
        Err(_) => Decision::FallBack("the plan is not a list of `steps`, each with a `tool` and `arguments`".into()),
    }
}
