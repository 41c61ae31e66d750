//! The templates and SDKs inside the binary, and the set of files that a new tool starts with.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use toolcell_core::{Error, Result};

use crate::file_error;

/// By path in the repository, or under `templates`. See `build.rs`.
const EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The embedded files in `folder` and below, by their path from there.
fn below(folder: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    EMBEDDED.iter().filter_map(move |(path, bytes)| Some((path.strip_prefix(folder)?.strip_prefix('/')?, *bytes)))
}

/// Files by relative path. Adding one replaces an earlier one of the same path.
#[derive(Debug, Default)]
pub struct Files(BTreeMap<String, Vec<u8>>);

impl Files {
    /// The text of an embedded file, by its path in the repository, such as `wit/tool.wit`.
    pub fn embedded(path: &str) -> Result<&'static str> {
        let found = EMBEDDED.iter().find(|(known, _)| *known == path).and_then(|(_, bytes)| str::from_utf8(bytes).ok());
        found.ok_or_else(|| Error::config(format!("this build of toolcell lacks `{path}`")).hint("please report this"))
    }

    /// Adds `templates/FOLDER`, with `name` for each `{{name}}`.
    pub fn template(&mut self, folder: &str, name: &str) {
        for (path, bytes) in below(&format!("templates/{folder}")) {
            self.add(path, String::from_utf8_lossy(bytes).replace("{{name}}", name));
        }
    }

    /// Adds a folder of the repository, such as `wit` or one under `guest-sdk`, as the folder `to`. Its `tests` stay out.
    pub fn copy(&mut self, from: &str, to: &str) {
        for (path, bytes) in below(from).filter(|(path, _)| !path.starts_with("tests/")) {
            self.add(&format!("{to}/{path}"), bytes);
        }
    }

    pub fn add(&mut self, path: &str, contents: impl Into<Vec<u8>>) {
        self.0.insert(path.into(), contents.into());
    }

    /// Takes a file out of the set.
    pub fn take(&mut self, path: &str) -> Option<String> {
        self.0.remove(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Writes the files under `folder`, over any that are there.
    pub fn write(&self, folder: &Path) -> Result<()> {
        self.0.iter().try_for_each(|(path, bytes)| {
            let path = folder.join(path);
            let written = fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(&path, bytes));
            written.map_err(|cause| file_error("write", &path, cause))
        })
    }
}
