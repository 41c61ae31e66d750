use std::sync::Arc;

use serde_json::json;
use toolcell_agent::{Controls, Run, Status, Task, Update};
use toolcell_core::Code;
use toolcell_models::{Failure, Reason, Stop};

use crate::rig::{Move, Rig, calls, ends, failure, read, says};

#[tokio::test]
async fn a_trace_shows_every_phase() {
    let rig = Rig::new([read("a"), says("done")]);
    let report = rig.ask("").await;
    assert_eq!((report.output.as_deref(), report.model_calls, report.tool_calls), (Some("done"), 2, 1));
    let phases: Vec<_> = rig.open(&report).await.records().iter().map(|r| r.event.phase().to_string()).collect();
    assert_eq!(phases.join(" "), "initialize initialize observe plan act evaluate observe plan evaluate finalize");
    rig.assert_replays(&report).await;
}

#[tokio::test]
async fn reads_run_together_and_writes_keep_their_place() {
    let step = |tool, text, action| (tool, json!({"text": text, "do": action}));
    let reply = calls(&[
        step("t_read", "a", "meet"),
        step("t_read", "b", "meet"),
        step("t_write", "c", ""),
        step("t_write", "d", ""),
        step("t_read", "e", ""),
    ]);
    let rig = Rig::new([reply, says("done")]);
    rig.ask("").await;
    assert_eq!(rig.tools.log.lock().join(" "), "+a +b -b -a +c -c +d -d +e -e");
    assert_eq!(rig.sent()[2..], ["a", "b", "c", "d", "e"]);
    let keys = rig.tools.keys.lock();
    assert!(matches!(&keys[..], [None, None, Some(c), Some(d), None] if c != d));
}

#[tokio::test]
async fn a_parked_call_is_made_again_under_its_key_and_nothing_else_is() {
    for (action, kind) in [("ask", "parked/unconfirmed"), ("doubt", "parked/in_doubt")] {
        let write = |text, action| ("t_write", json!({"text": text, "do": action}));
        let rig = Rig::new([calls(&[write("a", ""), write("b", action), write("c", "")]), says("done")]);
        let parked = rig.ask("").await;
        assert_eq!((parked.status, failure(&parked).as_str()), (Status::Parked, kind));
        assert_eq!(rig.resume("", &parked).await.approvals, parked.approvals);
        rig.tools.answers.lock().insert("b".into(), true);
        let report = rig.resume("", &parked).await;
        assert_eq!((report.status, report.tool_calls, rig.requests()), (Status::Completed, 3, 2));
        assert_eq!(rig.tools.log.lock().join(" "), "+a -a +b -b +b -b +b -b +c -c");
        assert!(rig.tools.keys.lock()[1..4].windows(2).all(|pair| pair[0] == pair[1]));
        assert_eq!(rig.resume("", &parked).await.output, report.output);
        assert_eq!(rig.requests(), 2);
    }
}

#[tokio::test]
async fn a_no_and_a_denial_go_back_to_the_model() {
    let rig = Rig::new([calls(&[("t_write", json!({"do": "ask"})), ("t_read", json!({"do": "stray"}))]), says("ok")]);
    rig.tools.answers.lock().insert(String::new(), false);
    assert_eq!(rig.ask("").await.calls[0].error, Some(Code::Unconfirmed));
    assert!(rig.sent()[2].starts_with("unconfirmed") && rig.sent()[3].contains("read `/etc`: not under"));
}

#[tokio::test]
async fn a_cancelled_run_has_one_driver_and_goes_on_later() {
    let rig = Rig::new([calls(&[("t_write", json!({"text": "a", "do": "hang"}))]), says("done")]);
    let (agent, started) = (rig.agent(""), Arc::new(tokio::sync::Notify::new()));
    let signal = started.clone();
    let sink = move |_: &str, update: Update<'_>| {
        if matches!(update, Update::ToolStarted(_)) {
            signal.notify_one();
        }
    };
    let controls = Controls { sinks: vec![Arc::new(sink)], ..Controls::default() };
    let (cancel, task) = (controls.cancel.clone(), Task { run_id: Some("r".into()), ..Task::new("go") });
    let running = tokio::spawn(async move { agent.run(task, controls).await.unwrap() });
    started.notified().await;
    assert_eq!(rig.agent("").resume("r", Controls::default()).await.unwrap_err().code, Code::Conflict);
    assert_eq!(Run::delete(&rig.store, &rig.owner, "r").await.unwrap_err().code, Code::Conflict);
    cancel.cancel();
    let stopped = running.await.unwrap();
    assert_eq!((stopped.status, stopped.tool_calls), (Status::Cancelled, 0));
    rig.tools.answers.lock().insert("a".into(), true);
    assert_eq!(rig.resume("", &stopped).await.output.unwrap(), "done");
}

