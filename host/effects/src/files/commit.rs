//! Making a change set real: all of it or none, even across a crash.
//!
//! Each path is either as before, as after, or somebody's edit, so the disk itself says what is left
//! to do, in either direction. Going back is confined to the paths that the commit has touched.

use std::collections::BTreeSet;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use cap_std::fs::{DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt};
use toolcell_core::text::one_line;
use toolcell_core::{Action, Code, Digest, Error, Result};

use super::change::Change;
use super::disk::{self, Meta};
use super::hidden::TEMPORARY;
use super::path::{join, parent};
use super::progress::Progress;
use super::state::{Current, State, conflict};
use super::{ChangeSet, Kind, pack};

/// A change set whose plan and contents are saved, so that it can be finished, reverted or undone.
///
/// The caller keeps other commits away from the same files, from `prepare` to the end of `apply` or `recover`.
pub struct Commit {
    pub(super) set: ChangeSet,
    dir: PathBuf,
}

const PLAN: &str = "commit";
/// Empty files beside the plan, which keep a recovery from turning round.
const APPLIED: &str = "applied";
const ABANDONED: &str = "abandoned";

/// Marks a point at which the process may die, or the disk fail.
pub(super) fn step() -> io::Result<()> {
    toolcell_core::crash_point();
    #[cfg(test)]
    super::tests::faults::strike()?;
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forward,
    Back,
}

/// A path that has yet to reach its goal.
struct Task<'a> {
    change: &'a Change,
    goal: &'a State,
    found: Option<Meta>,
    /// Where its new contents wait.
    temporary: String,
    given_up: bool,
}

impl Commit {
    pub(super) fn save(set: &ChangeSet, dir: &Path) -> Result<Self> {
        // The folder may have served an earlier attempt.
        for mark in [APPLIED, ABANDONED] {
            let _ = std::fs::remove_file(dir.join(mark));
        }
        let set = pack::save(set, &dir.join(PLAN))?;
        Progress::of(dir)
            .begin()
            .map_err(|error| Error::storage(format_args!("write in `{}`", dir.display()), error))?;
        Ok(Self { set, dir: dir.into() })
    }

    /// Reads the commit that [`ChangeSet::prepare`] saved in `dir`.
    pub fn load(dir: &Path) -> Result<Self> {
        Ok(Self { set: pack::load(&dir.join(PLAN))?, dir: dir.into() })
    }

    pub fn actions(&self) -> Vec<Action> {
        self.set.actions()
    }

    /// Makes all the changes. On any failure it takes back those it made, and gives `conflict` or `storage`.
    pub fn apply(&self) -> Result<()> {
        self.set.check().inspect_err(|_| self.mark(ABANDONED))?;
        self.finish().or_else(|error| {
            self.revert().map_err(|stuck| stuck.at(format_args!("{}, and then", error.message)))?;
            Err(error)
        })
    }

    /// After a crash, finishes the commit (`true`), or reverts it (`false`) if it cannot be finished,
    /// as when somebody has edited one of its files. Such an edit is left as it is.
    pub fn recover(&self) -> Result<bool> {
        if self.dir.join(APPLIED).exists() {
            return Ok(true);
        }
        self.remove_temporaries()?;
        if !self.dir.join(ABANDONED).exists() && self.finish().is_ok() {
            return Ok(true);
        }
        self.revert().map(|()| false)
    }

    fn finish(&self) -> Result<()> {
        self.drive(Direction::Forward).inspect(|()| self.mark(APPLIED))
    }

    fn revert(&self) -> Result<()> {
        self.mark(ABANDONED);
        self.remove_temporaries()?;
        let outcome = self.drive(Direction::Back);
        outcome.and(self.remove_temporaries())
    }

    /// Without a mark, recovery still ends with all or none, so failing to make one is no error.
    fn mark(&self, name: &str) {
        let _ = File::create(self.dir.join(name));
    }

