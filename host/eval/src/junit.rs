//! A result as JUnit XML, which CI servers show.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use toolcell_core::text::{clip, harmless, one_line};
use toolcell_core::{Error, Result};

use crate::{CaseResult, EvalResult, Status};

impl EvalResult {
    /// One test suite, with a test for each case.
    pub fn junit(&self) -> Result<String> {
        let (file, time) = (xml(&self.file), Duration::from_millis(self.duration_ms));
        let (mut report, mut suite) = (Report::new("toolcell eval"), TestSuite::new(&file));
        suite.set_time(time).add_test_cases(self.cases.iter().map(|case| test(case, &file)));
        report.set_time(time).add_test_suite(suite);
        report.to_string().map_err(|cause| Error::storage("write JUnit XML", cause))
    }
}

fn test(case: &CaseResult, file: &str) -> TestCase {
    let mut status = match case.status {
        Status::Pass => TestCaseStatus::success(),
        Status::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let reasons = case.reasons();
    status.set_message(xml(&reasons.join("; "))).set_description(xml(&format!(
        "{file}:{}\n{}",
        case.line,
        reasons.join("\n")
    )));
    let mut test = TestCase::new(xml(&one_line(&format!("{}: {}", case.id, clip(&case.input, 100)))), status);
    test.set_classname(file).set_time(Duration::from_millis(case.duration_ms));
    case.output.iter().for_each(|output| _ = test.set_system_out(xml(output)));
    test
}

/// XML has no way to write these two.
fn xml(text: &str) -> String {
    harmless(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
