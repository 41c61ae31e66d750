//! The compile cache. Its entries are keyed by digest and engine, written atomically, and checked
//! when they are read: whatever is missing or damaged is made again.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;
use toolcell_core::{Digest, Error, Result};
use wasmtime::component::Component;

use crate::Source;
use crate::compile::Compiler;
use crate::engine::Engine;

/// Raise it when the same component would be described or adapted differently.
const FORMAT: u32 = 3;
const DAY: Duration = Duration::from_secs(24 * 3600);

pub struct Cache {
    folder: PathBuf,
    compiler: Compiler,
    engine_id: u64,
}

impl Cache {
    pub fn new(folder: PathBuf, compiler: Compiler, engine: &Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        (FORMAT, env!("CARGO_PKG_VERSION"), engine.wasmtime.precompile_compatibility_hash()).hash(&mut hasher);
        Self { folder, compiler, engine_id: hasher.finish() }
    }

    fn path(&self, digest: Digest, extension: &str) -> PathBuf {
        self.folder.join(format!("{digest}-{:016x}.{extension}", self.engine_id))
    }

    pub fn note<T: DeserializeOwned>(&self, digest: Digest) -> Option<T> {
        let path = self.path(digest, "json");
        let (file, length) = checked(&path).ok()?;
        serde_json::from_reader(BufReader::new(file.take(length))).ok()
    }

    pub fn keep_note(&self, digest: Digest, note: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(note).map_err(io::Error::other);
        json.and_then(|json| self.write(self.path(digest, "json"), &json)).map_err(|error| self.unusable(error))
    }

    /// The component's machine code, compiled from `source` unless the cache has it whole.
    pub fn code(&self, engine: &Engine, digest: Digest, source: &Source) -> Result<Component> {
        let path = self.path(digest, "cwasm");
        let load = || {
            checked(&path)?;
            #[expect(unsafe_code, reason = "machine code cannot be validated")]
            // SAFETY: our compiler wrote the file, to a folder that is private to the user and hidden
            // from every cell, and its checksum shows that it is whole. It is replaced, never rewritten.
            unsafe {
                Component::deserialize_file(&engine.wasmtime, &path)
            }
        };
        load().or_else(|_| {
            // Other processes wait for this one's result, rather than all do the same work.
            let _alone = self.lock(digest).map_err(|error| self.unusable(error))?;
            load().or_else(|_| {
                let code = self.compiler.compile(&source.name(), &source.unchanged(digest)?, engine.layout)?;
                self.write(path.clone(), &code).map_err(|error| self.unusable(error))?;
                load().map_err(|error| {
                    Error::config(format!("the component does not fit in a cell: {}", error.root_cause()))
                        .hint("tell the tool's author; docs/limits.md has the limits")
                })
            })
        })
    }

    fn lock(&self, digest: Digest) -> io::Result<File> {
        self.create()?;
        let file = File::create(self.path(digest, "lock"))?;
        file.lock().map(|()| file)
    }

    fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)
    }

    /// Ends the file with a checksum. Readers of the formats inside ignore what follows them.
    fn write(&self, path: PathBuf, bytes: &[u8]) -> io::Result<()> {
        self.create()?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        let mut checksum = checksum_for(&path);
        checksum.update(bytes);
        // Linux caches a file in pieces as large as the writes that made it, and maps a piece whole
        // when any of it is touched. Small writes halve what a large component takes in memory.
        bytes.chunks(16 << 10).try_for_each(|piece| file.write_all(piece))?;
        file.write_all(&checksum.finalize().to_le_bytes())?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    }

    fn unusable(&self, cause: io::Error) -> Error {
        Error::storage(format_args!("write to the compile cache {}", self.folder.display()), cause)
    }

    pub fn collect(&self, age: Duration) -> u64 {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let freed = entries.filter_map(|entry| {
            let about = entry.metadata().ok()?;
            (about.modified().ok()?.elapsed().ok()? > age && fs::remove_file(entry.path()).is_ok())
                .then_some(about.len())
        });
        freed.sum()
    }
}

/// The checksum covers the entry's name, so that one entry cannot stand in for another.
fn checksum_for(path: &std::path::Path) -> crc32fast::Hasher {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(path.file_name().unwrap_or_default().as_encoded_bytes());
    checksum
}

/// Opens an entry that is whole, and gives the length of what it holds. It is read in small pieces,
/// since most of a large component's code is never needed in memory.
fn checked(path: &std::path::Path) -> io::Result<(File, u64)> {
    let mut file = File::open(path)?;
    // Reading ahead would cache it in large pieces; see `write`.
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random);
    let about = file.metadata()?;
    let length = about.len().checked_sub(4).ok_or(io::ErrorKind::InvalidData)?;
    let (mut checksum, mut reader) = (checksum_for(path), BufReader::with_capacity(64 << 10, (&file).take(length)));
    while let piece @ [_, ..] = reader.fill_buf()? {
        checksum.update(piece);
        let read = piece.len();
        reader.consume(read);
    }
    let mut expected = [0; 4];
    file.read_exact(&mut expected)?;
    if checksum.finalize().to_le_bytes() != expected {
        return Err(io::ErrorKind::InvalidData.into());
    }
    // The time of last change stands for the time of last use, which `collect` goes by.
    if about.modified()?.elapsed().is_ok_and(|age| age > DAY) {
        let _ = file.set_modified(SystemTime::now());
    }
    file.seek(SeekFrom::Start(0)).map(|_| (file, length))
}
