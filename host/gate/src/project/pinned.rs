//! Sections that come from a registry. Each is checked against the lock whenever it loads.

use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::watch;
use toolcell_core::config::Oci;
use toolcell_core::text::harmless;
use toolcell_core::{Code, Digest, Result};
use toolcell_registry::{Admission, Shelf, Transport};
use toolcell_sandbox::{Component, Sandbox, Source};
use toolcell_store::Store;

use crate::{Gate, Home, Project};

/// How often a server asks its marketplaces for new revocations.
const REFRESH: Duration = Duration::from_secs(3600);

impl Project {
    /// Loads a section's artifact, offline, if it is signed, not revoked, and exactly what was reviewed.
    pub async fn load_pinned(
        &self,
        home: &Home,
        store: &Store,
        sandbox: &Sandbox,
        section: &str,
        oci: &Oci,
    ) -> Result<Component> {
        let pinned = Admission::pinned(section, oci)?;
        let file = self.admission(home, store).open(pinned).await?;
        let source = Source::File(file.clone());
        // The sandbox hashes the file, and runs no bytes but those that have that digest.
        let is_whole = || source.read().is_ok_and(|bytes| Digest::of(bytes) == pinned.component);
        match sandbox.load(source.clone()).await {
            Ok(component) if component.digest() != pinned.component => Err(Shelf::damaged(&file)),
            Ok(component) if component.declaration() != pinned.declaration => {
                Err(Admission::lock_differs("declaration"))
            }
            Err(error) if error.code != Code::Storage && !is_whole() => Err(Shelf::damaged(&file)),
            loaded => loaded,
        }
    }

    /// The project's publishers, marketplaces and stored artifacts.
    pub fn admission<'a>(&'a self, home: &Home, store: &'a Store) -> Admission<'a> {
        Admission::new(&self.config, self.root(), &home.cache, store)
    }

    /// The files that decide which artifacts may run, besides the lock. No tool may write them.
    pub(crate) fn admission_files(&self) -> impl Iterator<Item = PathBuf> {
        let vendor = self.config.artifacts().next().map(|_| self.root().join(Shelf::VENDOR));
        self.config.key_files().map(|file| self.root().join(file)).chain(vendor)
    }
}

impl Gate {
    pub(crate) async fn load_artifact(&self, section: &str, oci: &Oci) -> Result<Component> {
        self.project().load_pinned(&self.0.home, self.store(), &self.0.sandbox, section, oci).await
    }

    /// The stored artifacts and local indexes of `project`, for a server to watch.
    pub(crate) fn watched(&self, project: &Project) -> Vec<PathBuf> {
        let admission = project.admission(&self.0.home, self.store());
        let pinned = project.config.artifacts().filter_map(|(_, oci)| oci.pinned.as_ref());
        pinned.flat_map(|pinned| admission.shelf.watched(pinned)).chain(admission.markets.watched()).collect()
    }
}

/// Fetches the indexes of a server's marketplaces, at once and then hourly. The follower sees what that stores.
pub(crate) async fn keep_refreshing(gates: watch::Sender<Gate>) {
    let refresh = async {
        loop {
            let gate = gates.borrow().clone();
            if gate.project().config.artifacts().next().is_some() {
                let admission = gate.project().admission(&gate.0.home, gate.store());
                let known = admission.markets.refresh(&Transport::new(false, None)).await;
                for error in known.into_iter().filter_map(|known| known.map_or_else(Some, |known| known.stale)) {
                    tracing::warn!("new revocations may be missed: {}", harmless(&error.message));
                }
            }
            drop(gate);
            tokio::time::sleep(REFRESH).await;
        }
    };
    tokio::select! { () = gates.closed() => {}, () = refresh => {} }
}
