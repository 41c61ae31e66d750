//! Sessions of replicas that share nothing but Redis.

use serde_json::json;

use super::Redis;
use crate::agent::{agent, model, said, says};
use crate::support::serve::Served;
use crate::support::server::Server;
use crate::support::{Project, Reply, assert_has};

fn replicas(redis: &Redis, rest: &str) -> (Server, [Project; 2]) {
    let model = model(&[says("ok")]);
    let config = agent(&model.url, "") + rest + &redis.shared();
    (model, [(); 2].map(|()| Project::new(&config)))
}

fn ask(project: &Project, prompt: &str) -> Reply {
    project.run(&["ask", prompt, "--session", "s"])
}

fn prompts(project: &Project) -> Vec<String> {
    let shown = project.run(&["sessions", "show", "s"]);
    shown.ok()["turns"].as_array().unwrap().iter().map(|turn| turn["prompt"].as_str().unwrap().into()).collect()
}

#[test]
fn a_session_goes_on_at_any_replica_and_two_writers_lose_no_turn() {
    let redis = Redis::start();
    let (model, [a, b]) = replicas(&redis, "");
    let first = ask(&a, "one");
    ask(&b, "two").ok();
    ask(&a, "three").ok();
    assert!(said(&model).ends_with(&["one", "ok", "two", "ok", "three"].map(String::from)), "{:?}", said(&model));
    b.run(&["resume", first.field("run_id")]).fails("not_found");

    let racing = [&a, &b, &a, &b, &a, &b].map(|project| project.start(&["ask", "racing", "--session", "s"]));
    racing.into_iter().for_each(|run| _ = Reply::of(run).ok());
    assert_eq!((prompts(&a).len(), prompts(&a)), (9, prompts(&b)));
    assert_eq!(b.run(&["sessions"]).ok()["sessions"][0]["turns"], 9);

    let stranger = Project::new(&(agent(&model.url, "") + &redis.store()));
    assert_eq!(stranger.run(&["sessions"]).ok()["sessions"], json!([]));
}

#[test]
fn deleting_or_taking_back_on_one_replica_holds_on_the_other() {
    let redis = Redis::start();
    let (_model, [a, b]) = replicas(&redis, "");
    ask(&b, "a private question").ok();
    let run = ask(&a, "another one");
    assert_eq!(Reply::with_input(&mut b.command(&["chat", "--session", "s"]), "/undo\n").status, 0);
    assert_eq!(prompts(&a), ["a private question"]);

    assert!(redis.holds("another one"));
    assert_eq!(b.run(&["sessions", "delete", "s"]).ok()["runs"], 2);
    assert!(!redis.holds("a private question") && !redis.holds("another one"));
    assert_eq!(a.run(&["sessions"]).ok()["sessions"], json!([]));
    a.run(&["runs", "show", run.field("run_id")]).fails("not_found");
    ask(&a, "afresh").ok();
    assert_eq!(prompts(&b), ["afresh"]);
}

#[test]
fn after_a_flush_each_replica_shares_its_turns_again_and_no_run_starts_without_its_history() {
    let mut redis = Redis::start();
    let (model, [a, b]) = replicas(&redis, "");
    [(&a, "one"), (&b, "two"), (&a, "three")].into_iter().for_each(|(project, prompt)| _ = ask(project, prompt).ok());
    redis.kill();
    assert_has(ask(&a, "four").fails("storage"), "Redis");
    assert_eq!(model.seen().len(), 3);
    a.run(&["ask", "with no session"]).ok();
    redis.boot(&[]);
    assert_eq!(prompts(&a), ["one", "three"]);
    assert_eq!(prompts(&b), ["one", "two", "three"]);
}

#[test]
fn callers_stay_apart_and_delete_their_own() {
    let redis = Redis::start();
    let key = |name| {
        format!("[server.keys.{name}]\nhash = 'sha256:{}'\n", toolcell_core::Digest::of(format!("key-of-{name}")))
    };
    let (_model, projects) = replicas(&redis, &(key("ada") + &key("bob")));
    let [a, b] = projects.each_ref().map(Served::start);
    a.with_token("key-of-ada").post("/v1/runs", json!({"prompt": "hers alone", "session": "s"})).ok();
    let (ada, bob) = (b.with_token("key-of-ada"), b.with_token("key-of-bob"));
    crate::support::until(|| ada.get("/v1/sessions/s").status == 200);
    assert_eq!(ada.get("/v1/sessions/s").at("/turns/0/prompt"), "hers alone");
    assert_eq!(bob.get("/v1/sessions").ok()["sessions"], json!([]));
    bob.delete("/v1/sessions/s").fails(404, "not_found");
    ada.delete("/v1/sessions/s").ok();
    assert!(!redis.holds("hers alone"));
}

#[test]
fn a_purge_reaches_turns_replies_and_results_or_fails() {
    const SECRET: &str = "the door code is 4711";
    let (mut redis, model) = (Redis::start(), model(&[says(SECRET)]));
    let tool = "[tools.memory]\nsource = 'builtin:memory'\nmemories = ['default']\ncache = '1h'\n";
    let [a, b] = [(); 2].map(|()| Project::new(&(agent(&model.url, "cache = '1h'") + tool + &redis.shared())));
    let remembered = a.run(&["memory", "remember", SECRET]);
    assert_has(a.call("memory_recall", json!({"query": "door"}), &[]).ok(), SECRET);
    ask(&b, "what is the code?").ok();
    assert!(redis.holds(SECRET));

    let purge = || a.run(&["memory", "forget", remembered.field("id"), "--purge"]);
    redis.kill();
    assert_has(purge().fails("storage"), "purge again");
    redis.boot(&[]);
    purge().ok();
    assert!(!redis.holds(SECRET));
    assert_has(a.run(&["sessions", "show", "s"]).ok(), "[erased]");
}
