use serde_json::json;

use super::{customers, query, rows, shop, tool_names};
use crate::support::assert_has;

const QUERIES: &str = "
    [tools.sql.queries.spent]
    connection = 'db'
    description = 'What a customer has spent.'
    sql = 'SELECT sum(total) FROM orders JOIN customers c ON c.id = customer WHERE name = :name AND total >= :least'
    params = { name = 'string', least = { type = 'number', default = 0, minimum = 0 } }
    [tools.sql.queries.add]
    connection = 'db'
    sql = 'INSERT INTO customers (name) VALUES (:name) RETURNING name'
    params.name = { type = 'string', optional = true }
    write = true
    [tools.sql.queries.unmarked]
    connection = 'db'
    sql = 'DELETE FROM orders'";

#[test]
fn a_named_query_is_a_tool_with_typed_arguments() {
    let project = shop("", QUERIES);
    let tool = project.run(&["tools"]).ok()["tools"][1].clone();
    assert_eq!(
        [&tool["name"], &tool["description"], &tool["effect"]],
        ["sql_spent", "What a customer has spent.", "read"]
    );
    assert_eq!(tool["input_schema"]["required"], json!(["name"]));
    let spent = |arguments| project.call("sql_spent", arguments, &[]);
    assert_eq!(rows(&spent(json!({"name": "Ada"}))), json!([[29.5]]));
    assert_eq!(rows(&spent(json!({"name": "Ada", "least": 10}))), json!([[20.0]]));
    assert_eq!(rows(&spent(json!({"name": "' OR ''='"}))), json!([[null]]));
    for wrong in
        [json!({}), json!({"name": 1}), json!({"name": "a", "least": -1}), json!({"name": "a", "sql": "SELECT 1"})]
    {
        spent(wrong).fails("invalid_arguments");
    }
}

#[test]
fn named_queries_grant_nothing_else() {
    let project = shop("", QUERIES);
    assert_eq!(tool_names(&project), ["sql_add", "sql_spent", "sql_unmarked"]);
    assert_has(query(&project, "SELECT * FROM customers").fails("tool_error"), "not in `sql_read`");
    project.call("sql_schema", json!({}), &[]).fails("tool_error");
    assert_has(project.call("sql_unmarked", json!({}), &["--yes"]).fails("tool_error"), "can only read");
    project.call("sql_add", json!({"name": "Cy"}), &[]).fails("unconfirmed");
    assert_eq!(rows(&project.call("sql_add", json!({}), &["--yes"])), json!([[null]]));
    assert_eq!(customers(&project), 3);
}

#[test]
fn policy_rules_a_named_query_like_any_tool() {
    let project = shop("", &format!("{QUERIES}\n[policy]\ndeny = ['sql_spent']\napprove = ['sql_add']"));
    project.call("sql_spent", json!({"name": "Ada"}), &[]).fails("denied");
    project.call("sql_add", json!({"name": "Cy"}), &[]).ok();
}
