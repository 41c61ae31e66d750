//! From a file, as people save it, to its cases.

use std::collections::HashMap;

use serde_json::Value;
use serde_json::value::RawValue;
use toolcell_core::config::Size;
use toolcell_core::file::{decode, slip};
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Error, Result};

use crate::Case;

/// The largest file of cases. Recordings make rows long.
pub const MAX_FILE: Size = Size(256 << 20);
/// The most cases in one file.
pub const MAX_CASES: usize = 100_000;
const MAX_REPORTED: usize = 10;

/// Reads JSON Lines, or one JSON array. It fails if any row is bad, and names those by line in `file`.
pub fn parse(bytes: &[u8], file: &str) -> Result<Vec<Case>> {
    let text = decode(bytes).map_err(|cause| Error::config(format!("{file}: {cause}")).hint("save it as UTF-8"))?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut cases, mut problems, mut seen) = (vec![], vec![], HashMap::<String, (usize, u32)>::new());
    for (line, row) in rows(&text) {
        if cases.len() == MAX_CASES {
            return Err(Error::config(format!("{file} has more than {MAX_CASES} cases")).hint("split it"));
        }
        let case = json(row).and_then(|row| Case::read(line, row)).and_then(|mut case| {
            let (first, count) = seen.entry(case.id.clone()).or_insert((line, 0));
            *count += 1;
            match *count {
                1 => {}
                _ if case.is_named => return Err(format!("line {first} has the id `{}` too", clip(&case.id, 100))),
                count => case.id = format!("{}-{count}", case.id),
            }
            Ok(case)
        });
        match case {
            Ok(case) => cases.push(case),
            Err(_) if problems.len() == MAX_REPORTED => break,
            Err(problem) => problems.push(format!("{file}:{line}: {}", one_line(&problem))),
        }
    }
    let example = r#"write one case on each line, such as {"input": "What is 2 + 2?", "pattern": "\\b4\\b"}"#;
    match (problems.is_empty(), cases.is_empty()) {
        (false, _) => Err(Error::config(problems.join("\n")).hint(format!("{example}; docs/evals.md lists every key"))),
        (true, true) => Err(Error::config(format!("{file} has no cases")).hint(example)),
        (true, false) => Ok(cases),
    }
}

/// Each row's text, with the line that it starts on.
fn rows(text: &str) -> Box<dyn Iterator<Item = (usize, &str)> + '_> {
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
        let (mut line, mut counted) = (1, 0);
        return Box::new(items.into_iter().map(move |item| {
            let start = item.get().as_ptr().addr() - text.as_ptr().addr();
            line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count();
            (line, item.get())
        }));
    }
    // Joining files leaves their marks at the start of lines.
    let lines = (1..).zip(text.lines().map(|line| line.trim_start_matches('\u{feff}').trim()));
    Box::new(lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#') && !line.starts_with("//")))
}

fn json(row: &str) -> Result<Value, String> {
    serde_json::from_str(row).map_err(|cause| {
        let said = cause.to_string();
        let said = said.rsplit_once(" at line ").map_or(&*said, |(said, _)| said);
        let fix = slip(row).map_or_else(String::new, |fix| format!("; {fix}"));
        format!("the row is not JSON: {said}, at column {}{fix}", cause.column())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(text: &str) -> Vec<(usize, String)> {
        parse(text.as_bytes(), "f").unwrap().into_iter().map(|case| (case.line, case.input)).collect()
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = "\"a\"\n\n{\"input\": \"b\"}\n";
        for text in [
            clean.into(),
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            clean.replace('\n', "\r"),
            " \"a\"\t\n# note\n\u{feff}{\"Input\": \"b\", \"expected\": null}".into(),
            "[\"a\",\n\n {\n\"input\": \"b\"}]".into(),
        ] {
            assert_eq!(ids(&text), [(1, "a".into()), (3, "b".into())], "{text:?}");
        }
    }

    #[test]
    fn every_shape_of_input_is_read() {
        for row in [
            r#"{"request": "q"}"#,
            r#"{"prompt": "q"}"#,
            r#"{"query": "q"}"#,
            r#"{"inputs": {"question": "q"}, "expectations": {"expected_response": "a"}}"#,
            r#"{"inputs": "q"}"#,
            r#"{"request": {"messages": [{"role": "user", "content": "q"}]}}"#,
            r#"{"input": [{"role": "User", "content": [{"type": "input_text", "text": "q"}]}]}"#,
            r#"{"messages": [{"role": "user", "content": "p"}, {"role": "assistant", "content": "a"}, {"role": "user", "content": "q"}]}"#,
            r#"{"input": "q", "expected": 4, "category": "sums", "context": "none"}"#,
        ] {
            assert_eq!(ids(row), [(1, "q".into())], "{row}");
        }
    }

    #[test]
    fn each_bad_row_is_named_by_its_line() {
        let bad = [
            (r#"{"input": "q",}"#, "not JSON"),
            (r#"{"expected": "a"}"#, "no input"),
            (r#"{"input": " "}"#, "empty"),
            (r#"{"input": "q", "prompt": "r"}"#, "two inputs"),
            (r#"{"input": "q", "pattern": "x", "expcted": "a"}"#, "did you mean `expected`"),
            (r#"{"input": "q", "gold": "a"}"#, "`gold`"),
            (r#"{"input": "q", "pattern": "("}"#, "not a pattern"),
            (r#"{"input": "q", "tools": [1]}"#, "`tools`"),
            (r#"{"messages": [{"role": "assistant", "content": "a"}]}"#, "user's"),
            (r#"{"input": "q", "id": "one"}"#, "line 1 has the id"),
        ];
        let text = format!("{{\"id\": \"one\", \"input\": \"q\"}}\r\n\r\n{}", bad.map(|(row, _)| row).join("\r\n"));
        let error = parse(text.as_bytes(), "f").err().unwrap();
        assert_eq!(error.message.lines().count(), bad.len(), "{error}");
        for ((line, said), (_, cause)) in (3..).zip(error.message.lines()).zip(bad) {
            assert!(said.starts_with(&format!("f:{line}: ")) && said.contains(cause), "{said}");
        }
        for bytes in [&b"\xff\xfe\"\0"[..], b"\"\0a\0\"\0", b" \n"] {
            assert!(parse(bytes, "f").is_err());
        }
    }
}
