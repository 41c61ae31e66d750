//! The other tests once more, with PostgreSQL as every project's store.

use std::process::Command;

use crate::support::postgres::Postgres;
use crate::support::store::SERVER;

/// Those that use the store.
const MODULES: &[&str] = &[
    "agent",
    "audit",
    "calls",
    "ceiling",
    "compose",
    "confirm",
    "eval",
    "files",
    "keys",
    "mcp",
    "memory",
    "protocols",
    "remote",
    "requests",
    "serve",
];

/// Each is a test or a module.
const LEFT_OUT: &[&str] = &[
    // About the SQLite file.
    "audit::a_store_that_cannot_be_used_stops_the_call_and_is_left_alone",
    // Its ceiling allows no database, and so no store on a server.
    "ceiling::services::a_database_must_be_within_every_table",
    // Slow, and about another program or a store of their own.
    "agent::llama::",
    "memory::minilm::",
    "memory::postgres::",
    "protocols::clients::",
    "protocols::conformance::",
    "protocols::replicas::",
    "remote::everything::",
];

#[test]
fn the_suite_passes_on_postgres() {
    let tests = || Command::new(std::env::current_exe().unwrap());
    let listed = String::from_utf8(tests().args(["--list", "--format", "terse"]).output().unwrap().stdout).unwrap();
    let mut names: Vec<_> = listed.lines().filter_map(|line| line.strip_suffix(": test")).collect();
    let modules: Vec<_> = MODULES.iter().map(|module| format!("{module}::")).collect();
    for start in modules.iter().map(String::as_str).chain(LEFT_OUT.iter().copied()) {
        assert!(names.iter().any(|name| name.starts_with(start)), "there is no test `{start}`");
    }
    names.retain(|name| {
        modules.iter().any(|it| name.starts_with(it)) && !LEFT_OUT.iter().any(|it| name.starts_with(it))
    });

    let postgres = Postgres::unsynced();
    let output = tests().arg("--exact").args(&names).env(SERVER, postgres.url("postgres")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    let schemas = postgres.psql("postgres", "SELECT COUNT(*) FROM pg_tables WHERE tablename = 'audit_inbox'");
    assert!(schemas.parse::<usize>().unwrap() > names.len() / 2, "only {schemas} projects used PostgreSQL");
}
