use std::sync::Barrier;

use serde_json::json;

use super::*;
use crate::support::{Reply, assert_has, until};

#[test]
fn a_sequence_hands_each_answer_on_and_its_instructions_to_all() {
    let model = cast(&[("a", &[echo("private"), says("from a")]), ("b", &[says("from b")]), ("c", &[says("from c")])]);
    let project = project(
        &model,
        "kind = 'sequential'\nagents = ['a', 'b', 'c']\ninstructions = 'Be kind.'",
        &members(&["a", "b", "c"]),
    );
    let reply = project.run(&["ask", "the question", "-s", "s"]);
    assert_eq!(
        [&reply.ok()["output"], &reply.json["agent"], &reply.json["model_calls"]],
        [&json!("from c"), &json!("c"), &json!(4)]
    );
    let last = &asked(&model, "c")[0].body;
    ["Be kind.", "the question", "from a", "from b"].iter().for_each(|part| assert_has(last, part));
    assert!(!last.contains("private"));

    let shown = project.run(&["runs", "show", reply.field("run_id")]);
    let rebuilt: Vec<_> = shown.ok()["requests"].as_array().unwrap().iter().map(|it| it["body"].clone()).collect();
    assert_eq!(rebuilt, model.seen().iter().map(|it| it.body.parse().unwrap()).collect::<Vec<Value>>());
    assert_has(Reply::from(&mut project.command(&["runs", "show", reply.field("run_id")])).stdout, "[1:b] reply of");

    project.run(&["ask", "and then?", "-s", "s"]).ok();
    let later = &asked(&model, "b")[1].body;
    ["the question", "from c", "and then?"].iter().for_each(|part| assert_has(later, part));
}

#[test]
fn a_shared_context_shows_all_that_was_done() {
    let model = cast(&[("a", &[echo("a result"), says("from a")]), ("b", &[says("from b")])]);
    let team =
        project(&model, "kind = 'sequential'\nagents = ['a', 'b']\nshared_context = true", &members(&["a", "b"]));
    assert_eq!(team.run(&["ask", "go"]).ok()["output"], "from b");
    let roles: Vec<_> = messages(&asked(&model, "b")[0]).iter().map(|it| it["role"].clone()).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);
}

#[test]
fn a_hundred_branches_are_in_flight_at_once_and_answer_in_order() {
    let all = Barrier::new(100);
    let model = Server::start(move |request| {
        all.wait();
        says(messages(request)[0]["content"].as_str().unwrap())
    });
    let names: Vec<_> = (0..100).map(|n| format!("n{n}")).collect();
    let root = format!("kind = 'parallel'\nagents = {names:?}\nbudget = {{ model_calls = 100 }}\ntimeout = '100s'");
    // At this price, the default budget could not cover the output limit of more than ten at once.
    let price = "[providers.mock.models.m]\nmax_output = 64000\nprice = { input = 3, output = 15 }\n";
    let project = project(&model, &root, &(members(&names.iter().map(String::as_str).collect::<Vec<_>>()) + price));
    let answers: Vec<_> = names.iter().map(|name| format!("I am {name}.")).collect();
    assert_eq!(project.run(&["ask", "go"]).ok()["output"], answers.join("\n\n"));
}

#[test]
fn branches_share_one_budget_and_a_resume_pays_only_for_the_rest() {
    let model = cast(&[("a", &[says("x")])]);
    let root = |limit| format!("kind = 'parallel'\nagents = {:?}\nbudget = {{ model_calls = {limit} }}", ["a"; 20]);
    let project = project(&model, &root(7), &member("a", ""));
    assert_has(project.run(&["ask", "go", "--run-id", "r"]).fails("budget"), "7 of 7");
    assert_eq!(model.seen().len(), 7);
    project.put("toolcell.toml", project.get("toolcell.toml").unwrap().replace(&root(7), &root(20)));
    assert_eq!(project.run(&["resume", "r"]).ok()["model_calls"], 20);
    assert_eq!(model.seen().len(), 20);
}

#[test]
fn a_childs_own_budget_holds_too() {
    let model = cast(&[("a", &[echo("again")])]);
    let project = project(&model, "kind = 'sequential'\nagents = ['a']", &member("a", "budget = { tool_calls = 2 }"));
    assert_has(project.run(&["ask", "go"]).fails("budget"), "the agent `a` reached its `tool_calls` budget: 2 of 2");
}

#[test]
fn a_loop_ends_by_pattern_by_tool_or_at_its_cap() {
    let model = Server::start(|request| match (is_of(request, "writer"), request.body.contains("draft 2")) {
        (true, _) => says(if request.body.contains("redo") { "draft 2" } else { "draft 1" }),
        (false, false) => says("redo"),
        (false, true)
            if offered(request).contains(&"finish_loop".into()) && !request.body.contains("The loop ends") =>
        {
            call("finish_loop", json!({}))
        }
        (false, true) => says("APPROVED"),
    });
    let run = |keys: &str| {
        let root = format!("kind = 'loop'\nagents = ['writer', 'critic']\n{keys}");
        let report = project(&model, &root, &members(&["writer", "critic"])).run(&["ask", "go"]).ok().clone();
        json!([report["output"], report["model_calls"], report["warnings"].as_array().map(Vec::len)])
    };
    assert_eq!(run("until = '^APPROVED'\nanswer = 'writer'"), json!(["draft 2", 4, null]));
    assert_eq!(run(""), json!(["APPROVED", 5, null]));
    assert_eq!(run("max_rounds = 1"), json!(["redo", 2, 1]));
}

