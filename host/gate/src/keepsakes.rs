//! Undo data and waiting change sets: folders in the state folder that a row of a store refers to.
//!
//! The projects on one machine may use different stores, and none knows the others' rows. So beside each folder of a
//! shared store stands a file that names that store, and a store collects only its own.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use toolcell_core::{Error, Result};
use toolcell_store::Store;

const MARK: &str = "store";

/// Empty for the state folder's own.
pub async fn mark_of(store: &Store) -> Result<String> {
    if store.is_shared() { Ok(store.server_secret("mark").await?.short()) } else { Ok(String::new()) }
}

/// Comes before `folder` is made.
pub async fn claim(store: &Store, folder: &Path) -> Result<()> {
    let mark = mark_of(store).await?;
    if mark.is_empty() {
        return Ok(());
    }
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder.parent().unwrap_or(folder))
        .and_then(|()| fs::write(folder.with_extension(MARK), mark))
        .map_err(|cause| Error::storage(format_args!("write {}", folder.display()), cause))
}

/// Deletes those in `parent` that are the store's, are not `needed`, and are older than `grace`. Those that it `had`
/// until now are its own whatever their mark, as after a migration.
pub fn keep_only(parent: &Path, mark: &str, [had, needed]: [&[String]; 2], grace: Duration) {
    let [had, needed] = [had, needed].map(|names| names.iter().map(std::ffi::OsStr::new).collect::<HashSet<_>>());
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let (folder, marker) = (entry.path().with_extension(""), entry.path().with_extension(MARK));
        let name = folder.file_name().unwrap_or_default();
        let age = entry.metadata().and_then(|about| about.modified()).map(|time| time.elapsed().unwrap_or_default());
        let is_own = || had.contains(name) || fs::read_to_string(&marker).unwrap_or_default() == mark;
        if !needed.contains(name) && age.is_ok_and(|age| age >= grace) && is_own() {
            let _ = fs::remove_dir_all(&folder);
            let _ = fs::remove_file(&marker);
        }
    }
}