    /// The closest folder above a change that is there throughout.
    fn anchor<'a>(&self, change: &'a Change) -> &'a str {
        let mut folder = parent(&change.real);
        while !folder.is_empty() && self.set.get(folder).is_some() {
            folder = parent(folder);
        }
        folder
    }

    fn temporary(&self, change: &Change) -> String {
        join(self.anchor(change), &format!("{TEMPORARY}{}", Digest::of(&change.real)))
    }

    fn remove_temporaries(&self) -> Result<()> {
        for change in &self.set.changes {
            let temporary = self.temporary(change);
            // Looked for first, because on a read-only disk even removing nothing fails.
            if disk::stat(&temporary).is_ok() {
                remove(&temporary, false).map_err(|error| failed(change, error))?;
            }
        }
        Ok(())
    }

    /// Brings each path to its state after, or before, the commit.
    fn drive(&self, direction: Direction) -> Result<()> {
        // Going back leaves edits alone, and restores all that it can before it reports a failure.
        let mut trouble = None;
        let mut tolerate = |outcome: Result<()>| match outcome {
            Err(error) if direction == Direction::Back => {
                trouble = trouble.take().or(Some(error).filter(|error| error.code != Code::Conflict));
                Ok(false)
            }
            outcome => outcome.map(|()| true),
        };
        let (progress, mut tasks) = (Progress::of(&self.dir), Vec::new());
        let touched = progress.touched();
        // Going back needs no room for the log.
        let announce = |real: &str| if direction == Direction::Forward { progress.note(real) } else { Ok(()) };
        for change in self.set.changes.iter().filter(|change| direction == Direction::Forward || touched(&change.real))
        {
            tolerate(self.survey(change, direction).map(|task| tasks.extend(task)))?;
        }
        // What is slow or needs room comes first. The rest is renames.
        for task in &mut tasks {
            task.given_up = !tolerate(self.write_temporary(task))?;
        }
        for task in tasks.iter_mut().rev().filter(|task| !task.given_up) {
            task.given_up = !tolerate(task.clear(announce).map_err(|error| failed(task.change, error)))?;
        }
        for task in tasks.iter().filter(|task| !task.given_up) {
            tolerate(task.place(announce).map_err(|error| failed(task.change, error)))?;
        }
        let mut synced = BTreeSet::new();
        for change in self.set.changes.iter().filter(|change| synced.insert(parent(&change.real))) {
            tolerate(sync(parent(&change.real)).map_err(|error| failed(change, error)))?;
        }
        trouble.map_or(Ok(()), Err)
    }

    fn survey<'a>(&self, change: &'a Change, direction: Direction) -> Result<Option<Task<'a>>> {
        let (start, goal) = match direction {
            Direction::Forward => (&change.before, &change.after),
            Direction::Back => (&change.after, &change.before),
        };
        let current = Current::at(&change.real, [start, goal])?;
        // A new folder gets its mode in a second step.
        let details_count = start.same(goal) || (goal.is_folder() && direction == Direction::Forward);
        let unfinished = details_count && current.state.as_ref().is_some_and(|state| state.details_differ(goal));
        if current.is(goal) && !unfinished {
            return Ok(None);
        }
        // A folder cannot be swapped for a file in one step.
        let midway = current.meta.is_none() && start.is_folder() != goal.is_folder();
        if !current.is(start) && !current.is(goal) && !midway {
            return Err(conflict([&change.path]));
        }
        Ok(Some(Task { change, goal, found: current.meta, temporary: self.temporary(change), given_up: false }))
    }

    fn write_temporary(&self, task: &Task) -> Result<()> {
        let fail = |error| failed(task.change, error);
        let place = || step().and_then(|()| disk::beside(&task.temporary)).map_err(fail);
        match task.goal {
            State::Absent | State::Folder { .. } => Ok(()),
            State::Link { target } => place().and_then(|(dir, name)| dir.symlink_contents(target, name).map_err(fail)),
            State::File(state) => {
                let (dir, name) = place()?;
                let first_mode = if state.mode.is_some() { 0o600 } else { 0o666 };
                let file = dir.open_with(name, OpenOptions::new().write(true).create_new(true).mode(first_mode));
                let mut file = file.map_err(fail)?.into_std();
                self.set.copy(task.change, state, &mut file)?;
                // Only root can give a file away, but its group can often be kept.
                let owned = state.owner.is_none_or(|(user, group)| {
                    fchown(&file, Some(user), Some(group)).inspect_err(|_| _ = fchown(&file, None, Some(group))).is_ok()
                });
                let mode = state.mode.map(|mode| if owned { mode } else { mode & !0o6000 });
                mode.map_or(Ok(()), |mode| set_mode(&file, mode)).map_err(fail)?;
                state
                    .modified
                    .map_or(Ok(()), |time| file.set_modified(time))
                    .and_then(|()| file.sync_all())
                    .map_err(fail)
            }
        }
    }
}

