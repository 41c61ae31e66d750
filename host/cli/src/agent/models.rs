//! `toolcell models`

use serde_json::json;
use toolcell_core::Result;
use toolcell_models::{ModelInfo, Pricing};

use super::setup;
use crate::Exit;
use crate::context::Context;
use crate::output::{DIM, table};

pub async fn run(context: &Context, filter: Option<String>) -> Result<Exit> {
    let project = context.project().await?;
    let (providers, agent) = (setup::providers(&project), &project.config.agent);
    let mut models = providers.catalogue();
    // The config's own, and a name given in full, need not be in the catalogue.
    let named = agent.model.iter().chain(&agent.fallback).filter_map(|name| providers.info(name).ok());
    models.extend(
        named.chain(filter.iter().filter_map(|name| providers.info(name).ok()).filter(|model| model.price.is_some())),
    );
    let filter = filter.unwrap_or_default().to_lowercase();
    models.retain(|model| model.name.to_lowercase().contains(&filter));
    models.sort_by(|a, b| a.name.cmp(&b.name));
    models.dedup_by(|a, b| a.name == b.name);
    context.output.success(json!({ "models": models }), || {
        if models.is_empty() {
            return "No known model matches. Any `provider/model` works; docs/models.md shows how to give it a price."
                .into();
        }
        let rows = table(["MODEL", "WINDOW", "MAX OUTPUT", "INPUT", "OUTPUT"], models.iter().map(row));
        format!("{rows}{DIM}US dollars per million tokens; + is more for long prompts, and ? is unknown.{DIM:#}")
    })
}

fn row(model: &ModelInfo) -> [String; 5] {
    let tokens = |tokens: Option<u64>| tokens.map_or("?".into(), |tokens| tokens.to_string());
    let price = |pick: fn(&Pricing) -> f64| match &model.price {
        Some(price) => {
            format!("{}{}", (pick(price) * 1e4).round() / 1e4, if price.tiers.is_empty() { "" } else { "+" })
        }
        None => "?".into(),
    };
    let (input, output) = (price(|price| price.base.input), price(|price| price.base.output));
    [model.name.clone(), tokens(model.window), tokens(model.max_output), input, output]
}
