//! Starts and builds tools. Each [`Language`] brings a template and drives its own toolchain.

mod build;
mod c;
pub mod cases;
mod command;
mod files;
mod go;
mod javascript;
mod job;
mod new;
mod python;
mod rust;
mod watch;

use std::path::{Path, PathBuf};

pub use build::{Built, Sources};
pub use files::Files;
pub use job::{Job, Program};
pub use new::create;
use toolcell_core::text::clip;
use toolcell_core::{Error, Result};
pub use watch::Watcher;

/// A folder belongs to the first of these that detects it.
pub const LANGUAGES: &[&dyn Language] = &[
    &rust::Rust,     // Cargo.toml
    &javascript::JS, // package.json
    &javascript::TS,
    &python::Python, // pyproject.toml
    &go::Go,         // go.mod
    &c::C,           // any .c file
];

/// What `new` and `build` need to know of a language.
pub trait Language: Sync {
    /// What `--lang` accepts. The first is the usual name, and that of the folder under `templates`.
    fn names(&self) -> &'static [&'static str];

    /// Whether `folder` holds a tool in this language.
    fn detect(&self, folder: &Path) -> bool;

    /// Adds the SDK to the files of a new tool called `name`, which already hold the template.
    fn vendor(&self, files: &mut Files, name: &str) -> Result<()>;

    /// Builds one self-contained .wasm file and says where it is. The caller checks it and puts it in place.
    fn build(&self, job: &Job) -> Result<PathBuf>;
}

/// The language that `--lang` names.
pub fn language(name: &str) -> Result<&'static dyn Language> {
    let found = LANGUAGES.iter().find(|language| language.names().iter().any(|known| known.eq_ignore_ascii_case(name)));
    found.copied().ok_or_else(|| {
        let known: Vec<_> = LANGUAGES.iter().map(|language| format!("`{}`", language.names()[0])).collect();
        Error::config(format!("there is no template for `{}`", clip(name, 100)))
            .hint(format!("give `--lang` one of {}", known.join(", ")))
    })
}

/// A failure to `doing` something with a file in the author's own folder.
pub fn file_error(doing: &str, path: &Path, cause: std::io::Error) -> Error {
    Error::storage(format_args!("{doing} {}", path.display()), cause)
        .hint("check the folder's permissions, and that the disk has room")
}
