//! From a model's name to the model.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use toolcell_core::config::provider::{Predefined, ProviderConfig};
use toolcell_core::text::{clip, nearest, one_line};
use toolcell_core::{Code, Env, Error, Result};

use crate::catalogue::{self, Family};
use crate::endpoint::Endpoint;
use crate::remote::Remote;
use crate::{Api, Client, Model, ModelInfo, Price};

/// The predefined and the configured providers. Making one is free, and nothing here uses the network.
///
/// A name is `provider/model`, or a bare `claude-…` or `gpt-…`. Errors have the code `config`, or `denied`
/// for a model beyond a ceiling. No model is made or called without asking the ceilings.
#[derive(Clone, Default)]
pub struct Providers {
    config: BTreeMap<String, ProviderConfig>,
    env: Env,
    /// Kept so that the models of one provider share its connections.
    endpoints: Arc<Mutex<BTreeMap<String, Arc<Endpoint>>>>,
}

/// Whether a provider can be used.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProviderStatus {
    /// What comes before the `/` in a model's name.
    pub name: String,
    /// The protocol that it speaks.
    pub api: Api,
    /// Missing while it is not set, as for `databricks`.
    pub base_url: Option<String>,
    /// The variable that its key comes from, if it takes one.
    pub key_env: Option<String>,
    /// Whether its key is there.
    pub key_set: bool,
    /// Why a call would fail before it is sent, with the fix.
    pub problem: Option<Error>,
}

impl Providers {
    /// Keys and base URLs are looked up in `env` alone, and a proxy there first.
    pub fn new(config: &BTreeMap<String, ProviderConfig>, env: &Env) -> Self {
        Self { config: config.clone(), env: env.clone(), endpoints: Arc::default() }
    }

    /// A client for `model`, or else for [`Self::default_model`], with `fallback` after it.
    /// It fails if the first model's key is missing; a fallback's is missed only when it is needed.
    /// A fallback beyond a ceiling is left out.
    pub fn client(&self, model: Option<&str>, fallback: &[String]) -> Result<Client> {
        let first = self.model(&model.map_or_else(|| self.default_model(), |name| Ok(name.into()))?)?;
        if let Some(problem) = self.endpoint(first.info().provider())?.problem() {
            return Err(problem.clone());
        }
        fallback.iter().try_fold(Client::new(first), |client, name| match self.model(name) {
            Err(error) if error.code == Code::Denied => Ok(client),
            model => Ok(client.fallback(model?)),
        })
    }

    /// One model. Its key need not be set, so it can always [`Model::render`].
    pub fn model(&self, name: &str) -> Result<Arc<dyn Model>> {
        let (endpoint, id) = self.locate(name)?;
        endpoint.permit(id)?;
        Ok(Arc::new(Remote::new(describe(&endpoint, id), endpoint)))
    }

    /// A model's full name, limits and price.
    pub fn info(&self, name: &str) -> Result<ModelInfo> {
        self.locate(name).map(|(endpoint, id)| describe(&endpoint, id))
    }

    /// The `provider/model` to use when none is configured: it follows from the first usual key that is set.
    pub fn default_model(&self) -> Result<String> {
        let mut refusal = None;
        for predefined in Predefined::ALL {
            let endpoint = self.endpoint(predefined.name)?;
            if let Some(id) = predefined.default_model.filter(|_| endpoint.key_variable.is_some()) {
                match endpoint.permit(id) {
                    Ok(()) => return Ok(format!("{}/{id}", predefined.name)),
                    Err(error) => refusal = refusal.or(Some(error)),
                }
            }
        }
        refusal.map_or(Ok(()), Err)?;
        Err(Error::config("no model is configured, and no provider's key is set").hint(
            "set ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY, in the environment or in a `.env` beside \
             `toolcell.toml`, or name a model: `--model ollama/NAME`, or `model` under `[agent]`",
        ))
    }

    /// Of one provider, such as [`ModelInfo::provider`] names.
    pub fn status(&self, provider: &str) -> Result<ProviderStatus> {
        let endpoint = self.endpoint(provider)?;
        Ok(ProviderStatus {
            name: endpoint.name.clone(),
            api: usual_api(&endpoint),
            base_url: endpoint.address(),
            key_env: endpoint.key_name(),
            key_set: endpoint.key_variable.is_some(),
            problem: endpoint.problem().cloned(),
        })
    }

    /// Of every provider, by name.
    pub fn statuses(&self) -> Vec<ProviderStatus> {
        self.names().into_iter().filter_map(|name| self.status(name).ok()).collect()
    }

    /// Every model that the catalogue or the config lists, by name.
    pub fn catalogue(&self) -> Vec<ModelInfo> {
        let mut models = Vec::new();
        for endpoint in self.names().into_iter().filter_map(|name| self.endpoint(name).ok()) {
            let listed = listing(&endpoint).into_iter().flat_map(|name| catalogue::ids(name).map(|id| -> &str { id }));
            let ids: BTreeSet<_> = endpoint.config.models.keys().map(String::as_str).chain(listed).collect();
            models.extend(ids.into_iter().map(|id| describe(&endpoint, id)));
        }
        models
    }

