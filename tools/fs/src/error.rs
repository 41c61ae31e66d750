//! File errors in words that tell a model what to do next.

use std::io::{self, ErrorKind};

use toolcell_sdk::{Failure, Result};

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
    let (kind, cause) = match error.kind() {
        ErrorKind::NotFound => ("not_found", "it does not exist; `list` and `glob` show what does"),
        ErrorKind::PermissionDenied => ("denied", "permission denied; only the user can grant access"),
        ErrorKind::IsADirectory => ("is_folder", "it is a folder; `list` shows what is in it"),
        ErrorKind::NotADirectory => ("not_folder", "a file is where the path needs a folder"),
        _ => ("io", &*error.to_string()),
    };
    Failure::new(format!("cannot {verb} `{path}`: {cause}")).kind(kind)
}

/// Such as `1 line` or `3 lines`.
pub fn count(number: impl std::fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
