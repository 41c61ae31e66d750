//! Each protocol across two servers that share nothing but PostgreSQL.

use serde_json::{Value, json};

use super::mcp::{Session, accepting, call, probe};
use super::{Team, a2a, a2a_text, borrowed, mcp, model, prompt, stateless};
use crate::agent::agent;
use crate::support::mcp::{code, text};
use crate::support::postgres::Postgres;
use crate::support::serve::{Client, Stream};
use crate::support::server::{Response, Server};
use crate::support::{assert_has, until};

fn replica(postgres: &Postgres, rest: &str) -> Team {
    Team::new(&format!("{rest}\n[store]\nurl = '{}'", postgres.url("postgres")))
}

fn two(rest: &str) -> ([Team; 2], Postgres) {
    let postgres = Postgres::unsynced();
    ([(); 2].map(|()| replica(&postgres, rest)), postgres)
}

fn is_refused(client: &Client, params: Value) -> bool {
    mcp(client, "tools/call", params).json["error"]["code"] == -32602
}

#[test]
fn a_suspended_call_is_answered_anywhere_once_and_runs_once() {
    let api = Server::counting();
    let ([one, other], _postgres) = two(&api.grant());
    let (read, pay) = (["http", "GET", &api.at("/"), ""], ["http", "POST", &api.at("/pay"), "5"]);
    let params = || probe(&[&read, &pay, &pay, &pay]);
    let first = mcp(&one.ann, "tools/call", params());
    assert!(is_refused(&other.bob, accepting(params(), &first)));
    assert!(is_refused(&other.ann, accepting(probe(&[&pay]), &first)));

    let second = mcp(&other.ann, "tools/call", accepting(params(), &first));
    assert!([&one, &other].iter().all(|team| is_refused(&team.ann, accepting(params(), &first))));
    let third = mcp(&one.ann, "tools/call", accepting(params(), &second));
    assert_eq!(api.count("POST"), 2);
    let last = &accepting(params(), &third);
    let answers: Vec<_> = std::thread::scope(|scope| {
        let racers = [&other, &other, &one, &other].map(|team| {
            let client = team.ann.clone();
            scope.spawn(move || mcp(&client, "tools/call", last.clone()).json["result"].clone())
        });
        racers.into_iter().map(|racer| racer.join().unwrap()).filter(Value::is_object).collect()
    });
    assert_eq!((answers.len(), code(&answers[0]), api.count("GET"), api.count("POST")), (1, "ok", 1, 3));

    let mut no = accepting(probe(&[&pay]), &mcp(&one.ann, "tools/call", probe(&[&pay])));
    no["inputResponses"]["confirm"]["action"] = "decline".into();
    assert_eq!((code(&mcp(&other.ann, "tools/call", no).json["result"]), api.count("POST")), ("unconfirmed", 3));
}

#[test]
fn a_call_is_cancelled_when_its_client_leaves_the_other_replica() {
    let api = Server::start(|request| if request.method == "GET" { Response::Hang } else { Response::ok("") });
    let ([one, other], _postgres) = two(&format!("timeout = '1h'\n{}", api.grant()));
    let params = probe(&[&["http", "POST", &api.at("/"), ""], &["http", "GET", &api.at("/"), ""]]);
    let (headers, body) = stateless("tools/call", accepting(params.clone(), &mcp(&one.ann, "tools/call", params)));
    let connection = other.ann.begin("POST", "/mcp", &borrowed(&headers), &body);
    until(|| api.count("GET") == 1);
    drop(connection);
    until(|| other.project.records().iter().any(|record| record["outcome"] == "cancelled"));
}

#[test]
fn an_answer_outlasts_the_replica_that_asked_and_no_request_is_repeated() {
    let (api, postgres) = (Server::counting(), Postgres::unsynced());
    let config = format!("{}approve = ['POST {}']", api.grant(), api.at("/free"));
    let other = replica(&postgres, &config);
    let (free, pay) = (["http", "POST", &api.at("/free"), ""], ["http", "POST", &api.at("/pay"), ""]);
    // Whether it has sent a request before it asks, has a key, and is killed; then how many requests leave in all.
    for (has_sent, has_key, is_killed, sent) in
        [(false, false, true, 1), (true, true, true, 2), (true, false, false, 2), (true, false, true, 1)]
    {
        let (mut one, before) = (replica(&postgres, &config), api.count("POST"));
        let params = if has_sent { probe(&[&free, &pay]) } else { probe(&[&pay]) };
        let mut first = params.clone();
        first["_meta"] = json!({"toolcell/idempotency-key": has_key.then_some("k")});
        let asked = mcp(&one.ann, "tools/call", first);
        if !is_killed {
            one.served.terminate();
            one.served.child.wait().unwrap();
        }
        drop(one);
        let answer = mcp(&other.ann, "tools/call", accepting(params.clone(), &asked));
        match has_sent && !has_key && is_killed {
            true => assert_has(answer.at("/error/message"), "could repeat"),
            false => assert_eq!(code(&answer.json["result"]), "ok", "{answer:?}"),
        }
        assert!(is_refused(&other.ann, accepting(params, &asked)));
        assert_eq!(api.count("POST") - before, sent);
    }
}

