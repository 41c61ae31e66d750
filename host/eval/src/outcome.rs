//! What an eval came to. Results are stored and compared with later ones: add fields, never change them.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use toolcell_core::Error;
use toolcell_store::evals::EvalSummary;

/// The result of an eval. With `ok` added, it is what `toolcell eval --json` prints.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EvalResult {
    /// The version of this shape.
    pub format: u32,
    /// What the store knows it by.
    pub id: String,
    /// Where the cases came from.
    pub file: String,
    /// When it began, in milliseconds since 1970.
    pub time: i64,
    /// From the first case's start to the last one's end.
    pub duration_ms: u64,
    /// Whether effects were only listed.
    pub dry_run: bool,
    /// The number of cases.
    pub total: usize,
    /// Those of which every check held.
    pub passed: usize,
    /// Those of which a check did not.
    pub failed: usize,
    /// Those that could not be run or scored.
    pub errored: usize,
    /// `passed` over `total`.
    pub score: f64,
    /// In the file's order.
    pub cases: Vec<CaseResult>,
    /// Against an earlier result, if one was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison>,
}

/// The result of one case. Its text is the model's: make it harmless before showing it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CaseResult {
    /// The [case's](crate::Case::id).
    pub id: String,
    /// Its line in the file.
    pub line: usize,
    /// The question.
    pub input: String,
    /// How it ended.
    pub status: Status,
    /// The answer, if there was one.
    pub output: Option<String>,
    /// The tools that the agent and its children called.
    pub tools: Vec<String>,
    /// The run, for `toolcell runs show`.
    pub run_id: Option<String>,
    /// Scoring included.
    pub duration_ms: u64,
    /// US dollars for the run, if known. A judge's are not counted.
    pub cost_usd: Option<f64>,
    /// One for each check that was made.
    pub scores: Vec<Score>,
    /// Why it could not be run or scored.
    pub error: Option<Error>,
}

/// How a case ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Every check held.
    Pass,
    /// A check did not.
    Fail,
    /// The run or a scorer failed.
    #[default]
    Error,
}

/// What one check found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Score {
    /// `exact`, `pattern`, `contains`, `tools`, `judge`, `replay` or `answered`.
    pub scorer: String,
    /// Whether it held.
    pub pass: bool,
    /// Why not; a judge also says why it did.
    pub reason: Option<String>,
}

/// What changed since an earlier result. Cases are named by id.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    /// The earlier result's id.
    pub baseline: String,
    /// Its score.
    pub baseline_score: f64,
    /// They passed then, and do not now.
    pub regressed: Vec<String>,
    /// They pass now, and did not then.
    pub fixed: Vec<String>,
    /// The earlier result does not have them.
    pub added: Vec<String>,
    /// Only the earlier result has them.
    pub removed: Vec<String>,
}

impl Score {
    pub(crate) fn new(scorer: &str, pass: bool, why_not: impl FnOnce() -> String) -> Self {
        Self { scorer: scorer.into(), pass, reason: (!pass).then(why_not) }
    }
}

impl CaseResult {
    /// Why it did not pass, a line for each reason.
    pub fn reasons(&self) -> Vec<String> {
        let failed = self.scores.iter().filter(|score| !score.pass);
        let failed = failed.map(|score| format!("{}: {}", score.scorer, score.reason.as_deref().unwrap_or_default()));
        failed.chain(self.error.iter().map(|error| format!("{}: {}", error.code, error.message))).collect()
    }
}

impl EvalResult {
    /// What the store lists it by.
    pub fn summary(&self) -> EvalSummary {
        let (id, file) = (self.id.clone(), self.file.clone());
        EvalSummary { id, file, time: self.time, total: self.total as i64, passed: self.passed as i64 }
    }

    /// Fills in [`comparison`](Self::comparison).
    pub fn compare_with(&mut self, earlier: &Self) {
        let mut before: HashMap<_, _> =
            earlier.cases.iter().map(|case| (&case.id, case.status == Status::Pass)).collect();
        let mut changes =
            Comparison { baseline: earlier.id.clone(), baseline_score: earlier.score, ..Comparison::default() };
        for case in &self.cases {
            match (before.remove(&case.id), case.status == Status::Pass) {
                (None, _) => changes.added.push(case.id.clone()),
                (Some(true), false) => changes.regressed.push(case.id.clone()),
                (Some(false), true) => changes.fixed.push(case.id.clone()),
                _ => {}
            }
        }
        changes.removed =
            earlier.cases.iter().map(|case| case.id.clone()).filter(|id| before.contains_key(id)).collect();
        self.comparison = Some(changes);
    }
}
