//! The last step for languages that build a WASI command: its manifest goes inside it.

use std::fs;
use std::path::{Path, PathBuf};

use toolcell_core::command::{CommandManifest, MINIMAL, section};
use toolcell_core::{Error, Result};

use crate::{Job, file_error};

pub const FILE: &str = "tool.toml";

/// The folder's manifest. It is read first, so that a mistake in it shows before a long build.
pub struct Manifest(String);

impl Manifest {
    pub fn read(job: &Job) -> Result<Self> {
        let text = fs::read(job.folder.join(FILE)).and_then(|bytes| toolcell_core::file::decode(&bytes));
        let text = text.map_err(|cause| {
            Error::config(format!("cannot read {FILE}: {cause}"))
                .hint(format!("it lists the command's tools, in UTF-8; the least is\n{MINIMAL}"))
        })?;
        CommandManifest::parse(&text, FILE).map(|_| Self(text))
    }

    /// Gives a copy of `module` that holds the manifest.
    pub fn embed_in(&self, job: &Job, module: &Path) -> Result<PathBuf> {
        let wasm = fs::read(module).map_err(|cause| file_error("read", module, cause))?;
        let copy = job.scratch()?.join("command.wasm");
        fs::write(&copy, section::embed(&wasm, &self.0)?).map_err(|cause| file_error("write", &copy, cause))?;
        Ok(copy)
    }
}
