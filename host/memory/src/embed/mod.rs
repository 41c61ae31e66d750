//! Where vectors come from.

mod download;
mod local;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
pub use local::LocalModel;
use toolcell_core::config::Config;
use toolcell_core::config::memory::Embedding;
use toolcell_core::{Env, Error, Result};
use toolcell_models::Providers;

/// Turns texts into vectors whose cosine says how alike the texts are.
#[async_trait]
pub trait Embedder: Send + Sync {
    /// Vectors are kept under this name, so it must change whenever they would.
    fn name(&self) -> &str;

    /// One vector for each text, in their order, or an error.
    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>>;
}

/// The embedder that `[memory]` asks for, if any. Nothing is loaded or fetched until it is first used.
///
/// A relative folder starts at `root`, and downloaded models are kept under `cache`.
pub fn embedder(config: &Config, env: &Env, root: &Path, cache: &Path) -> Result<Option<Arc<dyn Embedder>>> {
    let (dimensions, place) = (config.memory.dimensions.map(|it| u32::from(it.get())), || config.place_of(&["memory"]));
    if dimensions.is_some() && config.memory.provider_model().is_none() {
        return Err(Error::config("`dimensions` is only for a provider's embedding model")
            .hint("remove it")
            .at(place()));
    }
    Ok(Some(match &config.memory.embedding {
        None => return Ok(None),
        Some(Embedding::Folder(folder)) => Arc::new(LocalModel::in_folder(&root.join(folder))),
        Some(Embedding::Hub(name)) => Arc::new(LocalModel::from_hub(name, env, &cache.join("models"))),
        Some(Embedding::Provider(model)) => {
            let providers = Providers::new(&config.providers, env);
            let name = providers.info(model).map_err(|error| error.at(place()))?.name;
            let name = dimensions.map_or_else(|| name.clone(), |count| format!("{name} in {count} dimensions"));
            Arc::new(Provided { providers, model: model.clone(), name, dimensions })
        }
    }))
}

struct Provided {
    providers: Providers,
    model: String,
    name: String,
    dimensions: Option<u32>,
}

#[async_trait]
impl Embedder for Provided {
    fn name(&self) -> &str {
        &self.name
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        /// A token is at least a byte, and providers refuse a text of more than 8,192.
        const MAX_BYTES: usize = 8000;
        let texts: Vec<_> = texts.iter().map(|text| &text[..text.floor_char_boundary(MAX_BYTES)]).collect();
        Ok(self.providers.client(Some(&self.model), &[])?.embed(&texts, self.dimensions).await?.vectors)
    }
}
