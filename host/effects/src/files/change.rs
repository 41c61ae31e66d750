//! A call's net changes to files: what is shown to a person, and then committed.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolcell_core::config::Approval;
use toolcell_core::text::one_line;
use toolcell_core::{Action, Digest, Error, Result};

use super::arena::Blocks;
use super::hidden::glob_set;
use super::path::{join, parent};
use super::state::{Current, FileState, State, conflict, no_conflict, stream_digest, unreadable};
use super::{Commit, Kind, disk, pack};

/// Stored in plans, so its shape never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Change {
    /// Where it lands, as the cell names that place.
    pub path: String,
    pub real: String,
    pub before: State,
    pub after: State,
    /// Whether something on the host might run a new file there.
    pub might_run: bool,
}

/// Where some contents can be read.
#[derive(Clone)]
pub(super) enum Source {
    Staged(Blocks),
    /// By real path. It may have changed.
    Project(String),
    /// From an offset in a pack.
    Packed(Arc<Path>, u64),
}

/// Changes to files that have not been made yet.
#[derive(Clone, Default)]
pub struct ChangeSet {
    /// By real path, so a folder comes before what is in it.
    pub(super) changes: Vec<Change>,
    pub(super) sources: HashMap<Digest, Source>,
}

impl Change {
    /// Two where one kind of thing gives way to another.
    pub fn actions(&self) -> impl Iterator<Item = Action> {
        let path = || self.path.clone();
        let removal = match (&self.before, &self.after) {
            (State::Absent, _) | (State::File(_), State::File(_)) => None,
            (State::Folder { .. }, _) => Some(Action::DeleteDir { path: path() }),
            _ => Some(Action::Delete { path: path() }),
        };
        let arrival = match (&self.before, &self.after) {
            (_, State::Absent) => None,
            (_, State::Folder { .. }) => Some(Action::CreateDir { path: path() }),
            (State::File(_), State::File(file)) => Some(Action::Modify { path: path(), bytes: file.size }),
            (_, after) => Some(Action::Create { path: path(), bytes: after.file().map_or(0, |file| file.size) }),
        };
        removal.into_iter().chain(arrival)
    }

    /// Whether it makes a folder where there is nothing. Somebody else making the same one is no conflict.
    pub fn only_adds_folder(&self) -> bool {
        self.before.is_absent() && self.after.is_folder()
    }
}

impl ChangeSet {
    const KEPT: &str = "changes";

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// A move is a deletion and a creation.
    pub fn actions(&self) -> Vec<Action> {
        self.changes.iter().flat_map(Change::actions).collect()
    }

    /// Covers the exact effect: the paths, and their old and new contents and modes.
    pub fn digest(&self) -> Digest {
        let describe = |state: &State| match state {
            State::Absent => String::new(),
            State::Folder { .. } => "folder".into(),
            State::File(file) => format!("file {} {}", file.digest, file.mode.map_or(-1, i64::from)),
            State::Link { target } => format!("link {target}"),
        };
        let parts =
            self.changes.iter().flat_map(|c| [c.path.clone(), c.real.clone(), describe(&c.before), describe(&c.after)]);
        let parts: Vec<_> = parts.collect();
        Digest::of_parts(&parts.iter().map(String::as_bytes).collect::<Vec<_>>())
    }

    /// The changes that need a person's yes, and that no entry of `approve` covers.
    pub fn unapproved(&self, approve: &[Approval]) -> Vec<Action> {
        let globs = |delete: bool| {
            let globs = approve.iter().filter_map(move |approval| match (approval, delete) {
                (Approval::Write(glob), false) | (Approval::Delete(glob), true) => Some(glob.as_str()),
                _ => None,
            });
            let (absolute, relative): (Vec<_>, Vec<_>) = globs.partition(|glob| glob.starts_with('/'));
            // Globs that cannot be compiled approve nothing.
            let (absolute, relative) = (glob_set(absolute).unwrap_or_default(), glob_set(relative).unwrap_or_default());
            move |change: &Change| {
                let name = change.path.trim_start_matches('/');
                relative.is_match(name) || absolute.is_match(join("", name)) || absolute.is_match(&change.real)
            }
        };
        let (writes, deletes) = (std::cell::LazyCell::new(|| globs(false)), std::cell::LazyCell::new(|| globs(true)));
        let needs_yes = |change: &Change, action: &Action| match action {
            Action::CreateDir { .. } => false,
            Action::Create { .. } => change.might_run && !writes(change),
            Action::Modify { .. } => !writes(change),
            _ => !deletes(change),
        };
        self.changes.iter().flat_map(|change| change.actions().filter(|action| needs_yes(change, action))).collect()
    }

