use super::{project, shop};
use crate::support::{Reply, assert_has};

#[test]
fn what_cannot_work_fails_the_load_and_repeats_no_password() {
    const READ: &str = "sql_read = ['db']";
    const FILE: &str = "sqlite = 'a.db'";
    let query = |rest: &str| format!("queries.q = {{ connection = 'db', sql = 'SELECT :a', {rest} }}");
    for (connection, section, said) in [
        ("", READ, "exactly one of"),
        ("postgres = 'postgres://app:hunter2@db.example/a'", READ, "has a password in it"),
        ("postgres = 'postgres://app@db.example/a'\npassword = 'hunter2'", READ, "`env:NAME`"),
        ("postgres = 'host=db.example password=hunter2'", READ, "write a URL"),
        ("postgres = 'mysql://app@db.example/a'", READ, "not a PostgreSQL URL"),
        ("databricks = 'https://a.example'\ntoken = 'env:T'", READ, "needs a `warehouse`"),
        ("sqlite = 'a.db'\nas_caller = true", READ, "`as_caller` cannot be used with SQLite"),
        ("sqlite = 'a.db'\nmax_row = 5", READ, "max_row"),
        ("databricks = 'https://a.example'\nwarehouse = 'w'\ntoken = 'caller:token'", READ, "`as_caller = true`"),
        (FILE, "sql_read = ['bd']", "no connection `bd`"),
        (FILE, "", "granted no connection"),
        (FILE, "sql_read = ['db']\nhttp = ['GET https://**/**']", "carry its rows away"),
        (FILE, "functions.f.connection = 'db'", "stores no functions"),
        (FILE, &query("params.a = 'text'"), "type is one of"),
        (FILE, &query("params.b = 'string'"), "does not use its parameter `b`"),
    ] {
        let reply = project(connection, section).run(&["tools"]);
        assert_has(reply.fails("config"), said);
        assert!(!format!("{}{}", reply.stdout, reply.stderr).contains("hunter2"), "{reply:?}");
    }
}

#[test]
fn trust_covers_connections_grants_and_named_statements() {
    let project = shop("", "sql_read = ['db']\nqueries.q = { connection = 'db', sql = 'SELECT 1' }");
    let (config, listed) =
        (project.get("toolcell.toml").unwrap(), || Reply::from(&mut project.bare(&["--json", "tools"])));
    Reply::from(&mut project.bare(&["--json", "--yes", "trust"])).ok();
    for (old, new, said) in [
        ("data/shop.db", "other.db", "other.db"),
        ("sql_read", "sql_write", "change `db`"),
        ("SELECT 1", "SELECT 2", "SELECT 2"),
    ] {
        project.put("toolcell.toml", config.replace(old, new));
        assert_has(listed().fails("config"), said);
    }
    project.put("toolcell.toml", config.replace("sql_read = ['db']", ""));
    listed().ok();
}
