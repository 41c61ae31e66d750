//! What a component says it offers and needs. Its word can only narrow what it gets.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::http_rule::{HttpRule, UrlPattern};
use crate::text::clip;
use crate::{Digest, Error, Result};

/// The most that a tool may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Changes no file and sends no write request, whatever the grant says.
    Read,
    /// May change granted files and send write requests, each with its own question.
    #[default]
    Write,
    /// Like `Write`, and a person is also asked before it starts.
    Destructive,
}

impl std::fmt::Display for Effect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What a component offers and needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The component's own name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its author's version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// What it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// What it offers.
    pub tools: Vec<Function>,
    /// What it needs.
    #[serde(default)]
    pub capabilities: Capabilities,
}

/// One tool of a manifest.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Function {
    /// Without its section's name.
    pub name: String,
    /// What models are told about it.
    #[serde(default)]
    pub description: String,
    /// A JSON Schema whose root is `type: object`.
    pub input_schema: Value,
    /// The same, for its structured result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// The most that it does.
    #[serde(default)]
    pub effect: Effect,
}

/// The access that a component asks for. It gets no more than this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Capabilities {
    /// Paths in the cell. `.` is its root, so it means whatever is granted.
    pub read: Vec<String>,
    /// Includes reading.
    pub write: Vec<String>,
    /// The requests that it sends.
    pub http: Vec<HttpRule>,
    /// Names of variables, or `*`.
    pub env: Vec<String>,
    /// The secrets that its requests need.
    pub secrets: Vec<SecretNeed>,
    /// Namespaces of the caller's memories, or `*`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub memories: Vec<String>,
    /// Names of database connections, or `*`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sql: Vec<String>,
}

/// A secret that the tool wants the host to add to its requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretNeed {
    /// What people call it, such as `GITHUB_TOKEN`.
    pub name: String,
    /// The URLs that need it.
    pub to: UrlPattern,
    /// Where the API expects it. These only shape the config line that we suggest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// The parameter, where it is no header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// What goes in front of the value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// Requests go out without it when the operator has bound none.
    #[serde(default)]
    pub optional: bool,
}

impl Capabilities {
    /// What a plain component is taken to declare.
    pub fn everything() -> Self {
        let any = SecretNeed {
            name: "*".into(),
            to: UrlPattern::any(),
            header: None,
            query: None,
            prefix: None,
            optional: true,
        };
        Self {
            read: vec![".".into()],
            write: vec![".".into()],
            http: vec![HttpRule::any()],
            env: vec!["*".into()],
            secrets: vec![any],
            memories: vec!["*".into()],
            sql: vec!["*".into()],
        }
    }

    /// Whether it asks for this variable.
    pub fn declares_env(&self, name: &str) -> bool {
        Self::declares(&self.env, name)
    }

    /// Whether a list of names has this one, or `*`.
    pub fn declares(list: &[String], name: &str) -> bool {
        list.iter().any(|declared| declared == "*" || declared == name)
    }
}

impl Manifest {
    /// The largest manifest, as JSON.
    pub const MAX_BYTES: usize = 4 << 20;
    /// The most tools in one.
    pub const MAX_TOOLS: usize = 1000;
    /// The most capabilities in one.
    pub const MAX_CAPABILITIES: usize = 1000;
    /// The longest description of a tool, in bytes.
    pub const MAX_DESCRIPTION: usize = 16 << 10;

    /// Reads what `describe` returned.
    pub fn parse(json: &str) -> Result<Self> {
        if json.len() > Self::MAX_BYTES {
            return Err(invalid("it is larger than 4 MiB"));
        }
        let manifest: Self = serde_json::from_str(json).map_err(|error| invalid(&error.to_string()))?;
        manifest.check()?;
        Ok(manifest)
    }

    /// Fails if it passes a limit, or has a name or a schema that cannot be used.
    pub fn check(&self) -> Result<()> {
        let Capabilities { read, write, http, env, secrets, memories, sql } = &self.capabilities;
        if self.tools.len() > Self::MAX_TOOLS {
            return Err(invalid(&format!("it has more than {} tools", Self::MAX_TOOLS)));
        }
        let named: usize = [read, write, env, memories, sql].map(Vec::len).iter().sum();
        if named + http.len() + secrets.len() > Self::MAX_CAPABILITIES {
            return Err(invalid(&format!("it declares more than {} capabilities", Self::MAX_CAPABILITIES)));
        }
        let mut seen = HashSet::new();
        for tool in &self.tools {
            let name = &tool.name;
            let legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
            if name.is_empty() || name.len() > 256 || !name.chars().all(legal) {
                return Err(invalid(&format!("the tool name `{name}` is not 1 to 256 letters, digits, `_` and `-`")));
            }
            // Policy ignores letter case, so it could not tell such a pair apart.
            if !seen.insert(name.replace('-', "_").to_lowercase()) {
                return Err(invalid(&format!("two tools are named `{name}`")));
            }
            if tool.description.len() > Self::MAX_DESCRIPTION {
                return Err(invalid(&format!("the description of `{name}` is longer than 16 KiB")));
            }
            if tool.input_schema.get("type").is_none_or(|kind| kind != "object") {
                return Err(invalid(&format!("the input schema of `{name}` does not have `\"type\": \"object\"`")));
            }
            if tool.output_schema.as_ref().is_some_and(|schema| schema.get("type").is_none_or(|kind| kind != "object"))
            {
                return Err(invalid(&format!("the output schema of `{name}` does not have `\"type\": \"object\"`")));
            }
        }
        Ok(())
    }
}

fn invalid(cause: &str) -> Error {
    Error::config(format!("the component's manifest is not valid: {}", clip(cause, 500)))
        .hint("tell the tool's author; if it was built for a newer toolcell, upgrade")
}

/// `<section>_<function>`, with `-` as `_`.
pub fn full_name(section: &str, function: &str) -> String {
    format!("{section}_{}", function.replace('-', "_"))
}

/// The name that callers use. Model APIs refuse one over 64 characters, so its end becomes a digest.
pub fn public_name(full_name: &str) -> String {
    if full_name.len() <= 64 {
        return full_name.into();
    }
    format!("{}_{}", &full_name[..full_name.floor_char_boundary(51)], Digest::of(full_name).short())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_tools(names: &[&str]) -> Result<Manifest> {
        let tools: Vec<_> =
            names.iter().map(|name| json!({"name": name, "input_schema": {"type": "object"}})).collect();
        Manifest::parse(&json!({ "tools": tools }).to_string())
    }

    #[test]
    fn a_tool_without_a_label_is_a_write_tool_with_no_access() {
        let manifest = with_tools(&["a"]).unwrap();
        assert_eq!(manifest.tools[0].effect, Effect::Write);
        assert!(manifest.capabilities.read.is_empty() && !manifest.capabilities.declares_env("HOME"));
    }

    #[test]
    fn names_that_would_collide_or_deceive_are_refused() {
        for names in [&["a-b", "a_b"][..], &["a", "A"], &[""], &["a\u{202e}"], &["a b"]] {
            assert!(with_tools(names).is_err(), "{names:?}");
        }
    }

    #[test]
    fn an_unknown_capability_is_refused_by_name() {
        let error = Manifest::parse(r#"{"tools": [], "capabilities": {"gpu": true}}"#).unwrap_err();
        assert!(error.message.contains("gpu"), "{error}");
    }

    #[test]
    fn long_names_stay_distinct_within_64_characters() {
        let [a, b] = ["a", "b"].map(|end| public_name(&full_name("s", &("long-".repeat(20) + end))));
        assert!(a != b && a.len() == 64 && a.starts_with("s_long_"));
    }
}
