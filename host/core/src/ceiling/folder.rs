//! An entry of a ceiling's `read` or `write`.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::text::clip;

/// A folder or a file, in which `*` stands for one whole name. A relative one starts at the project's folder.
///
/// It is compared with real paths. Its own links are not followed, since a user may be able to make them.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Folder {
    is_absolute: bool,
    /// `None` is `*`.
    names: Vec<Option<String>>,
}

impl TryFrom<String> for Folder {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let fail = |cause: &str| Err(format!("`{}` {cause}", clip(&text, 500)));
        if text.trim().is_empty() || text.contains(['\0', '\\']) {
            return fail("is not a path; write it with `/`, or \".\" for the project's folder");
        }
        if text.starts_with(['~', '$']) {
            return fail("is not expanded, since a user can change what it means; write it like `/home/*/work`");
        }
        let path = with_real_top(&text);
        let mut names: Vec<_> = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        names.pop_if(|last| *last == "**");
        if names.contains(&"..") {
            return fail("has `..` in it; write the path in full");
        }
        if names.iter().any(|name| name.contains('*') && *name != "*") {
            return fail("has a `*` that is not one whole name; name the folder, and narrow it with `hide`");
        }
        let names = names.into_iter().map(|name| (name != "*").then(|| name.into())).collect();
        Ok(Self { is_absolute: text.starts_with('/'), names })
    }
}

/// Follows a link directly under `/`, as `/tmp` and `/home` are on some systems. Only root can make one.
pub(super) fn with_real_top(text: &str) -> String {
    let Some(rest) = text.strip_prefix('/') else { return text.into() };
    let (top, below) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let top = Path::new("/").join(top);
    let real = top.is_symlink().then(|| top.canonicalize().ok()).flatten();
    real.map_or_else(|| text.into(), |real| format!("{}{below}", real.display()))
}

impl Folder {
    /// Its names from the root down, with `None` for any name.
    pub fn names<'a>(&'a self, project: &'a str) -> impl Iterator<Item = Option<&'a str>> {
        let start = project.split('/').filter(|name| !name.is_empty() && !self.is_absolute);
        start.map(Some).chain(self.names.iter().map(Option::as_deref))
    }

    /// The start of `real` that this matches, if `real` is this or lies in it. The root is the empty string.
    pub fn start_of<'a>(&self, real: &'a str, project: &str) -> Option<&'a str> {
        let (mut theirs, mut length) = (real.split('/').skip(1), 0);
        for own in self.names(project) {
            length += 1 + theirs.next().filter(|name| own.is_none_or(|own| own == *name))?.len();
        }
        real.get(..length)
    }

    pub(super) fn holds(&self, real: &Path, project: &Path) -> bool {
        self.start_of(&real.to_string_lossy(), &project.to_string_lossy()).is_some()
    }

    /// The path up to its first `*`.
    pub fn fixed_part(&self, project: &Path) -> PathBuf {
        std::iter::once("/").chain(self.names(&project.to_string_lossy()).map_while(|name| name)).collect()
    }
}
