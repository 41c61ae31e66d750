//! The steps of a plan: which waits for which, and the results that go into their arguments.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Code, Error, Part, Result, ToolInfo};
use toolcell_models::{Message, ToolCall};

use crate::state::Step;
use crate::{Link, result};

/// As many as the calls of one reply.
const MAX_STEPS: usize = 256;
/// As much as the gate takes.
const MAX_FILLED_BYTES: usize = 16 << 20;
/// Of what is between `{{` and `}}`.
const MAX_REFERENCE_BYTES: usize = 256;

/// One call of a plan.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct PlanStep {
    /// What other steps call it. With none, it is its position, from 1.
    #[serde(default, deserialize_with = "id")]
    pub id: String,
    /// The tool's name.
    pub tool: String,
    /// In a text, `{{ID}}` stands for a step's result, and `{{ID.key.0}}` for a part of a JSON result.
    #[serde(default, alias = "args")]
    pub arguments: Map<String, Value>,
    /// The steps that must succeed first, besides those that the arguments name.
    #[serde(default, alias = "dependencies", deserialize_with = "ids")]
    pub depends_on: Vec<String>,
}

/// Models number their steps as often as they name them.
fn name_of(id: Value) -> String {
    if let Value::String(name) = id { name } else { id.to_string() }
}

fn id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Value::deserialize(deserializer).map(name_of)
}

fn ids<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Option::<Vec<Value>>::deserialize(deserializer).map(|ids| ids.into_iter().flatten().map(name_of).collect())
}

/// Each `{{…}}` in `text`, with its range, the id that it starts with, and the path after that.
fn references(text: &str) -> impl Iterator<Item = (std::ops::Range<usize>, &str, &str)> {
    text.match_indices("}}").filter_map(|(end, _)| {
        let from = text.ceil_char_boundary(end.saturating_sub(MAX_REFERENCE_BYTES));
        let start = from + text[from..end].rfind("{{")?;
        let inside = Some(text[start + 2..end].trim()).filter(|inside| !inside.contains('}'))?;
        let (id, path) = inside.split_once('.').unwrap_or((inside, ""));
        Some((start..end + 2, id, path))
    })
}

fn texts<'v>(value: &'v Value, found: &mut Vec<&'v str>) {
    match value {
        Value::String(text) => found.push(text),
        Value::Array(items) => items.iter().for_each(|item| texts(item, found)),
        Value::Object(fields) => fields.values().for_each(|field| texts(field, found)),
        _ => {}
    }
}

/// What each step waits for, or why the plan is invalid.
pub(crate) fn link(plan: &[PlanStep], tools: &[Arc<ToolInfo>]) -> Result<Vec<Link>, String> {
    if plan.len() > MAX_STEPS {
        return Err(format!("the plan has more than {MAX_STEPS} steps"));
    }
    let id =
        |(index, step): (usize, &PlanStep)| if step.id.is_empty() { (index + 1).to_string() } else { step.id.clone() };
    let ids: Vec<_> = plan.iter().enumerate().map(id).collect();
    let positions: HashMap<_, _> = ids.iter().map(String::as_str).zip(0..).collect();
    if positions.len() < ids.len() {
        return Err("two steps of the plan have the same id".into());
    }
    let mut links = Vec::new();
    for (number, (step, id)) in (1..).zip(plan.iter().zip(&ids)) {
        if !tools.iter().any(|tool| tool.name == step.tool) {
            return Err(format!("step {number} of the plan calls a tool that the agent does not have"));
        }
        let stated = step.depends_on.iter().map(|id| positions.get(id.as_str()).copied()).collect::<Option<Vec<_>>>();
        let mut after = stated.ok_or(format!("step {number} of the plan depends on a step that it does not have"))?;
        let mut found = Vec::new();
        step.arguments.values().for_each(|value| texts(value, &mut found));
        after.extend(found.into_iter().flat_map(references).filter_map(|(_, id, _)| positions.get(id)));
        after.sort_unstable();
        after.dedup();
        links.push(Link { id: id.clone(), after });
    }
    let mut ended = vec![false; links.len()];
    while let Some(next) = (0..links.len()).find(|at| !ended[*at] && links[*at].after.iter().all(|on| ended[*on])) {
        ended[next] = true;
    }
    if ended.contains(&false) { Err("the steps of the plan wait for each other".into()) } else { Ok(links) }
}

