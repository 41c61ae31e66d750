use serde_json::json;

use super::{customers, execute, open, project, query, rows, shop, tool_names};
use crate::support::{assert_has, section};

const READ: &str = "sql_read = ['db']";
const WRITE: &str = "sql_write = ['db']";
const ENDLESS: &str = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

#[test]
fn values_come_back_faithfully() {
    let project = shop("", READ);
    let reply =
        query(&project, "SELECT id, 9007199254740993 AS id, 0.1, NULL, x'00ff', 'é\"', 1e999 FROM customers LIMIT 1;");
    assert_eq!(rows(&reply), json!([[1, "9007199254740993", 0.1, null, {"base64": "AP8="}, "é\"", "Infinity"]]));
    let columns = &reply.json["structured"]["columns"];
    assert_eq!(
        [&columns[0], &columns[1]],
        [&json!({"name": "id", "type": "INTEGER"}), &json!({"name": "id", "type": null})]
    );
    let searches = "SELECT instr('abc', 'c'), replace('a-b', '-', 1.5), trim('xax', 'x'), instr(NULL, 'a')";
    assert_eq!(rows(&query(&project, searches)), json!([[3, "a1.5b", "a", null]]));
    assert_has(query(&project, "SELECT \"nmae\" FROM customers").fails("tool_error"), "no such column");
}

#[test]
fn parameters_are_bound() {
    let project = shop("", READ);
    let ask = |sql: &str, params| project.call("sql_query", json!({"sql": sql, "params": params}), &[]);
    let by_name = "SELECT id FROM customers WHERE name = :name";
    assert_eq!(rows(&ask(by_name, json!({"name": "Bo"}))), json!([[2]]));
    assert_eq!(rows(&ask(by_name, json!({"name": "' OR 1 = 1 --"}))), json!([]));
    assert_eq!(rows(&ask("SELECT ?, hex(?), ?", json!([true, {"base64": "AP8="}, null]))), json!([[1, "00FF", null]]));
    assert_has(ask(by_name, json!({})).fails("tool_error"), "`:name` is given no value");
    assert_has(ask(by_name, json!({"name": "a", "other": 1})).fails("tool_error"), "no parameter `:other`");
    assert_has(query(&project, by_name).fails("tool_error"), "takes 1 parameters");
}

#[test]
fn a_query_changes_nothing_however_it_is_dressed() {
    let project = shop("", WRITE);
    let before = std::fs::read(project.root.join("data/shop.db")).unwrap();
    for sql in [
        "DELETE FROM orders",
        "/* SELECT */ WITH a AS (SELECT 1) DELETE FROM orders RETURNING id",
        "CREATE TEMP TABLE t (a)",
        "PRAGMA user_version = 7",
        "PRAGMA query_only = OFF",
        "VACUUM",
    ] {
        let reply = project.call("sql_query", json!({ "sql": sql }), &["--yes"]);
        reply.fails("tool_error");
        assert_eq!(reply.json["denied"][0]["target"], "db", "{sql}: {reply:?}");
    }
    assert_has(query(&project, "SELECT 1; DELETE FROM orders").fails("tool_error"), "more than one statement");
    assert_eq!(std::fs::read(project.root.join("data/shop.db")).unwrap(), before);
}

#[test]
fn no_statement_reaches_another_file() {
    let project = shop("", WRITE);
    let (other, copy) = (project.root.join("other.db"), project.root.join("copy.db"));
    rusqlite::Connection::open(&other).unwrap().execute_batch("CREATE TABLE private (a)").unwrap();
    for sql in [
        format!("ATTACH '{}' AS other", other.display()),
        format!("VACUUM INTO '{}'", copy.display()),
        format!("SELECT load_extension('{}')", other.display()),
        format!("PRAGMA temp_store_directory = '{}'", project.root.display()),
        "PRAGMA writable_schema = ON".into(),
        "PRAGMA journal_mode = OFF".into(),
        "SELECT file FROM pragma_database_list".into(),
        "COMMIT".into(),
    ] {
        query(&project, &sql).fails("tool_error");
        execute(&project, &sql, &["--yes"]).fails("tool_error");
    }
    assert!(!copy.exists());
}

#[test]
fn views_full_text_and_a_wal_database_can_be_read() {
    let project = shop("", READ);
    let writer = open(&project);
    let more = "PRAGMA journal_mode = WAL; CREATE VIEW names AS SELECT name FROM customers;
        CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('late parcel');
        CREATE TABLE gone (a); CREATE VIEW broken AS SELECT a FROM gone; DROP TABLE gone;";
    writer.execute_batch(more).unwrap();
    assert_eq!(rows(&query(&project, "SELECT body FROM notes('parcel')")), json!([["late parcel"]]));
    let tables = project.call("sql_schema", json!({}), &[]).ok()["structured"]["tables"].clone();
    let names: Vec<_> = tables.as_array().unwrap().iter().map(|table| &table["name"]).collect();
    assert_eq!(names, ["customers", "names", "notes", "orders"]);
    assert_eq!(tables[3]["columns"], json!(["id(INTEGER)", "customer(INTEGER) -> customers.id", "total(REAL)"]));
}

