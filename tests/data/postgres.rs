//! A real PostgreSQL, with row-level security and two callers.

use serde_json::json;

use super::{Library, execute, project, query, rows};
use crate::support::postgres::{Postgres, service};
use crate::support::serve::Served;
use crate::support::{Project, assert_has, until};

const WRITE: &str = "sql_write = ['db']";
const PASSWORD: &str = "correct-horse-42";
const NOTES: &str = "SELECT body FROM notes ORDER BY 1";

/// `app` may only become `alice` or `bob`. `plain` uses the tables itself.
const SETUP: &str = "
    CREATE ROLE app LOGIN NOINHERIT; CREATE ROLE plain LOGIN BYPASSRLS;
    CREATE ROLE alice; CREATE ROLE bob; CREATE ROLE carol; GRANT alice, bob TO app;
    CREATE TABLE notes (id serial PRIMARY KEY, owner name DEFAULT current_user, body text);
    CREATE TABLE bobs (note int REFERENCES notes DEFERRABLE INITIALLY DEFERRED);
    COMMENT ON TABLE notes IS 'What people jot down'; COMMENT ON COLUMN notes.body IS 'Free text';
    INSERT INTO notes (owner, body) VALUES ('alice', 'of alice'), ('bob', 'of bob');
    ALTER TABLE notes ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON notes USING (owner = current_user);
    GRANT ALL ON notes, notes_id_seq TO alice, bob, carol, plain; GRANT ALL ON bobs TO bob, plain;
    CREATE TYPE mood AS ENUM ('glad');
    CREATE FUNCTION find(part text, skip int DEFAULT 0, most int DEFAULT 9) RETURNS TABLE (body text) LANGUAGE sql
        AS 'SELECT body FROM notes WHERE strpos(body, part) > 0 ORDER BY 1 OFFSET skip LIMIT most';
    COMMENT ON FUNCTION find IS 'Finds notes.';
    CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM notes RETURNING id';";

fn server() -> Postgres {
    let server = Postgres::start();
    server.psql("postgres", SETUP);
    server
}

fn login(server: &Postgres, user: &str, connection: &str, rest: &str) -> Project {
    project(&format!("postgres = 'postgres://{user}@127.0.0.1:{}/postgres'\n{connection}", server.port), rest)
}

/// How many statements of toolcell's are running.
fn running(server: &Postgres) -> String {
    server.psql(
        "postgres",
        "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'toolcell' AND state = 'active'",
    )
}

#[test]
fn values_and_parameters_are_faithful_as_the_service_and_as_a_caller() {
    let server = server();
    let sql = r#"SELECT 1 AS a, 9007199254740993 AS a, 1.10::numeric, 0.1::float8, 'NaN'::float4, true, NULL::text, '',
        DATE '2027-01-02', TIMESTAMP '2027-01-02 03:04:05.678', INTERVAL '1 day', '\x00ff'::bytea, '{"k": [1, "\""]}'::jsonb,
        ARRAY[[1, NULL], [3, 4]], ARRAY['a,"b', 'NULL'], 'glad'::mood, int4range(1, 3), ROW(1, 'x y'),
        :text::text, :list::int[], :bytes::bytea, :doc::jsonb, :nothing::int, :n + 1; -- the end"#;
    let params = json!({"text": "'); --\\", "list": [1, null], "bytes": {"base64": "AQ=="}, "doc": {"a": [1]}, "nothing": null, "n": 2});
    let expected = json!([[
        1, "9007199254740993", "1.10", 0.1, "NaN", true, null, "", "2027-01-02", "2027-01-02 03:04:05.678", "1 day",
        {"base64": "AP8="}, {"k": [1, "\""]}, [[1, null], [3, 4]], ["a,\"b", "NULL"], "glad", "[1,3)", "(1,\"x y\")",
        "'); --\\", [1, null], {"base64": "AQ=="}, {"a": [1]}, null, 3,
    ]]);
    for (user, connection) in [("plain", ""), ("app", "as_caller = true")] {
        let project = login(&server, user, connection, WRITE);
        let library = Library::open(&project);
        let result = library.call("alice", "sql_query", json!({"sql": sql, "params": params})).result;
        let result = result.unwrap().structured.unwrap();
        assert_eq!(result["rows"], expected, "{user}");
        assert_eq!(result["columns"][1], json!({"name": "a", "type": "bigint"}));
        assert_eq!(library.sql("alice", "sql_query", "SELECT NULL"), Ok(json!([[null]])));
        assert_has(library.sql("alice", "sql_query", "EXPLAIN SELECT 1").unwrap(), "Result");
    }
}

