//! The folder being written. It takes the place of an earlier bundle whole, and of nothing else.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use toolcell_core::{Digest, Error, Result};

/// Lists every other file with its digest, in the form that `sha256sum -c` reads.
const SUMS: &str = "SHA256SUMS";

pub struct Bundle {
    out: PathBuf,
    scratch: TempDir,
}

impl Bundle {
    pub fn begin(out: &Path) -> Result<Self> {
        let failed = |cause| failure("write", out, cause);
        let out = std::path::absolute(out).map_err(failed)?;
        if out.symlink_metadata().is_ok() {
            let known = fs::read_to_string(out.join(SUMS)).unwrap_or_default();
            if let Some((path, _)) = sums(&out).map_err(failed)?.iter().find(|(_, line)| !known.contains(*line)) {
                let message = format!("{} was not written by `toolcell deploy`, or has been edited", path.display());
                return Err(Error::config(message).hint("move it away, or choose another folder with `--out`"));
            }
        }
        let parent = out.parent().unwrap_or(&out);
        let scratch = fs::create_dir_all(parent).and_then(|()| TempDir::with_prefix_in(".toolcell-", parent));
        Ok(Self { scratch: scratch.map_err(failed)?, out })
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.scratch.path().join("new").join(name)
    }

    /// Whether `path` is where a bundle is or will be.
    pub fn is_own(&self, path: &Path) -> bool {
        path == self.out || path == self.scratch.path() || path.join(SUMS).exists() && path.join("start").exists()
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        let written = fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| fs::write(&path, contents));
        written.map_err(|cause| failure("write", &self.out, cause)).map(|()| path)
    }

    pub fn write_program(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        fs::set_permissions(self.write(name, contents)?, PermissionsExt::from_mode(0o755))
            .map_err(|cause| failure("write", &self.out, cause))
    }

    pub fn finish(self) -> Result<PathBuf> {
        let (failed, new) = (|cause| failure("write", &self.out, cause), self.path(""));
        self.write(SUMS, sums(&new).map_err(failed)?.into_values().collect::<String>())?;
        let old = self.scratch.path().join("old");
        if self.out.symlink_metadata().is_ok() {
            fs::rename(&self.out, &old).map_err(failed)?;
        }
        fs::rename(new, &self.out).inspect_err(|_| _ = fs::rename(&old, &self.out)).map_err(failed)?;
        Ok(self.out)
    }
}

pub fn failure(doing: &str, path: &Path, cause: io::Error) -> Error {
    match doing {
        "write" => Error::unwritable(path.display(), &cause, "check the path"),
        _ => Error::config(format!("cannot {doing} {}: {cause}", path.display())).hint("check the path"),
    }
}

/// The line of each file under `root`.
fn sums(root: &Path) -> io::Result<BTreeMap<PathBuf, String>> {
    let (mut lines, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    let is_bundle = root.join(SUMS).exists();
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let (kind, path) = entry.and_then(|entry| Ok((entry.file_type()?, entry.path())))?;
            if kind.is_dir() {
                folders.push(path);
            } else if !is_bundle || path != root.join(SUMS) {
                let digest = if kind.is_file() { Digest::of(fs::read(&path)?) } else { Digest::default() };
                let line = format!("{digest}  {}\n", path.strip_prefix(root).unwrap_or(&path).display());
                lines.insert(path, line);
            }
        }
    }
    Ok(lines)
}
