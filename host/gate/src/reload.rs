//! Keeps a server's gate in step with its config, its `.env`, its components and the user's trust.
//!
//! A background task polls them, so a call pays nothing. A gate never changes: a new one takes its place,
//! and the calls under way finish on the old one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::sync::watch;
use toolcell_core::access::Access;
use toolcell_core::ceiling::Ceilings;
use toolcell_core::lock::Lock;
use toolcell_core::text::{clip, harmless, one_line};
use toolcell_core::{Error, Result};
use toolcell_effects::http::Network;
use toolcell_store::Store;

use crate::catalog::Sections;
use crate::{Compiler, Gate, Home, Project, workers};

/// A change counts once two looks in a row agree, so that a file is not read while it is being written.
const INTERVAL: Duration = Duration::from_millis(250);

/// Changes whenever a file does. Unlike the modification time, `ctime` cannot be set back.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stamp(Option<(u64, u64, u64, i64, i64)>);

impl Stamp {
    pub fn of(path: &Path) -> Self {
        Self(fs::metadata(path).ok().map(|it| (it.dev(), it.ino(), it.len(), it.ctime(), it.ctime_nsec())))
    }

    /// Of a config, and the `.env` and the lock beside it.
    pub fn of_config(file: &Path) -> [Self; 3] {
        [Self::of(file), Self::of(&file.with_file_name(".env")), Self::of(&file.with_file_name(Lock::FILE_NAME))]
    }
}

/// All that a gate is made from.
#[derive(Clone, PartialEq)]
struct Look {
    file: Option<PathBuf>,
    config: [Stamp; 3],
    keys: Vec<Stamp>,
    components: Vec<Stamp>,
    /// The serials of the stored indexes, which bring revocations.
    indexes: Vec<i64>,
    trusted: Option<Access>,
    /// A gate follows these by itself. A new one tells its clients that the tools may have changed.
    ceilings: Result<Ceilings>,
}

struct Follower {
    gates: watch::Sender<Gate>,
    /// Set when the config was searched for rather than named.
    trust: Option<Store>,
    /// The latest config that could be read, and the latest that was trusted whole.
    wanted: Project,
    accepted: Project,
}

impl Gate {
    /// Opens a gate, and replaces it whenever the project changes, for as long as a receiver lives.
    ///
    /// `project` is trusted as it stands; with `needs_trust`, later versions are checked. A component that has
    /// not been built yet is no error here: its tools appear with it.
    pub async fn follow(
        mut project: Project,
        home: Home,
        store: Store,
        compiler: Compiler,
        needs_trust: bool,
    ) -> Result<watch::Receiver<Self>> {
        let (sections, sandbox) = (Sections::following(&project, None)?, home.sandbox(compiler)?);
        let (network, trust) = (Network::new(project.env()), needs_trust.then(|| store.clone()));
        let store = project.attach(&home, store).await?;
        let gate = Self::assemble(project.clone(), home, store, sandbox, network, sections, Self::room())?;
        gate.recover_or_warn().await;
        let (gates, receiver) = watch::channel(gate);
        let follower = Follower { gates, trust, wanted: project.clone(), accepted: project };
        let mut seen = follower.look().await?;
        (seen.file, seen.config) = (follower.wanted.file().map(Into::into), follower.wanted.stamps);
        tokio::spawn(crate::project::pinned::keep_refreshing(follower.gates.clone()));
        tokio::spawn(follower.run(seen));
        Ok(receiver)
    }

    /// A gate for another version of the project.
    fn reopen(&self, project: Project) -> Result<Self> {
        let (network, sections) = (Network::new(project.env()), Sections::following(&project, Some(self))?);
        self.with(project, network, sections)
    }

    /// Loads every section in the background, and logs those that do not load.
    fn load_all(self) {
        tokio::spawn(async move {
            for error in self.sections().await.into_iter().filter_map(Result::err) {
                tracing::error!("{}", harmless(&error.to_string()));
            }
            self.collect_if_due().await;
        });
    }
}

