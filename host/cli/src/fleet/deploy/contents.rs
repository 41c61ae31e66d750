//! The project's files that go into a bundle: what the host reads, and the data that the user names.

use std::fs;
use std::path::{Component, Path, PathBuf};

use toml_edit::{DocumentMut, Item};
use toolcell_core::command::CommandManifest;
use toolcell_core::config::Source;
use toolcell_core::config::memory::Embedding;
use toolcell_core::config::store::ServerUrl;
use toolcell_core::lock::Lock;
use toolcell_core::{Digest, Error, Result};
use toolcell_effects::files::opens_credentials;
use toolcell_gate::Project;
use toolcell_registry::Shelf;

use super::bundle::{Bundle, failure};
use crate::context::Context;

/// Copied over the server's working folder at every start.
pub const PROJECT: &str = "project";
/// Copied only where nothing is yet, since tools may have changed it.
const SEED: &str = "seed";

/// The keys that can name a file that the host reads, by their table.
const INPUTS: [(&str, &[&str]); 4] = [
    ("tools", &["source"]),
    ("publishers", &["key", "trusted_root"]),
    ("marketplaces", &["key", "trusted_root", "url"]),
    ("connections", &["ca", "schema_file"]),
];

struct Copier<'a> {
    root: &'a Path,
    bundle: &'a Bundle,
    /// The files that secrets come from, and the config as it is written.
    private: Vec<PathBuf>,
}

/// Copies them, and points `config` at those from outside the project. Returns what the user should know.
pub async fn copy(
    context: &Context,
    project: &Project,
    config: &mut DocumentMut,
    include: &[PathBuf],
    bundle: &Bundle,
) -> Result<Vec<String>> {
    let (root, read) = (project.root(), &project.config);
    let private = project.secret_files().into_iter().chain(project.file().map(Into::into)).collect();
    let copier = Copier { root, bundle, private };
    for (name, section) in read.sections() {
        if let Source::File(path) = &section.source {
            fs::metadata(root.join(path)).map_err(|cause| read.in_section(name, failure("read", path, cause)))?;
        }
    }
    for (table, keys) in INPUTS {
        for (_, entry) in
            config.get_mut(table).and_then(Item::as_table_like_mut).into_iter().flat_map(|all| all.iter_mut())
        {
            let Some(entry) = entry.as_table_like_mut() else { continue };
            keys.iter().try_for_each(|key| entry.get_mut(key).map_or(Ok(()), |item| copier.input(item)))?;
        }
    }
    if let Some(Embedding::Folder(_)) = &read.memory.embedding {
        copier.input(&mut config["memory"]["embedding"])?;
    }
    let schemas = read.connections.iter().map(|(name, connection)| connection.schema_file(name));
    let issuers = [&read.store.url, &read.store.redis].into_iter().filter_map(|url| match url {
        Some(ServerUrl::Written(url)) => url.split(['?', '&']).find_map(|pair| pair.strip_prefix("sslrootcert=")),
        _ => None,
    });
    let issuers = issuers.map(PathBuf::from).chain(read.connections.values().filter_map(|it| it.authorities()));
    for path in schemas.chain([Lock::FILE_NAME.into()]).chain(issuers) {
        if is_inside(&path) && root.join(&path).exists() {
            copier.tree(&root.join(&path), &Path::new(PROJECT).join(path))?;
        }
    }
    if read.artifacts().next().is_some() {
        crate::distribute::vendor_into(context, &bundle.path(PROJECT).join(Shelf::VENDOR)).await?;
    }

    let tidy = |path: &Path| -> PathBuf { path.components().filter(|part| *part != Component::CurDir).collect() };
    let sections = || read.tools.values();
    let written = sections().flat_map(|section| &section.write).map(|path| tidy(path.as_ref()));
    let databases = || read.connections.values().filter_map(|connection| connection.sqlite.as_deref()).map(tidy);
    let changing: Vec<_> = written.chain(databases()).collect();
    let include: Vec<_> = include.iter().map(|path| tidy(path.strip_prefix(root).unwrap_or(path))).collect();
    for path in &include {
        if !is_inside(path) {
            return Err(Error::config(format!("{} is not in the project", path.display()))
                .hint("give `--include` a path that starts at the config's folder"));
        }
        let may_change = changing.iter().any(|own| own.starts_with(path) || path.starts_with(own));
        copier.tree(&root.join(path), &Path::new(if may_change { SEED } else { PROJECT }).join(path))?;
    }

    let granted = sections().flat_map(|section| section.read.iter().chain(&section.write));
    let mut data: Vec<_> = granted.map(|path| tidy(path.as_ref())).chain(databases()).collect();
    data.sort();
    data.dedup();
    data.retain(|path| root.join(path).exists() && !include.iter().any(|own| path.starts_with(own)));
    let note = |path: &PathBuf| match (is_inside(path), Path::new(".").join(path).display()) {
        (true, shown) => format!("{shown} is not copied; `--include {shown}` would"),
        (false, _) => format!("{} is not copied, so the server must have it", path.display()),
    };
    let mut notes: Vec<_> = data.iter().map(note).collect();
    if let Some(Embedding::Hub(name)) = &read.memory.embedding {
        notes.push(format!("the server downloads {name}; to bundle it, set `memory.embedding` to its folder"));
    }
    Ok(notes)
}

fn is_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

impl Copier<'_> {
    /// Copies the file or folder that `item` names, if it names one.
    fn input(&self, item: &mut Item) -> Result<()> {
        let Some(path) = item.as_str().map(PathBuf::from).filter(|path| self.root.join(path).exists()) else {
            return Ok(());
        };
        let mut place = path.clone();
        if !is_inside(&path) {
            let folder = Digest::of(path.as_os_str().as_encoded_bytes()).short();
            place = Path::new("./toolcell-files").join(folder).join(path.file_name().unwrap_or_default());
            *item = toml_edit::value(&*place.to_string_lossy());
        }
        let (from, to) = (self.root.join(path), Path::new(PROJECT).join(place));
        let manifests = CommandManifest::beside(&from).zip(CommandManifest::beside(&to));
        manifests.filter(|(from, _)| from.exists()).map_or(Ok(()), |(from, to)| self.tree(&from, &to))?;
        self.tree(&from, &to)
    }

    /// Inside a folder, it leaves out links and whatever a tool that was granted the folder would not see.
    fn tree(&self, from: &Path, to: &Path) -> Result<()> {
        let failed = |cause| failure("read", from, cause);
        let real = from.canonicalize().map_err(failed)?;
        if self.private.iter().any(|file| file.canonicalize().is_ok_and(|file| file == real)) {
            return Ok(());
        }
        if real.is_file() {
            return self.bundle.write(to, fs::read(from).map_err(failed)?).map(drop);
        }
        for entry in fs::read_dir(from).map_err(failed)? {
            let (kind, path) = entry.and_then(|entry| Ok((entry.file_type()?, entry.path()))).map_err(failed)?;
            if (kind.is_file() || kind.is_dir()) && !opens_credentials(&path, from) && !self.bundle.is_own(&path) {
                self.tree(&path, &to.join(path.file_name().unwrap_or_default()))?;
            }
        }
        Ok(())
    }
}
