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

use crate::support::{Project, Reply, assert_has, repository};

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
