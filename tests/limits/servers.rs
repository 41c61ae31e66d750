//! What waits in the store, what `serve` holds for whom, and what a remote server may send.

use std::io::{Read, Write};

use serde_json::{Value, json};

use super::{Table, sparse, x};
use crate::agent::{agent, model, says};
use crate::faults::under;
use crate::support::serve::{Served, TOKEN};
use crate::support::server::{Response, Server};
use crate::support::{Project, assert_has};

#[test]
fn a_caller_leaves_only_so_many_questions() {
    // A thousand in all, and then two of 128 MiB.
    for (copies, details) in [(999, "details"), (2, "zeroblob(128 << 20)")] {
        let project = Project::probe("[policy]\nconfirm = ['*']");
        let ask = |text: &str| project.call("probe_echo", json!({ "text": text }), &[]);
        let first = ask("first").field("approval_id").to_owned();
        let flood = format!(
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {copies})
             INSERT INTO approvals SELECT id || i, randomblob(32), project, key, state, {details}, expires, caller, run_id
             FROM approvals, n"
        );
        project.database().execute_batch(&format!("PRAGMA synchronous = OFF; {flood}")).unwrap();
        let refused = ask("second");
        assert_has(refused.fails("unconfirmed"), "too many questions");
        assert_eq!((&refused.json["approval_id"], ask("first").field("approval_id")), (&Value::Null, &*first));
        project.database().execute("UPDATE approvals SET state = 'denied' WHERE id = ? || 1", [&first]).unwrap();
        assert_ne!(ask("second").field("approval_id"), first);
    }
}

#[test]
fn past_a_gibibyte_of_waiting_changes_a_yes_leads_to_a_second_run() {
    let project = Project::probe("write = ['data']");
    project.put("data/a", "old");
    std::fs::create_dir_all(project.home.join("parked/other")).unwrap();
    sparse(&project, project.home.join("parked/other/changes").to_str().unwrap(), 1 << 30);
    let write = || project.steps(&[&["write", "data/a", "new"]], &["--key", "k"]);
    let asked = write();
    assert_eq!(std::fs::read_dir(project.home.join("parked")).unwrap().count(), 1);
    project.run(&["approvals", "approve", asked.field("approval_id")]).ok();
    write().ok();
    assert_eq!(project.get("data/a").unwrap(), "new");
}

#[test]
fn sessions_come_in_pages() {
    let project = Project::probe(&agent(&model(&[says("done")]).url, ""));
    let served = Served::start(&project);
    served.post("/v1/runs", json!({"prompt": "go", "session": "s"})).ok();
    // All were last used in the same millisecond.
    let copies = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1100)
        INSERT INTO runs (project, caller, id, session, turn, time) SELECT project, caller, i, i, 1, time FROM runs, n";
    project.database().execute_batch(copies).unwrap();
    let names = |page: &Value| page["sessions"].as_array().unwrap().iter().map(|it| it["name"].to_string()).collect();
    let first = served.get("/v1/sessions?limit=5000");
    let second = served.get(&format!("/v1/sessions?before={}", first.at("/next")));
    let pages: [Vec<String>; 2] = [names(first.ok()), names(second.ok())];
    assert_eq!((pages[0].len(), pages[1].len(), &second.json["next"]), (1000, 101, &Value::Null));
    assert_eq!(pages.concat().into_iter().collect::<std::collections::HashSet<_>>().len(), 1101);
    served.get("/v1/sessions?before=soon").fails(400, "invalid_arguments");
}

