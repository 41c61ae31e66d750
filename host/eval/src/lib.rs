//! Scores an agent against a file of cases: [`parse`] reads them, and an [`Eval`] runs and scores them.

#![deny(missing_docs)]

mod case;
mod endpoint;
mod file;
mod judge;
mod junit;
mod outcome;
mod replay;
mod runner;
mod score;

pub use case::Case;
pub use endpoint::Endpoint;
pub use file::{MAX_CASES, MAX_FILE, parse};
pub use outcome::{CaseResult, Comparison, EvalResult, Score, Status};
pub use replay::{export, recorded};
pub use runner::Eval;
