//! WASI commands as tools.

use serde_json::{Value, json};
use wasi_preview1_component_adapter_provider::WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER as ADAPTER;

use crate::support::{Project, assert_has, section};

const MANIFEST: &str = r#"
capabilities.write = ["data"]

[[tools]]
name = "cat"
effect = "read"

[[tools]]
name = "count"
input_schema = { type = "object", properties = { text = { type = "string" } } }
output_schema = '{"type": "object", "required": ["n"]}'
stdin = "{text}"

[[tools]]
name = "argv"
args = [{ if = "loud", then = "-v" }, ["-n", "{n}"], "{word}", "--", "{rest}"]
[tools.input_schema]
type = "object"
properties = { loud.type = "boolean", n = { type = "integer", default = 3 }, word.type = "string", rest.type = "array" }

[[tools]]
name = "fail"
input_schema = { type = "object", properties = { text.type = "string", pad.type = "array" } }
args = ["{pad}"]
stdin = "{text}"
success = [0, 3]

[[tools]]
name = "read"
input_schema = { type = "object", properties = { path.type = "string" } }
args = ["{path}"]

[[tools]]
name = "write"
input_schema = { type = "object", properties = { path.type = "string", text.type = "string" } }
args = ["{path}"]
stdin = "{text}"

[[tools]]
name = "undone"
args = ["data/undone"]

[[tools]]
name = "bytes"

[[tools]]
name = "badge"
mime_type = "image/png"

[[tools]]
name = "hog"

[[tools]]
name = "yes"

[[tools]]
name = "spin"
"#;

fn module() -> Vec<u8> {
    wat::parse_str(include_str!("guests/wat/command.wat")).unwrap()
}

fn project(grants: &str) -> Project {
    let project = Project::new(&section("cmd", grants));
    project.put("cmd.wasm", module());
    project.put("cmd.toml", MANIFEST);
    project
}

fn digest(project: &Project) -> Value {
    project.run(&["inspect", "cmd.wasm"]).ok()["digest"].clone()
}

#[test]
fn json_goes_in_and_stdout_comes_out_of_a_module_or_a_component() {
    let project = project("");
    let encoder = wit_component::ComponentEncoder::default().module(&module()).unwrap();
    for wasm in [module(), encoder.adapter("wasi_snapshot_preview1", ADAPTER).unwrap().encode().unwrap()] {
        project.put("cmd.wasm", wasm);
        let arguments = json!({"text": "é世".repeat(20_000)});
        assert_eq!(project.call("cmd_cat", arguments.clone(), &[]).text().parse::<Value>().unwrap(), arguments);
        assert_eq!(project.run(&["inspect", "cmd.wasm"]).ok()["kind"], "command");
    }
}

#[test]
fn an_output_schema_makes_the_result_structured_and_is_enforced() {
    let project = project("");
    let count = |text: &str| project.call("cmd_count", json!({ "text": text }), &[]);
    assert_eq!(count("{\"n\": 2}\n").ok()["structured"], json!({"n": 2}));
    assert_has(count("{}").fails("tool_error"), "output schema");
    assert_has(count("two").fails("tool_error"), "bad JSON");
}

#[test]
fn bytes_that_are_not_text_come_back_whole() {
    let project = project("");
    assert_eq!(project.call("cmd_bytes", json!({}), &[]).ok()["content"][0]["resource"]["blob"], "iVBOR/8=");
    let image = json!({"type": "image", "data": "iVBOR/8=", "mimeType": "image/png"});
    assert_eq!(project.call("cmd_badge", json!({}), &[]).ok()["content"][0], image);
}

#[test]
fn arguments_map_to_argv_with_no_shell_and_cannot_pose_as_options() {
    let project = project("");
    let argv = |arguments| project.call("cmd_argv", arguments, &[]);
    let reply = argv(json!({"loud": true, "word": "a b; $(c) *", "rest": ["-rf", ""]}));
    assert_eq!(reply.text().replace('\0', "|"), "argv|-v|-n|3|a b; $(c) *|--|-rf||");
    assert_has(argv(json!({"word": "--output=x"})).fails("invalid_arguments"), "`word` starts with `-`");
    argv(json!({"unknown": 1})).fails("invalid_arguments");
}

#[test]
fn the_longest_command_line_arrives_whole() {
    let project = project("");
    let argv = |word: usize| {
        project.put("arguments", json!({"word": "x".repeat(word), "rest": vec!["y".repeat(400); 2043]}).to_string());
        project.run(&["call", "cmd_argv", "@arguments"])
    };
    assert_eq!(argv(32 << 10).text().matches('\0').count(), 2048);
    argv((32 << 10) + 1).fails("limit");
}

#[test]
fn a_failure_has_the_exit_status_and_both_ends_of_stderr() {
    let project = project("");
    let fail =
        |text: &str, status: usize| project.call("cmd_fail", json!({"text": text, "pad": vec!["x"; status - 1]}), &[]);
    assert_has(fail("no such row\n", 2).fails("tool_error"), "exited with status 2: no such row");
    let long = fail(&format!("first{}last", ".".repeat(100_000)), 1).fails("tool_error");
    assert!(long.contains("first") && long.contains("last") && long.len() < 5000, "{}", long.len());
    fail("listed in `success`", 3).ok();
    assert_eq!(fail("busy", 75).json["error"]["retryable"], true);
}

