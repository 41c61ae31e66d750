//! Configs, files and arguments that people give.

use std::fs::File;

use serde_json::{Value, json};

use super::{Table, sparse, x};
use crate::agent::{agent, model, says};
use crate::support::{Project, Reply, section};

#[test]
fn configs() {
    let mut table = Table::default();
    let oci = |reference: String| format!("[tools.a]\nsource = 'oci://127.0.0.1:1/{reference}'");
    let key = |user: &str| format!("[server.keys.a]\nhash = 'sha256:{}'\nuser = '{user}'", "0".repeat(64));
    for (config, code, said) in [
        (format!("#{}", x((1 << 20) - 1)), "ok", ""),
        (format!("#{}", x(1 << 20)), "config", "larger than 1 MiB"),
        (section("probe", "memory = '4GiB'\nretries = 10\ntimeout = '99y'"), "ok", ""),
        (section("probe", "memory = '4097MiB'"), "config", "above 4 GiB"),
        (section("probe", "retries = 11"), "config", "above 10"),
        (section("probe", "timeout = '101y'"), "config", "100 years"),
        ("[providers.openai]\nretries = 11".into(), "config", "above 10"),
        ("[connections.db]\nsqlite = 'a.db'\nmax_bytes = '16MiB'".into(), "config", "15 MiB"),
        (format!("[agents.{}]", x(48)), "ok", ""),
        (format!("[agents.{}]", x(49)), "config", "up to 48"),
        ("[[agent.guardrails]]\non = 'input'\npatterns = ['(a{1000}){1000}']".into(), "config", "limit"),
        (oci(format!("a:{}", x(129))), "config", "1 to 128"),
        (oci(format!("{}:1", x(256))), "config", "a repository"),
        (key(&x(256)), "ok", ""),
        (key(&x(257)), "config", "user"),
    ] {
        table.row(Project::new(&config).run(&["tools"]), code, said);
    }
    for (file, size, said) in [(".env", 1 << 20, "1 MiB"), ("toolcell.lock", 32 << 20, "32 MiB")] {
        let project = Project::probe("");
        sparse(&project, file, size + 1);
        table.row(project.run(&["tools"]), "config", said);
    }
}

