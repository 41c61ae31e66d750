use std::cell::RefCell;
use std::fs;
use std::io::{Read, Result, Seek, SeekFrom};
use std::path::PathBuf;

use super::{Entry, Kind, Stat, relative};

thread_local! {
    /// The folder that stands in for the cell's root.
    pub static ROOT: RefCell<PathBuf> = RefCell::default();
}

/// Has the methods of its twin in `wasi.rs`.
pub struct Handle(PathBuf);

impl Handle {
    pub fn root() -> Result<Self> {
        Ok(Self(ROOT.with_borrow(Clone::clone)))
    }

    fn join(&self, path: &str) -> PathBuf {
        self.0.join(relative(path))
    }

    pub fn open(&self, path: &str) -> Result<Self> {
        fs::File::open(self.join(path)).map(|_| Self(self.join(path)))
    }

    pub fn write(&self, path: &str, bytes: &[u8]) -> Result<()> {
        fs::write(self.join(path), bytes)
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<(Vec<u8>, bool)> {
        let (mut file, mut bytes) = (fs::File::open(&self.0)?, Vec::new());
        file.seek(SeekFrom::Start(offset))?;
        let count = file.take(length as u64).read_to_end(&mut bytes)?;
        Ok((bytes, count < length))
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        let entry = |entry: fs::DirEntry| {
            Ok(Entry { name: entry.file_name().to_string_lossy().into(), kind: stat(entry.metadata()?).kind })
        };
        fs::read_dir(&self.0)?.map(|found| entry(found?)).collect()
    }

    pub fn stat(&self) -> Result<Stat> {
        fs::metadata(&self.0).map(stat)
    }

    pub fn stat_at(&self, path: &str) -> Result<Stat> {
        fs::symlink_metadata(self.join(path)).map(stat)
    }

    pub fn create_folder(&self, path: &str) -> Result<()> {
        fs::create_dir(self.join(path))
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        fs::rename(self.join(from), self.join(to))
    }

    pub fn remove_file(&self, path: &str) -> Result<()> {
        fs::remove_file(self.join(path))
    }

    pub fn remove_folder(&self, path: &str) -> Result<()> {
        fs::remove_dir(self.join(path))
    }
}

fn stat(metadata: fs::Metadata) -> Stat {
    let kind = match metadata.file_type() {
        kind if kind.is_file() => Kind::File,
        kind if kind.is_dir() => Kind::Folder,
        kind if kind.is_symlink() => Kind::Link,
        _ => Kind::Special,
    };
    Stat { kind, size: metadata.len() }
}
