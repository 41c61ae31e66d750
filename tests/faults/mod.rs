//! A disk that is full, a state folder that is read-only or damaged, a stdout that is closed, and a terminal that goes away.

mod disk;
mod state;
mod streams;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Barrier};

use serde_json::json;

use crate::agent::{agent, model, says};
use crate::support::Project;
use crate::support::server::{Response, Server};

/// The binary with `--json`, once a shell has run `setup`.
pub fn under(project: &Project, setup: &str, args: &[&str]) -> Command {
    let mut shell = project.around(Command::new("/bin/sh"));
    let script = format!(r#"{setup} && exec "$0" --json --config toolcell.toml "$@""#);
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_toolcell")]).args(args);
    shell
}

/// Every file under a folder. Links are not followed.
pub fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let of = |entry: fs::DirEntry| match entry.file_type().unwrap() {
        kind if kind.is_dir() => files(&entry.path()),
        kind if kind.is_file() => [(entry.path(), fs::read(entry.path()).unwrap())].into(),
        _ => BTreeMap::new(),
    };
    fs::read_dir(folder).unwrap().flat_map(|entry| of(entry.unwrap())).collect()
}

/// A server that answers once the test has met it at the barrier.
pub fn held() -> (Server, Arc<Barrier>) {
    let release = Arc::new(Barrier::new(2));
    let held = release.clone();
    (Server::start(move |_| (held.wait(), Response::ok("through")).1), release)
}

const WRITE: &str = r#"{"steps": [["write", "data/a", "new"], ["write", "data/b", "new"]]}"#;

/// A project with something to lose, and the id of a call that it can undo.
fn lived_in() -> (Project, String) {
    let project = Project::probe(&format!("write = ['data']\n{}", agent(&model(&[says("done")]).url, "")));
    project.put("data/a", "first");
    project.put("cases.jsonl", "\"hello\"\n");
    let id = project.steps(&[&["write", "data/a", "old"]], &["--yes", "--key", "early"]).field("call_id").into();
    project.run(&["memory", "remember", "likes tea"]).ok();
    (project, id)
}

/// The commands that write to the store, and then end.
fn writers(undo: &str) -> [Vec<&str>; 5] {
    [
        vec!["call", "probe_run", WRITE, "--yes"],
        vec!["ask", "hello"],
        vec!["undo", undo],
        vec!["memory", "remember", "likes rain"],
        vec!["eval", "cases.jsonl"],
    ]
}

/// What [`lived_in`] stored is all there.
#[track_caller]
fn assert_whole(project: &Project) {
    project.run(&["audit", "verify"]).ok();
    assert_eq!(project.steps(&[&["write", "data/a", "old"]], &["--key", "early"]).ok()["replayed"], true);
    let memories = project.run(&["memory", "list"]).ok()["memories"].as_array().unwrap().clone();
    assert!(memories.iter().any(|memory| memory["text"] == json!("likes tea")));
}
