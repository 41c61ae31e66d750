//! `[providers.NAME]`.

mod predefined;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;

pub use predefined::Predefined;

use super::Span;
use crate::Error;
use crate::text::{nearest, one_line};

/// A model server. For a predefined provider, each key that is set replaces the predefined value.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderConfig {
    /// The protocol that it speaks.
    pub api: Option<Api>,
    /// What each route's path is added to.
    pub base_url: Option<BaseUrl>,
    /// The variable that holds the key.
    pub key_env: Option<Variable>,
    /// The header that carries the key as it is, instead of `Authorization: Bearer`.
    pub key_header: Option<HeaderName>,
    /// Sent with every request.
    pub headers: BTreeMap<HeaderName, HeaderSource>,
    /// The provider in the catalogue whose prices and limits apply here.
    pub catalogue: Option<String>,
    /// For opening a connection.
    pub connect_timeout: Option<Span>,
    /// The longest silence during a call.
    pub idle_timeout: Option<Span>,
    /// The longest that one attempt may take.
    pub timeout: Option<Span>,
    /// Attempts after the first.
    pub retries: Option<Retries>,
    /// Whether it is asked to cache prompts.
    pub prompt_cache: Option<bool>,
    /// What is known of its models, by id.
    pub models: BTreeMap<String, ModelConfig>,
    /// Set by [`Self::resolve`].
    #[serde(skip)]
    pub predefined: Option<&'static Predefined>,
}

impl ProviderConfig {
    /// Links the settings to the predefined provider called `name`, or checks that they stand alone.
    pub fn resolve(&mut self, name: &str) -> crate::Result<()> {
        self.predefined = Predefined::ALL.iter().find(|predefined| predefined.name == name);
        let fail = |message: &str, hint: &str| {
            Err(Error::config(message).hint(hint).at(format_args!("[providers.{}]", one_line(name))))
        };
        if name.is_empty() || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b)) {
            return fail("a provider's name has only letters, digits, `-` and `_`", "rename it");
        }
        match (self.predefined, &self.api, &self.base_url) {
            (None, None, None) if let Some(guess) = nearest(name, Predefined::ALL.iter().map(|known| known.name)) => {
                fail("no provider of this name is predefined", &format!("did you mean `{guess}`?"))
            }
            (None, _, None) => {
                fail("`base_url` is missing", "add a line like `base_url = \"http://127.0.0.1:8080/v1\"`")
            }
            (None, None, _) => fail("`api` is missing", "add `api = \"openai-chat\"`, which most servers speak"),
            _ => Ok(()),
        }
    }

    /// The variables that the key is looked for in, in order.
    pub fn key_variables(&self) -> Vec<&str> {
        match &self.key_env {
            Some(variable) => vec![&variable.0],
            None => self.predefined.map(|predefined| predefined.keys.to_vec()).unwrap_or_default(),
        }
    }

    /// Where these settings send prompts and which keys go along, in plain words. Trust covers this list.
    pub fn reach(&self) -> Vec<String> {
        let to = self.base_url.as_ref().map_or("its usual address", BaseUrl::as_str);
        let prompts = self.base_url.iter().map(|_| format!("send prompts to {to}"));
        let key = self.key_variables().into_iter().map(|variable| format!("send the key in `{variable}` to {to}"));
        let headers = self.headers.iter().map(|(HeaderName(name), source)| match source {
            // The value may be a credential, so it is not shown.
            HeaderSource::Text(_) => format!("send a fixed `{name}` header to {to}"),
            HeaderSource::Env { env } => format!("send `{}` as the `{name}` header to {to}", env.0),
        });
        prompts.chain(key).chain(headers).collect()
    }
}

/// `[providers.NAME.models.MODEL]`: facts that replace the catalogue's.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelConfig {
    /// If it differs from the provider's.
    pub api: Option<Api>,
    /// Tokens of input and output together.
    pub window: Option<std::num::NonZeroU64>,
    /// The most tokens in one reply.
    pub max_output: Option<std::num::NonZeroU64>,
    /// What its tokens cost.
    pub price: Option<Price>,
    /// With `false`, tools are described in the prompt and called in JSON.
    pub native_tools: Option<bool>,
    /// With `false`, an output schema is given in the prompt.
    pub native_schema: Option<bool>,
    /// Whether it accepts a temperature.
    pub takes_temperature: Option<bool>,
    /// Whether it accepts a reasoning effort.
    pub takes_effort: Option<bool>,
    /// Whether it accepts images.
    pub takes_images: Option<bool>,
    /// Whether it accepts PDFs.
    pub takes_pdf: Option<bool>,
}

