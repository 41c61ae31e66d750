//! Rust: the template and the example.

use std::process::Command;

use serde_json::json;

use super::{run_in, with_toolchains};
use crate::support::{Project, Reply, assert_has, repository};

/// Builds share one folder, outside the tool's.
fn project() -> Project {
    Project::new("").with_env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/rust-tools"))
}

#[test]
fn the_template_works_inside_another_workspace() {
    let project = project();
    project.put("Cargo.toml", "[workspace]\nresolver = '3'");
    super::scaffold_and_call(&project, "rust");
    assert!(!project.root.join("demo/target").exists());

    let mut cargo = with_toolchains(project.around(Command::new("cargo")));
    assert_has(Reply::from(cargo.arg("test").current_dir(project.root.join("demo"))).stdout, "ok. 1 passed");

    project.put("demo/src/lib.rs", project.get("demo/src/lib.rs").unwrap().replace("Ok(format", "Okay(format"));
    let broken = run_in(&project, "demo", &["build"]);
    broken.fails("build");
    assert_has(broken.stderr, "src/lib.rs:");
}

#[test]
fn a_program_with_a_manifest_is_built_as_a_command() {
    let project = project();
    project.put("demo/Cargo.toml", "[package]\nname = 'demo'\nedition = '2024'\n[workspace]");
    project.put("demo/src/main.rs", "fn main() { print!(\"{}\", std::env::args().count()) }");
    project.put("demo/tool.toml", "[[tools]]\nname = 'count'\nargs = ['a', 'b']");
    project.put("demo/cases.toml", "[[case]]\ntool = 'count'\nexpect.text = '3'");
    run_in(&project, "demo", &["test"]).ok();
}

#[test]
fn the_example_builds_and_passes_its_cases() {
    let (project, example) = (project(), repository().join("examples/word-count"));
    let out = project.root.join("words.wasm");
    run_in(&project, example.to_str().unwrap(), &["build", "--out", out.to_str().unwrap()]).ok();
    for file in ["toolcell.toml", "cases.toml", "notes/plan.txt"] {
        project.put(file, std::fs::read(example.join(file)).unwrap());
    }
    project.run(&["test"]).ok();
    assert_eq!(project.call("words_count", json!({"path": "notes/plan.txt"}), &[]).ok()["structured"]["words"], 12);
}
