//! Rates and caches in Redis.

use std::sync::{Arc, Barrier};

use serde_json::json;

use super::Redis;
use crate::agent::{agent, model, says};
use crate::support::postgres::Postgres;
use crate::support::serve::Served;
use crate::support::server::{Response, Server};
use crate::support::{Project, Reply, assert_has};

const CACHED: &str = "cache = '1h'\nwrite = ['data/out']\n";

fn random(project: &Project) -> String {
    project.call("kit_random", json!({}), &[]).text().into()
}

fn save(project: &Project, name: &str) {
    project.call("kit_save", json!({"path": format!("data/out/{name}"), "text": "x"}), &[]).ok();
}

#[test]
fn racing_replicas_share_a_tools_rate_and_a_callers() {
    let redis = Redis::start();
    let config = format!("rate_limit = '7/h'\n[server.limits]\nrate = '30/h'\n{}", redis.shared());
    let projects = [(); 2].map(|()| Project::kit(&config));
    let servers = projects.each_ref().map(Served::start);
    let answers: Vec<_> = std::thread::scope(|scope| {
        let servers = servers.iter().cycle().take(40);
        let calls =
            Vec::from_iter(servers.map(|server| scope.spawn(move || server.post("/v1/tools/kit_random", json!({})))));
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    let refused = |text| answers.iter().filter(|answer| answer.status == 429 && answer.body.contains(text)).count();
    let allowed = answers.iter().filter(|answer| answer.status == 200).count();
    assert_eq!((allowed, refused("`kit_random` is limited"), refused("requests are limited")), (7, 23, 10));
    assert!(servers[0].get("/v1/me").headers["retry-after"].parse::<u32>().unwrap() > 1);

    let other = Project::kit(&format!("rate_limit = '7/h'\n{}", redis.store()));
    random(&other);
}

#[test]
fn a_rate_is_given_back_and_results_expire() {
    let redis = Redis::start();
    let project = Project::kit(&format!("rate_limit = '1/s'\ncache = '1s'\n{}", redis.store()));
    let first = random(&project);
    crate::support::until(|| {
        let reply = project.call("kit_random", json!({}), &[]);
        reply.status == 0 && reply.text() != first
    });
}

#[test]
fn an_effect_on_one_replica_outdates_the_results_of_all_even_while_redis_is_away() {
    let postgres = Postgres::start();
    for store in [String::new(), format!("url = '{}'", postgres.url("postgres"))] {
        let mut redis = Redis::start();
        let [a, b] = [(); 2].map(|()| Project::kit(&format!("{CACHED}{}{store}", redis.shared())));
        let first = random(&a);
        assert!(random(&b) == first && redis.holds(&first));
        assert_ne!(random(&Project::kit(&format!("{CACHED}{}", redis.store()))), first);
        save(&b, "a");
        assert!(!redis.holds(&first));
        let second = random(&a);
        assert!(second != first && redis.holds(&second));

        redis.kill();
        assert_ne!(random(&a), second);
        save(&a, "b");
        redis.boot(&[]);
        assert!(redis.holds(&second));
        // With a store of its own, only the replica that made the effect knows of it.
        let third = random(if store.is_empty() { &a } else { &b });
        assert!(third != second && random(&a) == third && random(&b) == third);
    }
}

#[test]
fn a_read_that_another_replicas_effect_overtook_is_not_cached() {
    let (redis, meeting) = (Redis::start(), Arc::new(Barrier::new(2)));
    let inside = meeting.clone();
    let server = Server::start(move |request| {
        (0..if request.number == 1 { 2 } else { 0 }).for_each(|_| _ = inside.wait());
        Response::ok(request.number.to_string())
    });
    let [a, b] = [(); 2].map(|()| Project::kit(&format!("{CACHED}{}{}", server.grant(), redis.shared())));
    let get = || a.start(&["call", "kit_get", &json!({"url": server.at("/api/a")}).to_string()]);
    let first = get();
    meeting.wait();
    save(&b, "a");
    meeting.wait();
    assert_eq!([first, get()].map(|call| Reply::of(call).ok()["cached"] == true), [false, false]);
    assert_eq!(Reply::of(get()).text(), "200 2");
}

#[test]
fn replies_are_shared_until_their_run_is_deleted() {
    let (redis, model) = (Redis::start(), model(&[says("the first reply"), says("the second reply")]));
    let [a, b] = [(); 2].map(|()| Project::new(&(agent(&model.url, "cache = '1h'") + &redis.shared())));
    a.run(&["ask", "hello", "--run-id", "r"]).ok();
    assert_has(b.run(&["ask", "hello"]).field("output"), "first");
    a.run(&["runs", "delete", "r"]).ok();
    assert!(!redis.holds("the first reply"));
    assert_has(b.run(&["ask", "hello"]).field("output"), "second");
}

#[test]
fn a_flush_forgets_no_key_record_or_memory_of_the_store() {
    let (redis, server) = (Redis::start(), Server::counting());
    let project = Project::probe(&(server.grant() + &redis.store()));
    let pay = || project.steps(&[&["http", "POST", &server.at("/pay"), ""]], &["--key", "k", "--yes"]);
    pay().ok();
    project.run(&["memory", "remember", "the launch is on Tuesday"]).ok();
    redis.ask(&["FLUSHALL"]);
    assert_eq!((&pay().ok()["replayed"], server.count("POST")), (&json!(true), 1));
    assert_has(project.run(&["memory", "recall", "launch"]).ok(), "Tuesday");
    project.run(&["audit", "verify"]).ok();
}