#[test]
fn a_session_is_asked_cancelled_and_ended_at_any_replica() {
    let api = Server::start(|request| if request.method == "GET" { Response::Hang } else { Response::ok("paid") });
    let ([one, other], _postgres) = two(&format!("timeout = '1h'\n{}", api.grant()));
    let here = Session::open(&one.ann, "2025-11-25");
    let (there, ping) = (here.held_by(&other.ann), json!({"id": 1, "method": "ping"}));
    assert_eq!([&there, &here.held_by(&other.bob)].map(|session| session.send(ping.clone()).status), [200, 404]);

    for (asks, answers) in [(&here, &there), (&there, &here)] {
        let mut events = Stream::read(asks.begin(call(probe(&[&["http", "POST", &api.at("/"), ""]]))));
        let yes = json!({"id": events.next().unwrap().data["id"], "result": {"action": "accept", "content": {}}});
        assert_eq!(answers.send(yes).status, 202);
        assert_eq!(text(&events.next().unwrap().data["result"]), "ok 200 paid");
    }

    let hang = call(probe(&[&["http", "GET", &api.at("/"), ""]]));
    let outcome = |connection| code(&Stream::read(connection).last_json()["result"]).to_owned();
    let connection = here.begin(hang.clone());
    until(|| api.count("GET") == 1);
    there.send(json!({"method": "notifications/cancelled", "params": {"requestId": 7}}));
    assert_eq!(outcome(connection), "cancelled");
    // That was meant for no later call with the same id.
    assert_eq!(outcome(here.begin(call(probe(&[&["sleep", "500"]])))), "ok");

    let connection = here.begin(hang);
    until(|| api.count("GET") == 2);
    assert_eq!(there.bare("DELETE").status, 200);
    assert_eq!((outcome(connection), here.send(ping).status), ("cancelled".into(), 404));
}

#[test]
fn tasks_responses_and_the_console_go_on_at_another_replica() {
    let api = Server::counting();
    let model = model(&api);
    let ([one, other], _postgres) = two(&format!("{}{}", api.grant(), agent(&model.url, "")));
    let state = |task: &Value| task["status"]["state"].as_str().unwrap().replace("TASK_STATE_", "");

    let cookie = one.served.post("/v1/console/sign-in", json!({})).headers["set-cookie"].clone();
    let cookie = [("cookie", cookie.split(';').next().unwrap())];
    assert_eq!(other.served.anonymous().send("GET", "/", &cookie, "").status, 200);

    let first = one.ann.post("/v1/responses", json!({"input": "my secret"}));
    let next = other.ann.post("/v1/responses", json!({"input": "again", "previous_response_id": first.at("/id")}));
    assert_eq!(next.status, 200);
    assert_has(prompt(&model), "heard: my secret");

    let mut hang = a2a_text("hang");
    hang["configuration"] = json!({"returnImmediately": true});
    let id = json!({"id": a2a(&one.ann, "SendMessage", hang.clone())["result"]["task"]["id"]});
    assert_eq!(a2a(&other.ann, "SendMessage", hang)["result"]["task"]["id"], id["id"]);
    assert_eq!(state(&a2a(&other.ann, "GetTask", id.clone())["result"]), "WORKING");
    assert_eq!(state(&a2a(&other.ann, "CancelTask", id)["result"]), "CANCELED");

    // The second is parked by a replica that then dies.
    let [alive, dead] = [(); 2].map(|()| a2a(&one.ann, "SendMessage", a2a_text("pay 1"))["result"]["task"].clone());
    let approve = |task: &Value| {
        let mut yes = a2a_text("yes");
        yes["message"]["taskId"] = task["id"].clone();
        assert_eq!(state(&a2a(&other.ann, "SendMessage", yes)["result"]["task"]), "COMPLETED");
    };
    approve(&alive);
    drop(one);
    approve(&dead);
    assert_eq!(api.count("POST"), 2);
}
