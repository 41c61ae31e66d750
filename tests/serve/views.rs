//! What the console reads, and the OpenAPI document that describes it.

use serde_json::{Value, json};

use super::model::{agent, obedient};
use super::runs::edit;
use super::{FILES, answer, as_user, each, key, wait_for, write_note};
use crate::support::serve::Served;
use crate::support::{Project, assert_has, section};

const TEAM: &str = "[agents.reader]\ntools = ['fs_read']\n[agents.team]\nkind = 'sequential'\nagents = ['reader']\n";

#[test]
fn real_answers_fit_the_openapi_document() {
    let model = obedient();
    let project = Project::new(&[FILES, TEAM, &agent(&model.url, "")].concat());
    project.put("data/note", "old");
    let served = Served::start(&project);
    let document = served.get("/openapi.json").json;
    let check = |method: &str, route: &str, id: &str, body: Value| {
        let path = route.replace("{id}", id).replace("{name}", id);
        let answer = served.send(&method.to_uppercase(), &path, &[], &body.to_string());
        let responses = &document["paths"][route][method]["responses"];
        let response = responses.get(answer.status.to_string()).unwrap_or(&responses["default"]);
        let mut schema = response["content"]["application/json"]["schema"].clone();
        schema["components"] = document["components"].clone();
        let problems: Vec<_> = jsonschema::validator_for(&schema)
            .unwrap()
            .iter_errors(&answer.json)
            .map(|error| error.to_string())
            .collect();
        assert!(schema["$ref"].is_string() && problems.is_empty(), "{method} {path}: {problems:?}\n{answer:?}");
        answer
    };
    check("post", "/v1/tools/{name}", "fs_read", json!({"path": "data/note"})).ok();
    check("post", "/v1/tools/{name}", "fs_write", write_note("x")).fails(409, "unconfirmed");
    let mut run = edit("r");
    run["session"] = "r".into();
    let parked = check("post", "/v1/runs", "", run);
    check("post", "/v1/approvals/{id}/approve", parked.at("/approvals/0"), json!({})).ok();
    wait_for(&served, "r", "completed");
    let kept = check("post", "/v1/memory", "", json!({"text": "tea"}));
    check("post", "/v1/memory/recall", "", json!({"query": "tea"})).ok();
    for (route, item) in document["paths"].as_object().unwrap() {
        let is_ours = item["get"]["tags"][0]
            .as_str()
            .is_some_and(|tag| ["server", "tools", "runs", "sessions", "approvals", "record", "memory"].contains(&tag));
        if is_ours && !route.ends_with("/events") && route != "/metrics" {
            let answer = check("get", route, "r", json!({}));
            assert!(
                answer.status == 200 || route.contains("/evals/") || route.contains("oauth"),
                "{route}: {answer:?}"
            );
        }
    }
    check("post", "/v1/undo/{id}", "r", json!({})).ok();
    check("delete", "/v1/memory/{id}", kept.at("/memory/id"), json!({})).ok();
    assert_eq!(document["paths"]["/healthz"]["get"]["security"], json!([]));
}

#[test]
fn tools_show_their_access_and_a_broken_section_hides_no_other() {
    let grants = "read = ['data']\nhttp = ['GET https://a.example/**']\nenv = { REGION = 'hush' }";
    let project = Project::new(&[FILES, &section("kit", grants), "[tools.gone]\nsource = 'gone.wasm'\n"].concat());
    let served = Served::start(&project);
    let listed = served.get("/v1/tools");
    assert_eq!(each(&listed, "sections", "name"), ["fs", "kit"]);
    assert_eq!(listed.at("/sections/1/declared/http/0"), "* http://127.0.0.1:*/api/**");
    assert_eq!(listed.at("/sections/1/granted/http/0"), "GET https://a.example/**");
    assert_has(listed.at("/errors/0/message"), "gone.wasm");
    assert!(!listed.body.contains("hush"));
}

