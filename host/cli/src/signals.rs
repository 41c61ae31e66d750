//! Signals, turned into what lets a call end in order and reach the record.

use std::future::pending;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Cancelled by Ctrl-C, SIGTERM or SIGHUP. A second signal ends the process.
pub fn on_interrupt() -> CancellationToken {
    on(signal(SignalKind::interrupt()).ok())
}

/// The same, for a command that has its own use for Ctrl-C.
pub fn on_termination() -> CancellationToken {
    on(None)
}

fn on(mut interrupt: Option<Signal>) -> CancellationToken {
    let (token, mut terminate) = (CancellationToken::new(), signal(SignalKind::terminate()).ok());
    // Listening would undo `nohup`.
    let mut hangup = if is_ignored(libc::SIGHUP) { None } else { signal(SignalKind::hangup()).ok() };
    let stop = token.clone();
    tokio::spawn(async move {
        tokio::select! { () = next(&mut interrupt) => {}, () = next(&mut terminate) => {}, () = next(&mut hangup) => {} }
        stop.cancel();
        // A terminal that closes sends SIGHUP twice, by way of the shell and of the kernel.
        tokio::select! { () = next(&mut interrupt) => {}, () = next(&mut terminate) => {} }
        std::process::exit(130);
    });
    token
}

async fn next(signal: &mut Option<Signal>) {
    match signal {
        Some(signal) => _ = signal.recv().await,
        None => pending().await,
    }
}

#[expect(unsafe_code, reason = "the standard library cannot read a signal's action")]
fn is_ignored(number: libc::c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills that one in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(number, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Makes a write past `ulimit -f` fail as one to a full disk does. It would otherwise end the process.
#[expect(unsafe_code, reason = "the standard library cannot ignore a signal")]
pub fn survive_file_size_limit() {
    // SAFETY: no handler is installed, so no code runs in a signal's context.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}
