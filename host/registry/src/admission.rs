//! Whether a project may run an artifact.

use std::path::{Path, PathBuf};

use toolcell_core::config::{Config, Oci};
use toolcell_core::lock::Pinned;
use toolcell_core::{Code, Error, Result};
use toolcell_store::Store;

use crate::publishers::Rules;
use crate::signature::Verifier;
use crate::{Markets, Shelf};

/// A project's publishers, marketplaces and stored artifacts.
pub struct Admission<'a> {
    pub(crate) config: &'a Config,
    pub markets: Markets<'a>,
    pub shelf: Shelf,
}

impl<'a> Admission<'a> {
    /// `root` is the project's folder, and `cache` the user's cache.
    pub fn new(config: &'a Config, root: &'a Path, cache: &Path, store: &'a Store) -> Self {
        Self { config, markets: Markets { config, root, store }, shelf: Shelf::new(root, cache) }
    }

    /// What the lock says of a section.
    pub fn pinned<'o>(section: &str, oci: &'o Oci) -> Result<&'o Pinned> {
        oci.pinned.as_deref().ok_or_else(|| {
            Error::config(format!("oci://{} is not in toolcell.lock, so nobody has reviewed it", oci.reference))
                .hint(format!("run `toolcell update {section}` to review and pin it"))
        })
    }

    /// Checks, offline, that a pinned artifact is here, signed and not revoked. Gives the path of its wasm,
    /// whose digest and declaration are the caller's to compare once it has loaded.
    pub async fn open(&self, pinned: &Pinned) -> Result<PathBuf> {
        let rules = Rules::of(self.config, &pinned.source)?;
        self.markets.take_local(pinned).await?;
        self.markets.check(&[pinned.digest, pinned.component]).await?;
        let chain = self.shelf.chain(pinned.digest)?;
        if chain.last() != Some(&pinned.component) || pinned.source.digest.is_some_and(|own| own != pinned.digest) {
            return Err(Self::lock_differs("digests"));
        }
        self.markets.check(&chain).await?;
        let signatures = if rules.is_empty() { vec![] } else { self.shelf.signatures(pinned.digest) };
        let signed = rules.check(pinned.digest, &signatures).map_err(|error| {
            error.hint("if it has been signed since, `toolcell install` fetches that; otherwise ask the publisher")
        })?;
        let is_lost = |own: &&toolcell_core::lock::Signed| {
            !own.by_ceiling && signed.iter().all(|(it, _)| it.signer != own.signer)
        };
        if let Some(lost) = pinned.publisher.as_ref().filter(is_lost) {
            let message = format!(
                "it was reviewed as signed by `{}` ({}), which is not its publisher now",
                lost.name, lost.signer
            );
            return Err(Error::new(Code::Denied, message)
                .hint("restore that publisher in the config, or review the change with `toolcell update`"));
        }
        self.shelf.find(pinned.component)
    }

    /// The error for an artifact whose `what` is not what the lock says was reviewed.
    pub fn lock_differs(what: &str) -> Error {
        Error::new(Code::Tampered, format!("toolcell.lock does not match the artifact in its {what}"))
            .hint("restore the lock from version control, or review the artifact with `toolcell update`")
    }

    /// Each publisher's table, with its fingerprint or identity, or why it cannot be used.
    pub fn publishers(&self) -> impl Iterator<Item = (&str, Result<String>)> {
        self.config.publishers.iter().map(|(name, it)| (name.as_str(), Verifier::new(&it.signer).map(|it| it.id)))
    }
}
