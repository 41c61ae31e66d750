//! Named locks as files that the operating system unlocks when their owner dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct FileLock {
    path: PathBuf,
    _file: File,
}

impl crate::database::Held for FileLock {}

impl FileLock {
    pub fn try_take(path: PathBuf) -> io::Result<Option<Self>> {
        loop {
            let file = File::options().write(true).create(true).truncate(false).open(&path)?;
            if !got(file.try_lock())? {
                return Ok(None);
            }
            // The last owner removes the file before it lets go; a lock on that one guards nothing.
            if file.metadata()?.nlink() > 0 {
                return Ok(Some(Self { path, _file: file }));
            }
        }
    }

    /// Looks with a shared lock, so that two who look do not take each other for the owner.
    pub fn is_held(path: &Path) -> io::Result<bool> {
        match File::open(path) {
            Ok(file) => Ok(!got(file.try_lock_shared())?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }
}

fn got(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
