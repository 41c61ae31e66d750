//! What differs between the reviewed version of a tool and another.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use similar::TextDiff;
use toolcell_core::Effect;
use toolcell_core::lock::{DeclaredTool, Pinned};
use toolcell_core::manifest::{Capabilities, SecretNeed};
use toolcell_core::text::{harmless, one_line};

use super::review::{WHATEVER, effect_in_words, publisher};
use crate::commands::tools::requests;
use crate::output::{BOLD, DIM, GREEN, RED};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Publisher,
    Capability,
    Effect,
    Tool,
    Schema,
    Description,
    Code,
}

#[derive(Serialize)]
pub struct Change {
    pub kind: Kind,
    pub summary: String,
    /// A plain `--yes` does not accept it.
    pub wider: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    diff: String,
}

#[derive(Default, Serialize)]
pub struct Changes(pub Vec<Change>);

impl Changes {
    pub fn between(old: &Pinned, new: &Pinned) -> Self {
        let (mut changes, before, after) = (Self::default(), &old.declaration, &new.declaration);
        if old.digest != new.digest || old.component != new.component {
            changes.note(Kind::Code, false, format!("it replaces sha256:{} of {}", old.digest, old.source));
        }
        let name =
            |it: &Pinned| [&it.declaration.name, &it.declaration.version].map(|it| it.clone().unwrap_or_default());
        changes.text(Kind::Description, "its name or version", &name(old).join(" "), &name(new).join(" "));
        let [was, is] = [before, after].map(|it| it.description.as_deref().unwrap_or_default());
        changes.text(Kind::Description, "its description", was, is);
        for name in before.tools.keys().filter(|name| !after.tools.contains_key(*name)) {
            changes.note(Kind::Tool, false, format!("`{name}` is gone"));
        }
        after.tools.iter().for_each(|(name, tool)| changes.tool(name, before.tools.get(name), tool));
        changes.capabilities(before.capabilities.as_ref(), after.capabilities.as_ref());
        changes.publisher(old, new);
        // What matters most comes last, next to the question.
        changes.0.sort_by_key(|change| change.wider);
        changes
    }

    fn tool(&mut self, name: &str, old: Option<&DeclaredTool>, new: &DeclaredTool) {
        let effect = effect_in_words(new.effect);
        match old.map(|old| old.effect) {
            // No `deny` or `confirm` can have been written with it in mind.
            None => self.note(Kind::Tool, new.effect != Effect::Read, format!("`{name}` is new ({effect})")),
            Some(was) if was == new.effect => {}
            // From `destructive` to `write`, it loses its question.
            Some(was) => {
                let is_wider = was == Effect::Read || new.effect == Effect::Write;
                self.note(Kind::Effect, is_wider, format!("the effect of `{name}` was {was}, and is now {effect}"));
            }
        }
        let pretty = |json: &str| json.parse().map_or_else(|_| json.into(), |schema: Value| format!("{schema:#}"));
        let texts = |it: &DeclaredTool| {
            [it.description.clone(), pretty(&it.input_schema), pretty(it.output_schema.as_deref().unwrap_or_default())]
        };
        let parts =
            [(Kind::Description, "description"), (Kind::Schema, "input schema"), (Kind::Schema, "output schema")];
        for (((kind, part), was), is) in parts.into_iter().zip(old.map(texts).unwrap_or_default()).zip(texts(new)) {
            self.text(kind, &format!("the {part} of `{name}`"), &was, &is);
        }
    }

    fn capabilities(&mut self, old: Option<&Capabilities>, new: Option<&Capabilities>) {
        let only_in = |one: Option<&Capabilities>, other: Option<&Capabilities>| match (one, other) {
            (None, None) => vec![],
            (None, Some(_)) => vec![WHATEVER.into()],
            (Some(one), None) => requests(one),
            (Some(one), Some(other)) => requests(&beyond(one, other)),
        };
        only_in(old, new)
            .iter()
            .for_each(|it| self.note(Kind::Capability, false, format!("it no longer asks for: {it}")));
        only_in(new, old)
            .iter()
            .for_each(|it| self.note(Kind::Capability, old.is_some(), format!("it now asks for: {it}")));
    }

    fn publisher(&mut self, old: &Pinned, new: &Pinned) {
        let [was, is] = [old, new].map(|pinned| pinned.publisher.as_ref());
        let is_moved = !old.source.shares_repository(&new.source);
        if was.map(|it| &it.signer) != is.map(|it| &it.signer) {
            let summary = format!("its publisher was {}; it is now {}", publisher(was), publisher(is));
            self.note(Kind::Publisher, was.is_some() || is_moved, summary);
        } else if is_moved {
            // Without a signature, the repository is all that stands for a publisher.
            self.note(Kind::Publisher, is.is_none(), format!("it comes from another repository than {}", old.source));
        }
    }

    fn note(&mut self, kind: Kind, wider: bool, summary: String) {
        self.0.push(Change { kind, summary, wider, diff: String::new() });
    }

    fn text(&mut self, kind: Kind, what: &str, old: &str, new: &str) {
        if old != new {
            let [old, new] = [old, new].map(harmless);
            let diff = TextDiff::configure().timeout(Duration::from_millis(100)).diff_lines(&*old, &*new);
            let diff = diff.unified_diff().missing_newline_hint(false).to_string();
            self.0.push(Change { kind, summary: format!("{what} has changed"), wider: false, diff });
        }
    }

