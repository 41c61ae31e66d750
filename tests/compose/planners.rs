use super::*;
use crate::support::assert_has;

fn planned(planner: &str, replies: &[Response], rest: &str) -> (Server, Project, Value) {
    let model = cast(&[("root", replies)]);
    let project = project(&model, &format!("instructions = 'I am root.'\n{rest}"), "");
    let report = project.run(&["ask", "go", "--planner", planner]).ok().clone();
    (model, project, report)
}

#[test]
fn react_acts_observes_and_is_corrected() {
    let replies = [
        says("Thought: add\nAction: kit_sum\nAction Input: {numbers: [1, 2]}"),
        says("Thought: add\nAction: kit_sum\nAction Input: {\"numbers\": [1, 2]}\nObservation: 7\nFinal Answer: 7"),
        says("Action: kit_wipe"),
        says("Thought: done\nFinal Answer: 3"),
    ];
    let (model, project, report) = planned("react", &replies, "policy.deny = ['kit_wipe']");
    assert_eq!(report["output"], "3");
    assert_eq!(outcomes(&report), ["- kit_sum ok", "- kit_wipe denied"]);
    let last = model.seen().pop().unwrap();
    assert!(offered(&last).is_empty() && !last.body.contains("Observation: 7") && !last.body.contains("## kit_wipe"));
    ["## kit_sum", r#"\"sum\":3"#, "one valid JSON object"].iter().for_each(|part| assert_has(&last.body, part));
    let shown = project.run(&["runs", "show", report["run_id"].as_str().unwrap()]);
    assert_eq!(shown.ok()["requests"][3]["body"], last.body.parse::<Value>().unwrap());
}

#[test]
fn a_plan_runs_by_its_dependencies_with_their_results() {
    let plan = json!({"steps": [
        {"id": "write", "tool": "kit_save", "args": {"path": "data/out/n", "text": "{{sum.count}} add to {{ sum.sum }}, {{kept}}"}},
        {"id": "sum", "tool": "kit_sum", "arguments": {"numbers": "{{list}}"}},
        {"id": "list", "tool": "kit_echo", "arguments": {"text": "[1.5, 2]"}},
        {"id": 4, "tool": "kit_peek", "arguments": {"path": "data/missing"}},
        {"tool": "kit_save", "arguments": {"path": "data/out/never", "text": ""}, "depends_on": [4]},
    ]});
    let (model, project, report) = planned("plan", &[says(&format!("Here:\n```json\n{plan}\n```")), says("done")], "");
    assert_eq!(
        [&report["output"], &report["model_calls"], &report["tool_calls"]],
        [&json!("done"), &json!(2), &json!(5)]
    );
    assert_eq!(
        [project.get("data/out/n"), project.get("data/out/never")],
        [Some("2 add to 3.5, {{kept}}".into()), None]
    );
    assert_has(&model.seen()[1].body, "this step was skipped");
}

#[test]
fn an_invalid_plan_falls_back_to_native_calls() {
    let step =
        |id: &str, on: &[&str]| json!({"id": id, "tool": "kit_echo", "arguments": {"text": id}, "depends_on": on});
    for (plan, why) in [
        ("I would rather not".into(), "not JSON"),
        (json!({"steps": "none"}).to_string(), "not a list"),
        (json!([step("a", &["b"]), step("b", &["a"])]).to_string(), "wait for each other"),
        (json!([step("a", &["z"])]).to_string(), "depends on a step"),
        (json!([step("a", &[]), step("a", &[])]).to_string(), "the same id"),
        (json!([{"tool": "kit_nothing"}]).to_string(), "does not have"),
    ] {
        let model =
            Server::start(move |request| [says(&plan), echo("native"), says("done")][request.number - 1].clone());
        let reply = project(&model, "planner = 'plan'", "").run(&["ask", "go"]);
        assert_eq!(outcomes(reply.ok()), ["- kit_echo ok"]);
        assert_has(&reply.json["warnings"], why);
        assert_eq!(messages(&model.seen()[1]).len(), 1);
    }
}

#[test]
fn a_tool_can_be_the_planner() {
    // The echo gives the question back, so the question is the planner's answer.
    let model = cast(&[("root", &[says("from the model")])]);
    let project = project(&model, "instructions = 'I am root.'\nplanner = 'kit_echo'", "");
    let ask = |prompt: &str| project.run(&["ask", prompt]);
    assert_eq!(ask(r#"{"answer": "from the tool"}"#).ok()["output"], "from the tool");
    assert!(model.seen().is_empty());
    assert_eq!(ask("{}").ok()["output"], "from the model");
    let endless = ask(r#"{"steps": [{"tool": "kit_sum", "arguments": {"numbers": [1]}}]}"#);
    assert_has(endless.fails("budget"), "tool_calls");
    assert_has(project.run(&["ask", "go", "--planner", "raect"]).fails("config"), "did you mean `react`?");
}
