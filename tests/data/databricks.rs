//! The mock's paths and fields are those of `databricks-sdk` 0.180.0 for Python. No workspace was called.

use serde_json::{Value, json};

use super::{Library, execute, project, query, rows};
use crate::support::server::{Request, Response, Server};
use crate::support::{Project, assert_has};

const TOKEN: &str = "dapi-0123456789abcdef";
const WRITE: &str = "sql_write = ['db']";

fn reply(body: Value) -> Response {
    Response::ok(body.to_string())
}

fn state(state: &str) -> Response {
    reply(json!({"statement_id": "s1", "status": {"state": state}}))
}

/// A statement that has succeeded. Each column is a name and a `type_name`.
fn succeeded(columns: &[(&str, &str)], result: Value) -> Value {
    let column = |(name, kind): &(&str, &str)| json!({"name": name, "type_name": kind, "type_text": kind});
    let schema = json!({"column_count": columns.len(), "columns": columns.iter().map(column).collect::<Value>()});
    let manifest = json!({"format": "JSON_ARRAY", "schema": schema, "truncated": false});
    json!({"statement_id": "s1", "status": {"state": "SUCCEEDED"}, "manifest": manifest, "result": result})
}

fn one_row() -> Response {
    reply(succeeded(&[("n", "INT")], json!({"data_array": [["1"]]})))
}

fn lake(server: &Server, connection: &str, rest: &str) -> Project {
    let keys = "warehouse = 'w1'\ntoken = 'file:token'\ncatalog = 'main'\nschema = 'sales'";
    let project = project(&format!("databricks = '{}'\n{keys}\n{connection}", server.url), rest);
    project.put("token", TOKEN);
    project
}

fn body(request: &Request) -> Value {
    request.body.parse().unwrap()
}

#[test]
fn a_statement_is_polled_and_every_chunk_is_read() {
    let server =
        Server::start(|request| match (request.number, request.path.trim_start_matches("/api/2.0/sql/statements")) {
            (1, "") => state("PENDING"),
            (2, "/s1") => Response::Full(503, vec![], "{}".into()),
            (3, "/s1") => state("RUNNING"),
            (_, "/s1") => {
                let columns = [("id", "LONG"), ("price", "DECIMAL"), ("ok", "BOOLEAN"), ("note", "STRING")];
                let first = [["9007199254740993", "1.10", "true", TOKEN]];
                reply(succeeded(&columns, json!({"chunk_index": 0, "data_array": first, "next_chunk_index": 1})))
            }
            (_, "/s1/result/chunks/1") => reply(json!({"chunk_index": 1, "data_array": [["2", null, "false", "b"]]})),
            _ => Response::Drop,
        });
    let sql = "SELECT * FROM t WHERE a = :a AND b = :b";
    let found = lake(&server, "", WRITE).call("sql_query", json!({"sql": sql, "params": {"a": "x'", "b": 2}}), &[]);
    let rows = rows(&found);
    assert_eq!(
        (&rows[0][0], &rows[0][1], &rows[1]),
        (&json!("9007199254740993"), &json!("1.10"), &json!([2, null, false, "b"]))
    );
    assert!(!found.stdout.contains(TOKEN));
    let sent = body(&server.seen()[0]);
    assert_eq!(
        [&sent["statement"], &sent["warehouse_id"], &sent["catalog"], &sent["schema"]],
        [sql, "w1", "main", "sales"]
    );
    let bound = json!([{"name": "a", "value": "x'", "type": "STRING"}, {"name": "b", "value": "2", "type": "INT"}]);
    assert_eq!((&sent["parameters"], &sent["row_limit"]), (&bound, &json!(1001)));
    assert!(server.seen().iter().all(|request| request.headers["authorization"] == format!("Bearer {TOKEN}")));
}

