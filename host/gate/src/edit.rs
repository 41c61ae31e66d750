//! Changing a project's config and its lock together.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use toolcell_core::config::Config;
use toolcell_core::file::{decode, read};
use toolcell_core::lock::Lock;
use toolcell_core::{Error, Result, crash_point};
use toolcell_store::Store;

use crate::{Project, workers};

/// How the name of a file starts until it is put in place.
const DRAFT: &str = ".toolcell-draft-";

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
        sweep(self.root());
        let is_new = file.symlink_metadata().is_err();
        let old_text = if is_new { String::new() } else { read_with_mark(&file).map_err(unwritable(&file))? };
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
        // A crash between the two leaves an entry without a section, which does no harm, or an old entry, from which
        // the same update can be made again.
        if after.config.tools.len() <= before.config.tools.len() {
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

/// A config's text, which keeps its byte order mark when it is written back. That is always as UTF-8.
fn read_with_mark(file: &Path) -> io::Result<String> {
    const MARK: &str = "\u{feff}";
    let bytes = read(file, Config::MAX_BYTES)?;
    Ok(format!("{}{}", if bytes.starts_with(MARK.as_bytes()) { MARK } else { "" }, decode(&bytes)?))
}

/// The lock in `root`, which is empty if there is none.
pub(crate) fn read_lock(root: &Path) -> Result<Lock> {
    let file = root.join(Lock::FILE_NAME);
    match read(&file, Lock::MAX_BYTES).and_then(|bytes| decode(&bytes)) {
        Ok(text) => Lock::parse(&text, &file.display().to_string()),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Lock::default()),
        Err(cause) => Err(Error::config(format!("cannot read {}: {cause}", file.display()))
            .hint("restore it from version control, or delete it and run `toolcell update`")),
    }
}

/// Deletes the drafts that a crash has left. Whoever calls this holds the folder's lock, so none is in use.
fn sweep(root: &Path) {
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(DRAFT.as_bytes()) {
            let _ = fs::remove_file(entry.path());
        }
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
    builder.prefix(DRAFT).permissions(kept.clone().unwrap_or(Permissions::from_mode(0o666)));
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
