//! Sections whose `source` is an MCP server, which runs outside any cell.

use std::path::Path;

use url::{Host, Url};

use super::{Section, Source};
use crate::http_rule::{HttpRule, Target};
use crate::policy::NameGlob;
use crate::text::clip;
use crate::{Effect, Error, Result};

/// All that can be enforced from outside a server.
const KEYS: [&str; 10] = [
    "source",
    "effect",
    "read_tools",
    "secrets",
    "private_hosts",
    "timeout",
    "output",
    "retries",
    "rate_limit",
    "cache",
];
const LAUNCHERS: [&str; 9] = ["npx", "bunx", "uvx", "uv", "pipx", "node", "python", "python3", "docker"];

/// Reads a source that names a server, or fails for one that names a command. `None` for any other.
pub(super) fn source(text: &str) -> Option<Result<Source, String>> {
    let starts = |prefix: &str| text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    let is_wasm = Path::new(text).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wasm"));
    let is_command = ["stdio:", "command:", "cmd:", "exec:"].into_iter().any(starts)
        || (!is_wasm && text.split_once(' ').is_some_and(|(program, _)| LAUNCHERS.contains(&program)));
    let address = match text {
        _ if starts("mcp:") => text[4..].trim(),
        _ if is_command || (!is_wasm && (starts("http://") || starts("https://"))) => text,
        _ => return None,
    };
    // The text may hold a token, so it is not repeated.
    Some(match Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https")) {
        None if !is_command && address.contains("://") => {
            Err("the server's URL must be a valid `https://…` one".into())
        }
        None => Err(NO_COMMANDS.into()),
        Some(url) if !url.username().is_empty() || url.password().is_some() => {
            Err("the URL has a user name or password in it; credentials belong in `secrets`".into())
        }
        Some(mut url) => {
            url.set_fragment(None);
            Ok(Source::Remote(url))
        }
    })
}

/// Why a server cannot be started by a command.
pub(super) const NO_COMMANDS: &str = "toolcell starts no MCP server over stdio, since tool code runs on this machine \
    only in a cell; run the server yourself, and write `source = \"mcp:https://…\"`";

impl Source {
    /// Whether its tools run on a server, outside any cell.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_))
    }
}

impl Section {
    /// Refuses the keys that only a cell can be held to, and grants the server's own address.
    /// `written` gives the keys that the file has for the section.
    pub(super) fn resolve_remote(&mut self, name: &str, written: impl FnOnce() -> Vec<String>) -> Result<()> {
        let Source::Remote(url) = &self.source else {
            return match self.read_tools.is_empty() {
                true => Ok(()),
                false => Err(Error::config("`read_tools` is for remote servers")
                    .hint("a component declares its tools' effects; `effect = \"read\"` lowers them all")),
            };
        };
        if let Some(key) = written().iter().map(String::as_str).find(|key| !KEYS.contains(key)) {
            let hint = match key {
                "read" => "remove it; tools that only read are marked with `read_tools`".into(),
                "approve" => format!("approve its tools by name in [policy], as in `approve = [\"{name}_*\"]`"),
                _ => format!("remove it; such a section takes {}", KEYS.join(", ")),
            };
            return Err(Error::config(format!("`{key}` cannot be enforced on a remote server")).hint(hint));
        }
        if let Some(glob) = self.read_tools.iter().find(|glob| glob.section().is_none_or(|section| section != name)) {
            return Err(Error::config(format!("`{}` in `read_tools` is no tool of this section", glob.as_str()))
                .hint(format!("name tools as `toolcell tools` does, starting with `{name}_`")));
        }
        if let Some(secret) = self.secrets.iter().find(|secret| !secret.to.matches(url)) {
            return Err(Error::config(format!(
                "`{}` does not match the server, so the secret is never sent",
                secret.to
            ))
            .hint(format!("write `to = \"{}/**\"`", url.origin().ascii_serialization())));
        }
        let is_named = !matches!(url.host(), Some(Host::Domain(host)) if host.contains('*'));
        let rules =
            ["POST", "DELETE"].map(|method| HttpRule::narrowest(method, &Target::new(url)).filter(|_| is_named));
        self.http = rules.into_iter().collect::<Option<_>>().ok_or_else(|| {
            Error::config(format!("`{}` is not the address of one server", clip(url.as_str(), 200))).hint("correct it")
        })?;
        Ok(())
    }

    /// The effect of a remote tool that goes by `names`, and that its server labels so.
    ///
    /// Only the operator makes a tool `read`. A server's word that it writes takes it out of a mark for
    /// many tools, but not out of one that names it.
    pub fn remote_effect(&self, names: &[&str], label: Option<Effect>) -> Effect {
        let names_it = |glob: &NameGlob| names.iter().any(|name| glob.as_str().eq_ignore_ascii_case(name));
        let matches = |glob: &NameGlob| names.iter().any(|name| glob.matches(name));
        match label {
            _ if self.read_tools.iter().any(names_it) => Effect::Read,
            Some(effect) if effect != Effect::Read => effect,
            _ if self.effect.is_some() || self.read_tools.iter().any(matches) => Effect::Read,
            _ => Effect::Write,
        }
    }
}
