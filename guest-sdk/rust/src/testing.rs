//! A stand-in for the host, so that tools run under `cargo test`. Each thread has its own.
//!
//! ```
//! use toolcell_sdk::{context, testing};
//!
//! testing::set_call(testing::Call { attempt: 2, ..Default::default() });
//! context::log(context::Level::Info, &format!("attempt {}", context::attempt()));
//! assert_eq!(testing::take_logs()[0].1, "attempt 2");
//! ```
//!
//! There is no sandbox here: files are the real ones, and no capability is checked.

use std::cell::RefCell;
use std::collections::HashMap;

use serde_json::Value;

use crate::context::Level;
#[cfg(feature = "http")]
pub use crate::http::transport::serve;
use crate::service::Service;
use crate::{Failure, Result};

/// What [`context`](crate::context) answers.
#[derive(Clone, Debug)]
pub struct Call {
    /// `test` by default.
    pub id: String,
    /// None by default.
    pub idempotency_key: Option<String>,
    /// 1 by default.
    pub attempt: u32,
    /// `test` by default.
    pub caller: String,
}

impl Default for Call {
    fn default() -> Self {
        Self { id: "test".into(), idempotency_key: None, attempt: 1, caller: "test".into() }
    }
}

/// A report of progress: done, total and message.
pub type Progress = (f64, Option<f64>, Option<String>);

type Handler = Box<dyn FnMut(&str, Value) -> Result<Value>>;

thread_local! {
    static SERVICES: RefCell<HashMap<Service, Handler>> = RefCell::default();
    static CALL: RefCell<Call> = RefCell::default();
    static LOGS: RefCell<Vec<(Level, String)>> = RefCell::default();
    static PROGRESS: RefCell<Vec<Progress>> = RefCell::default();
}

/// Sets the context that tools see from now on.
pub fn set_call(call: Call) {
    CALL.set(call);
}

/// The lines logged since they were last taken.
pub fn take_logs() -> Vec<(Level, String)> {
    LOGS.take()
}

/// The progress reported since it was last taken.
pub fn take_progress() -> Vec<Progress> {
    PROGRESS.take()
}

/// Answers requests for memories from now on, given each one's operation and arguments.
pub fn serve_memory(handler: impl FnMut(&str, Value) -> Result<Value> + 'static) {
    SERVICES.with_borrow_mut(|services| services.insert(Service::Memory, Box::new(handler)));
}

/// Answers requests to databases from now on, given each one's operation and arguments.
pub fn serve_sql(handler: impl FnMut(&str, Value) -> Result<Value> + 'static) {
    SERVICES.with_borrow_mut(|services| services.insert(Service::Sql, Box::new(handler)));
}

pub(crate) fn send(service: Service, operation: &str, arguments: &str) -> Result<String> {
    SERVICES.with_borrow_mut(|services| match services.get_mut(&service) {
        Some(handler) => Ok(handler(operation, serde_json::from_str(arguments)?)?.to_string()),
        None => {
            Err(Failure::new("nothing answers; call `testing::serve_memory` or `testing::serve_sql`").kind("denied"))
        }
    })
}

/// The functions of the `host` interface.
pub(crate) mod host {
    use super::{CALL, LOGS, Level, PROGRESS};

    pub fn call_id() -> String {
        CALL.with_borrow(|call| call.id.clone())
    }

    pub fn idempotency_key() -> Option<String> {
        CALL.with_borrow(|call| call.idempotency_key.clone())
    }

    pub fn attempt() -> u32 {
        CALL.with_borrow(|call| call.attempt)
    }

    pub fn caller() -> String {
        CALL.with_borrow(|call| call.caller.clone())
    }

    pub fn log(level: Level, message: &str) {
        LOGS.with_borrow_mut(|logs| logs.push((level, message.into())));
    }

    pub fn progress(done: f64, total: Option<f64>, message: Option<&str>) {
        PROGRESS.with_borrow_mut(|reports| reports.push((done, total, message.map(Into::into))));
    }
}
