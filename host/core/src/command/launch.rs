//! Turns a call's arguments into a command's argv and stdin. There is no shell: a value stays within its word.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use crate::config::Size;
use crate::manifest::Function;
use crate::text::clip;
use crate::{Code, Error, Result};

/// The preview 1 adapter holds the list of words and the longest one in a buffer of under 64 KiB.
const MAX_WORDS: usize = 2048;
const MAX_WORD: Size = Size(32 << 10);
const MAX_ARGV: Size = Size(1 << 20);
/// A template may repeat a value, so this can be more than the arguments.
const MAX_STDIN: Size = Size(32 << 20);

/// How one tool of a command is run, and how its end is read.
#[derive(Debug)]
pub struct Recipe {
    pub(super) args: Vec<Words>,
    pub(super) stdin: Option<Template>,
    /// What stdout holds, when it is neither text nor JSON.
    pub mime_type: Option<String>,
    /// The exit statuses that are no failure.
    pub success: Vec<u8>,
}

/// What one run of a command starts with.
#[derive(Debug, PartialEq)]
pub struct Launch {
    /// Its arguments.
    pub argv: Vec<String>,
    /// Its input.
    pub stdin: String,
}

/// Text with `{argument}` in it. `{{` and `}}` are braces.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Template(Vec<Piece>);

#[derive(Debug, PartialEq)]
enum Piece {
    Text(String),
    Argument(String),
}

/// One entry of `args`: words that are given or left out together.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Words {
    /// A boolean argument that must be true.
    condition: Option<String>,
    templates: Vec<Template>,
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (mut pieces, mut literal, mut rest) = (vec![], String::new(), text.as_str());
        while let Some(at) = rest.find(['{', '}']) {
            let (before, braced) = rest.split_at(at);
            literal += before;
            if braced.starts_with("{{") || braced.starts_with("}}") {
                literal += &braced[..1];
                rest = &braced[2..];
                continue;
            }
            let (name, after) = (braced.strip_prefix('{').and_then(|inner| inner.split_once('}')))
                .filter(|(name, _)| !name.is_empty())
                .ok_or_else(|| format!("`{text}` has a stray brace; write `{{name}}` for an argument, or double it"))?;
            pieces.extend((!literal.is_empty()).then(|| Piece::Text(std::mem::take(&mut literal))));
            pieces.push(Piece::Argument(name.into()));
            rest = after;
        }
        literal += rest;
        pieces.extend((!literal.is_empty()).then_some(Piece::Text(literal)));
        Ok(Self(pieces))
    }
}

impl TryFrom<Value> for Words {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        const SHAPES: &str = r#"an entry of `args` is "word", ["word", …] or { if = "argument", then = "word" }"#;
        let (condition, words) = match &value {
            Value::Object(table) if table.len() == 2 => (Some(value["if"].as_str().ok_or(SHAPES)?), &value["then"]),
            words => (None, words),
        };
        let words = words.as_array().map_or(std::slice::from_ref(words), Vec::as_slice);
        let templates = words.iter().map(|word| word.as_str().ok_or(SHAPES)?.to_owned().try_into());
        Ok(Self { condition: condition.map(Into::into), templates: templates.collect::<Result<_, String>>()? })
    }
}

impl Template {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Argument(name) => Some(name.as_str()),
            Piece::Text(_) => None,
        })
    }

    fn fill<'a>(&self, value_of: impl Fn(&str) -> Option<&'a Value>, cap: Size, what: &str) -> Result<String> {
        let mut text = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(literal) => text += literal,
                Piece::Argument(name) => text += &value_of(name).map(spelled).unwrap_or_default(),
            }
            if text.len() as u64 > cap.0 {
                return Err(too_much(format!("{what} would be longer than {cap}")));
            }
        }
        Ok(text)
    }
}

fn spelled(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        // JSON Schema takes `5.0` for an integer, and a program that wants one would not.
        Value::Number(number) => {
            let text = number.to_string();
            text.strip_suffix(".0").unwrap_or(&text).to_owned().into()
        }
        other => other.to_string().into(),
    }
}

impl Words {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.templates.iter().flat_map(Template::names)
    }
}

