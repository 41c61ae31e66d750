//! Finds a tool's folder and language, builds it and puts the result in place.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use toolcell_core::config::{Config, Source};
use toolcell_core::{Error, Result};

use crate::{Job, LANGUAGES, Language, file_error};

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

    /// Where the component of `folder` belongs: FOLDER.wasm, unless `config`, the folder's own, loads one file by another name.
    pub fn output(folder: &Path, config: Option<&Config>) -> PathBuf {
        let files =
            config.iter().flat_map(|config| config.sections()).filter_map(|(_, section)| match &section.source {
                Source::File(path) => Some(folder.join(path)),
                _ => None,
            });
        let mut files: Vec<_> = files.collect();
        files.dedup();
        match &files[..] {
            [only] if only.parent() == Some(folder) && only.extension() == Some("wasm".as_ref()) => only.clone(),
            _ => folder.join(folder.file_name().unwrap_or("tool".as_ref())).with_added_extension("wasm"),
        }
    }

    /// Runs the toolchain, and says where it left the component.
    pub fn build(&self) -> Result<PathBuf> {
        self.language.build(&Job { folder: &self.folder })
    }

    /// Copies `built` to `output` in one step, so that no reader sees half of it. Gives its size.
    pub fn install(built: &Path, output: &Path) -> Result<usize> {
        let bytes = fs::read(built).map_err(|cause| file_error("read", built, cause))?;
        // A running server would take the same bytes for a new build.
        if fs::read(output).is_ok_and(|old| old == bytes) {
            return Ok(bytes.len());
        }
        let mut draft = tempfile::Builder::new();
        let draft = draft.permissions(Permissions::from_mode(0o666)).tempfile_in(output.parent().unwrap_or(output));
        let written = draft.and_then(|mut draft| draft.write_all(&bytes).and_then(|()| Ok(draft.persist(output)?)));
        written.map(|_| bytes.len()).map_err(|cause| file_error("write", output, cause))
    }
}
