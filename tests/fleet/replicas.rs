//! Every promise, across two servers that share nothing but PostgreSQL.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::scope;

use rustix::process::Signal;
use serde_json::json;

use super::replica;
use crate::agent::{agent, says, steps};
use crate::support::postgres::Postgres;
use crate::support::serve::{Answer, Client, Served};
use crate::support::server::{Response, Server};
use crate::support::{Project, Reply, assert_has, until};

pub const APPROVED: &str = "[policy]\napprove = ['*']";

pub fn two(postgres: &Postgres, probe: &str, store: &str) -> ([Project; 2], [Served; 2]) {
    let projects = [(); 2].map(|()| replica(postgres, probe, store));
    let servers = projects.each_ref().map(Served::start);
    (projects, servers)
}

fn pay(replica: &Client, bank: &Server, key: &str) -> Answer {
    let arguments = json!({ "steps": [["http", "POST", bank.at("/pay"), key]] });
    replica.send("POST", "/v1/tools/probe_run", &[("Idempotency-Key", key)], &arguments.to_string())
}

/// How often each key's request arrived.
fn payments(bank: &Server) -> BTreeMap<String, usize> {
    bank.seen().into_iter().fold(BTreeMap::new(), |mut counts, request| {
        *counts.entry(request.body).or_default() += 1;
        counts
    })
}

#[test]
fn a_thousand_racing_keyed_calls_have_one_effect_for_each_key() {
    let (postgres, bank) = (Postgres::start(), Server::counting());
    let (projects, replicas) = two(&postgres, &format!("{}{APPROVED}", bank.grant()), "");
    let (next, answers) = (AtomicUsize::new(0), Mutex::new(BTreeSet::new()));
    scope(|threads| {
        for _ in 0..32 {
            threads.spawn(|| {
                // Four calls in a row have the same key, two on each replica.
                while let call @ ..1000 = next.fetch_add(1, Ordering::SeqCst) {
                    let answer = pay(&replicas[call % 2], &bank, &(call / 4).to_string());
                    answers.lock().unwrap().insert((call / 4, answer.ok()["content"].to_string()));
                }
            });
        }
    });
    assert_eq!(payments(&bank).into_values().collect::<Vec<_>>(), [1; 250]);
    assert_eq!(answers.lock().unwrap().len(), 250);
    // Each call has a record, and each effect an intent.
    assert_eq!(projects[0].run(&["audit", "verify"]).ok()["records"], 1250);
}

#[test]
fn a_restart_loses_nothing_that_was_acknowledged_and_no_effect_leaves_meanwhile() {
    let (mut postgres, bank) = (Postgres::start(), Server::counting());
    let (projects, replicas) = two(&postgres, &format!("{}{APPROVED}", bank.grant()), "");
    let (next, stop, acknowledged) = (AtomicUsize::new(0), AtomicBool::new(false), Mutex::new(vec![]));
    scope(|threads| {
        for replica in replicas.iter().cycle().take(8) {
            threads.spawn(|| {
                while !stop.load(Ordering::SeqCst) {
                    let key = next.fetch_add(1, Ordering::SeqCst).to_string();
                    let answer = pay(replica, &bank, &key);
                    if answer.status == 200 {
                        acknowledged.lock().unwrap().push((key, answer.json));
                    }
                }
            });
        }
        until(|| acknowledged.lock().unwrap().len() > 60);
        postgres.crash();
        stop.store(true, Ordering::SeqCst);
    });

    assert_has(replicas[0].anonymous().get("/readyz").fails(503, "storage"), "store");
    assert_eq!(replicas[0].anonymous().get("/healthz").status, 200);
    pay(&replicas[0], &bank, "meanwhile").fails(503, "storage");
    assert_has(
        projects[1].steps(&[&["http", "POST", &bank.at("/"), "meanwhile"]], &[]).fails("storage"),
        "reach the store",
    );
    assert!(!payments(&bank).contains_key("meanwhile"));

    postgres.boot();
    until(|| replicas.iter().all(|replica| replica.anonymous().get("/readyz").status == 200));
    let records = projects[0].run(&["audit", "list", "--limit", "100000"]).ok().to_string();
    for (key, first) in acknowledged.lock().unwrap().iter() {
        assert_has(&records, first["call_id"].as_str().unwrap());
        let again = pay(&replicas[1], &bank, key);
        assert_eq!((&again.ok()["replayed"], &again.json["content"]), (&json!(true), &first["content"]));
    }
    for key in 0..next.load(Ordering::SeqCst) {
        let answer = pay(&replicas[0], &bank, &key.to_string());
        assert!(answer.status == 200 || answer.json["error"]["code"] == "in_doubt", "{answer:?}");
    }
    assert!(payments(&bank).values().all(|count| *count == 1));
    projects[0].run(&["audit", "verify"]).ok();
}

