//! The store's values on PostgreSQL's wire.

use std::borrow::Cow;

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::Value;

type Failure = Box<dyn std::error::Error + Sync + Send>;

/// PostgreSQL's text cannot hold a NUL, so it is written as this noncharacter and a `0`.
const ESCAPE: char = '\u{ffff}';

pub fn type_of(value: &Value) -> Type {
    match value {
        Value::Null => Type::BOOL,
        Value::Int(_) => Type::INT8,
        Value::Text(_) => Type::TEXT,
        Value::Blob(_) => Type::BYTEA,
    }
}

fn escape(text: &str) -> Cow<'_, str> {
    if text.contains('\0') || text.contains(ESCAPE) {
        text.replace(ESCAPE, "\u{ffff}1").replace('\0', "\u{ffff}0").into()
    } else {
        text.into()
    }
}

fn unescape(text: &str) -> String {
    if text.contains(ESCAPE) { text.replace("\u{ffff}0", "\0").replace("\u{ffff}1", "\u{ffff}") } else { text.into() }
}

impl ToSql for Value {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(number) => number.to_sql_checked(wanted, out),
            Self::Text(text) => escape(text).to_sql_checked(wanted, out),
            Self::Blob(bytes) => bytes.to_sql_checked(wanted, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Value {
    fn from_sql(given: &Type, raw: &'a [u8]) -> Result<Self, Failure> {
        Ok(match *given {
            Type::BOOL => Self::Int(bool::from_sql(given, raw)?.into()),
            Type::INT4 => Self::Int(i32::from_sql(given, raw)?.into()),
            Type::INT8 => Self::Int(i64::from_sql(given, raw)?),
            Type::TEXT => Self::Text(unescape(<&str>::from_sql(given, raw)?)),
            Type::BYTEA => Self::Blob(raw.into()),
            Type::VOID => Self::Null,
            _ => return Err(format!("the store reads no `{given}`").into()),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, Failure> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_as_it_was() {
        let mut random = fastrand::Rng::with_seed(10);
        for _ in 0..2000 {
            let text: String = (0..random.usize(..8)).map(|_| ['\0', ESCAPE, '0', '1'][random.usize(..4)]).collect();
            assert!(!escape(&text).contains('\0'));
            assert_eq!(unescape(&escape(&text)), text);
        }
    }
}
