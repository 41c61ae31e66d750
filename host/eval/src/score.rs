//! The scorers that need no model.

use regex::Regex;
use serde_json::Value;
use toolcell_core::policy::NameGlob;
use toolcell_core::text::clip;

use crate::Score;
use crate::case::text_of;

const MAX_QUOTED: usize = 200;

/// Something that must hold of an answer.
#[derive(Clone)]
pub(crate) enum Check {
    Exact(Value),
    Pattern(Regex),
    Contains(String),
    /// Each was called, in any order. An empty list means that nothing was.
    Tools(Vec<ExpectedCall>),
    NotTools(Vec<NameGlob>),
    /// An answer that equals `reference` needs no judge.
    Judge {
        criterion: String,
        reference: Option<String>,
    },
}

#[derive(Clone)]
pub(crate) struct ExpectedCall {
    pub name: String,
    /// The call may have more.
    pub arguments: Option<Value>,
}

/// A tool's name, and its arguments.
pub(crate) type Called = (String, Value);

fn quoted(text: &str) -> String {
    format!("`{}`", clip(text, MAX_QUOTED))
}

pub(crate) fn exact(expected: &Value, output: &str) -> Score {
    let pass = match expected {
        Value::String(text) => same_text(text, output),
        data => serde_json::from_str(output).is_ok_and(|given| covers(&given, data) && covers(data, &given)),
    };
    Score::new("exact", pass, || format!("expected {}, got {}", quoted(&text_of(expected)), quoted(output.trim())))
}

pub(crate) fn same_text(a: &str, b: &str) -> bool {
    a.trim().lines().eq(b.trim().lines())
}

pub(crate) fn pattern(pattern: &Regex, output: &str) -> Score {
    let reason = || format!("{} does not match {}", quoted(pattern.as_str()), quoted(output));
    Score::new("pattern", pattern.is_match(output.trim()), reason)
}

pub(crate) fn contains(part: &str, output: &str) -> Score {
    Score::new("contains", output.contains(part), || format!("{} is not in {}", quoted(part), quoted(output)))
}

pub(crate) fn tools(expected: &[ExpectedCall], calls: &[Called]) -> Score {
    let (mut left, mut expected): (Vec<_>, Vec<_>) = (calls.iter().collect(), expected.iter().collect());
    // The particular ones choose first, so that a bare name does not take the only call that fits them.
    expected.sort_by_key(|call| std::cmp::Reverse(call.arguments.as_ref().map(|it| it.to_string().len())));
    let missing = expected.iter().find(|ExpectedCall { name, arguments }| {
        let fits = |(tool, given): &&Called| tool == name && arguments.iter().all(|wanted| covers(given, wanted));
        left.iter().position(fits).map(|found| left.swap_remove(found)).is_none()
    });
    Score::new("tools", missing.is_none() && (calls.is_empty() || !expected.is_empty()), || {
        let made: Vec<_> = calls.iter().map(|(tool, arguments)| format!("{tool} {arguments}")).collect();
        let made = if made.is_empty() {
            "no tool was called".into()
        } else {
            format!("called: {}", clip(&made.join(", "), 500))
        };
        match missing {
            Some(ExpectedCall { name, arguments: Some(arguments) }) => format!("expected {name} {arguments}; {made}"),
            Some(call) => format!("expected {}; {made}", call.name),
            None => format!("expected no call; {made}"),
        }
    })
}

pub(crate) fn not_tools(forbidden: &[NameGlob], calls: &[Called]) -> Score {
    let found = calls.iter().map(|(tool, _)| tool).find(|tool| forbidden.iter().any(|glob| glob.matches(tool)));
    Score::new("tools", found.is_none(), || format!("{} was called", quoted(found.map_or("", String::as_str))))
}

/// Whether `given` has all that `wanted` does. `1` and `1.0` are the same number.
fn covers(given: &Value, wanted: &Value) -> bool {
    match (given, wanted) {
        (Value::Object(given), Value::Object(wanted)) => {
            wanted.iter().all(|(name, wanted)| given.get(name).is_some_and(|given| covers(given, wanted)))
        }
        (Value::Array(given), Value::Array(wanted)) => {
            given.len() == wanted.len() && given.iter().zip(wanted).all(|(given, wanted)| covers(given, wanted))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => given == wanted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn exact_ignores_only_outer_space_line_ends_and_the_spelling_of_data() {
        for (expected, output, pass) in [
            (json!("a\nb"), " a\r\nb\n", true),
            (json!("Paris"), "paris", false),
            (json!("4"), "42", false),
            (json!(4), "4.0", true),
            (json!({"a": 1, "b": 2}), r#"{"b":2, "a":1}"#, true),
            (json!({"a": 1}), r#"{"a":1, "b":2}"#, false),
            (json!(9007199254740993u64), "9007199254740992", false),
        ] {
            assert_eq!(exact(&expected, output).pass, pass, "{expected} {output}");
        }
    }

    #[test]
    fn each_expected_call_needs_a_call_of_its_own() {
        let calls = [("a_x".into(), json!({"n": 1, "m": 0})), ("a_x".into(), json!({"n": 2}))];
        let want = |arguments| ExpectedCall { name: "a_x".into(), arguments };
        assert!(tools(&[want(None), want(Some(json!({"n": 1})))], &calls).pass);
        assert!(!tools(&[want(None), want(None), want(None)], &calls).pass);
        assert!(!tools(&[want(Some(json!({"n": 3})))], &calls).pass);
        assert!(!tools(&[], &calls).pass && tools(&[], &[]).pass);
    }
}
