//! What the operations of a [`View`](super::View) take and return.

use std::io;
use std::time::SystemTime;

use toolcell_core::{Code, Error};

/// A failure that the guest sees and may handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errno {
    Access,
    NoEntry,
    Exist,
    NotDirectory,
    IsDirectory,
    NotEmpty,
    Invalid,
    Loop,
    NameTooLong,
    BadDescriptor,
    NotPermitted,
    Unsupported,
    Io,
}

/// Why an operation failed.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// The guest sees it.
    Errno(Errno),
    /// Ends the call: `limit`, `storage` or `conflict`.
    Fatal(Error),
}

impl Fault {
    pub(super) fn limit(message: String, hint: &str) -> Self {
        Self::Fatal(Error::new(Code::Limit, message).hint(hint))
    }
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        Self::Errno(errno)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        use rustix::io::Errno as Os;
        Self::Errno(match Os::from_io_error(&error) {
            Some(Os::ACCESS | Os::ROFS) => Errno::Access,
            Some(Os::PERM) => Errno::NotPermitted,
            Some(Os::NOENT) => Errno::NoEntry,
            Some(Os::NOTDIR) => Errno::NotDirectory,
            Some(Os::ISDIR) => Errno::IsDirectory,
            Some(Os::INVAL) => Errno::Invalid,
            Some(Os::LOOP) => Errno::Loop,
            Some(Os::NAMETOOLONG) => Errno::NameTooLong,
            _ => Errno::Io,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
    Symlink,
    /// A FIFO, socket or device. It is listed, and cannot be opened or changed.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stat {
    pub kind: Kind,
    pub size: u64,
    pub modified: Option<SystemTime>,
    pub accessed: Option<SystemTime>,
    pub changed: Option<SystemTime>,
    /// Like an inode number.
    pub id: u64,
}

/// One name in a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    pub kind: Kind,
}

/// How to open a path.
#[derive(Clone, Copy, Debug, Default)]
pub struct Open {
    pub read: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub truncate: bool,
    /// Fail unless the path is a folder.
    pub directory: bool,
    /// Follow a symbolic link at the end of the path.
    pub follow: bool,
}

/// An open file or folder. A view never reuses one, so a stale one gives [`Errno::BadDescriptor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle(pub(super) u64);
