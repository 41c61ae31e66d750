//! Where secrets come from, and how they are kept out of what a cell reads.

mod forms;
mod scrub;
#[cfg(test)]
mod tests;

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use toolcell_core::config::SecretSource;
use toolcell_core::text::one_line;
use toolcell_core::{Code, Digest, Env, Error, Identity, Result};

pub use scrub::{Scrubber, Scrubbing};

/// Servers refuse a header long before this.
pub const MAX_SECRET: usize = 16 << 10;

/// A stored secret is the file `NAME.v1`, which holds the value as UTF-8.
const SUFFIX: &str = ".v1";

/// Looks secrets up. Nothing is cached, so a changed file or stored secret counts from the next request.
#[derive(Clone, Debug)]
pub struct Secrets {
    env: Env,
    project: PathBuf,
    folder: PathBuf,
}

impl Secrets {
    /// `file:` paths start at `project`. Stored secrets live in `folder`, which the first `set` creates.
    pub fn new(env: Env, project: &Path, folder: &Path) -> Self {
        Self { env, project: project.into(), folder: folder.into() }
    }

    /// Stores a secret, or replaces it in one step. Only the user can read the file.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        let path = self.path_of(name)?;
        let value = tidy(value).map_err(|cause| {
            Error::config(format!("the value for `{name}` {cause}")).hint("give the secret alone, on one line")
        })?;
        let write = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(value.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            File::open(&self.folder)?.sync_all()
        };
        write().map_err(|cause| Error::storage(format_args!("store the secret `{name}`"), cause))
    }

    /// Returns whether there was such a secret.
    pub fn remove(&self, name: &str) -> Result<bool> {
        match fs::remove_file(self.path_of(name)?) {
            Ok(()) => Ok(true),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
            Err(cause) => Err(Error::storage(format_args!("remove the secret `{name}`"), cause)),
        }
    }

    /// The stored secrets, sorted.
    pub fn names(&self) -> Result<Vec<String>> {
        let files = fs::read_dir(&self.folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>());
        let files = match files {
            Err(cause) if cause.kind() == ErrorKind::NotFound => vec![],
            files => files.map_err(|cause| Error::storage("list the stored secrets", cause))?,
        };
        let mut names: Vec<String> =
            files.iter().filter_map(|file| Some(file.to_str()?.strip_suffix(SUFFIX)?.into())).collect();
        names.sort();
        Ok(names)
    }

    /// Fails, with the cause and the fix, unless the secret is there and can be sent.
    /// A caller's token comes with each call, so there is nothing to check in advance.
    pub fn check(&self, source: &SecretSource) -> Result<()> {
        if *source == SecretSource::Caller { Ok(()) } else { self.read(source).map(drop) }
    }

    /// The source with a file's real path, as a ceiling names it.
    pub fn real(&self, source: &SecretSource) -> SecretSource {
        match source {
            SecretSource::File(path) => SecretSource::File(crate::files::real_path(&self.project.join(path))),
            other => other.clone(),
        }
    }

    /// A scrubber for those of the secrets that are set.
    pub fn redactor<'a>(&self, sources: impl Iterator<Item = &'a SecretSource>) -> Scrubber {
        Scrubber::new(&sources.filter_map(|source| self.read(source).ok()).collect::<Vec<_>>())
    }

    /// Changes when any of the secrets does.
    pub fn fingerprint<'a>(&self, sources: impl Iterator<Item = &'a SecretSource>) -> Digest {
        let values: Vec<_> = sources.map(|source| self.read(source).unwrap_or_default()).collect();
        Digest::of_parts(&values.iter().map(String::as_bytes).collect::<Vec<_>>())
    }

    /// The value, which is for the host alone.
    pub fn read(&self, source: &SecretSource) -> Result<String> {
        self.read_for(source, None)
    }

    /// [`read`](Self::read), for a caller who may have a token.
    pub fn read_for(&self, source: &SecretSource, caller: Option<&Identity>) -> Result<String> {
        let text = match source {
            SecretSource::Caller => caller.and_then(|caller| caller.token.clone()).ok_or(ErrorKind::NotFound.into()),
            SecretSource::Env(name) => self.env.get(name).map(String::from).ok_or(ErrorKind::NotFound.into()),
            SecretSource::File(path) => read_file(&self.project.join(path)),
            SecretSource::Stored(name) => read_file(&self.path_of(name)?),
        };
        let cause = match text.as_deref().map(tidy) {
            Ok(Ok(value)) => return Ok(value.into()),
            Ok(Err(cause)) => cause.into(),
            Err(cause) if cause.kind() == ErrorKind::NotFound => "is not set".into(),
            Err(cause) => format!("cannot be read: {cause}"),
        };
        let hint = match source {
            SecretSource::Caller => {
                return Err(Error::new(
                    Code::Denied,
                    format!("the request needs the caller's own token, which {cause}"),
                )
                .hint("call through `toolcell serve` with an OIDC token, or through a proxy that passes one on"));
            }
            SecretSource::Env(name) => format!("set `{name}` in the environment or in the project's `.env`"),
            SecretSource::File(path) => format!("put it, on one line, in `{}`", self.project.join(path).display()),
            SecretSource::Stored(name) => format!("run `toolcell secret set {name}`"),
        };
        Err(Error::config(one_line(&format!("the secret `{source}` {cause}"))).hint(one_line(&hint)))
    }

    fn path_of(&self, name: &str) -> Result<PathBuf> {
        SecretSource::check_name(name)
            .map_err(|cause| Error::config(cause).hint("use a name such as `GITHUB_TOKEN`"))?;
        Ok(self.folder.join(format!("{name}{SUFFIX}")))
    }
}

fn read_file(path: &Path) -> io::Result<String> {
    // Without `NONBLOCK`, opening a FIFO waits for a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = vec![];
    Read::take(file, 4 * MAX_SECRET as u64).read_to_end(&mut bytes)?;
    toolcell_core::file::decode(&bytes)
}

/// The value without what editors and `echo` put around it.
fn tidy(text: &str) -> Result<&str, &'static str> {
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err("is empty"),
        value if value.len() > MAX_SECRET => Err("is longer than 16 KiB"),
        value if value.contains(char::is_control) => Err("has more than one line, or a control character"),
        value => Ok(value),
    }
}