#[test]
fn a_replica_that_wakes_cannot_act_on_the_call_or_the_run_that_it_lost() {
    let postgres = Postgres::start();
    let awake = Arc::new(AtomicBool::new(false));
    let held = |reply: fn(&str, &str) -> Response, bank: String| {
        let awake = awake.clone();
        Server::start(move |request| {
            until(|| request.number > 1 || awake.load(Ordering::SeqCst));
            reply(&request.body, &bank)
        })
    };
    let bank = Server::counting();
    let slow = held(|_, _| Response::ok(""), String::new());
    let model = held(
        |prompt, bank| {
            if prompt.contains("tool_call_id") { says("done") } else { steps(&[&["http", "POST", bank, "run"]]) }
        },
        bank.at("/pay"),
    );
    let config = format!("http = ['* {}/**', 'GET {}/**']\n{APPROVED}\n{}", bank.url, slow.url, agent(&model.url, ""));
    let (projects, [stalled, other]) = two(&postgres, &config, "lease = '2s'");
    let arguments = json!({"steps": [["http", "GET", slow.at("/"), ""], ["http", "POST", bank.at("/pay"), "call"]]});
    let call = |replica: &Client| {
        replica.send("POST", "/v1/tools/probe_run", &[("Idempotency-Key", "k")], &arguments.to_string())
    };
    scope(|threads| {
        let first_call = threads.spawn(|| call(&stalled));
        let first_run = threads.spawn(|| stalled.post("/v1/runs", json!({"prompt": "pay", "run_id": "r"})));
        until(|| slow.count("GET") == 1 && model.count("POST") == 1);
        stalled.signal(Signal::STOP);

        assert_eq!(call(&other).ok()["replayed"], false);
        assert_eq!(other.post("/v1/runs/r/resume", json!({})).ok()["output"], "done");
        awake.store(true, Ordering::SeqCst);
        stalled.signal(Signal::CONT);
        assert_has(first_call.join().unwrap().fails(503, "storage"), "lost its lease");
        first_run.join().unwrap();
    });
    assert_eq!(payments(&bank), [("call".into(), 1), ("run".into(), 1)].into());
    assert_eq!(other.get("/v1/runs/r").ok()["output"], "done");
    assert_eq!(call(&stalled).ok()["replayed"], true);
    projects[0].run(&["audit", "verify"]).ok();
}

