//! The vocabulary of toolcell: config, manifests, policy, calls and errors. Its only I/O is to read
//! the ceilings and the time zone, and to read or replace a file that it is given.
#![warn(missing_docs)]

pub mod access;
mod call;
pub mod ceiling;
pub mod command;
pub mod config;
mod confirm;
mod content;
mod denial;
mod digest;
mod env;
mod error;
pub mod file;
pub mod http_rule;
mod identity;
pub mod lock;
pub mod manifest;
pub mod oci;
pub mod policy;
pub mod schema;
pub mod text;
pub mod time;
pub mod trace;

pub use call::{Action, Call, Cancel, Level, Notice, Observer, Outcome, Restraint, Tenure, ToolInfo, Toolbox};
pub use confirm::{Answer, Approver, Question, Subject};
pub use content::{Output, Part, Resource, is_mime_type};
pub use denial::{Denial, Denials};
pub use digest::Digest;
pub use env::{Env, ProxySetting};
pub use error::{Code, Error, Result};
pub use identity::Identity;
pub use manifest::Effect;

/// Marks a step that a crash must not break. With the test-only `crash-points` feature, the
/// process ends at the step whose number (from 1) is in `TOOLCELL_CRASH_AT`, with status 137.
#[inline]
pub fn crash_point() {
    #[cfg(feature = "crash-points")]
    {
        use std::sync::atomic::{AtomicU32, Ordering};
        static STEP: AtomicU32 = AtomicU32::new(1);
        let step = STEP.fetch_add(1, Ordering::SeqCst);
        if std::env::var("TOOLCELL_CRASH_AT").is_ok_and(|at| at.parse() == Ok(step)) {
            std::process::exit(137);
        }
    }
}
