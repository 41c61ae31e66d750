//! What is known about a model.

use serde::Serialize;

use crate::{Api, Effort, Price, Usage};

/// A model's limits, price and abilities: the catalogue's, under the config's.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ModelInfo {
    /// `provider/model`
    pub name: String,
    /// The protocol that it is called by.
    pub api: Api,
    /// The context window, in tokens.
    pub window: Option<u64>,
    /// The most tokens in one reply.
    pub max_output: Option<u64>,
    /// What its tokens cost, if that is known.
    pub price: Option<Pricing>,
    /// What it accepts.
    pub abilities: Abilities,
}

impl ModelInfo {
    /// A model of which only the name is known.
    pub fn new(name: impl Into<String>, api: Api) -> Self {
        Self { name: name.into(), api, window: None, max_output: None, price: None, abilities: Abilities::default() }
    }

    /// The name up to its first `/`.
    pub fn provider(&self) -> &str {
        self.name.split_once('/').map_or("", |(provider, _)| provider)
    }

    /// The name that the provider knows the model by.
    pub fn id(&self) -> &str {
        self.name.split_once('/').map_or(&self.name, |(_, id)| id)
    }

    /// US dollars, or `None` if the price is unknown.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        self.price.as_ref().map(|price| price.cost(usage))
    }
}

/// What a request may hold. An unknown model is taken to accept everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Abilities {
    /// Without this, tools are described in the prompt and called in JSON.
    pub native_tools: bool,
    /// Without this, an output schema is given in the prompt.
    pub native_schema: bool,
    /// It accepts a temperature.
    pub temperature: bool,
    /// It accepts a reasoning effort.
    pub effort: bool,
    /// It accepts images.
    pub images: bool,
    /// It accepts PDFs.
    pub pdf: bool,
    /// Whether it thinks only when `thinking.type` is `adaptive`.
    #[serde(skip)]
    pub(crate) adaptive_thinking: bool,
    /// Whether it takes each level of effort, from `none` to `max`.
    #[serde(skip)]
    pub(crate) levels: [bool; 7],
}

impl Default for Abilities {
    fn default() -> Self {
        Self {
            native_tools: true,
            native_schema: true,
            temperature: true,
            effort: true,
            images: true,
            pdf: true,
            adaptive_thinking: false,
            levels: [true; 7],
        }
    }
}

impl Abilities {
    /// The level to send for `wanted`: the nearest that the model takes, going towards `medium`.
    pub(crate) fn level(&self, wanted: Effort) -> Option<Effort> {
        use Effort::{High, Low, Max, Medium, Minimal, Xhigh};
        let mut level = wanted;
        while !self.levels[level as usize] {
            level = match level {
                Effort::None => Minimal,
                Minimal => Low,
                Max => Xhigh,
                Xhigh => High,
                Low | Medium | High => break,
            };
        }
        self.effort.then_some(level)
    }
}

/// A price, and the higher ones that long prompts pay.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pricing {
    /// For a prompt that reaches no tier.
    #[serde(flatten)]
    pub base: Price,
    /// In rising order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<Tier>,
}

/// The price of a whole call that has more than `above` tokens of input.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tier {
    /// The tokens of the prompt that it applies above.
    pub above: u64,
    /// What tokens cost there.
    #[serde(flatten)]
    pub price: Price,
}

impl From<Price> for Pricing {
    fn from(base: Price) -> Self {
        Self { base, tiers: Vec::new() }
    }
}

impl Pricing {
    /// US dollars for one call.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let tier = self.tiers.iter().rfind(|tier| usage.input_tokens > tier.above);
        let price = tier.map_or(&self.base, |tier| &tier.price);
        let fresh = usage.input_tokens.saturating_sub(usage.cache_read_tokens).saturating_sub(usage.cache_write_tokens);
        let parts = [
            (fresh, price.input),
            (usage.cache_read_tokens, price.cache_read.unwrap_or(price.input)),
            (usage.cache_write_tokens, price.cache_write.unwrap_or(price.input)),
            (usage.output_tokens, price.output),
        ];
        parts.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6
    }
}
