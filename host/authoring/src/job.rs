//! Runs a toolchain for one build. All that it prints goes to stderr, since stdout is for our own data.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use toolcell_core::{Code, Error, Result};

use crate::Files;

/// Of what a toolchain printed, in its failure.
const MAX_QUOTED: usize = 8 << 10;
/// How long to wait for the end of its output, which a daemon that it started may hold open.
const LINGER: Duration = Duration::from_secs(2);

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
    /// Whether a failure repeats the toolchain's messages, for a caller that reads only the error.
    pub quotes: bool,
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
        self.finish(program, command, false).map(drop)
    }

    /// As [`Job::run`], but gives what it wrote to stdout.
    pub fn capture(&self, program: Program, command: &mut Command) -> Result<String> {
        self.finish(program, command, true).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    fn finish(&self, Program { name, install }: Program, command: &mut Command, captures: bool) -> Result<Vec<u8>> {
        let failed = |cause: io::Error| match cause.kind() {
            ErrorKind::NotFound => {
                Error::config(format!("`{name}` is not installed, or not on the PATH")).hint(install)
            }
            _ => Error::config(format!("cannot run `{name}`: {cause}")).hint(install),
        };
        let relay = self.quotes.then(|| relay(command)).transpose().map_err(failed)?;
        if captures {
            command.stdout(Stdio::piped());
        }
        let output = command.output();
        // The relay ends once our own copies of its pipe are closed too.
        command.stdout(io::stderr()).stderr(Stdio::inherit());
        let said = relay.and_then(|said| said.recv_timeout(LINGER).ok()).unwrap_or_default();
        let output = output.map_err(failed)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let error = Error::new(Code::Build, format!("`{name}` failed ({})", output.status));
        Err(match String::from_utf8_lossy(&said).trim() {
            "" => error.hint("its messages, on stderr, say why"),
            said => error.hint(format!("its messages end with:\n{said}")),
        })
    }
}

/// Passes what `command` prints on to our stderr, and at the end sends the last of it.
fn relay(command: &mut Command) -> io::Result<Receiver<Vec<u8>>> {
    let ((mut reader, writer), (sender, receiver)) = (io::pipe()?, mpsc::channel());
    command.stdout(writer.try_clone()?).stderr(writer);
    std::thread::spawn(move || {
        let (mut last, mut chunk) = (vec![], [0; 4096]);
        while let Ok(length @ 1..) = reader.read(&mut chunk) {
            let _ = io::stderr().write_all(&chunk[..length]);
            last.extend(&chunk[..length]);
            last.drain(..last.len().saturating_sub(MAX_QUOTED));
        }
        sender.send(last)
    });
    Ok(receiver)
}
