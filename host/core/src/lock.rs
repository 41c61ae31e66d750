//! `toolcell.lock`: exactly what was reviewed for each section that comes from elsewhere.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::config::report::line_of;
use crate::manifest::{Capabilities, Function, Manifest};
use crate::oci::{Reference, prefixed};
use crate::text::{clip, harmless, one_line};
use crate::{Digest, Effect, Error, Result};

const VERSION: i64 = 1;
const HEADER: &str = "# Written by toolcell. Commit it, and change it with `toolcell add`, `update` and `remove`.\n";

/// A whole `toolcell.lock`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lock {
    /// By section.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<String, Arc<Pinned>>,
    /// The definitions of remote MCP servers, by section.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub remotes: BTreeMap<String, toml::Table>,
}

/// An artifact as it was reviewed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pinned {
    /// What the config names.
    pub source: Reference,
    /// Of the manifest or image index that `source` named. Signatures are over this.
    #[serde(with = "prefixed")]
    pub digest: Digest,
    /// Of the wasm file.
    #[serde(with = "prefixed")]
    pub component: Digest,
    /// `None` when it is unverified.
    pub publisher: Option<Signed>,
    /// Set if it came from a marketplace.
    pub listing: Option<Listed>,
    /// What it offers and asks for.
    pub declaration: Declaration,
}

/// Whose signature was checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signed {
    /// What the config calls the publisher.
    pub name: String,
    /// The key's fingerprint, or the identity and its issuer.
    pub signer: String,
    /// Only a ceiling names the publisher, so other machines may not know it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_ceiling: bool,
}

/// Where in a marketplace a tool was found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listed {
    /// What the config calls the marketplace.
    pub marketplace: String,
    /// What that calls the tool.
    pub name: String,
    /// No machine takes an index older than this one.
    pub serial: i64,
}

/// A [`Manifest`] in a form that TOML can hold, and that is equal whenever its meaning is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Declaration {
    /// The component's own name.
    pub name: Option<String>,
    /// Its author's version.
    pub version: Option<String>,
    /// What it is for.
    pub description: Option<String>,
    /// `None` for a plain component, which declares nothing and so takes whatever it is granted.
    pub capabilities: Option<Capabilities>,
    /// By function.
    pub tools: BTreeMap<String, DeclaredTool>,
}

/// One tool of a [`Declaration`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeclaredTool {
    /// The most that it does.
    pub effect: Effect,
    /// What models are told about it.
    pub description: String,
    /// JSON with its keys in order, since TOML has no null.
    pub input_schema: String,
    /// In the same form, for its structured result.
    pub output_schema: Option<String>,
}

impl Declaration {
    /// What `manifest` declares.
    pub fn of(manifest: &Manifest, is_plain: bool) -> Self {
        let json = |schema: &Value| {
            let mut schema = schema.clone();
            schema.sort_all_objects();
            schema.to_string()
        };
        let tool = |Function { name, description, input_schema, output_schema, effect }: &Function| {
            let (input_schema, output_schema) = (json(input_schema), output_schema.as_ref().map(json));
            (
                name.clone(),
                DeclaredTool { effect: *effect, description: description.clone(), input_schema, output_schema },
            )
        };
        Self {
            name: manifest.name.clone(),
            version: manifest.version.clone(),
            description: manifest.description.clone(),
            capabilities: (!is_plain).then(|| manifest.capabilities.clone()),
            tools: manifest.tools.iter().map(tool).collect(),
        }
    }
}

impl Lock {
    /// What a project's lock is called.
    pub const FILE_NAME: &str = "toolcell.lock";
    /// Room for several of the largest manifests.
    pub const MAX_BYTES: u64 = 32 << 20;

    /// Reads a lock. `file` is what messages call it.
    pub fn parse(text: &str, file: &str) -> Result<Self> {
        // A checkout on Windows turns the line feeds in descriptions too. A real carriage return is an escape.
        let text = crate::file::plain_toml(text);
        let damaged = |error: toml::de::Error| {
            let line = error.span().map_or_else(String::new, |span| format!(":{}", line_of(&text, span.start)));
            let cause = match text.contains("\n<<<<<<<") {
                true => "it has the markers of a merge conflict".into(),
                false => clip(error.message().trim(), 300),
            };
            Error::config(format!("{file}{line}: {cause}")).hint(
                "restore it from version control, or delete it and run `toolcell update` to review the tools again",
            )
        };
        let mut table: toml::Table = toml::from_str(&text).map_err(damaged)?;
        match table.remove("version").and_then(|version| version.as_integer()) {
            Some(VERSION) => table.try_into().map_err(damaged),
            Some(newer @ 2..) => {
                Err(Error::config(format!("{file} is of version {newer}, which this toolcell cannot read"))
                    .hint("upgrade toolcell"))
            }
            _ if table.is_empty() => Ok(Self::default()),
            _ => Err(damaged(serde::de::Error::custom("it has no `version = 1`"))),
        }
    }

