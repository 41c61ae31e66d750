//! The one error type that reaches users.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A result whose error is usually ours.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of a failure. Programs match on these names, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// Bad usage or a bad config.
    Config,
    /// No tool has the given name.
    UnknownTool,
    /// A rule forbids it.
    Denied,
    /// A request to the server has no token, or one that does not hold.
    Unauthenticated,
    /// The arguments do not fit the tool.
    InvalidArguments,
    /// A person said no, or there was nobody to ask.
    Unconfirmed,
    /// Its time ran out.
    Timeout,
    /// A cap on memory, disk, output, handles or requests was passed.
    Limit,
    /// It was called too often.
    RateLimited,
    /// The tool crashed.
    Trap,
    /// The tool reported a failure.
    ToolError,
    /// A file was changed by somebody else meanwhile.
    Conflict,
    /// The key was used for another request.
    KeyConflict,
    /// A write request left, and nobody knows whether it took effect.
    InDoubt,
    /// The run has used up its budget.
    Budget,
    /// A model failed, or gave no usable reply.
    Model,
    /// The run waits for a person.
    Parked,
    /// Its caller stopped it.
    Cancelled,
    /// No call, run or approval has the given id.
    NotFound,
    /// The host could not read or write its state or a granted folder.
    Storage,
    /// The audit chain does not verify, or an artifact does not have its digest.
    Tampered,
    /// A registry or a marketplace cannot be reached, or answers wrongly.
    Registry,
    /// A tool's sources do not build into a component that loads.
    Build,
    /// A case of `toolcell test` did not pass.
    Test,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A failure: its kind, its cause in one lowercase line, and what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    /// Its kind.
    pub code: Code,
    /// Its cause. It may quote a tool or a model.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// The tool's own name for a `tool_error`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<Box<str>>,
    /// Whether the same call may succeed later.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retryable: bool,
    /// The functions that a tool crashed in, innermost first. It is for people, so `Display` leaves it out.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub trace: Box<[String]>,
}

impl Error {
    /// An error with no hint yet.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None, kind: None, retryable: false, trace: Box::default() }
    }

    /// Bad usage or a bad config.
    pub fn config(message: impl Into<String>) -> Self {
        Self::new(Code::Config, message)
    }

    /// A failure to `doing` something on the host's own disk, as in "cannot {doing}".
    pub fn storage(doing: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(Code::Storage, format!("cannot {doing}: {cause}")).hint(
            "check that the disk has room and that the folder is writable; `TOOLCELL_HOME` moves toolcell's state",
        )
    }

    /// A failure to write where the user said: `storage` if the disk is full, and otherwise bad usage, with `hint`.
    pub fn unwritable(path: impl fmt::Display, cause: &std::io::Error, hint: &str) -> Self {
        use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        let message = format!("cannot write {path}: {cause}");
        match cause.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => {
                Self::new(Code::Storage, message).hint("make room on the disk")
            }
            _ => Self::config(message).hint(hint),
        }
    }

    /// Adds what to do about it.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Puts `place` in front of the message.
    #[must_use]
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)?;
        self.hint.as_ref().map_or(Ok(()), |hint| write!(f, "\nhint: {hint}"))
    }
}

impl std::error::Error for Error {}
