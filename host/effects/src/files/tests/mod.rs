//! Tests of the file layer, against real folders.

mod access;
mod commits;
pub mod faults;
mod limits;
mod model;
mod staging;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolcell_core::config::Config;
use toolcell_core::manifest::Capabilities;
use toolcell_core::{Code, Denials, Result};

use super::*;

const READ: Open =
    Open { read: true, write: false, create: false, exclusive: false, truncate: false, directory: false, follow: true };
const UPDATE: Open = Open { write: true, ..READ };
const CREATE: Open = Open { create: true, truncate: true, ..UPDATE };
const ROOT: Handle = View::ROOT;

fn fails<T>(errno: Errno) -> Result<T, Fault> {
    Err(errno.into())
}

fn fatal<T: std::fmt::Debug>(outcome: Result<T, Fault>) -> Code {
    match outcome {
        Err(Fault::Fatal(error)) => error.code,
        other => panic!("expected the call to end, got {other:?}"),
    }
}

/// A project, with toolcell's state and a secret inside it, and room beside it.
struct World {
    _temp: tempfile::TempDir,
    base: PathBuf,
    project: PathBuf,
}

impl World {
    fn new(files: &[(&str, &str)]) -> Self {
        let temp = tempfile::Builder::new().prefix("toolcell").tempdir().unwrap();
        let base = temp.path().canonicalize().unwrap();
        let world = Self { _temp: temp, project: base.join("project"), base };
        fs::create_dir(&world.project).unwrap();
        files.iter().for_each(|(path, text)| world.put(path, text));
        world
    }

    fn path(&self, path: &str) -> PathBuf {
        self.project.join(path)
    }

    fn put(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    fn get(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.path(path)).ok()
    }

    fn link(&self, path: &str, target: impl AsRef<Path>) {
        symlink(target, self.path(path)).unwrap();
    }

    fn chmod(&self, path: &str, mode: u32) {
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(mode)).unwrap();
    }

    fn grants(&self, lines: &str, declared: &Capabilities) -> Result<Grants> {
        Grants::new(Spec {
            project: &self.project,
            section: &section(lines),
            declared,
            hidden: &[self.path("state"), self.path("keys/token")],
            frozen: &[self.path("tools/x.wasm")],
            scratch: &self.base.join("scratch"),
        })
    }

    fn cell(&self, lines: &str) -> Cell {
        Cell::new(self.grants(lines, &Capabilities::everything()).unwrap(), false)
    }

    fn prepare(&self, changes: ChangeSet) -> Result<Commit> {
        changes.prepare(&tempfile::tempdir_in(&self.base).unwrap().keep().join("undo"))
    }

    fn apply(&self, changes: ChangeSet) -> Result<Commit> {
        let commit = self.prepare(changes)?;
        commit.apply().map(|()| commit)
    }

    fn commit(&self, cell: Cell) -> Result<Commit> {
        self.apply(cell.view.finish()?)
    }

    /// Every path in the project, with its mode and contents.
    fn tree(&self) -> BTreeMap<String, String> {
        let (mut tree, mut ahead) = (BTreeMap::new(), vec![self.project.clone()]);
        while let Some(path) = ahead.pop() {
            let meta = path.symlink_metadata().unwrap();
            let contents = if meta.is_dir() {
                ahead.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
                "folder".into()
            } else if meta.is_symlink() {
                path.read_link().unwrap().display().to_string()
            } else {
                toolcell_core::Digest::of(fs::read(&path).unwrap()).short()
            };
            let name = path.strip_prefix(&self.project).unwrap().display().to_string();
            tree.insert(name, format!("{:o} {contents}", meta.permissions().mode()));
        }
        tree
    }
}

fn section(lines: &str) -> toolcell_core::config::Section {
    let config = Config::parse(&format!("[tools.t]\nsource = 'x.wasm'\n{lines}"), "test").unwrap();
    config.tools.into_values().next().unwrap()
}

/// A view, used as a guest's standard library would use it.
struct Cell {
    view: View,
    denials: Denials,
}

impl Cell {
    fn new(grants: Grants, read_only: bool) -> Self {
        let denials = Denials::default();
        Self { view: View::new(Arc::new(grants), read_only, denials.clone()), denials }
    }

    fn with<T>(
        &mut self,
        path: &str,
        how: Open,
        act: impl FnOnce(&mut View, Handle) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let handle = self.view.open(ROOT, path, how)?;
        let outcome = act(&mut self.view, handle);
        self.view.close(handle);
        outcome
    }

    fn read(&mut self, path: &str) -> Result<String, Fault> {
        self.with(path, READ, |view, file| Ok(String::from_utf8(view.read(file, 0, usize::MAX)?).unwrap()))
    }

    fn write(&mut self, path: &str, text: &str) -> Result<(), Fault> {
        self.with(path, CREATE, |view, file| view.write(file, 0, text.as_bytes()))
    }

    fn list(&mut self, path: &str) -> Result<String, Fault> {
        let entries = self.with(path, Open { directory: true, ..READ }, View::list)?;
        Ok(entries.into_iter().map(|entry| entry.name).collect::<Vec<_>>().join(" "))
    }

    fn rename(&mut self, from: &str, to: &str) -> Result<(), Fault> {
        self.view.rename(ROOT, from, ROOT, to)
    }

    /// The lines that the denials so far suggest, with `-` for none.
    fn hints(&self) -> Vec<String> {
        self.denials.take().into_iter().map(|denial| denial.allow.unwrap_or("-".into())).collect()
    }
}

fn shown(actions: Vec<toolcell_core::Action>) -> String {
    actions.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