#[test]
fn a_router_goes_by_keyword_or_by_model() {
    let (a, b) = ([says("from a")], [says("from b")]);
    let run = |model: &Server, keys: &str, prompt| {
        let root = format!("kind = 'router'\nagents = ['a', 'b']\n{keys}");
        let report =
            project(model, &root, &(member("a", "") + &member("b", "description = 'Pays back'"))).run(&["ask", prompt]);
        json!([report.ok()["output"], report.json["model_calls"]])
    };
    let model = cast(&[("a", &a), ("b", &b), ("Choose the", &[call("transfer_to_b", json!({}))])]);
    assert_eq!(run(&model, "keywords = { b = ['RÉFUND'] }", "a réfund?"), json!(["from b", 1]));
    assert_eq!(run(&model, "keywords = { b = ['refund'] }", "hello"), json!(["from a", 1]));
    assert_eq!(run(&model, "", "hello"), json!(["from b", 2]));
    assert_has(&asked(&model, "Choose the")[0].body, "Pays back");
    let lost = cast(&[("b", &b), ("Choose the", &[call("transfer_to_nobody", json!({}))])]);
    assert_eq!(run(&lost, "default = 'b'", "hello"), json!(["from b", 2]));
}

#[test]
fn a_handoff_passes_its_context_and_every_turn_and_ends_with_a_plain_answer() {
    let transfer = call("transfer_to_b", json!({"context": "order 7"}));
    let model = cast(&[("a", &[transfer]), ("b", &[says("from b")])]);
    let project = project(&model, "kind = 'handoff'\nagents = ['a', 'b']", &members(&["a", "b"]));
    project.run(&["ask", "first turn", "-s", "s"]).ok();
    let reply = project.run(&["ask", "second turn", "-s", "s"]);
    assert_eq!([&reply.ok()["agent"], &reply.json["model_calls"]], [&json!("b"), &json!(2)]);
    let last = model.seen().pop().unwrap();
    ["order 7", "first turn", "second turn"].iter().for_each(|part| assert_has(&last.body, part));
    assert!(offered(&last).contains(&"transfer_to_a".into()) && !offered(&last).contains(&"transfer_to_b".into()));
}

#[test]
fn the_last_agent_of_a_capped_handoff_has_to_answer() {
    let model = Server::start(|request| match offered(request).iter().find(|name| name.starts_with("transfer")) {
        Some(tool) => call(tool, json!({})),
        None => says("fine"),
    });
    let project = project(&model, "kind = 'handoff'\nagents = ['a', 'b']\nmax_handoffs = 3", &members(&["a", "b"]));
    let reply = project.run(&["ask", "go"]);
    assert_eq!([&reply.ok()["agent"], &reply.json["model_calls"]], [&json!("b"), &json!(4)]);
}

#[test]
fn an_agent_as_a_tool_starts_afresh_with_its_own_model_and_one_undo_covers_the_tree() {
    let both = calls(&[("1", "team", json!({"message": "write them"})), ("2", "team", json!({}))]);
    let model = cast(&[
        ("root", &[both, says("done")]),
        ("a", &[save("a"), says("wrote a")]),
        ("b", &[save("b"), says("wrote b")]),
    ]);
    let rest = format!(
        "[agents.team]\nkind = 'parallel'\nagents = ['a', 'b']\nmodel = 'mock/other'\n{}",
        members(&["a", "b"])
    );
    let project = project(&model, "instructions = 'I am root.'\nagents = ['team']", &rest);
    let reply = project.run(&["ask", "a private question"]);
    assert_eq!(reply.ok()["output"], "done");
    assert_has(outcomes(&reply.json).join(","), "- team invalid_arguments");
    let child = &asked(&model, "a")[0].body;
    assert!(
        child.contains("write them")
            && child.contains(r#""other""#)
            && !child.contains("private")
            && !child.contains("I am root")
    );
    assert_has(&asked(&model, "root")[1].body, r"wrote a\n\nwrote b");
    assert!(project.get("data/out/a").is_some() && project.get("data/out/b").is_some());
    project.run(&["undo", reply.field("run_id")]).ok();
    assert_eq!([project.get("data/out/a"), project.get("data/out/b")], [None, None]);
}

#[test]
fn only_the_member_that_answers_must_fit_the_schema() {
    let model = cast(&[("a", &[says("prose")]), ("b", &[says("no"), says(r#"{"n": 1}"#)])]);
    let rest = format!("[agents.both]\nkind = 'parallel'\nagents = ['a', 'b']\n{}", members(&["a", "b"]));
    let project = project(&model, "kind = 'sequential'\nagents = ['a', 'b']", &rest);
    let ask = ["ask", "go", "--schema", r#"{"type": "object"}"#];
    assert_eq!(project.run(&ask).ok()["structured"], json!({"n": 1}));
    assert_has(project.run(&[&ask[..], &["--agent", "both"]].concat()).fails("config"), "no single answer");
}

#[test]
fn ctrl_c_reaches_every_child() {
    let model = cast(&[("a", &[Response::Hang])]);
    let rest = format!("[agents.inner]\nkind = 'parallel'\nagents = ['a', 'a']\n{}", member("a", ""));
    let project = project(&model, "kind = 'parallel'\nagents = ['inner', 'inner', 'a']", &rest);
    let process = project.start(&["ask", "go"]);
    until(|| model.seen().len() == 5);
    crate::agent::interrupt(process.id());
    let reply = Reply::of(process);
    reply.fails("cancelled");
    assert_eq!(reply.json["unanswered_requests"], 5);
}

#[test]
fn a_childs_timeout_stops_it() {
    let model = cast(&[("a", &[Response::Hang])]);
    let project = project(&model, "kind = 'sequential'\nagents = ['a']", &member("a", "timeout = '50ms'"));
    assert_has(project.run(&["ask", "go"]).fails("timeout"), "`a` did not end");
}
