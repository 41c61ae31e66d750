//! The keys that make a tree of agents, and what each agent in it may call.

use std::fmt;
use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::policy::NameGlob;
use crate::text::{clip, one_line};

/// What an agent does with its children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A model with tools. Its children are tools too.
    #[default]
    Model,
    /// Runs them in order.
    Sequential,
    /// Runs them at once, and joins their answers.
    Parallel,
    /// Runs them in order, again and again.
    Loop,
    /// Picks one of them, by keyword or with a model.
    Router,
    /// Starts the first, and lets each pass the task to another.
    Handoff,
    /// It runs elsewhere, and has no children here.
    Remote,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An agent's own policy. It holds for its children too, and only narrows `[policy]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct AgentPolicy {
    /// If set, no other tool may be called.
    pub allow: Option<Vec<NameGlob>>,
    /// These may not be called.
    pub deny: Vec<NameGlob>,
    /// A person is asked before each of these starts.
    pub confirm: Vec<NameGlob>,
    /// If set, `policy.approve` answers only for these.
    pub approve: Option<Vec<NameGlob>>,
}

/// A regular expression. Matching takes time in proportion to the text.
///
/// Clones share it, since a copy of a `Regex` would build its automaton again for each call.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(pub Arc<Regex>);

impl Pattern {
    const MAX_COMPILED_BYTES: usize = 4 << 20;
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let shown = || one_line(&clip(&text, 100)).into_owned();
        if text.contains('\u{8}') {
            return Err("in double quotes, `\\b` is a backspace; put the pattern in single quotes".into());
        }
        match RegexBuilder::new(&text).size_limit(Self::MAX_COMPILED_BYTES).build() {
            Ok(_) if text.is_empty() => Err("an empty pattern matches every text".into()),
            Ok(regex) => Ok(Self(regex.into())),
            Err(error) => {
                let error = error.to_string();
                let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                Err(format!("`{}` is not a regular expression: {cause}", shown()))
            }
        }
    }
}
