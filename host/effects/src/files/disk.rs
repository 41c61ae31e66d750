//! The only way to granted files. Nothing here follows a symbolic link, in any component.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, SystemTime};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata, MetadataExt};
use rustix::fs::{Access, AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno as Os;

use super::path::{parts, split};
use super::{Entry, Kind, Stat};

/// Tells a file from all others that exist at the same time.
pub type Identity = (u64, u64);

#[derive(Clone, Copy, Debug)]
pub struct Meta {
    pub kind: Kind,
    pub identity: Identity,
    pub size: u64,
    pub links: u64,
    pub mode: u32,
    pub owner: (u32, u32),
    pub accessed: SystemTime,
    pub modified: SystemTime,
    pub changed: SystemTime,
}

/// What any change to a file changes, unless it falls in the same tick of the clock.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp(Identity, u64, SystemTime, SystemTime);

impl Meta {
    fn new(meta: &Metadata) -> Self {
        Self {
            kind: kind(FileType::from_raw_mode(meta.mode() as _)),
            identity: (meta.dev(), meta.ino()),
            size: meta.len(),
            links: meta.nlink(),
            mode: meta.mode() & 0o7777,
            owner: (meta.uid(), meta.gid()),
            accessed: time(meta.atime(), meta.atime_nsec()),
            modified: time(meta.mtime(), meta.mtime_nsec()),
            changed: time(meta.ctime(), meta.ctime_nsec()),
        }
    }

    pub fn of(file: &File) -> io::Result<Self> {
        Ok(Self::new(&Metadata::from_file(file)?))
    }

    pub fn stamp(&self) -> Stamp {
        Stamp(self.identity, self.size, self.modified, self.changed)
    }

    pub fn stat(&self) -> Stat {
        Stat {
            kind: self.kind,
            size: self.size,
            modified: Some(self.modified),
            accessed: Some(self.accessed),
            changed: Some(self.changed),
            id: self.identity.1 ^ self.identity.0.rotate_left(40),
        }
    }
}

/// Times before 1970 are taken as 1970, since WASI has none.
fn time(seconds: i64, nanos: i64) -> SystemTime {
    let since = Duration::new(seconds.try_into().unwrap_or(0), nanos.try_into().unwrap_or(0));
    SystemTime::UNIX_EPOCH.checked_add(since).unwrap_or(SystemTime::UNIX_EPOCH)
}

fn kind(of: FileType) -> Kind {
    match of {
        FileType::RegularFile => Kind::File,
        FileType::Directory => Kind::Directory,
        FileType::Symlink => Kind::Symlink,
        _ => Kind::Other,
    }
}

/// Opens a path in one system call, where the system has one that refuses links.
#[cfg(target_os = "linux")]
fn at_once(real: &str, flags: OFlags) -> Option<io::Result<OwnedFd>> {
    use rustix::fs::{CWD, ResolveFlags, openat2};
    static WORKS: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    let open = |path, flags| openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    // Old kernels lack the call, and some containers forbid it.
    let works = *WORKS.get_or_init(|| open("/", OFlags::PATH).is_ok());
    works.then(|| Ok(open(super::path::absolute(real), flags)?))
}

#[cfg(not(target_os = "linux"))]
fn at_once(_: &str, _: OFlags) -> Option<io::Result<OwnedFd>> {
    None
}

pub fn folder_by_steps(real: &str) -> io::Result<Dir> {
    parts(real)
        .try_fold(Dir::open_ambient_dir("/", cap_std::ambient_authority())?, |dir, part| dir.open_dir_nofollow(part))
}

pub fn folder(real: &str) -> io::Result<Dir> {
    #[cfg(target_os = "linux")]
    if let Some(fd) = at_once(real, OFlags::PATH | OFlags::DIRECTORY) {
        return Ok(fd?.into());
    }
    folder_by_steps(real)
}

/// The folder that holds `real`, and its name there.
pub fn beside(real: &str) -> io::Result<(Dir, &str)> {
    let (parent, name) = split(real);
    Ok((folder(parent)?, if name.is_empty() { "." } else { name }))
}

/// Opens a file or folder for reading. It does not wait, even for a FIFO.
pub fn open(real: &str) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let fd = at_once(real, flags).unwrap_or_else(|| {
        let (dir, name) = beside(real)?;
        Ok(rustix::fs::openat(dir, name, flags, Mode::empty())?)
    });
    Ok(fd?.into())
}

/// Whether the error says that the path leads nowhere, or only through a link.
pub fn is_gone(error: &io::Error) -> bool {
    matches!(Os::from_io_error(error), Some(Os::NOENT | Os::NOTDIR | Os::LOOP))
}

pub fn stat(real: &str) -> io::Result<Meta> {
    let (dir, name) = beside(real)?;
    Ok(Meta::new(&dir.symlink_metadata(name)?))
}

/// [`stat`], with `None` where the path leads nowhere.
pub fn find(real: &str) -> io::Result<Option<Meta>> {
    stat(real).map(Some).or_else(|error| if is_gone(&error) { Ok(None) } else { Err(error) })
}

pub fn read_link(real: &str) -> io::Result<String> {
    let (dir, name) = beside(real)?;
    dir.read_link_contents(name)?.into_os_string().into_string().map_err(|_| Os::ILSEQ.into())
}

/// Fails as opening the file for writing would. A commit replaces files, which would ignore their mode.
pub fn check_writable(real: &str) -> io::Result<()> {
    let (dir, name) = beside(real)?;
    Ok(rustix::fs::accessat(dir, name, Access::WRITE_OK, AtFlags::empty())?)
}

/// The entries of a folder, with `None` for one whose name is not UTF-8.
pub fn list(real: &str) -> io::Result<impl Iterator<Item = io::Result<Option<Entry>>>> {
    let entries = rustix::fs::Dir::new(open(real)?)?;
    let real = real.to_owned();
    Ok(entries.filter(|entry| !entry.as_ref().is_ok_and(|e| matches!(e.file_name().to_bytes(), b"." | b".."))).map(
        move |entry| {
            let entry = entry?;
            let Ok(name) = entry.file_name().to_str() else { return Ok(None) };
            let kind = match entry.file_type() {
                FileType::Unknown => stat(&super::path::join(&real, name)).map_or(Kind::Other, |meta| meta.kind),
                known => kind(known),
            };
            Ok(Some(Entry { name: name.into(), kind }))
        },
    ))
}

/// Renames, but never over something.
pub fn rename_new(from: &Dir, name: &str, to: &Dir, to_name: &str) -> io::Result<()> {
    match rustix::fs::renameat_with(from, name, to, to_name, RenameFlags::NOREPLACE) {
        // NFS and many FUSE file systems lack the flag.
        Err(Os::INVAL | Os::NOSYS | Os::NOTSUP) if to.symlink_metadata(to_name).is_err() => {
            from.rename(name, to, to_name)
        }
        Err(Os::INVAL | Os::NOSYS | Os::NOTSUP) => Err(Os::EXIST.into()),
        other => Ok(other?),
    }
}

/// Whether the file shows the insides of processes, wherever that file system is mounted.
#[cfg(target_os = "linux")]
pub fn is_process_file(file: &File, meta: &Meta) -> bool {
    meta.size == 0 && rustix::fs::fstatfs(file).is_ok_and(|system| system.f_type == rustix::fs::PROC_SUPER_MAGIC)
}

#[cfg(not(target_os = "linux"))]
pub fn is_process_file(_: &File, _: &Meta) -> bool {
    false
}