impl Recipe {
    fn names(&self) -> impl Iterator<Item = &str> {
        let in_args = self.args.iter().flat_map(|words| words.names().chain(words.condition.as_deref()));
        in_args.chain(self.stdin.iter().flat_map(Template::names))
    }

    fn takes_json(&self) -> bool {
        self.stdin.is_none() && self.names().next().is_none()
    }

    /// Makes sure that the arguments which the schema admits are exactly those that reach the command.
    pub(super) fn fit(&self, schema: &mut Value) -> Result<(), String> {
        if self.takes_json() {
            return Ok(());
        }
        let (used, properties) = (self.names().collect::<BTreeSet<_>>(), &schema["properties"]);
        if let Some(name) = used.iter().find(|name| properties.get(name).is_none()) {
            return Err(format!("`{name}` is not among the `properties` of its `input_schema`"));
        }
        let mut declared = properties.as_object().into_iter().flat_map(|properties| properties.keys());
        if let Some(name) = declared.find(|name| !used.contains(name.as_str())) {
            return Err(format!("the argument `{name}` is in neither `args` nor `stdin`, so it would be lost"));
        }
        let mut conditions = self.args.iter().filter_map(|words| words.condition.as_ref());
        if let Some(name) = conditions.find(|name| properties[name]["type"] != "boolean") {
            return Err(format!("`if` needs an argument with `type = \"boolean\"`, which `{name}` is not"));
        }
        schema["additionalProperties"] = false.into();
        Ok(())
    }

    /// `arguments` fit the schema of `tool`, and `json` spells them out.
    pub fn launch(&self, tool: &Function, arguments: &Value, json: &str) -> Result<Launch> {
        let value_of = |name: &str| {
            let given = arguments.get(name).filter(|value| !value.is_null());
            given.or(tool.input_schema["properties"][name].get("default")).filter(|value| !value.is_null())
        };
        let mut argv = Argv { words: vec![tool.name.clone()], bytes: 0, past_options: false };
        for words in &self.args {
            let holds = |name: &String| value_of(name).is_some_and(|value| *value == true);
            if !words.condition.iter().all(holds) || words.names().any(|name| value_of(name).is_none()) {
                continue;
            }
            // The entry is repeated for each item of its first list.
            let list = words.names().find_map(|name| Some((name, value_of(name)?.as_array()?)));
            for round in 0..list.map_or(1, |(_, items)| items.len()) {
                let item_of = |name: &str| match list {
                    Some((listed, items)) if listed == name => items.get(round),
                    _ => value_of(name),
                };
                for template in &words.templates {
                    argv.push(template, template.fill(item_of, MAX_WORD, "a word of the command line")?)?;
                }
            }
        }
        let stdin = match &self.stdin {
            Some(template) => template.fill(value_of, MAX_STDIN, "the command's input")?,
            None if self.takes_json() => format!("{json}\n"),
            None => String::new(),
        };
        Ok(Launch { argv: argv.words, stdin })
    }
}

struct Argv {
    words: Vec<String>,
    bytes: u64,
    /// The manifest's own `--` has gone by.
    past_options: bool,
}

impl Argv {
    fn push(&mut self, template: &Template, word: String) -> Result<()> {
        let name = template.names().next();
        let refuse = |cause: &str| {
            Err(Error::new(Code::InvalidArguments, format!("`{}` {cause}", clip(name.unwrap_or("args"), 100))))
        };
        if word.contains('\0') {
            return refuse("has a NUL character, which a command line cannot carry");
        }
        if word.starts_with('-') && !self.past_options && matches!(template.0.first(), Some(Piece::Argument(_))) {
            return refuse("starts with `-`, so the command could take it for an option; start a path with `./`");
        }
        self.bytes += word.len() as u64;
        if self.words.len() >= MAX_WORDS || self.bytes > MAX_ARGV.0 {
            return Err(too_much(format!("the command line would have more than {MAX_WORDS} words or {MAX_ARGV}")));
        }
        self.past_options |= name.is_none() && word == "--";
        self.words.push(word);
        Ok(())
    }
}

fn too_much(message: String) -> Error {
    Error::new(Code::Limit, message).hint("pass less in one call, or put the data in a granted file")
}
