use serde_json::json;
use toolcell_agent::{Run, Status, Task};
use toolcell_models::{Failure, Reason};
use toolcell_store::now;
use toolcell_store::runs::append;

use crate::rig::{Move, Rig, calls, read, says};

fn turn(prompt: &str) -> Task {
    Task { session: Some("s".into()), ..Task::new(prompt) }
}

#[tokio::test]
async fn a_session_keeps_the_newest_turns_that_fit() {
    let rig = Rig::new([says("a1"), read("result"), says("a2"), says("a3")]);
    rig.run("", turn("q1")).await;
    rig.run("", turn("q2")).await;
    let cases: [(_, &[&str]); 4] = [
        ("", &["q1", "a1", "q2", "", "result", "a2", "q3"]),
        ("session.messages = 5", &["q2", "", "result", "a2", "q3"]),
        ("session.messages = 3", &["q2", "a2", "q3"]),
        ("session.tokens = 5", &["q3"]),
    ];
    for (config, sent) in cases {
        let report = rig.run(config, turn("q3")).await;
        assert_eq!(rig.sent(), sent);
        rig.assert_replays(&report).await;
        let newest = &rig.store.turns(&rig.owner, "s", 1).await.unwrap()[0];
        rig.store.take_back(newest.number).await.unwrap();
    }
    rig.ask("").await;
    assert_eq!(rig.sent(), ["go"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_at_the_same_time_lose_no_turn() {
    let rig = Rig::new([says("a")]);
    let start = |n| {
        let agent = rig.agent("");
        tokio::spawn(async move { agent.run(turn(&format!("q{n}")), Default::default()).await.unwrap() })
    };
    futures::future::try_join_all((0..20).map(start)).await.unwrap();
    rig.run("", turn("last")).await;
    assert!((0..20).all(|n| rig.sent().contains(&format!("q{n}"))));
}

#[tokio::test]
async fn a_broken_turn_is_remembered_only_if_it_ran_a_tool() {
    let half = calls(&[("t_write", json!({"text": "done"})), ("t_write", json!({"do": "ask"}))]);
    let rig = Rig::new([Move::Fail(Failure::new(Reason::InvalidRequest, "no")), half, says("a")]);
    rig.run("", turn("refused")).await;
    assert_eq!(rig.run("", turn("parked")).await.status, Status::Parked);
    rig.run("", turn("next")).await;
    let sent = rig.sent();
    assert_eq!(sent[..3], ["parked", "", "done"]);
    assert!(sent[3].contains("stopped before this call finished"));
}

#[tokio::test]
async fn a_pruned_run_resumes_after_its_history_was_deleted() {
    let long = "x".repeat(2000);
    let rig = Rig::new([read(&long), says("a1"), read(&long), read("latest"), says("done")]);
    let first = rig.run("", turn("q1")).await;
    let stopped = rig.run("context.window = 2000\nbudget.model_calls = 2", turn("q2")).await;
    Run::delete(&rig.store, &rig.owner, &first.run_id).await.unwrap();
    assert_eq!(rig.resume("", &stopped).await.status, Status::Completed);
    assert_eq!(rig.sent(), ["q2", "", &long, "", "latest"]);
}

#[tokio::test]
async fn a_journal_of_the_first_format_resumes_and_a_newer_one_is_refused() {
    let rig = Rig::new([says("done")]);
    let mut events: Vec<serde_json::Value> =
        include_str!("format-1.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    let run = rig.store.create_run(&rig.owner, "old", None, &events[0], None).await.unwrap().unwrap();
    let rest = events.iter().zip(0..).skip(1).map(|(event, seq)| append(run, seq, event).unwrap());
    assert!(rig.store.apply(rest.collect()).await.unwrap());
    let report = rig.agent("").resume("old", Default::default()).await.unwrap();
    assert_eq!((report.model_calls, report.tool_calls), (2, 2));
    assert_eq!(rig.sent(), ["go", "", "stored", "b"]);
    assert_eq!(*rig.tools.keys.lock(), [Some("run:old:n:3:1".into())]);

    events[0]["format"] = 3.into();
    rig.store.create_run(&rig.owner, "new", None, &events[0], None).await.unwrap();
    assert!(rig.agent("").resume("new", Default::default()).await.unwrap_err().message.contains("newer toolcell"));
}

#[tokio::test]
async fn old_runs_are_collected_but_no_turn_of_a_session() {
    let rig = Rig::new([says("a")]);
    let kept = rig.run("", turn("q")).await;
    rig.ask("").await;
    assert_eq!(rig.store.collect_runs("p", now() - 60_000).await.unwrap(), 0);
    assert_eq!(rig.store.collect_runs("p", now() + 1).await.unwrap(), 1);
    assert_eq!(rig.store.runs(&rig.owner, 9).await.unwrap()[0].id, kept.run_id);
}
