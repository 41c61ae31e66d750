//! Nobody comes by more than the config gives them, by an answer, an undo or a reload.

use std::io::{Read, Write};

use serde_json::json;

use super::model::{agent, obedient};
use super::runs::edit;
use super::{FILES, answer, as_user, each, key, wait_for, write_note};
use crate::agent::{calls, model, says};
use crate::support::serve::{Served, Stream};
use crate::support::{Project, assert_has, section, until};

#[test]
fn a_run_does_not_take_on_the_rights_of_whoever_answers() {
    let keys = [key("ann", ""), key("bot", "user = 'ann'\ngroups = ['bots']\napprove_own = false")].concat();
    for restarts in [false, true] {
        let read = calls(&[("b", "fs_read", json!({"path": "data/note"}))]);
        let model = model(&[calls(&[("a", "fs_write", write_note("new"))]), read, says("done")]);
        let policy = "[policy.groups.bots]\ndeny = ['fs_read']\n";
        let project = Project::new(&[FILES, &keys, policy, &agent(&model.url, "")].concat());
        project.put("data/note", "old");
        let mut served = Served::start(&project);
        let parked = as_user(&served, "bot").post("/v1/runs", edit("r"));
        if restarts {
            drop(served);
            served = Served::start(&project);
        }
        let ann = as_user(&served, "ann");
        assert_eq!(answer(&ann, parked.at("/approvals/0"), "approve").ok()["resumed"], true);
        wait_for(&ann, "r", "completed");
        assert_eq!(ann.get("/v1/runs/r").at("/calls/1/error"), "denied");
        assert_eq!(project.get("data/note").unwrap(), "new");
    }
}

#[test]
fn letter_case_makes_no_second_person_and_what_took_two_is_not_undone_by_one() {
    let config = "[policy]\nsecond_person = ['fs_write']\n[server.roles]\napprover.groups = ['ops']\n\
        [server.proxy]\npeers = ['127.0.0.1']\nuser_header = 'X-User'\ngroups_header = 'X-Groups'\n";
    let project = Project::new(&[FILES, config].concat());
    project.put("data/other", "");
    let served = Served::start(&project);
    let post = |user: &str, path: &str, body: &str| {
        served.anonymous().send("POST", path, &[("x-user", user), ("x-groups", "ops")], body)
    };
    let write = || post("ann", "/v1/tools/fs_write", &write_note("new").to_string());
    let approve = format!("/v1/approvals/{}/approve", write().at("/approval_id"));
    assert_has(post("Ann", &approve, "").fails(403, "denied"), "second person");
    post("bob", &approve, "").ok();
    let undo = format!("/v1/undo/{}", write().ok()["call_id"].as_str().unwrap());
    assert_has(post("ann", &undo, "").fails(403, "denied"), "second_person");
    assert_eq!(project.get("data/note").unwrap(), "new");
    served.post(&undo, json!({})).ok();
    assert_eq!(project.get("data/note"), None);
}

#[test]
fn a_request_that_holds_back_its_body_does_not_outlast_its_key() {
    let project =
        Project::kit(&key("old", "[policy.users.old]\ndeny = ['kit_echo']\n[server.limits]\ntimeout = '10m'"));
    let served = Served::start(&project);
    let (old, body) = (as_user(&served, "old"), r#"{"text": "hi"}"#);
    let headers = [("content-length", &*body.len().to_string()), ("expect", "100-continue")];
    let mut held = old.begin("POST", "/v1/tools/kit_echo", &headers, "");
    held.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    project.put("toolcell.toml", section("kit", ""));
    until(|| old.get("/v1/me").status == 401);
    held.write_all(body.as_bytes()).unwrap();
    Stream::read(held).whole().fails(401, "unauthenticated");
}

#[test]
fn one_callers_flood_of_questions_hides_nobody_elses() {
    let project = Project::new(&[FILES, &key("a", ""), &key("b", "")].concat());
    project.put("data/note", "old");
    let served = Served::start(&project);
    as_user(&served, "a").post("/v1/tools/fs_write", write_note("new")).fails(409, "unconfirmed");
    let flood = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1100)
        INSERT INTO approvals SELECT id || i, randomblob(32), project, key, state, details, expires, caller, run_id
        FROM approvals, n";
    project.sql(flood);
    let b = as_user(&served, "b");
    let asked = b.post("/v1/tools/fs_write", write_note("new"));
    let callers = each(&served.get("/v1/approvals"), "approvals", "caller");
    assert_eq!((callers.len(), &*callers[1000]), (1001, "b"));
    assert_eq!(each(&b.get("/v1/approvals"), "approvals", "id"), [asked.at("/approval_id")]);
}

#[test]
fn a_dry_run_that_a_route_does_not_have_changes_nothing() {
    let model = obedient();
    let project = Project::new(&[FILES, &agent(&model.url, "")].concat());
    project.put("data/note", "old");
    let served = Served::start(&project);
    let mut run = edit("r");
    run["session"] = "s".into();
    let question = format!("/v1/approvals/{}", served.post("/v1/runs", run).at("/approvals/0"));
    for (method, path) in [
        ("DELETE", "/v1/runs/r"),
        ("DELETE", "/v1/sessions/s"),
        ("POST", "/v1/runs/r/cancel"),
        ("POST", &*format!("{question}/approve")),
        ("POST", &*format!("{question}/deny")),
    ] {
        served.send(method, &format!("{path}?dry_run=true"), &[], "").fails(400, "invalid_arguments");
    }
    assert_eq!(each(&served.get("/v1/approvals"), "approvals", "run_id"), ["r"]);
}
