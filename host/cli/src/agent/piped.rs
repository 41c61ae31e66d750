//! A prompt's piped input. A pipeline's is waited for, however slow; a parent program often just leaves the pipe open.

use std::fs;
use std::io::{self, IsTerminal};
use std::os::unix::fs::PermissionsExt;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use toolcell_core::config::Span;
use toolcell_core::{Code, Error, Result};

use crate::commands::read_input;
use crate::output::{DIM, note};

/// A parent that has input for us has begun to write it by then.
const GRACE: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// The user wrote `-`.
    Asked,
    /// There is no other prompt.
    Needed,
    Optional,
}

/// All of stdin, or nothing if it is not meant as input.
pub async fn read(need: Need, timeout: Option<Span>) -> Result<String> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    // Not one of the runtime's threads, which it would wait for on the way out.
    std::thread::spawn(move || sender.send(read_blocking(need)));
    let Span(limit) = timeout.unwrap_or(Span(std::time::Duration::MAX));
    tokio::time::timeout(limit, receiver).await.ok().and_then(|read| read.ok()).unwrap_or_else(|| {
        Err(Error::new(Code::Timeout, format!("stdin did not end within {}", Span(limit)))
            .hint("close it, add `</dev/null`, or raise `--timeout` or `agent.timeout`"))
    })
}

fn read_blocking(need: Need) -> Result<String> {
    let stdin = io::stdin();
    if need != Need::Asked && stdin.is_terminal() {
        return Ok(String::new());
    }
    if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&GRACE)) == Ok(0) {
        if need == Need::Optional && is_from_a_parent() {
            note(format_args!("{DIM}stdin is open and silent, so it is not read; `-` waits for it{DIM:#}"));
            return Ok(String::new());
        }
        note(format_args!("{DIM}reading the prompt from stdin; if there is none, add `</dev/null`{DIM:#}"));
    }
    read_input("-")
}

/// Whether stdin's other end is with a program that started this one. Only Linux tells that of a pipe.
fn is_from_a_parent() -> bool {
    // Node.js gives its children sockets.
    if fstat(io::stdin()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Socket) {
        return true;
    }
    let Ok(pipe) = fs::read_link("/proc/self/fd/0") else { return false };
    let parent_of = |process: &u32| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    let ancestors = std::iter::successors(Some(std::os::unix::process::parent_id()), parent_of);
    let mut files =
        ancestors.filter_map(|process| fs::read_dir(format!("/proc/{process}/fd")).ok()).flatten().flatten();
    // The mode of such a link is the mode in which the file was opened.
    files.any(|file| {
        fs::read_link(file.path()).is_ok_and(|target| target == pipe)
            && file.metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0)
    })
}
