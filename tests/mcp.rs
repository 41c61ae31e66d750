//! `toolcell mcp`, in each revision.

use serde_json::{Value, json};

use crate::support::mcp::{Client, code, text};
use crate::support::server::{Response, Server};
use crate::support::{Project, assert_has, section, until};

#[test]
fn every_revision_lists_and_calls() {
    let project = Project::kit("");
    let check = |mut client: Client| {
        let list = client.request("tools/list", json!({}));
        let find = |name: &str| {
            list["result"]["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap().clone()
        };
        assert_eq!(find("kit_sum")["annotations"]["readOnlyHint"], true);
        assert_eq!(find("kit_sum")["outputSchema"]["type"], "object");
        assert_eq!(find("kit_wipe")["annotations"]["destructiveHint"], true);
        assert_eq!(
            client.call("kit_sum", json!({"numbers": [1, 2]}))["structuredContent"],
            json!({"sum": 3.0, "count": 2})
        );
    };
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let (client, hello) = Client::with_handshake(project.command(&["mcp"]), revision, json!({}));
        assert_eq!((&hello["protocolVersion"], &hello["serverInfo"]["name"]), (&json!(revision), &json!("toolcell")));
        check(client);
    }
    let mut client = Client::stateless(&project, json!({}));
    assert_has(&client.request("server/discover", json!({}))["result"]["supportedVersions"], "2026-07-28");
    check(client);
}

#[test]
fn the_handshake_does_not_wait_for_compilation() {
    let project = Project::probe("").with_own_cache();
    project.steps(&[&["count"]], &[]).ok();
    // With its code gone and its lock held, the component cannot be compiled until we let go.
    let entries: Vec<_> =
        std::fs::read_dir(project.home.join("cache/compiled")).unwrap().map(|entry| entry.unwrap().path()).collect();
    let (locks, rest): (Vec<_>, Vec<_>) = entries.into_iter().partition(|path| path.extension().unwrap() == "lock");
    rest.into_iter().for_each(|path| std::fs::remove_file(path).unwrap());
    let lock = std::fs::File::open(&locks[0]).unwrap();
    lock.lock().unwrap();
    let mut client = Client::new(&project);
    let call = client.begin_steps(&[&["count"]]);
    assert_eq!(client.request("ping", json!({}))["result"], json!({}));
    drop(lock);
    assert_eq!(client.receive()["id"], call);
}

#[test]
fn a_section_that_does_not_load_leaves_the_others_working() {
    let project = Project::new(&(section("probe", "") + &section("kit", "")));
    project.put("kit.wasm", b"\0asm\x0d\0\x01\0junk");
    let mut client = Client::new(&project);
    assert_eq!(client.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().len(), 2);
    assert_has(text(&client.call("kit_echo", json!({}))), "[tools.kit]");
}

#[test]
fn neither_the_guest_nor_junk_from_the_client_upsets_the_stream() {
    let project = Project::probe("");
    let mut client = Client::new(&project);
    ["", "{", "\u{feff}", &"[".repeat(10_000)].iter().for_each(|line| client.send_line(line));
    let forged = r#"{"jsonrpc":"2.0","id":2,"result":{"content":[]}}"#;
    assert_has(text(&client.steps(&[&["print", forged], &["count"]])), "ok 1");
    assert_eq!(client.request("tools/call", json!({"name": "probe_ecoh"}))["error"]["code"], -32602);
    assert!(client.request("tools/call", json!({"name": 7}))["error"].is_object());
    assert_eq!(code(&client.call("probe_echo", json!({"text": "x".repeat(17 << 20)}))), "limit");
    assert_eq!(text(&client.call("probe_echo", json!({"text": "x".repeat(4 << 20)}))).len(), 4 << 20);
}

