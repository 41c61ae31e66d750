//! One row of an eval file: what is asked, and what must hold of the answer.

use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use serde_json::{Map, Value, json};
use toolcell_agent::{Record, Task};
use toolcell_core::Digest;
use toolcell_core::policy::NameGlob;
use toolcell_core::text::clip;
use toolcell_models::Message;

use crate::replay::Replay;
use crate::score::{Check, ExpectedCall};

/// Of one pattern, compiled.
const MAX_PATTERN: usize = 1 << 20;

const INPUTS: &[&str] = &["input", "inputs", "messages", "prompt", "query", "question", "request"];
const EXACT: &[&str] = &["expected", "exact", "expected_output", "expected_answer"];
const PATTERN: &[&str] = &["pattern", "patterns", "regex"];
const TOOLS: &[&str] = &["tools", "tools_called", "expected_tools"];
const JUDGE: &[&str] = &["judge", "criterion", "criteria", "rubric", "guidelines"];
const OTHERS: &[&str] =
    &["contains", "forbidden_tools", "expected_response", "expected_facts", "expectations", "recording", "volatile"];
/// For people and other programs.
const NOTES: &[&str] = &["metadata", "tags", "notes", "comment", "description"];

/// One case of an eval.
#[derive(Clone)]
pub struct Case {
    /// The row's `id`, or else a digest of its input, so that it stays the same when rows move.
    pub id: String,
    /// The row's line in its file, from 1.
    pub line: usize,
    /// The question, as text.
    pub input: String,
    pub(crate) is_named: bool,
    pub(crate) agent: Option<String>,
    pub(crate) task: Task,
    pub(crate) checks: Vec<Check>,
    pub(crate) replay: Option<Replay>,
}

impl Case {
    /// Whether the row says nothing about the answer, so that any will do.
    pub fn is_unchecked(&self) -> bool {
        self.checks.is_empty() && self.replay.is_none()
    }

    /// Has a model judge the answer by `criterion` too.
    pub fn judge_by(&mut self, criterion: &str) {
        self.checks.push(Check::Judge { criterion: criterion.into(), reference: None });
    }

    /// Forgets the row's recording, so that the model answers.
    pub fn without_recording(&mut self) {
        self.replay = None;
    }

    pub(crate) fn read(line: usize, row: Value) -> Result<Self, String> {
        let mut fields = match row {
            Value::String(_) => vec![("input".into(), row)],
            Value::Object(fields) => tidy(fields),
            _ => return Err("a row must be a JSON object, or a string".into()),
        };
        let (mut id, mut agent, mut asked, mut recording, mut volatile) = (None, None, None, None, vec![]);
        let (mut checks, mut unknown) = (vec![], None);
        fields.reverse();
        while let Some((key, value)) = fields.pop() {
            match (key.as_str(), value) {
                ("id" | "name" | "request_id", value) => id = id.filter(|_| key != "id").or(Some(text_of(&value))),
                ("agent", value) => agent = Some(text_of(&value)),
                ("expectations", Value::Object(inner)) => fields.extend(tidy(inner).into_iter().rev()),
                ("expectations", _) => return Err("`expectations` must be an object".into()),
                ("recording", value) => recording = Some(records(value)?),
                ("volatile", value) => volatile = globs(&key, &value)?,
                (key, value) if INPUTS.contains(&key) => {
                    if asked.replace(messages(&value).map_err(|cause| format!("`{key}` {cause}"))?).is_some() {
                        return Err(format!("the row has two inputs; remove `{key}` or the other"));
                    }
                }
                (key, _) if NOTES.contains(&key) => {}
                (key, value) => match checks_of(key, value)? {
                    Some(more) => checks.extend(more),
                    None => unknown = Some(unknown_key(key)?),
                },
            }
        }
        let replay = recording.map(|records| Replay::new(records, volatile)).transpose()?;
        let (history, input) =
            asked.ok_or_else(|| format!("the row has no input; give one of {}", INPUTS.join(", ")))?;
        // Other columns are common, but here one of them was probably meant to be checked.
        if let Some(key) = unknown.filter(|_| checks.is_empty() && replay.is_none()) {
            return Err(format!(
                "the row checks nothing, and `{key}` is no key of a case; rename it, or put it in `metadata`"
            ));
        }
        let is_named = id.is_some();
        let id = id.unwrap_or_else(|| Digest::of_json(&json!([agent, history, input])).short());
        let task = Task { history, ..Task::new(&input) };
        Ok(Self { id, line, input, is_named, agent, task, checks, replay })
    }
}

/// Spreadsheets export headings in any letter case, and empty cells as `null`.
fn tidy(fields: Map<String, Value>) -> Vec<(String, Value)> {
    let given = fields.into_iter().filter(|(_, value)| !value.is_null());
    given.map(|(key, value)| (key.trim().to_lowercase().replace(['-', ' '], "_"), value)).collect()
}

