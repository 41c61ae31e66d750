//! Compares what a call did with what its case expects.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_core::text::clip;
use toolcell_core::{Code, Outcome, Output, Part, Result};

use super::mock::Sent;
use super::values::{Contents, FilePath, Headers, Json, RequestLine, Texts};
use super::{Case, Server};

/// The bytes of a value that a report shows.
const MAX_SHOWN: usize = 2000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    text: Option<String>,
    /// Parts of the text, or of the error's message.
    contains: Texts,
    json: Option<Json>,
    error: Option<Code>,
    kind: Option<String>,
    files: BTreeMap<FilePath, Contents>,
    requests: Option<Vec<Request>>,
    denied: Option<Texts>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    request: RequestLine,
    #[serde(default)]
    headers: Headers,
    body: Option<String>,
    json: Option<Json>,
}

/// One way in which a call differs from its case.
#[derive(Debug, Serialize)]
pub struct Problem {
    pub what: String,
    pub expected: String,
    pub actual: String,
}

#[derive(Default)]
struct Problems(Vec<Problem>);

impl Expect {
    pub fn check(&self) -> Result<(), &'static str> {
        match self.error {
            Some(_) if self.text.is_some() || self.json.is_some() => {
                Err("a call that fails has no `text` or `json`; `contains` looks in its message")
            }
            None if self.kind.is_some() => Err("`kind` goes with `error = \"tool_error\"`"),
            _ => Ok(()),
        }
    }
}

impl Case {
    /// Empty if the case passes. `folder` holds the cases, and the call ran in `root`.
    pub fn problems(&self, outcome: &Outcome, server: &Server, folder: &Path, root: &Path) -> Result<Vec<Problem>> {
        let (expect, sent, mut problems) = (&self.expect, server.sent.lock(), Problems::default());
        for Sent { line, .. } in sent.iter().filter(|sent| !sent.answered) {
            problems.add("a request", "one that a `[[case.http]]` answers", &line.to_string());
        }
        problems.of_result(expect, &outcome.result);
        for (FilePath(path), contents) in &expect.files {
            let (what, expected, found) = (format!("the file `{path}`"), contents.bytes(folder)?, root.join(path));
            let actual = if found.is_dir() && path.ends_with('/') { Some(vec![]) } else { fs::read(&found).ok() };
            match actual.is_none() && found.exists() {
                true => problems.add(what, &expected.map_or("none".into(), |bytes| quoted(&bytes)), "a folder"),
                false => problems.compare(what, expected.as_deref(), actual.as_deref()),
            }
        }
        if let Some(expected) = &expect.requests {
            problems.of_requests(expected, &sent);
        }
        let denied: Vec<_> = outcome.denied.iter().map(|it| format!("{} {}", it.access, it.target)).collect();
        if let Some(Texts(expected)) = expect.denied.as_ref().filter(|expected| expected.0 != denied) {
            problems.add("what was denied", &format!("{expected:?}"), &format!("{denied:?}"));
        }
        Ok(problems.0)
    }
}

impl Problems {
    fn add(&mut self, what: impl Into<String>, expected: &str, actual: &str) {
        let [expected, actual] = [expected, actual].map(|text| clip(text, MAX_SHOWN).into_owned());
        self.0.push(Problem { what: what.into(), expected, actual });
    }

    /// A long value is shown from just before the first difference.
    fn compare(&mut self, what: impl Into<String>, expected: Option<&[u8]>, actual: Option<&[u8]>) {
        if expected == actual {
            return;
        }
        let pairs = expected.unwrap_or_default().iter().zip(actual.unwrap_or_default());
        let same = pairs.take_while(|(a, b)| a == b).count();
        let (start, mark) = if same > MAX_SHOWN / 2 { (same - 100, "…") } else { (0, "") };
        let show = |bytes: Option<&[u8]>| bytes.map_or("none".into(), |it| format!("{mark}{}", quoted(&it[start..])));
        self.add(what, &show(expected), &show(actual));
    }

    fn compare_json(&mut self, what: impl Into<String>, Json(expected): &Json, text: &[u8]) {
        match serde_json::from_slice(text) {
            Ok(actual) if is_same(expected, &actual) => {}
            Ok(actual) => self.add(what, &expected.to_string(), &actual.to_string()),
            Err(_) => self.add(what, &expected.to_string(), &format!("{}, which is not JSON", quoted(text))),
        }
    }

    fn of_result(&mut self, expect: &Expect, result: &Result<Output>) {
        let text = result.as_ref().map_or_else(|error| error.message.clone(), text_of);
        if expect.error != result.as_ref().err().map(|error| error.code) {
            let expected = expect.error.map_or("success".into(), |code| code.to_string());
            let success = |_| format!("success: {}", quoted(text.as_bytes()));
            return self.add("the outcome", &expected, &result.as_ref().map_or_else(ToString::to_string, success));
        }
        if let Some(expected) = &expect.text {
            self.compare("the text", Some(expected.as_bytes()), Some(text.as_bytes()));
        }
        for part in expect.contains.0.iter().filter(|part| !text.contains(*part)) {
            self.add("the text", &format!("{} in it", quoted(part.as_bytes())), &quoted(text.as_bytes()));
        }
        match (result, &expect.json, &expect.kind) {
            (Ok(output), Some(json), _) if !output.structured.as_ref().is_some_and(|it| is_same(&json.0, it)) => {
                self.compare_json("the JSON", json, text.as_bytes());
            }
            (Err(error), _, Some(kind)) => {
                self.compare("the kind", Some(kind.as_bytes()), error.kind.as_deref().map(str::as_bytes));
            }
            _ => {}
        }
    }

    fn of_requests(&mut self, expected: &[Request], sent: &[Sent]) {
        if expected.len() != sent.len() || expected.iter().zip(sent).any(|(own, it)| !own.request.matches(&it.line)) {
            let expected: Vec<_> = expected.iter().map(|own| own.request.to_string()).collect();
            let sent: Vec<_> = sent.iter().map(|sent| sent.line.to_string()).collect();
            return self.add("the requests", &format!("{expected:?}"), &format!("{sent:?}"));
        }
        for (own, Sent { line, request, .. }) in expected.iter().zip(sent) {
            for (name, value) in &own.headers.0 {
                let actual = request.headers().get(name).map(|value| value.as_bytes());
                self.compare(format!("the header `{name}` of {line}"), Some(value.as_bytes()), actual);
            }
            if let Some(body) = &own.body {
                self.compare(format!("the body of {line}"), Some(body.as_bytes()), Some(request.body()));
            }
            if let Some(json) = &own.json {
                self.compare_json(format!("the body of {line}"), json, request.body());
            }
        }
    }
}

fn text_of(output: &Output) -> String {
    let texts = output.content.iter().filter_map(|part| match part {
        Part::Text { text } => Some(text.as_str()),
        Part::Resource { resource } => resource.text.as_deref(),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

/// In quotes, so that white space shows.
fn quoted(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| format!("\"{}\"", bytes.escape_ascii()), |text| format!("{text:?}"))
}

/// Languages differ in whether they write `3` or `3.0`.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b,
    }
}
