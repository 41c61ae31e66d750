//! `toolcell.toml`.

mod a2a;
pub mod agent;
pub mod data;
pub mod engine;
pub mod memory;
mod narrow;
pub mod provider;
mod publisher;
mod remote;
pub mod report;
mod secret;
mod section;
pub mod server;
pub mod store;
mod units;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;
use toml::de::DeTable;

pub use a2a::A2a;
pub use publisher::{Location, Marketplace, Material, Oci, Publisher, RequiredPublishers, Signer};
pub use secret::{Placement, SecretBinding, SecretSource};
pub use section::{Approval, PathGlob, Section, Source};
pub use units::{Rate, Size, Span};

use crate::policy::Policy;
use crate::{Error, Result};

/// Each glob becomes a regular expression, which cannot be of any size.
pub(crate) const MAX_GLOB: usize = 1024;

/// A whole `toolcell.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Which tools may be called, and which need a yes.
    pub policy: Policy,
    /// The sections, by name.
    pub tools: BTreeMap<String, Section>,
    /// Databases, by name.
    pub connections: BTreeMap<String, data::Connection>,
    /// How long old data is kept.
    pub retention: Retention,
    /// `[store]`
    pub store: store::StoreConfig,
    /// `[engine]`
    pub engine: engine::EngineConfig,
    /// The settings of `toolcell serve`.
    pub server: server::ServerConfig,
    /// The default agent.
    pub agent: agent::AgentConfig,
    /// Named agents.
    pub agents: BTreeMap<String, agent::AgentConfig>,
    /// How memories are kept and found.
    pub memory: memory::MemoryConfig,
    /// Model providers, by name.
    pub providers: BTreeMap<String, provider::ProviderConfig>,
    /// Whose signatures are accepted, by name.
    pub publishers: BTreeMap<String, Publisher>,
    /// Where tools are searched for, by name.
    pub marketplaces: BTreeMap<String, Marketplace>,
    /// The `toolcell.lock` beside it; see [`Config::set_lock`].
    #[serde(skip)]
    pub lock: std::sync::Arc<crate::lock::Lock>,
    /// The file as written, for pointing at a line.
    #[serde(skip)]
    pub(crate) text: String,
    #[serde(skip)]
    pub(crate) file: String,
}

/// How long `gc` keeps what calls leave behind. The audit chain and keys stay for good.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Retention {
    /// For the old contents of changed files.
    pub undo: Span,
    /// For results, arguments and runs.
    pub results: Span,
}

impl Default for Retention {
    fn default() -> Self {
        const DAY: Duration = Duration::from_secs(24 * 3600);
        Self { undo: Span(7 * DAY), results: Span(30 * DAY) }
    }
}

impl Config {
    /// What a project's config is called.
    pub const FILE_NAME: &str = "toolcell.toml";
    /// The largest config.
    pub const MAX_BYTES: u64 = 1 << 20;

    /// Reads a config. `file` is what messages call it.
    pub fn parse(text: &str, file: &str) -> Result<Self> {
        let text = &*crate::file::plain_toml(text);
        let mut config: Self = toml::from_str(text).map_err(|error| report::explain(&error, text, file))?;
        (config.text, config.file) = (text.into(), file.into());
        for (name, section) in config.sections() {
            section.check(name).map_err(|error| config.in_section(name, error))?;
        }
        let document = LazyCell::new(|| DeTable::parse(text).ok());
        let keys_of = |name: &str| {
            let sections = document.as_ref().and_then(|document| document.get_ref().get("tools")?.get_ref().as_table());
            let section = sections.and_then(|sections| sections.get(name)?.get_ref().as_table());
            section.into_iter().flatten().map(|(key, _)| key.get_ref().to_string()).collect()
        };
        let remotes = config.tools.iter_mut().try_for_each(|(name, section)| {
            section.resolve_remote(name, || keys_of(name)).map_err(|error| (name.clone(), error))
        });
        remotes.map_err(|(name, error)| config.in_section(&name, error))?;
        config.check_data()?;
        config.check_agents()?;
        config.check_offered_agents()?;
        config.store.check().map_err(|error| error.at(format_args!("{}: [store]", config.place_of(&["store"]))))?;
        config.engine.check().map_err(|error| error.at(format_args!("{}: [engine]", config.place_of(&["engine"]))))?;
        for (name, provider) in &mut config.providers {
            let line = || text.find(&format!("providers.{name}")).map_or(1, |start| report::line_of(text, start));
            provider.resolve(name).map_err(|error| error.at(format_args!("{file}:{}", line())))?;
        }
        Ok(config)
    }

    /// Each `[tools.NAME]`, by name.
    pub fn sections(&self) -> impl Iterator<Item = (&str, &Section)> {
        self.tools.iter().map(|(name, section)| (name.as_str(), section))
    }

    /// The file's name, as messages give it.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// `file:line` of a key, such as `["tools", "fs", "read"]`, or of the nearest table above it.
    pub fn place_of(&self, keys: &[&str]) -> String {
        self.place(keys, "")
    }

    /// Points an error at a section: at the value or key of it that the message quotes, if there is one.
    pub fn in_section(&self, section: &str, error: Error) -> Error {
        let place = self.place(&["tools", section], &error.message);
        error.at(format_args!("{place}: [tools.{section}]"))
    }

    fn place(&self, keys: &[&str], message: &str) -> String {
        let document = DeTable::parse(&self.text).ok();
        let (mut table, mut start) = (document.as_ref().map(Spanned::get_ref), None);
        for key in keys {
            let Some((name, value)) = table.and_then(|table| table.get_key_value(*key)) else { break };
            (table, start) = (value.get_ref().as_table(), Some(name.span().start));
        }
        let quoted = table.and_then(|table| report::quoted(message).find_map(|word| report::find(table, word)));
        match quoted.or(start).filter(|_| self.file.ends_with(".toml")) {
            Some(start) => format!("{}:{}", self.file, report::line_of(&self.text, start)),
            None => self.file.clone(),
        }
    }
}

#[cfg(test)]
mod tests;
