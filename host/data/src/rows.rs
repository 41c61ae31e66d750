//! A result, and how values of every database are written as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use toolcell_core::{Code, Error, Result};

use crate::Bounds;

/// Rows are lists, since two columns may have one name.
#[derive(Debug, Default, Serialize)]
pub struct Rows {
    pub columns: Vec<Column>,
    /// Each is a JSON array, already written so that no number is rounded.
    pub rows: Vec<Box<RawValue>>,
    pub row_count: usize,
    /// There were more rows than the caps allow.
    pub truncated: bool,
    /// The rows that a write changed, where the database says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<u64>,
    #[serde(skip)]
    bytes: usize,
}

#[derive(Debug, Serialize)]
pub struct Column {
    pub name: String,
    /// As the database spells it. SQLite has none for an expression.
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

impl Rows {
    pub(crate) fn new(columns: Vec<Column>) -> Self {
        Self { columns, ..Self::default() }
    }

    /// Adds a row of values in JSON, unless it or an earlier one passed a cap. Says whether it did.
    pub(crate) fn push(&mut self, cells: impl IntoIterator<Item = String>, bounds: &Bounds) -> bool {
        let mut row = String::from("[");
        self.truncated |= self.row_count >= bounds.rows;
        for cell in cells.into_iter().take(if self.truncated { 0 } else { usize::MAX }) {
            row.extend([if row.len() > 1 { "," } else { "" }, &cell]);
            if self.bytes + row.len() >= bounds.bytes {
                self.truncated = true;
                break;
            }
        }
        if !self.truncated {
            (self.bytes, self.row_count) = (self.bytes + row.len() + 2, self.row_count + 1);
            self.rows.extend(RawValue::from_string(row + "]"));
        }
        !self.truncated
    }

    /// The rows of one of the host's own statements, which are of no use in part.
    pub(crate) fn whole<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        if self.truncated {
            let error = Error::new(Code::Limit, "the database's catalogue is too large to read");
            return Err(error.hint("narrow the connection with `schema`, or write out its `tables`"));
        }
        let rows = self.rows.iter().map(|row| serde_json::from_str(row.get())).collect::<Result<_, _>>();
        rows.map_err(|cause| crate::rejected(&format!("the database's catalogue has an unknown shape: {cause}")))
    }
}

pub fn null() -> String {
    "null".into()
}

pub fn text(text: &str) -> String {
    Value::from(text).to_string()
}

/// Past 2⁵³ it is a string, since most readers of JSON would round it.
pub fn integer(number: i64) -> String {
    if number.unsigned_abs() < 1 << 53 { number.to_string() } else { format!("\"{number}\"") }
}

/// JSON has no number for these, so they are `"NaN"`, `"Infinity"` and `"-Infinity"`.
pub fn float(number: f64) -> String {
    match number {
        f64::INFINITY => text("Infinity"),
        f64::NEG_INFINITY => text("-Infinity"),
        _ if number.is_nan() => text("NaN"),
        _ => Value::from(number).to_string(),
    }
}

pub fn blob(bytes: &[u8]) -> String {
    format!("{{\"base64\":\"{}\"}}", BASE64_STANDARD.encode(bytes))
}

/// A document as it stands, or as a string if a reader of the whole result would refuse it.
pub fn json(document: &str) -> String {
    const MAX_DEPTH: usize = 64;
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    let is_fit = serde_json::from_str(document).is_ok_and(|value| depth(&value) <= MAX_DEPTH);
    if is_fit { document.into() } else { text(document) }
}
