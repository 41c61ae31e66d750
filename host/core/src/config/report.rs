//! Turns a TOML error into one that points at the line and names the fix.

use crate::Error;
use crate::text::{clip, nearest};

/// The hint when nothing more particular is known.
pub const SEE_DOCS: &str = "correct that line; docs/config.md describes every key";

/// The number, from 1, of the line that holds the byte at `offset`.
pub fn line_of(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// `text` is what failed to parse, and `file` is what messages call it.
pub fn explain(error: &toml::de::Error, text: &str, file: &str) -> Error {
    let cause = error.message().trim().replace("unknown field", "unknown key").replace("missing field", "missing key");
    let line = line_of(text, error.span().map_or(0, |span| span.start));
    let source = text.lines().nth(line - 1).unwrap_or_default();
    let (cause, hint) = match cause.split_once(", expected ").filter(|_| cause.starts_with("unknown ")) {
        Some((unknown, expected)) => {
            let word = unknown.split('`').nth(1).unwrap_or_default();
            let guess = nearest(word, expected.split('`').skip(1).step_by(2));
            (unknown, guess.map_or_else(|| format!("expected {expected}"), |guess| format!("did you mean `{guess}`?")))
        }
        None => (cause.as_str(), advice(&cause, source).into()),
    };
    Error::config(format!("{file}:{line}: {}", clip(cause, 500))).hint(hint)
}

/// The line itself is not quoted: a stranger's `toolcell.toml` may be a link to a private file.
fn advice(cause: &str, source: &str) -> &'static str {
    if source.contains(['“', '”', '‘', '’']) {
        "replace the curly quotes with straight ones (\")"
    } else if source.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
        "the line has a no-break or zero-width space in it; type it again"
    } else if source.contains('\\') && (cause.contains("escape") || cause.contains("unicode")) {
        "write paths with `/`, or put them in single quotes"
    } else if cause.contains("carriage return") {
        "save the file with LF or CRLF line endings"
    } else if cause.contains("expected a sequence") {
        "put the value in brackets, as in `read = [\"data\"]`"
    } else {
        SEE_DOCS
    }
}
