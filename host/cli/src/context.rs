//! What every command starts from: the flags, the trusted project, the store and the gate.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::Arc;

use toolcell_core::config::store::StoreConfig;
use toolcell_core::text::one_line;
use toolcell_core::{Approver, Error, Result};
use toolcell_gate::{Compiler, Gate, Home, Project};
use toolcell_store::Store;

use crate::args::Globals;
use crate::output::Output;
pub use crate::signals::on_interrupt;
use crate::terminal::Terminal;

pub struct Context {
    pub globals: Globals,
    pub output: Output,
    store: OnceCell<Store>,
}

impl Context {
    pub fn new(globals: Globals) -> Result<Self> {
        if let Some(folder) = &globals.directory {
            let moved = std::env::set_current_dir(folder);
            moved.map_err(|cause| {
                Error::config(format!("cannot enter {}: {cause}", folder.display())).hint("check `-C`")
            })?;
        }
        Ok(Self { output: Output { json: globals.json }, globals, store: OnceCell::new() })
    }

    pub fn folder(&self) -> Result<PathBuf> {
        std::env::current_dir().map_err(|cause| Error::config(format!("cannot use the current folder: {cause}")))
    }

    /// The state folder's store, which holds trust. A project's may be another: see [`Self::attach`].
    pub fn store(&self) -> Result<Store> {
        if let Some(store) = self.store.get() {
            return Ok(store.clone());
        }
        Home::find()?.store().map(|store| self.store.get_or_init(|| store).clone())
    }

    /// The project, trusted or not. It is for naming the project and for showing its config, never for acting on it.
    pub fn unchecked_project(&self) -> Result<Project> {
        match self.config_file()? {
            Some(file) => Project::load(&file),
            None => Project::without_config(&self.folder()?),
        }
    }

    /// The store of a trusted project.
    pub async fn attach(&self, project: &mut Project) -> Result<Store> {
        project.attach(&Home::find()?, self.store()?).await
    }

    /// The project's store, and what that knows the project by. The record on this machine stays readable
    /// while the config is broken or not trusted.
    pub async fn record(&self) -> Result<(Store, String)> {
        match self.unchecked_project() {
            Ok(project) if project.shares_its_store() => {
                let mut project = self.project().await?;
                Ok((self.attach(&mut project).await?, project.id().into()))
            }
            Ok(project) => Ok((self.store()?, project.id().into())),
            Err(error) => {
                // A broken config that may name a server must not get this machine's record in its place.
                let is_local = |file: &PathBuf| {
                    std::env::var_os(StoreConfig::VARIABLE).is_none()
                        && !std::fs::read(file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains("[store]"))
                };
                let id = self.config_file()?.filter(is_local).and_then(|file| Project::id_of(&file));
                Ok((self.store()?, id.ok_or(error)?))
            }
        }
    }

    fn config_file(&self) -> Result<Option<PathBuf>> {
        let folder = self.folder()?;
        Ok(self.globals.config.clone().or_else(|| Project::search(&folder)))
    }

    /// The project, once the user trusts it. A config that was found rather than named could be a stranger's.
    pub async fn project(&self) -> Result<Project> {
        self.trusted_project(Terminal::open()).await
    }

    pub async fn trusted_project(&self, terminal: Option<Terminal>) -> Result<Project> {
        let project = self.unchecked_project()?;
        let Some(file) = project.file().filter(|_| self.globals.config.is_none()) else { return Ok(project) };
        let store = self.store()?;
        let Some(wider) = project.untrusted(&store).await? else { return Ok(project) };
        let headline =
            format!("{} asks for access that you have not trusted it with", one_line(&file.display().to_string()));
        if let Some(terminal) = terminal
            && terminal.agree(&headline, &wider, "Trust it?").await
        {
            return project.trust(&store).await.map(|()| project);
        }
        let shown: Vec<_> = wider.iter().take(20).map(|line| format!("\n  {}", one_line(line))).collect();
        let more = if wider.len() > shown.len() {
            format!("\n  and {} more", wider.len() - shown.len())
        } else {
            String::new()
        };
        Err(Error::config(format!("{headline}:{}{more}", shown.concat())).hint("read it, then run `toolcell trust`"))
    }

    pub async fn gate(&self) -> Result<Gate> {
        self.gate_for(self.project().await?).await
    }

    pub async fn gate_for(&self, project: Project) -> Result<Gate> {
        if project.file().is_none() && project.config.tools.get("fs").is_some_and(|fs| fs.read.is_empty()) {
            tracing::warn!(
                "no files are granted, since {} holds your home folder; run in a project's folder, or pass `-C FOLDER`",
                one_line(project.id())
            );
        }
        Gate::open(project, Home::find()?, self.store()?, compiler()).await
    }

    /// The person at the terminal, if there is one.
    pub fn approver(&self) -> Option<Arc<dyn Approver>> {
        Terminal::open().map(|terminal| Arc::new(terminal) as _)
    }
}

/// This program, run again as a capped child.
pub fn compiler() -> Compiler {
    Compiler::this_program(crate::COMPILE, crate::output::compiling)
}
