//! `toolcell eval`, against a scripted model.

mod replay;
mod url;

use serde_json::{Value, json};

use crate::agent::{project, says, steps};
use crate::support::server::{Response, Server};
use crate::support::{Project, Reply, assert_has, until};

/// Repeats what it is asked. `do STEP…` has the probe take that step, and a judge passes polite answers.
fn model() -> Server {
    Server::start(|request| {
        let body: Value = request.body.parse().unwrap();
        let last = body["messages"].as_array().unwrap().last().unwrap();
        let text = last["content"].as_str().unwrap_or_default();
        match (text.parse::<Value>().unwrap_or_default()["answer"].as_str(), text) {
            (Some("mumble"), _) => says("Hard to say."),
            (Some(answer), _) => says(if answer.contains("please") { "PASS\nPolite." } else { "FAIL\nCurt." }),
            _ if last["role"] == "tool" => says("done"),
            (_, "break") => Response::Full(400, vec![], "{}".into()),
            (_, "hang") => Response::Hang,
            _ => text
                .strip_prefix("do ")
                .map_or_else(|| says(text), |step| steps(&[&step.split(' ').collect::<Vec<_>>()])),
        }
    })
}

fn eval(project: &Project, rows: &[Value], flags: &[&str]) -> Reply {
    project.put("cases.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    project.run(&[&["eval", "cases.jsonl"], flags].concat())
}

fn statuses(reply: &Reply) -> Vec<&str> {
    let cases = reply.json["cases"].as_array().unwrap_or_else(|| panic!("{reply:#?}"));
    cases.iter().map(|case| case["status"].as_str().unwrap()).collect()
}

#[test]
fn each_scorer_passes_and_fails_and_an_error_is_never_a_pass() {
    let (rows, expected): (Vec<_>, Vec<_>) = [
        (json!("anything"), "pass"),
        (json!({"input": "4", "expected": "4"}), "pass"),
        (json!({"input": "42", "expected": "4"}), "fail"),
        (json!({"question": "a 4 b", "pattern": "\\b4\\b"}), "pass"),
        (json!({"question": "a 4 b", "pattern": "4", "contains": "c"}), "fail"),
        (json!({"prompt": "do read data/a", "tools": ["probe_run"]}), "pass"),
        (json!({"prompt": "do read data/a", "forbidden_tools": "probe_*"}), "fail"),
        (json!({"prompt": "hello", "tools": ["probe_run"]}), "fail"),
        (json!({"messages": [{"role": "user", "content": "tea, please"}], "judge": "Is polite"}), "pass"),
        (json!({"input": "tea", "judge": "Is polite"}), "fail"),
        (json!({"input": "mumble", "judge": "Is polite"}), "error"),
        (json!({"input": "break", "tools": []}), "error"),
    ]
    .into_iter()
    .unzip();
    let project = project(&model(), "", "");
    let reply = eval(&project, &rows, &["--junit", "out/junit.xml", "--output", "out/result.json"]);
    assert_eq!(statuses(&reply), expected);
    assert_has(reply.fails("test"), "5 of 12");
    assert_eq!(project.get("out/result.json").unwrap(), reply.stdout);
    let junit = project.get("out/junit.xml").unwrap();
    assert_eq!(["<testcase ", "<failure ", "<error "].map(|tag| junit.matches(tag).count()), [12, 5, 2], "{junit}");
    eval(&project, &rows, &["--threshold", "41%"]).ok();
    eval(&project, &rows, &["--threshold", "0.42"]).fails("test");
    let shown = Reply::from(&mut project.command(&["eval", "cases.jsonl"]));
    assert_has(&shown.stdout, "cases.jsonl:3");
    assert_has(&shown.stdout, "exact: expected `4`, got `42`");
}

#[test]
fn a_bad_row_or_flag_is_named_before_any_case_runs() {
    let model = model();
    let project = project(&model, "", "");
    project.put("cases.jsonl", "\u{feff}\"a\"\r\n\r\n{\"input\": \"b\",}\r\n");
    assert_has(project.run(&["eval", "cases.jsonl"]).fails("config"), "cases.jsonl:3: ");
    assert_has(eval(&project, &[json!("a"), json!({"input": "b", "agent": "nobody"})], &[]).fails("config"), ":2: ");
    for flags in
        [["--output", "cases.jsonl"], ["--junit", "data"], ["--baseline", "missing.json"], ["--threshold", "80"]]
    {
        eval(&project, &[json!("a")], &flags).fails("config");
    }
    assert!(model.seen().is_empty());
    project.put("cases.jsonl", "\u{feff}\"a\"\r\n\r\n{\"input\": \"b\"}\r\n\r\n");
    assert_eq!(project.run(&["eval", "cases.jsonl"]).ok()["cases"][1]["line"], 3);
}

#[test]
fn effects_happen_only_when_asked_for() {
    let (model, server) = (model(), Server::counting());
    let project = project(&model, &format!("write = ['data']\n{}", server.grant()), "");
    let rows = [json!("do write data/new text"), json!(format!("do http POST {} body", server.at("/x")))];
    eval(&project, &rows, &["--yes"]).ok();
    assert!(project.get("data/new").is_none() && server.seen().is_empty());
    assert_eq!(statuses(&eval(&project, &rows, &["--live"])), ["pass", "error"]);
    eval(&project, &rows, &["--live", "--yes"]).ok();
    assert!(project.get("data/new").is_some() && server.count("POST") == 1);
}

#[test]
fn a_comparison_follows_cases_wherever_their_rows_move() {
    let project = project(&model(), "", "");
    let row = |input: &str, expected: &str| json!({"input": input, "expected": expected});
    let first =
        eval(&project, &[row("a", "a"), row("b", "x"), row("c", "c")], &["-o", "old.json", "--baseline", "last"]);
    let rows = [row("d", "d"), row("b", "b"), row("a", "x")];
    for baseline in ["last", "old.json", first.field("id")] {
        let reply = eval(&project, &rows, &["--baseline", baseline, "--threshold", "0"]);
        let [old, new] = [&first.json["cases"], &reply.ok()["cases"]];
        let changes = ["regressed", "fixed", "added", "removed"].map(|kind| reply.json["comparison"][kind].clone());
        assert_eq!(changes, [&old[0], &old[1], &new[0], &old[2]].map(|case| json!([case["id"]])));
    }
    eval(&project, &rows, &["--baseline", "old.json", "--threshold", "0", "--fail-on-regression"]).fails("test");
}

#[test]
fn as_many_cases_run_at_once_as_asked_and_an_interrupt_or_a_timeout_ends_them() {
    let model = model();
    let project = project(&model, "", "");
    project.put("cases.jsonl", "\"hang\"\n".repeat(5));
    let child = project.start(&["eval", "cases.jsonl", "--concurrency", "3", "--threshold", "0", "-o", "result.json"]);
    until(|| model.seen().len() == 3);
    crate::agent::interrupt(child.id());
    let reply = Reply::of(child);
    reply.fails("cancelled");
    assert_eq!((statuses(&reply), model.seen().len(), project.get("result.json")), (vec!["error"; 5], 3, None));
    assert_eq!(statuses(&eval(&project, &[json!("hang")], &["--timeout", "200ms"])), ["error"]);
}
