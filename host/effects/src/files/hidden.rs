//! What stays out of reach inside a grant. Paths are compared folded, on every file system.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use globset::{GlobBuilder, GlobSet};
use toolcell_core::config::{Config, PathGlob};
use toolcell_core::{Error, Result};

use super::Kind;
use super::disk::{self, Identity};
use super::path::{self, fold, join, parts, within};

/// How the temporary files of a commit begin.
pub const TEMPORARY: &str = ".toolcell-tmp-";

/// Components of a folded path, less the dots and spaces that FAT and SMB drop from their ends.
fn names(folded: &str) -> impl Iterator<Item = &str> {
    parts(folded).map(|part| part.trim_end_matches(['.', ' ']))
}

fn is_credential(folder: &str, name: &str) -> bool {
    if name.starts_with(".env") {
        return ![".example", ".sample", ".template"].iter().any(|end| name.ends_with(end));
    }
    if let Some(key) = name.strip_prefix("id_") {
        let is_key = |kind| key.strip_prefix(kind).is_some_and(|rest: &str| !rest.starts_with(char::is_alphanumeric));
        return ["rsa", "dsa", "ecdsa", "ed25519"].into_iter().any(is_key) && !key.ends_with(".pub");
    }
    matches!(
        name,
        ".git"
            | ".git-credentials"
            | ".ssh"
            | ".gnupg"
            | ".aws"
            | ".azure"
            | ".kube"
            | ".netrc"
            | "_netrc"
            | ".npmrc"
            | ".pypirc"
            | ".pgpass"
            | ".my.cnf"
            | ".htpasswd"
            | ".vault-token"
            | ".terraformrc"
            | ".s3cfg"
            | ".boto"
            | ".databrickscfg"
            | ".dockercfg"
            | ".password-store"
            | ".bash_history"
            | ".zsh_history"
    ) || matches!(
        (folder, name),
        (".docker", "config.json")
            | (".cargo", "credentials" | "credentials.toml")
            | (".gem", "credentials")
            | (".config", "gcloud" | "gh" | "rclone")
            | (".terraform.d", "credentials.tfrc.json")
            | ("huggingface", "token" | "stored_tokens")
            | ("library", "keychains")
    )
}

/// Whether `real` is or lies in a well-known place for credentials that its ancestor `named` does not name.
pub fn holds_credentials(real: &str, named: &str) -> bool {
    let (rest, last) = (fold(path::below(real, named).unwrap_or(real)), fold(path::split(named).1));
    let mut folder = &*last;
    names(&rest).any(|name| is_credential(std::mem::replace(&mut folder, name), name))
        || system_place(real).is_some_and(|place| !within(&fold(named), place))
}

/// The place of the system's that `real` is or lies in.
fn system_place(real: &str) -> Option<&'static str> {
    const LINUX: &[&str] =
        &["/sys", "/dev", "/run/secrets", "/run/credentials", "/etc/shadow", "/etc/gshadow", "/etc/ssh"];
    // `/etc` is a link there. The last four give every file a second name that is no link.
    const MACOS: &[&str] = &[
        "/private/etc/master.passwd",
        "/private/etc/ssh",
        "/private/var/db",
        "/system/volumes",
        "/.nofollow",
        "/.resolve",
        "/.vol",
    ];
    let real = fold(real);
    LINUX.iter().chain(MACOS).copied().find(|place| within(&real, place))
}

/// The paths that no grant opens, or opens for writing.
#[derive(Clone, Default)]
pub struct Protected {
    /// As they are on the disk.
    secrets: Vec<String>,
    hidden: Traced,
    /// Every section has all the project's components here, so they are traced only once one is about to write.
    frozen: (Vec<PathBuf>, OnceLock<Traced>),
}

/// Folded paths.
#[derive(Clone, Default)]
struct Traced {
    /// Each by all its spellings.
    paths: Vec<String>,
    /// Links on the way to them: replacing one would point toolcell at the tool's own file.
    links: Vec<String>,
}

impl Traced {
    /// Returns the real path.
    fn add(&mut self, path: &Path) -> String {
        let trace = path::trace(&path.to_string_lossy());
        self.paths.push(fold(&trace.real).into());
        for (link, spelling) in &trace.links {
            self.paths.push(fold(spelling).into());
            self.links.push(fold(link).into());
        }
        trace.real
    }
}

