//! One call's view of the files: its handles, and everything that only reads.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use toolcell_core::Denials;

use super::disk::{self, Identity, Meta};
use super::path::{self, join};
use super::sight::Sights;
use super::stage::Stage;
use super::walk::{Found, Node, Route};
use super::{Entry, Errno, Fault, Grants, Handle, Kind, Open, Stat};

/// Files and folders that a call may have open.
const MAX_HANDLES: usize = 1024;
/// Descriptors behind those handles. Other files are opened again when they are read, so that many
/// cells together stay far below the process's limit.
const MAX_DESCRIPTORS: usize = 4;
/// Bytes in one read.
pub const MAX_READ: usize = 1 << 20;
/// Entries in one folder.
const MAX_ENTRIES: usize = 250_000;

pub(super) enum Opened {
    /// By its name in the cell.
    Folder(String),
    /// A file that the call has not set out to change, open for reading.
    Disk(String, Meta),
    Staged {
        number: u64,
        read: bool,
        write: bool,
    },
}

/// The files as one call sees them: what is granted, with its own changes on top.
///
/// In every method, `at` is a handle of a folder and `path` is the guest's text, relative to it.
pub struct View {
    pub(super) grants: Arc<Grants>,
    pub(super) read_only: bool,
    pub(super) denials: Denials,
    pub(super) stage: Stage,
    pub(super) sights: Sights,
    pub(super) handles: BTreeMap<Handle, Opened>,
    pub(super) hard_links: OnceLock<HashSet<Identity>>,
    descriptors: VecDeque<(Identity, File)>,
    last_handle: u64,
}

impl View {
    /// The one virtual root. Closing it does nothing.
    pub const ROOT: Handle = Handle(0);

    /// Does no I/O. A `read_only` view changes nothing, whatever is granted.
    pub fn new(grants: Arc<Grants>, read_only: bool, denials: Denials) -> Self {
        Self {
            grants,
            read_only,
            denials,
            stage: Stage::default(),
            sights: Sights::default(),
            handles: BTreeMap::new(),
            hard_links: OnceLock::new(),
            descriptors: VecDeque::new(),
            last_handle: 0,
        }
    }

    pub fn open(&mut self, at: Handle, path: &str, how: Open) -> Result<Handle, Fault> {
        if self.handles.len() >= MAX_HANDLES {
            let message = format!("the tool opened more than {MAX_HANDLES} files at once");
            return Err(Fault::limit(message, "it must close the files that it is done with"));
        }
        let changes = how.write || how.truncate || how.create;
        let opened = match if changes { None } else { self.open_at_once(at, path, how)? } {
            Some(opened) => opened,
            None => self.open_by_steps(at, path, how)?,
        };
        self.last_handle += 1;
        self.handles.insert(Handle(self.last_handle), opened);
        Ok(Handle(self.last_handle))
    }

    /// The usual case, in two system calls.
    fn open_at_once(&mut self, at: Handle, path: &str, how: Open) -> Result<Option<Opened>, Fault> {
        let Some((name, real)) = self.shortcut(at, path) else { return Ok(None) };
        let file = match disk::open(&real) {
            Ok(file) => file,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && !self.grants.leads_to_mount(&name) => {
                self.note(&real, None, true);
                return Err(Errno::NoEntry.into());
            }
            Err(_) => return Ok(None),
        };
        let meta = Meta::of(&file)?;
        Ok(match meta.kind {
            Kind::Directory => Some(Opened::Folder(name)),
            Kind::File if !how.directory => Some(self.adopt(real, file, meta)?),
            _ => None,
        })
    }

    fn open_by_steps(&mut self, at: Handle, path: &str, how: Open) -> Result<Opened, Fault> {
        if how.create && how.directory {
            return Err(Errno::Invalid.into());
        }
        let (write, exclusive) = (how.write || how.truncate, how.create && how.exclusive);
        let found = self.resolve(at, path, Route { follow: how.follow && !exclusive, write: write || how.create })?;
        let staged = |number| Opened::Staged { number, read: how.read || !how.write, write: how.write };
        if how.create && super::walk::wants_folder(path) {
            return Err(Errno::IsDirectory.into());
        }
        if how.create && self.is_vacant(&found) {
            return self.create_file(&found).map(staged);
        }
        self.note_found(&found);
        match (found.node.kind()?, found.node, found.real.clone()) {
            _ if exclusive => Err(Errno::Exist.into()),
            (Kind::Directory, ..) if write || how.create => Err(Errno::IsDirectory.into()),
            (Kind::Directory, ..) => Ok(Opened::Folder(found.name)),
            _ if how.directory => Err(Errno::NotDirectory.into()),
            (Kind::Symlink, ..) => Err(Errno::Loop.into()),
            (Kind::File, ..) if write => self.open_for_writing(&found, how.truncate).map(staged),
            (_, Node::StagedFile(number), _) => Ok(staged(number)),
            (Kind::File, _, Some(real)) => {
                let file = disk::open(&real)?;
                let meta = Meta::of(&file)?;
                self.adopt(real, file, meta)
            }
            (.., real) => Err(self.forbid(&real.unwrap_or_default(), write, SPECIAL)),
        }
    }

