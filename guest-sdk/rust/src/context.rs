//! What the host tells a running call, and what the call can tell the host.

#[cfg(target_family = "wasm")]
use crate::cell::host;
#[cfg(not(target_family = "wasm"))]
use crate::testing::host;

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Of use to the tool's author.
    Debug,
    /// Of use to the operator.
    Info,
    /// Something is amiss, and the call goes on.
    Warn,
    /// Something failed.
    Error,
}

/// The id of this call in the audit record.
pub fn call_id() -> String {
    host::call_id()
}

/// The key that the caller gave, if any. It is the same on every attempt.
pub fn idempotency_key() -> Option<String> {
    host::idempotency_key()
}

/// 1 on the first run, counting up when the call is retried under its key.
pub fn attempt() -> u32 {
    host::attempt()
}

/// Who made the call.
pub fn caller() -> String {
    host::caller()
}

/// Writes a line to the operator's log. The model does not see it.
pub fn log(level: Level, message: &str) {
    #[cfg(target_family = "wasm")]
    let level = match level {
        Level::Debug => host::Level::Debug,
        Level::Info => host::Level::Info,
        Level::Warn => host::Level::Warn,
        Level::Error => host::Level::Error,
    };
    host::log(level, message);
}

/// Says how far the call has come. `done` must grow from one report to the next.
pub fn progress(done: f64, total: Option<f64>, message: Option<&str>) {
    host::progress(done, total, message);
}
