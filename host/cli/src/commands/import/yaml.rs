//! A YAML document as a tree that knows its lines. An alias shares its anchor's node, so nothing expands.

use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle};

const MAX_DEPTH: usize = 16;
const MAX_ALIASES: usize = 100;

pub struct Node {
    pub line: usize,
    pub value: Value,
}

pub enum Value {
    Null,
    /// `is_plain` is false in quotes, where digits are no number.
    Scalar {
        text: String,
        is_plain: bool,
    },
    List(Vec<Rc<Node>>),
    /// Keys and values, in turn.
    Map(Vec<Rc<Node>>),
}

/// Fails with a line and a cause.
pub fn parse(text: &str) -> Result<Rc<Node>, (usize, String)> {
    let (mut open, mut anchors) = (Vec::<(Node, usize)>::new(), HashMap::<usize, Rc<Node>>::new());
    let (mut root, mut aliases) = (None, 0);
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| (error.marker().line(), error.info()))?;
        let line = span.start.line();
        let fail = |cause: String| Err((line, cause));
        let (node, anchor) = match event {
            Event::Scalar { tag: Some(_), .. }
            | Event::SequenceStart { tag: Some(_), .. }
            | Event::MappingStart { tag: Some(_), .. } => return fail("a policy has no tags".into()),
            Event::SequenceStart { .. } | Event::MappingStart { .. } if open.len() == MAX_DEPTH => {
                return fail(format!("it is nested more than {MAX_DEPTH} deep"));
            }
            Event::SequenceStart { anchor_id, .. } => {
                open.push((Node { line, value: Value::List(vec![]) }, anchor_id));
                continue;
            }
            Event::MappingStart { anchor_id, .. } => {
                open.push((Node { line, value: Value::Map(vec![]) }, anchor_id));
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => match open.pop() {
                Some((node, anchor)) => (Rc::new(node), Some(anchor)),
                None => continue,
            },
            Event::Scalar { value, style, anchor_id, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                if let Some(fix) = toolcell_core::file::slip(&value)
                    .filter(|_| is_plain && value.starts_with(['“', '”', '„', '‘', '’']))
                {
                    return fail(fix.into());
                }
                let is_null = is_plain && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                let value = if is_null { Value::Null } else { Value::Scalar { text: value.into(), is_plain } };
                (Rc::new(Node { line, value }), Some(anchor_id))
            }
            Event::Alias { anchor_id, .. } => {
                aliases += 1;
                match anchors.get(&anchor_id) {
                    _ if aliases > MAX_ALIASES => return fail(format!("it has more than {MAX_ALIASES} aliases")),
                    Some(node) => (node.clone(), None),
                    None => return fail("an alias is inside its own anchor".into()),
                }
            }
            _ => continue,
        };
        anchors.extend(anchor.map(|anchor| (anchor, node.clone())));
        match open.last_mut() {
            Some((Node { value: Value::List(items) | Value::Map(items), .. }, _)) => items.push(node),
            _ if matches!(node.value, Value::Null) => {}
            _ if root.is_some() => return Err((node.line, "a second document starts here".into())),
            _ => root = Some(node),
        }
    }
    root.ok_or((1, "it is empty".into()))
}