    /// Checks a file as it turned out to be once open.
    fn adopt(&mut self, real: String, file: File, meta: Meta) -> Result<Opened, Fault> {
        if meta.kind != Kind::File || disk::is_process_file(&file, &meta) {
            return Err(self.forbid(&real, false, SPECIAL));
        }
        if self.is_hidden_twin(&meta) {
            return Err(self.forbid(&real, false, "it is another name for a hidden file"));
        }
        self.note(&real, Some(&meta), true);
        self.keep_open(meta.identity, file);
        Ok(Opened::Disk(real, meta))
    }

    fn keep_open(&mut self, identity: Identity, file: File) {
        self.descriptors.truncate(MAX_DESCRIPTORS - 1);
        self.descriptors.push_front((identity, file));
    }

    /// The file that was at `real` as `meta`. It is a `conflict` if it has to be opened again and is no longer there.
    pub(super) fn descriptor(&mut self, real: &str, meta: &Meta) -> Result<&File, Fault> {
        if !self.descriptors.iter().any(|(identity, _)| *identity == meta.identity) {
            let file = match disk::open(real).and_then(|file| Ok((Meta::of(&file)?, file))) {
                Ok((now, file)) if now.identity == meta.identity && now.kind == Kind::File => file,
                Err(error) if !disk::is_gone(&error) => return Err(error.into()),
                _ => return Err(super::state::conflict([self.grants.show(real)]).into()),
            };
            self.keep_open(meta.identity, file);
        }
        let kept = self.descriptors.iter().find(|(identity, _)| *identity == meta.identity);
        Ok(&kept.ok_or(Errno::Io)?.1)
    }

    /// Remembers how a file looked, if the call could go on to change it.
    fn note(&mut self, real: &str, meta: Option<&Meta>, opened: bool) {
        if !self.read_only && self.grants.writable_mounts_over(real).next().is_some() {
            self.sights.note(real, meta, opened);
        }
    }

    fn note_found(&mut self, found: &Found) {
        match (&found.real, &found.node) {
            (Some(real), Node::Absent | Node::Virtual) => self.note(real, None, false),
            (Some(real), Node::Disk(meta)) if meta.kind == Kind::File => self.note(real, Some(meta), false),
            _ => {}
        }
    }

    pub fn close(&mut self, handle: Handle) {
        match self.handles.remove(&handle) {
            Some(Opened::Staged { number, .. }) => self.collect(number),
            Some(Opened::Disk(_, meta)) => {
                if let Some(index) = self.descriptors.iter().position(|(identity, _)| *identity == meta.identity) {
                    self.descriptors.remove(index);
                }
            }
            _ => {}
        }
    }

    /// Frees a staged file that has neither a name nor a handle.
    pub(super) fn collect(&mut self, inode: u64) {
        if self.stage.inode(inode).is_ok_and(|inode| !inode.linked)
            && !self.handles.values().any(|opened| matches!(opened, Opened::Staged { number, .. } if *number == inode))
        {
            self.stage.drop_inode(inode);
        }
    }

    pub(super) fn opened(&self, handle: Handle) -> Result<&Opened, Errno> {
        static ROOT: Opened = Opened::Folder(String::new());
        if handle == Self::ROOT { Ok(&ROOT) } else { self.handles.get(&handle).ok_or(Errno::BadDescriptor) }
    }

    pub(super) fn folder_name(&self, handle: Handle) -> Result<&str, Errno> {
        match self.opened(handle)? {
            Opened::Folder(name) => Ok(name),
            _ => Err(Errno::NotDirectory),
        }
    }

    pub fn stat(&mut self, handle: Handle) -> Result<Stat, Fault> {
        match self.opened(handle)? {
            Opened::Folder(_) => self.stat_at(handle, ".", false),
            &Opened::Staged { number, .. } => Ok(self.stage.inode(number)?.stat(number)),
            Opened::Disk(real, meta) => {
                let (real, meta) = (real.clone(), *meta);
                Ok(Meta::of(self.descriptor(&real, &meta)?)?.stat())
            }
        }
    }

