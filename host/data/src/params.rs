//! The parameters of a statement. Their values are always bound, and never become part of its text.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolcell_core::Result;
use toolcell_core::text::clip;

use crate::invalid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "`params` is an object or a list")]
pub enum Params {
    /// For `:name`, in every database.
    Named(Map<String, Value>),
    /// For SQLite's `?` and PostgreSQL's `$1`.
    Positional(Vec<Value>),
}

impl Default for Params {
    fn default() -> Self {
        Self::Positional(vec![])
    }
}

impl Params {
    pub fn count(&self) -> usize {
        match self {
            Self::Named(values) => values.len(),
            Self::Positional(values) => values.len(),
        }
    }
}

/// The bytes of `{"base64": "…"}`.
pub fn bytes_of(value: &Value) -> Option<Vec<u8>> {
    let fields = value.as_object().filter(|fields| fields.len() == 1)?;
    BASE64_STANDARD.decode(fields.get("base64")?.as_str()?).ok()
}

/// A string as it is, and anything else as JSON.
pub fn spelt(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

pub fn wrong_count(wanted: usize, given: usize) -> toolcell_core::Error {
    invalid(format!("the statement takes {wanted} parameters, and {given} were given"))
}

pub fn unused(name: &str) -> toolcell_core::Error {
    invalid(format!("the statement has no parameter `:{}`", clip(name, 100)))
}

/// Where `:name` stands outside PostgreSQL's strings, quoted names and comments. A range includes its colon.
fn markers(sql: &str) -> Vec<Range<usize>> {
    let bytes = sql.as_bytes();
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let word_end = |from: usize| from + bytes[from..].iter().take_while(|byte| is_word(byte)).count();
    let past = |from: usize, end: &str| sql[from..].find(end).map_or(sql.len(), |at| from + at + end.len());
    let (mut found, mut at) = (vec![], 0);
    while at < bytes.len() {
        at = match &bytes[at..] {
            [b'\'', ..] => past(at + 1, "'"),
            [b'"', ..] => past(at + 1, "\""),
            [b'e' | b'E', b'\'', ..] => {
                at += 2;
                loop {
                    match bytes.get(at..).unwrap_or_default() {
                        [b'\\', ..] | [b'\'', b'\'', ..] => at += 2,
                        [] | [b'\'', ..] => break at + 1,
                        _ => at += 1,
                    }
                }
            }
            [b'-', b'-', ..] => past(at, "\n"),
            [b'/', b'*', ..] => {
                let mut depth = 0;
                loop {
                    match &bytes[at..] {
                        [b'/', b'*', ..] => (depth, at) = (depth + 1, at + 2),
                        [b'*', b'/', ..] if depth == 1 => break at + 2,
                        [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
                        [] => break at,
                        _ => at += 1,
                    }
                }
            }
            [b'$', ..] if bytes.get(word_end(at + 1)) == Some(&b'$') => {
                let open = word_end(at + 1) + 1;
                past(open, &sql[at..open])
            }
            [b':', b':', ..] => at + 2,
            [b':', next, ..] if is_word(next) => {
                found.push(at..word_end(at + 1));
                word_end(at + 1)
            }
            [first, ..] if is_word(first) => word_end(at),
            _ => at + 1,
        };
    }
    found
}

/// The statement with `$1` and so on for its named parameters, and their values in that order.
pub fn numbered<'a>(sql: &str, params: &'a Params) -> Result<(String, Vec<&'a Value>)> {
    let named = match params {
        Params::Positional(values) => return Ok((sql.into(), values.iter().collect())),
        Params::Named(named) => named,
    };
    let (mut text, mut copied, mut numbers, mut values) = (String::new(), 0, Map::new(), vec![]);
    for marker in markers(sql) {
        // Any other is not ours: `list[1:n]` is a slice.
        let Some((name, value)) = named.get_key_value(&sql[marker.start + 1..marker.end]) else { continue };
        let number = numbers.entry(name).or_insert_with(|| {
            values.push(value);
            values.len().into()
        });
        text.push_str(&format!("{} ${number}", &sql[copied..marker.start]));
        copied = marker.end;
    }
    match named.keys().find(|name| !numbers.contains_key(*name)) {
        Some(name) => Err(unused(name)),
        None => Ok((text + &sql[copied..], values)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_marker_in_the_statement_itself_is_numbered() {
        let params = serde_json::from_value(json!({"a": 1, "b": 2})).unwrap();
        let inert = r#"':a' ":a" E'\':a'':a' $x$ :a $x$ $$:a$$ /* /* :a */ :a */ x::a y[1:n] -- :a"#;
        let (sql, values) = numbered(&format!(":b,:a,:b {inert}"), &params).unwrap();
        assert_eq!((sql, values), (format!(" $1, $2, $1 {inert}"), vec![&json!(2), &json!(1)]));
        assert!(numbered("select :a, ':b'", &params).unwrap_err().message.contains("`:b`"));
    }

    #[test]
    fn any_text_can_be_searched_for_markers() {
        let pieces = ["'", "\"", "E'", "\\", "--", "\n", "/*", "*/", "$", "$é$", ":", "a", "é", " "];
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..5000 {
            let sql: String = (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(markers(&sql).into_iter().all(|marker| sql[marker].starts_with(':')), "{sql}");
        }
    }
}
