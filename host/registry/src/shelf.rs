//! Artifacts on disk, in the cache and in a project's vendor folder. Nothing there is believed until it is checked.

use std::path::{Path, PathBuf};

use toolcell_core::lock::Pinned;
use toolcell_core::{Code, Digest, Error, Result};

use crate::layout::{Document, MAX_DEPTH, MAX_MANIFEST, MAX_WASM, Step};
use crate::signature::Signature;
use crate::{Artifact, files};

/// Of the folders' layout.
const VERSION: &str = "v1";
const MAX_SIGNATURES: u64 = 16 << 20;

/// Where a project's artifacts are looked for.
#[derive(Clone)]
pub struct Shelf {
    /// The vendor folder, then the cache.
    folders: [PathBuf; 2],
}

impl Shelf {
    /// The folder in a project that `vendor` fills.
    pub const VENDOR: &str = "toolcell-vendor";

    pub fn new(project: &Path, cache: &Path) -> Self {
        Self { folders: [project.join(Self::VENDOR), cache.join("artifacts")] }
    }

    /// The files whose coming, going or change matters to a pinned artifact.
    pub fn watched(&self, pinned: &Pinned) -> impl Iterator<Item = PathBuf> {
        let files = |it: &PathBuf| [blob(it, pinned.digest), blob(it, pinned.component), signatures(it, pinned.digest)];
        self.folders.iter().flat_map(files)
    }

    /// The first copy of a blob, whether or not it is whole.
    pub(crate) fn find(&self, digest: Digest) -> Result<PathBuf> {
        self.folders.iter().map(|folder| blob(folder, digest)).find(|path| path.exists()).ok_or_else(|| {
            Error::config(format!("sha256:{digest} is not installed on this machine"))
                .hint("run `toolcell install`; for a machine with no network, run `toolcell vendor` on one that has")
        })
    }

    /// Any copy of a blob that has its digest.
    pub(crate) fn whole(&self, digest: Digest) -> Option<Vec<u8>> {
        let mut copies = self.folders.iter().filter_map(|folder| files::read(&blob(folder, digest), MAX_WASM).ok());
        copies.find(|bytes| Digest::of(bytes) == digest)
    }

    /// The digests from a manifest down to its wasm, which is the last.
    pub(crate) fn chain(&self, mut digest: Digest) -> Result<Vec<Digest>> {
        let mut chain = vec![];
        while chain.len() < MAX_DEPTH {
            let path = self.find(digest)?;
            let bytes = files::read(&path, MAX_MANIFEST).ok().filter(|bytes| Digest::of(bytes) == digest);
            chain.push(digest);
            match Document::parse(&bytes.ok_or_else(|| Self::damaged(&path))?)?.step()? {
                Step::Manifest(next) => digest = next,
                Step::Wasm { layer, .. } => return Ok([chain, vec![layer.digest()?]].concat()),
            }
        }
        Err(crate::pull::too_deep())
    }

    /// The error for a stored file that does not have the digest in its name.
    pub fn damaged(path: &Path) -> Error {
        let is_vendored = path.ancestors().nth(3).is_some_and(|folder| folder.ends_with(Self::VENDOR));
        let command = if is_vendored { "vendor" } else { "install" };
        Error::new(Code::Tampered, format!("{} does not match its digest", path.display()))
            .hint(format!("it was damaged or tampered with; `toolcell {command}` fetches it again"))
    }

    pub(crate) fn signatures(&self, digest: Digest) -> Vec<Signature> {
        self.folders.iter().flat_map(|folder| read_signatures(folder, digest)).collect()
    }

    /// Puts an artifact in the cache, and gives the path of its wasm.
    pub fn keep(&self, artifact: &Artifact) -> Result<PathBuf> {
        let [_, cache] = &self.folders;
        Self::keep_in(cache, artifact)
    }

    /// Puts an artifact in a folder of this layout. The first manifest comes last, so that it stands for the whole.
    pub fn keep_in(folder: &Path, artifact: &Artifact) -> Result<PathBuf> {
        let known = read_signatures(folder, artifact.digest);
        let new: Vec<_> = artifact.signed.iter().map(|(_, it)| it).filter(|it| !known.contains(it)).collect();
        if !new.is_empty() {
            let all: Vec<_> = known.iter().chain(new).collect();
            files::write(&signatures(folder, artifact.digest), serde_json::json!(all).to_string().as_bytes())?;
        }
        for (digest, bytes) in artifact.blobs.iter().rev() {
            let path = blob(folder, *digest);
            if !files::read(&path, MAX_WASM).is_ok_and(|there| there == *bytes) {
                files::write(&path, bytes)?;
            }
        }
        Ok(blob(folder, artifact.component))
    }

    /// Where a marketplace's index is in a vendor folder.
    pub(crate) fn index_in(folder: &Path, marketplace: &str) -> PathBuf {
        folder.join(VERSION).join("marketplaces").join(marketplace)
    }
}

fn blob(folder: &Path, digest: Digest) -> PathBuf {
    folder.join(format!("{VERSION}/sha256/{digest}"))
}

fn signatures(folder: &Path, digest: Digest) -> PathBuf {
    folder.join(format!("{VERSION}/signatures/{digest}.json"))
}

fn read_signatures(folder: &Path, digest: Digest) -> Vec<Signature> {
    let bytes = files::read(&signatures(folder, digest), MAX_SIGNATURES).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}
