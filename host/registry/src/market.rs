//! The configured marketplaces. The store keeps the newest index of each, and every revocation ever seen.

use std::path::{Path, PathBuf};

use reqwest::Method;
use reqwest::header::CACHE_CONTROL;
use toolcell_core::ceiling::Ceilings;
use toolcell_core::config::{Config, Location, Marketplace};
use toolcell_core::lock::Pinned;
use toolcell_core::text::{clip, harmless, one_line};
use toolcell_core::{Code, Digest, Error, Result};
use toolcell_store::Store;
use toolcell_store::markets::{Place, StoredIndex};

use crate::index::{self, Files, Index};
use crate::signature::{MAX_BUNDLE, Verifier};
use crate::transport::{Request, refused};
use crate::{Shelf, Transport};

/// A project's view of its marketplaces.
pub struct Markets<'a> {
    pub(crate) config: &'a Config,
    pub(crate) root: &'a Path,
    pub(crate) store: &'a Store,
}

/// The newest index that is known of a marketplace.
pub struct Known {
    pub name: String,
    pub index: Index,
    /// Why what the marketplace serves now was not taken.
    pub stale: Option<Error>,
    files: Files,
}

impl Known {
    /// Copies it into a vendor folder.
    pub fn vendor(&self, folder: &Path) -> Result<()> {
        self.files.write(&Shelf::index_in(folder, &self.name))
    }
}

struct Market<'a> {
    name: &'a str,
    location: Location,
    verifier: Verifier,
    place: Place,
    vendored: PathBuf,
    /// The newest serial that the lock took a tool from.
    floor: Option<i64>,
    store: &'a Store,
}

