//! The ceiling: an administrator's bounds on whatever a config, a flag or a program asks for.
//!
//! Ceilings belong to the process. Whoever is about to act asks for [`Ceilings::current`], so there is no
//! value that a front end could forget to pass on.

mod apply;
mod file;
mod folder;
mod models;
mod patterns;
#[cfg(test)]
mod tests;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use apply::{Bounds, Hold, Ruling};
pub use file::{Bound, Ceiling};
pub use folder::Folder;
pub use patterns::{Origin, Pattern};
use url::Url;
pub use watch::{SYSTEM, add, files};

use crate::config::{RequiredPublishers, SecretSource};
use crate::http_rule::{HttpRule, Target};
use crate::text::one_line;
use crate::{Code, Error, Result};

/// The ceilings in force at one moment. Each of them applies in full.
#[derive(Clone, Debug, Default)]
pub struct Ceilings(Arc<[Arc<Ceiling>]>);

/// Two are equal if they come from the same reading of the files.
impl PartialEq for Ceilings {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.0.iter().zip(&*other.0).all(|(a, b)| Arc::ptr_eq(a, b))
    }
}

impl FromIterator<Ceiling> for Ceilings {
    fn from_iter<I: IntoIterator<Item = Ceiling>>(ceilings: I) -> Self {
        Self(ceilings.into_iter().map(Arc::new).collect())
    }
}

impl Ceilings {
    /// Each ceiling that is in force.
    pub fn iter(&self) -> impl Iterator<Item = &Ceiling> {
        self.0.iter().map(|ceiling| &**ceiling)
    }

    /// Refuses a request that the host would send on its own account. `what` says to whom, or what for.
    pub fn check_destination(&self, what: &str, method: &str, url: &Url) -> Result<()> {
        let target = Target::new(url);
        let origin = url.origin().ascii_serialization();
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        // As for a tool, a wildcard does not reach this machine or an address.
        let needs_naming = url.domain().is_none() || host.rsplit('.').next() == Some("localhost");
        let refuses = |bound: &Bound| {
            let is_open = !needs_naming || bound.private_hosts.iter().flatten().any(|glob| glob.matches(host));
            let admits = |rule: &HttpRule| rule.admits(method, &target) && (is_open || !rule.url.has_wildcard_host());
            bound.http.as_ref().is_some_and(|all| !all.iter().any(admits))
        };
        self.check("http", refuses, || format!("{what} needs `{method} {origin}{}`, which", url.path()))
    }

    /// Refuses a secret that the host would send by itself, to `url` if it goes over HTTP.
    /// The path of a `file:` secret must be a real one.
    pub fn check_secret(&self, from: &SecretSource, url: Option<&Url>) -> Result<()> {
        let target = url.map(Target::new);
        self.check("secrets", |bound| !bound.admits_secret(from, target.as_ref()), || format!("this use of `{from}`"))
    }

    /// Refuses a file that the host would open for a tool. `real` has no links, and `project` is the config's folder.
    pub fn check_file(&self, real: &Path, project: &Path, write: bool) -> Result<()> {
        let what = || format!("`{}`", real.display());
        let refuses = |bound: &Bound, write| {
            bound.folders(write).is_some_and(|mut all| !all.any(|folder| folder.holds(real, project)))
        };
        self.check("read", |bound| refuses(bound, false), what)?;
        self.check("write", |bound| write && refuses(bound, true), what)
    }

    /// Refuses a database, given by its URL without a password or by its real path.
    pub fn check_database(&self, address: &str) -> Result<()> {
        let refuses = |bound: &Bound| !Pattern::admits(bound.databases.as_deref(), address);
        self.check("databases", refuses, || format!("the database `{address}`"))
    }

    /// Refuses a source before it is fetched or loaded. `project` is the config's folder.
    pub fn check_source(&self, origin: &Origin, project: &Path) -> Result<()> {
        self.iter().try_for_each(|ceiling| ceiling.check_source(origin, project))
    }

    /// The publishers of each ceiling that requires any. None of them stands in for another, or for a config's.
    pub fn required_publishers(&self) -> Vec<RequiredPublishers> {
        let all = self.iter().map(|ceiling| &ceiling.publishers);
        all.filter(|it| it.everywhere || !it.publishers.is_empty()).cloned().collect()
    }

    /// What no tool may write: the places of the process's ceilings, and the keys that these name.
    pub fn own_files(&self) -> Vec<PathBuf> {
        let keys = self.iter().flat_map(|ceiling| {
            let signers = ceiling.publishers.publishers.values().filter_map(|publisher| publisher.signer.file());
            signers.map(|key| file::beside(ceiling.file().as_ref(), key))
        });
        keys.chain(files()).collect()
    }

    /// Whether any ceiling goes by where a component comes from.
    pub fn bounds_sources(&self) -> bool {
        self.iter().any(|ceiling| {
            ceiling.sources.is_some()
                || ceiling.publishers.everywhere
                || ceiling.bounds().any(|bound| bound.source.is_some())
        })
    }

    fn check(&self, key: &str, refuses: impl Fn(&Bound) -> bool, what: impl Fn() -> String) -> Result<()> {
        let bound = self.iter().map(|ceiling| &ceiling.every).find(|bound| refuses(bound));
        bound.map_or(Ok(()), |bound| Err(refusal(format!("{} is {}", what(), bound.outside(key)))))
    }
}

/// The hint for whatever a ceiling decides.
pub const ASK_THE_ADMINISTRATOR: &str = "no config or flag lifts a ceiling; ask whoever maintains it";

fn refusal(message: String) -> Error {
    Error::new(Code::Denied, one_line(&message)).hint(ASK_THE_ADMINISTRATOR)
}
