//! A set of tools and what it declares.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Failure, Part, Result};

/// A crate's tools as the host sees them. [`component!`](crate::component) implements it for `Tools`.
pub trait Component {
    #[doc(hidden)]
    const TOOLS: &'static [Tool];
    #[doc(hidden)]
    const ABOUT: About;

    /// The manifest: every tool with its schemas, and the capabilities.
    fn manifest() -> Value {
        let About { name, version, description, read, write, http, env, secrets, memories, sql } = Self::ABOUT;
        let mut manifest = json!({
            "name": name,
            "version": version,
            "tools": Self::TOOLS.iter().map(Tool::describe).collect::<Value>(),
            "capabilities": {"read": read, "write": write, "http": http, "env": env, "secrets": secrets},
        });
        // A host from before these capabilities refuses a manifest that names them.
        for (key, names) in [("memories", memories), ("sql", sql)].into_iter().filter(|(_, names)| !names.is_empty()) {
            manifest["capabilities"][key] = names.into();
        }
        if !description.is_empty() {
            manifest["description"] = description.into();
        }
        manifest
    }

    /// Runs the tool `name` on a JSON object of arguments.
    fn call(name: &str, arguments: &str) -> Result<Vec<Part>> {
        match Self::TOOLS.iter().find(|tool| tool.name == name) {
            Some(tool) => (tool.call)(arguments),
            None => Err(Failure::new(format!("there is no tool named `{name}`")).kind("unknown_tool")),
        }
    }
}

/// A secret that the host adds to the tool's requests. The tool never sees its value.
///
/// ```
/// toolcell_sdk::Secret::new("GITHUB_TOKEN", "https://api.github.com/**").header("Authorization").prefix("Bearer ");
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Secret {
    name: &'static str,
    to: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    header: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    query: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prefix: Option<&'static str>,
    optional: bool,
}

impl Secret {
    /// The secret that people call `name`, for the URLs that match `to`.
    pub const fn new(name: &'static str, to: &'static str) -> Self {
        Self { name, to, header: None, query: None, prefix: None, optional: false }
    }

    /// The header in which the API expects it.
    pub const fn header(self, name: &'static str) -> Self {
        Self { header: Some(name), ..self }
    }

    /// The query parameter in which the API expects it.
    pub const fn query(self, name: &'static str) -> Self {
        Self { query: Some(name), ..self }
    }

    /// What goes before the value, such as `"Bearer "`.
    pub const fn prefix(self, text: &'static str) -> Self {
        Self { prefix: Some(text), ..self }
    }

    /// Requests go out without it when the operator has bound none.
    pub const fn optional(self) -> Self {
        Self { optional: true, ..self }
    }
}

/// Schemas are functions, so that a call never builds one.
#[doc(hidden)]
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub effect: &'static str,
    pub input_schema: fn() -> Value,
    pub output_schema: fn() -> Option<Value>,
    pub call: fn(&str) -> Result<Vec<Part>>,
}

impl Tool {
    fn describe(&self) -> Value {
        let mut tool = json!({"name": self.name, "description": self.description, "effect": self.effect});
        tool["input_schema"] = (self.input_schema)();
        if let Some(schema) = (self.output_schema)() {
            tool["output_schema"] = schema;
        }
        tool
    }
}

#[doc(hidden)]
pub struct About {
    pub name: &'static str,
    pub version: &'static str,
    pub description: &'static str,
    pub read: &'static [&'static str],
    pub write: &'static [&'static str],
    pub http: &'static [&'static str],
    pub env: &'static [&'static str],
    pub secrets: &'static [Secret],
    pub memories: &'static [&'static str],
    pub sql: &'static [&'static str],
}

#[doc(hidden)]
impl About {
    pub const NOTHING: Self = Self {
        name: "",
        version: "",
        description: "",
        read: &[],
        write: &[],
        http: &[],
        env: &[],
        secrets: &[],
        memories: &[],
        sql: &[],
    };
}

#[doc(hidden)]
pub fn arguments<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|error| Failure::new(format!("the arguments are not valid: {error}")).kind("invalid_arguments"))
}

/// Runs in the compiler, which reports the panic.
pub const fn assert_distinct(mut tools: &[Tool]) {
    while let [first, rest @ ..] = tools {
        let mut index = 0;
        while index < rest.len() {
            let same = first.name.eq_ignore_ascii_case(rest[index].name);
            assert!(!same, "two tools have the same name; rename one with `#[tool(name = \"…\")]`");
            index += 1;
        }
        tools = rest;
    }
}
