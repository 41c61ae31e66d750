//! Finding, listing and calling tools, and the policy over them.

use serde_json::{Value, json};

use crate::support::{Project, Reply, assert_has, section};

fn names(project: &Project) -> Vec<String> {
    let tools = project.run(&["tools"]);
    tools.ok()["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}

#[test]
fn a_tool_that_needs_nothing_loads_and_runs() {
    let project = Project::probe("");
    assert_eq!(names(&project), ["probe_echo", "probe_run"]);
    let reply = project.call("probe_echo", json!({"text": "héllo 世界"}), &[]);
    assert_eq!(reply.text(), "héllo 世界");
    assert_eq!(
        (&reply.json["replayed"], &reply.json["denied"], &reply.json["effects"]),
        (&json!(false), &json!([]), &json!([]))
    );
}

#[test]
fn without_json_stdout_holds_the_result_alone() {
    let project = Project::kit("");
    let reply = Reply::from(&mut project.command(&["call", "kit_steps", r#"{"count": 2}"#]));
    assert_eq!((reply.status, reply.stdout.as_str()), (0, "done\n"));
    assert_eq!(reply.stderr, "kit_steps: step 1\nkit_steps: step 2\n");
    let failed = Reply::from(&mut project.command(&["call", "kit_flaky", r#"{"succeed_on": 2}"#]));
    assert_eq!((failed.status, failed.stdout.as_str()), (1, ""));
    assert_has(failed.stderr, "error (tool_error): attempt 1 failed");
}

#[test]
fn arguments_come_from_stdin_or_a_file_as_editors_save_it() {
    let project = Project::probe("");
    let saved = "\u{feff}{\r\n  \"text\": \"hi\"\r\n}\r\n";
    project.put("arguments.json", saved);
    assert_eq!(project.run(&["call", "probe_echo", "@arguments.json"]).text(), "hi");
    assert_eq!(Reply::with_input(&mut project.command(&["--json", "call", "probe_echo", "-"]), saved).text(), "hi");
}

#[test]
fn bad_arguments_name_the_field_and_what_the_tool_takes() {
    let project = Project::new(&(section("probe", "") + &section("kit", "")));
    for (tool, arguments, said) in [
        ("probe_echo", "{}", "`text` is required"),
        ("probe_echo", r#"{"txet": "a"}"#, "did you mean `text`?"),
        ("probe_run", r#"{"steps": [["a", 1]]}"#, "`steps.0.1` must be a string"),
        ("probe_echo", "[]", "must be a JSON object"),
        ("probe_echo", "{text: 1}", "not JSON"),
        ("kit_steps", r#"{"count": "5"}"#, "`count` is not of type \"integer\""),
        ("kit_steps", r#"{"count": 1, "more": 1}"#, "more"),
        ("kit_steps", "{}", "`kit_steps` takes {count: integer}"),
    ] {
        assert_has(project.run(&["call", tool, arguments]).fails("invalid_arguments"), said);
    }
}

#[test]
fn an_unknown_tool_gets_the_nearest_allowed_name() {
    let project = Project::probe("[policy]\ndeny = ['probe_run']");
    for wrong in ["probe_ecoh", "prboe_echo", "echo", "PROBE_ECHO"] {
        assert_has(project.call(wrong, json!({}), &[]).fails("unknown_tool"), "`probe_echo`");
    }
    assert!(!project.call("probe_rnu", json!({}), &[]).fails("unknown_tool").contains("probe_run"));
}

#[test]
fn a_denied_tool_is_neither_listed_nor_callable() {
    for (policy, rule) in [("deny = ['*_RUN']", "toolcell.toml:4"), ("allow = ['probe_echo']", "add \"probe_run\"")] {
        let project = Project::probe(&format!("[policy]\n{policy}\napprove = ['*']"));
        assert_eq!(names(&project), ["probe_echo"]);
        assert_has(project.steps(&[&["count"]], &["--yes"]).fails("denied"), rule);
    }
}

#[test]
fn an_sdk_tool_gets_its_context_and_returns_every_kind_of_part() {
    let project = Project::kit("");
    let reply = project.call("kit_context", json!({}), &["--key", "k"]);
    let context = json!({"call_id": reply.field("call_id"), "key": "k", "attempt": 1, "caller": "local"});
    assert_eq!(reply.text().parse::<Value>().unwrap(), context);
    let parts = json!([
        {"type": "text", "text": "hello"},
        {"type": "text", "text": "{\"answer\":42}"},
        {"type": "image", "data": "iVBORw==", "mimeType": "image/png"},
        {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "toolcell:part/4", "mimeType": "application/octet-stream", "blob": "AAEC"}},
        {"type": "resource", "resource": {"uri": "kit://notes.txt", "mimeType": "text/plain", "text": "a note"}},
        {"type": "resource", "resource": {"uri": "kit://blob.bin", "mimeType": "application/octet-stream", "blob": "AwQF"}},
    ]);
    assert_eq!(project.call("kit_parts", json!({}), &[]).ok()["content"], parts);
    let failed = project.call("kit_flaky", json!({"succeed_on": 2}), &[]);
    failed.fails("tool_error");
    assert_eq!((&failed.json["error"]["kind"], &failed.json["error"]["retryable"]), (&json!("flaky"), &json!(true)));
}

#[test]
fn access_is_what_is_both_declared_and_granted() {
    let project = Project::kit("write = ['.']\nenv = { REGION = 'eu', OTHER = 'x' }");
    project.put("data/a", "declared");
    project.put("b", "not declared");
    assert_eq!(project.call("kit_peek", json!({"path": "data/a"}), &[]).text(), "declared");
    project.call("kit_peek", json!({"path": "b"}), &[]).fails("tool_error");
    project.call("kit_save", json!({"path": "data/a", "text": "x"}), &["--yes"]).fails("tool_error");
    assert_eq!(project.call("kit_env", json!({}), &[]).ok()["structured"], json!({"REGION": "eu"}));
}

#[test]
fn inspect_shows_what_a_component_offers_and_asks_for() {
    let project = Project::new("not even TOML");
    let shown = Reply::from(&mut project.bare(&["inspect", "kit.wasm"])).stdout;
    for part in ["wipe {} destructive", "write data/out", "the secret KIT_TOKEN", "the variable REGION"] {
        assert_has(&shown, part);
    }
    let plain = Reply::from(&mut project.bare(&["--json", "inspect", "probe.wasm"]));
    assert_eq!((plain.field("kind"), &plain.ok()["tools"][0]["name"]), ("plain", &json!("echo")));
    assert_has(
        Reply::from(&mut project.bare(&["--json", "inspect", "toolcell.toml"])).fails("config"),
        "not a WebAssembly",
    );
}

#[test]
fn bad_usage_is_one_json_object_too() {
    assert_has(Project::probe("").run(&["call", "probe_echo", "--frob"]).fails("config"), "--frob");
}

#[test]
fn a_rate_limit_holds_across_processes() {
    let project = Project::probe("rate_limit = '3/h'");
    let calls: Vec<_> = (0..6).map(|_| project.start_steps(&[&["count"]], &[])).collect();
    let (passed, refused): (Vec<_>, Vec<_>) = calls.into_iter().map(Reply::of).partition(|reply| reply.status == 0);
    assert_eq!(passed.len(), 3);
    refused.iter().for_each(|reply| assert_has(reply.fails("rate_limited"), "3/1h"));
    assert_eq!(project.call("probe_echo", json!({"text": "its own limit"}), &[]).text(), "its own limit");
}

#[test]
fn the_cache_serves_read_tools_until_grants_or_files_change() {
    let grants = "cache = '1h'\nread = ['data']\nwrite = ['data/out']";
    let project = Project::kit(grants);
    let random = || project.call("kit_random", json!({}), &[]).text().to_owned();
    let first = random();
    assert_eq!(random(), first);
    project.put("toolcell.toml", section("kit", &format!("{grants}\nhide = ['*.pem']")));
    let second = random();
    assert_ne!(second, first);
    for _ in 0..2 {
        let saved = project.call("kit_save", json!({"path": "data/out/a", "text": "x"}), &[]);
        assert_eq!(saved.ok()["cached"], false);
    }
    assert_ne!(random(), second);
}
