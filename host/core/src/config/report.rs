//! Turns a TOML error into one that points at the line and names the fix.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::Error;
use crate::text::{clip, nearest};

/// The hint when nothing more particular is known.
pub const SEE_DOCS: &str = "correct that line; docs/config.md describes every key";

/// The number, from 1, of the line that holds the byte at `offset`.
pub fn line_of(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// The pieces of a message that are in backticks.
pub fn quoted(message: &str) -> impl Iterator<Item = &str> {
    message.split('`').skip(1).step_by(2)
}

/// Where `word` stands in a table, as a key or a string.
pub fn find(table: &DeTable, word: &str) -> Option<usize> {
    fn within(value: &Spanned<DeValue>, word: &str) -> Option<usize> {
        match value.get_ref() {
            DeValue::String(text) => (text == word).then(|| value.span().start),
            DeValue::Array(items) => items.iter().find_map(|item| within(item, word)),
            DeValue::Table(table) => find(table, word),
            _ => None,
        }
    }
    let key = table.get_key_value(word).map(|(key, _)| key.span().start);
    key.or_else(|| table.values().find_map(|value| within(value, word)))
}

/// The table of a key that people put in another, as happens to a line added at the end of the file.
fn home_of(key: &str) -> Option<&'static str> {
    match key {
        "allow" | "deny" | "confirm" => Some("[policy]"),
        "source" | "read" | "write" | "hide" | "http" | "secrets" | "timeout" | "memory" | "disk" => {
            Some("[tools.NAME]")
        }
        "model" | "instructions" | "fallback" | "budget" => Some("[agent]"),
        _ => None,
    }
}

/// `text` is what failed to parse, and `file` is what messages call it.
pub fn explain(error: &toml::de::Error, text: &str, file: &str) -> Error {
    let cause = error.message().trim().replace("unknown field", "unknown key").replace("missing field", "missing key");
    let line = line_of(text, error.span().map_or(0, |span| span.start));
    let source = text.lines().nth(line - 1).unwrap_or_default();
    let (cause, hint) = match cause.split_once(", expected ").filter(|_| cause.starts_with("unknown ")) {
        Some((unknown, expected)) => {
            let word = unknown.split('`').nth(1).unwrap_or_default();
            // A command's manifest is explained here too, and has none of those tables.
            let is_config = cause.starts_with("unknown key") && file.ends_with(super::Config::FILE_NAME);
            let hint = match (home_of(word).filter(|_| is_config), nearest(word, quoted(expected))) {
                _ if is_config && ["command", "args"].contains(&word) && expected.contains("`source`") => {
                    super::remote::NO_COMMANDS.into()
                }
                (Some(table), guess) if guess.is_none_or(|guess| !guess.starts_with(word)) => {
                    format!("`{word}` belongs under `{table}`")
                }
                (_, Some(guess)) => format!("did you mean `{guess}`?"),
                _ => format!("expected {expected}"),
            };
            (unknown, hint)
        }
        None => (cause.as_str(), advice(&cause, source).into()),
    };
    Error::config(format!("{file}:{line}: {}", clip(cause, 500))).hint(hint)
}

/// The line itself is not quoted: a stranger's `toolcell.toml` may be a link to a private file.
fn advice(cause: &str, source: &str) -> &'static str {
    if let Some(fix) = crate::file::slip(source) {
        fix
    } else if source.contains('\\') && (cause.contains("escape") || cause.contains("unicode")) {
        "write paths with `/`, or put them in single quotes"
    } else if cause.contains("carriage return") {
        "save the file with LF or CRLF line endings"
    } else if source.trim_start().starts_with("[[tools.") {
        "a section has single brackets, as in `[tools.fs]`"
    } else if cause.ends_with("expected a string") {
        "put the value in quotes"
    } else if cause.contains("expected a sequence") {
        "put the value in brackets, as in `read = [\"data\"]`"
    } else {
        SEE_DOCS
    }
}