#[test]
fn rows_bytes_and_time_are_capped() {
    let project = shop("max_rows = 3\nmax_bytes = '1KiB'\ntimeout = '2s'", WRITE);
    let shape = |sql: &str| {
        let result = query(&project, sql).ok()["structured"].clone();
        (result["row_count"].as_u64().unwrap(), result["truncated"] == true)
    };
    assert_eq!(shape("SELECT * FROM orders"), (3, false));
    assert_eq!(shape(&format!("{ENDLESS} SELECT i FROM n")), (3, true));
    assert_eq!(shape("SELECT hex(zeroblob(200)) FROM orders"), (2, true));
    assert_has(query(&project, "SELECT zeroblob(5000)").fails("limit"), "max_bytes");
    query(&project, "SELECT length(randomblob(900000000))").fails("limit");
    let slow = "SELECT instr(hex(zeroblob(8000000)), hex(zeroblob(4000000)) || 'x')";
    assert_has(query(&project, slow).fails("tool_error"), "too long");
    query(&project, &format!("{ENDLESS} SELECT count(*) FROM n")).fails("timeout");
    execute(&project, &format!("{ENDLESS} INSERT INTO customers (name) SELECT i FROM n"), &["--yes"]).fails("timeout");
    assert_eq!(customers(&project), 2);
    assert_eq!(project.run(&["calls"]).ok()["calls"], json!([]));
}

#[test]
fn a_statement_cannot_sit_on_the_memory_that_the_store_needs() {
    // Each subquery's value is kept twice: these are 900 MB, which is under SQLite's own limit.
    let held =
        Vec::from_iter((0..15).map(|n| format!("i < (SELECT zeroblob({}) || 'x')", 30_000_000 + n))).join(" AND ");
    query(&shop("", READ), &format!("{ENDLESS} SELECT count(*) FROM n WHERE {held}")).fails("limit");
}

#[test]
fn a_connection_is_used_only_as_it_is_granted() {
    let project = shop("[connections.other]\nsqlite = 'data/shop.db'", READ);
    assert_eq!(tool_names(&project), ["sql_query", "sql_schema"]);
    let elsewhere = project.call("sql_query", json!({"sql": "SELECT 1", "connection": "other"}), &[]);
    assert_eq!(elsewhere.json["denied"][0]["allow"], "sql_read = [\"other\"]");
    let write = execute(&project, "DELETE FROM orders", &["--yes"]);
    write.fails("tool_error");
    assert_eq!(write.json["denied"][0]["allow"], "sql_write = [\"db\"]");
    assert!(project.records().iter().all(|record| record["denied"][0]["access"].is_string()));
    let decision = |tool, access| project.run(&["why", tool, access, "db"]).ok()["decision"].clone();
    assert_eq!([decision("sql_query", "sql_read"), decision("sql_execute", "sql_write")], ["allow", "deny"]);

    let lowered = shop("", "sql_write = ['db']\neffect = 'read'");
    assert_has(execute(&lowered, "DELETE FROM orders", &["--yes"]).fails("tool_error"), "only reads");
}

#[test]
fn no_file_grant_reaches_the_database_or_its_baked_schema() {
    let project = shop("", &format!("{READ}\n{}", section("probe", "write = ['.']")));
    let steps: [&[&str]; 5] = [
        &["read", "data/shop.db"],
        &["write", "data/shop.db", "x"],
        &["write", "data/shop.db-wal", "x"],
        &["write", "db.schema.json", "{}"],
        &["write", "data/other", "x"],
    ];
    assert_eq!(project.steps(&steps, &["--yes"]).verdicts(), ["err", "err", "err", "err", "ok"]);
}

#[test]
fn toolcells_own_store_is_never_a_connection() {
    for path in ["../state/toolcell.db", "soft.db", "hard.db"] {
        let project = project(&format!("sqlite = '{path}'"), READ);
        project.run(&["audit", "list"]).ok();
        std::os::unix::fs::symlink(project.home.join("toolcell.db"), project.root.join("soft.db")).unwrap();
        std::fs::hard_link(project.home.join("toolcell.db"), project.root.join("hard.db")).unwrap();
        assert_has(query(&project, "SELECT 1").fails("config"), "toolcell's own state");
    }
}

#[test]
fn a_missing_or_foreign_file_is_named_and_left_alone() {
    let project = project("sqlite = 'a.db'", WRITE);
    assert_has(execute(&project, "CREATE TABLE a (b)", &["--yes"]).fails("config"), "`a.db` is not a file");
    assert_eq!(project.get("a.db"), None);
    project.put("a.db", "id,name\n".repeat(100));
    assert_has(query(&project, "SELECT * FROM a").fails("config"), "not a database");
    assert_has(project.run(&["doctor"]).stdout, "not a database");
}
