//! File errors in words that tell a model what to do next.

use std::io::{self, ErrorKind};

use toolcell_sdk::{Failure, Result};

use crate::sys::Handle;
use crate::walk::components;

pub fn fail<T>(kind: &str, message: String) -> Result<T> {
    Err(Failure::new(message).kind(kind))
}

pub trait Explain<T> {
    /// Says what could not be done to `path`, and why.
    fn explain(self, verb: &str, path: &str) -> Result<T>;
}

impl<T> Explain<T> for io::Result<T> {
    fn explain(self, verb: &str, path: &str) -> Result<T> {
        self.map_err(|error| failure(&error, verb, path))
    }
}

fn failure(error: &io::Error, verb: &str, path: &str) -> Failure {
    let stray = stray(path).filter(|_| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied));
    let (kind, cause) = match error.kind() {
        ErrorKind::NotFound if stray.is_some() => ("not_found", "it is not in the project"),
        ErrorKind::NotFound => ("not_found", "it does not exist; `list` and `glob` show what does"),
        ErrorKind::PermissionDenied => ("denied", "permission denied; only the user can grant access"),
        ErrorKind::IsADirectory => ("is_folder", "it is a folder; `list` shows what is in it"),
        ErrorKind::NotADirectory => ("not_folder", "a file is where the path needs a folder"),
        _ => ("io", &*error.to_string()),
    };
    Failure::new(format!("cannot {verb} `{path}`: {cause}{}", stray.unwrap_or_default())).kind(kind)
}

/// Advice for a path that starts where the machine's paths do, since callers often know only those.
fn stray(path: &str) -> Option<String> {
    let names = components(path);
    if names.len() < 2 || !(path.starts_with('/') || path.starts_with("~/")) {
        return None;
    }
    let top = Handle::root().and_then(|root| root.entries()).ok()?;
    let guess = match names.iter().position(|name| top.iter().any(|entry| entry.name == *name)) {
        Some(0) => return None,
        Some(at) => format!("did you mean `{}`?", names[at..].join("/")),
        None => "that folder itself is `.`".into(),
    };
    Some(format!("; paths start at the project's folder, not at the machine's root: {guess}"))
}

/// Fails for a path of the machine, whose folders would otherwise be made anew inside the project.
pub fn in_project(verb: &str, path: &str) -> Result<()> {
    // Any other name after `/` may well be meant as a new folder.
    const USUAL: [&str; 9] = ["~", "home", "Users", "root", "mnt", "private", "tmp", "var", "workspaces"];
    match components(path).first().is_some_and(|top| USUAL.contains(top)) && stray(path).is_some() {
        true => Err(ErrorKind::NotFound.into()).explain(verb, path),
        false => Ok(()),
    }
}

/// Such as `1 line` or `3 lines`.
pub fn count(number: impl std::fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
