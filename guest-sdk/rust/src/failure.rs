//! How a tool fails.

use std::error::Error;
use std::{fmt, io};

/// What a tool that can fail returns.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A failed call. `?` makes one from any error or string.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// What went wrong and how to put it right, written for the model.
    pub message: String,
    /// A short name of the tool's own choosing, such as `not_found`.
    pub kind: Option<String>,
    /// Whether the same call may succeed later.
    pub retryable: bool,
}

impl Failure {
    /// A failure that a retry will not mend.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), kind: None, retryable: false }
    }

    /// Names the kind of failure, for programs.
    pub fn kind(self, kind: impl Into<String>) -> Self {
        Self { kind: Some(kind.into()), ..self }
    }

    /// Says that the same call may succeed later.
    pub fn retryable(self) -> Self {
        Self { retryable: true, ..self }
    }

    fn from_error(error: &(dyn Error + 'static)) -> Self {
        let mut failure = Self::new(error.to_string());
        for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
            let cause = cause.to_string();
            if !failure.message.contains(&cause) {
                failure.message.extend([": ", &cause]);
            }
        }
        let Some(error) = error.downcast_ref::<io::Error>() else { return failure };
        // The HTTP client's failures pass through `io::Read`.
        if let Some(Carried(failure)) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
            return failure.clone();
        }
        match error.kind() {
            io::ErrorKind::NotFound => failure.kind("not_found"),
            io::ErrorKind::PermissionDenied => failure.kind("denied"),
            _ => failure,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// This is why `Failure` is not an `Error` itself: the impl would overlap with `From<T> for T`.
impl<E: Into<Box<dyn Error>>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::from_error(&*error.into())
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        Self::other(Carried(failure))
    }
}

#[derive(Debug)]
struct Carried(Failure);

impl fmt::Display for Carried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error for Carried {}