#[test]
fn files_and_arguments_of_commands() {
    let model = model(&[says("done")]);
    let (project, mut table) = (Project::probe(&agent(&model.url, "")), Table::default());
    sparse(&project, "33", (32 << 20) + 1);
    sparse(&project, "257", (256 << 20) + 1);
    project.put("20.txt", x(20 << 20));
    project.put("small.txt", "a");
    project.put("many.jsonl", "\"a\"\n".repeat(100_001));
    project.put("costly.jsonl", r#"{"input": "a", "pattern": "(a{1000}){1000}"}"#);
    project.put("wide.jsonl", x((1 << 20) + 1));
    let attaching = |file: &'static str, count: usize| [&["ask", "go"][..], &["-a", file].repeat(count)].concat();
    let (longest, long, name, deep) = (x(1024), x(1025), x(129), "[".repeat(129) + &"]".repeat(129));
    let steps = r#"{"steps": []}"#;
    for (args, code, said) in [
        (vec!["call", "probe_run", "@33"], "limit", "32 MiB"),
        (vec!["call", "probe_run", &deep], "invalid_arguments", "recursion"),
        (vec!["call", "probe_run", steps, "--key", &longest], "ok", ""),
        (vec!["call", "probe_run", steps, "--key", &long], "invalid_arguments", "1 to 1024"),
        (attaching("33", 1), "config", "20 MiB"),
        (attaching("20.txt", 4), "config", "64 MiB"),
        (attaching("small.txt", 100), "ok", "done"),
        (attaching("small.txt", 101), "config", "100 files"),
        (vec!["ask", "go", "--run-id", &name[1..]], "ok", "done"),
        (vec!["ask", "go", "--run-id", &name], "config", "up to 128"),
        (vec!["ask", "go", "--session", &name], "config", "up to 128"),
        (vec!["eval", "257"], "config", "256 MiB"),
        (vec!["eval", "many.jsonl"], "config", "100000 cases"),
        (vec!["eval", "costly.jsonl"], "config", "limit"),
        (vec!["eval", "many.jsonl", "-j", "257"], "config", "256"),
        (vec!["memory", "import", "wide.jsonl"], "limit", "1 MiB"),
        (vec!["new", &name[..33]], "config", "1 to 32"),
    ] {
        table.row(project.run(&args), code, said);
    }
    let piped = File::open(project.root.join("33")).unwrap();
    table.row(Reply::from(project.command(&["--json", "ask"]).stdin(piped)), "limit", "32 MiB");
}

#[test]
fn memories() {
    let (project, mut table) = (Project::new(""), Table::default());
    let tags = |count: usize| (0..count).map(|n| n.to_string()).collect::<Vec<_>>();
    let nested = |depth: usize| (0..depth).fold(json!(1), |inner, _| json!({"a": inner}));
    for (field, most, beyond, said) in [
        ("text", json!(x(32 << 10)), json!(x((32 << 10) + 1)), "32 KiB"),
        ("tags", json!(tags(64)), json!(tags(65)), "64 tags"),
        ("tags", json!([x(1024)]), json!([x(1025)]), "1 KiB"),
        ("key", json!(x(1024)), json!(x(1025)), "1 KiB"),
        ("metadata", json!({"a": x(16_000)}), json!({"a": x(16 << 10)}), "16 KiB"),
        ("metadata", nested(32), nested(34), "32 levels"),
    ] {
        for (value, code, said) in [(most, "ok", ""), (beyond, "limit", said)] {
            let mut memory = json!({"kind": "memory", "text": "tea"});
            memory[field] = value;
            project.put("one.jsonl", memory.to_string());
            table.row(project.run(&["memory", "import", "one.jsonl"]), code, said);
        }
    }
    table.row(project.run(&["memory", "remember", "tea", "-n", &x(64)]), "ok", "");
    table.row(project.run(&["memory", "remember", "tea", "-n", &x(65)]), "invalid_arguments", "64");
    table.row(project.run(&["memory", "recall", "tea", "--limit", "1001"]), "invalid_arguments", "1 to 1000");
}

#[test]
fn statements() {
    let config = "[connections.db]\nsqlite = 'a.db'\n[tools.sql]\nsource = 'builtin:sql'\nsql_read = ['db']";
    let (project, mut table) = (Project::new(config), Table::default());
    rusqlite::Connection::open(project.root.join("a.db")).unwrap().execute_batch("CREATE TABLE t (a)").unwrap();
    let query = |sql: &str, params: Vec<Value>| project.call("sql_query", json!({"sql": sql, "params": params}), &[]);
    let rows = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n";
    for (reply, code, said) in [
        (query(&format!("SELECT 1 --{}", x((64 << 10) - 11)), vec![]), "ok", ""),
        (query(&format!("SELECT 1 --{}", x(64 << 10)), vec![]), "tool_error", "64 KiB"),
        (query("SELECT ?", vec![json!(1); 10_001]), "tool_error", "10000 parameters"),
        (query("SELECT 'a' LIKE ?", vec![json!(x(256))]), "ok", ""),
        (query("SELECT 'a' LIKE ?", vec![json!(x(257))]), "tool_error", "pattern"),
        (query(rows, vec![]), "ok", r#""row_count":1000,"#),
    ] {
        table.row(reply, code, said);
    }
}

#[test]
fn what_the_record_keeps_of_arguments() {
    let project = Project::probe("");
    for size in [16_000, 16 << 10] {
        project.call("probe_echo", json!({"text": x(size)}), &[]).ok();
    }
    let kept: Vec<_> = project.records().iter().map(|record| record["arguments"]["text"].is_string()).collect();
    assert_eq!(kept, [true, false]);
}

#[test]
fn a_plan_of_too_many_steps_is_not_run() {
    let steps: Vec<_> = (0..257).map(|n| json!({"id": n, "tool": "probe_echo", "arguments": {"text": "a"}})).collect();
    let model = model(&[says(&json!({ "steps": steps }).to_string()), says("done")]);
    let project = Project::probe(&agent(&model.url, "planner = 'plan'"));
    let reply = project.run(&["ask", "go"]);
    crate::support::assert_has(&reply.stderr, "256 steps");
    assert_eq!(reply.ok()["tool_calls"], 0);
}
