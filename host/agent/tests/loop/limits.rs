use std::sync::Arc;

use serde_json::json;
use toolcell_agent::{Controls, Status, Task, Update};
use toolcell_core::Code;
use toolcell_models::Stop;

use crate::rig::{Move, Rig, Scripted, calls, ends, failure, read, says};

#[tokio::test]
async fn each_budget_stops_a_model_that_never_ends() {
    let cases = [
        ("", "model_calls", 50),
        ("cycles = 2", "cycles", 2),
        ("tool_calls = 2", "tool_calls", 3),
        ("output_tokens = 15", "output_tokens", 3),
        ("input_tokens = 1", "input_tokens", 0),
        ("tokens = 100", "tokens", 3),
        ("cost = 0.5", "cost", 10),
    ];
    for (budget, name, requests) in cases {
        let rig = Rig::with(Scripted::new([read("a")]).priced(0.01));
        let report = rig.ask(&format!("[budget]\n{budget}")).await;
        assert_eq!((failure(&report), rig.requests()), (format!("budget/{name}"), requests));
    }
}

#[tokio::test]
async fn an_answer_on_the_last_call_counts_and_a_raised_budget_lets_a_run_go_on() {
    let rig = Rig::new([read("a"), read("b"), says("done")]);
    let stopped = rig.ask("budget.model_calls = 2").await;
    assert_eq!(failure(&rig.resume("budget.model_calls = 2", &stopped).await), "budget/model_calls");
    let report = rig.resume("budget = { model_calls = 3, warn_at = 0.5 }", &stopped).await;
    assert_eq!((report.status, rig.requests()), (Status::Completed, 3));
    assert_eq!(report.warnings, ["the run has used 2 of 3 in its `model_calls` budget"]);
}

#[tokio::test]
async fn parallel_calls_do_not_pass_the_budget() {
    let rig = Rig::new([calls(&vec![("t_read", json!({})); 40])]);
    assert_eq!((rig.ask("budget.tool_calls = 25").await.tool_calls, rig.tools.keys.lock().len()), (25, 25));
}

#[tokio::test]
async fn a_reply_may_be_only_as_long_as_can_be_paid_for() {
    let rig = Rig::with(Scripted::new([ends("cut", Stop::Length)]).priced(0.25));
    assert_eq!(failure(&rig.ask("budget.cost = 2").await), "budget");
    assert_eq!(rig.model.seen.lock()[0].max_output, Some(8));
}

#[tokio::test]
async fn unknown_prices_and_missing_usage_are_not_free() {
    let rig = Rig::new([says("done")]);
    let error = rig.agent("budget.cost = 1").run(Task::new("go"), Controls::default()).await.unwrap_err();
    assert_eq!((error.code, rig.requests()), (Code::Config, 0));
    assert_eq!(rig.ask("").await.cost_usd, None);

    let mut silent = Scripted::new([read("a")]).priced(1.0);
    silent.usage = None;
    assert_eq!(failure(&Rig::with(silent).ask("").await), "budget/cost");
}

#[tokio::test]
async fn time_runs_out_inside_a_reply_or_a_call() {
    for stuck in [Move::Hang, calls(&[("t_read", json!({"do": "hang"}))])] {
        let rig = Rig::new([stuck]);
        assert_eq!(failure(&rig.ask("timeout = '20ms'").await), "timeout");
        assert_eq!(failure(&rig.ask("budget.time = '20ms'").await), "budget/time");
    }
    assert_eq!(failure(&Rig::new([Move::Hang]).ask("model_timeout = '20ms'").await), "model/timeout");
}

#[tokio::test]
async fn a_resume_starts_no_call_once_the_time_is_spent() {
    let rig = Rig::new([calls(&[("t_write", json!({"do": "hang"}))])]);
    let stopped = rig.ask("budget.time = '50ms'").await;
    let started = rig.tools.keys.lock().len();
    assert_eq!(failure(&rig.resume("budget.time = '50ms'", &stopped).await), "budget/time");
    assert_eq!(rig.tools.keys.lock().len(), started);
}

#[tokio::test]
async fn rate_limits_span_runs() {
    for limit in ["model_calls = '2/h'", "tool_calls = '1/h'"] {
        let rig = Rig::new([read("a"), says("done"), read("b")]);
        let config = format!("rate_limit.{limit}");
        assert_eq!(rig.ask(&config).await.status, Status::Completed);
        let mut controls = Controls::default();
        let cancel = controls.cancel.clone();
        controls.sinks.push(Arc::new(move |_: &str, update: Update<'_>| {
            if matches!(update, Update::Waiting(_)) {
                cancel.cancel();
            }
        }));
        let held = rig.agent(&config).run(Task::new("go"), controls).await.unwrap();
        assert_eq!((held.status, held.tool_calls), (Status::Cancelled, 0));
    }
}
