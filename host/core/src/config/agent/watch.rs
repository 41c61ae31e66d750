//! `[[agent.hooks]]` and `[[agent.guardrails]]`.

use std::fmt;

use serde::de::{Error as _, IntoDeserializer, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::Pattern;
use crate::{Error, Result};

/// When a hook is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    /// An agent is about to start on its prompt.
    BeforeRun,
    /// An agent has its answer.
    AfterRun,
    /// A request is about to leave.
    BeforeModel,
    /// A reply has come.
    AfterModel,
    /// A call is about to go to the gate.
    BeforeTool,
    /// A call has ended.
    AfterTool,
    /// A piece of a reply's text has come.
    Chunk,
    /// A call or an agent has failed.
    Error,
    /// An agent's messages have changed.
    Context,
    /// The system prompt differs from the last request's.
    SystemPrompt,
}

/// Which text a guardrail checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// What an agent is asked.
    Input,
    /// What a model says.
    Output,
    /// What a tool returns.
    ToolResult,
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A tool that is called at some moments of a run.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `on` and `tool`")]
pub struct HookConfig {
    /// When it is called.
    #[serde(deserialize_with = "some")]
    pub on: Vec<Moment>,
    /// The tool's name. No model can call it.
    pub tool: String,
}

/// A check of texts, by exactly one of `patterns`, `tool` and `rubric`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `on`, and `patterns`, `tool` or `rubric`")]
pub struct GuardrailConfig {
    /// What messages call it.
    pub name: Option<String>,
    /// The texts that it checks.
    #[serde(deserialize_with = "some")]
    pub on: Vec<Stage>,
    /// A text that has a match does not pass.
    #[serde(default)]
    pub patterns: Vec<Pattern>,
    /// Takes the place of each match, and the text then passes.
    pub replace: Option<String>,
    /// A tool that decides. No model can call it.
    pub tool: Option<String>,
    /// What a model is to check.
    pub rubric: Option<String>,
    /// That model, if it is not the agent's own.
    pub model: Option<String>,
    /// The reason that is given for a block.
    pub message: Option<String>,
}

impl GuardrailConfig {
    /// Its name, or else its tool or its kind.
    pub fn label(&self) -> &str {
        let kind = if self.rubric.is_some() { "rubric" } else { "patterns" };
        self.name.as_deref().or(self.tool.as_deref()).unwrap_or(kind)
    }

    pub(super) fn check(&self) -> Result<()> {
        let has_rubric = self.rubric.as_ref().is_some_and(|rubric| !rubric.trim().is_empty());
        let ways = [!self.patterns.is_empty(), self.tool.is_some(), has_rubric];
        let (cause, hint) = if ways.into_iter().filter(|given| *given).count() != 1 {
            ("needs exactly one of `patterns`, `tool` and `rubric`", "write one guardrail for each way of checking")
        } else if self.replace.is_some() && self.patterns.is_empty() {
            ("has `replace`, which only `patterns` use", "remove it")
        } else if self.model.is_some() && !has_rubric {
            ("has `model`, which only a `rubric` uses", "if it is the agent's, move it above the guardrail's table")
        } else {
            return Ok(());
        };
        Err(Error::config(format!("one of the `guardrails` {cause}")).hint(hint))
    }
}

/// One word, or a list that is not empty.
fn some<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    struct Words<T>(Vec<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Words<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a word or a list of words")
        }

        fn visit_str<E: serde::de::Error>(self, word: &str) -> Result<Vec<T>, E> {
            T::deserialize(word.into_deserializer()).map(|only| vec![only])
        }

        fn visit_seq<A: SeqAccess<'de>>(mut self, mut words: A) -> Result<Vec<T>, A::Error> {
            while let Some(word) = words.next_element()? {
                self.0.push(word);
            }
            if self.0.is_empty() { Err(A::Error::custom("`on` is empty, so this would never run")) } else { Ok(self.0) }
        }
    }

    deserializer.deserialize_any(Words(Vec::new()))
}
