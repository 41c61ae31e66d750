//! The operations of a view that stage a change.

use std::io;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use toolcell_core::Error;
use toolcell_core::config::Size;

use super::access::Refusal;
use super::arena::Blocks;
use super::disk::{self, Meta};
use super::path::{self, below, join, parts, within};
use super::stage::{MAX_CHANGES, Now, too_many_changes};
use super::state::{conflict, stream};
use super::view::{Opened, SPECIAL};
use super::walk::{Found, Node, Route, wants_folder};
use super::{Errno, Fault, Handle, Kind, View};

const NO_LINKS: &str = "no tool may create or move a link";
const GRANT_STAYS: &str = "a granted folder cannot be removed, moved or replaced";

pub(super) fn staging_failed(error: io::Error) -> Fault {
    Error::storage("stage the tool's changes", error).into()
}

/// One entry of what a rename moves.
struct Move {
    from: String,
    node: Node,
    to: String,
    replaces: Node,
}

impl View {
    /// The real path of `found`, if the call may change it.
    fn writable(&self, found: &Found) -> Result<String, Fault> {
        match &found.real {
            Some(real) if found.node.is(Kind::Other) => Err(self.forbid(real, true, SPECIAL)),
            Some(real) if self.may_write(real) => Ok(real.clone()),
            real => Err(self.refuse(&found.name, real.as_deref(), true)),
        }
    }

    fn may_write(&self, real: &str) -> bool {
        !self.read_only && self.grants.judge(real, true).is_ok()
    }

    /// Finds an entry to create, remove or move. A link at the end is that entry, even before a `/`.
    fn entry(&self, at: Handle, path: &str) -> Result<Found, Fault> {
        let trimmed = Some(path.trim_end_matches('/')).filter(|trimmed| !trimmed.is_empty());
        self.resolve(at, trimmed.unwrap_or(path), Route { follow: false, write: true })
    }

    /// Makes sure that `real` has a slot, and gives what is in it.
    fn claim(&mut self, real: &str, node: Node) -> Result<Now, Fault> {
        if let Some(slot) = self.stage.slots.get(real) {
            return Ok(slot.now);
        }
        let before = if let Node::Disk(meta) = node { Some(meta) } else { None };
        if !node.is(Kind::Directory) || before.is_none() {
            if !self.sights.agree(real, before.as_ref()) {
                return Err(conflict([self.grants.show(real)]).into());
            }
            self.sights.note(real, before.as_ref(), true);
        }
        let now = self.stage.add_slot(real, before)?;
        if let Now::File(number) = now {
            // Those who have the file open see what becomes of it.
            for opened in
                self.handles.values_mut().filter(|opened| matches!(opened, Opened::Disk(path, _) if path == real))
            {
                *opened = Opened::Staged { number, read: true, write: false };
            }
        }
        Ok(now)
    }

    /// Puts `now` in a claimed slot, in place of whatever was there.
    fn replace(&mut self, real: &str, now: Now) -> Result<(), Fault> {
        if let Now::File(number) = self.stage.set(real, now) {
            self.stage.inode(number)?.linked = false;
            self.collect(number);
        }
        Ok(())
    }

    fn put(&mut self, real: &str, node: Node, now: Now) -> Result<(), Fault> {
        self.claim(real, node)?;
        self.replace(real, now)
    }

    pub(super) fn create_file(&mut self, found: &Found) -> Result<u64, Fault> {
        let real = self.writable(found)?;
        let number = self.stage.add_inode(None);
        self.put(&real, found.node, Now::File(number)).map(|()| number)
    }

    pub(super) fn open_for_writing(&mut self, found: &Found, truncate: bool) -> Result<u64, Fault> {
        let real = self.writable(found)?;
        let Now::File(number) = self.claim(&real, found.node)? else { return Err(Errno::Io.into()) };
        let inode = self.stage.inode(number)?;
        if let (Some((origin, _)), None) = (&inode.origin, &inode.blocks) {
            disk::check_writable(origin)?;
        }
        if truncate {
            self.resize(number, 0)?;
        }
        Ok(number)
    }

    fn written_by(&self, handle: Handle) -> Result<u64, Errno> {
        match self.opened(handle)? {
            Opened::Staged { number, write: true, .. } => Ok(*number),
            _ => Err(Errno::BadDescriptor),
        }
    }

