//! A folder with its config and its `.env`.

mod authorities;
pub(crate) mod pinned;
mod variables;

use std::io;
use std::path::{Path, PathBuf};

use toolcell_core::access::{Access, Paths};
use toolcell_core::command::CommandManifest;
use toolcell_core::config::provider::secret_variables;
use toolcell_core::config::{Config, SecretSource, Source};
use toolcell_core::file::read_text;
use toolcell_core::lock::Lock;
use toolcell_core::{Env, Error, Result};
use toolcell_effects::files;
use toolcell_store::Store;

use crate::edit::read_lock;
use crate::reload::Stamp;

/// What applies when there is no config. `READ` stands for the grant.
const DEFAULT: &str = r#"
policy.deny = ["fs_write", "fs_edit", "fs_move", "fs_delete"]
tools.fs = { source = "builtin:fs", read = READ }
tools.time = { source = "builtin:time" }
"#;

/// A folder with its config and its variables.
#[derive(Clone, Debug)]
pub struct Project {
    root: PathBuf,
    pub(crate) id: String,
    file: Option<PathBuf>,
    /// Changes count only before the project is given to a gate.
    pub config: Config,
    /// More files that no grant reveals, by absolute path.
    pub hidden: Vec<PathBuf>,
    dotenv: Vec<(String, String)>,
    env: Env,
    /// Of the config, the `.env` and the lock, from before they were read.
    pub(crate) stamps: [Stamp; 3],
}

impl Project {
    /// The nearest config in or above `folder`. It may be a stranger's: see [`Project::untrusted`].
    pub fn search(folder: &Path) -> Option<PathBuf> {
        folder.ancestors().map(|folder| folder.join(Config::FILE_NAME)).find(|file| file.symlink_metadata().is_ok())
    }

    /// Reads a config, the keys that it names, and the lock and the `.env` beside it.
    pub fn load(file: &Path) -> Result<Self> {
        let unreadable = |cause: io::Error| {
            let hint = match cause.kind() {
                io::ErrorKind::InvalidData => "save it as UTF-8",
                _ if file.is_dir() => "name the toolcell.toml in it, or run there with `-C FOLDER`",
                _ => "check the path; `toolcell init` writes a new config",
            };
            Error::config(format!("cannot read {}: {cause}", file.display())).hint(hint)
        };
        let stamps = Stamp::of_config(file);
        let text = read_text(file).map_err(unreadable)?;
        let root = root_of(file).map_err(unreadable)?;
        let config = parse(&root, file, &text, read_lock(&root)?)?;
        let (file, dotenv) = (root.join(file.file_name().unwrap_or_default()), variables::read(&root.join(".env"))?);
        Ok(Self { stamps, ..Self::new(root, Some(file), config, dotenv) })
    }

    /// The same project with another config and lock.
    pub(crate) fn reread(&self, file: &Path, text: &str, lock: Lock) -> Result<Self> {
        let config = parse(&self.root, file, text, lock)?;
        Ok(Self {
            hidden: self.hidden.clone(),
            ..Self::new(self.root.clone(), Some(file.into()), config, self.dotenv.clone())
        })
    }

    /// The [`id`](Self::id) of the project with this config, whether or not that loads.
    pub fn id_of(file: &Path) -> Option<String> {
        root_of(file).ok().filter(|_| file.is_file()).map(|root| root.display().to_string())
    }

    /// With no config: `time`, and `fs` read-only on `folder` unless that holds the user's whole home.
    pub fn without_config(folder: &Path) -> Result<Self> {
        let root =
            folder.canonicalize().map_err(|cause| Error::config(format!("cannot use the current folder: {cause}")))?;
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let too_wide = root.parent().is_none() || home.is_some_and(|home| home.starts_with(&root));
        let config =
            Config::parse(&DEFAULT.replace("READ", if too_wide { "[]" } else { "['.']" }), "the default config")?;
        Ok(Self::new(root, None, config, vec![]))
    }

    /// The config that the caller has just written in `root`, whatever the folder holds by now. `root` has no links.
    pub fn written(root: PathBuf, config: Config) -> Self {
        let file = root.join(Config::FILE_NAME);
        Self::new(root, Some(file), config, vec![])
    }

    fn new(root: PathBuf, file: Option<PathBuf>, config: Config, dotenv: Vec<(String, String)>) -> Self {
        let process =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let env = dotenv.iter().cloned().chain(process.filter(|(_, value)| !value.is_empty())).collect();
        Self {
            id: root.display().to_string(),
            root,
            file,
            config,
            hidden: vec![],
            dotenv,
            env,
            stamps: Default::default(),
        }
    }

    /// The project as if it had no `.env`.
    #[must_use]
    pub fn without_dotenv(self) -> Self {
        Self { hidden: self.hidden, ..Self::new(self.root, self.file, self.config, vec![]) }
    }

    /// Its folder, where relative paths start.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// What the store knows the project by.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The config, unless the default is in use.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The variables that providers and secrets are looked up in.
    pub fn env(&self) -> &Env {
        &self.env
    }

