//! Data goes to stdout, and everything else to stderr. Text from outside is made harmless first.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, UNIX_EPOCH};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::json;
use toolcell_core::config::Size;
use toolcell_core::text::{harmless, harmless_json, one_line};
use toolcell_core::{Error, Level, Notice, Observer, Result};
use toolcell_gate::Progress;

use crate::Exit;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Ends a command that succeeded: `fields` and `ok` with `--json`, and otherwise what `text` gives.
    pub fn success(self, fields: impl Serialize, text: impl FnOnce() -> String) -> Result<Exit> {
        #[derive(Serialize)]
        struct Success<T> {
            ok: bool,
            #[serde(flatten)]
            fields: T,
        }
        if self.json { print_json(&Success { ok: true, fields }) } else { print(&text()) }.map(|()| Exit::Success)
    }

    /// Reports a failure, and gives the exit status that goes with it.
    pub fn failure(self, error: &Error) -> Exit {
        if !self.json || print_json(&json!({"ok": false, "error": error})).is_err() {
            note(format_args!("{BOLD}{RED}error{RED:#} ({}): {}", error.code, indented(&error.message)));
            error.trace.iter().for_each(|function| note(format_args!("{DIM}    in {}{DIM:#}", one_line(function))));
            error.hint.iter().for_each(|hint| note(format_args!("{CYAN}hint{CYAN:#}: {}", indented(hint))));
        }
        error.into()
    }
}

/// Harmless, and with its later lines set in, so that none of them can pass for one of ours.
fn indented(text: &str) -> String {
    harmless(text).replace('\n', "\n  ")
}

/// Writes lines of our own to stdout. Styles are dropped where they would not show.
pub fn print(text: &str) -> Result<()> {
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    crate::stdout::write(|| write!(anstream::stdout().lock(), "{text}{end}"))
}

/// Writes a tool's or a model's text to stdout: exact for a pipe or a file, harmless for a terminal.
pub fn print_data(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    let shown = stdout.is_terminal().then(|| harmless(&text.replace("\r\n", "\n")).into_owned());
    crate::stdout::write(|| stdout.write_all(shown.as_deref().unwrap_or(text).as_bytes()).and_then(|()| stdout.flush()))
}

pub fn json_text(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map(|json| harmless_json(&json))
        .map_err(|cause| Error::storage("encode the answer", cause))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_data(&(json_text(value)? + "\n"))
}

/// Writes a line of our own to stderr.
pub fn note(line: impl Display) {
    let _ = writeln!(anstream::stderr().lock(), "{line}");
}

/// Shows a long compile: as one line that counts the seconds on a terminal, and elsewhere once, in the log.
pub fn compiling(Progress { name, bytes, elapsed, is_first, is_last }: Progress) {
    // Short enough not to wrap, since only the last row can be rewritten.
    let what = format!("compiling {:.32} ({})", one_line(name), Size(bytes));
    if io::stderr().is_terminal() {
        let line = if is_last { String::new() } else { format!("{what}, only this once: {} s", elapsed.as_secs()) };
        let _ = write!(io::stderr(), "\r{line:76}\r");
    } else if is_first {
        tracing::info!("{what}; this happens once");
    }
}

/// Columns, of which all but the last are padded. The cells may hold anything.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    /// A longer cell overflows in its own row, and does not widen the others.
    const MAX_WIDTH: usize = 64;
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| one_line(&cell).into_owned())).collect();
    let width = |column: usize| {
        let lengths = rows.iter().map(|row| row[column].chars().count());
        lengths.filter(|length| *length <= MAX_WIDTH).fold(header[column].len(), usize::max)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>().trim_end().to_owned()
    };
    let lines = rows.iter().map(|row| line(row) + "\n");
    format!("{DIM}{}{DIM:#}\n{}", line(&header.map(Into::into)), lines.collect::<String>())
}

/// The store's time, in UTC.
pub fn timestamp(millis: i64) -> String {
    // The last moment that has a four-digit year.
    const LAST: i64 = 253_402_300_799_000;
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(millis.clamp(0, LAST).unsigned_abs()))
        .to_string()
}

/// Shows a running tool's logs and progress on stderr.
pub struct Commentary;

impl Observer for Commentary {
    fn notice(&self, tool: &str, notice: Notice) {
        match notice {
            Notice::Log { level: Level::Debug, message } => tracing::debug!("{tool}: {}", indented(&message)),
            Notice::Log { level, message } => {
                let style = if level == Level::Info { DIM } else { YELLOW };
                note(format_args!("{style}{tool}: {}{style:#}", indented(&message)));
            }
            Notice::Progress { done, total, message } if io::stderr().is_terminal() => {
                let total = total.map_or_else(String::new, |total| format!("/{total}"));
                note(format_args!("{DIM}{tool}: {done}{total} {}{DIM:#}", one_line(&message.unwrap_or_default())));
            }
            Notice::Progress { .. } => {}
        }
    }
}

/// A path as one word of a shell command.
pub fn quoted(path: &std::path::Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_cell_widens_only_its_own_row() {
        let text = table(["A", "B"], [["x".repeat(70_000), "1".into()], ["yy".into(), "2".into()]]);
        assert!(text.ends_with("x  1\nyy  2\n"));
    }
}