    /// The same text for the same contents, so that a diff shows only what changed.
    pub fn to_text(&self) -> Result<String> {
        let body = toml::to_string(self).map_err(|cause| Error::storage("encode the lock", cause))?;
        let text = format!("{HEADER}version = {VERSION}\n\n{}", spelt_out(body));
        if text.len() as u64 > Self::MAX_BYTES {
            return Err(Error::config("toolcell.lock would be larger than 32 MiB").hint("remove a tool"));
        }
        Ok(text)
    }

    /// What is pinned for a remote server's section.
    pub fn remote<T: DeserializeOwned>(&self, section: &str) -> Result<Option<T>> {
        self.remotes.get(section).map(|table| table.clone().try_into()).transpose().map_err(|error: toml::de::Error| {
            Error::config(format!("[remotes.{section}] in toolcell.lock is damaged: {}", clip(error.message(), 300)))
                .hint("restore it from version control, or delete that table")
        })
    }

    /// Pins a remote server's section.
    pub fn set_remote(&mut self, section: &str, pinned: &impl Serialize) -> Result<()> {
        let table = toml::Table::try_from(pinned).map_err(|cause| Error::storage("encode the lock", cause))?;
        self.remotes.insert(section.into(), table);
        Ok(())
    }
}

/// Escapes the characters that would hide or reorder a publisher's text for whoever reads the lock's diff.
fn spelt_out(toml: String) -> String {
    fn find(value: &Spanned<DeValue>, found: &mut Vec<(Range<usize>, String)>) {
        match value.get_ref() {
            DeValue::String(text) if harmless(text) != **text => {
                let spelt = |c: char| match c {
                    '"' | '\\' => format!("\\{c}"),
                    _ if one_line(c.encode_utf8(&mut [0; 4])).starts_with(c) => c.into(),
                    _ => format!("\\U{:08x}", u32::from(c)),
                };
                found.push((value.span(), text.chars().map(spelt).collect()));
            }
            DeValue::Array(items) => items.iter().for_each(|item| find(item, found)),
            DeValue::Table(table) => table.values().for_each(|value| find(value, found)),
            _ => {}
        }
    }
    let (mut found, mut safe, mut done) = (vec![], String::new(), 0);
    DeTable::parse(&toml).iter().flat_map(|table| table.get_ref().values()).for_each(|value| find(value, &mut found));
    found.sort_by_key(|(span, _)| span.start);
    for (span, text) in found {
        safe.extend([&toml[done..span.start], "\"", &text, "\""]);
        done = span.end;
    }
    safe + &toml[done..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_text_of_a_publisher_survives_the_lock_however_it_is_checked_out() {
        let pieces = ["\"\"\"", "'''", "\\", "\n", "\r\n", "\r", "\x1b", "\0", "[tools.x]", "\u{202e}", "é", " "];
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..200 {
            let text: String = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let tool = json!({"name": "a", "description": text, "input_schema": {"type": "object", "default": null}});
            let manifest = json!({"description": text, "tools": [tool], "capabilities": {"read": [text]}});
            let pinned = Pinned {
                source: "oci://registry/x:1".parse().unwrap(),
                digest: Digest::of("a"),
                component: Digest::of("b"),
                publisher: None,
                listing: None,
                declaration: Declaration::of(&Manifest::parse(&manifest.to_string()).unwrap(), false),
            };
            let lock = Lock { tools: [("x".into(), pinned.into())].into(), ..Lock::default() };
            let written = lock.to_text().unwrap();
            assert_eq!(harmless(&written), written);
            let read = Lock::parse(&format!("\u{feff}{}", written.replace('\n', "\r\n")), "lock").unwrap();
            assert_eq!((&read.tools, read.to_text().unwrap()), (&lock.tools, written));
        }
    }

    #[test]
    fn what_cannot_be_read_says_why() {
        for (text, cause) in [
            ("version = 2\n[later]", "version 2"),
            ("[tools]", "no `version"),
            ("version = 1\n<<<<<<< HEAD", "merge conflict"),
            ("version = 1\nodd = 1", "odd"),
        ] {
            assert!(Lock::parse(text, "lock").unwrap_err().message.contains(cause), "{text}");
        }
    }
}