#[tokio::test]
async fn an_id_is_not_taken_twice_and_a_new_run_under_it_has_new_keys() {
    let write = calls(&[("t_write", json!({}))]);
    let rig = Rig::new([write.clone(), says("1"), write, says("2")]);
    let task = Task { run_id: Some("r".into()), ..Task::new("go") };
    rig.run("", task.clone()).await;
    assert_eq!(rig.agent("").run(task.clone(), Controls::default()).await.unwrap_err().code, Code::Conflict);
    Run::delete(&rig.store, &rig.owner, "r").await.unwrap();
    rig.run("", task).await;
    let keys = rig.tools.keys.lock();
    assert_ne!(keys[0], keys[1]);
}

#[tokio::test]
async fn another_caller_cannot_see_a_run() {
    let mut rig = Rig::new([says("done")]);
    let report = rig.ask("").await;
    rig.owner.caller = "other".into();
    assert_eq!(rig.agent("").resume(&report.run_id, Controls::default()).await.unwrap_err().code, Code::NotFound);
}

#[tokio::test]
async fn what_is_no_answer_fails_the_run_and_is_not_sent_again() {
    let broken = Move::Fail(Failure::new(Reason::Auth, "no"));
    let cases = [(ends("ha", Stop::Length), "length"), (ends("no", Stop::Refusal), "refusal"), (broken, "auth")];
    for (reply, kind) in cases {
        let rig = Rig::new([reply, says("done")]);
        let report = rig.ask("").await;
        assert_eq!((failure(&report), &report.output), (format!("model/{kind}"), &None));
        assert_eq!(rig.resume("", &report).await.output.unwrap(), "done");
        assert_eq!(rig.sent(), ["go"]);
    }
}

#[tokio::test]
async fn a_paused_turn_goes_on() {
    let rig = Rig::new([ends("so far", Stop::Pause), says("done")]);
    assert_eq!(rig.ask("").await.output.unwrap(), "done");
    assert_eq!(rig.sent(), ["go", "so far"]);
}

#[tokio::test]
async fn an_answer_that_misses_the_schema_is_asked_for_once_more() {
    let task = Task { schema: Some(json!({"type": "object", "required": ["n"]})), ..Task::new("go") };
    let rig = Rig::new([says("{}"), says(r#"{ "n": 1 }"#), says("{}")]);
    let report = rig.run("", task.clone()).await;
    assert_eq!((report.output.unwrap().as_str(), report.structured), (r#"{"n":1}"#, Some(json!({"n": 1}))));
    assert_eq!((failure(&rig.run("", task).await).as_str(), rig.requests()), ("model/schema_mismatch", 4));
}

#[tokio::test]
async fn secrets_reach_neither_the_model_nor_the_journal() {
    let rig = Rig::new([says("done")]);
    let agent = rig.agent("instructions = 'a hunter2'").redacting(Arc::new(|text| text.replace("hunter2", "*").into()));
    let report = agent.run(Task::new("b hunter2"), Controls::default()).await.unwrap();
    assert_eq!(rig.sent(), ["b *"]);
    assert!(!serde_json::to_string(rig.open(&report).await.records()).unwrap().contains("hunter2"));
}

#[tokio::test]
async fn the_cache_spans_runs_and_repeats_the_calls_but_not_the_cost() {
    let rig = Rig::new([read("a"), says("done"), ends("cut", Stop::Length)]);
    rig.ask("cache = '1h'").await;
    let again = rig.ask("cache = '1h'").await;
    assert_eq!((again.model_calls, again.cycles, again.tool_calls, again.usage.input_tokens), (0, 2, 1, 0));
    assert_eq!((again.output.unwrap().as_str(), rig.requests()), ("done", 2));
    for requests in [3, 4] {
        rig.ask("cache = '1h'\ninstructions = 'other'").await;
        assert_eq!(rig.requests(), requests);
    }
}