    /// Fails with `conflict` if the disk is no longer as the changes expect it.
    pub fn check(&self) -> Result<()> {
        let (mut conflicts, mut folders) = (Vec::new(), BTreeSet::new());
        for change in &self.changes {
            let current = Current::at(&change.real, [&change.before])?;
            let mut fits = current.is(&change.before) || (change.only_adds_folder() && current.is(&change.after));
            if fits && change.before.is_folder() && !change.after.is_folder() {
                fits = self.empties(&change.real)?;
            }
            let folder = parent(&change.real);
            if fits && change.before.is_absent() && self.get(folder).is_none() && !folders.contains(folder) {
                fits = disk::find(folder).map_err(unreadable(folder))?.is_some_and(|meta| meta.kind == Kind::Directory);
                folders.extend(fits.then_some(folder));
            }
            if !fits {
                conflicts.push(change.path.as_str());
            }
        }
        no_conflict(conflicts)
    }

    pub(super) fn get(&self, real: &str) -> Option<&Change> {
        self.changes.get(self.changes.binary_search_by(|change| change.real.as_str().cmp(real)).ok()?)
    }

    /// Whether the changes remove all that is in a folder.
    fn empties(&self, real: &str) -> Result<bool> {
        holds_only(real, |path| self.get(path).is_some_and(|change| change.after.is_absent()))
    }

    /// Writes out the contents of `file`, which belongs to `change`, and checks them on the way.
    pub(super) fn copy(&self, change: &Change, file: &FileState, out: &mut impl Write) -> Result<()> {
        let fail =
            |error: io::Error| Error::storage(format_args!("copy the contents of `{}`", one_line(&change.path)), error);
        let source = self.sources.get(&file.digest).ok_or_else(|| fail(io::ErrorKind::NotFound.into()))?;
        let mut from =
            |opened: File, start: u64| stream_digest(file.size, |buffer, at| opened.read_at(buffer, start + at), out);
        let digest = match source {
            Source::Project(real) => disk::open(real).and_then(|opened| from(opened, 0)),
            Source::Packed(pack, start) => File::open(pack).and_then(|opened| from(opened, *start)),
            Source::Staged(blocks) => stream_digest(file.size, |buffer, at| blocks.read_at(buffer, at), out),
        };
        match (digest, source) {
            (Ok(digest), _) if digest == file.digest => Ok(()),
            (Ok(_), Source::Project(_)) => Err(conflict([&change.path])),
            (Err(error), Source::Project(_)) if disk::is_gone(&error) => Err(conflict([&change.path])),
            (Ok(_), _) => Err(fail(io::Error::other("the saved copy is damaged"))),
            (Err(error), _) => Err(fail(error)),
        }
    }

    /// Parks the changes in `dir`, durably, for [`load`](Self::load) in any process.
    pub fn keep(&self, dir: &Path) -> Result<()> {
        pack::save(self, &dir.join(Self::KEPT)).map(drop)
    }

    /// Reads parked changes. Their contents stay in `dir`, which must outlast [`prepare`](Self::prepare).
    pub fn load(dir: &Path) -> Result<Self> {
        pack::load(&dir.join(Self::KEPT))
    }

    /// Checks for conflicts, and saves the plan with the old and new contents durably in `dir`.
    /// Touches nothing in the project.
    pub fn prepare(mut self, dir: &Path) -> Result<Commit> {
        // A folder that a parallel call has made is not this call's to undo.
        let exists = |real: &str| disk::stat(real).is_ok_and(|meta| meta.kind == Kind::Directory);
        self.changes.retain(|change| !(change.only_adds_folder() && exists(&change.real)));
        self.check()?;
        Commit::save(&self, dir)
    }
}

/// Whether every entry of a folder, by its real path, is `expected`.
pub(super) fn holds_only(real: &str, expected: impl Fn(&str) -> bool) -> Result<bool> {
    for entry in disk::list(real).map_err(unreadable(real))? {
        if !entry.map_err(unreadable(real))?.is_some_and(|entry| expected(&join(real, &entry.name))) {
            return Ok(false);
        }
    }
    Ok(true)
}
