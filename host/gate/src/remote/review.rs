//! Comparing what a server lists with what is pinned, for a person to review.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use toolcell_core::config::Section;
use toolcell_core::lock::Lock;
use toolcell_core::manifest::Manifest;
use toolcell_core::text::clip;
use toolcell_core::{Call, Code, Error, Result};
use toolcell_remote::mcp::{Definition, function_name};
use url::Url;

use super::{Pin, Remote, address, no_such_section, pinned, too_slow};
use crate::provider::Provider;
use crate::{Gate, workers};

/// How a remote server's tools differ from the lock. Its text is the server's: make it harmless before showing it.
#[derive(Clone, Debug, Serialize)]
pub struct Review {
    /// The name of the server's section.
    pub section: String,
    /// The server's address.
    pub url: String,
    /// Whether the lock already says all that the server does.
    pub up_to_date: bool,
    /// The tools that are new, changed or gone.
    pub changes: Vec<Change>,
    /// The tools that cannot be offered, each with the reason.
    pub skipped: BTreeMap<String, String>,
    #[serde(skip)]
    pin: Pin,
}

/// One tool whose definition is not what the lock has.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// The server's name for it.
    pub tool: String,
    /// `None` for a new tool.
    pub pinned: Option<Definition>,
    /// `None` for one that is gone.
    pub listed: Option<Definition>,
}

impl Review {
    /// Pins the definitions that were reviewed, whatever the server lists by now.
    pub fn accept(&self, lock: &mut Lock) -> Result<()> {
        lock.set_remote(&self.section, &self.pin)
    }
}

impl Gate {
    /// Asks the server of a remote section for its tools. Nothing changes until the review is [accepted](Review::accept).
    pub async fn review(&self, name: &str) -> Result<Review> {
        let config = &self.project().config;
        let section = config.tools.get(name).ok_or_else(|| no_such_section(name))?;
        let url = address(name, section)?;
        let listed = self.list(name, section, url).await.map_err(|error| config.in_section(name, error))?;
        let (sound, skipped) = workers::blocking(move || sort_out(listed)).await?;
        // A damaged entry is replaced like a missing one.
        let old = pinned(config, name, url).ok().flatten();
        let is_pinned = old.is_some();
        let mut old: BTreeMap<_, _> = old.into_iter().flatten().map(|tool| (tool.name.clone(), tool)).collect();
        let (mut changes, mut pin) = (vec![], Pin { url: url.to_string(), ..Pin::default() });
        for tool in sound {
            let pinned = old.remove(&tool.name);
            pin.tools.insert(tool.name.clone(), format!("{:#}", json!(tool)));
            if pinned.as_ref() != Some(&tool) {
                changes.push(Change { tool: tool.name.clone(), pinned, listed: Some(tool) });
            }
        }
        changes.extend(old.into_iter().map(|(tool, pinned)| Change { tool, pinned: Some(pinned), listed: None }));
        let up_to_date = is_pinned && changes.is_empty();
        Ok(Review { section: name.into(), url: url.to_string(), up_to_date, changes, skipped, pin })
    }

    async fn list(&self, name: &str, section: &Section, url: &Url) -> Result<Vec<Definition>> {
        let remote = Arc::new(Remote::new(name, section, url, vec![])?);
        let granted = self.granted(name, section, Provider::Remote(remote.clone())).await?;
        let connection =
            tokio::time::timeout(section.timeout.0, remote.client.connect(&granted.http, Call::LOCAL, None)).await;
        remote.client.close(&granted.http).await;
        Ok(connection.map_err(|_| too_slow(section))??.tools.iter().map(Definition::from_listing).collect())
    }
}

/// One bad definition does not cost the others.
fn sort_out(listed: Vec<Definition>) -> Result<(Vec<Definition>, BTreeMap<String, String>)> {
    if json!(listed).to_string().len() > Manifest::MAX_BYTES {
        return Err(Error::new(Code::Limit, "the server's definitions are larger than 4 MiB").hint("tell its operator"));
    }
    let folded = |tool: &Definition| function_name(&tool.name).to_lowercase();
    let mut counts = HashMap::<_, u32>::new();
    listed.iter().for_each(|tool| *counts.entry(folded(tool)).or_default() += 1);
    let (mut sound, mut skipped, mut patterns) = (vec![], BTreeMap::new(), 0);
    for tool in listed {
        let alone = Manifest { tools: vec![tool.function(Default::default())], ..Manifest::default() };
        let checked = match counts.get(&folded(&tool)) {
            Some(1) => alone.check().and_then(|()| toolcell_sandbox::vet_more(&alone, &mut patterns)),
            _ => Err(Error::config("another tool has the same name, but for letter case or punctuation")),
        };
        match checked {
            Ok(()) => sound.push(tool),
            Err(error) => {
                let reason = error.message.trim_start_matches("the component's manifest is not valid: ");
                skipped.insert(clip(&tool.name, 256).into(), reason.into());
            }
        }
    }
    Ok((sound, skipped))
}
