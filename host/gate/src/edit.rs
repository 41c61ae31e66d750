//! Changing a project's config and its lock together.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use toolcell_core::config::Config;
use toolcell_core::lock::Lock;
use toolcell_core::{Error, Result, crash_point};
use toolcell_store::Store;

use crate::project::read_text;
use crate::{Project, workers};

impl Project {
    /// Applies `change` to the config's text and the lock as they are now, and writes both or neither.
    ///
    /// The result is trusted only if the project was trusted until now, or had no config.
    pub async fn edit(&self, store: &Store, change: impl FnOnce(&mut String, &mut Lock) -> Result<()>) -> Result<Self> {
        let file = self.file().map_or_else(|| self.root().join(Config::FILE_NAME), Into::into);
        let (root, lock_file) = (self.root().to_owned(), self.root().join(Lock::FILE_NAME));
        let _alone = workers::blocking(move || {
            File::open(&root).and_then(|folder| folder.lock().map(|()| folder)).map_err(unwritable(&root))
        })
        .await?;
        let is_new = file.symlink_metadata().is_err();
        let old_text = if is_new { String::new() } else { read_text(&file).map_err(unwritable(&file))? };
        let before = self.reread(&file, &old_text, read_lock(self.root())?)?;
        let was_trusted = is_new || before.untrusted(store).await?.is_none();

        let (mut text, mut lock) = (old_text.clone(), Lock::clone(&before.config.lock));
        change(&mut text, &mut lock)?;
        if text.len() as u64 > Config::MAX_BYTES {
            return Err(Error::config("the config would be larger than 1 MiB").hint("remove a tool"));
        }
        let (old_lock, new_lock) = (before.config.lock.to_text()?, lock.to_text()?);
        let after = self.reread(&file, &text, lock)?;

        // A config that is a link stays one.
        let config = (file.canonicalize().unwrap_or(file), text, old_text);
        let mut files = [(lock_file, new_lock, old_lock), config];
        // An entry without a section does no harm, so that is what a crash between the two leaves.
        if after.config.tools.len() < before.config.tools.len() {
            files.reverse();
        }
        replace(files.into_iter().filter(|(_, new, old)| new != old).map(|(path, new, _)| (path, new)))?;
        if was_trusted {
            // Nobody has seen the `.env` of a folder that had no config.
            if is_new { after.clone().without_dotenv() } else { after.clone() }.trust(store).await?;
        }
        Ok(after)
    }
}

/// The lock in `root`, which is empty if there is none.
pub(crate) fn read_lock(root: &Path) -> Result<Lock> {
    let file = root.join(Lock::FILE_NAME);
    match toolcell_registry::files::read(&file, Lock::MAX_BYTES).and_then(|bytes| io::read_to_string(&bytes[..])) {
        Ok(text) => Lock::parse(&text, &file.display().to_string()),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Lock::default()),
        Err(cause) => Err(Error::config(format!("cannot read {}: {cause}", file.display()))
            .hint("restore it from version control, or delete it and run `toolcell update`")),
    }
}

/// Writes everything before it renames anything, and takes back the first rename if a later one fails.
fn replace(files: impl Iterator<Item = (PathBuf, String)>) -> Result<()> {
    let drafts = files.map(|(path, text)| {
        let drafts =
            || Ok((draft(&path, text.as_bytes())?, fs::read(&path).ok().map(|old| draft(&path, &old)).transpose()?));
        drafts().map_err(unwritable(&path)).map(|(new, old)| (path.clone(), new, old))
    });
    let mut done: Vec<(PathBuf, Option<NamedTempFile>)> = vec![];
    for (path, new, old) in drafts.collect::<Result<Vec<_>>>()? {
        crash_point();
        if let Err(failure) = new.persist(&path) {
            for (path, old) in done {
                let _ = old.map_or_else(|| fs::remove_file(&path), |old| fs::rename(old, &path));
            }
            return Err(unwritable(&path)(failure.error));
        }
        done.push((path, old));
    }
    Ok(())
}

fn draft(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let kept = fs::metadata(path).ok().map(|about| about.permissions());
    if kept.as_ref().is_some_and(Permissions::readonly) {
        return Err(io::Error::other("it is read-only"));
    }
    let mut builder = tempfile::Builder::new();
    builder.prefix(".toolcell-").permissions(kept.clone().unwrap_or(Permissions::from_mode(0o666)));
    let mut draft = builder.tempfile_in(path.parent().unwrap_or(path))?;
    draft.write_all(bytes)?;
    kept.map_or(Ok(()), |kept| draft.as_file().set_permissions(kept))?;
    draft.as_file().sync_all().map(|()| draft)
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| {
        Error::storage(format_args!("change {}", path.display()), cause)
            .hint("check that the disk has room, and that the file and its folder are writable")
    }
}