impl Task<'_> {
    /// Removes what is there, unless it can be replaced in one step.
    fn clear(&mut self, announce: impl Fn(&str) -> io::Result<()>) -> io::Result<()> {
        let Some(found) = self.found else { return Ok(()) };
        let is_folder = found.kind == Kind::Directory;
        if self.goal.is_absent() || is_folder != self.goal.is_folder() {
            step()?;
            self.check_unchanged(&found)?;
            announce(&self.change.real)?;
            remove(&self.change.real, is_folder)?;
            self.found = None;
        }
        Ok(())
    }

    fn place(&self, announce: impl Fn(&str) -> io::Result<()>) -> io::Result<()> {
        if self.goal.is_absent() {
            return Ok(());
        }
        step()?;
        announce(&self.change.real)?;
        let (dir, name) = disk::beside(&self.change.real)?;
        if let State::Folder { mode } = self.goal {
            if self.found.is_none() {
                dir.create_dir_with(name, DirBuilder::new().mode(mode.unwrap_or(0o777)))?;
            }
            return mode.map_or(Ok(()), |mode| set_mode(&disk::open(&self.change.real)?, mode));
        }
        let (anchor, temporary) = disk::beside(&self.temporary)?;
        match &self.found {
            Some(found) => self.check_unchanged(found).and_then(|()| anchor.rename(temporary, &dir, name)),
            None => disk::rename_new(&anchor, temporary, &dir, name),
        }
    }

    /// A last look, for an edit made while the contents were being written.
    fn check_unchanged(&self, found: &Meta) -> io::Result<()> {
        let now = disk::stat(&self.change.real)?;
        // Replacing another name of the same file moves its change time too.
        let changed = if found.links > 1 { found.changed } else { now.changed };
        let same = found.kind == Kind::Directory || Meta { changed, ..now }.stamp() == found.stamp();
        if same { Ok(()) } else { Err(io::ErrorKind::AlreadyExists.into()) }
    }
}

/// Some file systems have one mode for all files, and refuse to set any.
fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    if Meta::of(file)?.mode == mode { Ok(()) } else { file.set_permissions(Permissions::from_mode(mode)) }
}

fn remove(real: &str, is_folder: bool) -> io::Result<()> {
    let (dir, name) = disk::beside(real)?;
    if is_folder { dir.remove_dir(name) } else { dir.remove_file(name) }
}

/// Makes the entries of a folder durable, if it is still there and its file system can.
fn sync(real: &str) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    step()?;
    match disk::open(real).and_then(|folder| folder.sync_all()) {
        Err(error)
            if disk::is_gone(&error) || matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

fn failed(change: &Change, error: io::Error) -> Error {
    use io::ErrorKind::{AlreadyExists, DirectoryNotEmpty, IsADirectory};
    if disk::is_gone(&error) || matches!(error.kind(), AlreadyExists | DirectoryNotEmpty | IsADirectory) {
        return conflict([&change.path]);
    }
    Error::storage(format_args!("change `{}`", one_line(&change.path)), error)
        .hint("check that the disk has room and that its folder is writable")
}
