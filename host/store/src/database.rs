//! The little that the store needs from a database.

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use toolcell_core::{Code, Digest, Error, Result};

/// What the store needs of a database: atomic batches, and locks that a dead owner drops.
#[async_trait]
pub trait Database: Send + Sync {
    /// Runs the statements as one transaction and returns the rows of them all. `None` means that a
    /// guard changed no row, and nothing was applied.
    async fn run(&self, batch: Vec<Statement>, durability: Durability) -> Result<Option<Vec<Row>>>;

    /// Takes a named lock, unless somebody holds it.
    async fn try_lock(&self, name: &str) -> Result<Option<Lock>>;

    /// Whether somebody holds a named lock.
    async fn is_locked(&self, name: &str) -> Result<bool>;

    /// Where it is, if it is one that several machines share.
    fn server(&self) -> Option<&crate::postgres::Settings> {
        None
    }
}

/// What a finished write survives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// `kill -9`.
    Process,
    /// A power cut. It costs an fsync, so only effects ask for it.
    Machine,
}

/// Held until it is dropped or its process dies. On a shared store, a process that stalls loses it too.
pub struct Lock(pub(crate) Box<dyn Held>);

pub(crate) trait Held: Send + Sync {
    /// `None` for a lock that a live process cannot lose.
    fn fence(&self) -> Option<Fence> {
        None
    }
}

/// Two ways to fail once a lock is lost.
pub(crate) struct Fence {
    /// In the database, as part of a transaction.
    pub statement: Statement,
    /// By this machine's clock.
    pub check: toolcell_core::Tenure,
}

/// SQL with `$1`-style parameters.
#[derive(Clone, Debug)]
pub struct Statement {
    /// With `$1`, `$2` and so on for its parameters.
    pub sql: &'static str,
    /// In the order of their numbers.
    pub params: Vec<Value>,
    /// If it changes no row, its batch is void.
    pub is_guard: bool,
}

impl Statement {
    /// Makes the whole batch depend on this statement changing a row.
    #[must_use]
    pub fn guard(self) -> Self {
        Self { is_guard: true, ..self }
    }
}

/// `sql!("SELECT a FROM t WHERE b = $1", b)`. Only a literal is accepted, so input never becomes SQL.
macro_rules! sql {
    ($sql:literal $(, $param:expr)* $(,)?) => {
        $crate::Statement { sql: $sql, params: vec![$($crate::Value::from($param)),*], is_guard: false }
    };
}
pub(crate) use sql;

/// A parameter, or a column of a row.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// SQL's `NULL`.
    Null,
    /// An integer.
    Int(i64),
    /// UTF-8 text.
    Text(String),
    /// Bytes.
    Blob(Vec<u8>),
}

macro_rules! value_from {
    ($($type:ty => $make:expr,)*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                $make(value)
            }
        }
    )*};
}

value_from! {
    i64 => Self::Int,
    u32 => |number: u32| Self::Int(number.into()),
    String => Self::Text,
    &str => |text: &str| Self::Text(text.into()),
    &String => |text: &String| Self::Text(text.clone()),
    Vec<u8> => Self::Blob,
    Digest => |digest: Digest| Self::Blob(digest.0.into()),
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A row of a result. Reading a column as the wrong type is an error.
#[derive(Clone, Debug)]
pub struct Row(pub Vec<Value>);

impl Row {
    /// A column as an integer.
    pub fn int(&self, column: usize) -> Result<i64> {
        match self.0.get(column) {
            Some(Value::Int(number)) => Ok(*number),
            _ => Err(damaged("a number is missing")),
        }
    }

    /// A column as text.
    pub fn text(&self, column: usize) -> Result<&str> {
        match self.0.get(column) {
            Some(Value::Text(text)) => Ok(text),
            _ => Err(damaged("a text is missing")),
        }
    }

    /// A column as bytes.
    pub fn blob(&self, column: usize) -> Result<&[u8]> {
        match self.0.get(column) {
            Some(Value::Blob(bytes)) => Ok(bytes),
            _ => Err(damaged("some bytes are missing")),
        }
    }

    /// A column of 32 bytes.
    pub fn digest(&self, column: usize) -> Result<Digest> {
        self.blob(column)?.try_into().map(Digest).map_err(damaged)
    }

    /// A column of JSON text.
    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        serde_json::from_str(self.text(column)?).map_err(damaged)
    }

    /// Reads a column that may be null, as in `row.maybe(2, Row::text)`.
    pub fn maybe<'a, T>(&'a self, column: usize, read: fn(&'a Self, usize) -> Result<T>) -> Result<Option<T>> {
        if self.0.get(column) == Some(&Value::Null) { Ok(None) } else { read(self, column).map(Some) }
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::Storage, format!("a row of the store is damaged: {cause}"))
        .hint("restore the state folder from a backup, or move it away to start afresh")
}