/// Fails for a key that looks like a slip, since the check that it was meant to make would be lost.
fn unknown_key(key: &str) -> Result<String, String> {
    let mut known = [INPUTS, EXACT, PATTERN, TOOLS, JUDGE, OTHERS].concat().into_iter();
    let key = clip(key, 100);
    match known.find(|known| strsim::normalized_damerau_levenshtein(&key, known) >= 0.75) {
        Some(guess) => Err(format!("unknown key `{key}`; did you mean `{guess}`?")),
        None if key.starts_with("expect") => Err(format!("`{key}` is no check that toolcell makes")),
        None => Ok(key.into()),
    }
}

fn checks_of(key: &str, value: Value) -> Result<Option<Vec<Check>>, String> {
    let judge = |criterion| Check::Judge { criterion, reference: None };
    Ok(Some(match key {
        _ if EXACT.contains(&key) => vec![Check::Exact(value)],
        _ if PATTERN.contains(&key) => {
            texts(key, &value)?.iter().map(|text| pattern(text).map(Check::Pattern)).collect::<Result<_, _>>()?
        }
        _ if TOOLS.contains(&key) => {
            let calls = each(&value).iter().map(|call| expected_call(key, call));
            vec![Check::Tools(calls.collect::<Result<_, _>>()?)]
        }
        _ if JUDGE.contains(&key) => texts(key, &value)?.into_iter().map(judge).collect(),
        "contains" => texts(key, &value)?.into_iter().map(Check::Contains).collect(),
        "forbidden_tools" => vec![Check::NotTools(globs(key, &value)?)],
        "expected_facts" => {
            texts(key, &value)?.into_iter().map(|fact| judge(format!("The answer states this fact: {fact}"))).collect()
        }
        "expected_response" => {
            let reference = text_of(&value);
            let criterion = format!("The answer agrees in substance with this reference answer: {reference}");
            vec![Check::Judge { criterion, reference: Some(reference) }]
        }
        _ => return Ok(None),
    }))
}

pub(crate) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// A list's items, or one item that stands for a list.
fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn texts(key: &str, value: &Value) -> Result<Vec<String>, String> {
    let text = |item: &Value| item.as_str().filter(|text| !text.trim().is_empty()).map(String::from);
    let texts: Option<_> = each(value).iter().map(text).collect();
    texts.ok_or_else(|| format!("`{key}` must be a text that is not empty, or a list of them"))
}

fn globs(key: &str, value: &Value) -> Result<Vec<NameGlob>, String> {
    texts(key, value)?.into_iter().map(NameGlob::try_from).collect()
}

fn pattern(text: &str) -> Result<Regex, String> {
    // In JSON, `\b` is a backspace, and such a pattern would never match.
    if text.contains('\u{8}') {
        return Err("the pattern has a backspace in it; write `\\\\b` in JSON for a word boundary".into());
    }
    RegexBuilder::new(text).size_limit(MAX_PATTERN).build().map_err(|cause| {
        let cause = cause.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("`{}` is not a pattern: {cause}", clip(text, 200))
    })
}

fn expected_call(key: &str, call: &Value) -> Result<ExpectedCall, String> {
    let is_whole = call.as_object().is_none_or(|call| call.keys().all(|key| key == "name" || key == "arguments"));
    let name = call.as_str().or(call["name"].as_str()).filter(|_| is_whole);
    let name =
        name.ok_or_else(|| format!("each item of `{key}` must be a tool's name, or have `name` and `arguments`"))?;
    Ok(ExpectedCall { name: name.trim().into(), arguments: call.get("arguments").cloned() })
}

fn records(value: Value) -> Result<Arc<[Record]>, String> {
    serde_json::from_value(value)
        .map_err(|cause| format!("`recording` cannot be read: {}; export the run again", clip(&cause.to_string(), 200)))
}

/// The earlier messages, and the question.
fn messages(value: &Value) -> Result<(Vec<Message>, String), String> {
    let list = match value {
        Value::String(text) if text.trim().is_empty() => return Err("is empty".into()),
        Value::String(text) => return Ok((vec![], text.clone())),
        Value::Array(list) => list,
        _ => {
            let inner = INPUTS.iter().find_map(|key| value.get(key));
            return inner.map_or(Err("must be a text, or a list of messages".into()), messages);
        }
    };
    let (mut history, mut preface, mut question) = (vec![], String::new(), None);
    for message in list {
        let parts = each(&message["content"]).iter().map(|part| part.as_str().or(part["text"].as_str()));
        let text = parts.collect::<Option<Vec<_>>>().ok_or("has a message whose `content` is not text")?.join("\n");
        match message["role"].as_str().unwrap_or_default().to_lowercase().as_str() {
            // The agent's own instructions are what is being tested, so they stay.
            "system" | "developer" => preface += &format!("{text}\n\n"),
            "user" | "human" => {
                history.extend(question.replace(std::mem::take(&mut preface) + &text).map(Message::user))
            }
            "assistant" | "ai" => {
                history.extend(question.take().map(Message::user));
                history.push(Message::assistant(text));
            }
            _ => return Err("has a message whose `role` is not system, user or assistant".into()),
        }
    }
    let question = question.filter(|text| !text.trim().is_empty());
    Ok((history, preface + &question.ok_or("must end with a message of the user's")?))
}
