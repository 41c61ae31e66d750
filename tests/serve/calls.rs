use serde_json::json;

use crate::support::serve::Served;
use crate::support::server::{Response, Server};
use crate::support::{Project, assert_has, until};

#[test]
fn a_call_answers_as_the_command_line_does() {
    let project = Project::kit("");
    let served = Served::start(&project);
    for (tool, arguments, status) in [
        ("kit_echo", json!({"text": "hi"}), 200),
        ("kit_echo", json!({"text": 1}), 400),
        ("kit_echo", json!([]), 400),
        ("kit_ecko", json!({}), 404),
    ] {
        let mut answer = served.post(&format!("/v1/tools/{tool}"), arguments.clone());
        let printed = project.call(tool, arguments, &[]).json;
        answer.json["call_id"] = printed["call_id"].clone();
        assert_eq!((answer.status, answer.json), (status, printed));
    }
    assert_eq!(served.get("/v1/tools").ok()["tools"][0]["name"], project.run(&["tools"]).ok()["tools"][0]["name"]);
    assert!(project.records().iter().all(|record| record["caller"] == "local"));
}

#[test]
fn a_request_that_is_wrong_is_told_why() {
    let project = Project::kit("");
    let served = Served::start(&project);
    let send = |path: &str, body| served.send("POST", path, &[("content-type", "text/plain")], body);
    send("/v1/tools/kit_echo", "\u{feff}{\"text\": \"hi\"}\r\n").ok();
    assert_has(send("/v1/tools/kit_echo", "{text}").fails(400, "invalid_arguments"), "not JSON");
    assert_has(send("/v1/tools/kit_echo", "").fails(400, "invalid_arguments"), "text");
    assert_has(send("/v1/tools/kit_echo", &"[".repeat(100_000)).fails(400, "invalid_arguments"), "not JSON");
    assert_has(served.post("/v1/tools/kit_echo?dryrun=true", json!({})).fails(400, "invalid_arguments"), "dry_run");
    served.post("/v1/tools/%ff", json!({})).fails(400, "invalid_arguments");
    served.get("/v1/tools/kit_echo").fails(405, "not_found");
    served.get("/v2").fails(404, "not_found");
}

#[test]
fn a_write_waits_for_a_yes_and_happens_once_under_its_key() {
    let api = Server::counting();
    let project = Project::kit(&api.grant());
    let served = Served::start(&project);
    let pay = |query: &str, amount: &str| {
        let body = json!({"url": api.at("/api/pay"), "body": amount}).to_string();
        served.send("POST", &format!("/v1/tools/kit_post{query}"), &[("Idempotency-Key", "k")], &body)
    };
    assert_eq!(pay("?dry_run=true", "5").json["effects"][0]["method"], "POST");
    let asked = pay("", "5");
    asked.fails(409, "unconfirmed");
    assert_eq!(served.get("/v1/approvals").ok()["approvals"][0]["effect"]["body"], "5");
    served.post(&format!("/v1/approvals/{}/approve", asked.at("/approval_id")), json!({})).ok();
    assert_eq!(api.count("POST"), 0);
    assert_eq!([&pay("", "5").ok()["replayed"], &pay("", "5").ok()["replayed"]], [false, true]);
    pay("?yes=true", "6").fails(409, "key_conflict");
    assert_eq!(api.count("POST"), 1);
}

#[test]
fn a_call_with_no_key_stops_when_its_client_leaves() {
    let api = Server::start(|_| Response::Hang);
    let project = Project::probe(&format!("{}timeout = '10m'", api.grant()));
    let served = Served::start(&project);
    let steps = json!({"steps": [["http", "GET", api.at("/"), ""]]}).to_string();
    let client = served.begin("POST", "/v1/tools/probe_run", &[], &steps);
    until(|| api.count("GET") == 1);
    drop(client);
    until(|| project.records().iter().any(|record| record["outcome"] == "cancelled"));
}
