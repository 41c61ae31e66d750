use serde_json::json;

use super::{customers, execute, rows, shop};
use crate::support::{CRASHED, Reply, assert_has};

const WRITE: &str = "sql_write = ['db']";
const ADD: &str = "INSERT INTO customers (name) VALUES ('Cy') RETURNING id";

#[test]
fn a_yes_covers_the_statement_and_the_values_that_were_shown() {
    let project = shop("", WRITE);
    let add = |name: &str| {
        let arguments = json!({"sql": "INSERT INTO customers (name) VALUES (:name)", "params": {"name": name}});
        project.call("sql_execute", arguments, &[])
    };
    let asked = add("Cy");
    asked.fails("unconfirmed");
    let shown = project.run(&["approvals"]).stdout;
    assert_has(&shown, "INSERT INTO customers");
    assert_has(&shown, r#":name = \"Cy\""#);
    project.run(&["approvals", "approve", asked.field("approval_id")]).ok();
    add("Di").fails("unconfirmed");
    assert_eq!(customers(&project), 2);
    assert_eq!(add("Cy").ok()["structured"]["changed"], 1);
    add("Cy").fails("unconfirmed");
    assert_eq!(project.run(&["why", "sql_execute", "sql_write", "db"]).ok()["decision"], "ask");
}

#[test]
fn a_write_is_an_effect_and_happens_once_under_its_key() {
    let project = shop("", WRITE);
    let effect = |applied| json!([{"kind": "statement", "connection": "db", "sql": ADD, "applied": applied}]);
    assert_eq!(execute(&project, ADD, &["--dry-run"]).ok()["effects"], effect(false));
    assert_eq!(customers(&project), 2);
    let [first, second] = [(); 2].map(|()| execute(&project, ADD, &["--yes", "--key", "k"]));
    assert_eq!((rows(&first), &first.json["effects"]), (json!([[3]]), &effect(true)));
    assert_eq!((rows(&second), &second.json["replayed"], customers(&project)), (json!([[3]]), &json!(true), 3));
    assert_eq!(project.run(&["undo", first.field("call_id")]).ok()["not_undone"], effect(true));
    // The chain is never collected, so it keeps none of the statement's values.
    let record = project.records().into_iter().find(|record| record["call_id"] == first.json["call_id"]).unwrap();
    assert_eq!(record["effects"], json!([{"kind": "statement", "connection": "db", "sql": "INSERT", "applied": true}]));
}

#[test]
fn a_write_that_fails_leaves_nothing() {
    let project = shop("", WRITE);
    let reply = execute(&project, "INSERT OR FAIL INTO customers VALUES (7, 'new'), (1, 'taken')", &["--yes"]);
    assert_has(reply.fails("tool_error"), "UNIQUE");
    assert_eq!((&reply.json["effects"], customers(&project)), (&json!([]), 2));
}

#[test]
fn a_crash_at_any_step_repeats_no_write() {
    let mut doubts = 0;
    for step in 1.. {
        let project = shop("", WRITE);
        let arguments = json!({ "sql": ADD }).to_string();
        let call = |key| project.command(&["--json", "--yes", "call", "sql_execute", &arguments, "--key", key]);
        if Reply::from(call("k").env("TOOLCELL_CRASH_AT", step.to_string())).status != CRASHED {
            break;
        }
        let (before, retry) = (customers(&project), Reply::from(&mut call("k")));
        if retry.status != 0 {
            doubts += 1;
            assert_has(retry.fails("in_doubt"), "SQL on db: INSERT");
            Reply::from(&mut call("another")).fails("in_doubt");
            assert_eq!(customers(&project), before, "step {step}");
            let doubt = project.run(&["calls"]).ok()["calls"][0].clone();
            let finding = if before == 3 { "--happened" } else { "--not-happened" };
            project.run(&["calls", "resolve", doubt["call_id"].as_str().unwrap(), finding]).ok();
            Reply::from(&mut call("k")).ok();
        }
        assert_eq!(customers(&project), 3, "step {step}");
    }
    assert_eq!(doubts, 2, "one before the statement, and one after it");
}
