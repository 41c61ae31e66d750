//! From a model's name to the model.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use toolcell_core::config::provider::ProviderConfig;
use toolcell_core::{Env, Error, Result};

use crate::{Api, Client, Model, ModelInfo};

/// The predefined and the configured providers. Making one is free, and nothing here uses the network.
///
/// A name is `provider/model`, or a bare `claude-…` or `gpt-…`. Errors have the code `config`.
#[derive(Clone, Debug, Default)]
pub struct Providers {
    config: BTreeMap<String, ProviderConfig>,
    env: Env,
}

/// Whether a provider can be used.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProviderStatus {
    pub name: String,
    pub api: Api,
    /// Missing while it is not set, as for `databricks`.
    pub base_url: Option<String>,
    /// The variable that its key comes from, if it takes one.
    pub key_env: Option<String>,
    pub key_set: bool,
    /// Why a call would fail before it is sent, with the fix.
    pub problem: Option<Error>,
}

impl Providers {
    /// Keys and base URLs are looked up in `env` alone.
    pub fn new(config: &BTreeMap<String, ProviderConfig>, env: &Env) -> Self {
        Self { config: config.clone(), env: env.clone() }
    }

    /// A client for `model`, or else for [`Self::default_model`], with `fallback` after it.
    /// It fails if the first model's key is missing; a fallback's is missed only when it is needed.
    pub fn client(&self, model: Option<&str>, fallback: &[String]) -> Result<Client> {
        let first = self.model(&model.map_or_else(|| self.default_model(), |name| Ok(name.into()))?)?;
        fallback.iter().try_fold(Client::new(first), |client, name| Ok(client.fallback(self.model(name)?)))
    }

    /// One model. Its key need not be set, so it can always [`Model::render`].
    pub fn model(&self, name: &str) -> Result<Arc<dyn Model>> {
        Err(self.no_adapter(name))
    }

    /// A model's full name, limits and price.
    pub fn info(&self, name: &str) -> Result<ModelInfo> {
        Err(self.no_adapter(name))
    }

    /// The `provider/model` to use when none is configured: it follows from the first usual key that is set.
    pub fn default_model(&self) -> Result<String> {
        Err(self.no_adapter("the default model"))
    }

    /// Of one provider, such as [`ModelInfo::provider`] names.
    pub fn status(&self, provider: &str) -> Result<ProviderStatus> {
        Err(self.no_adapter(provider))
    }

    /// Of every provider, by name.
    pub fn statuses(&self) -> Vec<ProviderStatus> {
        self.config.keys().filter_map(|name| self.status(name).ok()).collect()
    }

    /// Every model that the catalogue or the config lists, by name.
    pub fn catalogue(&self) -> Vec<ModelInfo> {
        Vec::new()
    }

    fn no_adapter(&self, name: &str) -> Error {
        let _ = &self.env;
        Error::config(format!("no adapter for `{name}` is built in yet"))
    }
}