/// A wire protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Api {
    /// OpenAI's Chat Completions.
    #[serde(rename = "openai-chat")]
    OpenaiChat,
    /// OpenAI's Responses.
    #[serde(rename = "openai-responses")]
    OpenaiResponses,
    /// Anthropic's Messages.
    #[serde(rename = "anthropic")]
    Anthropic,
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How hard a reasoning model thinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    /// No reasoning.
    None,
    /// The least that is still some.
    Minimal,
    /// Little.
    Low,
    /// A moderate amount.
    Medium,
    /// Much.
    High,
    /// More than `High`.
    Xhigh,
    /// All that the model can.
    Max,
}

/// US dollars per million tokens. Cached tokens with no price of their own cost as much as input.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// For tokens of the prompt.
    #[serde(deserialize_with = "dollars")]
    pub input: f64,
    /// For tokens of the reply.
    #[serde(deserialize_with = "dollars")]
    pub output: f64,
    /// For tokens that are read from the prompt cache.
    #[serde(default, deserialize_with = "some_dollars", skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<f64>,
    /// For tokens that are written to it.
    #[serde(default, deserialize_with = "some_dollars", skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
}

fn dollars<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let price = Some(f64::deserialize(deserializer)?).filter(|price| (0.0..=1e9).contains(price));
    price.ok_or_else(|| serde::de::Error::custom("a price is dollars per million tokens, zero or more"))
}

fn some_dollars<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    dollars(deserializer).map(Some)
}

/// How often a failed attempt is repeated.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u32")]
pub struct Retries(pub u32);

impl TryFrom<u32> for Retries {
    type Error = String;

    fn try_from(count: u32) -> Result<Self, String> {
        let max = super::Section::MAX_RETRIES;
        if count > max { Err(format!("`retries` is above {max}")) } else { Ok(Self(count)) }
    }
}

/// An `http` or `https` address with no credentials in it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct BaseUrl(pub Url);

impl BaseUrl {
    /// The URL as text.
    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }
}

impl TryFrom<String> for BaseUrl {
    type Error = &'static str;

    // The text may hold a password, so it is not repeated.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("a base URL starts with `https://` or `http://`, as in \"http://127.0.0.1:8080/v1\"")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("a base URL cannot hold a user or password; use `key_env` or `headers`");
        }
        Ok(Self(url))
    }
}

/// The variables that any provider's key or header may come from, the predefined providers' included.
pub fn secret_variables(providers: &BTreeMap<String, ProviderConfig>) -> impl Iterator<Item = &str> {
    let headers = providers.values().flat_map(|provider| provider.headers.values()).filter_map(|source| match source {
        HeaderSource::Env { env } => Some(env),
        HeaderSource::Text(_) => None,
    });
    let configured = providers.values().flat_map(|provider| &provider.key_env).chain(headers);
    let usual = Predefined::ALL.iter().flat_map(|provider| provider.keys).map(|name| -> &str { name });
    configured.map(|name| name.0.as_str()).chain(usual)
}

/// Local servers are given words such as `ollama` for keys, and prompts and replies must keep those words.
pub fn is_real_key(value: &str) -> bool {
    value.len() >= 16 || (value.len() >= 8 && value.contains(|c: char| !c.is_alphabetic()))
}

/// The name of an environment variable.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Variable(pub String);

impl TryFrom<String> for Variable {
    type Error = &'static str;

    // The text may be the key itself, so it is not repeated.
    fn try_from(name: String) -> Result<Self, Self::Error> {
        let fits = |b: u8| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_';
        if name.is_empty() || !name.bytes().all(fits) {
            return Err("expected the name of a variable in capitals, such as \"MY_API_KEY\", and not the key itself");
        }
        Ok(Self(name))
    }
}

/// The name of a header, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct HeaderName(pub String);

impl TryFrom<String> for HeaderName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let name = name.to_ascii_lowercase();
        if name.is_empty() || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b)) {
            return Err("the name of a header has only letters, digits, `-`, `_` and `.`".into());
        }
        if ["host", "content-length", "transfer-encoding", "connection"].contains(&name.as_str()) {
            return Err(format!("the `{name}` header cannot be set"));
        }
        Ok(Self(name))
    }
}

/// The value of a header: `"text"`, or `{ env = "VARIABLE" }`.
#[derive(Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a header is \"text\" or { env = \"VARIABLE\" }")]
pub enum HeaderSource {
    /// The value itself.
    Text(String),
    /// A value from the environment.
    Env {
        /// The variable that holds it.
        env: Variable,
    },
}

impl fmt::Debug for HeaderSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(_) => f.write_str("Text(..)"),
            Self::Env { env } => env.fmt(f),
        }
    }
}
