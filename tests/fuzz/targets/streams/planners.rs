//! Replies in ReAct's form, and plans.

use std::sync::Arc;

use serde_json::json;
use toolcell_agent::Decision;
use toolcell_agent::fuzzing::{read_plan, read_react, run_plan};
use toolcell_core::{Effect, ToolInfo};
use toolcell_fuzz::{fields, stays_linear};

pub fn react(input: &[u8]) {
    let [text] = fields(input);
    let call = |text: &str| match read_react(text) {
        Decision::Call { tool, arguments, .. } => Some((tool, arguments)),
        _ => None,
    };
    if let Some((tool, arguments)) = call(&text) {
        assert!(arguments.is_object() && text.contains(&tool));
        let guess = "\nObservation: {\"made\": \"up\"}\nFinal Answer: done";
        assert_eq!(call(&(text.clone() + guess)), Some((tool, arguments)), "a guess at the result changes the call");
    }
    assert_eq!(call(&text.replace('\n', "\r\n")), call(&text));
    stays_linear(input, |input| read_react(&String::from_utf8_lossy(input)));
}

/// A reply, and what each of its steps returns.
pub fn plan(input: &[u8]) {
    let tools = [Arc::new(ToolInfo {
        name: "t".into(),
        description: String::new(),
        input_schema: json!({"type": "object", "properties": {"s": {"type": "string"}, "n": {"type": "integer"}}}),
        output_schema: None,
        effect: Effect::Read,
        network: false,
        sandboxed: true,
    })];
    let run = |input: &[u8]| {
        let [text, result] = fields(input);
        let Decision::Plan(steps) = read_plan(&text) else { return None };
        Some((run_plan(&steps, &tools, &result).ok()?, steps))
    };
    stays_linear(input, run);
    let Some((made, steps)) = run(input) else { return };
    assert_eq!(made.len(), steps.len(), "a valid plan never ends");
    for (index, arguments) in made {
        let (Ok(arguments), written) = (arguments, &steps[index].arguments) else { continue };
        // A result fills values in. It adds no argument, and text stays text.
        assert!(arguments.as_object().unwrap().keys().eq(written.keys()));
        assert_eq!(arguments["s"].is_string(), written.get("s").is_some_and(|value| value.is_string()));
    }
}
