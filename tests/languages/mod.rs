//! Each language from `toolcell new` to a call, with its real toolchain.

mod c;
mod go;
mod javascript;
mod python;
mod rust;
mod suite;

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::support::{Project, Reply, assert_has, repository, section};

/// The variables that toolchains need, by the start of their names in upper case.
const PASSED: &[&str] = &[
    "PATH",
    "HOME",
    "TMPDIR",
    "CARGO_HOME",
    "CARGO_HTTP_",
    "CARGO_NET_",
    "CARGO_REGISTR",
    "RUSTUP_",
    "PIP_",
    "PYENV_",
    "UV_",
    "NPM_",
    "NODE_",
    "GO",
    "WASI_SDK_PATH",
    "SSL_",
    "REQUESTS_CA",
    "CURL_CA",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
];

/// Gives a command, whose environment the harness has cleared, what toolchains need.
pub fn with_toolchains(mut command: Command) -> Command {
    let passed = |name: &str| PASSED.iter().any(|start| name.to_uppercase().starts_with(start));
    command.envs(std::env::vars().filter(|(name, _)| passed(name)));
    command
}

/// Runs toolcell with `--json` in `folder`, which is absolute or starts at the project's, with the toolchains at hand.
pub fn run_in(project: &Project, folder: &str, args: &[&str]) -> Reply {
    Reply::from(&mut with_toolchains(project.bare(&[&["--json", "-C", folder], args].concat())))
}

/// Scaffolds, builds, tests and calls the template of `language`, in the folder `demo` of the project that it gives.
pub fn from_nothing_to_a_call(language: &str) -> Project {
    let project = Project::new("");
    scaffold_and_call(&project, language);
    project
}

/// What `build` says of the tool `demo` when `path` has `to` in place of `from`.
pub fn refusal(project: &Project, path: &str, from: &str, to: &str) -> String {
    let original = project.get(path).unwrap();
    project.put(path, original.replace(from, to));
    let reply = run_in(project, "demo", &["build"]);
    project.put(path, original);
    reply.fails("build")
}

/// What `build` says of the template of `language` when no toolchain is on the PATH.
pub fn without_toolchains(language: &str) -> String {
    let project = Project::new("").with_env("PATH", "/nonexistent");
    project.run(&["new", "demo", "--lang", language]).ok();
    Reply::from(&mut project.bare(&["--json", "-C", "demo", "build"])).fails("config")
}

/// The component of the tool `demo`, which must tell nothing of the machine that built it.
pub fn anonymous_component(project: &Project) -> Vec<u8> {
    let component = std::fs::read(project.root.join("demo/demo.wasm")).unwrap();
    let text = String::from_utf8_lossy(&component);
    for own in [project.root.to_str().unwrap(), &std::env::var("PATH").unwrap()] {
        assert!(!text.contains(own), "the component holds `{own}`");
    }
    component
}

/// A project that loads the build of `sources`, a folder of the repository, as the section `name`.
pub fn built(sources: &str, name: &str, grants: &str) -> Project {
    let project = Project::new(&section(name, grants));
    std::fs::copy(build_copy(sources), project.root.join(format!("{name}.wasm"))).unwrap();
    project
}

/// Builds a copy of a folder of the repository, so that the checkout stays clean, and gives the component's path.
pub fn build_copy(sources: &str) -> PathBuf {
    let project = Project::new("");
    let copied = Command::new("cp").arg("-RL").arg(repository().join(sources)).arg(project.root.join("tool")).status();
    assert!(copied.unwrap().success());
    let component = PathBuf::from(format!("{}/{}.wasm", env!("CARGO_TARGET_TMPDIR"), sources.replace('/', "-")));
    run_in(&project, "tool", &["build", "--out", component.to_str().unwrap()]).ok();
    component
}

fn scaffold_and_call(project: &Project, language: &str) {
    project.run(&["new", "demo", "--lang", language]).ok();
    assert_eq!(run_in(project, "demo", &["build"]).ok()["tools"], json!(["greet"]));
    assert_has(run_in(project, "demo", &["call", "demo_greet", r#"{"name": "Ada"}"#]).text(), "Ada");
    run_in(project, "demo", &["test", "--no-build"]).ok();
}
