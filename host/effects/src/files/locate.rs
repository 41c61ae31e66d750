//! Where a config's paths lead on the host, so that what is trusted is what a cell gets.

use std::path::{Path, PathBuf};

use super::hidden::holds_credentials;
use super::path::{self, MAX_PATH, extend, parts};

/// Where the operating system takes an absolute path, through links that lead nowhere yet too.
pub fn real_path(path: &Path) -> PathBuf {
    // It opens no longer path.
    if path.as_os_str().len() > MAX_PATH { path.into() } else { traced(&path.to_string_lossy()) }
}

/// What the grant `text` reaches. Its `..` are resolved before its links, as [`Grants`](super::Grants) does.
pub fn granted_path(project: &Path, text: &str) -> PathBuf {
    traced(&extend("", parts(&project.join(text).to_string_lossy())))
}

fn traced(path: &str) -> PathBuf {
    path::absolute(&path::trace(path).real).into()
}

/// Whether a grant of `inner` opens credentials that stay hidden in a grant of its ancestor `outer`.
pub fn opens_credentials(inner: &Path, outer: &Path) -> bool {
    let [inner, outer] = [inner, outer].map(|path| extend("", parts(&path.to_string_lossy())));
    holds_credentials(&inner, &outer)
}
