//! A project's store: its SQLite file, or else a schema of its own on the PostgreSQL server that [`SERVER`] names.

use rusqlite::types::ValueRef;

use super::Project;
use super::postgres::service;

/// The variable that has the tests use a PostgreSQL server.
pub const SERVER: &str = "TOOLCELL_TEST_POSTGRES";

/// The words of SQLite that tests use, as PostgreSQL has them.
const DIALECT: [(&str, &str); 3] =
    [(" ->> ", "::json ->> "), ("zeroblob(32)", "sha256('')"), ("randomblob(32)", "sha256(random()::text::bytea)")];

pub struct Schema {
    server: String,
    name: String,
}

impl Schema {
    /// `None` unless the tests run on PostgreSQL.
    pub fn new() -> Option<Self> {
        Some(Self { server: std::env::var(SERVER).ok()?, name: format!("test_{}", toolcell_store::new_id()) })
    }

    pub fn url(&self) -> String {
        format!("{}?schema={}", self.server, self.name)
    }

    #[track_caller]
    fn run(&self, program: &str, args: &[&str]) -> String {
        let options = format!("-c search_path={} -c bytea_output=escape", self.name);
        let output = service(program).args(["-d", &self.server]).args(args).env("PGOPTIONS", options).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }
}

impl Project {
    /// Runs SQL on the store behind toolcell's back. Of a query, it gives the first column, a row to a line.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        if let Some(schema) = &self.schema {
            if sql.contains("FROM audit") || sql.contains("UPDATE audit") {
                // Puts the records that are still in the inbox on the chain.
                self.run(&["audit", "head"]).ok();
            }
            let sql = DIALECT.iter().fold(sql.to_owned(), |sql, (theirs, ours)| sql.replace(theirs, ours));
            return schema.run("psql", &["-XqAtc", &sql]);
        }
        let database = self.database();
        if !sql.starts_with("SELECT") {
            return database.execute_batch(sql).map(|()| String::new()).unwrap();
        }
        let mut query = database.prepare(sql).unwrap();
        let rows = query.query_map([], |row| match row.get_ref(0)? {
            ValueRef::Integer(number) => Ok(number.to_string()),
            _ => row.get::<_, String>(0),
        });
        rows.unwrap().map(Result::unwrap).collect::<Vec<_>>().join("\n")
    }

    /// The rows of a table, with any condition after its name.
    #[track_caller]
    pub fn count(&self, from: &str) -> usize {
        self.sql(&format!("SELECT COUNT(*) FROM {from}")).parse().unwrap()
    }

    /// All that the store holds, to be searched for what must not be there.
    pub fn stored(&self) -> String {
        let Some(schema) = &self.schema else {
            let read = |name| std::fs::read(self.home.join(name)).unwrap_or_default();
            return String::from_utf8_lossy(&["toolcell.db", "toolcell.db-wal"].map(read).concat()).into();
        };
        schema.run("pg_dump", &["--schema", &schema.name])
    }
}
