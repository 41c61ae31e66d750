use toolcell_agent::{Controls, Status, Task};
use toolcell_core::Part;
use toolcell_models::{Failure, Message, Reason};

use crate::rig::{Move, Rig, failure, read, says};

fn overflow() -> Move {
    Move::Fail(Failure::new(Reason::ContextOverflow, "too long"))
}

#[tokio::test]
async fn a_long_run_stays_inside_the_window_with_its_question_and_latest_result() {
    let text = "x".repeat(1000);
    let rig = Rig::new([vec![read(&text); 40], vec![says("done")]].concat());
    let report = rig.ask("context.window = 4000").await;
    assert_eq!(report.status, Status::Completed);
    assert!(report.warnings[0].contains("of the model's 4000 tokens"));
    for seen in &rig.model.seen.lock()[1..] {
        assert!(serde_json::to_string(&seen.messages).unwrap().len() < 4 * 4000);
        assert_eq!(seen.messages[0], Message::user("go"));
        assert_eq!(seen.messages.last(), Some(&Message::tool("c0", vec![Part::text(&text)], false)));
    }
    rig.assert_replays(&report).await;
}

#[tokio::test]
async fn an_overflow_error_is_recovered_from() {
    let [old, new] = ["o", "n"].map(|letter| letter.repeat(4000));
    let rig = Rig::new([read(&old), read(&new), overflow(), says("done")]);
    let report = rig.ask("").await;
    assert_eq!(report.output.as_deref(), Some("done"));
    assert!(!rig.sent().contains(&old) && rig.sent().contains(&new));
    rig.assert_replays(&report).await;
}

#[tokio::test]
async fn an_overflow_that_nothing_can_mend_ends_the_run() {
    let rig = Rig::new([overflow()]);
    assert_eq!((failure(&rig.ask("").await).as_str(), rig.requests()), ("model/context_overflow", 1));
    let rig = Rig::new([read(&"x".repeat(90_000)), overflow()]);
    assert_eq!(failure(&rig.ask("").await), "model/context_overflow");
    assert!(rig.requests() <= 10);
}

#[tokio::test]
async fn a_question_that_cannot_fit_is_not_sent_unless_the_guard_is_off() {
    let (rig, task) = (Rig::new([says("done")]), Task::new("x".repeat(9000)));
    assert_eq!(failure(&rig.run("context.window = 1000", task.clone()).await), "model/context_overflow");
    assert_eq!(rig.requests(), 0);
    assert_eq!(rig.run("context = { window = 1000, guard = false }", task).await.status, Status::Completed);
}

#[tokio::test]
async fn a_result_is_capped() {
    let rig = Rig::new([read(&"x".repeat(5000)), says("done")]);
    rig.ask("context.tool_result = '1KB'").await;
    assert!(rig.sent()[2].starts_with(&format!("{}[Truncated: 4000 more", "x".repeat(1000))));
}

#[tokio::test]
async fn a_given_history_is_repaired_or_in_strict_mode_refused() {
    let rig = Rig::new([says("done")]);
    let task = Task { history: vec![Message::user("hi"), Message::tool("z", vec![], false)], ..Task::new("go") };
    let error = rig.agent("context.strict = true").run(task.clone(), Controls::default()).await.unwrap_err();
    assert!(error.message.contains("call `z`"), "{error}");
    assert_eq!(rig.run("", task).await.warnings.len(), 1);
    assert_eq!(rig.sent(), ["hi", "go"]);
}

#[tokio::test]
async fn the_journal_grows_in_step_with_the_run() {
    let mut sizes = Vec::new();
    for steps in [50, 500] {
        let rig = Rig::new([read("a result")]);
        let report = rig.ask(&format!("budget = {{ model_calls = {steps}, tool_calls = 1000 }}")).await;
        sizes.push(serde_json::to_string(rig.open(&report).await.records()).unwrap().len());
    }
    assert!(sizes[1] < sizes[0] * 11, "{sizes:?}");
}
