//! Going through a tree in order of name, as its `.gitignore` files say.

use std::io;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::error::count;
use crate::source::whole;
use crate::sys::{Entry, Handle, Kind};

/// Each level holds a handle, and the host limits those.
pub const MAX_DEPTH: usize = 128;
const MAX_IGNORE_FILE: usize = 1 << 20;

/// A file or folder that the walk has come to.
pub struct Found<'a> {
    pub parent: &'a Handle,
    pub entry: &'a Entry,
    /// From the root of the cell.
    pub path: &'a str,
    /// From where the walk started.
    pub below: &'a str,
}

pub trait Visitor {
    /// Whether to look at this entry. `ignored` works out whether a `.gitignore` covers it.
    fn wants(&self, found: &Found, ignored: impl FnOnce() -> bool) -> bool;
    /// Takes anything but a folder, and says whether to go on.
    fn visit(&mut self, found: &Found) -> io::Result<bool>;
}

pub struct Walk {
    path: String,
    start: usize,
    /// Outermost first, each with the length of its folder's path.
    rules: Vec<(usize, Gitignore)>,
    use_rules: bool,
    unread: usize,
    first_unread: String,
}

impl Walk {
    /// Walks `folder`, which was opened as `path`. Returns a note on what could not be read, or nothing.
    pub fn run(
        root: &Handle,
        folder: &Handle,
        path: &str,
        use_rules: bool,
        visitor: &mut impl Visitor,
    ) -> io::Result<String> {
        let entries = folder.entries()?;
        let top = if path.starts_with('/') { "/" } else { "" };
        let mut walk =
            Self { path: top.into(), start: 0, rules: Vec::new(), use_rules, unread: 0, first_unread: String::new() };
        for name in components(path) {
            // The folders above a granted one can always be listed.
            if use_rules
                && !walk.path.starts_with("../")
                && let Ok(above) = root.open(&walk.path)
                && let Ok(entries) = above.entries()
            {
                walk.load_rules(&above, &entries);
            }
            walk.path.extend([name, "/"]);
        }
        walk.start = walk.path.len();
        walk.folder(folder, entries, 0, visitor);
        Ok(match walk.unread {
            0 => String::new(),
            unread => {
                format!("\n[skipped {} that could not be read, such as {:?}]", count(unread, "path"), walk.first_unread)
            }
        })
    }

    /// Whether to go on.
    fn folder(&mut self, folder: &Handle, mut entries: Vec<Entry>, depth: usize, visitor: &mut impl Visitor) -> bool {
        entries.sort_unstable();
        let (length, outer_rules) = (self.path.len(), self.rules.len());
        self.load_rules(folder, &entries);
        for entry in &entries {
            self.path.truncate(length);
            self.path += &entry.name;
            let found = Found { parent: folder, entry, path: &self.path, below: &self.path[self.start..] };
            if !visitor.wants(&found, || self.ignores(entry)) {
                continue;
            }
            let outcome = match entry.kind {
                Kind::Folder if depth == MAX_DEPTH => Err(io::ErrorKind::InvalidInput.into()),
                Kind::Folder => folder.open(&entry.name).and_then(|inner| {
                    let entries = inner.entries()?;
                    self.path.push('/');
                    Ok(self.folder(&inner, entries, depth + 1, visitor))
                }),
                _ => visitor.visit(&found),
            };
            match outcome {
                Ok(true) => {}
                Ok(false) => return false,
                Err(_) => {
                    if self.unread == 0 {
                        self.first_unread.clone_from(&self.path);
                    }
                    self.unread += 1;
                }
            }
        }
        self.rules.truncate(outer_rules);
        true
    }

    fn load_rules(&mut self, folder: &Handle, entries: &[Entry]) {
        if self.use_rules
            && entries.iter().any(|entry| entry.kind == Kind::File && entry.name == ".gitignore")
            && let Ok(Some(bytes)) = folder.open(".gitignore").and_then(|file| whole(&file, MAX_IGNORE_FILE))
        {
            let mut builder = GitignoreBuilder::new(".");
            for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
                // Git too passes over a line that it cannot read.
                let _ = builder.add_line(None, line);
            }
            self.rules.extend(builder.build().map(|rules| (self.path.len(), rules)));
        }
    }

    /// The innermost file that has a say decides.
    fn ignores(&self, entry: &Entry) -> bool {
        let verdict = |(start, rules): &(usize, Gitignore)| {
            rules.matched(&self.path[*start..], entry.kind == Kind::Folder).map(drop)
        };
        self.rules
            .iter()
            .rev()
            .map(verdict)
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}

/// The names in `path`, without `.` and with `..` resolved as far as it can be.
pub fn components(path: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name != ".." || names.pop_if(|last| *last != "..").is_none() {
            names.push(name);
        }
    }
    names
}
