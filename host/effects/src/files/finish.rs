//! From what a call staged to its net changes.

use std::collections::{BTreeMap, HashMap};
use std::io;

use toolcell_core::config::Size;
use toolcell_core::{Code, Digest, Error, Result};

use super::change::{Change, Source};
use super::disk;
use super::path::parent;
use super::stage::{Inode, Now, Slot};
use super::state::{FileState, State, no_conflict, stream_digest, unreadable};
use super::{ChangeSet, Kind, View};

/// Old contents that one call may replace, move or delete, unless `disk` is larger. They are all kept for undo.
const MAX_REPLACED: u64 = 1 << 30;

impl View {
    /// Whether anything is staged. If not, [`View::finish`] has nothing to do.
    pub fn is_changed(&self) -> bool {
        !self.stage.is_empty()
    }

    /// The net changes of the call. Fails with `conflict` if one of those files has changed since the call saw it.
    pub fn finish(self) -> Result<ChangeSet> {
        if self.stage.is_empty() {
            return Ok(ChangeSet::default());
        }
        let slots: Vec<_> = self.stage.slots.iter().filter(|(real, slot)| self.may_differ(real, slot)).collect();
        let before = self.states_before(&slots)?;
        let mut sources = HashMap::new();
        for (real, state) in &before {
            sources.extend(state.file().map(|file| (file.digest, Source::Project((*real).into()))));
        }
        let mut changes = BTreeMap::new();
        for (real, slot) in slots {
            let inode = self.inode_in(slot);
            let after = match (slot.now, inode) {
                (_, Some(inode)) => State::File(file_after(real, inode, &before, &mut sources)?),
                (Now::Folder(mode), _) => State::Folder { mode },
                _ => State::Absent,
            };
            let before = before.get(real.as_str()).cloned().unwrap_or(State::Absent);
            // A time that a file only brought along in a move is no change.
            let details_count = inode.is_none_or(|inode| inode.dated);
            if !before.same(&after) || (details_count && before.details_differ(&after)) {
                changes.insert(real.clone(), self.change(real, before, after));
            }
        }
        self.add_granted_folders(&mut changes)?;
        Ok(ChangeSet { changes: changes.into_values().collect(), sources })
    }

    fn inode_in(&self, slot: &Slot) -> Option<&Inode> {
        if let Now::File(number) = slot.now { self.stage.inodes.get(&number) } else { None }
    }

    fn may_differ(&self, real: &str, slot: &Slot) -> bool {
        let untouched = |inode: &Inode| {
            inode.blocks.is_none() && !inode.dated && inode.origin.as_ref().is_some_and(|(origin, _)| origin == real)
        };
        slot.now != Now::Same && !self.inode_in(slot).is_some_and(untouched)
    }

    fn states_before<'a>(&self, slots: &[(&'a String, &Slot)]) -> Result<BTreeMap<&'a str, State>> {
        let files = slots.iter().filter_map(|(_, slot)| slot.before).filter(|meta| meta.kind == Kind::File);
        let most = self.grants.disk.max(MAX_REPLACED);
        if files.fold(0_u64, |sum, meta| sum.saturating_add(meta.size)) > most {
            let message = format!("the tool changed, moved or deleted more than {} of existing files", Size(most));
            return Err(Error::new(Code::Limit, message).hint("raise `disk` above their size; they are kept for undo"));
        }
        let (mut states, mut conflicts) = (BTreeMap::new(), Vec::new());
        for (real, slot) in slots {
            let as_first_seen = |state: &State| {
                self.sights.digest(real).is_none_or(|seen| state.file().is_some_and(|file| file.digest == seen))
            };
            match State::of(real, slot.before.as_ref()).map_err(unreadable(real))?.filter(as_first_seen) {
                Some(state) => _ = states.insert(real.as_str(), state),
                None => conflicts.push(self.grants.show(real)),
            }
        }
        no_conflict(conflicts.iter().map(String::as_str).collect()).map(|()| states)
    }

    fn change(&self, real: &str, before: State, after: State) -> Change {
        Change {
            path: self.grants.show(real),
            real: real.into(),
            might_run: self.grants.might_run(real),
            before,
            after,
        }
    }

    /// Adds the folders that the cell was shown though they do not exist, where something is now in them.
    fn add_granted_folders(&self, changes: &mut BTreeMap<String, Change>) -> Result<()> {
        let created = changes.values().filter(|change| change.before.is_absent());
        let mut folders: Vec<String> = created.map(|change| parent(&change.real).into()).collect();
        folders.dedup();
        while let Some(real) = folders.pop() {
            let shown = || {
                self.grants.holds_mount(&real)
                    || self.grants.name_of(&real).is_some_and(|name| self.grants.is_above_mount(&name))
            };
            if !changes.contains_key(&real) && shown() && disk::find(&real).map_err(unreadable(&real))?.is_none() {
                folders.push(parent(&real).into());
                changes.insert(real.clone(), self.change(&real, State::Absent, State::Folder { mode: None }));
            }
        }
        Ok(())
    }
}

fn file_after(
    real: &str,
    inode: &Inode,
    before: &BTreeMap<&str, State>,
    sources: &mut HashMap<Digest, Source>,
) -> Result<FileState> {
    let origin = inode.origin.as_ref().and_then(|(real, _)| before.get(real.as_str())?.file());
    if let (None, Some(origin)) = (&inode.blocks, origin) {
        return Ok(FileState { modified: Some(inode.modified), ..*origin });
    }
    let fail = |error| Error::storage("read the staged changes", error);
    let blocks = inode.blocks.clone().ok_or_else(|| fail(io::ErrorKind::NotFound.into()))?;
    let size = blocks.len();
    let digest = stream_digest(size, |buffer, offset| blocks.read_at(buffer, offset), &mut io::sink()).map_err(fail)?;
    sources.insert(digest, Source::Staged(blocks));
    // WASI cannot set a mode, so a tool that saves by renaming a new file over the old one could not keep it itself.
    let origin = origin.or_else(|| before.get(real)?.file());
    // As with any write, new contents do not inherit the right to run as somebody else.
    let mode = origin.and_then(|origin| Some(origin.mode? & if origin.digest == digest { !0 } else { !0o6000 }));
    let owner = origin.and_then(|origin| origin.owner);
    Ok(FileState { digest, size, mode, owner, modified: inode.dated.then_some(inode.modified) })
}