    fn access(&self) -> Access {
        Access::of(&self.config, &self.dotenv, &Disk(&self.root))
    }

    fn trust_name(&self) -> String {
        self.file().unwrap_or(&self.root).display().to_string()
    }

    /// What the user has yet to agree to, in plain words. `None` when the config is trusted as it stands.
    pub async fn untrusted(&self, store: &Store) -> Result<Option<Vec<String>>> {
        Ok(self.beyond(self.trusted(store).await?.as_ref()))
    }

    pub(crate) async fn trusted(&self, store: &Store) -> Result<Option<Access>> {
        store.trusted(&self.trust_name()).await
    }

    pub(crate) fn beyond(&self, trusted: Option<&Access>) -> Option<Vec<String>> {
        let wider = self.access().beyond(trusted.unwrap_or(&Access::default()), &Disk(&self.root));
        (trusted.is_none() || !wider.is_empty()).then_some(wider)
    }

    /// What can be in force of this version of the project, which is not trusted, after `old`, which was.
    pub(crate) fn held_back(&self, old: &Self, trusted: &Access) -> Self {
        // A stranger's config has no say over the default.
        if old.file.is_none() {
            return old.clone();
        }
        let config = self.config.held_back(&old.config, trusted, &Disk(&self.root));
        let kept = old.dotenv.iter().filter(|(name, _)| self.dotenv.iter().any(|(own, _)| own == name));
        let held = Self::new(old.root.clone(), old.file.clone(), config, kept.cloned().collect());
        for (name, _) in old.config.sections().filter(|(name, _)| !held.config.tools.contains_key(*name)) {
            if self.config.tools.contains_key(name) {
                tracing::warn!("the tools of `{name}` are switched off until then");
            }
        }
        held
    }

    /// Agrees to the config as it was read, whatever the file has become since.
    pub async fn trust(&self, store: &Store) -> Result<()> {
        store.trust(&self.trust_name(), &self.access()).await
    }

    /// Withdraws trust.
    pub async fn distrust(&self, store: &Store) -> Result<()> {
        store.distrust(&self.trust_name()).await
    }

    /// The files that secrets and keys come from.
    pub fn secret_files(&self) -> Vec<PathBuf> {
        let in_dotenv = |name: &str| self.dotenv.iter().any(|(known, _)| known == name);
        let secrets = self.config.tools.values().flat_map(|section| &section.secrets);
        let keys = self.config.server.secrets();
        let keys = keys
            .iter()
            .chain(self.config.connection_secrets())
            .chain(self.config.store.secrets())
            .chain(&self.config.engine.api_key)
            .chain(self.config.remote_agent_secrets());
        let files = secrets.map(|secret| &secret.from).chain(keys).filter_map(|source| match source {
            SecretSource::File(path) => Some(self.root.join(path)),
            SecretSource::Env(name) if in_dotenv(name) => Some(self.root.join(".env")),
            _ => None,
        });
        let has_keys = self.dotenv.iter().any(|(name, _)| name.ends_with("_API_KEY") || name == "TOOLCELL_STORE")
            || secret_variables(&self.config.providers).any(in_dotenv);
        files.chain(has_keys.then(|| self.root.join(".env"))).collect()
    }

    /// The files that no grant reveals: the config, the agent's events, and wherever secrets and keys come from.
    pub(crate) fn private(&self) -> Vec<PathBuf> {
        let events = self.config.agent.events.iter().map(|file| self.root.join(file));
        let own = self.file.iter().chain(&self.hidden).cloned().chain(events).chain(self.database_files());
        own.chain(self.secret_files()).collect()
    }

    /// The files that no tool may write, since the host runs them: components, the manifests beside them, and keys.
    pub(crate) fn components(&self) -> Vec<PathBuf> {
        let paths = self.config.tools.values().filter_map(|section| match &section.source {
            Source::File(path) => Some(self.root.join(path)),
            Source::Builtin(_) | Source::Remote(_) | Source::Oci(_) => None,
        });
        paths
            .flat_map(|path| [CommandManifest::beside(&path), Some(path)])
            .flatten()
            .chain(self.connection_inputs())
            .chain(self.admission_files())
            .collect()
    }
}

fn parse(root: &Path, file: &Path, text: &str, lock: Lock) -> Result<Config> {
    let mut config = Config::parse(text, &file.display().to_string())?;
    config.read_keys(|path| read_text(&root.join(path)))?;
    config.set_lock(lock);
    Ok(config)
}

/// A config that is a link belongs to the folder that the link is in.
fn root_of(file: &Path) -> io::Result<PathBuf> {
    let named = std::path::absolute(file)?;
    named.parent().unwrap_or(&named).canonicalize()
}

/// The real disk, as seen from a project's folder.
struct Disk<'a>(&'a Path);

impl Paths for Disk<'_> {
    fn file(&self, path: &Path) -> PathBuf {
        files::real_path(&self.0.join(path))
    }

    fn grant(&self, text: &str) -> PathBuf {
        files::granted_path(self.0, text)
    }

    fn opens_credentials(&self, inner: &Path, outer: &Path) -> bool {
        files::opens_credentials(inner, outer)
    }
}
