//! Memories, through the command line, the bundled tool and an agent.

mod agent;
mod commands;
#[cfg(feature = "counterparts")]
mod minilm;
#[cfg(feature = "counterparts")]
mod postgres;
mod purge;
mod tool;
mod verify;

use serde_json::{Value, json};

use crate::support::server::{Response, Server};
use crate::support::{Project, Reply, repository};

pub const TOOL: &str = "[tools.memory]\nsource = 'builtin:memory'\nmemories = ['default']\n";

/// With the section `keeper`, followed by `rest`.
fn keeper(rest: &str) -> Project {
    let project = Project::new(&format!("[tools.keeper]\nsource = 'keeper.wasm'\nwrite = ['data']\n{rest}\n"));
    project.put("keeper.wasm", std::fs::read(repository().join("tests/guests/prebuilt/keeper.wasm")).unwrap());
    project
}

fn memory(project: &Project, args: &[&str]) -> Reply {
    project.run(&[&["memory"], args].concat())
}

#[track_caller]
fn remember(project: &Project, text: &str, flags: &[&str]) -> String {
    memory(project, &[&["remember", text], flags].concat()).ok()["id"].as_str().unwrap().into()
}

#[track_caller]
fn texts(answer: &Value) -> Vec<String> {
    answer["memories"].as_array().unwrap().iter().map(|memory| memory["text"].as_str().unwrap().into()).collect()
}

/// The texts in every namespace, the last written first.
#[track_caller]
fn listed(project: &Project) -> Vec<String> {
    texts(memory(project, &["list", "-n", "*"]).ok())
}

/// A provider of embeddings for which drinks are alike, and the config that uses it. It fails on `outage`.
fn provider() -> (Server, String) {
    let server = Server::start(|request| {
        let body: Value = request.body.parse().unwrap();
        let row = |(index, text): (usize, &Value)| {
            let is_drink = ["tea", "beverage"].iter().any(|word| text.as_str().unwrap().contains(word));
            json!({"index": index, "embedding": if is_drink { [1.0, 0.0] } else { [0.0, 1.0] }})
        };
        let data: Vec<_> = body["input"].as_array().unwrap().iter().enumerate().map(row).collect();
        match request.body.contains("outage") {
            true => Response::Full(400, vec![], "{}".into()),
            false => Response::ok(json!({ "data": data }).to_string()),
        }
    });
    let config = format!(
        "[providers.vectors]\napi = 'openai-chat'\nbase_url = '{}/v1'\n[memory]\nembedding = 'vectors/a'\n",
        server.url
    );
    (server, config)
}
