//! `toolcell search`, `toolcell index refresh`, and finding a name for `add`.

use serde_json::json;
use toolcell_core::text::{clip, nearest};
use toolcell_core::{Code, Error, Result};
use toolcell_registry::Known;
use toolcell_registry::index::Listing;

use super::session::{Network, Session};
use crate::Exit;
use crate::context::Context;
use crate::output::table;

#[derive(clap::Args)]
pub struct Args {
    /// Words that must all be in a tool's name, descriptions or capabilities [default: list everything]
    words: Vec<String>,
    #[command(flatten)]
    network: Network,
}

pub async fn run(context: &Context, Args { words, network }: Args) -> Result<Exit> {
    let session = Session::open(context, network).await?;
    let markets = session.markets().await?;
    if markets.is_empty() {
        return Err(none_configured());
    }
    let words: Vec<_> = words.iter().flat_map(|words| words.split_whitespace()).map(str::to_lowercase).collect();
    let (admission, mut found) = (session.admission(), vec![]);
    for (market, tool) in listings(&markets) {
        let Some(score) = tool.score(&words) else { continue };
        match admission.markets.check(&[tool.digest, tool.component]).await {
            Err(error) if error.code == Code::Denied => {}
            checked => found.push(checked.map(|()| (score, market, tool))?),
        }
    }
    found.sort_by_key(|(score, _, tool)| (u32::MAX - score, &tool.name));
    let entry = |(_, market, tool): &(u32, &Known, &Listing)| {
        let mut entry = json!(tool);
        entry["marketplace"] = market.name.as_str().into();
        entry
    };
    let warnings: Vec<_> = markets.iter().filter_map(|market| market.stale.as_ref()).collect();
    context.output.success(json!({"tools": found.iter().map(entry).collect::<Vec<_>>(), "warnings": warnings}), || {
        let rows = found.iter().map(|(_, market, tool)| {
            let name = if markets.len() > 1 { format!("{}/{}", market.name, tool.name) } else { tool.name.clone() };
            let asks = if tool.kinds.is_empty() { "nothing".into() } else { tool.kinds.join(", ") };
            let summary = tool.description.lines().next().unwrap_or_default();
            [name, tool.version.clone().unwrap_or_default(), asks, summary.into()].map(|it| format!("{it:.130}"))
        });
        match found.is_empty() {
            true => "No tool matches.".into(),
            false => table(["NAME", "VERSION", "ASKS FOR", "DESCRIPTION"], rows),
        }
    })
}

/// Unlike the other commands, it fails when an index cannot be taken, so that a scheduler notices.
pub async fn refresh(context: &Context, network: Network) -> Result<Exit> {
    let session = Session::open(context, network).await?;
    let markets =
        session.admission().markets.refresh(&session.transport).await.into_iter().collect::<Result<Vec<_>>>()?;
    if let Some(error) =
        markets.iter().find_map(|market| market.stale.clone()).or(markets.is_empty().then(none_configured))
    {
        return Err(error);
    }
    let entry = |Known { name, index, .. }: &Known| json!({"name": name, "serial": index.serial, "built": index.built, "tools": index.tools.len(), "revoked": index.revoked.len()});
    context.output.success(json!({"marketplaces": markets.iter().map(entry).collect::<Vec<_>>()}), || {
        let row = |Known { name, index, .. }: &Known| {
            [name.clone(), index.built.clone(), index.tools.len().to_string(), index.revoked.len().to_string()]
        };
        table(["MARKETPLACE", "BUILT", "TOOLS", "REVOKED"], markets.iter().map(row))
    })
}

/// The one listing of `NAME` or `MARKETPLACE/NAME`.
pub fn find<'a>(markets: &'a [Known], what: &str) -> Result<(&'a Known, &'a Listing)> {
    let (place, name) = what.trim().split_once('/').map_or((None, what.trim()), |(place, name)| (Some(place), name));
    let is_it = |(market, tool): &(&Known, &Listing)| {
        tool.name.eq_ignore_ascii_case(name) && place.is_none_or(|place| place == market.name)
    };
    match listings(markets).filter(is_it).collect::<Vec<_>>()[..] {
        [one] => Ok(one),
        [] => {
            let hint = match nearest(name, listings(markets).map(|(_, tool)| tool.name.as_str())) {
                Some(guess) => format!("did you mean `{guess}`?"),
                None if markets.is_empty() => "none is configured; a reference starts with its registry's host".into(),
                None => "`toolcell search` lists them; a reference starts with its registry's host".into(),
            };
            Err(Error::new(Code::NotFound, format!("no marketplace lists `{}`", clip(what, 100))).hint(hint))
        }
        // Taking the first would let one marketplace stand in for another's tool.
        ref many => {
            let names: Vec<_> = many.iter().map(|(market, tool)| format!("`{}/{}`", market.name, tool.name)).collect();
            Err(Error::config(format!("several marketplaces list `{name}`"))
                .hint(format!("write {}", names.join(" or "))))
        }
    }
}

fn listings(markets: &[Known]) -> impl Iterator<Item = (&Known, &Listing)> {
    markets.iter().flat_map(|market| market.index.tools.iter().map(move |tool| (market, tool)))
}

fn none_configured() -> Error {
    Error::config("no marketplace is configured")
        .hint("add `[marketplaces.NAME]` with its `url` and `key`; docs/marketplaces.md shows how")
}
