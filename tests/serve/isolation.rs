//! One caller cannot read or act on another's anything. To them it does not exist.

use serde_json::json;

use super::model::{Puppet, agent, obedient};
use super::runs::{edit, stream};
use super::{FILES, answer, as_user, each, key, status, write_note};
use crate::support::serve::{Client, Served};
use crate::support::server::Server;
use crate::support::{Project, section};

/// Alice, Bob, and a boss who has both roles.
fn team(rest: &str) -> (Project, Served, [Client; 3]) {
    let roles = "[server.roles]\napprover.groups = ['leads']\nauditor.users = ['boss']\n";
    let project = Project::new(
        &[FILES, &key("alice", ""), &key("bob", ""), &key("boss", "groups = ['leads']"), roles, rest].concat(),
    );
    project.put("data/note", "old");
    let served = Served::start(&project);
    let clients = ["alice", "bob", "boss"].map(|name| as_user(&served, name));
    (project, served, clients)
}

#[test]
fn no_route_with_an_id_reaches_anothers_run_or_session_whatever_the_roles() {
    let model = Puppet::start();
    let (_project, served, [alice, bob, boss]) = team(&agent(&model.url, ""));
    // One name for both, so that it fits every route.
    let start = json!({"prompt": "private words", "run_id": "hers", "session": "hers", "background": true});
    alice.post("/v1/runs", start).ok();
    let (mut reply, document) = (Some(model.asked()), served.get("/openapi.json").json);
    for state in ["running", "completed"] {
        for (path, item) in document["paths"].as_object().unwrap().iter().filter(|(path, _)| path.starts_with("/v1/")) {
            let own = path
                .split('/')
                .map(|part| if part.starts_with('{') { "hers" } else { part })
                .collect::<Vec<_>>()
                .join("/");
            for method in item.as_object().unwrap().keys().filter(|method| *method == "get" || own != *path) {
                for other in [&bob, &boss, &served] {
                    let answer = other.send(&method.to_uppercase(), &own, &[], "");
                    assert!(!answer.body.contains("private"), "{method} {own}: {answer:?}");
                    assert!(own == *path || [403, 404].contains(&answer.status), "{method} {own}: {answer:?}");
                }
            }
        }
        assert_eq!(status(&alice, "hers"), state);
        reply.take().into_iter().for_each(|reply| reply.end("private answer"));
        super::wait_for(&alice, "hers", "completed");
    }
    assert!(each(&bob.get("/v1/sessions"), "sessions", "name").is_empty());
}

#[test]
fn the_same_names_are_different_things_for_two_callers() {
    let model = obedient();
    let (_project, _served, [alice, bob, _]) = team(&agent(&model.url, "cache = '1h'"));
    alice.post("/v1/runs", json!({"prompt": "private words", "run_id": "r", "session": "s"})).ok();
    assert_eq!(
        bob.post("/v1/runs", json!({"prompt": "mine", "run_id": "r", "session": "s"})).at("/output"),
        "said mine"
    );
    assert!(!model.seen()[1].body.contains("private"));
    bob.delete("/v1/sessions/s").ok();
    assert_eq!(alice.get("/v1/runs/r").at("/output"), "said private words");

    let start =
        |client: &Client| client.send("POST", "/v1/runs", &[("idempotency-key", "k")], r#"{"prompt": "same"}"#).json;
    let (hers, his) = (start(&alice), start(&bob));
    assert!(hers["run_id"] != his["run_id"] && his["model_calls"] == 1);
    assert_eq!(stream(&bob, hers["run_id"].as_str().unwrap()).last().unwrap().data["output"], "said go");
}

#[test]
fn keys_and_cached_results_are_a_callers_own() {
    let api = Server::counting();
    let (_project, _served, [alice, bob, _]) =
        team(&section("probe", &format!("{}effect = 'read'\ncache = '1h'", api.grant())));
    let fetch = json!({"steps": [["http", "GET", api.at("/"), ""]]}).to_string();
    for (client, reply) in [(&alice, "reply-1"), (&bob, "reply-2"), (&alice, "reply-1")] {
        let answer = client.send("POST", "/v1/tools/probe_run", &[("idempotency-key", "k")], &fetch);
        assert!(answer.at("/content/0/text").contains(reply), "{answer:?}");
    }
}

#[test]
fn a_question_and_its_yes_belong_to_their_caller() {
    let (project, _served, [alice, bob, boss]) = team("");
    let asked = alice.post("/v1/tools/fs_write", write_note("new"));
    let id = asked.at("/approval_id");
    assert!(each(&bob.get("/v1/approvals"), "approvals", "id").is_empty());
    let unknown = answer(&bob, "0123456789abcdef", "deny").fails(404, "not_found").replace("0123456789abcdef", id);
    for verdict in ["approve", "deny"] {
        assert_eq!(answer(&bob, id, verdict).fails(404, "not_found"), unknown);
    }
    boss.post(&format!("/v1/approvals/{id}/approve"), json!({"always": true})).ok();
    bob.post("/v1/tools/fs_write", write_note("new")).fails(409, "unconfirmed");
    assert_eq!(project.get("data/note").unwrap(), "old");
    alice.post("/v1/tools/fs_write", write_note("new")).ok();
    alice.post("/v1/tools/fs_write", write_note("newer")).ok();
}

#[test]
fn an_undo_reaches_only_the_callers_own_effects() {
    let (model, api) = (obedient(), Server::counting());
    let (project, served, [alice, bob, boss]) = team(&(section("kit", &api.grant()) + &agent(&model.url, "")));
    let mut run = edit("r");
    run["yes"] = true.into();
    let edited = alice.post("/v1/runs", run);
    let sent = alice.post("/v1/tools/kit_post?yes=true", json!({"url": api.at("/api/private"), "body": "5"}));
    for id in ["r", edited.at("/calls/0/call_id"), sent.at("/call_id")] {
        for other in [&bob, &boss] {
            other.post(&format!("/v1/undo/{id}?dry_run=true"), json!({})).fails(404, "not_found");
            other.post(&format!("/v1/undo/{id}"), json!({})).fails(404, "not_found");
        }
    }
    served.post("/v1/undo/r", json!({})).fails(404, "not_found");
    bob.post("/v1/runs", json!({"prompt": r#"fs_write {"path": "data/his", "content": "x"}"#, "run_id": "r"})).ok();
    assert_eq!(each(&bob.post("/v1/undo/r", json!({})), "effects", "path"), ["data/his"]);
    assert_eq!(project.get("data/note").unwrap(), "new");
    let undone = alice.post("/v1/undo/r", json!({}));
    bob.post(&format!("/v1/undo/{}", undone.at("/call_id")), json!({})).fails(404, "not_found");
    assert_eq!(project.get("data/note").unwrap(), "old");
}
