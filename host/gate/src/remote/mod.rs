//! A remote MCP server's tools. They are what the lock says, whatever the server lists today.

mod call;
mod review;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toolcell_core::config::{Config, Section, Source};
use toolcell_core::manifest::{Capabilities, Manifest, full_name, public_name};
use toolcell_core::text::clip;
use toolcell_core::{Code, Digest, Error, Result};
use toolcell_remote::mcp::{Client, Definition, function_name};
use toolcell_sandbox::Checks;
use url::Url;

pub use self::review::{Change, Review};
use crate::Gate;
use crate::provider::Provider;

/// A section's entry in the lock.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Pin {
    url: String,
    /// Each definition as JSON, since TOML cannot hold every schema.
    #[serde(default)]
    tools: BTreeMap<String, String>,
}

pub struct Remote {
    client: Client,
    /// In the manifest's order, as are the checks.
    pinned: Vec<Definition>,
    pub checks: Vec<Checks>,
    pub manifest: Manifest,
    pub digest: Digest,
}

impl Remote {
    /// Touches no network, so a server that is down holds up no listing.
    pub fn pinned(config: &Config, name: &str, section: &Section) -> Result<Self> {
        let url = address(name, section)?;
        let pinned = pinned(config, name, url)?.ok_or_else(|| {
            Error::config("the tools of this server have not been reviewed")
                .hint(format!("run `toolcell pin {name}`, which shows them and pins them in toolcell.lock"))
        })?;
        Self::new(name, section, url, pinned).map_err(|error| damaged(name, &error.message))
    }

    fn new(name: &str, section: &Section, url: &Url, pinned: Vec<Definition>) -> Result<Self> {
        let tools = pinned.iter().map(|tool| {
            let full_name = full_name(name, &function_name(&tool.name));
            tool.function(section.remote_effect(&[&public_name(&full_name), &full_name], tool.label))
        });
        let manifest =
            Manifest { tools: tools.collect(), capabilities: Capabilities::everything(), ..Manifest::default() };
        manifest.check()?;
        let checks = pinned.iter().map(|_| Checks::default()).collect();
        let digest = Digest::of_json(&serde_json::json!([url.as_str(), pinned]));
        Ok(Self { client: Client::new(url.clone()), pinned, checks, manifest, digest })
    }
}

fn address<'a>(name: &str, section: &'a Section) -> Result<&'a Url> {
    match &section.source {
        Source::Remote(url) => Ok(url),
        _ => Err(no_such_section(name)),
    }
}

fn no_such_section(name: &str) -> Error {
    Error::config(format!("there is no remote section `{}`", clip(name, 100)))
        .hint("name a [tools.NAME] section whose `source` is `mcp:https://…`")
}

/// `None` unless the lock has the section, for this very address.
fn pinned(config: &Config, name: &str, url: &Url) -> Result<Option<Vec<Definition>>> {
    let pin = config.lock.remote::<Pin>(name).map_err(|error| damaged(name, &error.message))?;
    let read = |json: &String| serde_json::from_str(json).map_err(|cause| damaged(name, &cause.to_string()));
    pin.filter(|pin| pin.url == url.as_str()).map(|pin| pin.tools.values().map(read).collect()).transpose()
}

fn damaged(name: &str, cause: &str) -> Error {
    Error::config(format!("its entry in toolcell.lock cannot be used: {}", clip(cause, 500)))
        .hint(format!("restore the file, or run `toolcell pin {name}`"))
}

fn too_slow(section: &Section) -> Error {
    Error::new(Code::Timeout, format!("the server did not answer within {}", section.timeout))
        .hint("check the server, or raise `timeout` in its section")
}

impl Gate {
    /// Ends the sessions that calls have opened at remote servers. A later call opens a new one.
    pub async fn hang_up(&self) {
        let closing = self.loaded().into_iter().map(async |granted| {
            if let Provider::Remote(remote) = &granted.component {
                remote.client.close(&granted.http).await;
            }
        });
        futures::future::join_all(closing).await;
    }
}
