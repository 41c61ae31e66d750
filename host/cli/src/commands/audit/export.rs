//! The record as JSON Lines or CSV.

use serde::Serialize;
use toolcell_core::text::one_line;
use toolcell_core::{Error, Result};
use toolcell_store::audit::Record;

use crate::output::json_text;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// One JSON object a line
    #[value(alias = "ndjson", alias = "json-lines")]
    Jsonl,
    /// With a header row, and safe to open in a spreadsheet
    Csv,
}

const COLUMNS: [&str; 18] = [
    "seq",
    "time",
    "event",
    "project",
    "call_id",
    "run_id",
    "tool",
    "caller",
    "outcome",
    "micros",
    "replayed",
    "cached",
    "dry_run",
    "component",
    "decisions",
    "denied",
    "effects",
    "arguments",
];

impl Format {
    pub fn header(self) -> Result<String> {
        if self == Self::Csv { csv_rows([COLUMNS.map(Into::into)]) } else { Ok(String::new()) }
    }

    pub fn rows(self, records: &[Record]) -> Result<String> {
        match self {
            Self::Jsonl => records.iter().map(|record| Ok(json_text(record)? + "\n")).collect(),
            Self::Csv => csv_rows(records.iter().map(cells).collect::<Result<Vec<_>>>()?),
        }
    }
}

fn cells(Record { seq, entry, arguments }: &Record) -> Result<[String; COLUMNS.len()]> {
    fn list(items: &[impl Serialize]) -> Result<String> {
        if items.is_empty() { Ok(String::new()) } else { json_text(&items) }
    }
    let time = jiff::Timestamp::from_millisecond(entry.time).map(|time| format!("{time:.3}"));
    Ok([
        seq.to_string(),
        time.unwrap_or_default(),
        entry.event.to_string(),
        entry.project.clone(),
        entry.call_id.clone(),
        entry.run_id.clone().unwrap_or_default(),
        entry.tool.clone(),
        entry.caller.clone(),
        entry.outcome.clone(),
        entry.micros.map(|micros| micros.to_string()).unwrap_or_default(),
        entry.replayed.to_string(),
        entry.cached.to_string(),
        entry.dry_run.to_string(),
        entry.component.map(|digest| digest.to_string()).unwrap_or_default(),
        list(&entry.decisions)?,
        list(&entry.denied)?,
        list(&entry.effects)?,
        arguments.as_ref().map(json_text).transpose()?.unwrap_or_default(),
    ])
}

fn csv_rows(rows: impl IntoIterator<Item = [String; COLUMNS.len()]>) -> Result<String> {
    let (mut writer, failed) =
        (csv::Writer::from_writer(vec![]), |cause: String| Error::storage("encode the record", cause));
    for row in rows {
        writer.write_record(row.map(|cell| inert(&cell))).map_err(|cause| failed(cause.to_string()))?;
    }
    Ok(String::from_utf8_lossy(&writer.into_inner().map_err(|cause| failed(cause.to_string()))?).into())
}

/// Puts `'` before what a spreadsheet would run as a formula. In much of the world a `;` starts a cell too.
fn inert(cell: &str) -> String {
    let is_formula = |piece: &str| {
        piece
            .trim_start_matches(|c: char| c.is_whitespace() || c == '"')
            .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let cell = one_line(cell);
    let pieces = cell.split(';').map(|piece| format!("{}{piece}", if is_formula(piece) { "'" } else { "" }));
    pieces.collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_is_a_formula() {
        for (cell, safe) in
            [("=1+1", "'=1+1"), (" @a", "' @a"), ("a;-2", "a;'-2"), ("\t=a\n", "\\t=a\\n"), ("a=b;c", "a=b;c")]
        {
            assert_eq!(super::inert(cell), safe);
        }
    }
}
