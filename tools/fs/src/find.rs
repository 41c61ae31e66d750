//! `list` and `glob`.

use std::io;

use globset::GlobMatcher;
use toolcell_sdk::{Result, tool};

use crate::error::{Explain, fail, in_project};
use crate::page::{Page, one_line};
use crate::pattern;
use crate::sys::{Handle, Kind};
use crate::walk::{Found, Visitor, Walk, components};

const MAX_NAMES: usize = 1000;
const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// List what is in a folder, by name. A folder's name ends in `/`.
#[tool(effect = "read")]
pub fn list(
    #[default(".")] path: &str,
    /// Results to skip.
    #[default(0)]
    offset: usize,
) -> Result<String> {
    let mut entries = open_folder(&Handle::root().explain("list", path)?, path)?.entries().explain("list", path)?;
    entries.sort_unstable();
    let mut page = Page::new(offset, MAX_NAMES);
    for entry in entries {
        if page.admit() {
            page.text.extend([&*one_line(&entry.name), if entry.kind == Kind::Folder { "/\n" } else { "\n" }]);
        }
    }
    Ok(page.finish("the folder is empty"))
}

/// Find files by name. Leaves out what .gitignore covers.
#[tool(effect = "read")]
pub fn glob(
    /// Such as `**/*.rs` or `src/*.{js,ts}`. `*` stays within a folder, `**` goes to any depth.
    pattern: &str,
    /// The folder that the pattern starts in.
    #[default(".")]
    path: &str,
    /// Also find what .gitignore covers.
    #[default(false)]
    include_ignored: bool,
    /// Results to skip.
    #[default(0)]
    offset: usize,
) -> Result<String> {
    let path = if pattern.starts_with('/') { "/" } else { path };
    let names = components(pattern);
    if names.first() == Some(&"..") {
        return fail(
            "invalid_pattern",
            format!("`{pattern}` leaves its folder; give the folder to start in as `path`"),
        );
    }
    if names.first().is_some_and(|name| !name.contains(WILDCARDS)) {
        in_project("find", pattern)?;
    }
    let mut finder = Finder {
        glob: pattern::glob(&names.join("/"))?,
        named: names.iter().copied().take_while(|name| !name.contains(WILDCARDS)).collect(),
        depth: if pattern.contains("**") { usize::MAX } else { names.len() },
        page: Page::new(offset, MAX_NAMES),
    };
    let root = Handle::root().explain("list", path)?;
    let note =
        Walk::run(&root, &open_folder(&root, path)?, path, !include_ignored, &mut finder).explain("list", path)?;
    let hint = if names.len() == 1 && finder.depth == 1 { "; start it with `**/` to look in subfolders" } else { "" };
    Ok(finder.page.finish(&format!("no file matches the pattern{hint}")) + &note)
}

fn open_folder(root: &Handle, path: &str) -> Result<Handle> {
    let folder = root.open(path).explain("list", path)?;
    if folder.stat().explain("list", path)?.kind != Kind::Folder {
        return fail("not_folder", format!("`{path}` is a file, not a folder; `read` shows what is in it"));
    }
    Ok(folder)
}

struct Finder<'a> {
    glob: GlobMatcher,
    /// The names that the pattern starts with. Asked for by name, they are never ignored.
    named: Vec<&'a str>,
    /// The most names that a matching path can have.
    depth: usize,
    page: Page,
}

impl Visitor for Finder<'_> {
    fn wants(&self, found: &Found, ignored: impl FnOnce() -> bool) -> bool {
        let level = found.below.matches('/').count();
        let fits =
            if found.entry.kind == Kind::Folder { level + 1 < self.depth } else { self.glob.is_match(found.below) };
        fits && self.named.get(level).map_or_else(|| !ignored(), |name| *name == found.entry.name)
    }

    fn visit(&mut self, found: &Found) -> io::Result<bool> {
        if self.page.admit() {
            self.page.text.extend([&*one_line(found.path), "\n"]);
        }
        Ok(!self.page.is_full())
    }
}