impl Protected {
    pub fn new<'a>(hidden: impl IntoIterator<Item = &'a PathBuf>, frozen: &[PathBuf]) -> Self {
        let mut traced = Traced { paths: vec!["/proc".into()], links: vec![] };
        let secrets = hidden.into_iter().map(|path| traced.add(path)).collect();
        Self { secrets, hidden: traced, frozen: (frozen.into(), OnceLock::new()) }
    }

    pub fn hides(&self, folded: &str) -> bool {
        self.hidden.paths.iter().any(|path| within(folded, path))
            || names(folded).any(|name| name == Config::FILE_NAME || name.starts_with(TEMPORARY))
    }

    pub fn freezes(&self, folded: &str) -> bool {
        let frozen = self.frozen.1.get_or_init(|| {
            let mut traced = Traced::default();
            self.frozen.0.iter().for_each(|path| drop(traced.add(path)));
            traced
        });
        frozen.paths.iter().any(|path| within(folded, path))
            || frozen.links.iter().chain(&self.hidden.links).any(|link| link == folded)
            || names(folded).any(|name| name == "toolcell.lock")
    }

    /// The files with a second name among the hidden paths and `more`, and in the folders among them.
    pub fn hard_links(&self, more: Vec<String>) -> HashSet<Identity> {
        /// The state folder grows with use. Its keys and databases are near the top.
        const MAX_VISITS: usize = 4096;
        let mut ahead: VecDeque<_> = self.secrets.iter().cloned().chain(more).collect();
        let mut room = MAX_VISITS;
        let mut found = HashSet::new();
        while let Some(real) = ahead.pop_front() {
            match disk::stat(&real) {
                // Clones share their objects by hard links, and those are no credentials.
                Ok(meta) if meta.kind == Kind::Directory && !real.ends_with("/.git/objects") => {
                    for entry in disk::list(&real).into_iter().flatten().take(room).flatten().flatten() {
                        ahead.push_back(join(&real, &entry.name));
                        room -= 1;
                    }
                }
                // Package managers make one file of all empty ones.
                Ok(meta) if meta.kind == Kind::File && meta.links > 1 && meta.size > 0 => {
                    _ = found.insert(meta.identity)
                }
                _ => {}
            }
        }
        found
    }
}

/// Compiles globs in which `*` stops at `/`.
pub fn glob_set(globs: impl IntoIterator<Item = impl AsRef<str>>) -> Result<GlobSet, globset::Error> {
    let globs = globs.into_iter().map(|glob| GlobBuilder::new(glob.as_ref()).literal_separator(true).build());
    GlobSet::new(globs.collect::<Result<Vec<_>, _>>()?)
}

/// Globs of `hide`, each of which also covers whatever lies under a match.
#[derive(Clone)]
pub struct Hide {
    written: Vec<String>,
    exact: GlobSet,
    folded: GlobSet,
}

impl Hide {
    pub fn new<'a>(globs: impl IntoIterator<Item = &'a PathGlob>) -> Result<Self> {
        let written: Vec<String> = globs.into_iter().map(|glob| glob.as_str().into()).collect();
        let anchor =
            |glob: &String| if glob.contains('/') { glob.trim_start_matches('/').into() } else { join("**", glob) };
        let anchored: Vec<String> = written.iter().map(anchor).collect();
        // Folding can turn a range such as `[Z-a]` backwards.
        let fold = |glob: &String| {
            Some(fold(glob).into_owned()).filter(|g| globset::Glob::new(g).is_ok()).unwrap_or(glob.clone())
        };
        let fail = |error| Error::config(format!("`hide` cannot be used: {error}")).hint("use fewer or simpler globs");
        let exact = glob_set(&anchored).map_err(fail)?;
        let folded: Vec<String> = anchored.iter().map(fold).collect();
        let folded = if folded == anchored { exact.clone() } else { glob_set(folded).map_err(fail)? };
        Ok(Self { written, exact, folded })
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    /// The glob that hides `path`.
    pub fn find(&self, path: &str) -> Option<&str> {
        let search = |set: &GlobSet, path: &str| {
            let mut ancestors =
                std::iter::successors(Some(path), |path| Some(path::parent(path))).map_while(|p| p.get(1..));
            set.matches(ancestors.find(|path| set.is_match(path))?).first().copied()
        };
        let index = search(&self.exact, path).or_else(|| search(&self.folded, &fold(path)))?;
        self.written.get(index).map(String::as_str)
    }
}