    /// Gives a file contents of its own, `len` bytes long, and counts them against `disk`.
    fn resize(&mut self, number: u64, len: u64) -> Result<(), Fault> {
        let inode = self.stage.inode(number)?;
        let (held, origin) =
            inode.blocks.as_ref().map_or_else(|| (0, inode.origin.clone()), |blocks| (blocks.len(), None));
        if (self.stage.arena.used() - held).checked_add(len).is_none_or(|total| total > self.grants.disk) {
            let message =
                format!("the files that the tool wrote need more than its `disk` of {}", Size(self.grants.disk));
            return Err(Fault::limit(
                message,
                "raise `disk` in its section; a changed file counts with its whole size",
            ));
        }
        let copy = origin.map(|(real, meta)| self.copy(&real, &meta, len.min(meta.size))).transpose()?;
        let inode = self.stage.inodes.get_mut(&number).ok_or(Errno::BadDescriptor)?;
        (inode.modified, inode.dated) = (SystemTime::now(), false);
        let blocks = inode.blocks.get_or_insert_with(|| copy.unwrap_or_default());
        self.stage.arena.set_len(blocks, len).map_err(staging_failed)
    }

    fn copy(&mut self, real: &str, meta: &Meta, len: u64) -> Result<Blocks, Fault> {
        let mut blocks = Blocks::default();
        if len > 0 {
            let file = self.descriptor(real, meta)?.try_clone()?;
            let (arena, scratch) = (&mut self.stage.arena, &self.grants.scratch);
            let append = |bytes: &[u8]| {
                let end = blocks.len();
                arena.write_at(scratch, &mut blocks, bytes, end)
            };
            stream(len, |buffer, offset| file.read_at(buffer, offset), append).map_err(staging_failed)?;
        }
        Ok(blocks)
    }

    pub fn write(&mut self, handle: Handle, offset: u64, bytes: &[u8]) -> Result<(), Fault> {
        let number = self.written_by(handle)?;
        if bytes.is_empty() {
            return Ok(());
        }
        let len = self.stage.inode(number)?.len().max(offset.saturating_add(bytes.len() as u64));
        self.resize(number, len)?;
        let blocks = self.stage.inodes.get_mut(&number).and_then(|inode| inode.blocks.as_mut()).ok_or(Errno::Io)?;
        self.stage.arena.write_at(&self.grants.scratch, blocks, bytes, offset).map_err(staging_failed)
    }

    pub fn append(&mut self, handle: Handle, bytes: &[u8]) -> Result<(), Fault> {
        let end = self.stage.inode(self.written_by(handle)?)?.len();
        self.write(handle, end, bytes)
    }

    pub fn set_len(&mut self, handle: Handle, len: u64) -> Result<(), Fault> {
        self.resize(self.written_by(handle)?, len)
    }

    pub fn set_modified(&mut self, handle: Handle, time: SystemTime) -> Result<(), Fault> {
        let real = match self.opened(handle)? {
            Opened::Folder(_) => return self.set_modified_at(handle, ".", false, time),
            // Only a file that may be changed is ever staged.
            &Opened::Staged { number, .. } => return self.date(number, time),
            Opened::Disk(real, _) => real.clone(),
        };
        let (name, node) = (self.grants.name_of(&real).unwrap_or_default(), self.look(&real)?.ok_or(Errno::Access)?);
        self.date_found(&Found { name, real: Some(real), node }, time)
    }

    /// The times of folders and links are not kept: setting them succeeds, and changes nothing.
    pub fn set_modified_at(&mut self, at: Handle, path: &str, follow: bool, time: SystemTime) -> Result<(), Fault> {
        let found = self.resolve(at, path, Route { follow, write: true })?;
        self.date_found(&found, time)
    }

    fn date_found(&mut self, found: &Found, time: SystemTime) -> Result<(), Fault> {
        let real = self.writable(found)?;
        if found.node.kind()? == Kind::File
            && let Now::File(number) = self.claim(&real, found.node)?
        {
            self.date(number, time)?;
        }
        Ok(())
    }

    fn date(&mut self, number: u64, time: SystemTime) -> Result<(), Fault> {
        let inode = self.stage.inode(number)?;
        (inode.modified, inode.dated) = (time.max(SystemTime::UNIX_EPOCH), true);
        Ok(())
    }

    pub fn create_dir(&mut self, at: Handle, path: &str) -> Result<(), Fault> {
        let found = self.entry(at, path)?;
        if !self.is_vacant(&found) {
            return Err(Errno::Exist.into());
        }
        self.put(&self.writable(&found)?, found.node, Now::Folder(None))
    }

    pub fn remove_dir(&mut self, at: Handle, path: &str) -> Result<(), Fault> {
        let found = self.entry(at, path)?;
        let real = self.writable(&found)?;
        found.node.need_folder()?;
        self.check_movable(path, &real, found.node)?;
        self.check_empty(&real, found.node)?;
        self.put(&real, found.node, Now::Gone)
    }

    pub fn remove_file(&mut self, at: Handle, path: &str) -> Result<(), Fault> {
        let found = self.entry(at, path)?;
        let real = self.writable(&found)?;
        match found.node.kind()? {
            Kind::Directory => Err(Errno::IsDirectory.into()),
            _ if wants_folder(path) => Err(Errno::NotDirectory.into()),
            _ => self.put(&real, found.node, Now::Gone),
        }
    }

