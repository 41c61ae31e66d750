//! Finds a tool's folder and language, builds it and puts the result in place.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolcell_core::config::{Config, Source};
use toolcell_core::{Error, Result};

use crate::{Job, LANGUAGES, Language, command, file_error};

/// The folder that holds one tool's sources.
#[derive(Clone)]
pub struct Sources {
    pub folder: PathBuf,
    pub language: &'static dyn Language,
}

impl Sources {
    /// The tool in `folder`, or else the one beside the nearest config above it.
    pub fn find(folder: &Path) -> Result<Self> {
        let start = folder.canonicalize().map_err(|cause| {
            Error::config(format!("cannot use {}: {cause}", folder.display())).hint("give the folder of a tool")
        })?;
        let project = start.ancestors().find(|folder| folder.join(Config::FILE_NAME).exists());
        let found = [start.as_path()].into_iter().chain(project).find_map(|folder| {
            let language = *LANGUAGES.iter().find(|language| language.detect(folder))?;
            Some(Self { folder: folder.into(), language })
        });
        found.ok_or_else(|| {
            Error::config(format!("{} holds no tool's sources", start.display()))
                .hint("go to the tool's folder, or start one with `toolcell new NAME --lang LANGUAGE`")
        })
    }

    /// Where the component of `folder` belongs: FOLDER.wasm, unless `config`, the folder's own, loads a file that is
    /// named after the tool, or just one file. Any other may be someone else's, and must not be replaced.
    pub fn output(folder: &Path, config: Option<&Config>) -> PathBuf {
        let files =
            config.iter().flat_map(|config| config.sections()).filter_map(|(_, section)| match &section.source {
                Source::File(path) => Some(folder.join(path)),
                _ => None,
            });
        let mut files: Vec<_> = files.collect();
        files.dedup();
        let named = own_name(folder).map(|name| folder.join(name).with_added_extension("wasm"));
        let is_here = |file: &Path| file.parent() == Some(folder) && file.extension() == Some("wasm".as_ref());
        match (named, &files[..]) {
            (Some(named), _) if is_here(&named) && files.contains(&named) => named,
            (_, [only]) if is_here(only) => only.clone(),
            _ => folder.join(folder.file_name().unwrap_or("tool".as_ref())).with_added_extension("wasm"),
        }
    }

    /// Runs the toolchain. With `quotes`, its failure repeats the last of what it printed.
    pub fn build(&self, quotes: bool) -> Result<Built> {
        let job = Job { folder: &self.folder, quotes };
        let turn = File::open(&self.folder).map_err(|cause| file_error("open", &self.folder, cause))?;
        // A file system that has no locks still builds.
        if let Err(TryLockError::WouldBlock) = turn.try_lock() {
            job.step("waiting for another build of this folder");
            turn.lock().map_err(|cause| file_error("lock", &self.folder, cause))?;
        }
        Ok(Built { file: self.language.build(&job)?, _turn: turn })
    }
}

/// What the sources call the tool, which stays when their folder is cloned or renamed.
fn own_name(folder: &Path) -> Option<String> {
    let places = [
        (command::FILE, "/name"),
        ("Cargo.toml", "/package/name"),
        ("pyproject.toml", "/project/name"),
        ("package.json", "/name"),
    ];
    places.into_iter().find_map(|(file, pointer)| {
        let text = fs::read_to_string(folder.join(file)).ok()?;
        let about: Value = toml::from_str(&text).or_else(|_| serde_json::from_str(&text)).ok()?;
        about.pointer(pointer)?.as_str().map(Into::into)
    })
}

/// What a toolchain made. No other build of the folder starts while this lives, since it would write the same file.
pub struct Built {
    pub file: PathBuf,
    _turn: File,
}

impl Built {
    /// Copies it to `output` in one step, so that no reader sees half of it. Gives its size.
    pub fn install(self, output: &Path) -> Result<usize> {
        let bytes = fs::read(&self.file).map_err(|cause| file_error("read", &self.file, cause))?;
        // A running server would take the same bytes for a new build.
        if fs::read(output).is_ok_and(|old| old == bytes) {
            return Ok(bytes.len());
        }
        let written = toolcell_core::file::replace(output, &bytes);
        written.map(|()| bytes.len()).map_err(|cause| file_error("write", output, cause))
    }
}
