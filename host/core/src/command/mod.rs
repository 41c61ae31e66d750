//! The manifest of a WASI command: what [`Manifest`] says, in TOML, and how each tool is run.

mod launch;
pub mod section;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use toml::Spanned;

pub use self::launch::{Launch, Recipe};
use self::launch::{Template, Words};
use crate::config::{Config, report};
use crate::manifest::{Capabilities, Function, Manifest};
use crate::text::clip;
use crate::{Effect, Error, Result};

/// The smallest useful manifest.
pub const MINIMAL: &str = r#"[[tools]]
name = "run"
description = "What it does."
effect = "read"
input_schema = { type = "object" }"#;

const HINT: &str = "correct that line; docs/commands.md describes every key";

/// The manifest that makes a WASI command a set of tools.
#[derive(Debug)]
pub struct CommandManifest {
    /// What it offers and needs.
    pub manifest: Manifest,
    /// One for each of the manifest's tools.
    pub recipes: Vec<Recipe>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: Option<String>,
    version: Option<String>,
    description: Option<String>,
    tools: Vec<Spanned<Tool>>,
    #[serde(default)]
    capabilities: Capabilities,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tool {
    name: String,
    #[serde(default)]
    description: String,
    input_schema: Option<WrittenSchema>,
    output_schema: Option<WrittenSchema>,
    #[serde(default)]
    effect: Effect,
    #[serde(default)]
    args: Vec<Words>,
    stdin: Option<Template>,
    mime_type: Option<String>,
    success: Option<Vec<u8>>,
}

/// A table, or a string of JSON, so that a schema can be pasted in.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct WrittenSchema(Value);

impl TryFrom<Value> for WrittenSchema {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let schema = match value {
            Value::String(json) => json.parse().map_err(|cause| format!("the schema is not JSON: {cause}"))?,
            table => table,
        };
        if schema["type"] == "object" { Ok(Self(schema)) } else { Err("a schema needs `type = \"object\"`".into()) }
    }
}

impl CommandManifest {
    /// Reads a manifest. `file` is what messages call it.
    pub fn parse(text: &str, file: &str) -> Result<Self> {
        if text.len() > Manifest::MAX_BYTES {
            return Err(Error::config(format!("{file} is larger than 4 MiB")).hint("shorten it"));
        }
        let text = &*crate::file::plain_toml(text);
        let Written { name, version, description, tools, capabilities } = toml::from_str(text).map_err(|error| {
            let error = report::explain(&error, text, file);
            if error.hint.as_deref() == Some(report::SEE_DOCS) { error.hint(HINT) } else { error }
        })?;
        if tools.is_empty() {
            return Err(Error::config(format!("{file} has no tools")).hint(format!("add one:\n{MINIMAL}")));
        }
        let tools = tools.into_iter().map(|tool| {
            let (start, name) = (tool.span().start, clip(&tool.get_ref().name, 100).into_owned());
            tool.into_inner().split().map_err(|cause| {
                Error::config(format!("{file}:{}: `{name}`: {}", report::line_of(text, start), clip(&cause, 500)))
                    .hint("correct that tool; docs/commands.md describes every key")
            })
        });
        let (tools, recipes) = tools.collect::<Result<_>>()?;
        let manifest = Manifest { name, version, description, tools, capabilities };
        manifest.check().map_err(|error| error.at(file).hint("docs/commands.md describes every key"))?;
        Ok(Self { manifest, recipes })
    }

    /// Where the manifest beside `wasm` would be.
    pub fn beside(wasm: &Path) -> Option<PathBuf> {
        Some(wasm.with_extension("toml")).filter(|path| !path.ends_with(Config::FILE_NAME) && path != wasm)
    }
}

impl Tool {
    fn split(self) -> Result<(Function, Recipe), String> {
        let mut input_schema = self.input_schema.map_or_else(|| json!({"type": "object"}), |schema| schema.0);
        let output_schema = self.output_schema.map(|schema| schema.0);
        if self.mime_type.is_some() && output_schema.is_some() {
            return Err("`mime_type` and `output_schema` exclude each other".into());
        }
        if let Some(odd) = self.mime_type.as_deref().filter(|text| !crate::content::is_mime_type(text)) {
            return Err(format!("`{odd}` is not a MIME type, such as `image/png`"));
        }
        let success = self.success.unwrap_or_else(|| vec![0]);
        if success.is_empty() {
            return Err("`success` lists no exit status".into());
        }
        let recipe = Recipe { args: self.args, stdin: self.stdin, mime_type: self.mime_type, success };
        recipe.fit(&mut input_schema)?;
        let Self { name, description, effect, .. } = self;
        Ok((Function { name, description, input_schema, output_schema, effect }, recipe))
    }
}