#[test]
fn a_query_changes_nothing_and_leaves_nothing_in_its_session() {
    let server = server();
    for (user, connection) in [("plain", ""), ("app", "as_caller = true")] {
        let project = login(&server, user, connection, WRITE);
        let library = Library::open(&project);
        let ask = |sql: &str| library.sql("alice", "sql_query", sql);
        for sql in [
            "DELETE FROM notes",
            "WITH gone AS (DELETE FROM notes RETURNING id) SELECT * FROM gone",
            "SELECT wipe()",
            "SELECT nextval('notes_id_seq')",
            "SELECT set_config('transaction_read_only', 'off', true), wipe()",
            "EXPLAIN ANALYZE DELETE FROM notes",
            "SELECT 1; COMMIT; DELETE FROM notes",
            "DO $$ BEGIN COMMIT; DELETE FROM notes; END $$",
            "SET default_transaction_read_only = off",
        ] {
            assert!(ask(sql).is_err(), "{user}: {sql}");
        }
        let first = ask("SELECT pg_backend_pid(), set_config('my.mark', 'left', false), pg_advisory_lock(1)").unwrap();
        let left = "SELECT pg_backend_pid(), current_setting('my.mark', true), (SELECT count(*) FROM pg_locks WHERE objid = 1)";
        assert_eq!(ask(left), Ok(json!([[first[0][0], "", 0]])), "{user}");
        // A pooled session that the server has ended is replaced.
        server.psql("postgres", &format!("SELECT pg_terminate_backend({}, 5000)", first[0][0]));
        assert_eq!(ask("SELECT 1"), Ok(json!([[1]])));
    }
    assert_eq!(server.psql("postgres", "SELECT count(*) FROM notes"), "2");
}

#[test]
fn each_caller_sees_and_changes_only_their_own_rows() {
    let server = server();
    let project =
        login(&server, "app", "as_caller = true", &format!("{WRITE}\ncache = '1h'\nfunctions.find.connection = 'db'"));
    let library = Library::open(&project);
    for _ in 0..2 {
        assert_eq!(library.sql("alice", "sql_query", NOTES), Ok(json!([["of alice"]])));
        assert_eq!(library.sql("bob", "sql_query", NOTES), Ok(json!([["of bob"]])));
    }
    let result = |user, tool, arguments| library.call(user, tool, arguments).result.unwrap().structured.unwrap();
    assert_eq!(result("bob", "sql_find", json!({"part": "of"}))["rows"], json!([["of bob"]]));
    assert_eq!(
        [&result("alice", "sql_schema", json!({}))["total"], &result("bob", "sql_schema", json!({}))["total"]],
        [1, 2]
    );
    assert_eq!(
        result("alice", "sql_execute", json!({"sql": "UPDATE notes SET body = $1", "params": ["new"]}))["changed"],
        1
    );
    assert_eq!(
        library.sql("bob", "sql_execute", "INSERT INTO notes (body) VALUES ('two') RETURNING owner"),
        Ok(json!([["bob"]]))
    );
    let forged = library.sql("alice", "sql_execute", "INSERT INTO notes (owner, body) VALUES ('bob', 'forged')");
    assert_has(forged.unwrap_err(), "row-level security");
    assert_eq!(server.psql("postgres", NOTES), "new\nof bob\ntwo");

    assert_has(library.sql("", "sql_query", NOTES).unwrap_err(), "denied: `db` runs statements as the caller");
    for user in ["app", "none", "carol", "postgres", "nobody", "alice\"; --", "pg_read_all_data"] {
        assert_has(library.sql(user, "sql_query", "SELECT 1").unwrap_err(), "is not a role that `db` can act as");
    }
}

