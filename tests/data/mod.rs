//! Database connections: real SQLite, a real PostgreSQL, and a mock of Databricks.

mod agent;
mod config;
mod databricks;
mod named;
#[cfg(feature = "counterparts")]
mod postgres;
mod sqlite;
mod writes;

use std::sync::Arc;

use serde_json::{Value, json};
use toolcell::{Call, Compiler, Gate, Home, Outcome, Toolbox};
use toolcell_core::Identity;

use crate::support::{Project, Reply};

const SHOP: &str = "
    CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customers (id), total REAL);
    INSERT INTO customers VALUES (1, 'Ada'), (2, 'Bo');
    INSERT INTO orders VALUES (1, 1, 9.5), (2, 1, 20), (3, 2, 5);";

/// The connection `db` with `connection` as its keys, and the section `sql` followed by `rest`.
fn project(connection: &str, rest: &str) -> Project {
    Project::new(&format!("[connections.db]\n{connection}\n[tools.sql]\nsource = 'builtin:sql'\n{rest}\n"))
}

/// A project whose `db` is a SQLite file of customers and orders.
fn shop(connection: &str, rest: &str) -> Project {
    let project = project(&format!("sqlite = 'data/shop.db'\n{connection}"), rest);
    open(&project).execute_batch(SHOP).unwrap();
    project
}

fn open(project: &Project) -> rusqlite::Connection {
    rusqlite::Connection::open(project.root.join("data/shop.db")).unwrap()
}

fn customers(project: &Project) -> i64 {
    open(project).query_row("SELECT count(*) FROM customers", [], |row| row.get(0)).unwrap()
}

fn query(project: &Project, sql: &str) -> Reply {
    project.call("sql_query", json!({ "sql": sql }), &[])
}

fn execute(project: &Project, sql: &str, flags: &[&str]) -> Reply {
    project.call("sql_execute", json!({ "sql": sql }), flags)
}

#[track_caller]
fn rows(reply: &Reply) -> Value {
    reply.ok()["structured"]["rows"].clone()
}

fn tool_names(project: &Project) -> Vec<String> {
    let listed = project.run(&["tools"]).ok()["tools"].clone();
    listed.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}

/// The project's gate in this process, where calls share pooled connections and can have an identity.
struct Library {
    gate: Gate,
    runtime: tokio::runtime::Runtime,
}

impl Library {
    fn open(project: &Project) -> Self {
        let (runtime, home) = (tokio::runtime::Runtime::new().unwrap(), Home::at(project.home.clone()).unwrap());
        let loaded = toolcell::Project::load(&project.root.join("toolcell.toml")).unwrap();
        let gate = runtime.block_on(Gate::open(loaded, home.clone(), home.store().unwrap(), Compiler::InProcess));
        Self { gate: gate.unwrap(), runtime }
    }

    /// Calls as `user`, whose token is `token-of-USER`, or with no identity if that is empty. Questions get a yes.
    fn call(&self, user: &str, tool: &str, arguments: Value) -> Outcome {
        let identity = Identity { user: user.into(), token: Some(format!("token-of-{user}")), ..Identity::default() };
        let identity = (!user.is_empty()).then(|| Arc::new(identity));
        self.runtime.block_on(self.gate.call(Call { identity, yes: true, ..Call::new(tool, arguments) }))
    }

    /// The rows, or the error with its code.
    fn sql(&self, user: &str, tool: &str, sql: &str) -> Result<Value, String> {
        let result = self.call(user, tool, json!({ "sql": sql })).result;
        result.map(|output| output.structured.unwrap()["rows"].clone()).map_err(|error| error.to_string())
    }
}