impl Markets<'_> {
    fn all(&self) -> impl Iterator<Item = Result<Market<'_>>> {
        self.config.marketplaces.iter().map(|(name, Marketplace { location, signer })| {
            let verifier = Verifier::new(signer).map_err(|error| error.at(format_args!("[marketplaces.{name}]")))?;
            let location = self.located(location);
            let listings = self.config.lock.tools.values().filter_map(|pinned| pinned.listing.as_ref());
            let floor = listings.filter(|listed| listed.marketplace == *name).map(|listed| listed.serial).max();
            let place = Place { signer: verifier.id.clone(), location: location.to_string() };
            Ok(Market { name, location, verifier, place, vendored: self.vendored(name), floor, store: self.store })
        })
    }

    fn located(&self, location: &Location) -> Location {
        match location {
            Location::Folder(path) => Location::Folder(self.root.join(path).components().collect()),
            web => web.clone(),
        }
    }

    fn vendored(&self, name: &str) -> PathBuf {
        Shelf::index_in(&self.root.join(Shelf::VENDOR), name)
    }

    /// Fetches every index. Where that fails, the last good one stands in; with none, it is an error.
    pub async fn refresh(&self, transport: &Transport) -> Vec<Result<Known>> {
        futures::future::join_all(self.all().map(async |market| market?.refresh(transport).await)).await
    }

    /// Each marketplace with the index that is stored for it, if any. It uses no network.
    pub async fn stored(&self) -> Vec<Result<Option<Known>>> {
        futures::future::join_all(self.all().map(async |market| market?.stored(None).await)).await
    }

    /// The index files on this machine, whose change may revoke something.
    pub fn watched(&self) -> Vec<PathBuf> {
        let folders = self.config.marketplaces.iter().flat_map(|(name, market)| match self.located(&market.location) {
            Location::Folder(own) => vec![self.vendored(name), own],
            Location::Web(_) => vec![self.vendored(name)],
        });
        folders.flat_map(|folder| [index::FILE_NAME, index::SIGNATURE_NAME].map(|name| folder.join(name))).collect()
    }

    /// Takes in the indexes that need no network: vendored ones, and those in a folder.
    pub(crate) async fn take_local(&self, pinned: &Pinned) -> Result<()> {
        for market in self.all().collect::<Result<Vec<_>>>()? {
            let mut fault = market.take_vendored().await.err();
            if let Location::Folder(folder) = &market.location
                && folder.exists()
            {
                fault = async { market.take(read(folder)?).await }.await.err().or(fault);
            }
            let is_needed = pinned.listing.as_ref().is_some_and(|listed| listed.marketplace == market.name);
            let is_known = self.store.index_head(&market.place).await?.is_some();
            match fault.map(|fault| market.blamed(fault)) {
                Some(fault) if is_known => tracing::warn!("{}", harmless(&fault.message)),
                Some(fault) => return Err(fault),
                None if is_needed && !is_known => {
                    let error = Error::config("its index is not on this machine, so what it revokes is not known");
                    return Err(market.blamed(error.hint("run `toolcell install`")));
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Fails if any marketplace has revoked any of these.
    pub async fn check(&self, digests: &[Digest]) -> Result<()> {
        for market in self.all().collect::<Result<Vec<_>>>()? {
            for digest in digests {
                let Some(reason) = self.store.revocation(&market.place.signer, *digest).await? else { continue };
                let reason = if reason.is_empty() { reason } else { format!(": {}", one_line(&reason)) };
                let message = format!("the marketplace `{}` has revoked sha256:{digest}{reason}", market.name);
                return Err(Error::new(Code::Denied, message)
                    .hint("`toolcell update` looks for another version, and `toolcell remove` takes the tool out"));
            }
        }
        Ok(())
    }
}

impl Market<'_> {
    async fn refresh(&self, transport: &Transport) -> Result<Known> {
        // A vendored index that is not good is passed over here, so that `vendor` can replace it.
        let _ = self.take_vendored().await;
        let stale = async { self.take(self.fetch(transport).await?).await }.await.err().map(|it| self.blamed(it));
        let known = self.stored(stale.clone()).await?;
        known.ok_or_else(|| stale.unwrap_or_else(|| Error::storage("keep the index", "it is gone from the store")))
    }

    async fn stored(&self, stale: Option<Error>) -> Result<Option<Known>> {
        let Some(StoredIndex { index, signature, .. }) = self.store.index(&self.place).await? else { return Ok(None) };
        Ok(Some(Known {
            name: self.name.into(),
            index: Index::parse(&index)?,
            stale,
            files: Files { index, signature },
        }))
    }

    async fn fetch(&self, transport: &Transport) -> Result<Files> {
        let home = match &self.location {
            Location::Folder(folder) => return read(folder),
            Location::Web(url) => url,
        };
        let get = async |name: &str, cap: u64| {
            let url = home.join(name).map_err(|cause| Error::config(cause.to_string()))?;
            Ceilings::current()?.check_destination("its index", "GET", &url)?;
            let response =
                transport.send(home, Request::new(Method::GET, url).header(CACHE_CONTROL, "no-cache")).await?;
            match response.status() {
                status if status.is_success() => transport.body(response, name, cap).await,
                status => Err(refused(home, status, &format!(" for {name}"))),
            }
        };
        let index = get(index::FILE_NAME, index::MAX_BYTES).await?;
        Ok(Files { index, signature: get(index::SIGNATURE_NAME, MAX_BUNDLE).await? })
    }

    /// It is no fault for a vendored index to be older than what this machine has seen since.
    async fn take_vendored(&self) -> Result<()> {
        if !self.vendored.exists() {
            return Ok(());
        }
        let taken = async { self.take(read(&self.vendored)?).await }.await;
        let is_superseded = self.store.index_head(&self.place).await?.is_some();
        taken.or_else(|error| if error.code == Code::Conflict && is_superseded { Ok(()) } else { Err(error) })
    }

    /// Stores an index that is signed, and newer than any before it.
    async fn take(&self, Files { index: bytes, signature }: Files) -> Result<()> {
        let (digest, head) = (Digest::of(&bytes), self.store.index_head(&self.place).await?);
        if head.is_some_and(|(_, known)| known == digest) {
            return Ok(());
        }
        self.verifier.check_file(&String::from_utf8_lossy(&signature), &bytes).map_err(|why| {
            let why = why.replace("by another key", "by another key, or over other contents");
            Error::new(Code::Tampered, format!("the signature of its index does not count: {}", clip(&why, 300)))
                .hint("check that the configured key is the marketplace's, and that both files are from one build")
        })?;
        let Index { serial, revoked, .. } = Index::parse(&bytes)?;
        let older = |than: i64| {
            Error::new(
                Code::Conflict,
                format!("its index is older than one seen before (serial {serial}, after {than})"),
            )
            .hint("somebody may be hiding a revocation; tell whoever runs the marketplace")
        };
        if let Some(floor) = self.floor.filter(|floor| serial < *floor) {
            return Err(older(floor));
        }
        let revoked = revoked.iter().map(|it| (it.digest, clip(&it.reason, 500).into_owned())).collect();
        self.store.keep_index(&self.place, StoredIndex { serial, digest, index: bytes, signature }, revoked).await?;
        // Another process may have stored this one, or a newer, meanwhile.
        match self.store.index_head(&self.place).await? {
            Some((newest, known)) if known != digest => Err(older(newest)),
            _ => Ok(()),
        }
    }

    fn blamed(&self, error: Error) -> Error {
        error.at(format_args!("the marketplace `{}`", self.name))
    }
}

fn read(folder: &Path) -> Result<Files> {
    Files::read(folder).map_err(|cause| {
        Error::new(Code::Registry, format!("cannot read {}: {cause}", folder.display()))
            .hint("name the folder that `toolcell index build --sign-key KEY` wrote")
    })
}