fn inputs(step: &Step, index: usize) -> &[usize] {
    step.links.get(index).map_or(&[], |link| &link.after)
}

pub(crate) fn has_inputs(step: &Step, index: usize) -> bool {
    !inputs(step, index).is_empty()
}

pub(crate) fn is_ready(step: &Step, index: usize) -> bool {
    inputs(step, index).iter().all(|input| step.results.get(*input).is_none_or(Option::is_some))
}

/// The arguments of a call that is ready, or why it is not made.
pub(crate) fn arguments(step: &Step, index: usize, call: &ToolCall, tools: &[Arc<ToolInfo>]) -> Result<Value> {
    let mut arguments = call.runnable()?.clone();
    let mut filler = Filler { results: HashMap::new(), room: MAX_FILLED_BYTES };
    for input in inputs(step, index) {
        match step.links.get(*input).zip(step.results.get(*input)) {
            Some((link, Some(Message::Tool(result)))) if !result.is_error => {
                filler.results.insert(&link.id, &result.content)
            }
            _ => return Err(skipped(format!("step {}, which it depends on, did not succeed", input + 1))),
        };
    }
    if let Some(fields) = arguments.as_object_mut().filter(|_| !filler.results.is_empty()) {
        let schema = tools.iter().find(|tool| tool.name == call.name).map(|tool| &tool.input_schema["properties"]);
        for (key, value) in fields {
            let kind = schema.map_or(&Value::Null, |schema| &schema[key]["type"]);
            let is_text = kind == "string" || kind.as_array().is_some_and(|kinds| kinds.contains(&"string".into()));
            filler.fill(value, (!kind.is_null()).then_some(is_text))?;
        }
    }
    Ok(arguments)
}

fn skipped(why: String) -> Error {
    Error {
        kind: Some("skipped".into()),
        ..Error::new(Code::InvalidArguments, format!("this step was skipped: {why}"))
    }
}

struct Filler<'a> {
    results: HashMap<&'a str, &'a [Part]>,
    room: usize,
}

impl Filler<'_> {
    /// `is_text` is what the tool's schema says about the value, if it says anything.
    fn fill(&mut self, value: &mut Value, is_text: Option<bool>) -> Result<()> {
        let text = match value {
            Value::Array(items) => return items.iter_mut().try_for_each(|item| self.fill(item, None)),
            Value::Object(fields) => return fields.values_mut().try_for_each(|field| self.fill(field, None)),
            Value::String(text) => std::mem::take(text),
            _ => return Ok(()),
        };
        let (mut filled, mut done) = (String::new(), 0);
        for (range, id, path) in references(&text) {
            let Some(found) = self.lookup(id, path)? else { continue };
            if range.len() == text.len() && is_text != Some(true) {
                let parsed =
                    found.as_str().filter(|_| is_text.is_some()).and_then(|text| serde_json::from_str(text).ok());
                *value = parsed.unwrap_or(found);
                return Ok(());
            }
            filled.extend([&text[done..range.start], &name_of(found)]);
            done = range.end;
        }
        *value = (filled + &text[done..]).into();
        Ok(())
    }

    /// `None` if `id` is no step, so that the braces are the model's own text.
    fn lookup(&mut self, id: &str, path: &str) -> Result<Option<Value>> {
        let Some(parts) = self.results.get(id) else { return Ok(None) };
        let shown = one_line(&clip(id, 64)).into_owned();
        let Some(Part::Text { text }) = parts.first().filter(|_| !result::is_cut(parts)) else {
            return Err(skipped(format!("the result of `{shown}` is no text, or was too long to be kept whole")));
        };
        self.room =
            self.room.checked_sub(text.len()).ok_or_else(|| skipped("its arguments would be too large".into()))?;
        if path.is_empty() {
            return Ok(Some(text.as_str().into()));
        }
        let pointer = format!("/{}", path.replace('.', "/"));
        let found =
            serde_json::from_str::<Value>(text).ok().and_then(|mut json| json.pointer_mut(&pointer).map(Value::take));
        found.map(Some).ok_or_else(|| skipped(format!("the result of `{shown}` has no `{}`", one_line(path))))
    }
}
