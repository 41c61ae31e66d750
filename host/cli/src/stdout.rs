//! Whether anybody gets what is written to stdout.

use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use toolcell_core::{Code, Error, Result};

static BEGAN_CLOSED: AtomicBool = AtomicBool::new(false);

/// Rust puts `/dev/null` in the place of a closed stdout before `main`, so this looks earlier.
#[expect(unsafe_code, reason = "nothing safe runs before `main`")]
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static LOOK: extern "C" fn() = {
    extern "C" fn look() {
        // SAFETY: it only reads a descriptor's flags, and fails if there is no such descriptor.
        BEGAN_CLOSED.store(unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFD) } == -1, Ordering::Relaxed);
    }
    look
};

/// Fails if stdout was closed before anything was written to it.
pub fn check() -> Result<()> {
    static IS_CLOSED: LazyLock<bool> = LazyLock::new(|| {
        let stdout = io::stdout();
        let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
        let _ = poll(&mut watched, Some(&Timespec { tv_sec: 0, tv_nsec: 0 }));
        BEGAN_CLOSED.load(Ordering::Relaxed) || watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
    });
    if *IS_CLOSED { Err(unwritable("it is closed")) } else { Ok(()) }
}

/// Runs a write to stdout. A reader that leaves once it has seen enough, as `head` does, is no error.
pub fn write(write: impl FnOnce() -> io::Result<()>) -> Result<()> {
    check()?;
    write().or_else(|cause| if cause.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(unwritable(cause)) })
}

fn unwritable(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::Storage, format!("cannot write to stdout: {cause}")).hint("check where it is redirected to")
}