    pub fn stat_at(&mut self, at: Handle, path: &str, follow: bool) -> Result<Stat, Fault> {
        let found = self.resolve(at, path, Route { follow, write: false })?;
        self.note_found(&found);
        match found.node {
            Node::Absent => Err(Errno::NoEntry.into()),
            Node::Disk(meta) => Ok(meta.stat()),
            Node::StagedFile(number) => Ok(self.stage.inode(number)?.stat(number)),
            Node::Virtual | Node::StagedFolder => {
                let id = BuildHasherDefault::<DefaultHasher>::new().hash_one(&found.name);
                let time = Some(SystemTime::now());
                Ok(Stat { kind: Kind::Directory, size: 0, modified: time, accessed: time, changed: time, id })
            }
        }
    }

    /// The entries of a folder by name, without those that are hidden.
    pub fn list(&mut self, handle: Handle) -> Result<Vec<Entry>, Fault> {
        let found = self.resolve(handle, ".", Route { follow: false, write: false })?;
        found.node.need_folder()?;
        let ways = self.grants.ways_from(&found.name);
        let mut entries = Vec::new();
        if let Some(real) = &found.real {
            let is_shown = |entry: &Entry| {
                !ways.contains(&*entry.name) && self.grants.judge(&join(real, &entry.name), false).is_ok()
            };
            entries.extend(self.contents(real, found.node)?.into_iter().flatten().filter(is_shown));
        }
        for name in ways {
            let way = self.kind_of_way(join(&found.name, name));
            entries.extend(way.map(|kind| Entry { name: name.into(), kind }));
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// What a listing shows for a mount, or a folder on the way to one.
    fn kind_of_way(&self, name: String) -> Option<Kind> {
        let found = self.enter(name).ok()??;
        found.node.kind().ok().filter(|_| !self.awaits_file(&found))
    }

    /// All that is in a folder, hidden or not, with `None` for a name that is not UTF-8.
    pub(super) fn contents(&self, real: &str, node: Node) -> Result<Vec<Option<Entry>>, Fault> {
        let mut entries: Vec<_> =
            self.stage.children(real).map(|(name, kind)| Some(Entry { name: name.into(), kind })).collect();
        if matches!(node, Node::Virtual) || self.stage.is_new_folder(real) {
            return Ok(entries);
        }
        for entry in disk::list(real)? {
            let entry = entry?;
            if entries.len() >= MAX_ENTRIES {
                let message = format!("`{}` has more than {MAX_ENTRIES} entries", self.grants.show(real));
                return Err(Fault::limit(message, "name the files in it, or keep it from the tool with `hide`"));
            }
            if self.stage.is_empty()
                || entry.as_ref().is_none_or(|entry| self.stage.node(&join(real, &entry.name)).is_none())
            {
                entries.push(entry);
            }
        }
        Ok(entries)
    }

    /// Up to `len` bytes, and at most [`MAX_READ`]. Fewer than that means the end of the file.
    pub fn read(&mut self, handle: Handle, offset: u64, len: usize) -> Result<Vec<u8>, Fault> {
        let buffer = |size: u64| vec![0; size.saturating_sub(offset).min(len.min(MAX_READ) as u64) as usize];
        let (real, meta) = match self.opened(handle)? {
            Opened::Folder(_) => return Err(Errno::IsDirectory.into()),
            Opened::Staged { read: false, .. } => return Err(Errno::BadDescriptor.into()),
            Opened::Disk(real, meta) => (real.clone(), *meta),
            &Opened::Staged { number, .. } => {
                let inode = self.stage.inode(number)?;
                if let Some(blocks) = &inode.blocks {
                    let mut bytes = buffer(blocks.len());
                    blocks.read_at(&mut bytes, offset).map_err(super::edit::staging_failed)?;
                    return Ok(bytes);
                }
                inode.origin.clone().ok_or(Errno::Io)?
            }
        };
        let file = self.descriptor(&real, &meta)?;
        // The file may have grown since it was opened.
        let mut bytes = buffer(if offset < meta.size { meta.size } else { Meta::of(file)?.size });
        if !bytes.is_empty() {
            let count = file.read_at(&mut bytes, offset)?;
            bytes.truncate(count);
        }
        Ok(bytes)
    }

    /// The target of a link. An absolute one is given as the cell names it, since host paths mean nothing there.
    pub fn read_link(&mut self, at: Handle, path: &str) -> Result<String, Fault> {
        let found = self.resolve(at, path, Route { follow: false, write: false })?;
        let (Kind::Symlink, Some(real)) = (found.node.kind()?, &found.real) else { return Err(Errno::Invalid.into()) };
        let target = disk::read_link(real)?;
        if !target.starts_with('/') {
            return Ok(target);
        }
        let end = self.resolve(at, path, Route { follow: true, write: false })?;
        Ok(path::absolute(&end.name).into())
    }
}

/// Why a FIFO, socket or device is refused.
pub(super) const SPECIAL: &str = "it is not a regular file or a folder";