#[test]
fn no_statement_escapes_the_callers_role() {
    let server = server();
    let project = login(&server, "app", "as_caller = true", WRITE);
    let library = Library::open(&project);
    let peek = "query_to_xml('SELECT body FROM notes', true, false, '')";
    for (sql, said) in [
        (format!("SELECT set_config('role', 'bob', true), {peek}"), "security-definer"),
        (format!("SELECT set_config('role', NULL, false), {peek}"), "security-definer"),
        (format!("SELECT set_config('session_authorization', 'app', true), {peek}"), "security-definer"),
        (
            "SELECT query_to_xml('SELECT set_config(''role'', ''bob'', true)', true, false, '')".into(),
            "security-definer",
        ),
        (
            "SELECT CASE WHEN n = 500 THEN set_config('role', 'bob', true) END FROM generate_series(1, 600) n".into(),
            "security-definer",
        ),
        ("SELECT pg_read_file('PG_VERSION')".into(), "permission denied"),
        ("SELECT lo_import('PG_VERSION')".into(), "permission denied"),
        ("SET ROLE bob".into(), "can only"),
        ("RESET ROLE".into(), "can only"),
        ("DO $$ BEGIN SET ROLE bob; DELETE FROM notes; END $$".into(), "can only"),
        ("CREATE TEMP TABLE t (a int)".into(), "can only"),
        ("COPY notes TO PROGRAM 'true'".into(), "can only"),
    ] {
        for tool in ["sql_query", "sql_execute"] {
            assert_has(library.sql("alice", tool, &sql).unwrap_err(), said);
        }
    }
    assert_eq!(library.sql("alice", "sql_query", NOTES), Ok(json!([["of alice"]])));
    assert_eq!(server.psql("postgres", "SELECT count(*) FROM notes"), "2");
}

#[test]
fn two_callers_of_a_server_get_their_own_roles() {
    let server = server();
    let keys = ["ann", "ben", "cat"].map(|user| format!("[server.keys.{user}]\nfrom = 'env:KEY_{user}'\n")).concat();
    let mut project =
        login(&server, "app", "as_caller = true\nroles = { ann = 'alice', ben = 'bob' }", &format!("{WRITE}\n{keys}"));
    let key = |user: &str| format!("the-long-and-private-key-of-{user}-0123456789");
    project.env.extend(["ann", "ben", "cat"].map(|user| (format!("KEY_{user}"), key(user))));
    let served = Served::start(&project);
    let ask = |user| served.with_token(&key(user)).post("/v1/tools/sql_query", json!({ "sql": NOTES }));
    assert_eq!(ask("ann").ok()["structured"]["rows"], json!([["of alice"]]));
    assert_eq!(ask("ben").ok()["structured"]["rows"], json!([["of bob"]]));
    assert_has(ask("cat").fails(403, "denied"), "has no role");
    assert_has(served.post("/v1/tools/sql_query", json!({ "sql": NOTES })).fails(403, "denied"), "no identity");
}

#[test]
fn a_login_that_could_reach_beyond_the_database_is_refused_with_the_fix() {
    let server = server();
    assert_has(query(&login(&server, "postgres", "", WRITE), "SELECT 1").fails("config"), "CREATE ROLE");
    let project = login(&server, "app", "", WRITE);
    for (power, fix) in [
        ("ALTER ROLE bob SUPERUSER", None),
        (
            "ALTER ROLE bob NOSUPERUSER; GRANT pg_execute_server_program TO app",
            Some("REVOKE pg_execute_server_program FROM app"),
        ),
        (
            "GRANT EXECUTE ON FUNCTION pg_read_file(text) TO bob",
            Some("REVOKE EXECUTE ON FUNCTION pg_read_file(text) FROM PUBLIC, bob"),
        ),
        ("CREATE EXTENSION dblink", Some("CREATE SCHEMA restricted; ALTER EXTENSION dblink SET SCHEMA restricted")),
    ] {
        server.psql("postgres", power);
        assert_has(query(&project, "SELECT 1").fails("config"), fix.unwrap_or("superuser"));
        if let Some(fix) = fix {
            server.psql("postgres", fix);
            query(&project, "SELECT 1").ok();
        }
    }
    for sql in ["COPY (SELECT 1) TO PROGRAM 'true'", "COPY (SELECT 1) TO STDOUT", "SELECT pg_read_file('PG_VERSION')"] {
        execute(&project, sql, &["--yes"]).fails("tool_error");
    }
}

