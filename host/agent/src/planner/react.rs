//! Thought, action, observation.

use serde_json::json;
use toolcell_models::Turn;

use super::{Decision, Planner, Situation, as_text, catalogue, first_json};
use crate::Prompt;

/// The model writes a thought and one action as text, and is shown the result, until it has an answer.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReAct;

const FORMAT: &str = "Work step by step. To use a tool, reply in exactly this form, and stop there:\n\n\
    Thought: what to do next, and why\nAction: the tool's name\nAction Input: its arguments, as one JSON object\n\n\
    The result comes back as `Observation:`. Never write one yourself. When you know the answer, reply:\n\n\
    Thought: why you are done\nFinal Answer: the answer for the user\n\nThese are the tools.\n";

impl Planner for ReAct {
    fn name(&self) -> &str {
        "react"
    }

    fn prompt(&self, _: &Situation<'_>, prompt: &mut Prompt) {
        let tools = catalogue(&std::mem::take(&mut prompt.tools));
        prompt.instruct(&format!("{FORMAT}{tools}"));
        if let Some(schema) = prompt.schema.take() {
            prompt
                .instruct(&format!("The final answer is JSON alone, and fits this JSON Schema:\n{}", schema.schema()));
        }
        prompt.messages = as_text(std::mem::take(&mut prompt.messages));
    }

    fn read(&self, _: &Situation<'_>, reply: &Turn) -> Decision {
        if reply.tool_calls().next().is_some() { Decision::Model } else { parse(&reply.text()) }
    }
}

/// What comes before the first line that starts with `label`, and all after its colon. Bold and headings are allowed.
fn split<'t>(text: &'t str, label: &str) -> Option<(&'t str, &'t str)> {
    let mut start = 0;
    text.split_inclusive('\n').find_map(|line| {
        let (before, bare) = (&text[..start], line.trim_start_matches([' ', '\t', '*', '#']));
        start += line.len();
        let rest = bare.get(label.len()..).filter(|_| bare[..label.len()].eq_ignore_ascii_case(label))?;
        let rest = rest.trim_start_matches(['*', ' ']).strip_prefix(':')?;
        let rest = rest.strip_prefix("**").unwrap_or(rest);
        Some((before, &text[start - rest.len()..]))
    })
}

pub(super) fn parse(text: &str) -> Decision {
    let (head, answer) = split(text, "final answer").map_or((text, None), |(head, answer)| (head, Some(answer)));
    // An action comes first: whatever follows it is the model's guess at the result.
    let action = split(head, "action").map(|(thought, action)| {
        let action = split(action, "observation").map_or(action, |(own, _)| own);
        let name = split(action, "action input").map_or(action, |(name, _)| name);
        let line = name.trim_start().lines().next().unwrap_or_default().trim_start_matches(['`', '"', '*', '[']);
        (thought, line.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).next().unwrap_or_default(), action)
    });
    let is_blank = action.is_some_and(|(_, tool, _)| tool.is_empty());
    let Some((thought, tool, action)) = action.filter(|(_, tool, _)| !is_blank && !tool.eq_ignore_ascii_case("none"))
    else {
        return match (answer, split(text, "thought")) {
            (Some(answer), _) => Decision::Answer(answer.trim().into()),
            _ if is_blank => Decision::Correct("`Action:` must name a tool. Write the action again.".into()),
            (None, Some(("", _))) => {
                Decision::Correct("Go on with `Action:` and `Action Input:`, or `Final Answer:`.".into())
            }
            (None, _) => Decision::Model,
        };
    };
    let input = split(action, "action input").map(|(_, input)| input.trim()).filter(|input| !input.is_empty());
    let arguments = match (first_json(action, &['{']), input) {
        (Some(Ok(arguments)), _) => arguments,
        (None, None) => json!({}),
        _ => return Decision::Correct("`Action Input:` must be one valid JSON object. Write the action again.".into()),
    };
    let thought = split(thought, "thought").map_or(thought, |(_, thought)| thought).trim().into();
    Decision::Call { thought, tool: tool.into(), arguments }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_are_read_as_models_write_them() {
        let call = r#"Call { thought: "look", tool: "a_b", arguments: Object {"n": Number(1)} }"#;
        for (reply, read) in [
            ("Thought: look\nAction: a_b\nAction Input: {\"n\": 1}", call),
            ("**Thought:** look\r\n**Action**: `a_b`\r\n**Action Input:**\r\n```json\r\n{\"n\": 1}\r\n```", call),
            ("thought: look\naction: a_b({\"n\": 1})\nObservation: {\"x\": 2}\nFinal Answer: made up", call),
            ("Action: a_b\nObservation: {\"x\": 2}", r#"Call { thought: "", tool: "a_b", arguments: Object {} }"#),
            ("Thought: done\nAction: None\nFINAL ANSWER: 4\nAction: rest", r#"Answer("4\nAction: rest")"#),
            ("é just an answer", "Model"),
            ("Thought: hm", "Correct"),
            ("Thought: done\nAction:\nFinal Answer: 4", r#"Answer("4")"#),
            ("Action:\nObservation: {}", "Correct"),
            ("Action:\nAction Input: {}", "Correct"),
            ("Action:\n`a_b`", r#"Call { thought: "", tool: "a_b""#),
            ("Action: a_b\nAction Input: {n: 1}", "Correct"),
            ("Action: a_b\nAction Input: notes.txt", "Correct"),
        ] {
            let decision = format!("{:?}", parse(reply));
            assert!(decision.starts_with(read), "{reply}: {decision}");
        }
    }
}
