//! At most once: keys and the request journal, across retries, processes and crashes.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::mcp::{Client, text};
use crate::support::server::{Response, Server};
use crate::support::{CRASHED, Project, Reply, assert_has, until};

const KEY: &[&str] = &["--yes", "--key", "k"];

/// Loses its first response, and answers the rest.
fn forgetful(first: Response) -> Server {
    Server::start(move |request| if request.number == 1 { first.clone() } else { Response::ok("receipt") })
}

#[test]
fn a_key_replays_its_result_and_is_bound_to_its_tool_and_arguments() {
    let project = Project::kit("write = ['data/out']");
    let save = |arguments: &str| project.run(&["call", "kit_save", arguments, "--key", "k"]);
    let first = save(r#"{"path": "data/out/a", "text": "x"}"#);
    std::fs::remove_file(project.root.join("data/out/a")).unwrap();
    let again = save(r#"{"text":"x","path":"data/out/a"}"#);
    assert_eq!((&first.ok()["replayed"], &again.ok()["replayed"]), (&json!(false), &json!(true)));
    assert_eq!((&again.json["effects"], again.field("call_id")), (&first.json["effects"], first.field("call_id")));
    assert_eq!(project.get("data/out/a"), None);
    save(r#"{"path": "data/out/a", "text": "y"}"#).fails("key_conflict");
    project.call("kit_random", json!({}), KEY).fails("key_conflict");
    project.call("kit_random", json!({}), &["--key", ""]).fails("invalid_arguments");

    let mut other = Project::kit("");
    other.home.clone_from(&project.home);
    assert_eq!(other.call("kit_random", json!({}), KEY).ok()["replayed"], false);
}

#[test]
fn racing_processes_and_threads_send_once() {
    let server = Server::counting();
    let project = Project::probe(&format!("{}[policy]\napprove = ['*']", server.grant()));
    let steps: &[&[&str]] = &[&["http", "POST", &server.at("/pay"), "5"], &["sleep", "100"]];
    let mut client = Client::new(&project);
    let processes: Vec<_> = (0..4).map(|_| project.start_steps(steps, KEY)).collect();
    let call = json!({"name": "probe_run", "arguments": {"steps": steps}, "_meta": {"toolcell/idempotency-key": "k"}});
    (0..8).for_each(|_| _ = client.begin("tools/call", call.clone()));
    (0..8).for_each(|_| assert_has(text(&client.receive()["result"]), "reply-1"));
    processes.into_iter().for_each(|process| assert_has(Reply::of(process).text(), "reply-1"));
    assert_eq!(server.seen().len(), 1);
}

#[test]
fn identical_requests_in_flight_under_other_keys_are_not_doubt() {
    let both = std::sync::Barrier::new(2);
    let server = Server::start(move |_| (both.wait(), Response::ok("")).1);
    let project = Project::probe(&server.grant());
    let calls =
        ["a", "b"].map(|key| project.start_steps(&[&["http", "POST", &server.at("/"), ""]], &["--yes", "--key", key]));
    calls.into_iter().for_each(|call| _ = Reply::of(call).ok());
    assert_ne!(server.seen()[0].headers["idempotency-key"], server.seen()[1].headers["idempotency-key"]);
}

#[test]
fn a_lost_response_is_doubt_under_any_key_until_it_is_resolved() {
    for (loss, finding, sent, said) in [
        (Response::Drop, &["--not-happened"][..], 2, "ok 200 receipt"),
        (Response::Hang, &["--happened", "--status", "201", "--body", "found"], 1, "ok 201 found"),
    ] {
        let server = forgetful(loss);
        let project = Project::probe(&format!("timeout = '1s'\nwrite = ['data']\n{}", server.grant()));
        let pay = |flags: &[&str]| {
            project.steps(&[&["http", "POST", &server.at("/pay"), "5"], &["write", "data/a", ""]], flags)
        };
        let first = pay(KEY);
        for reply in [&first, &pay(KEY), &pay(&["--yes", "--key", "other"]), &pay(&["--yes"])] {
            assert_has(reply.fails("in_doubt"), &format!("toolcell calls resolve {}", first.field("call_id")));
        }
        assert_eq!((server.seen().len(), project.get("data/a")), (1, None));
        assert_eq!(project.run(&["calls"]).ok()["calls"][0]["url"], server.at("/pay"));
        project.run(&[&["calls", "resolve", first.field("call_id")], finding].concat()).ok();
        assert_eq!((pay(KEY).lines()[0], server.seen().len()), (said, sent));
        assert_eq!(project.run(&["calls"]).ok()["calls"], json!([]));
    }
}

#[test]
fn an_endpoint_that_honours_the_header_gets_the_request_again_under_it() {
    let server = forgetful(Response::Drop);
    let project =
        Project::probe(&format!("{}http_idempotent = ['POST {}/pay']\nretries = 1", server.grant(), server.url));
    let pay: &[&str] = &["http", "POST", &server.at("/pay"), "5"];
    assert_eq!(project.steps(&[pay, pay], &["--yes"]).lines(), ["ok 200 receipt"; 2]);
    let keys: Vec<_> = server.seen().into_iter().map(|request| request.headers["idempotency-key"].clone()).collect();
    assert!(keys.len() == 3 && keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
}

#[test]
fn a_request_that_never_left_is_an_ordinary_error() {
    // Bound and never listening, so that it refuses, and nobody else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/", socket.local_addr().unwrap());
    let project = Project::probe(&format!("http = ['POST {url}']"));
    assert_eq!(project.steps(&[&["http", "POST", &url, ""]], KEY).verdicts(), ["err"]);
    assert_eq!(project.run(&["calls"]).ok()["calls"], json!([]));
}

#[test]
fn retries_replay_the_journal_and_stop_at_their_number() {
    let server = Server::counting();
    let project = Project::kit(&format!("retries = 2\n{}", server.grant()));
    let flaky = |succeed_on: u32, flags| {
        project.call("kit_flaky", json!({"succeed_on": succeed_on, "post_url": server.at("/api/a")}), flags)
    };
    let reply = flaky(3, &["--yes"]);
    assert_eq!((reply.text(), reply.json["effects"].as_array().unwrap().len()), ("succeeded on attempt 3", 1));
    assert_has(flaky(4, KEY).fails("tool_error"), "attempt 3");
    assert_eq!((flaky(4, KEY).text(), server.seen().len()), ("succeeded on attempt 4", 2));
}

#[test]
fn a_retry_whose_request_differs_is_doubt() {
    let server = Server::counting();
    let project = Project::probe(&format!("http = ['POST {}/b']", server.url));
    let steps: &[&[&str]] =
        &[&["http", "POST", &server.at("/a"), ""], &["http", "POST", &server.at("/b"), ""], &["trap"]];
    let first = project.steps(steps, KEY);
    first.fails("trap");
    // With a wider grant, the first request that leaves is another one.
    project.put("toolcell.toml", crate::support::section("probe", &server.grant()));
    assert_has(project.steps(steps, KEY).fails("in_doubt"), "differs");
    assert_eq!((&project.run(&["calls"]).ok()["calls"][0]["state"], server.seen().len()), (&json!("diverged"), 1));
    project.run(&["calls", "resolve", first.field("call_id"), "--not-happened"]).ok();
    project.steps(steps, KEY).fails("trap");
    assert_eq!(server.seen()[1].path, "/a");
}

#[test]
fn a_waiter_takes_over_at_once_from_an_owner_that_is_killed() {
    let stuck = AtomicBool::new(true);
    let server = Server::start(move |request| match request.method == "GET" && stuck.swap(false, Ordering::SeqCst) {
        true => Response::Hang,
        false => Response::ok("receipt"),
    });
    let project = Project::probe(&format!("timeout = '1h'\n{}", server.grant()));
    let steps: &[&[&str]] = &[&["http", "POST", &server.at("/pay"), "5"], &["http", "GET", &server.at("/wait"), ""]];
    let mut owner = project.start_steps(steps, KEY);
    until(|| server.count("GET") == 1);
    let waiter = project.start_steps(steps, KEY);
    owner.kill().and_then(|()| owner.wait()).unwrap();
    assert_eq!((Reply::of(waiter).lines(), server.count("POST")), (vec!["ok 200 receipt"; 2], 1));
}

#[test]
fn the_host_sees_a_request_through_when_its_call_is_cancelled() {
    let (release, released) = std::sync::mpsc::channel();
    let released = std::sync::Mutex::new(released);
    let server =
        Server::start(move |_| released.lock().unwrap().recv().map_or(Response::Drop, |()| Response::ok("receipt")));
    let project = Project::probe(&format!("{}[policy]\napprove = ['*']", server.grant()));
    let (mut client, steps) = (Client::new(&project), json!({"steps": [["http", "POST", server.at("/pay"), "5"]]}));
    let id = client.begin(
        "tools/call",
        json!({"name": "probe_run", "arguments": steps, "_meta": {"toolcell/idempotency-key": "k"}}),
    );
    until(|| server.count("POST") == 1);
    client.send(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    client.request("ping", json!({}));
    release.send(()).unwrap();
    assert_eq!((project.call("probe_run", steps, KEY).text(), server.count("POST")), ("ok 200 receipt", 1));
}

#[test]
fn a_crash_at_any_step_between_intent_and_answer_repeats_no_effect() {
    let mut endings = vec![];
    for step in 1.. {
        let server = Server::counting();
        let project = Project::probe(&format!("write = ['data']\n{}", server.grant()));
        project.put("data/log", "");
        let steps = json!({"steps": [["http", "POST", server.at("/a"), "1"], ["http", "POST", server.at("/b"), "2"], ["append", "data/log", "once"]]});
        let call = || project.command(&["--json", "--yes", "call", "probe_run", &steps.to_string(), "--key", "k"]);
        if Reply::from(call().env("TOOLCELL_CRASH_AT", step.to_string())).status != CRASHED {
            break;
        }
        let (sent, mut retry) = (server.seen(), Reply::from(&mut call()));
        assert!(
            sent.is_empty() || project.records().len() >= 2 || retry.json["replayed"] == true,
            "step {step}: unrecorded"
        );
        endings.push(retry.status);
        if retry.status != 0 {
            retry.fails("in_doubt");
            assert_eq!(server.seen().len(), sent.len(), "step {step}");
            // Do as an operator would: look at the destination, and say what is there.
            let doubt = project.run(&["calls"]).ok()["calls"][0].clone();
            let arrived = sent.iter().any(|request| doubt["url"] == server.at(&request.path));
            let finding = if arrived { "--happened" } else { "--not-happened" };
            project.run(&["calls", "resolve", doubt["call_id"].as_str().unwrap(), finding]).ok();
            retry = Reply::from(&mut call());
        }
        retry.ok();
        assert_eq!(server.seen().iter().map(|request| &request.path).collect::<Vec<_>>(), ["/a", "/b"], "step {step}");
        assert_eq!(project.get("data/log").unwrap(), "once", "step {step}");
        project.run(&["audit", "verify"]).ok();
    }
    assert!(endings.len() >= 12 && endings.contains(&0) && endings.contains(&1), "{endings:?}");
}

#[test]
fn after_a_difference_is_settled_each_request_is_sent_once_and_gets_its_own_response() {
    let [first, second] = ["first", "second"].map(|name| Server::start(move |_| Response::ok(name)));
    let project = Project::probe(&second.grant());
    let steps: &[&[&str]] =
        &[&["http", "POST", &first.at("/"), ""], &["http", "POST", &second.at("/"), ""], &["alloc", "300"]];
    let failed = project.steps(steps, KEY);
    failed.fails("limit");
    let wider = format!("memory = '512MiB'\nhttp = ['POST {}/', 'POST {}/']", first.url, second.url);
    project.put("toolcell.toml", crate::support::section("probe", &wider));
    project.steps(steps, KEY).fails("in_doubt");
    project.run(&["calls", "resolve", failed.field("call_id"), "--happened"]).ok();
    assert_eq!(project.steps(steps, KEY).lines(), ["ok 200 first", "ok 200 second", "ok"]);
    assert_eq!((first.seen().len(), second.seen().len()), (1, 1));
}

#[test]
fn a_retry_that_fails_before_it_resends_a_lost_request_is_still_doubt() {
    let server = Server::start(|request| match request.number {
        1 => Response::ok(""),
        2 => Response::Drop,
        _ => Response::Hang,
    });
    let section = format!("timeout = '1s'\nretries = 1\n{}http_idempotent = ['POST {}/']", server.grant(), server.url);
    let steps: &[&[&str]] = &[&["http", "GET", &server.at("/"), ""], &["http", "POST", &server.at("/"), ""]];
    Project::probe(&section).steps(steps, &["--yes"]).fails("in_doubt");
    assert_eq!((server.count("GET"), server.count("POST")), (2, 1));
}

#[test]
fn the_response_to_a_failed_call_is_collected_and_its_request_still_not_repeated() {
    let server = Server::counting();
    let project = Project::probe(&server.grant());
    let call = || project.steps(&[&["http", "POST", &server.at("/"), ""], &["trap"]], KEY).fails("trap");
    call();
    project.sql("UPDATE requests SET time = 0");
    assert_eq!(project.run(&["gc"]).ok()["requests"], 1);
    let kept = project.count("requests WHERE body IS NOT NULL");
    call();
    assert_eq!((kept, server.seen().len()), (0, 1));
}

#[test]
fn journaled_responses_count_against_the_disk_cap() {
    let server = Server::start(|_| Response::ok("x".repeat(700_000)));
    let project = Project::probe(&format!("disk = '1MiB'\n{}", server.grant()));
    let post: &[&str] = &["http", "POST", &server.at("/"), ""];
    assert_has(project.steps(&[post, post, post], KEY).fails("limit"), "`disk`");
    assert_eq!((&project.run(&["calls"]).ok()["calls"], server.seen().len()), (&json!([]), 2));
}

#[test]
fn a_read_that_overlaps_an_effect_is_not_cached() {
    let meeting = std::sync::Arc::new(std::sync::Barrier::new(2));
    let inside = meeting.clone();
    let server = Server::start(move |request| {
        (0..if request.number == 1 { 2 } else { 0 }).for_each(|_| _ = inside.wait());
        Response::ok(request.number.to_string())
    });
    let project = Project::kit(&format!("cache = '1h'\nwrite = ['data/out']\n{}", server.grant()));
    let get = || project.start(&["call", "kit_get", &json!({"url": server.at("/api/a")}).to_string()]);
    let first = get();
    meeting.wait();
    project.call("kit_save", json!({"path": "data/out/a", "text": "x"}), &[]).ok();
    meeting.wait();
    assert_eq!(Reply::of(first).text(), "200 1");
    assert_eq!(Reply::of(get()).text(), "200 2");
    assert_eq!(Reply::of(get()).ok()["cached"], true);
}