#[test]
fn files_are_staged_confirmed_and_denied_as_for_any_tool() {
    let project = project("write = ['.']");
    project.put("data/a", "old");
    project.put("undeclared", "private");
    let write = |flags| project.call("cmd_write", json!({"path": "data/a", "text": "new"}), flags);
    write(&[]).fails("unconfirmed");
    project.call("cmd_undone", json!({}), &["--yes"]).fails("tool_error");
    assert_eq!((project.get("data/a").unwrap().as_str(), project.get("data/undone")), ("old", None));
    write(&["--yes"]).ok();
    assert_eq!(project.call("cmd_read", json!({"path": "data/a"}), &[]).text(), "new");
    let denied = project.call("cmd_read", json!({"path": "undeclared"}), &[]);
    denied.fails("tool_error");
    assert_has(&denied.json["denied"], "undeclared");
}

#[test]
fn limits_end_a_command() {
    project("output = '1MiB'").call("cmd_yes", json!({}), &[]).fails("limit");
    project("timeout = '100ms'").call("cmd_spin", json!({}), &[]).fails("timeout");
    project("memory = '1MiB'").call("cmd_cat", json!({}), &[]).fails("limit");
}

#[test]
fn a_module_may_take_all_of_its_memory_for_its_heap() {
    for memory in ["8MiB", "4GiB"] {
        assert_eq!(project(&format!("memory = '{memory}'")).call("cmd_hog", json!({}), &[]).text(), "{}\n");
    }
    assert_has(project("memory = '7MiB'").call("cmd_hog", json!({}), &[]).fails("limit"), "7 MiB of memory");
}

#[test]
fn no_tool_can_write_or_plant_a_manifest() {
    let project = project(&section("probe", "write = ['.']"));
    let steps: &[&[&str]] = &[&["write", "cmd.toml", ""], &["remove", "cmd.toml"], &["write", "probe.toml", ""]];
    assert_eq!(project.steps(steps, &["--yes"]).verdicts(), ["err"; 3]);
    assert_eq!((project.get("cmd.toml").unwrap().as_str(), project.get("probe.toml")), (MANIFEST, None));
}

#[test]
fn the_digest_and_with_it_the_result_cache_follow_the_manifest() {
    let project = project("cache = '1h'");
    let cached = || project.call("cmd_cat", json!({}), &[]).ok()["cached"] == true;
    let before = digest(&project);
    assert_eq!([cached(), cached()], [false, true]);
    project.put("cmd.toml", MANIFEST.replace("effect = \"read\"", "effect = \"read\"\nargs = ['-x']"));
    assert!(digest(&project) != before && !cached());
}

#[test]
fn an_embedded_manifest_makes_one_file_and_one_beside_it_comes_first() {
    let project = project("");
    let names = || project.run(&["tools"]).ok()["tools"].as_array().unwrap().len();
    project.run(&["embed", "cmd.wasm"]).ok();
    std::fs::remove_file(project.root.join("cmd.toml")).unwrap();
    assert_eq!((names(), project.call("cmd_cat", json!({}), &[]).text()), (12, "{}\n"));

    let before = digest(&project);
    project.put("broken.toml", "[[tools]]\nnam = 'cat'");
    assert_has(project.run(&["embed", "cmd.wasm", "broken.toml"]).fails("config"), "broken.toml:2");
    assert_has(project.run(&["embed", "kit.wasm", "broken.toml"]).fails("config"), "broken.toml:2");
    assert_eq!(digest(&project), before);
    project.put("cmd.toml", "[[tools]]\nname = 'cat'");
    assert_eq!(names(), 1);
    assert_has(project.run(&["embed", "kit.wasm", "cmd.toml"]).fails("config"), "not a WASI command");
}

#[test]
fn the_error_for_a_missing_manifest_shows_one_that_works() {
    let project = project("");
    std::fs::remove_file(project.root.join("cmd.toml")).unwrap();
    let said = project.run(&["tools"]).fails("config");
    assert_has(&said, "`cmd.toml`");
    project.put("cmd.toml", &said[said.find("[[tools]]").unwrap()..]);
    assert_eq!(project.run(&["tools"]).ok()["tools"][0]["name"], "cmd_run");
}

#[test]
fn a_bad_manifest_fails_the_load() {
    let project = project("");
    for (manifest, said) in [
        ("[[tools]]\nname = 'cat'\nefect = 'read'", "cmd.toml:3: unknown key `efect`\ndid you mean `effect`?"),
        ("[[tools]]\nname = 'cat'\ninput_schema = { type = 'object', required = 5 }", "a schema of `cat`"),
    ] {
        project.put("cmd.toml", manifest);
        assert_has(project.run(&["tools"]).fails("config"), said);
    }
}
