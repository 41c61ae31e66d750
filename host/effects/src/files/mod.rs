//! The files that a cell sees. So far only the interface: every access is refused.
#![allow(unused, clippy::all)]

mod types;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use toolcell_core::config::{Approval, Section};
use toolcell_core::manifest::Capabilities;
use toolcell_core::{Action, Denial, Denials, Digest, Result};
pub use types::{Entry, Errno, Fault, Handle, Kind, Open, Stat};

pub struct Spec<'a> {
    pub project: &'a Path,
    pub section: &'a Section,
    pub declared: &'a Capabilities,
    pub hidden: &'a [PathBuf],
    pub frozen: &'a [PathBuf],
    pub scratch: &'a Path,
}
pub struct Grants;
impl Grants {
    pub fn new(spec: Spec) -> Result<Grants> {
        Ok(Self)
    }
    pub fn explain(&self, path: &str, write: bool, read_only: bool) -> Result<String, Denial> {
        Err(Denial::new("read", path, "files are not available", None))
    }
}
fn no<T>() -> Result<T, Fault> {
    Err(Errno::Unsupported.into())
}
pub struct View;
impl View {
    pub const ROOT: Handle = Handle(0);
    pub fn new(grants: Arc<Grants>, read_only: bool, denials: Denials) -> View {
        Self
    }
    pub fn open(&mut self, at: Handle, path: &str, how: Open) -> Result<Handle, Fault> {
        no()
    }
    pub fn close(&mut self, handle: Handle) {}
    pub fn stat(&mut self, handle: Handle) -> Result<Stat, Fault> {
        no()
    }
    pub fn stat_at(&mut self, at: Handle, path: &str, follow: bool) -> Result<Stat, Fault> {
        no()
    }
    pub fn list(&mut self, handle: Handle) -> Result<Vec<Entry>, Fault> {
        no()
    }
    pub fn read(&mut self, handle: Handle, offset: u64, len: usize) -> Result<Vec<u8>, Fault> {
        no()
    }
    pub fn write(&mut self, handle: Handle, offset: u64, bytes: &[u8]) -> Result<(), Fault> {
        no()
    }
    pub fn append(&mut self, handle: Handle, bytes: &[u8]) -> Result<(), Fault> {
        no()
    }
    pub fn set_len(&mut self, handle: Handle, len: u64) -> Result<(), Fault> {
        no()
    }
    pub fn set_modified(&mut self, handle: Handle, time: SystemTime) -> Result<(), Fault> {
        no()
    }
    pub fn set_modified_at(&mut self, at: Handle, path: &str, follow: bool, time: SystemTime) -> Result<(), Fault> {
        no()
    }
    pub fn create_dir(&mut self, at: Handle, path: &str) -> Result<(), Fault> {
        no()
    }
    pub fn remove_dir(&mut self, at: Handle, path: &str) -> Result<(), Fault> {
        no()
    }
    pub fn remove_file(&mut self, at: Handle, path: &str) -> Result<(), Fault> {
        no()
    }
    pub fn rename(&mut self, at: Handle, path: &str, to_at: Handle, to_path: &str) -> Result<(), Fault> {
        no()
    }
    pub fn read_link(&mut self, at: Handle, path: &str) -> Result<String, Fault> {
        no()
    }
    pub fn link(&mut self, at: Handle, path: &str) -> Result<(), Fault> {
        no()
    }
    pub fn finish(self) -> Result<ChangeSet> {
        Ok(ChangeSet)
    }
}
pub struct ChangeSet;
impl ChangeSet {
    pub fn is_empty(&self) -> bool {
        true
    }
    pub fn actions(&self) -> Vec<Action> {
        Vec::new()
    }
    pub fn digest(&self) -> Digest {
        Digest::default()
    }
    pub fn diff(&self) -> Result<String> {
        Ok(String::new())
    }
    pub fn unapproved(&self, approve: &[Approval]) -> Vec<Action> {
        Vec::new()
    }
    pub fn check(&self) -> Result<()> {
        Ok(())
    }
    pub fn keep(&self, dir: &Path) -> Result<()> {
        Ok(())
    }
    pub fn load(dir: &Path) -> Result<ChangeSet> {
        Ok(Self)
    }
    pub fn prepare(self, dir: &Path) -> Result<Commit> {
        Ok(Commit)
    }
}
pub struct Commit;
impl Commit {
    pub fn load(dir: &Path) -> Result<Commit> {
        Ok(Self)
    }
    pub fn actions(&self) -> Vec<Action> {
        Vec::new()
    }
    pub fn apply(&self) -> Result<()> {
        Ok(())
    }
    pub fn recover(&self) -> Result<bool> {
        Ok(true)
    }
}
pub fn undo(commits: &[Commit]) -> Result<ChangeSet> {
    Ok(ChangeSet)
}