#[test]
fn connections_without_a_token_keep_no_caller_out() {
    let project = Project::probe("[server.limits]\nconnections = 4\ntimeout = '10m'");
    let served = Served::spawn(
        under(&project, "ulimit -n 128", &["serve", "--listen", "127.0.0.1:0"]).env("TOOLCELL_TOKEN", TOKEN),
    );
    let mut known = served.begin("GET", "/v1/me", &[("connection", "keep-alive")], "");
    known.read_exact(&mut [0]).unwrap();
    // More than the server has descriptors. Some are silent, and some are refused or answered and stay.
    let stranger = |n: usize| match ["", "/v1/me", "/healthz"][n % 3] {
        "" => served.connect(),
        path => served.anonymous().begin("GET", path, &[("connection", "keep-alive")], ""),
    };
    let mut strangers: Vec<_> = (0..200).map(stranger).collect();
    served.post("/v1/tools/probe_run", json!({"steps": []})).ok();
    assert_eq!(strangers[0].read(&mut [0]).unwrap(), 0);
    known.write_all(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n").unwrap();
    assert_has(std::io::read_to_string(known).unwrap(), "HTTP/1.1 200");
}

#[test]
fn groups_and_the_key_of_a_run() {
    let proxy = "[server.proxy]\npeers = ['127.0.0.1']\nuser_header = 'X-User'\ngroups_header = 'X-Groups'\n";
    let project = Project::probe(&(agent(&model(&[says("done")]).url, "") + proxy));
    let served = Served::start(&project);
    let status = |count: usize| {
        let groups: Vec<_> = (0..count).map(|n| n.to_string()).collect();
        served.anonymous().send("GET", "/v1/me", &[("x-user", "ann"), ("x-groups", &groups.join(","))], "").status
    };
    assert_eq!([1000, 1001].map(status), [200, 401]);
    let status = |size| served.send("POST", "/v1/runs", &[("idempotency-key", &x(size))], r#"{"prompt": "go"}"#).status;
    assert_eq!([1024, 1025].map(status), [200, 400]);
}

#[test]
fn what_a_remote_server_lists_and_returns() {
    let mut table = Table::default();
    let tools = |count: usize, size: usize| -> Vec<_> {
        let tool = |n| json!({"name": format!("t{n}"), "description": x(size), "inputSchema": {"type": "object"}});
        (0..count).map(tool).collect()
    };
    let far = |tools: Vec<Value>, instructions: String| {
        let server = Server::start(move |request| {
            let message: Value = request.body.parse().unwrap();
            let result = match message["method"].as_str().unwrap() {
                "tools/list" => json!({ "tools": tools }),
                "tools/call" => json!({"content": vec![json!({"type": "text", "text": "a"}); 1001]}),
                _ => json!({"supportedVersions": ["2026-07-28"], "instructions": instructions}),
            };
            Response::ok(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}).to_string())
        });
        Project::new(&format!("[tools.far]\nsource = '{}'\neffect = 'read'", server.url))
    };
    for (tools, instructions, code, said) in [
        (tools(1001, 1), 0, "limit", "1000 tools"),
        (tools(1, 16 << 20), 0, "limit", ""),
        (tools(300, 16_000), 0, "limit", "4 MiB"),
        (tools(1, 1), 1 << 20, "limit", ""),
    ] {
        table.row(far(tools, x(instructions)).run(&["pin", "--yes"]), code, said);
    }
    let project = far(tools(1, 1), String::new());
    project.run(&["pin", "--yes"]).ok();
    table.row(project.call("far_t0", json!({}), &[]), "limit", "1000 parts");
}

#[test]
fn an_index_and_the_answer_of_an_evaluated_server() {
    let (server, mut table) = (Server::start(|_| Response::ok(x((32 << 20) + 1))), Table::default());
    let key = toolcell_registry::SigningKey::generate().unwrap().public_pem();
    let project = Project::new(&format!("[marketplaces.main]\nurl = '{}/'\nkey = '''{key}'''", server.url));
    table.row(project.run(&["index", "refresh"]), "limit", "32 MiB");
    project.put("cases.jsonl", "\"hello\"");
    table.row(project.run(&["eval", "cases.jsonl", "--live", "--url", &server.at("/invocations")]), "limit", "32 MiB");
}