    fn names(&self) -> BTreeSet<&str> {
        self.config.keys().map(String::as_str).chain(Predefined::ALL.iter().map(|predefined| predefined.name)).collect()
    }

    fn locate<'a>(&self, name: &'a str) -> Result<(Arc<Endpoint>, &'a str)> {
        let name = name.trim();
        let bare = || match Family::of(name) {
            _ if name.starts_with("databricks-") => Some(("databricks", name)),
            Some((family, _)) => Some((family.maker(), name)),
            None => name.starts_with("gpt-").then_some(("openai", name)),
        };
        match name.split_once('/').or_else(bare) {
            Some((provider, id)) if !id.is_empty() && !id.contains(char::is_control) => {
                Ok((self.endpoint(provider)?, id))
            }
            _ => Err(Error::config(format!("`{}` is not `provider/model`", one_line(&clip(name, 200))))
                .hint(format!("put a provider in front, as in `ollama/qwen3`; {}", self.choices()))),
        }
    }

    fn choices(&self) -> String {
        format!("the providers are {}", Vec::from_iter(self.names()).join(", "))
    }

    fn endpoint(&self, name: &str) -> Result<Arc<Endpoint>> {
        let mut endpoints = self.endpoints.lock();
        if let Some(endpoint) = endpoints.get(name) {
            return Ok(endpoint.clone());
        }
        if !self.names().contains(name) {
            let hint = match nearest(name, self.names()) {
                Some(guess) => format!("did you mean `{guess}`?"),
                None => format!("add it under `[providers]` with `api` and `base_url`; {}", self.choices()),
            };
            return Err(Error::config(format!("unknown provider `{}`", one_line(&clip(name, 200)))).hint(hint));
        }
        let mut config = self.config.get(name).cloned().unwrap_or_default();
        config.resolve(name)?;
        if let Some(listing) = config.catalogue.as_deref().filter(|listing| catalogue::ids(listing).next().is_none()) {
            return Err(Error::config(format!("[providers.{name}]: the catalogue has no `{}`", one_line(listing)))
                .hint(format!("set `catalogue` to one of {}", catalogue::providers().join(", "))));
        }
        Ok(endpoints.entry(name.into()).or_insert(Arc::new(Endpoint::new(name, config, &self.env))).clone())
    }
}

impl fmt::Debug for Providers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}

/// The provider in the catalogue whose prices apply.
fn listing(endpoint: &Endpoint) -> Option<&str> {
    endpoint.config.catalogue.as_deref().or(usual_listing(endpoint))
}

/// The same, whatever the config says.
fn usual_listing(endpoint: &Endpoint) -> Option<&str> {
    let by_host = match endpoint.host() {
        "api.anthropic.com" => Some("anthropic"),
        "api.deepseek.com" => Some("deepseek"),
        "api.mistral.ai" => Some("mistral"),
        "api.openai.com" => Some("openai"),
        "api.x.ai" => Some("xai"),
        "generativelanguage.googleapis.com" => Some("google"),
        "openrouter.ai" => Some("openrouter"),
        _ => None,
    };
    by_host.or(endpoint.config.predefined.map(|predefined| predefined.name))
}

fn usual_api(endpoint: &Endpoint) -> Api {
    let config = &endpoint.config;
    config.api.or(config.predefined.map(|predefined| predefined.api)).unwrap_or(Api::OpenaiChat)
}

fn describe(endpoint: &Endpoint, id: &str) -> ModelInfo {
    let model = endpoint.config.models.get(id).cloned().unwrap_or_default();
    let api = model.api.or(endpoint.config.api).unwrap_or_else(|| {
        // `OPENAI_BASE_URL` often points at a server that speaks only chat, but reasoning models need Responses.
        let reasons = matches!(Family::of(id), Some((Family::OpenaiReasoning, _))) && !id.contains('/');
        let speaks_responses = (reasons || endpoint.is_at_usual_address()) && !id.contains("-search-");
        Some(usual_api(endpoint))
            .filter(|api| *api != Api::OpenaiResponses || speaks_responses)
            .unwrap_or(Api::OpenaiChat)
    });
    let mut info = ModelInfo::new(format!("{}/{id}", endpoint.name), api);
    catalogue::describe(&mut info, listing(endpoint));
    if endpoint.name == "ollama" && endpoint.is_loopback() && !id.ends_with("cloud") {
        info.price = Some(Price { input: 0.0, output: 0.0, cache_read: None, cache_write: None }.into());
    }
    info.window = model.window.map(u64::from).or(info.window);
    info.max_output = model.max_output.map(u64::from).or(info.max_output);
    info.price = crate::ceiling::price(&endpoint.name, id, model.price.map(Into::into).or(info.price), || {
        let mut usual = ModelInfo::new(&info.name, api);
        catalogue::describe(&mut usual, usual_listing(endpoint));
        usual.price
    });
    let abilities = &mut info.abilities;
    for (ability, configured) in [
        (&mut abilities.native_tools, model.native_tools),
        (&mut abilities.native_schema, model.native_schema),
        (&mut abilities.temperature, model.takes_temperature),
        (&mut abilities.effort, model.takes_effort),
        (&mut abilities.images, model.takes_images),
        (&mut abilities.pdf, model.takes_pdf),
    ] {
        *ability = configured.unwrap_or(*ability);
    }
    info
}
