//! Where a component's bytes come from, and their digest.

use std::borrow::Cow;
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use toolcell_core::command::CommandManifest;
use toolcell_core::config::Size;
use toolcell_core::manifest::Manifest;
use toolcell_core::{Digest, Error, Result, file};
use wasmtime::wasmparser::Parser;

use crate::cache::Cache;

const MAX_SIZE: u64 = 256 << 20;
/// A larger file's digest is remembered, rather than worked out at every start.
const QUICK_TO_HASH: u64 = 32 << 10;

#[derive(Clone, Debug)]
pub enum Source {
    Bytes(&'static [u8]),
    File(PathBuf),
}

impl Source {
    /// Fails as [`Sandbox::load`](crate::Sandbox::load) would if there is no such file, without reading it.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Bytes(_) => Ok(()),
            Self::File(path) => metadata(path).map(drop),
        }
    }

    /// The bytes of a module or a component, within the cap on size.
    pub fn read(&self) -> Result<Cow<'static, [u8]>> {
        let path = match self {
            Self::Bytes(bytes) => return Ok(Cow::Borrowed(bytes)),
            Self::File(path) => path,
        };
        let mut bytes = Vec::with_capacity(metadata(path)?.len() as usize + 1);
        File::open(path)
            .and_then(|file| file.take(MAX_SIZE).read_to_end(&mut bytes))
            .map_err(|e| unreadable(path, e))?;
        if !Parser::is_component(&bytes) && !Parser::is_core_wasm(&bytes) {
            let error = Error::config(format!("{} is not a WebAssembly component or module", path.display()));
            return Err(error.hint("point at the .wasm file that the tool's build made"));
        }
        Ok(bytes.into())
    }

    /// The bytes that have this digest, which is what every yes and every record is bound to.
    pub(crate) fn unchanged(&self, digest: Digest) -> Result<Cow<'static, [u8]>> {
        let bytes = self.read()?;
        if Digest::of(&bytes) != digest {
            return Err(Error::config("the component changed while toolcell was using it").hint("start toolcell again"));
        }
        Ok(bytes)
    }

    /// What messages call it.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Bytes(_) => "a bundled tool".into(),
            Self::File(path) => path.file_name().unwrap_or_default().to_string_lossy().into(),
        }
    }

    /// The name and the text of the command manifest beside the file.
    pub(crate) fn manifest_beside(&self) -> Result<Option<(String, String)>> {
        let Self::File(wasm) = self else { return Ok(None) };
        // A link that leads nowhere is an error, since the manifest may be there to narrow the embedded one.
        let Some(path) = CommandManifest::beside(wasm).filter(|path| path.symlink_metadata().is_ok()) else {
            return Ok(None);
        };
        let failed = |cause| unreadable(&path, cause).hint("a manifest is a TOML file, saved as UTF-8");
        // UTF-16 takes twice the room. The parser caps the text.
        let text = file::read(&path, 2 * Manifest::MAX_BYTES as u64 + 2).and_then(|bytes| file::decode(&bytes));
        Ok(Some((path.display().to_string(), text.map_err(failed)?)))
    }

    /// Its digest, if finding that takes less time than starting a thread.
    pub(crate) fn quick_digest(&self, cache: &Cache) -> Option<Digest> {
        let is_small = || matches!(self, Self::File(path) if metadata(path).is_ok_and(|it| it.len() <= QUICK_TO_HASH));
        match self.identity() {
            Some(identity) => cache.note(identity),
            None => is_small().then(|| self.read().ok().map(Digest::of))?,
        }
    }

    pub(crate) fn digest(&self, cache: &Cache) -> Result<Digest> {
        let Some(identity) = self.identity() else { return Ok(Digest::of(self.read()?)) };
        let digest = Digest::of(self.read()?);
        if self.identity() == Some(identity) {
            cache.keep_note(identity, &digest)?;
        }
        Ok(digest)
    }

    /// Changes whenever the file does: unlike the modification time, `ctime` cannot be set back.
    /// A file that was changed moments ago has none, since the next change could get the same time.
    fn identity(&self) -> Option<Digest> {
        let Self::File(path) = self else { return None };
        let about = fs::metadata(path).ok().filter(|about| about.len() > QUICK_TO_HASH)?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs();
        let times = (about.ctime(), about.ctime_nsec(), about.mtime(), about.mtime_nsec());
        let identity = format!("file {:?}", (path, about.dev(), about.ino(), about.len(), times));
        (now.checked_sub(about.ctime().try_into().ok()?)? > 2).then(|| Digest::of(identity))
    }
}

fn metadata(path: &Path) -> Result<Metadata> {
    let about = fs::metadata(path).map_err(|error| unreadable(path, error))?;
    match about.len() {
        _ if !about.is_file() => Err(unreadable(path, "it is not a file")),
        length if length > MAX_SIZE => Err(unreadable(path, format!("it is larger than {}", Size(MAX_SIZE)))),
        _ => Ok(about),
    }
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::config(format!("cannot load {}: {cause}", path.display())).hint(
        "run `toolcell build` if it has not been built yet, or check the path, which starts at the config's folder",
    )
}
