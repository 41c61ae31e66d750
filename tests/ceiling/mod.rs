//! The ceiling, rules by caller, and the commands around them.

mod audit;
mod callers;
mod commands;
mod models;
mod people;
mod services;
mod system;
mod tools;

use serde_json::Value;

use crate::support::{Project, Reply};

/// The flags that put a command under the project's `ceiling.toml`.
const UNDER: [&str; 2] = ["--ceiling", "ceiling.toml"];

/// The probe with `grants`, beside a ceiling. `ROOT` in that is the project's folder.
fn project(grants: &str, ceiling: &str) -> Project {
    let project = Project::probe(grants);
    project.put("ceiling.toml", ceiling.replace("ROOT", project.root.to_str().unwrap()));
    project
}

fn under(project: &Project, args: &[&str]) -> Reply {
    project.run(&[&UNDER, args].concat())
}

/// With `--yes`, which must lift nothing.
fn steps(project: &Project, steps: &[&[&str]]) -> Reply {
    project.steps(steps, &[&UNDER[..], &["--yes"]].concat())
}

fn names(listing: &Value) -> Vec<&str> {
    listing["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

/// Checks that each denial names the ceiling and suggests no line, and gives their number.
#[track_caller]
fn denied_by_ceiling(reply: &Reply) -> usize {
    let all = reply.json["denied"].as_array().unwrap();
    let is_the_ceilings =
        |it: &Value| it["reason"].as_str().unwrap().contains("ceiling.toml:") && it["allow"].is_null();
    assert!(all.iter().all(is_the_ceilings), "{all:#?}");
    all.len()
}
