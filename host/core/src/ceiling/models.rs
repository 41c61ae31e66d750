//! A ceiling's bounds on providers, models and runs.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error as _, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use url::Url;

use super::{Ceiling, Ceilings, Pattern, refusal};
use crate::Result;
use crate::config::Span;
use crate::config::agent::RateLimits;
use crate::config::provider::{Api, BaseUrl, Predefined, Price};
use crate::http_rule::UrlPattern;

/// `[agent]`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct AgentBound {
    /// These three, and `models` at the top of the file, are one list.
    models: Option<Vec<Pattern>>,
    model: Option<Pattern>,
    fallback: Option<Vec<Pattern>>,
    pub budget: BudgetBound,
    pub timeout: Option<Span>,
    pub max_output_tokens: Option<NonZeroU64>,
    pub rate_limit: RateLimits,
}

impl AgentBound {
    pub fn take_models(&mut self, top: Option<Vec<Pattern>>) -> Option<Vec<Pattern>> {
        let lists = [top, self.models.take(), self.model.take().map(|one| vec![one]), self.fallback.take()];
        lists.into_iter().flatten().reduce(|all, more| [all, more].concat())
    }
}

/// `[agent.budget]`. Unlike a config's, it has no defaults.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct BudgetBound {
    pub model_calls: Option<u64>,
    pub tool_calls: Option<u64>,
    pub cycles: Option<u64>,
    pub tokens: Option<u64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    #[serde(deserialize_with = "dollars")]
    pub cost: Option<f64>,
    pub time: Option<Span>,
}

fn dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let cost = Some(f64::deserialize(deserializer)?).filter(|cost| cost.is_finite() && *cost >= 0.0);
    cost.map(Some).ok_or_else(|| D::Error::custom("`cost` is US dollars, zero or more"))
}

/// `providers`: a list of names and base URLs, or `[providers.NAME]` tables.
#[derive(Debug)]
pub(super) enum ProviderBounds {
    List(Vec<Listed>),
    Tables(BTreeMap<String, ProviderBound>),
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Listed {
    Name(Pattern),
    Address(Address),
}

/// A base URL, and whatever lies under it.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Address(UrlPattern);

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct ProviderBound {
    base_url: Option<Address>,
    /// A table that is copied from a config has it.
    #[serde(rename = "api")]
    _api: Option<Api>,
    models: BTreeMap<String, ModelBound>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct ModelBound {
    price: Price,
}

impl TryFrom<String> for Listed {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.contains([':', '/', '.']) {
            text.try_into().map(Self::Address)
        } else {
            text.try_into().map(Self::Name)
        }
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.contains('@') {
            // This error does not repeat the password.
            BaseUrl::try_from(text.clone())?;
        }
        format!("{}/**", text.trim().trim_end_matches("**").trim_end_matches('/')).parse().map(Self)
    }
}

impl<'de> Deserialize<'de> for ProviderBounds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = ProviderBounds;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a sequence of names and base URLs, or `[providers.NAME]` tables")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Deserialize::deserialize(SeqAccessDeserializer::new(list)).map(ProviderBounds::List)
            }

            fn visit_map<A: MapAccess<'de>>(self, tables: A) -> Result<Self::Value, A::Error> {
                Deserialize::deserialize(MapAccessDeserializer::new(tables)).map(ProviderBounds::Tables)
            }
        }

        deserializer.deserialize_any(Either)
    }
}

/// A predefined name means that provider, and not whatever a config or a variable points it at.
fn is_at_home(provider: &str, address: &Url) -> bool {
    let usual = Predefined::ALL.iter().find(|known| known.name == provider).and_then(|known| known.base_url);
    usual.is_none_or(|usual| Url::parse(usual).is_ok_and(|usual| usual.origin() == address.origin()))
}

impl Ceiling {
    fn admits_provider(&self, name: &str, address: &Url) -> Option<bool> {
        Some(match self.providers.as_ref()? {
            ProviderBounds::List(list) => list.iter().any(|listed| match listed {
                Listed::Name(glob) => glob.matches(name) && (glob.as_str() == "*" || is_at_home(name, address)),
                Listed::Address(Address(pattern)) => pattern.matches(address),
            }),
            ProviderBounds::Tables(tables) => tables.get(name).is_some_and(|table| match &table.base_url {
                Some(Address(pattern)) => pattern.matches(address),
                None => is_at_home(name, address),
            }),
        })
    }

    fn check_model(&self, provider: &str, id: &str, address: &Url) -> Result<()> {
        let (name, admitted) = (format!("{provider}/{id}"), self.admits_provider(provider, address));
        // A bare name, such as `claude-*`, means that model from any provider.
        let fits = |glob: &Pattern| glob.matches(&name) || (!glob.as_str().contains('/') && glob.matches(id));
        let is_any = |glob: &Pattern| glob.as_str().starts_with('*');
        let key = match &self.models {
            _ if admitted == Some(false) => "providers",
            Some(models) if !models.iter().any(fits) => "models",
            Some(models)
                if admitted.is_none()
                    && !is_at_home(provider, address)
                    && !models.iter().any(|it| fits(it) && is_any(it)) =>
            {
                "models"
            }
            _ => return Ok(()),
        };
        let at = address.origin().ascii_serialization() + address.path().trim_end_matches('/');
        Err(refusal(format!("the model `{name}` at {at} is {}", self.every.outside(key))))
    }
}

impl Ceilings {
    /// Refuses a model, by its provider's name and base URL and its own id, or the proxy on the way to it.
    pub fn check_model(&self, provider: &str, id: &str, address: &Url, proxy: Option<&str>) -> Result<()> {
        self.iter().try_for_each(|ceiling| {
            ceiling.check_model(provider, id, address)?;
            let bounded = ceiling.providers.is_some() || ceiling.models.is_some();
            if proxy.is_some_and(|proxy| !ceiling.every.admits_proxy(proxy, bounded)) {
                return Err(refusal(format!(
                    "the proxy on the way to `{provider}` is {}",
                    ceiling.every.outside("proxies")
                )));
            }
            Ok(())
        })
    }

    /// Whether a run's cost is bounded. A config then cannot make a model cheaper than it is known to be.
    pub fn bounds_cost(&self) -> bool {
        self.iter().any(|ceiling| ceiling.agent.budget.cost.is_some())
    }

    /// The prices that the ceilings give for a model.
    pub fn prices<'a>(&'a self, provider: &'a str, id: &'a str) -> impl Iterator<Item = Price> + 'a {
        self.iter().filter_map(move |ceiling| match ceiling.providers.as_ref()? {
            ProviderBounds::Tables(tables) => Some(tables.get(provider)?.models.get(id)?.price),
            ProviderBounds::List(_) => None,
        })
    }
}
