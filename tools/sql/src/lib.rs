//! The bundled `sql` tools.

use std::collections::BTreeMap;

use toolcell_sdk::serde_json::{self, Value};
use toolcell_sdk::{Part, Result, data, sql, tool};

toolcell_sdk::component! { tools: [query, execute, schema], sql: ["*"] }

#[data]
#[serde(untagged)]
enum Params {
    Named(BTreeMap<String, Value>),
    Positional(Vec<Value>),
}

/// Run one read-only SQL statement. Returns the columns, the rows as lists, and whether there were more (`truncated`).
#[tool(effect = "read")]
fn query(
    sql: &str,
    /// Values for the `:name` markers in the statement, as an object.
    params: Option<Params>,
    /// May be left out if there is only one.
    connection: Option<&str>,
) -> Result<Part> {
    sql::statement(sql)
        .on(connection)
        .params(params.map(serde_json::to_value).transpose()?)
        .query_json()
        .map(Part::Json)
}

/// Run one SQL statement that changes data, in a transaction of its own. A person is asked first.
#[tool]
fn execute(
    sql: &str,
    /// Values for the `:name` markers in the statement, as an object.
    params: Option<Params>,
    /// May be left out if there is only one.
    connection: Option<&str>,
) -> Result<Part> {
    sql::statement(sql)
        .on(connection)
        .params(params.map(serde_json::to_value).transpose()?)
        .execute_json()
        .map(Part::Json)
}

/// List tables with their columns. If `next_offset` is set, there are more.
#[tool(effect = "read")]
fn schema(
    /// A table's name, or words to look for in names and comments. Without it, every table.
    search: Option<&str>,
    /// Tables to skip.
    #[default(0)]
    offset: usize,
    /// May be left out if there is only one.
    connection: Option<&str>,
) -> Result<Value> {
    sql::schema(connection, search.unwrap_or_default(), offset)
}
