//! Access that a call asked for and did not get.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::text::{clip, one_line};
use crate::{Code, Error};

/// Access that a tool tried and did not have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Denial {
    /// `read`, `write`, `http`, `secret`, `socket` or `env`.
    pub access: String,
    /// The path, the method and URL, or the name.
    pub target: String,
    /// The rule that decided, such as "not under `read`".
    pub reason: String,
    /// The line in the tool's section that would allow it, if any line can.
    pub allow: Option<String>,
}

impl Denial {
    /// `allow` is the config line that would grant it.
    pub fn new(access: &str, target: &str, reason: impl Into<String>, allow: Option<String>) -> Self {
        const MAX_TEXT: usize = 1024;
        let allow = allow.filter(|line| line.len() <= 2 * MAX_TEXT);
        Self { access: access.into(), target: clip(target, MAX_TEXT).into(), reason: reason.into(), allow }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`: {}", self.access, one_line(&self.target), one_line(&self.reason))?;
        self.allow.as_ref().map_or(Ok(()), |line| write!(f, "; to allow it, add `{}`", one_line(line)))
    }
}

/// The distinct denials of one call. Clones share the list.
#[derive(Clone, Default)]
pub struct Denials(Arc<Mutex<Vec<Denial>>>);

impl Denials {
    /// Every denial must be on the record, so a call that collects more than this is ended.
    pub const MAX: usize = 256;

    /// Fails with `limit` once the list is full; that error must end the call.
    pub fn push(&self, denial: Denial) -> Result<(), Error> {
        let mut list = self.0.lock();
        if !list.contains(&denial) {
            if list.len() > Self::MAX {
                return Err(Self::too_many());
            }
            list.push(denial);
        }
        if list.len() > Self::MAX { Err(Self::too_many()) } else { Ok(()) }
    }

    /// A copy of those so far.
    pub fn list(&self) -> Vec<Denial> {
        self.0.lock().clone()
    }

    /// Those so far, leaving none.
    pub fn take(&self) -> Vec<Denial> {
        std::mem::take(&mut self.0.lock())
    }

    fn too_many() -> Error {
        Error::new(Code::Limit, format!("the tool was refused access more than {} times", Self::MAX))
            .hint("see `denied` for what it tried")
    }
}
