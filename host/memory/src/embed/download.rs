//! Fetching a model's files, once. A file gets its name only when it is whole and checked.

use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use reqwest::{NoProxy, Proxy};
use sha2::{Digest as _, Sha256};
use toolcell_core::ceiling::Ceilings;
use toolcell_core::config::Size;
use toolcell_core::{Code, Digest, Env, Error, Result};
use url::Url;

pub const CONFIG: &str = "config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const WEIGHTS: &str = "model.safetensors";
pub const FILES: [&str; 3] = [CONFIG, TOKENIZER, WEIGHTS];

const HUB: &str = "https://huggingface.co";
/// For each of `FILES`.
const MAX_BYTES: [Size; 3] = [Size(1 << 20), Size(64 << 20), Size(2 << 30)];
const SILENCE: Duration = Duration::from_secs(30);
const MAX_TIME: Duration = Duration::from_secs(3600);
const MAX_REDIRECTS: usize = 5;
const REPORT_EVERY: Duration = Duration::from_secs(2);

const PINNED: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// The SHA-256 of each of its `FILES`.
const DIGESTS: [&str; 3] = [
    "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
    "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
    "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
];

pub struct Download {
    name: String,
    endpoint: String,
    env: Env,
}

impl Download {
    pub fn new(name: &str, env: &Env) -> Self {
        let endpoint = env.get("HF_ENDPOINT").unwrap_or(HUB).trim().trim_end_matches('/').into();
        Self { name: name.into(), endpoint, env: env.clone() }
    }

    fn is_pinned(&self) -> bool {
        self.name.eq_ignore_ascii_case(PINNED)
    }

    /// Files that nothing vouches for are kept by where they came from, so one project's mirror cannot serve another.
    pub fn folder(&self, models: &Path) -> PathBuf {
        let name = self.name.replace('/', "--");
        models.join(if self.is_pinned() { name } else { format!("{name}-{}", Digest::of(&self.endpoint).short()) })
    }

    /// Fetches whichever files the folder lacks.
    pub async fn complete(&self, folder: &Path) -> Result<()> {
        for (n, file) in FILES.into_iter().enumerate().filter(|(_, file)| !folder.join(file).exists()) {
            let fetch = self.fetch(folder, file, MAX_BYTES[n], self.is_pinned().then_some(DIGESTS[n]));
            tokio::time::timeout(MAX_TIME, fetch)
                .await
                .unwrap_or_else(|_| Err(self.failed(file, "it took over an hour")))?;
        }
        Ok(())
    }

    fn failed(&self, file: &str, cause: impl std::fmt::Display) -> Error {
        Error::new(Code::Model, format!("cannot download `{file}` of {}: {cause}", self.name))
            .hint("try again, set HF_ENDPOINT to a mirror, or put the model in a folder and name that as `embedding`")
    }

    /// Without the URL, which may hold a password or a signature.
    fn broke(&self, file: &str, error: reqwest::Error) -> Error {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        self.failed(file, causes.last().map(ToString::to_string).unwrap_or_default())
    }

    async fn fetch(&self, folder: &Path, file: &str, max: Size, digest: Option<&str>) -> Result<()> {
        let unwritable = |cause| Error::storage(format_args!("write to {}", folder.display()), cause);
        let mut response = self.get(file).await?;
        let too_large = || self.failed(file, format_args!("it is larger than {max}"));
        let size = response.content_length();
        if size.is_some_and(|size| size > max.0) {
            return Err(too_large());
        }
        let size = size.map_or_else(|| "unknown size".into(), |size| Size(size).to_string());
        if file == WEIGHTS {
            tracing::info!("downloading {} ({size}); this happens once", self.name);
        }
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unwritable)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder).map_err(unwritable)?;
        let (mut hasher, mut done, mut reported) = (Sha256::new(), 0, Instant::now());
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broke(file, error))? {
            done += chunk.len() as u64;
            if done > max.0 {
                return Err(too_large());
            }
            hasher.update(&chunk);
            draft.write_all(&chunk).map_err(unwritable)?;
            if reported.elapsed() > REPORT_EVERY {
                tracing::info!("{} of {size}", Size(done));
                reported = Instant::now();
            }
        }
        if digest.is_some_and(|digest| digest != hex::encode(hasher.finalize())) {
            return Err(self.failed(file, "its digest is not the one that toolcell knows"));
        }
        draft.as_file().sync_all().map_err(unwritable)?;
        draft.persist(folder.join(file)).map(drop).map_err(|cause| unwritable(cause.error))
    }

    /// Follows redirects itself, so that the ceiling sees each address.
    async fn get(&self, file: &str) -> Result<reqwest::Response> {
        let url = Url::parse(&format!("{}/{}/resolve/main/{file}", self.endpoint, self.name)).ok();
        let mut url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            Error::config("`HF_ENDPOINT` is not an HTTP address").hint("write it as `https://HOST`, or unset it")
        })?;
        for _ in 0..=MAX_REDIRECTS {
            Ceilings::current()?.check_destination("the download of the embedding model", "GET", &url)?;
            let response =
                self.client(&url, file)?.get(url.clone()).send().await.map_err(|error| self.broke(file, error))?;
            let location = response.headers().get("location").and_then(|to| url.join(to.to_str().ok()?).ok());
            match (response.status(), location) {
                (reqwest::StatusCode::OK, _) => return Ok(response),
                (status, Some(next)) if status.is_redirection() && ["https", url.scheme()].contains(&next.scheme()) => {
                    url = next
                }
                (status, _) => return Err(self.failed(file, format_args!("the server answered {status}"))),
            }
        }
        Err(self.failed(file, "it was redirected too often"))
    }

    fn client(&self, url: &Url, file: &str) -> Result<reqwest::Client> {
        // This fails only if the program has chosen its own provider, which will do.
        #[allow(deprecated, reason = "ring is the one provider that this workspace builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("toolcell/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(SILENCE)
            .read_timeout(SILENCE);
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        } else if let Some(proxy) = self.env.proxy(url.scheme()) {
            let route = Proxy::all(proxy.url).map_err(|_| proxy.unusable())?;
            builder = builder.proxy(route.no_proxy(NoProxy::from_string(proxy.exceptions)));
        }
        builder.build().map_err(|error| self.broke(file, error))
    }
}