#[test]
fn a_question_is_answered_and_a_stream_goes_on_at_another_replica() {
    let (postgres, bank) = (Postgres::start(), Server::counting());
    let url = bank.at("/pay");
    let model = Server::start(move |request| match request.body.contains("tool_call_id") {
        true => says("paid"),
        false => steps(&[&["http", "POST", &url, "run"]]),
    });
    let (projects, [one, other]) =
        two(&postgres, &format!("write = ['data']\n{}{}", bank.grant(), agent(&model.url, "")), "");

    let asked = pay(&one, &bank, "call");
    asked.fails(409, "unconfirmed");
    other.post(&format!("/v1/approvals/{}/approve", asked.at("/approval_id")), json!({})).ok();
    pay(&other, &bank, "call").ok();

    // The change set waits in one state folder, but the yes holds for the same change made from another.
    let (mut third, edit): (_, &[&[&str]]) = (Project::new(""), &[&["write", "data/a", "new"]]);
    third.root.clone_from(&projects[0].root);
    third.put("data/a", "old");
    let asked = projects[0].steps(edit, &["--key", "edit"]);
    other.post(&format!("/v1/approvals/{}/approve", asked.field("approval_id")), json!({})).ok();
    third.steps(edit, &["--key", "edit"]).ok();
    assert_eq!(third.get("data/a").unwrap(), "new");

    let start = json!({"prompt": "pay", "run_id": "r", "stream": true}).to_string();
    let first: Vec<_> = one.stream("POST", "/v1/runs", &[], &start).collect();
    let last = first.iter().rev().find(|event| event.name == "stopped").unwrap().id.clone();
    drop(one);
    let question = other.get("/v1/approvals").at("/approvals/0/id").to_owned();
    other.post(&format!("/v1/approvals/{question}/approve"), json!({})).ok();
    let rest: Vec<_> = other.stream("GET", "/v1/runs/r/events", &[("Last-Event-ID", &last)], "").collect();
    assert!(rest.iter().all(|event| event.name != "started"));
    assert_eq!(rest.last().unwrap().data["output"], "paid");
    assert_eq!(payments(&bank), [("call".into(), 1), ("run".into(), 1)].into());
}

/// Closes the connection of each lease, as PostgreSQL does after a stall.
fn end_leases(postgres: &Postgres) {
    let holders = "FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND mode = 'ExclusiveLock'";
    assert_has(postgres.psql("postgres", &format!("SELECT pg_terminate_backend(pid, 60000) {holders}")), "t");
}

#[test]
fn a_call_with_no_key_sends_nothing_more_once_its_lease_is_lost() {
    let (postgres, bank, go_on) = (Postgres::unsynced(), Server::counting(), Arc::new(AtomicBool::new(false)));
    let slow = {
        let go_on = go_on.clone();
        Server::start(move |_| (until(|| go_on.load(Ordering::SeqCst)), Response::ok("")).1)
    };
    let project = replica(&postgres, &format!("http = ['* {}/**', '* {}/**']\n{APPROVED}", bank.url, slow.url), "");
    let post = ["http", "POST", &bank.at("/"), ""];
    let call = project.start_steps(&[&post, &["http", "GET", &slow.at("/"), ""], &post], &[]);
    until(|| slow.count("GET") == 1);
    end_leases(&postgres);
    go_on.store(true, Ordering::SeqCst);
    assert_has(Reply::of(call).fails("storage"), "lost its lease");
    assert_eq!(bank.count("POST"), 1);
}

#[test]
fn a_run_that_was_cancelled_while_its_replica_stalled_starts_no_call() {
    let (postgres, bank) = (Postgres::unsynced(), Server::counting());
    let model = crate::agent::model(&[steps(&[&["http", "POST", &bank.at("/"), ""]])]);
    let (_projects, [stalled, other]) =
        two(&postgres, &format!("{}{APPROVED}\n{}", bank.grant(), agent(&model.url, "")), "");
    // The call is held where its reply is journaled and it has no lock of its own yet.
    postgres.psql(
        "postgres",
        "CREATE SEQUENCE tries;
         CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM nextval(''tries''); RETURN NULL; END';
         CREATE TRIGGER busy BEFORE INSERT ON toolcell.locks FOR EACH ROW WHEN (NEW.name LIKE 'key %') EXECUTE FUNCTION refuse()",
    );
    scope(|threads| {
        let run = threads.spawn(|| stalled.post("/v1/runs", json!({"prompt": "pay", "run_id": "r"})));
        until(|| postgres.psql("postgres", "SELECT is_called FROM tries") == "t");
        stalled.signal(Signal::STOP);
        end_leases(&postgres);
        assert_eq!(other.post("/v1/runs/r/cancel", json!({})).json["status"], "cancelled");
        postgres.psql("postgres", "DROP TRIGGER busy ON toolcell.locks");
        stalled.signal(Signal::CONT);
        assert_has(run.join().unwrap().body, "lost its lease");
    });
    assert_eq!((bank.count("POST"), &other.get("/v1/runs/r").json["status"]), (0, &json!("cancelled")));
}
