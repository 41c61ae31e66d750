//! A BERT sentence model, run on this machine's processor.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config, DTYPE};
use tokenizers::{Tokenizer, TruncationParams};
use tokio::sync::OnceCell;
use toolcell_core::text::clip;
use toolcell_core::{Code, Digest, Env, Error, Result};

use super::Embedder;
use super::download::{CONFIG, Download, FILES, TOKENIZER, WEIGHTS};

/// How much of a text counts, as in the default model's own settings.
const MAX_TOKENS: usize = 256;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A model such as `sentence-transformers/all-MiniLM-L6-v2`. A text's vector is the mean of its tokens'.
pub struct LocalModel {
    name: String,
    folder: PathBuf,
    download: Option<Download>,
    loaded: OnceCell<Arc<Loaded>>,
}

struct Loaded {
    tokenizer: Tokenizer,
    model: BertModel,
}

impl LocalModel {
    /// The model in a folder with `config.json`, `tokenizer.json` and `model.safetensors`.
    pub fn in_folder(folder: &Path) -> Self {
        // Replacing a file changes the name, and so has everything embedded again.
        let stamps =
            FILES.map(|file| folder.join(file).metadata().ok().map(|about| (about.len(), about.modified().ok())));
        let name = format!("{} ({})", folder.display(), Digest::of(format!("{stamps:?}")).short());
        Self { name, folder: folder.into(), download: None, loaded: OnceCell::new() }
    }

    /// A model of Hugging Face, or of `HF_ENDPOINT` in `env`. Its first use downloads it to a folder in `models`.
    pub fn from_hub(name: &str, env: &Env, models: &Path) -> Self {
        let download = Download::new(name, env);
        Self { name: name.into(), folder: download.folder(models), download: Some(download), loaded: OnceCell::new() }
    }

    async fn load(&self) -> Result<Arc<Loaded>> {
        if let Some(download) = &self.download {
            download.complete(&self.folder).await?;
        }
        let folder = self.folder.clone();
        blocking(move || Loaded::read(&folder).map(Arc::new)).await.map_err(|cause| {
            let message = format!("cannot load the embedding model in {}: {cause}", self.folder.display());
            Error::config(message).hint(match self.download {
                Some(_) => "only BERT models can be run; if this is one, delete that folder to download it again",
                None => "it needs the `config.json`, `tokenizer.json` and `model.safetensors` of a BERT model",
            })
        })
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Cause> + Send + 'static) -> Result<T, String> {
    let result = tokio::task::spawn_blocking(work).await.map_err(Cause::from).flatten();
    result.map_err(|cause| clip(cause.to_string().lines().next().unwrap_or_default(), 300).into())
}

impl Loaded {
    fn read(folder: &Path) -> Result<Self, Cause> {
        let read = |name: &str| match folder.join(name) {
            path if path.is_file() => std::fs::read(path).map_err(|cause| format!("`{name}`: {cause}")),
            _ => Err(format!("it has no `{name}`")),
        };
        let config: Config = serde_json::from_slice(&read(CONFIG)?)?;
        if let Some(kind) = config.model_type.as_ref().filter(|kind| *kind != "bert") {
            return Err(format!("its type is `{kind}`").into());
        }
        let mut tokenizer = Tokenizer::from_bytes(read(TOKENIZER)?)?;
        let max_length = config.max_position_embeddings.clamp(8, MAX_TOKENS);
        tokenizer.with_padding(None).with_truncation(Some(TruncationParams { max_length, ..Default::default() }))?;
        let weights = read(WEIGHTS)?;
        let model = BertModel::load(VarBuilder::from_slice_safetensors(&weights, DTYPE, &Device::Cpu)?, &config)?;
        Ok(Self { tokenizer, model })
    }

    /// One text at a time, so that none is padded and its vector does not depend on its neighbours.
    fn embed(&self, text: &str) -> Result<Vec<f32>, Cause> {
        let tokens = Tensor::new(self.tokenizer.encode_fast(text, true)?.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
        Ok(self.model.forward(&tokens, &tokens.zeros_like()?, None)?.mean(1)?.squeeze(0)?.to_vec1()?)
    }
}

#[async_trait]
impl Embedder for LocalModel {
    fn name(&self) -> &str {
        &self.name
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let loaded = self.loaded.get_or_try_init(|| self.load()).await?;
        let mut vectors = Vec::with_capacity(texts.len());
        // A job for each text, so that a call that has timed out leaves little running.
        for text in texts {
            let (loaded, text) = (loaded.clone(), (*text).to_owned());
            vectors.push(blocking(move || loaded.embed(&text)).await.map_err(|cause| {
                Error::new(Code::Model, format!("the embedding model failed: {cause}")).hint("check its files")
            })?);
        }
        Ok(vectors)
    }
}
