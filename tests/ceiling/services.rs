//! Databases and memories under a ceiling.

use serde_json::json;

use super::{UNDER, project};
use crate::support::assert_has;

#[test]
fn a_database_must_be_within_every_table() {
    let config = "[connections.db]\nsqlite = 'data/a.db'\n[tools.sql]\nsource = 'builtin:sql'\nsql_write = ['db']";
    let project = project(config, "");
    rusqlite::Connection::open(project.root.join("data/a.db")).unwrap().execute_batch("CREATE TABLE t (n)").unwrap();
    let run = |ceiling: &str, tool: &str, sql: &str| {
        project.put("ceiling.toml", ceiling);
        project.call(tool, json!({ "sql": sql }), &[UNDER[0], UNDER[1], "--yes"])
    };
    for ceiling in
        ["databases = []", "tools.sql.databases = ['postgres://*']", "tools.sql.read = []", "hide = ['*.db']"]
    {
        assert_has(run(ceiling, "sql_query", "SELECT * FROM t").fails("denied"), "ceiling.toml:1");
    }
    run("write = []", "sql_execute", "INSERT INTO t VALUES (1)").fails("denied");
    run("approve = []", "sql_execute", "INSERT INTO t VALUES (1)").fails("unconfirmed");
    let allowed = run("databases = ['*/data/*.db']\nwrite = []", "sql_query", "SELECT count(*) FROM t");
    assert_eq!(allowed.ok()["structured"]["rows"], json!([[0]]));
}

#[test]
fn a_grant_of_every_namespace_is_narrowed() {
    let project = project("[tools.memory]\nsource = 'builtin:memory'\nmemories = ['*']", "memories = ['work']");
    let remember =
        |namespace: &str| project.call("memory_remember", json!({"text": "a fact", "namespace": namespace}), &UNDER);
    remember("work").ok();
    let refused = remember("private");
    assert_eq!((&refused.json["ok"], super::denied_by_ceiling(&refused)), (&json!(false), 1));
}
