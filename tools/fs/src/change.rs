//! `write`, `move` and `delete`. The host stages changes, and drops them all if the call fails.

use std::io::{self, ErrorKind};

use toolcell_sdk::{Result, tool};

use crate::error::{Explain, count, fail, in_project};
use crate::sys::{Handle, Kind};
use crate::walk::{MAX_DEPTH, components};

/// Create a file, or replace all that is in it. Missing folders are created. To change part of a file, use `edit`.
#[tool]
pub fn write(
    /// From the project's folder.
    path: &str,
    content: &str,
) -> Result<String> {
    let root = root_for("write", path)?;
    if path.ends_with('/') {
        return fail("is_folder", format!("`{path}` names a folder; add the file's name"));
    }
    creating(&root, "write", path, &|| root.write(path, content.as_bytes()))?;
    Ok(format!("wrote {} to `{path}`", count(content.len(), "byte")))
}

/// Move or rename a file or folder. Missing folders are created.
#[tool]
pub fn r#move(
    from: &str,
    /// The whole new path, not just the folder to move into.
    to: &str,
    /// Replace a file that is already at `to`.
    #[default(false)]
    overwrite: bool,
) -> Result<String> {
    let root = root_for("move", from)?;
    let source = root.stat_at(from).explain("move", from)?;
    if components(to).starts_with(&components(from)) {
        return fail("invalid_path", format!("cannot move `{from}` onto or into itself"));
    }
    let target = match root.stat_at(to) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        found => Some(found.explain("move to", to)?.kind),
    };
    let into_folder = target == Some(Kind::Folder) || (to.ends_with('/') && source.kind != Kind::Folder);
    if into_folder {
        let example = format!("{}/{}", to.trim_end_matches('/'), components(from).pop().unwrap_or_default());
        return fail("is_folder", format!("`{to}` is a folder; give the whole new path, such as `{example}`"));
    }
    if target.is_some() && !overwrite {
        return fail("exists", format!("`{to}` already exists; choose another name, or pass overwrite=true"));
    }
    creating(&root, &format!("move `{from}` to"), to, &|| root.rename(from, to))?;
    Ok(format!("moved `{from}` to `{to}`"))
}

/// Delete a file or an empty folder.
#[tool]
pub fn delete(
    path: &str,
    /// Delete a folder with all that is in it.
    #[default(false)]
    recursive: bool,
) -> Result<String> {
    let root = root_for("delete", path)?;
    let kind = root.stat_at(path).explain("delete", path)?.kind;
    match remove(&root, path, kind, if recursive { MAX_DEPTH } else { 0 }) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
            let cause = match recursive {
                true => "it holds files that tools cannot reach, such as `.git` or `.env`; only the user can delete it",
                false => "it is not empty; pass recursive=true to delete all that is in it",
            };
            fail("not_empty", format!("cannot delete `{path}`: {cause}"))
        }
        outcome => {
            let files = outcome.explain("delete", path)?;
            let inside = if kind == Kind::Folder && files > 0 {
                format!(" and {} in it", count(files, "file"))
            } else {
                String::new()
            };
            Ok(format!("deleted `{path}`{inside}"))
        }
    }
}

/// The root, unless `path` is the root itself: an empty argument must not mean everything.
fn root_for(verb: &str, path: &str) -> Result<Handle> {
    if components(path).is_empty() {
        return fail("invalid_path", format!("cannot {verb} `{path}`: it is the top folder; name something in it"));
    }
    Handle::root().explain(verb, path)
}

fn creating(root: &Handle, verb: &str, path: &str, create: &dyn Fn() -> io::Result<()>) -> Result<()> {
    match create() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            in_project(verb, path)?;
            with_parents(root, path, create).explain(verb, path)
        }
        outcome => outcome.explain(verb, path),
    }
}

/// Runs `create`, and makes the folders above `path` only if it finds them missing.
fn with_parents(root: &Handle, path: &str, create: &dyn Fn() -> io::Result<()>) -> io::Result<()> {
    match (create(), path.trim_matches('/').rsplit_once('/')) {
        (Err(error), Some((parent, _))) if error.kind() == ErrorKind::NotFound => {
            with_parents(root, parent, &|| match root.create_folder(parent) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
                outcome => outcome,
            })?;
            create()
        }
        (outcome, _) => outcome,
    }
}

/// Goes at most `levels` folders down, and counts the files. A link is removed, never followed.
fn remove(parent: &Handle, path: &str, kind: Kind, levels: usize) -> io::Result<usize> {
    if kind != Kind::Folder {
        return parent.remove_file(path).map(|()| 1);
    }
    let mut files = 0;
    if levels > 0 {
        let folder = parent.open(path)?;
        for entry in folder.entries()? {
            files += remove(&folder, &entry.name, entry.kind, levels - 1)?;
        }
    }
    parent.remove_folder(path).map(|()| files)
}