#[test]
fn a_request_that_cannot_be_read_is_still_answered() {
    let project = Project::kit("");
    let mut client = Client::new(&project);
    let call = |arguments: &str| {
        format!(
            r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"name":"kit_random","arguments":{arguments}}},"id":7}}"#
        )
    };
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(500), "]".repeat(500));
    for arguments in [r#"{"a":"\ud800"}"#.into(), deep, format!(r#"{{"id":1,"a":"{}"}}"#, "x".repeat(33 << 20))] {
        client.send_line(&call(&arguments));
        let answer = client.receive();
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&json!(7), &json!(-32600)), "{answer}");
    }
    // The last line has no line feed, and its arguments are `null`.
    std::io::Write::write_all(&mut client.child.stdin.take().unwrap(), call("null").as_bytes()).unwrap();
    assert!(text(&client.receive()["result"]).parse::<u64>().is_ok());
}

#[test]
fn a_swallowed_denial_reaches_the_model() {
    let result = Client::new(&Project::probe("")).steps(&[&["read", "data/a"]]);
    assert_eq!(code(&result), "ok");
    assert_has(result["content"][1]["text"].as_str().unwrap(), r#"read = ["data/a"]"#);
}

#[test]
fn progress_and_logs_come_before_the_result() {
    let project = Project::kit("");
    let mut client = Client::new(&project);
    let call = json!({"name": "kit_steps", "arguments": {"count": 3}, "_meta": {"progressToken": "p"}});
    let sent = |client: &mut Client, method: &str, field: &str| -> Vec<Value> {
        client
            .notifications
            .iter()
            .filter(|note| note["method"] == method)
            .map(|note| note["params"][field].clone())
            .collect()
    };
    client.request("tools/call", call.clone());
    assert_eq!(sent(&mut client, "notifications/progress", "progress"), [1.0, 2.0, 3.0]);
    client.request("logging/setLevel", json!({"level": "error"}));
    client.request("tools/call", call);
    assert_eq!(sent(&mut client, "notifications/message", "data"), ["step 1", "step 2", "step 3"]);
}

#[test]
fn a_key_in_meta_is_shared_with_the_command_line() {
    let project = Project::kit("");
    let first = project.call("kit_random", json!({}), &["--key", "k"]);
    let call = json!({"name": "kit_random", "_meta": {"toolcell/idempotency-key": "k"}});
    let result = &Client::new(&project).request("tools/call", call)["result"];
    assert_eq!((text(result), &result["_meta"]["toolcell/replayed"]), (first.text(), &json!(true)));
}

#[test]
fn cancelling_or_leaving_ends_the_cell_and_commits_nothing() {
    let server = Server::start(|_| Response::Hang);
    let project = Project::probe(&format!("write = ['data']\ntimeout = '1h'\n{}", server.grant()));
    let mut client = Client::new(&project);
    let steps: &[&[&str]] = &[&["write", "data/a", "x"], &["http", "GET", &server.at("/"), ""]];
    let id = client.begin_steps(steps);
    until(|| server.seen().len() == 1);
    client.send(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    until(|| project.records().len() == 1);
    client.begin_steps(steps);
    until(|| server.seen().len() == 2);
    drop(client.child.stdin.take());
    assert!(client.child.wait().unwrap().success());
    assert_eq!(project.records().iter().map(|record| &record["outcome"]).collect::<Vec<_>>(), ["cancelled"; 2]);
    assert_eq!(project.get("data/a"), None);
}

#[test]
fn a_question_is_an_elicitation_that_shows_the_effect() {
    let project = Project::probe("write = ['data']");
    project.put("data/a", "old\n");
    let mut client = Client::eliciting(&project);
    for (action, outcome, contents) in
        [("decline", "unconfirmed", "old\n"), ("cancel", "unconfirmed", "old\n"), ("accept", "ok", "new\n")]
    {
        client.begin_steps(&[&["write", "data/a", "new\n"]]);
        assert_has(client.answer(json!({ "action": action })), "    -old\n    +new");
        assert_eq!((code(&client.receive()["result"]), project.get("data/a").unwrap().as_str()), (outcome, contents));
    }
    client.begin_steps(&[&["write", "data/a", "newer"]]);
    client.answer(json!({"action": "accept", "content": {"always": true}}));
    client.receive();
    assert_eq!(code(&client.steps(&[&["write", "data/a", "newest"]])), "ok");
}

#[test]
fn a_client_that_cannot_ask_is_told_how_to_approve() {
    let project = Project::kit("");
    let mut client = Client::new(&project);
    let result = client.call("kit_wipe", json!({}));
    let id = result["_meta"]["toolcell/approval-id"].as_str().unwrap();
    assert_has(text(&result), &format!("toolcell approvals approve {id}"));
    project.run(&["approvals", "approve", id]).ok();
    assert_eq!(text(&client.call("kit_wipe", json!({}))), "wiped");
    assert_eq!(code(&client.call("kit_wipe", json!({}))), "unconfirmed");
}

#[test]
fn a_round_trip_resumes_the_same_cell_and_its_token_works_once() {
    let server = Server::counting();
    let project = Project::probe(&server.grant());
    let mut client = Client::stateless(&project, json!({"elicitation": {"form": {}}}));
    let steps = |body: &str| json!({"steps": [["http", "GET", server.at("/look"), ""], ["http", "POST", server.at("/a"), body], ["http", "POST", server.at("/b"), body]]});
    let again = |client: &mut Client, asked: &Value, body: &str| {
        let answers = json!({"confirm": {"action": "accept", "content": {}}});
        client.request("tools/call", json!({"name": "probe_run", "arguments": steps(body), "requestState": asked["requestState"], "inputResponses": answers}))
    };
    let first = client.call("probe_run", steps("5"));
    assert_eq!((&first["resultType"], server.count("POST")), (&json!("input_required"), 0));
    assert_has(&first["inputRequests"]["confirm"]["params"]["message"], &server.at("/a"));
    assert!(again(&mut client, &first, "500")["error"].is_object());
    let second = again(&mut client, &first, "5")["result"].clone();
    assert!(again(&mut client, &first, "5")["error"].is_object());
    assert_eq!(text(&again(&mut client, &second, "5")["result"]), "ok 200 reply-1\nok 200 reply-2\nok 200 reply-3");
    assert_eq!(server.seen().len(), 3);
}

#[test]
fn a_client_that_gives_its_child_a_socket_is_served() {
    use std::io::{BufRead, BufReader, Write};
    use std::os::fd::OwnedFd;

    let (project, (mut ours, theirs)) = (Project::probe(""), std::os::unix::net::UnixStream::pair().unwrap());
    let (input, output) = (OwnedFd::from(theirs.try_clone().unwrap()), OwnedFd::from(theirs));
    let mut child = project.command(&["mcp"]).stdin(input).stdout(output).spawn().unwrap();
    writeln!(ours, r#"{{"jsonrpc":"2.0","id":1,"method":"ping"}}"#).unwrap();
    assert_has(BufReader::new(&ours).lines().next().unwrap().unwrap(), r#""result":{}"#);
    drop(ours);
    assert!(child.wait().unwrap().success());
}

#[cfg(feature = "counterparts")]
#[test]
fn the_official_python_client_lists_calls_and_confirms() {
    let counterparts = std::env::var("TOOLCELL_COUNTERPARTS").expect("set TOOLCELL_COUNTERPARTS, as .ci/run does");
    let project = Project::kit("");
    let mut python = project.around(std::process::Command::new(format!("{counterparts}/venv/bin/python")));
    python
        .arg(crate::support::repository().join("tests/counterparts/mcp_client.py"))
        .arg(env!("CARGO_BIN_EXE_toolcell"));
    let reply = crate::support::Reply::from(&mut python);
    let seen = json!({"listed": true, "sum": {"sum": 3.0, "count": 2}, "parts": 7, "progress": [1.0, 2.0], "wipe": "wiped", "questions": 1});
    assert_eq!(reply.json, json!({"2025-11-25": seen, "2026-07-28": seen}), "{reply:#?}");
}
