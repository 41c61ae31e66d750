//! The changes of one call, laid over the disk.
//!
//! A folder is removed or moved entry by entry. So each changed path has a slot of its own, and a
//! path without one is as the disk has it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::time::SystemTime;

use super::arena::{Arena, Blocks};
use super::disk::{Identity, Meta};
use super::path::{fold, parent};
use super::walk::Node;
use super::{Errno, Fault, Kind, Stat};

/// Paths changed in one call. It bounds the time of a folder's move, and of a commit.
pub const MAX_CHANGES: usize = 20_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Now {
    /// As on the disk.
    Same,
    Gone,
    /// With the mode it brought along, if it was moved.
    Folder(Option<u32>),
    File(u64),
}

pub struct Slot {
    /// What the disk had when the call first set out to change it.
    pub before: Option<Meta>,
    pub now: Now,
}

/// A file that the call has created, moved or opened for writing.
pub struct Inode {
    /// The file that it began as.
    pub origin: Option<(String, Meta)>,
    /// Missing until it is written: the origin still has the contents.
    pub blocks: Option<Blocks>,
    pub modified: SystemTime,
    /// Whether the tool chose `modified`.
    pub dated: bool,
    /// Whether it has a name. One without lives only as long as it is open.
    pub linked: bool,
}

impl Inode {
    pub fn len(&self) -> u64 {
        self.blocks.as_ref().map(Blocks::len).or(self.origin.as_ref().map(|(_, meta)| meta.size)).unwrap_or(0)
    }

    pub fn stat(&self, number: u64) -> Stat {
        let id = self.origin.as_ref().map_or(1 << 63 | number, |(_, meta)| meta.stat().id);
        let time = Some(self.modified);
        Stat { kind: Kind::File, size: self.len(), modified: time, accessed: time, changed: time, id }
    }
}

#[derive(Default)]
pub struct Stage {
    /// By real path.
    pub slots: BTreeMap<String, Slot>,
    pub inodes: HashMap<u64, Inode>,
    pub arena: Arena,
    /// The folded paths of the slots that began with something on the disk.
    spellings: std::collections::HashSet<(String, Identity)>,
    last_inode: u64,
}

pub fn too_many_changes() -> Fault {
    let message = format!("the tool changed more than {MAX_CHANGES} files and folders");
    Fault::limit(message, "split the work over several calls; a moved file counts twice")
}

impl Stage {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// What is at `real`, unless that is for the disk to say.
    pub fn node(&self, real: &str) -> Option<Node> {
        match self.slots.get(real).map_or(Now::Same, |slot| slot.now) {
            Now::Same => self.is_new_folder(parent(real)).then_some(Node::Absent),
            Now::Gone => Some(Node::Absent),
            Now::Folder(_) => Some(Node::StagedFolder),
            Now::File(number) => Some(Node::StagedFile(number)),
        }
    }

    /// Whether `real` is a folder with none behind it on the disk.
    pub fn is_new_folder(&self, real: &str) -> bool {
        self.slots.get(real).is_some_and(|slot| {
            matches!(slot.now, Now::Folder(_)) && slot.before.is_none_or(|meta| meta.kind != Kind::Directory)
        })
    }

    /// The staged files and folders directly in a folder.
    pub fn children<'a>(&'a self, real: &str) -> impl Iterator<Item = (&'a str, Kind)> + use<'a> {
        let prefix = format!("{real}/");
        let inside = self.slots.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        let inside = inside.map_while(move |(path, slot)| Some((path.strip_prefix(&prefix)?, slot.now)));
        inside.filter(|(name, _)| !name.contains('/')).filter_map(|(name, now)| match now {
            Now::Folder(_) => Some((name, Kind::Directory)),
            Now::File(_) => Some((name, Kind::File)),
            Now::Same | Now::Gone => None,
        })
    }

    /// Gives `real` a slot, which changes nothing yet.
    pub fn add_slot(&mut self, real: &str, before: Option<Meta>) -> Result<Now, Fault> {
        if self.slots.len() >= MAX_CHANGES {
            return Err(too_many_changes());
        }
        // Where case is ignored, two slots for one file would undo each other: renaming `a` to `A` would delete it.
        if before.is_some_and(|meta| !self.spellings.insert((fold(real).into(), meta.identity))) {
            return Err(Errno::Unsupported.into());
        }
        let now = match before {
            Some(meta) if meta.kind == Kind::File => Now::File(self.add_inode(Some((real.into(), meta)))),
            _ => Now::Same,
        };
        self.slots.insert(real.into(), Slot { before, now });
        Ok(now)
    }

    /// Puts `now` in the slot of `real`, and gives what was there.
    pub fn set(&mut self, real: &str, now: Now) -> Now {
        let Some(slot) = self.slots.get_mut(real) else { return Now::Same };
        let old = std::mem::replace(&mut slot.now, now);
        if now == Now::Gone && slot.before.is_none() {
            self.slots.remove(real);
        }
        old
    }

    pub fn add_inode(&mut self, origin: Option<(String, Meta)>) -> u64 {
        let modified = origin.as_ref().map_or_else(SystemTime::now, |(_, meta)| meta.modified);
        let blocks = origin.is_none().then(Blocks::default);
        self.last_inode += 1;
        self.inodes.insert(self.last_inode, Inode { origin, blocks, modified, dated: false, linked: true });
        self.last_inode
    }

    pub fn inode(&mut self, number: u64) -> Result<&mut Inode, Errno> {
        self.inodes.get_mut(&number).ok_or(Errno::BadDescriptor)
    }

    pub fn drop_inode(&mut self, number: u64) {
        if let Some(blocks) = self.inodes.remove(&number).and_then(|inode| inode.blocks) {
            self.arena.release(blocks);
        }
    }
}