    pub fn describe(&self) -> String {
        let mut text = format!("\n{BOLD}What changes{BOLD:#}\n");
        for Change { kind, summary, wider, diff } in &self.0 {
            let label = if *kind == Kind::Publisher { "ANOTHER PUBLISHER" } else { "WIDER" };
            let label = if *wider { format!("{BOLD}{RED}{label}{RED:#} ") } else { String::new() };
            let _ = writeln!(text, "  {label}{}", one_line(summary));
            for line in diff.lines().filter(|line| !line.starts_with('@')) {
                let style = [('+', GREEN), ('-', RED)].into_iter().find(|(sign, _)| line.starts_with(*sign));
                let style = style.map_or(DIM, |(_, style)| style);
                let _ = writeln!(text, "  {DIM}│{DIM:#} {style}{line}{style:#}");
            }
        }
        text
    }
}

/// The lists in serialised capabilities that hold plain names, such as `env`.
pub fn named_lists(capabilities: &Value) -> impl Iterator<Item = (&str, Vec<&str>)> {
    let lists = capabilities.as_object().into_iter().flatten();
    let named = lists.filter(|(key, _)| !["read", "write", "http", "secrets"].contains(&key.as_str()));
    named.map(|(key, list)| (key.as_str(), list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()))
}

/// What `new` asks for that `old` does not. In doubt, it counts as new.
pub fn beyond(new: &Capabilities, old: &Capabilities) -> Capabilities {
    let holds = |outer: &String, inner: &String| {
        let is_root = outer == "." || outer == "/";
        let is_below = Path::new(inner).starts_with(outer) && !outer.is_empty() && !inner.contains("..");
        outer == inner || is_root || is_below
    };
    let has_secret = |own: &SecretNeed, need: &SecretNeed| {
        (own.name == "*" || (&own.name, &own.header, &own.query) == (&need.name, &need.header, &need.query))
            && own.to.covers(&need.to)
    };
    let (mut rest, before) = (json!(new), json!(old));
    for (key, known) in named_lists(&before) {
        let Some(names) = rest.get_mut(key).and_then(Value::as_array_mut) else { continue };
        names.retain(|name| !known.iter().any(|known| *known == "*" || name == known));
    }
    let mut rest: Capabilities = serde_json::from_value(rest).unwrap_or_else(|_| new.clone());
    rest.read.retain(|path| !old.read.iter().chain(&old.write).any(|outer| holds(outer, path)));
    rest.write.retain(|path| !old.write.iter().any(|outer| holds(outer, path)));
    rest.http.retain(|rule| !old.http.iter().any(|outer| outer == rule || outer.covers(rule)));
    rest.secrets.retain(|need| !old.secrets.iter().any(|own| own == need || has_secret(own, need)));
    rest
}

#[cfg(test)]
mod tests {
    use toolcell_core::Digest;
    use toolcell_core::lock::Declaration;

    use super::*;

    fn pinned(capabilities: Value, effects: &[&str]) -> Pinned {
        let tool = |(n, effect)| json!({"name": format!("t{n}"), "effect": effect, "input_schema": {}});
        let tools: Vec<_> = effects.iter().enumerate().map(tool).collect();
        let manifest = json!({"tools": tools, "capabilities": capabilities.as_object().cloned().unwrap_or_default()});
        let declaration = Declaration::of(&serde_json::from_value(manifest).unwrap(), capabilities.is_null());
        let (digest, source) = (Digest::default(), "a.io/x".parse().unwrap());
        Pinned { source, digest, component: digest, publisher: None, listing: None, declaration }
    }

    fn is_wider(old: &Pinned, new: &Pinned) -> bool {
        Changes::between(old, new).0.iter().any(|change| change.wider)
    }

    #[test]
    fn each_widening_counts_and_its_reverse_does_not() {
        let secret = |to: &str| json!({"secrets": [{"name": "T", "to": to}]});
        for (narrow, wide) in [
            (json!({"read": ["a/b"]}), json!({"read": ["a"]})),
            (json!({"read": ["a"]}), json!({"write": ["a"]})),
            (json!({"read": ["a"]}), json!({"read": ["a", "ab"]})),
            (json!({"read": ["a"]}), json!({"read": ["a", "a/.."]})),
            (json!({"http": ["GET https://a.example/x"]}), json!({"http": ["GET,POST https://a.example/x"]})),
            (json!({"env": ["A"]}), json!({"env": ["*"]})),
            (json!({}), json!({"memories": ["notes"]})),
            (secret("https://a.example/x"), secret("https://a.example/**")),
            (json!({"read": ["."]}), Value::Null),
        ] {
            let (old, new) = (pinned(narrow, &["read"]), pinned(wide.clone(), &["read"]));
            assert!(is_wider(&old, &new) && !is_wider(&new, &old) && !is_wider(&new, &new), "{wide}");
        }
        for (narrow, wide) in [("read", "write"), ("read", "destructive"), ("destructive", "write")] {
            let (old, new) = (pinned(json!({}), &[narrow]), pinned(json!({}), &[wide]));
            assert!(is_wider(&old, &new) && !is_wider(&new, &old), "{narrow} to {wide}");
        }
        let one = pinned(json!({}), &["write"]);
        assert!(
            is_wider(&one, &pinned(json!({}), &["write"; 2]))
                && !is_wider(&one, &pinned(json!({}), &["write", "read"]))
        );
    }
}