impl Follower {
    async fn run(mut self, mut seen: Look) {
        self.gates.borrow().clone().load_all();
        let mut last = seen.clone();
        while !self.gates.is_closed() {
            tokio::time::sleep(INTERVAL).await;
            let Ok(now) = self.look().await else { continue };
            if std::mem::replace(&mut last, now.clone()) != now || now == seen {
                continue;
            }
            if let Err(error) = &now.ceilings {
                if now.ceilings != seen.ceilings {
                    tracing::error!("every call fails: {}", harmless(&error.to_string()));
                    seen.ceilings = now.ceilings;
                    self.gates.send_modify(|_| {});
                }
                continue;
            }
            let mut differs = (&now.components, &now.indexes, &now.trusted, &now.ceilings)
                != (&seen.components, &seen.indexes, &seen.trusted, &seen.ceilings);
            let is_edited = (&now.file, now.config, &now.keys) != (&seen.file, seen.config, &seen.keys);
            if let Some(file) = now.file.as_ref().filter(|_| is_edited) {
                let file = file.clone();
                let read = workers::blocking(move || read(&file)).await;
                if self.look().await.ok().as_ref() != Some(&now) {
                    continue;
                }
                match read {
                    Ok(project) => (self.wanted, differs) = (project, true),
                    Err(error) => keep_old(&error),
                }
            }
            // The config may name other components now.
            seen = self.look().await.map_or(now.clone(), |look| Look {
                file: now.file,
                config: now.config,
                indexes: now.indexes,
                ceilings: now.ceilings,
                ..look
            });
            if differs && let Err(error) = self.swap(seen.trusted.as_ref()) {
                keep_old(&error);
            }
        }
    }

    async fn look(&self) -> Result<Look> {
        let (root, file) = (self.wanted.root().to_owned(), self.wanted.file().map(Path::to_owned));
        let gate = self.gates.borrow().clone();
        let components = [self.wanted.components(), gate.watched(&self.wanted)].concat();
        let keys: Vec<_> = self.wanted.config.key_files().map(|key| root.join(key)).collect();
        let (file, config, [keys, components]) = workers::blocking(move || {
            // Once there is a config, no other takes its place: the one above it, or the default, may grant more.
            let file = file.or_else(|| Project::search(&root));
            let config = file.as_deref().map(Stamp::of_config).unwrap_or_default();
            Ok((file, config, [keys, components].map(|paths| paths.iter().map(|path| Stamp::of(path)).collect())))
        })
        .await?;
        let trusted = match &self.trust {
            Some(store) if self.wanted.file().is_some() => self.wanted.trusted(store).await?,
            _ => None,
        };
        let has_markets = !gate.project().config.marketplaces.is_empty();
        let indexes = if has_markets { gate.store().index_serials().await? } else { vec![] };
        Ok(Look { file, config, keys, components, indexes, trusted, ceilings: Ceilings::current() })
    }

    fn swap(&mut self, trusted: Option<&Access>) -> Result<()> {
        let file = one_line(self.wanted.config.file()).into_owned();
        let wider = self.trust.as_ref().and_then(|_| self.wanted.beyond(trusted));
        let project = match &wider {
            None => self.wanted.clone(),
            Some(wider) => {
                let wider = one_line(&clip(&wider.join("; "), 2000)).into_owned();
                tracing::warn!("{file} asks for access that you have not trusted it with: {wider}");
                tracing::warn!("read it, then run `toolcell trust`; until then only what it takes away is in force");
                self.wanted.held_back(&self.accepted, trusted.unwrap_or(&Access::default()))
            }
        };
        let gate = self.gates.borrow().reopen(project)?;
        if wider.is_none() {
            self.accepted = self.wanted.clone();
            tracing::info!("reloaded {file}");
        }
        self.gates.send_replace(gate.clone());
        gate.load_all();
        Ok(())
    }
}

fn read(file: &Path) -> Result<Project> {
    // It would parse, but it is what an editor leaves between opening a file and writing it.
    if fs::metadata(file).is_ok_and(|about| about.len() == 0) {
        return Err(
            Error::config(format!("{} is empty", file.display())).hint("to serve no tools, put a comment in it")
        );
    }
    let project = Project::load(file)?;
    Sections::following(&project, None).map(|_| project)
}

fn keep_old(error: &Error) {
    tracing::error!("the previous config stays in force: {}", harmless(&error.to_string()));
}
