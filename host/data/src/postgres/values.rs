//! Between JSON and the text that PostgreSQL reads and writes.

use std::iter::Peekable;
use std::str::Chars;

use postgres_protocol::Oid;
use serde_json::Value;

use super::wire::Row;
use crate::{params, rows};

const BOOL: Oid = 16;
const BYTEA: Oid = 17;
const INTEGERS: [Oid; 4] = [20, 21, 23, 26];
const FLOATS: [Oid; 2] = [700, 701];
const JSONS: [Oid; 2] = [114, 3802];
/// PostgreSQL's own limit.
const MAX_DIMENSIONS: usize = 6;

#[derive(Clone, Default)]
pub struct Type {
    pub oid: Oid,
    /// As SQL spells it, quoted where it has to be.
    pub name: String,
    /// Set for an array.
    pub element: Option<Oid>,
}

impl Type {
    /// A value in JSON. What JSON has no faithful form for, such as `numeric`, stays as the server spelt it.
    pub fn read(&self, text: Option<&str>) -> String {
        let Some(text) = text else { return rows::null() };
        let Some(element) = self.element else { return scalar(self.oid, text) };
        let mut rest = text.chars().peekable();
        array(&mut rest, element, MAX_DIMENSIONS).filter(|_| rest.next().is_none()).unwrap_or_else(|| rows::text(text))
    }

    /// The text to bind for a parameter.
    pub fn write(&self, value: &Value) -> Option<String> {
        match (value, self.element) {
            (Value::Null, _) => None,
            (Value::Array(items), Some(element)) => Some(literal(items, element)),
            _ => Some(spelt(self.oid, value)),
        }
    }
}

fn scalar(oid: Oid, text: &str) -> String {
    let typed = match oid {
        BOOL => Some((text == "t").to_string()),
        BYTEA => text.strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok()).map(|bytes| rows::blob(&bytes)),
        _ if INTEGERS.contains(&oid) => text.parse().ok().map(rows::integer),
        _ if FLOATS.contains(&oid) => text.parse().ok().map(rows::float),
        _ if JSONS.contains(&oid) => Some(rows::json(text)),
        _ => None,
    };
    typed.unwrap_or_else(|| rows::text(text))
}

/// One item of an array or a record, and whether it was in quotes.
fn item(rest: &mut Peekable<Chars>, end: char) -> Option<(String, bool)> {
    let mut text = String::new();
    if rest.next_if_eq(&'"').is_none() {
        text.extend(std::iter::from_fn(|| rest.next_if(|c| *c != ',' && *c != end)));
        return Some((text, false));
    }
    loop {
        match rest.next()? {
            '\\' => text.push(rest.next()?),
            '"' if rest.next_if_eq(&'"').is_none() => return Some((text, true)),
            c => text.push(c),
        }
    }
}

/// `None` for one that a list cannot stand for, such as `[0:1]={1,2}`.
fn array(rest: &mut Peekable<Chars>, element: Oid, dimensions: usize) -> Option<String> {
    rest.next_if_eq(&'{')?;
    let mut items = vec![];
    while rest.next_if_eq(&'}').is_none() {
        items.push(match rest.peek()? {
            '{' => array(rest, element, dimensions.checked_sub(1)?)?,
            _ => match item(rest, '}')? {
                (text, false) if text == "NULL" => rows::null(),
                (text, _) => scalar(element, &text),
            },
        });
        rest.next_if_eq(&',');
    }
    Some(format!("[{}]", items.join(",")))
}

/// The fields of `(1,,"a b")`.
pub fn record(text: &str) -> Row {
    let (mut rest, mut fields) = (text.chars().peekable(), vec![]);
    while rest.next().is_some_and(|c| c != ')') {
        fields.push(item(&mut rest, ')').filter(|(text, quoted)| *quoted || !text.is_empty()).map(|(text, _)| text));
    }
    fields
}

fn spelt(oid: Oid, value: &Value) -> String {
    let bytes = params::bytes_of(value).filter(|_| oid == BYTEA);
    bytes.map_or_else(|| params::spelt(value), |bytes| format!("\\x{}", hex::encode(bytes)))
}

fn literal(items: &[Value], element: Oid) -> String {
    let item = |value: &Value| match value {
        Value::Null => "NULL".into(),
        Value::Array(inner) if !JSONS.contains(&element) => literal(inner, element),
        other => format!("\"{}\"", spelt(element, other).replace('\\', "\\\\").replace('"', "\\\"")),
    };
    format!("{{{}}}", items.iter().map(item).collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_list_of_strings_comes_back_as_it_went() {
        let kind = Type { oid: 1009, name: "text[]".into(), element: Some(25) };
        let pieces = ["\"", "\\", ",", "{", "}", "NULL", " ", "é"];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let mut text = || (0..random.usize(..5)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
            let list = serde_json::json!([[text(), null], [text(), text()]]);
            assert_eq!(kind.read(kind.write(&list).as_deref()), list.to_string());
            // Whatever a server sends gives JSON.
            assert!(kind.read(Some(&format!("{{{}", text()))).parse::<Value>().is_ok());
        }
    }

    #[test]
    fn a_record_tells_null_from_empty() {
        let fields = [Some("1"), None, Some(""), Some("a \"b\" \\)"), None];
        assert_eq!(record(r#"(1,,"","a ""b"" \\)",)"#), fields.map(|field| field.map(String::from)));
    }
}
