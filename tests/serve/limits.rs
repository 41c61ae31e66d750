use std::io::{Read, Write};

use serde_json::json;

use super::model::{Puppet, agent};
use super::runs::{stream, text};
use super::{as_user, key, wait_for};
use crate::support::serve::{Served, Stream};
use crate::support::server::{Response, Server};
use crate::support::{Project, assert_has, until};

#[test]
fn a_body_over_the_limit_is_refused_however_it_is_sent() {
    let project = Project::kit("[server.limits]\nbody = '1KiB'");
    let served = Served::start(&project);
    let echo = |bytes| served.post("/v1/tools/kit_echo", json!({"text": "a".repeat(bytes)}));
    echo(1000).ok();
    assert_has(echo(1024).fails(413, "limit"), "1 KiB");
    // The client is still writing when the answer leaves.
    echo(8 << 20).fails(413, "limit");
    served.send("POST", "/v1/runs", &[("content-length", "99999999999")], "").fails(413, "limit");
    let chunks = format!("200\r\n{}\r\n", " ".repeat(512)).repeat(3);
    served.send("POST", "/v1/runs", &[("transfer-encoding", "chunked")], &chunks).fails(413, "limit");
    assert_eq!(served.send("GET", "/v1/me", &[("x-large", &"a".repeat(100_000))], "").status, 431);
}

#[test]
fn one_callers_rate_is_not_anothers() {
    let project = Project::kit(&[&key("a", ""), &key("b", ""), "[server.limits]\nrate = '2/h'"].concat());
    let served = Served::start(&project);
    let (a, b) = (as_user(&served, "a"), as_user(&served, "b"));
    assert_eq!([&a, &a, &a, &b].map(|client| client.get("/v1/me").status), [200, 200, 429, 200]);
    let refused = a.get("/v1/me");
    refused.fails(429, "rate_limited");
    assert!((1000..=1801).contains(&refused.headers["retry-after"].parse().unwrap()));
    a.get("/healthz").ok();
}

#[test]
fn calls_beyond_a_callers_share_are_refused_and_not_queued() {
    let api = Server::start(|_| Response::Hang);
    let project =
        Project::probe(&[&api.grant(), "timeout = '10m'\n", &key("b", ""), "[server.limits]\ncalls = 2"].concat());
    let served = Served::start(&project);
    let hang = json!({"steps": [["http", "GET", api.at("/"), ""]]}).to_string();
    let held = [(); 2].map(|()| served.begin("POST", "/v1/tools/probe_run", &[], &hang));
    until(|| api.count("GET") == 2);
    let quick = || json!({"steps": []});
    assert_has(served.post("/v1/tools/probe_run", quick()).fails(429, "rate_limited"), "`calls`");
    as_user(&served, "b").post("/v1/tools/probe_run", quick()).ok();
    drop(held);
    until(|| served.post("/v1/tools/probe_run", quick()).status == 200);
}

#[test]
fn runs_and_streams_are_limited_for_each_caller_and_for_all() {
    let model = Puppet::start();
    let limits = "[server.limits]\nruns = 1\ntotal_runs = 2\nrequests = 2\n";
    let project = Project::kit(&[&key("a", ""), &key("b", ""), limits, &agent(&model.url, "")].concat());
    let served = Served::start(&project);
    let (a, b) = (as_user(&served, "a"), as_user(&served, "b"));
    let (first, reply) = (stream(&a, "r"), model.asked());
    assert_has(stream(&a, "s").whole().fails(429, "rate_limited"), "`runs`");
    let (_second, _reply) = (stream(&b, "r"), model.asked());
    assert_eq!(stream(&served, "r").whole().headers["retry-after"], "1");
    stream(&served, "r").whole().fails(503, "limit");
    let reader = a.stream("GET", "/v1/runs/r/events", &[], "");
    assert_has(a.get("/v1/me").fails(429, "rate_limited"), "`requests`");
    drop(reader);
    until(|| a.get("/v1/me").status == 200);
    reply.end("done");
    assert_eq!(first.last().unwrap().name, "done");
    assert_eq!(stream(&a, "s").status, 200);
}

#[test]
fn a_client_that_stalls_is_cut_off() {
    let project = Project::kit("[server.limits]\ntimeout = '300ms'");
    let served = Served::start(&project);
    for sent in ["", "GET /healthz HTTP/1.1\r\nhost: local"] {
        let mut slow = served.connect();
        slow.write_all(sent.as_bytes()).unwrap();
        slow.read_to_end(&mut vec![]).unwrap();
    }
    served.send("POST", "/v1/runs", &[("content-length", "100")], "{").fails(408, "timeout");
}

#[test]
fn connections_beyond_the_cap_get_a_503() {
    let project = Project::kit("[server.limits]\nconnections = 2\ntimeout = '10m'");
    let served = Served::start(&project);
    let held = [(); 2].map(|()| served.stream("GET", "/v1/me", &[("connection", "keep-alive")], ""));
    served.get("/healthz").ok();
    assert_has(served.get("/v1/me").fails(503, "limit"), "too many connections");
    drop(held);
    until(|| served.get("/v1/me").status == 200);
}

#[test]
fn a_reader_that_takes_nothing_holds_up_no_run_and_then_gets_everything() {
    let model = Puppet::start();
    let project = Project::kit(&(agent(&model.url, "") + "[server.limits]\ntimeout = '10m'"));
    let served = Served::start(&project);
    let body = json!({"prompt": "go", "run_id": "r", "stream": true}).to_string();
    let (unread, mut reply, piece) =
        (served.begin("POST", "/v1/runs", &[], &body), model.asked(), "word ".repeat(2000));
    (0..100).for_each(|_| reply.say(&piece));
    reply.end("");
    wait_for(&served, "r", "completed");
    assert!(text(&Stream::read(unread).collect::<Vec<_>>()) == piece.repeat(100));
}

#[test]
fn unread_answers_and_the_prompts_of_runs_count_as_their_callers_bytes() {
    let model = Server::start(|_| Response::Hang);
    let limits = "[server.limits]\ntimeout = '10m'\n";
    let project = Project::kit(&[&key("a", ""), limits, &agent(&model.url, "")].concat());
    let served = Served::start(&project);
    // The padding weighs as much as a prompt, and no model has to be sent it.
    let padding = " ".repeat(8_000_000);
    let start = |n| {
        served.send(
            "POST",
            "/v1/runs",
            &[],
            &format!(r#"{{"prompt": "go", "run_id": "r{n}", "background": true}}{padding}"#),
        )
    };
    (0..16).for_each(|n| assert_eq!(start(n).status, 202));
    start(16).fails(429, "rate_limited");
    served.post("/v1/runs/r0/cancel", json!({})).ok();
    assert_eq!(start(16).status, 202);

    // An answer repeats the id of its request, so these are larger than any socket's buffer.
    let ping = json!({"jsonrpc": "2.0", "id": "i".repeat(8_000_000), "method": "ping"}).to_string();
    let a = as_user(&served, "a");
    let unread: Vec<_> = (0..16).map(|_| a.stream("POST", "/mcp", &[], &ping)).collect();
    assert!(unread.iter().all(|answer| answer.status == 200 && answer.headers.contains_key("content-length")));
    assert_has(a.send("POST", "/mcp", &[], &ping).fails(429, "rate_limited"), "unread");
    drop(unread);
    until(|| a.send("POST", "/mcp", &[], &ping).status == 200);
}
