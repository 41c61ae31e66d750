//! Go: the template, and the zip example.

use serde_json::json;

use super::{built, from_nothing_to_a_call, run_in, with_toolchains};
use crate::support::assert_has;

#[test]
fn the_template_builds_tests_and_runs() {
    let project = from_nothing_to_a_call("go");
    let blank = run_in(&project, "demo", &["call", "demo_greet", r#"{"name": " "}"#]);
    assert_has(blank.fails("tool_error"), "status 1: the name is blank");
    let mut native = with_toolchains(std::process::Command::new("go"));
    assert!(native.arg("test").current_dir(project.root.join("demo")).status().unwrap().success());
}

#[test]
fn the_example_packs_and_unpacks_staged_files() {
    let project = built("examples/zip", "zip", "read = ['data']\nwrite = ['out']\ndisk = '3MiB'");
    let text = "0123456789".repeat(200_000);
    project.put("data/deep/a.txt", &text);
    let pack = |archive| project.call("zip_pack", json!({"folder": "data", "archive": archive}), &[]);
    assert_eq!(pack("out/a.zip").ok()["structured"]["files"], json!([{"name": "deep/a.txt", "bytes": text.len()}]));
    project.call("zip_unpack", json!({"archive": "./out/a.zip", "folder": "out/copy"}), &[]).ok();
    assert_eq!(project.get("out/copy/deep/a.txt"), Some(text.clone()));

    let outside = pack("data/a.zip");
    outside.fails("tool_error");
    assert_has(&outside.json["denied"], "data/a.zip");
    project.put("data/b.txt", &text);
    pack("out/b.zip").ok();
    project.call("zip_unpack", json!({"archive": "out/b.zip", "folder": "out/big"}), &[]).fails("limit");
    assert!(!project.root.join("out/big").exists());
}
