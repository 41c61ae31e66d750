//! What PostgreSQL lets happen at once, and SQLite does not.

use std::thread::scope;

use serde_json::{Value, json};

use super::replicas::{APPROVED, two};
use crate::agent::{agent, model, said, says};
use crate::support::postgres::Postgres;
use crate::support::serve::{Answer, Client, Served};
use crate::support::server::Server;

/// Makes `count` requests at once, spread over the replicas.
fn race(replicas: &[Served; 2], count: usize, request: impl Fn(&Client, usize) -> Answer + Sync) -> Vec<Answer> {
    scope(|threads| {
        let request = &request;
        let racers: Vec<_> = (0..count).map(|n| threads.spawn(move || request(&replicas[n % 2], n))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    })
}

fn probe(replica: &Client, steps: Value) -> Answer {
    replica.post("/v1/tools/probe_run", json!({ "steps": steps }))
}

#[test]
fn no_turn_and_no_memory_is_lost() {
    let (postgres, model) = (Postgres::unsynced(), model(&[says("ok")]));
    let config = format!("{APPROVED}\n{}{}", crate::memory::TOOL, agent(&model.url, ""));
    let (projects, replicas) = two(&postgres, &config, "");
    let ask = |replica: &Client, n| replica.post("/v1/runs", json!({"prompt": format!("turn {n}"), "session": "s"}));
    race(&replicas, 12, ask).iter().for_each(|answer| _ = answer.ok());
    ask(&replicas[0], 12).ok();
    assert_eq!(said(&model).iter().filter(|text| text.starts_with("turn ")).count(), 13);

    let remember = |replica: &Client, n: usize| {
        replica.post("/v1/tools/memory_remember", json!({"text": format!("fact {n}"), "key": format!("k{}", n / 4)}))
    };
    race(&replicas, 24, remember).iter().for_each(|answer| _ = answer.ok());
    assert_eq!(projects[0].run(&["memory", "list"]).ok()["memories"].as_array().unwrap().len(), 6);
    projects[0].run(&["audit", "verify"]).ok();
}

#[test]
fn a_question_is_asked_once_answered_once_and_used_once() {
    let (postgres, bank) = (Postgres::unsynced(), Server::counting());
    let config = format!("{}approve = ['POST {}']", bank.grant(), bank.at("/free"));
    let (_projects, replicas) = two(&postgres, &config, "");
    // Each sets its first request aside under the same name.
    let pay = |replica: &Client, _: usize| {
        probe(replica, json!([["http", "POST", bank.at("/free"), ""], ["http", "POST", bank.at("/pay"), ""]]))
    };
    let asked = race(&replicas, 12, pay);
    for answer in &asked {
        answer.fails(409, "unconfirmed");
        assert_eq!(answer.at("/approval_id"), asked[0].at("/approval_id"));
    }
    let path = format!("/v1/approvals/{}/approve", asked[0].at("/approval_id"));
    let wins = |answers: Vec<Answer>| answers.iter().filter(|answer| answer.status == 200).count();
    assert_eq!(wins(race(&replicas, 12, |replica, _| replica.post(&path, json!({})))), 1);
    assert_eq!(wins(race(&replicas, 12, pay)), 1);
    assert_eq!(bank.seen().iter().filter(|request| request.path == "/pay").count(), 1);
}

#[test]
fn searches_that_build_and_empty_the_index_together_miss_no_record() {
    let postgres = Postgres::unsynced();
    let (projects, replicas) = two(&postgres, "", "");
    for _ in 0..50 {
        race(&replicas, 16, |replica, _| probe(replica, json!([])));
    }
    for _ in 0..4 {
        // Verifying empties the index.
        let verify = projects[0].start(&["audit", "verify"]);
        for answer in race(&replicas, 8, |replica, _| replica.get("/v1/audit?limit=1000")) {
            assert_eq!(answer.ok()["records"].as_array().unwrap().len(), 800);
        }
        crate::support::Reply::of(verify).ok();
    }
}
