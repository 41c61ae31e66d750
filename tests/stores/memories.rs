//! Memories that are kept in Redis.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use serde_json::json;
use toolcell_memory::{InRedis, Memories, Note, Owner, Query, Timeline};
use toolcell_store::Store;
use toolcell_store::redis::{Server, Settings};

use super::Redis;
use crate::agent::{agent, model, said, says};
use crate::support::{Project, Reply, assert_has, until};

fn memory(project: &Project, args: &[&str]) -> Reply {
    project.run(&[&["memory", "--backend", "redis"], args].concat())
}

#[test]
fn a_keyed_value_is_shared_replaced_and_gone_from_redis_when_it_expires() {
    let redis = Redis::start();
    let [a, b] = [(); 2].map(|()| Project::new(&redis.shared()));
    let first = memory(&a, &["remember", "green tea", "--key", "drink", "--expires-in", "1h"]);
    assert_eq!(memory(&b, &["remember", "black coffee", "--key", "drink"]).field("id"), first.field("id"));
    assert_eq!(memory(&a, &["get", "drink"]).field("text"), "black coffee");
    memory(&a, &["get", "drink", "--caller", "bob"]).fails("not_found");
    memory(&Project::new(&redis.store()), &["get", "drink"]).fails("not_found");
    a.run(&["memory", "get", "drink"]).fails("not_found");

    let brief = memory(&a, &["remember", "a passing code", "--key", "code", "--expires-in", "1s"]);
    until(|| !redis.holds("a passing code"));
    memory(&b, &["get", "code"]).fails("not_found");
    memory(&b, &["forget", brief.field("id"), "--purge"]).ok();

    assert!(redis.holds("green tea"));
    memory(&b, &["forget", first.field("id"), "--purge"]).ok();
    assert!(!redis.holds("green tea") && !redis.holds("black coffee"));
    a.run(&["audit", "verify"]).ok();
}

#[test]
fn racing_writers_lose_nothing_and_an_agent_recalls_what_another_replica_remembered() {
    let (redis, model) = (Redis::start(), model(&[says("Ada drinks oolong.")]));
    let [a, b] = [(); 2].map(|()| Project::new(&(agent(&model.url, "") + &redis.shared())));
    let racing = [&a, &b, &a, &b, &a, &b].map(|it| it.start(&["memory", "--backend", "redis", "remember", "filler"]));
    racing.into_iter().for_each(|write| _ = Reply::of(write).ok());
    assert_eq!(memory(&a, &["list"]).ok()["memories"].as_array().unwrap().len(), 6);

    assert_eq!(a.run(&["ask", "What does Ada drink?", "--memory", "redis"]).ok()["memories_stored"], 1);
    assert_eq!(b.run(&["ask", "Ada's drink?", "--memory", "redis"]).ok()["memories_recalled"], 1);
    assert_has(said(&model).concat(), "oolong");
    redis.ask(&["FLUSHALL"]);
    assert_eq!(memory(&b, &["list"]).ok()["memories"], json!([]));
}

#[tokio::test]
async fn any_history_reads_as_it_does_in_memory() {
    let (redis, folder) = (Redis::start(), tempfile::TempDir::new().unwrap());
    let server = Server::parse(&format!("redis://127.0.0.1:{}", redis.port), folder.path()).unwrap();
    let settings = Settings { server, prefix: None, timeout: Duration::from_secs(50) };
    let store = Store::open(folder.path()).unwrap().with_redis(settings, "p").await.unwrap();
    let owner = Owner { project: "p".into(), caller: "ada".into() };
    let mut stories = vec![];
    for memories in [Memories::new(Arc::new(InRedis::new(&store).unwrap()), owner), Memories::in_memory()] {
        const START: i64 = 1_900_000_000_000;
        let (clock, mut random, mut story) = (Arc::new(AtomicI64::new(START)), fastrand::Rng::with_seed(10), vec![]);
        let own = clock.clone();
        let memories = memories.with_clock(move || own.load(Ordering::SeqCst));
        for step in 0..150 {
            clock.fetch_add(1000, Ordering::SeqCst);
            let word = ["tea", "zebra", "\"\0é"][random.usize(..3)];
            let as_of = random.bool().then(|| START + 1000 * random.i64(0..=step));
            let hits = memories.recall(&Query { as_of, ..Query::new(format!("{word} note")) }).await.unwrap();
            story.extend(hits.iter().map(|hit| format!("{} {}", hit.memory.text, hit.score)));
            match (random.u8(..10), hits.first()) {
                (0, Some(hit)) => story.push(memories.forget(&hit.memory.id).await.is_ok().to_string()),
                (1, Some(hit)) => _ = memories.purge(&hit.memory.id, false).await.unwrap(),
                _ => {
                    let key = random.bool().then(|| format!("k{}", random.u8(..5)));
                    let note = Note { key, ..Note::new(format!("note {step} {word}")) };
                    memories.clone().in_run(Some(format!("r{}", step / 50))).remember(note).await.unwrap();
                }
            }
        }
        let of_run = memories.timeline(&Timeline { id: Some("r1".into()), ..Timeline::default() }).await.unwrap();
        story.extend(of_run.iter().map(|version| version.seq.to_string()));
        memories.rollback(memories.point("r2").await.unwrap(), false).await.unwrap();
        let left = memories.list(&Query { limit: Some(1000), ..Query::default() }).await.unwrap();
        story.extend(std::collections::BTreeSet::from_iter(left.into_iter().map(|memory| memory.text)));
        stories.push(story);
    }
    assert!(stories[0].len() > 500);
    assert_eq!(stories[0], stories[1]);
}
