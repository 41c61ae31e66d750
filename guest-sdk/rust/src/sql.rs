//! Statements on the databases that the host holds. The tool never sees their credentials.
//!
//! ```no_run
//! # fn main() -> toolcell_sdk::Result<()> {
//! use toolcell_sdk::{serde_json::json, sql};
//!
//! let found = sql::statement("SELECT name FROM customers WHERE id = :id").on("shop").params(json!({"id": 7})).query()?;
//! let names: Vec<(String,)> = found.parse()?;
//! # Ok(()) }
//! ```
//!
//! Declare the connections with `component! { sql: ["shop"] }`, or `["*"]` for any that is granted.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Result;
use crate::service::{self, Service};

/// Starts one statement.
pub fn statement(sql: &str) -> Statement<'_> {
    Statement { sql, connection: None, params: None }
}

/// A statement being put together.
#[derive(Clone, Debug, Serialize)]
#[must_use = "a statement does nothing until it is run"]
pub struct Statement<'a> {
    sql: &'a str,
    connection: Option<&'a str>,
    params: Option<Value>,
}

impl<'a> Statement<'a> {
    /// Names the connection. It may be left out where only one is granted.
    pub fn on(self, connection: impl Into<Option<&'a str>>) -> Self {
        Self { connection: connection.into(), ..self }
    }

    /// Binds an object to `:name`, or a list to SQLite's `?` and PostgreSQL's `$1`. Bytes are `{"base64": "…"}`.
    pub fn params(self, params: impl Into<Option<Value>>) -> Self {
        Self { params: params.into(), ..self }
    }

    /// Runs it so that the database refuses any change.
    pub fn query(&self) -> Result<Rows> {
        service::request(Service::Sql, "query", self)
    }

    /// Runs it as a write: confirmed, in a transaction of its own, and at most once under the call's key.
    pub fn execute(&self) -> Result<Rows> {
        service::request(Service::Sql, "execute", self)
    }

    /// As [`query`](Self::query), with the result as the host wrote it in JSON.
    pub fn query_json(&self) -> Result<String> {
        service::send(Service::Sql, "query", &serde_json::to_string(self)?)
    }

    /// As [`execute`](Self::execute), with the result as the host wrote it in JSON.
    pub fn execute_json(&self) -> Result<String> {
        service::send(Service::Sql, "execute", &serde_json::to_string(self)?)
    }
}

/// The result of a statement.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rows {
    /// Two may have one name.
    pub columns: Vec<Column>,
    /// Integers from 2⁵³, decimals and times are strings, and bytes are `{"base64": "…"}`.
    pub rows: Vec<Vec<Value>>,
    /// There were more rows than the connection's caps allow.
    pub truncated: bool,
    /// The rows that a write changed, where the database says.
    pub changed: Option<u64>,
}

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// Its type as the database spells it. SQLite has none for an expression.
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

impl Rows {
    /// Each row as a tuple, or as a struct whose fields are in the order of the columns.
    pub fn parse<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        self.rows.into_iter().map(|row| Ok(serde_json::from_value(row.into())?)).collect()
    }
}

/// A page of a connection's tables: `tables`, each with `name` and `columns`, then `total` and `next_offset`.
/// With a `search`, those that match it, the best first.
pub fn schema(connection: Option<&str>, search: &str, offset: usize) -> Result<Value> {
    service::request(Service::Sql, "schema", &json!({"connection": connection, "search": search, "offset": offset}))
}