    /// Whether a folder may leave or take the place that `path` names.
    fn check_movable(&self, path: &str, real: &str, node: Node) -> Result<(), Fault> {
        if self.grants.holds_mount(real) || matches!(node, Node::Virtual) {
            return Err(self.forbid(real, true, GRANT_STAYS));
        }
        match path.trim_end_matches('/').rsplit('/').next() {
            Some("." | "..") => Err(Errno::Invalid.into()),
            _ => Ok(()),
        }
    }

    fn check_empty(&self, real: &str, node: Node) -> Result<(), Fault> {
        if self.contents(real, node)?.is_empty() { Ok(()) } else { Err(Errno::NotEmpty.into()) }
    }

    pub fn rename(&mut self, at: Handle, path: &str, to_at: Handle, to_path: &str) -> Result<(), Fault> {
        let (source, target) = (self.entry(at, path)?, self.entry(to_at, to_path)?);
        let (from, to) = (self.writable(&source)?, self.writable(&target)?);
        let is_folder = source.node.kind()? == Kind::Directory;
        if !is_folder && (wants_folder(path) || wants_folder(to_path)) {
            return Err(Errno::NotDirectory.into());
        }
        match (within(&to, &from), within(&from, &to)) {
            (true, true) => return Ok(()),
            (true, false) => return Err(Errno::Invalid.into()),
            (false, true) => return Err(Errno::NotEmpty.into()),
            (false, false) => {}
        }
        if is_folder {
            self.check_movable(path, &from, source.node)?;
            self.check_movable(to_path, &to, target.node)?;
        }
        if !self.is_vacant(&target) {
            match (is_folder, target.node.is(Kind::Directory)) {
                (true, true) => self.check_empty(&to, target.node)?,
                (true, false) => return Err(Errno::NotDirectory.into()),
                (false, true) => return Err(Errno::IsDirectory.into()),
                (false, false) => {}
            }
        }
        let moves = self.plan(Move { from, node: source.node, to, replaces: target.node })?;
        self.carry_out(&moves)?;
        for opened in self.handles.values_mut() {
            if let Opened::Folder(name) = opened
                && let Some(rest) = below(name, &source.name)
            {
                *name = [&target.name, rest].concat();
            }
        }
        Ok(())
    }

    /// Lists all that moves, parents first. Each entry must be writable both where it is and where it goes.
    fn plan(&self, top: Move) -> Result<Vec<Move>, Fault> {
        let whole = top.from.clone();
        let refuse = |reason| self.forbid(&whole, true, reason);
        let blocked = || refuse("moving it would move a hidden or protected path, or make one");
        let (mut moves, mut ahead) = (Vec::new(), vec![top]);
        while let Some(next) = ahead.pop() {
            match next.node.kind()? {
                // A relative link means something else in another place, and a grant might be named so.
                Kind::Symlink => return Err(refuse(NO_LINKS)),
                Kind::Other => return Err(refuse("a FIFO, socket or device cannot be moved")),
                Kind::File => {}
                Kind::Directory => {
                    for entry in self.contents(&next.from, next.node)? {
                        let name = entry.ok_or_else(blocked)?.name;
                        let (from, to) = (join(&next.from, &name), join(&next.to, &name));
                        path::check(&to)?;
                        if !self.may_write(&from) || !self.may_write(&to) {
                            return Err(blocked());
                        }
                        if moves.len() + ahead.len() >= MAX_CHANGES {
                            return Err(too_many_changes());
                        }
                        let node = self.look(&from)?.ok_or_else(blocked)?;
                        ahead.push(Move { from, node, to, replaces: Node::Absent });
                    }
                }
            }
            moves.push(next);
        }
        Ok(moves)
    }

    fn carry_out(&mut self, moves: &[Move]) -> Result<(), Fault> {
        // All that can fail comes first.
        for step in moves {
            self.claim(&step.from, step.node)?;
            self.claim(&step.to, step.replaces)?;
        }
        for step in moves {
            let now = match (self.stage.set(&step.from, Now::Gone), step.node) {
                (Now::Same, Node::Disk(meta)) => Now::Folder(Some(meta.mode)),
                (now, _) => now,
            };
            self.replace(&step.to, now)?;
        }
        Ok(())
    }

    /// Refuses to create a hard or symbolic link at `path`.
    pub fn link(&mut self, at: Handle, path: &str) -> Result<(), Fault> {
        path::check(path)?;
        let name = path::extend(self.folder_name(at)?, parts(path));
        let shown =
            self.grants.locate(&name).map_or_else(|| path::relative(&name).into(), |real| self.grants.show(&real));
        Err(self.deny(Refusal::Never(NO_LINKS).denial(&shown, true)))
    }
}
