//! What `doctor` says about `[memory]`.

use toolcell_core::Result;
use toolcell_core::config::memory::Embedding;
use toolcell_gate::{Home, Project};
use toolcell_models::Providers;

/// Only with `call` does it use the network.
pub async fn check(project: &Project, home: &Home, call: bool) -> Result<String> {
    let config = &project.config;
    let Some(embedder) = toolcell_memory::embedder(config, project.env(), project.root(), &home.cache)? else {
        return Ok("recall is by words alone".into());
    };
    match &config.memory.embedding {
        Some(Embedding::Provider(model)) if !call => {
            Providers::new(&config.providers, project.env()).client(Some(model), &[]).map(|_| embedder.name().into())
        }
        Some(Embedding::Hub(name)) if !call => Ok(format!("{name}, which its first use or `--call` downloads")),
        _ => {
            let length = embedder.embed(&["hello"]).await?.first().map_or(0, Vec::len);
            Ok(format!("{} gives vectors of {length} numbers", embedder.name()))
        }
    }
}
