//! A bundle holds no secret: each becomes a reference to a variable, which the target fills.

use std::collections::{BTreeMap, BTreeSet};

use toml_edit::visit_mut::{VisitMut, visit_table_like_kv_mut};
use toml_edit::{DocumentMut, InlineTable, Item, KeyMut, value};
use toolcell_core::config::SecretSource;
use toolcell_core::config::provider::{HeaderSource, Predefined};
use toolcell_core::config::server::TOKEN_VARIABLE;
use toolcell_core::config::store::StoreConfig;
use toolcell_gate::Project;

/// The keys whose value can be a secret's source, or a URL with a password.
const KEYS: [&str; 8] = ["api_key", "from", "password", "token", "url", "postgres", "databricks", "redis"];

#[derive(Default)]
struct References {
    /// The keys above the one being visited.
    path: Vec<String>,
    names: BTreeSet<String>,
    /// The text that each new variable stands for.
    meanings: BTreeMap<String, String>,
}

/// Rewrites `config` to read every secret from a variable, and returns the variables that the server needs.
pub fn refer(project: &Project, config: &mut DocumentMut) -> BTreeSet<String> {
    let mut references = References::default();
    references.visit_document_mut(config);
    let (mut names, read) = (references.names, &project.config);
    // Every bundle has its project at one path, which is all that tells projects on SQLite apart in Redis.
    if read.store.redis.is_some() && read.store.redis_prefix.is_none() && !project.shares_its_store() {
        config["store"]["redis_prefix"] = value(toolcell_store::redis::usual_prefix(project.id()));
    }
    let is_set = |name: &&str| project.env().get(name).is_some();

    let models: Vec<_> = read.all_agents().flat_map(|(_, agent)| agent.models()).collect();
    let is_used = |provider: &str| {
        let mut named = models.iter().copied().chain(read.memory.provider_model());
        named.any(|model| model.split_once('/').is_some_and(|(own, _)| own == provider))
    };
    for Predefined { name, keys, base_url, base_url_variables, .. } in Predefined::ALL {
        // A model with no provider in its name, or no model at all, goes to one whose key is set.
        let may_be_chosen = read.agent.model.as_ref().is_none_or(|model| !model.contains('/'));
        let has_own_key = read.providers.get(*name).is_some_and(|provider| provider.key_env.is_some());
        // A local server needs no key.
        let usual = keys.first().copied().filter(|_| !base_url.is_some_and(|url| url.starts_with("http:")));
        if is_used(name) || may_be_chosen && keys.iter().any(is_set) {
            names.extend(keys.iter().copied().find(is_set).or(usual).filter(|_| !has_own_key).map(Into::into));
            names.extend(base_url_variables.iter().copied().filter(is_set).map(Into::into));
        }
    }
    for provider in read.providers.values() {
        names.extend(provider.key_env.iter().map(|variable| variable.0.clone()));
        names.extend(provider.headers.values().filter_map(|source| match source {
            HeaderSource::Env { env } => Some(env.0.clone()),
            HeaderSource::Text(_) => None,
        }));
    }
    names.extend((read.store.url.is_none() && project.shares_its_store()).then(|| StoreConfig::VARIABLE.into()));
    names.extend((!read.server.is_for_a_team()).then(|| TOKEN_VARIABLE.into()));
    // The names are written into scripts and manifests as they are.
    names.retain(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
    names
}

impl References {
    /// A variable for a secret that has had none. Two secrets never share one, or each would go where the other may.
    fn name(&mut self, after: &str, text: &str) -> String {
        let stem = format!("SECRET_{}", after.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        let (mut name, mut number) = (stem.clone(), 1);
        while self.meanings.entry(name.clone()).or_insert_with(|| text.into()).as_str() != text {
            number += 1;
            name = format!("{stem}_{number}");
        }
        self.names.insert(name.clone());
        name
    }

    fn replacement(&mut self, key: &str, text: &str) -> Option<Item> {
        let (place, parent) = (self.path.join("_"), self.path.iter().rev().nth(1).map(String::as_str));
        if parent == Some("headers") {
            let is_secret =
                ["auth", "key", "token", "secret", "cookie"].iter().any(|word| key.to_lowercase().contains(word));
            return is_secret.then(|| value(InlineTable::from_iter([("env", self.name(&place, text))])));
        }
        if !KEYS.contains(&key) || parent == Some("env") {
            return None;
        }
        let name = match SecretSource::try_from(text.to_owned()) {
            Ok(SecretSource::Env(name)) => {
                self.names.insert(name);
                return None;
            }
            Ok(SecretSource::Stored(name)) => self.name(&name, text),
            Ok(SecretSource::File(path)) => self.name(&path.to_string_lossy(), text),
            Err(_) if has_password(text) => self.name(&place, text),
            _ => return None,
        };
        Some(value(format!("env:{name}")))
    }
}

fn has_password(url: &str) -> bool {
    let login = url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    login.is_some_and(|(login, _)| login.contains(':')) || url.contains("password=")
}

impl VisitMut for References {
    fn visit_table_like_kv_mut(&mut self, key: KeyMut<'_>, item: &mut Item) {
        self.path.push(key.get().into());
        match item.as_str().and_then(|text| self.replacement(key.get(), text)) {
            Some(replacement) => *item = replacement,
            None => visit_table_like_kv_mut(self, key, item),
        }
        self.path.pop();
    }
}