#[test]
fn a_named_team_runs_and_its_steps_and_reach_can_be_seen() {
    let model = obedient();
    let project = Project::new(&[FILES, TEAM, &agent(&model.url, "")].concat());
    project.put("data/note", "old");
    let served = Served::start(&project);
    assert_eq!(each(&served.get("/v1/agents"), "agents", "name"), ["agent", "reader", "team"]);
    for name in ["agent", "toolcell"] {
        served.post("/v1/runs", json!({"agent": name, "prompt": "hi", "run_id": name})).ok();
        served.delete(&format!("/v1/runs/{name}")).ok();
    }
    let graph = served.get("/v1/topology").json;
    let has = |from: &str, label: &str, to: &str| {
        graph["edges"].as_array().unwrap().contains(&json!({"from": from, "to": to, "label": label}))
    };
    assert!(has("agent:team", "sequential", "agent:reader") && has("agent:reader", "calls", "tool:fs_read"), "{graph}");
    assert!(has("tool:fs_write", "write", "folder:data") && has("tool:fs_read", "read", "folder:data"), "{graph}");
    assert!(!has("agent:reader", "calls", "tool:fs_write") && !has("tool:fs_read", "write", "folder:data"), "{graph}");

    served.post("/v1/runs", json!({"agent": "team", "run_id": "r", "prompt": r#"fs_read {"path": "data/note"}"#})).ok();
    let timeline = served.get("/v1/runs/r/timeline");
    assert_eq!(each(&timeline, "steps", "kind"), ["model", "tool", "model"]);
    assert_eq!([timeline.at("/steps/1/agent"), timeline.at("/steps/1/arguments/path")], ["reader", "data/note"]);
    assert_eq!(
        (timeline.at("/steps/2/text"), &timeline.json["steps"][2]["usage"]["input_tokens"]),
        (timeline.at("/run/output"), &json!(10))
    );
    assert_eq!(each(&served.get("/v1/runs"), "runs", "agent"), ["team"]);
}

#[test]
fn what_a_guardrail_blocks_is_in_no_view_of_the_run() {
    let model = obedient();
    let project = Project::new(
        &[FILES, &agent(&model.url, "guardrails = [{ on = ['output'], patterns = ['[a-z]+-word'] }]")].concat(),
    );
    project.put("data/note", "forbidden-word");
    let served = Served::start(&project);
    let start = json!({"run_id": "r", "prompt": r#"fs_read {"path": "data/note"}"#, "stream": true});
    let live = served.post("/v1/runs", start);
    assert_has(&live.body, "guardrail");
    for view in [live, served.get("/v1/runs/r"), served.get("/v1/runs/r/events"), served.get("/v1/runs/r/timeline")] {
        assert!(view.status == 200 && !view.body.contains("said "), "{view:?}");
    }
}

#[test]
fn the_record_is_the_callers_own_unless_they_audit_it() {
    let project = Project::kit(
        &[&key("alice", ""), &key("bob", ""), &key("eye", ""), "[server.roles]\nauditor.users = ['eye']"].concat(),
    );
    let served = Served::start(&project);
    let [alice, bob, eye] = ["alice", "bob", "eye"].map(|name| as_user(&served, name));
    alice.post("/v1/tools/kit_echo", json!({"text": "private"})).ok();
    bob.post("/v1/tools/kit_echo", json!({})).fails(400, "invalid_arguments");
    assert_eq!(each(&bob.get("/v1/audit?all=true&tool=&since="), "records", "caller"), ["bob"]);
    for path in ["/v1/audit?caller=alice", "/v1/audit/verify", "/v1/evals", "/v1/evals/x"] {
        assert_has(bob.get(path).fails(403, "denied"), "auditor");
    }
    for (query, callers) in [
        ("", &["bob", "alice"][..]),
        ("outcome=failed", &["bob"]),
        ("tool=kit_*&caller=alice", &["alice"]),
        ("until=1h", &[]),
    ] {
        assert_eq!(each(&eye.get(&format!("/v1/audit?{query}")), "records", "caller"), callers, "{query}");
    }
    let next = &eye.get("/v1/audit?limit=1").json["next"];
    assert_eq!(each(&eye.get(&format!("/v1/audit?before={next}")), "records", "caller"), ["alice"]);
    for bad in ["outcome=okay", "since=soon", "user=bob"] {
        assert_eq!(eye.get(&format!("/v1/audit?{bad}")).status, 400, "{bad}");
    }
    assert_eq!(eye.get("/v1/audit/verify").ok()["head"]["seq"], 2);
    project.sql("UPDATE audit SET entry = replace(entry, 'alice', 'carol')");
    assert_has(eye.get("/v1/audit/verify").at("/problem/message"), "record 1");
}

#[test]
fn memories_are_the_callers_own_and_can_be_rolled_back() {
    let project = Project::new(&[key("alice", ""), key("bob", "")].concat());
    let served = Served::start(&project);
    let (alice, bob) = (as_user(&served, "alice"), as_user(&served, "bob"));
    let kept = alice.post("/v1/memory", json!({"text": "drinks green tea", "tags": ["food"]}));
    let (path, made) = (format!("/v1/memory/{}", kept.at("/memory/id")), alice.get("/v1/memory/timeline"));
    for other in [&bob, &served] {
        assert!(each(&other.get("/v1/memory?namespace=*"), "memories", "id").is_empty());
        assert!(each(&other.post("/v1/memory/recall", json!({"query": "tea"})), "memories", "id").is_empty());
        assert!(each(&other.get("/v1/memory/timeline"), "versions", "id").is_empty());
        other.delete(&path).fails(404, "not_found");
        assert_ne!(other.post("/v1/memory/rollback", json!({"to": made.at("/versions/0/change_id")})).status, 200);
    }
    bob.post(&format!("/v1/undo/{}", made.at("/versions/0/change_id")), json!({})).fails(404, "not_found");
    assert_eq!(
        each(&alice.post("/v1/memory/recall", json!({"query": "tea"})), "memories", "text"),
        ["drinks green tea"]
    );
    let forgotten = alice.delete(&path);
    for (dry_run, left) in [(true, 0), (false, 1)] {
        alice.post("/v1/memory/rollback", json!({"to": forgotten.at("/change_id"), "dry_run": dry_run})).ok();
        assert_eq!(each(&alice.get("/v1/memory?tag=food"), "memories", "id").len(), left);
    }
}

#[test]
fn a_callers_groups_reach_policy_in_calls_and_in_runs() {
    let model = obedient();
    let policy =
        "[policy]\nallow = ['fs_read']\nsecond_person = ['fs_write']\n[policy.groups.editors]\nallow = ['fs_write']\n";
    let keys =
        [key("ed", "groups = ['editors']"), key("al", ""), "[server.roles]\napprover.users = ['ed', 'al']\n".into()];
    let project = Project::new(&[FILES, policy, &keys.concat(), &agent(&model.url, "")].concat());
    project.put("data/note", "old");
    let served = Served::start(&project);
    let (ed, al) = (as_user(&served, "ed"), as_user(&served, "al"));
    assert_eq!(each(&al.get("/v1/tools"), "tools", "name"), ["fs_read"]);
    al.post("/v1/tools/fs_write", write_note("new")).fails(403, "denied");
    assert_eq!(al.post("/v1/runs", edit("r")).at("/calls/0/error"), "denied");

    ed.post("/v1/tools/fs_write?yes=true", write_note("other")).fails(409, "unconfirmed");
    let parked = ed.post("/v1/runs", edit("r"));
    assert_has(answer(&ed, parked.at("/approvals/0"), "approve").fails(403, "denied"), "second person");
    assert_eq!(
        [&ed, &al].map(|client| client.get("/v1/approvals").json["approvals"][0]["can_approve"].clone()),
        [false, true]
    );
    assert_eq!(project.get("data/note").unwrap(), "old");
    assert_eq!(answer(&al, parked.at("/approvals/0"), "approve").ok()["resumed"], true);
    // That was for the start. The diff is a question of its own.
    wait_for(&ed, "r", "parked");
    answer(&al, ed.get("/v1/runs/r").at("/approvals/0"), "approve").ok();
    wait_for(&ed, "r", "completed");
    assert_eq!(project.get("data/note").unwrap(), "new");
}

#[test]
fn an_eval_of_the_command_line_is_read_as_it_was_printed() {
    let model = obedient();
    let project = Project::new(&[FILES, &agent(&model.url, "")].concat());
    project.put("data/note", "");
    project
        .put("cases.jsonl", "{\"input\": \"a\", \"expected\": \"said a\"}\n{\"input\": \"b\", \"expected\": \"c\"}\n");
    let printed = project.run(&["eval", "cases.jsonl"]).json;
    let served = Served::start(&project);
    let listed = served.get("/v1/evals");
    assert_eq!([&listed.json["evals"][0]["total"], &listed.json["evals"][0]["passed"]], [2, 1]);
    assert_eq!(served.get(&format!("/v1/evals/{}", listed.at("/evals/0/id"))).ok()["eval"]["cases"], printed["cases"]);
    served.get("/v1/evals/none").fails(404, "not_found");
}