#[test]
fn caps_hold_and_a_statement_that_is_stopped_ends_in_the_server() {
    let server = server();
    for (user, connection) in [("plain", ""), ("app", "as_caller = true")] {
        let project =
            login(&server, user, &format!("{connection}\nmax_rows = 3\nmax_bytes = '1KiB'\ntimeout = '3s'"), WRITE);
        let library = Library::open(&project);
        let ask = |tool, sql: &str| {
            library.call("alice", tool, json!({ "sql": sql })).result.map(|it| it.structured.unwrap())
        };
        let many = ask("sql_query", "SELECT generate_series(1, 2000000000)").unwrap();
        assert_eq!((&many["rows"], &many["truncated"]), (&json!([[1], [2], [3]]), &json!(true)));
        assert_has(ask("sql_query", "SELECT repeat('x', 20000000)").unwrap_err(), "limit: the first row");
        let added = ask(
            "sql_execute",
            "INSERT INTO notes (body) SELECT repeat('x', 50000) FROM generate_series(1, 9) RETURNING body",
        )
        .unwrap();
        assert_eq!((&added["changed"], &added["truncated"]), (&json!(9), &json!(true)));
        let slow = "INSERT INTO notes (body) SELECT set_config('statement_timeout', '0', false) || pg_sleep(600)";
        assert_has(ask("sql_execute", slow).unwrap_err(), "timeout");
        until(|| running(&server) == "0");
    }
    assert_eq!(server.psql("postgres", "SELECT count(*) FROM notes"), "20");

    let stubborn =
        "DO $$ BEGIN LOOP BEGIN PERFORM pg_sleep(1); EXCEPTION WHEN query_canceled THEN END; END LOOP; END $$";
    let project = login(&server, "plain", "", &format!("{WRITE}\ntimeout = '1h'"));
    for (tool, sql) in [("sql_query", "SELECT pg_sleep(600)"), ("sql_execute", stubborn)] {
        let call = project.start(&["--yes", "call", tool, &json!({ "sql": sql }).to_string()]);
        until(|| server.psql("postgres", "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1");
        rustix::process::kill_process(rustix::process::Pid::from_child(&call), rustix::process::Signal::INT).unwrap();
        assert_eq!(crate::support::Reply::of(call).json["error"]["code"], "cancelled");
        until(|| running(&server) == "0");
    }
}

#[test]
fn a_refused_commit_is_a_failure_and_a_lost_one_is_doubt() {
    let server = server();
    let project = login(&server, "plain", "", WRITE);
    assert_has(execute(&project, "INSERT INTO bobs VALUES (99)", &["--yes"]).fails("tool_error"), "foreign key");
    let dies = "CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER die AFTER INSERT ON bobs DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION die()";
    server.psql("postgres", dies);
    assert_has(
        execute(&project, "INSERT INTO bobs VALUES (1)", &["--yes"]).fails("in_doubt"),
        "did not confirm its commit",
    );
}

#[test]
fn functions_and_tables_are_read_from_the_catalogue() {
    let server = server();
    let functions = "functions.find.connection = 'db'\nfunctions.wipe.connection = 'db'
        functions.clear = { connection = 'db', name = 'public.wipe', write = true }";
    let project = login(&server, "plain", "", functions);
    let tool = project.run(&["tools"]).ok()["tools"][1].clone();
    assert_eq!(
        [&tool["description"], &tool["input_schema"]["properties"]["most"]["type"]],
        ["Finds notes.", "integer"]
    );
    assert_eq!(tool["input_schema"]["required"], json!(["part"]));
    assert_eq!(rows(&project.call("sql_find", json!({"part": "of", "most": 1}), &[])), json!([["of alice"]]));
    assert_eq!(rows(&project.call("sql_find", json!({"part": "'); --"}), &[])), json!([]));
    assert_has(project.call("sql_wipe", json!({}), &["--yes"]).fails("tool_error"), "can only read");
    project.call("sql_clear", json!({}), &[]).fails("unconfirmed");

    let project = login(&server, "app", "as_caller = true", WRITE);
    assert_has(project.run(&["schema", "refresh"]).fails("config"), "--role");
    project.run(&["schema", "refresh", "--role", "bob"]).ok();
    let baked: serde_json::Value = project.get("db.schema.json").unwrap().parse().unwrap();
    let tables = json!({"bobs": ["note(integer) -> notes.id"], "notes": ["id(integer)", "owner(name)", "body(text) -- Free text"]});
    assert_eq!((&baked["tables"], &baked["comments"]["notes"]), (&tables, &json!("What people jot down")));
}

#[test]
fn tls_is_verified_and_a_password_stays_in_the_host() {
    let mut server = Postgres::init();
    for name in ["server", "stranger"] {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        let (key, certificate) = (server.data().join(format!("{name}.key")), server.data().join(format!("{name}.crt")));
        let made = service("openssl")
            .args(request.split_whitespace())
            .arg("-keyout")
            .arg(&key)
            .arg("-out")
            .arg(&certificate)
            .output();
        assert!(made.unwrap().status.success());
        [key, certificate].iter().for_each(|file| server.hand_over(file));
    }
    std::fs::write(server.data().join("postgresql.auto.conf"), "ssl = on").unwrap();
    std::fs::write(server.data().join("pg_hba.conf"), "host all postgres all trust\nhostssl all all all scram-sha-256")
        .unwrap();
    server.boot();
    server.psql("postgres", &format!("CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'"));
    let attempt = |authority: &str, password: &str| {
        let project = project("postgres = 'env:DATABASE_URL'\nca = 'ca.pem'", WRITE);
        let project =
            project.with_env("DATABASE_URL", &format!("postgres://app:{password}@127.0.0.1:{}/postgres", server.port));
        project.put("ca.pem", std::fs::read(server.data().join(authority)).unwrap());
        let reply = query(&project, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()");
        let shown = format!("{reply:?} {:?} {:?}", project.run(&["doctor"]), project.records());
        assert!(!shown.contains(password), "{shown}");
        reply
    };
    assert_eq!(rows(&attempt("server.crt", PASSWORD)), json!([[true]]));
    assert_has(attempt("server.crt", "wrong-horse-42").fails("config"), "password authentication failed");
    assert_has(attempt("stranger.crt", PASSWORD).fails("config"), "certificate");

    // The certificate names 127.0.0.1, and not `localhost`.
    let pasted = |host: &str, parameters: &str| {
        let url = format!("postgresql://app:{PASSWORD}@{host}:{}/postgres?{parameters}", server.port);
        let project = project("postgres = 'env:DATABASE_URL'", WRITE).with_env("DATABASE_URL", &url);
        for name in ["server.crt", "stranger.crt"] {
            project.put(name, std::fs::read(server.data().join(name)).unwrap());
        }
        query(&project, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    };
    for (host, parameters) in [
        ("127.0.0.1", "sslmode=require&channel_binding=require"),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=server.crt"),
        ("localhost", "sslmode=verify-ca&sslrootcert=server.crt"),
        ("127.0.0.1", ""),
    ] {
        assert_eq!(rows(&pasted(host, parameters)), json!([[true]]), "{parameters}");
    }
    for (host, parameters) in [
        ("localhost", "sslmode=verify-full&sslrootcert=server.crt"),
        ("127.0.0.1", "sslmode=require&sslrootcert=stranger.crt"),
        ("127.0.0.1", "sslrootcert=system"),
    ] {
        assert_has(pasted(host, parameters).fails("config"), "certificate");
    }
}
