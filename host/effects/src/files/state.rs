//! What a path holds before or after a change, and whether the disk agrees.

use std::io;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Code, Digest, Error, Result};

use super::Kind;
use super::disk::{self, Meta};

/// Stored in plans, so its shape never changes. What is `None` is left to the system.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum State {
    Absent,
    Folder { mode: Option<u32> },
    File(FileState),
    Link { target: String },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FileState {
    pub digest: Digest,
    pub size: u64,
    pub mode: Option<u32>,
    pub owner: Option<(u32, u32)>,
    pub modified: Option<SystemTime>,
}

impl FileState {
    pub fn new(digest: Digest, meta: &Meta) -> Self {
        Self { digest, size: meta.size, mode: Some(meta.mode), owner: Some(meta.owner), modified: Some(meta.modified) }
    }
}

impl State {
    pub fn file(&self) -> Option<&FileState> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    /// Whether the two are alike in all but the [details](Self::details_differ).
    pub fn same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Absent, Self::Absent) | (Self::Folder { .. }, Self::Folder { .. }) => true,
            (Self::File(a), Self::File(b)) => a.digest == b.digest && a.mode.zip(b.mode).is_none_or(|(a, b)| a == b),
            (Self::Link { target: a }, Self::Link { target: b }) => a == b,
            _ => false,
        }
    }

    /// Whether `goal` sets a file's time or a folder's mode to something else than this has.
    pub fn details_differ(&self, goal: &Self) -> bool {
        match (self, goal) {
            (Self::File(file), Self::File(goal)) => goal.modified.is_some() && goal.modified != file.modified,
            (Self::Folder { mode }, Self::Folder { mode: goal }) => goal.is_some() && goal != mode,
            _ => false,
        }
    }

    /// The state of what `meta` describes. `None` if it has changed since, or is a special file.
    pub fn of(real: &str, meta: Option<&Meta>) -> io::Result<Option<Self>> {
        let Some(meta) = meta else { return Ok(Some(Self::Absent)) };
        let state = match meta.kind {
            Kind::Directory => Ok(Some(Self::Folder { mode: Some(meta.mode) })),
            Kind::Symlink => disk::read_link(real).map(|target| Some(Self::Link { target })),
            Kind::File => {
                digest_of(real, meta).map(|digest| digest.map(|digest| Self::File(FileState::new(digest, meta))))
            }
            Kind::Other => Ok(None),
        };
        state.or_else(|error| if disk::is_gone(&error) { Ok(None) } else { Err(error) })
    }
}

/// What is at a path now.
pub struct Current {
    pub meta: Option<Meta>,
    /// `None` for what is none of the expected states.
    pub state: Option<State>,
}

impl Current {
    /// A file of an unexpected size is not read, however large it is.
    pub fn at<'a>(real: &str, expected: impl IntoIterator<Item = &'a State>) -> Result<Self> {
        let meta = disk::find(real).map_err(unreadable(real))?;
        let mut sizes = expected.into_iter().filter_map(State::file).map(|file| file.size);
        if meta.is_some_and(|meta| meta.kind == Kind::File && !sizes.any(|size| size == meta.size)) {
            return Ok(Self { meta, state: None });
        }
        Ok(Self { state: State::of(real, meta.as_ref()).map_err(unreadable(real))?, meta })
    }

    pub fn is(&self, state: &State) -> bool {
        self.state.as_ref().is_some_and(|current| current.same(state))
    }
}

pub fn unreadable(real: &str) -> impl Fn(io::Error) -> Error {
    move |error| Error::storage(format_args!("read `{}`", one_line(real)), error).hint("check its permissions")
}

/// Passes up to `len` bytes from `read_at` to `write`, a piece at a time.
pub fn stream(
    len: u64,
    read_at: impl Fn(&mut [u8], u64) -> io::Result<usize>,
    mut write: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    const PIECE: u64 = 256 << 10;
    let mut buffer = vec![0; len.min(PIECE) as usize];
    let mut done = 0;
    while done < len {
        let count = read_at(&mut buffer[..(len - done).min(PIECE) as usize], done)?;
        if count == 0 {
            break;
        }
        write(&buffer[..count])?;
        done += count as u64;
    }
    Ok(())
}

/// [`stream`], and the digest of what passed.
pub fn stream_digest(
    len: u64,
    read_at: impl Fn(&mut [u8], u64) -> io::Result<usize>,
    out: &mut impl io::Write,
) -> io::Result<Digest> {
    let mut hasher = Sha256::new();
    stream(len, read_at, |bytes| {
        hasher.update(bytes);
        out.write_all(bytes)
    })?;
    Ok(Digest(hasher.finalize().into()))
}

/// The digest of the file that `meta` describes, or `None` if it has changed since.
pub fn digest_of(real: &str, meta: &Meta) -> io::Result<Option<Digest>> {
    let file = disk::open(real)?;
    let unchanged = || Meta::of(&file).map(|now| now.stamp() == meta.stamp());
    if !unchanged()? {
        return Ok(None);
    }
    let digest = stream_digest(meta.size, |buffer, offset| file.read_at(buffer, offset), &mut io::sink())?;
    Ok(unchanged()?.then_some(digest))
}

/// Names the first few of the paths that somebody else has changed.
pub fn conflict(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Error {
    const MAX_NAMED: usize = 10;
    let mut paths = paths.into_iter();
    let named: Vec<_> =
        paths.by_ref().take(MAX_NAMED).map(|path| format!("`{}`", one_line(&clip(path.as_ref(), 256)))).collect();
    let more = Some(paths.count()).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    Error::new(Code::Conflict, format!("{}{} changed meanwhile", named.join(", "), more.unwrap_or_default()))
        .hint("no file was changed; call the tool again, so that it starts from what is there now")
}

/// Fails with [`conflict`] unless there are no paths.
pub fn no_conflict(paths: Vec<&str>) -> Result<()> {
    if paths.is_empty() { Ok(()) } else { Err(conflict(paths)) }
}
