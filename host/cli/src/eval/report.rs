//! An eval as a person follows it.

use std::collections::HashSet;
use std::fmt::Write;

use indicatif::{ProgressBar, ProgressStyle};
use toolcell_core::text::{clip, one_line};
use toolcell_eval::{CaseResult, EvalResult, Status};

use crate::output::{BOLD, DIM, GREEN, RED, YELLOW};

/// A bar on stderr, if that is a terminal.
pub struct Progress {
    bar: ProgressBar,
    missed: std::cell::Cell<usize>,
}

impl Progress {
    pub fn new(cases: usize, quiet: bool) -> Self {
        let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::new(cases as u64) };
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} in {elapsed} {msg}");
        style.into_iter().for_each(|style| bar.set_style(style));
        if !bar.is_hidden() {
            bar.enable_steady_tick(std::time::Duration::from_millis(250));
        }
        Self { bar, missed: 0.into() }
    }

    pub fn add(&self, case: &CaseResult) {
        if case.status != Status::Pass {
            self.missed.update(|missed| missed + 1);
            self.bar.set_message(format!("({} not passed)", self.missed.get()));
        }
        self.bar.inc(1);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// The cases that did not pass or have changed, then the totals.
pub fn text(result: &EvalResult) -> String {
    let EvalResult { id, file, total, passed, failed, errored, score, comparison, .. } = result;
    let regressed: HashSet<_> = comparison.iter().flat_map(|changes| &changes.regressed).collect();
    let fixed: HashSet<_> = comparison.iter().flat_map(|changes| &changes.fixed).collect();
    let mut text = String::new();
    for case in &result.cases {
        let (style, word) = match case.status {
            Status::Pass if fixed.contains(&case.id) => (GREEN, "fixed"),
            Status::Pass => continue,
            _ if regressed.contains(&case.id) => (RED, "regressed"),
            Status::Fail => (RED, "fail"),
            Status::Error => (YELLOW, "error"),
        };
        let run = case.run_id.as_ref().map_or_else(String::new, |id| format!(", run {id}"));
        let about = format!("{file}:{}, case {}{run}", case.line, case.id);
        let _ = writeln!(
            text,
            "{style}{word}{style:#} {} {DIM}({}){DIM:#}",
            one_line(&clip(&case.input, 80)),
            one_line(&about)
        );
        case.reasons().iter().for_each(|reason| _ = writeln!(text, "    {}", one_line(reason)));
    }
    // Rounded down, so that 100% means all.
    let percent = |score: f64| (score * 1000.0 + 1e-6).floor() / 10.0;
    let (seconds, mode) = (result.duration_ms as f64 / 1000.0, if result.dry_run { "dry run" } else { "live" });
    let _ = writeln!(
        text,
        "{BOLD}{passed} of {total} passed ({}%){BOLD:#}, {failed} failed, {errored} errored {DIM}({seconds:.1} s, {mode}, eval {id}){DIM:#}",
        percent(*score)
    );
    if let Some(changes) = comparison {
        let [regressed, fixed, added, removed] =
            [&changes.regressed, &changes.fixed, &changes.added, &changes.removed].map(Vec::len);
        let (earlier, was) = (one_line(&changes.baseline), percent(changes.baseline_score));
        let _ = writeln!(
            text,
            "Since {earlier} ({was}%): {regressed} regressed, {fixed} fixed, {added} added, {removed} removed"
        );
    }
    text
}
