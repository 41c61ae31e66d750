//! Makes a history into one that every provider accepts.

use std::collections::{HashMap, HashSet};

use toolcell_core::Part;
use toolcell_core::text::{clip, one_line};
use toolcell_models::{Block, Message, ToolResult, Turn};

const NO_RESULT: &str = "[The run stopped before this call finished. It may or may not have taken effect.]";

/// A message that is no result, with a slot for each of its calls.
type Entry = (Message, Vec<(String, Option<ToolResult>)>);

/// Gives every call exactly one result, straight after its turn, and lists what was wrong.
///
/// An id may be used again by a later turn, as local servers do: a result belongs to the latest call
/// before it that has its id, or failing that to the first one after it.
pub(crate) fn repair(messages: Vec<Message>) -> (Vec<Message>, Vec<String>) {
    let mut problems = Vec::new();
    let mut problem = |id: &str, what: &str| problems.push(format!("call `{}` {what}", one_line(&clip(id, 64))));
    let mut entries: Vec<Entry> = Vec::new();
    let mut slots: HashMap<String, (usize, usize)> = HashMap::new();
    let mut early: Vec<Option<ToolResult>> = Vec::new();
    let mut early_by_id = HashMap::new();
    for message in messages {
        match message {
            Message::Tool(mut result) => {
                result.call_id = result.call_id.trim().into();
                let Some(&(entry, call)) = slots.get(&result.call_id) else {
                    problem(&result.call_id, "has a result but was not made before it");
                    early_by_id.entry(result.call_id.clone()).or_insert(early.len());
                    early.push(Some(result));
                    continue;
                };
                let late = entry + 1 < entries.len();
                let (id, slot) = &mut entries[entry].1[call];
                if slot.is_some() {
                    problem(id, "has two results");
                } else if slot.replace(result).is_none() && late {
                    problem(id, "has its result in the wrong place");
                }
            }
            Message::Assistant(mut turn) => {
                let mut ids = HashSet::new();
                turn.blocks.retain_mut(|block| {
                    let Block::ToolCall(call) = block else { return true };
                    call.id = call.id.trim().into();
                    let usable = !call.id.is_empty() && ids.insert(call.id.clone());
                    if !usable {
                        problem(&call.id, "has no id of its own");
                    }
                    usable
                });
                let mut calls = Vec::new();
                for call in turn.tool_calls() {
                    slots.insert(call.id.clone(), (entries.len(), calls.len()));
                    calls.push((call.id.clone(), early_by_id.remove(&call.id).and_then(|at| early[at].take())));
                }
                if !is_empty(&turn) {
                    entries.push((Message::Assistant(turn), calls));
                }
            }
            user => entries.push((user, Vec::new())),
        }
    }
    let mut repaired = Vec::new();
    for (message, calls) in entries {
        repaired.push(message);
        for (id, result) in calls {
            // Dropping the call instead would hide from the model an effect that may have happened.
            repaired.push(result.map(Message::Tool).unwrap_or_else(|| {
                problem(&id, "has no result");
                Message::tool(id, vec![Part::text(NO_RESULT)], true)
            }));
        }
    }
    (repaired, problems)
}

/// Whether a turn says nothing. Providers refuse such a message.
pub(crate) fn is_empty(turn: &Turn) -> bool {
    turn.blocks.iter().all(|block| match block {
        Block::Text { text, .. } => text.trim().is_empty(),
        Block::Reasoning { .. } => true,
        Block::ToolCall(_) | Block::Opaque { .. } => false,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use toolcell_models::ToolCall;

    use super::*;

    fn calls(ids: &[&str]) -> Message {
        let blocks = ids.iter().map(|id| Block::ToolCall(ToolCall::new(*id, "t_t", json!({})))).collect();
        Message::Assistant(Turn { blocks, origin: None })
    }

    fn result(id: &str, text: &str) -> Message {
        Message::tool(id, vec![Part::text(text)], false)
    }

    #[test]
    fn a_later_turn_may_use_an_id_again() {
        let messages = vec![calls(&["a"]), result("a", "1"), calls(&["a"]), result("a", "2")];
        assert_eq!(repair(messages.clone()), (messages, vec![]));
    }

    #[test]
    fn results_find_their_calls() {
        let messages = vec![
            result("b", "early"),
            calls(&[" a", "b", "c", "", "c"]),
            Message::user("well?"),
            result("a", "late"),
            result("a", "again"),
            result("z", "orphan"),
            calls(&[]),
        ];
        let (repaired, problems) = repair(messages);
        let unanswered = Message::tool("c", vec![Part::text(NO_RESULT)], true);
        let expected =
            [calls(&["a", "b", "c"]), result("a", "late"), result("b", "early"), unanswered, Message::user("well?")];
        assert_eq!(repaired, expected);
        assert_eq!(problems.len(), 7, "{problems:?}");
    }

    #[test]
    fn a_repaired_history_needs_no_more_repair() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let mut message = |_| {
                let [a, b] = [(); 2].map(|()| ["", "a", "b", "c "][random.usize(..4)]);
                [Message::user("u"), calls(&[a]), calls(&[a, b]), result(a, "r")][random.usize(..4)].clone()
            };
            let (once, _) = repair((0..12).map(&mut message).collect());
            assert_eq!(repair(once.clone()), (once, vec![]));
        }
    }
}