#[test]
fn a_timeout_or_an_interrupt_cancels_the_statement() {
    let server =
        Server::start(|request| if request.path.ends_with("/cancel") { reply(json!({})) } else { state("RUNNING") });
    let cancels = || server.seen().iter().filter(|it| it.method == "POST" && it.path.ends_with("/s1/cancel")).count();
    let project = lake(&server, "", WRITE);
    let mut running = project.start(&["call", "sql_query", r#"{"sql": "SELECT 1"}"#]);
    crate::support::until(|| server.count("GET") > 0);
    rustix::process::kill_process(rustix::process::Pid::from_child(&running), rustix::process::Signal::INT).unwrap();
    running.wait().unwrap();
    assert_eq!(cancels(), 1);
    query(&lake(&server, "timeout = '1s'", WRITE), "SELECT 1").fails("timeout");
    let project = lake(&server, "", "sql_write = ['db']\ntimeout = '1s'");
    query(&project, "SELECT 1").fails("timeout");
    // A cancel may come too late.
    execute(&project, "DELETE FROM t", &["--yes"]).fails("in_doubt");
    assert_eq!(cancels(), 4);
}

#[test]
fn a_query_reaches_the_warehouse_only_in_a_form_that_cannot_write() {
    let server = Server::start(|_| one_row());
    let project = lake(&server, "", WRITE);
    for sql in ["DELETE FROM t", "select_label: BEGIN DELETE FROM t; END", "EXECUTE IMMEDIATE 'DELETE FROM t'"] {
        assert_has(query(&project, sql).fails("tool_error"), "can only read");
    }
    assert!(server.seen().is_empty());
    query(&project, "WITH a AS (SELECT 1) SELECT * FROM a;").ok();
    assert_eq!(body(&server.seen()[0])["statement"], "(\nWITH a AS (SELECT 1) SELECT * FROM a\n)");
}

#[test]
fn failures_are_errors_and_a_lost_write_is_doubt() {
    let server = Server::start(|request| match request.number {
        1 => reply(
            json!({"statement_id": "s1", "status": {"state": "FAILED", "error": {"error_code": "BAD_REQUEST", "message": "no such table"}}}),
        ),
        2 => Response::Full(
            403,
            vec![],
            json!({"error_code": "PERMISSION_DENIED", "message": format!("bad token {TOKEN}")}).to_string(),
        ),
        3 => reply(succeeded(&[("num_affected_rows", "LONG")], json!({"data_array": [["7"]]}))),
        _ => Response::Drop,
    });
    let project = lake(&server, "", WRITE);
    assert_has(query(&project, "SELECT 1").fails("tool_error"), "no such table");
    let refused = query(&project, "SELECT 1");
    assert!(refused.fails("tool_error").contains("bad token") && !refused.stdout.contains(TOKEN));
    assert_eq!(execute(&project, "DELETE FROM t", &["--yes"]).ok()["structured"]["changed"], 7);
    for _ in 0..2 {
        execute(&project, "DELETE FROM t", &["--yes"]).fails("in_doubt");
    }
    assert_eq!(server.seen().len(), 4);
}

#[test]
fn as_the_caller_the_services_token_is_never_used() {
    let server = Server::start(|_| one_row());
    let project = lake(&server, "as_caller = true", WRITE);
    let library = Library::open(&project);
    assert_has(library.sql("", "sql_query", "SELECT 1").unwrap_err(), "denied: `db` runs statements as the caller");
    for user in ["alice", "bob"] {
        assert_eq!(library.sql(user, "sql_query", "SELECT 1"), Ok(json!([[1]])));
    }
    let tokens: Vec<_> = server.seen().iter().map(|request| request.headers["authorization"].clone()).collect();
    assert_eq!(tokens, ["Bearer token-of-alice", "Bearer token-of-bob"]);
}

#[test]
fn a_catalog_function_is_a_tool_whose_arguments_are_bound() {
    let server = Server::start(|request| match &*request.path {
        "/api/2.1/unity-catalog/functions/main.sales.score" => reply(json!({
            "full_name": "main.sales.score", "data_type": "INT", "comment": "Scores a customer.",
            "input_params": {"parameters": [
                {"name": "days", "type_text": "int", "type_name": "INT", "position": 1, "parameter_default": "30"},
                {"name": "who", "type_text": "string", "type_name": "STRING", "position": 0},
            ]},
        })),
        _ => one_row(),
    });
    let project = lake(&server, "", "functions.score.connection = 'db'");
    let tool = project.run(&["tools"]).ok()["tools"][0].clone();
    assert_eq!(
        [&tool["description"], &tool["input_schema"]["properties"]["days"]["type"]],
        ["Scores a customer.", "integer"]
    );
    assert_eq!(rows(&project.call("sql_score", json!({"who": "o'hara"}), &[])), json!([[1]]));
    let sent = body(server.seen().last().unwrap());
    assert_eq!(sent["statement"], "SELECT `main`.`sales`.`score`(CAST(:p0 AS string))");
    assert_eq!(sent["parameters"][0]["value"], "o'hara");
}

/// The bundled `databricks` tool, set up as its documentation says.
fn workspace(server: &Server) -> Project {
    let api = server.at("/api/2.0");
    let config = format!(
        "[tools.dbx]\nsource = 'builtin:databricks'
        env = {{ DATABRICKS_HOST = '{}', GENIE_SPACE = 'sp', VECTOR_INDEX = 'main.docs.idx' }}
        http = ['GET,POST {api}/genie/spaces/sp/**', 'GET {api}/sql/statements/*/result/chunks/*', 'POST {api}/vector-search/indexes/main.docs.idx/*']
        http_reads = ['POST {api}/genie/**', 'POST {api}/vector-search/**']
        secrets = [{{ from = 'env:DATABRICKS_TOKEN', to = '{api}/**', header = 'Authorization', prefix = 'Bearer ' }}]",
        server.url
    );
    Project::new(&config).with_env("DATABRICKS_TOKEN", TOKEN)
}

#[test]
fn genie_is_polled_and_its_rows_are_fetched() {
    let server = Server::start(|request| {
        match (request.number, request.path.trim_start_matches("/api/2.0/genie/spaces/sp/")) {
            (_, "start-conversation") => reply(json!({"conversation_id": "c", "message_id": "m"})),
            (_, "conversations/c/messages") => reply(json!({"conversation_id": "c", "message_id": "m2"})),
            (2, "conversations/c/messages/m") => reply(json!({"status": "EXECUTING_QUERY"})),
            (_, "conversations/c/messages/m") => reply(json!({"status": "COMPLETED", "attachments": [
                {"attachment_id": "t", "text": {"content": "Two."}},
                {"attachment_id": "q", "query": {"query": "SELECT n FROM t", "description": "Counts"}},
            ]})),
            (_, "conversations/c/messages/m/attachments/q/query-result") => reply(
                json!({"statement_response": succeeded(&[("n", "INT")], json!({"data_array": [["1"]], "next_chunk_index": 1}))}),
            ),
            (_, "/api/2.0/sql/statements/s1/result/chunks/1") => reply(json!({"data_array": [["2"]]})),
            _ => reply(json!({"status": "FAILED", "error": {"error": "the warehouse is stopped"}})),
        }
    });
    let project = workspace(&server);
    let answer = project.call("dbx_genie", json!({"question": "How many?"}), &[]).ok()["structured"].clone();
    assert_eq!(
        [&answer["answer"], &answer["conversation_id"], &answer["queries"][0]["sql"]],
        ["Two.", "c", "SELECT n FROM t"]
    );
    assert_eq!(answer["queries"][0]["rows"], json!([["1"], ["2"]]));
    assert_eq!(body(&server.seen()[0]), json!({"content": "How many?"}));
    let follow_up = project.call("dbx_genie", json!({"question": "And now?", "conversation_id": "c"}), &[]);
    assert_has(follow_up.fails("tool_error"), "the warehouse is stopped");
    assert_has(
        project.call("dbx_genie", json!({"question": "?", "space": "../x"}), &[]).fails("tool_error"),
        "not an id",
    );
    assert!(server.seen().iter().all(|request| request.headers["authorization"] == format!("Bearer {TOKEN}")));
}

#[test]
fn vector_search_follows_pages_and_an_error_is_not_an_empty_result() {
    let server = Server::start(|request| match request.number {
        1 => reply(json!({
            "manifest": {"column_count": 2, "columns": [{"name": "text"}, {"name": "score"}]},
            "result": {"row_count": 1, "data_array": [["a", 0.9]]}, "next_page_token": "p2",
        })),
        2 => reply(json!({"result": {"row_count": 0}, "next_page_token": "p3"})),
        3 => reply(json!({"result": {"row_count": 1, "data_array": [["b", 0.8]]}, "next_page_token": ""})),
        _ => Response::Full(404, vec![], json!({"error_code": "NOT_FOUND", "message": "no such index"}).to_string()),
    });
    let project = workspace(&server);
    let search =
        || project.call("dbx_vector_search", json!({"query": "q", "columns": ["text"], "filters": {"year >": 1}}), &[]);
    assert_eq!(
        search().ok()["structured"],
        json!({"columns": ["text", "score"], "rows": [["a", 0.9], ["b", 0.8]], "truncated": false})
    );
    let seen = server.seen();
    assert_eq!(body(&seen[0])["filters_json"], r#"{"year >":1}"#);
    assert_eq!(seen[2].path, "/api/2.0/vector-search/indexes/main.docs.idx/query-next-page");
    assert_eq!(body(&seen[2]), json!({"page_token": "p3"}));
    assert_has(search().fails("tool_error"), "no such index");
}
