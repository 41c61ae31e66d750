//! An eval of an agent behind a URL.

use serde_json::json;

use super::{eval, model, statuses};
use crate::agent::project;
use crate::support::serve::{Served, TOKEN};
use crate::support::server::{Response, Server};
use crate::support::{Project, assert_has};

#[test]
fn a_served_agent_is_scored_in_a_dry_run() {
    let there = project(&model(), "write = ['data']", "");
    let (served, here) = (Served::start(&there), Project::new(""));
    let talk = json!([{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}]);
    let rows = [
        json!({"input": "do write data/new text", "tools": ["probe_run"]}),
        json!({"messages": talk, "expected": "c"}),
        json!("break"),
    ];
    assert_has(eval(&here, &rows, &["--url", &served.url]).fails("config"), "TOOLCELL_TOKEN");
    let invocations = format!("{}/invocations", served.url);
    assert_eq!(statuses(&eval(&here, &rows, &["--url", &invocations, "--token", TOKEN])), ["pass", "pass", "error"]);
    assert_eq!(there.get("data/new"), None);
    eval(&here.with_env("TOOLCELL_TOKEN", TOKEN), &rows[..1], &["--url", &served.url, "--live"]).ok();
    assert!(there.get("data/new").is_some());
}

#[test]
fn another_kind_of_server_is_refused_unless_effects_may_happen() {
    let server = Server::start(|request| match request.path.as_str() {
        "/agent/invocations" => {
            let message =
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "hi"}]});
            Response::ok(
                json!({"output": [{"type": "function_call", "name": "find", "arguments": "{}"}, message]}).to_string(),
            )
        }
        _ => Response::Full(404, vec![], String::new()),
    });
    let (project, url) = (Project::new("").with_env("TOOLCELL_TOKEN", TOKEN), server.at("/agent/invocations"));
    let rows = [json!({"input": "hello", "expected": "hi", "tools": ["find"]})];
    assert_has(eval(&project, &rows, &["--url", &url]).fails("config"), "--live");
    assert_eq!(server.count("POST"), 0);
    eval(&project, &rows, &["--url", &url, "--live"]).ok();
    assert!(server.seen().iter().all(|request| !request.headers.contains_key("authorization")));
}
