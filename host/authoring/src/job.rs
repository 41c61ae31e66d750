//! Runs a toolchain for one build. All that it prints goes to stderr, since stdout is for our own data.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use toolcell_core::{Code, Error, Result};

use crate::Files;

/// A program of a toolchain, and what to do when it is missing.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    pub name: &'static str,
    /// The hint, as in "install it with `apt install clang`".
    pub install: &'static str,
}

/// One build of one folder.
pub struct Job<'a> {
    /// Absolute, with no links in it.
    pub folder: &'a Path,
}

impl Job<'_> {
    /// Says what happens next, for a step that says nothing itself.
    pub fn step(&self, doing: impl Display) {
        let _ = writeln!(io::stderr(), "{doing}");
    }

    /// The folder `.build`, for what a build makes and may reuse. Git and `--watch` pass over it.
    pub fn scratch(&self) -> Result<PathBuf> {
        let (folder, mut files) = (self.folder.join(".build"), Files::default());
        files.add(".gitignore", "*\n");
        files.write(&folder).map(|()| folder)
    }

    /// A command that runs in the tool's folder, with no input and with its output on our stderr.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder).stdin(Stdio::null()).stdout(io::stderr()).stderr(Stdio::inherit());
        command
    }

    /// Runs `command`, which stands for `program`, and fails unless it succeeds.
    pub fn run(&self, program: Program, command: &mut Command) -> Result<()> {
        finish(program, command).map(drop)
    }

    /// As [`Job::run`], but gives what it wrote to stdout.
    pub fn capture(&self, program: Program, command: &mut Command) -> Result<String> {
        finish(program, command.stdout(Stdio::piped())).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn finish(Program { name, install }: Program, command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => Error::config(format!("`{name}` is not installed, or not on the PATH")).hint(install),
        _ => Error::config(format!("cannot run `{name}`: {cause}")).hint(install),
    })?;
    if !output.status.success() {
        let error = Error::new(Code::Build, format!("`{name}` failed ({})", output.status));
        return Err(error.hint("its messages, on stderr, say why"));
    }
    Ok(output.stdout)
}
