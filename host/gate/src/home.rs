//! The folders that hold toolcell's own state and caches, private to the user.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use toolcell_core::{Digest, Error, Result};
use toolcell_effects::secrets::Secrets;
use toolcell_sandbox::{Compiler, Sandbox};
use toolcell_store::Store;

use crate::Project;

/// Where toolcell keeps what outlasts a process.
#[derive(Clone, Debug)]
pub struct Home {
    /// For the store, secrets and undo data.
    pub state: PathBuf,
    /// For what can be deleted at any time.
    pub cache: PathBuf,
}

impl Home {
    /// `$TOOLCELL_HOME`, else the platform's usual folders.
    pub fn find() -> Result<Self> {
        if let Some(folder) = std::env::var_os("TOOLCELL_HOME").filter(|folder| !folder.is_empty()) {
            // No shell stands between an MCP client's config and this variable.
            if Path::new(&folder).starts_with("~") {
                return Err(Error::config("the `~` in `TOOLCELL_HOME` is not expanded").hint("write the path in full"));
            }
            return Self::at(folder.into());
        }
        let usual = etcetera::base_strategy::choose_native_strategy().map_err(|_| {
            Error::config("there is no home folder to keep toolcell's state in").hint("set `TOOLCELL_HOME` to a folder")
        })?;
        let state = usual.state_dir().unwrap_or_else(|| usual.data_dir());
        Ok(Self { state: state.join("toolcell"), cache: usual.cache_dir().join("toolcell") })
    }

    /// Everything under one folder.
    pub fn at(folder: PathBuf) -> Result<Self> {
        let state = std::path::absolute(folder).map_err(|cause| Error::storage("find the state folder", cause))?;
        Ok(Self { cache: state.join("cache"), state })
    }

    /// What no cell may see: these folders, and the usual ones too when `TOOLCELL_HOME` moves them.
    pub(crate) fn private(&self) -> Vec<PathBuf> {
        let usual = etcetera::base_strategy::choose_native_strategy().into_iter().flat_map(|usual| {
            [usual.state_dir().unwrap_or_else(|| usual.data_dir()), usual.cache_dir()].map(|base| base.join("toolcell"))
        });
        let mut folders: Vec<_> = usual.chain([self.state.clone(), self.cache.clone()]).collect();
        folders.sort();
        folders.dedup();
        folders
    }

    /// Opens the store.
    pub fn store(&self) -> Result<Store> {
        crate::damage::check(&self.state).and_then(|()| Store::open(&self.state))
    }

    /// An engine that keeps its compiled code here.
    pub fn sandbox(&self, compiler: Compiler) -> Result<Sandbox> {
        Sandbox::new(self.compiled(), compiler)
    }

    /// Stored secrets belong to a project, so that another's config cannot ask for them by name.
    pub fn secrets(&self, project: &Project) -> Secrets {
        let folder = self.state.join("secrets").join(Digest::of(project.root().display().to_string()).to_string());
        Secrets::new(project.env().clone(), project.root(), &folder)
    }

    pub(crate) fn compiled(&self) -> PathBuf {
        self.cache.join("compiled")
    }

    pub(crate) fn scratch(&self) -> PathBuf {
        self.state.join("scratch")
    }

    /// Holds a folder for each commit, named after its call.
    pub(crate) fn undo(&self) -> PathBuf {
        self.state.join("undo")
    }

    /// Holds a folder for each change set that waits for a person, named after its approval.
    pub(crate) fn parked(&self) -> PathBuf {
        self.state.join("parked")
    }
}
