//! `cases.toml`: calls to make, what each starts with, and what should come of it.

mod expect;
mod mock;
mod setup;
mod values;

use std::collections::BTreeMap;

pub use expect::Problem;
pub use mock::Server;
use serde::Deserialize;
use serde_json::Value;
pub use setup::Setup;
use toml::Spanned;
use toolcell_core::config::{Source, Span, report};
use toolcell_core::{Error, Result};
use values::{Contents, FilePath, Json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cases {
    /// A component to test as it is, instead of the folder's build.
    pub source: Option<Source>,
    #[serde(default, rename = "case")]
    written: Vec<Spanned<Case>>,
    #[serde(skip)]
    pub cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    name: Option<String>,
    pub tool: String,
    arguments: Option<Json>,
    #[serde(default)]
    files: BTreeMap<FilePath, Contents>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    http: Vec<mock::Mock>,
    timeout: Option<Span>,
    #[serde(default)]
    expect: expect::Expect,
    #[serde(skip)]
    pub line: usize,
}

impl Cases {
    pub const FILE_NAME: &str = "cases.toml";

    /// `file` is what messages call it.
    pub fn parse(text: &str, file: &str) -> Result<Self> {
        const SEE_DOCS: &str = "docs/testing.md describes every key";
        // A multi-line string means the same however the file was saved.
        let text = &text.replace("\r\n", "\n");
        let mut this: Self = toml::from_str(text).map_err(|error| match report::explain(&error, text, file) {
            error if error.hint.as_deref() == Some(report::SEE_DOCS) => error.hint(SEE_DOCS),
            error if error.message.contains("expected a sequence") => {
                error.hint("write `[[case]]` and `[[case.http]]` with two brackets, and put a list in brackets")
            }
            error => error,
        })?;
        if this.written.is_empty() {
            return Err(Error::config(format!("{file} has no `[[case]]`")).hint(SEE_DOCS));
        }
        let (mut line, mut counted) = (1, 0);
        for case in this.written.drain(..) {
            line += report::line_of(&text[counted..], case.span().start - counted) - 1;
            counted = case.span().start;
            let case = Case { line, ..case.into_inner() };
            case.check().map_err(|cause| Error::config(format!("{file}:{line}: {cause}")).hint(SEE_DOCS))?;
            this.cases.push(case);
        }
        Ok(this)
    }
}

impl Case {
    pub fn name(&self) -> &str {
        self.name.as_deref().filter(|name| !name.is_empty()).unwrap_or(&self.tool)
    }

    pub fn arguments(&self) -> Value {
        self.arguments.as_ref().map_or_else(|| serde_json::json!({}), |json| json.0.clone())
    }

    fn check(&self) -> Result<(), &'static str> {
        if self.http.iter().any(|mock| mock.body.is_some() && mock.json.is_some()) {
            return Err("a response has `body` or `json`, not both");
        }
        self.expect.check()
    }
}
