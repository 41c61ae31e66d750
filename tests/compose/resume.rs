use super::*;
use crate::support::{CRASHED, Reply, assert_has};

/// One tree with every kind of team and every planner, in which each model makes one call that must not repeat.
#[test]
fn a_crash_at_any_step_of_a_tree_repeats_no_effect_and_no_stored_reply() {
    let tally = |name: &str| json!({"path": format!("data/{name}"), "old": "end", "new": "+1 end"});
    let edit = |name| call("fs_edit", tally(name));
    let plan = json!({"steps": [{"id": "a", "tool": "fs_edit", "arguments": tally("planner")}]});
    let tree = [
        "[tools.fs]\nsource = 'builtin:fs'\nwrite = ['data']\n[agents.route]\nkind = 'router'\nagents = ['desk']\n",
        "[agents.desk]\nkind = 'handoff'\nagents = ['front', 'back']\n",
        "[agents.fan]\nkind = 'parallel'\nagents = ['reactor', 'again']\n",
        "[agents.again]\nkind = 'loop'\nagents = ['planner']\nuntil = 'done'\n",
        &members(&["front", "helper"]),
        &member("back", "agents = ['helper']"),
        &member("reactor", "planner = 'react'"),
        &member("planner", "planner = 'plan'"),
    ];
    for step in 1.. {
        let model = cast(&[
            ("Choose the", &[call("transfer_to_desk", json!({}))]),
            ("front", &[call("transfer_to_back", json!({}))]),
            ("back", &[call("helper", json!({"message": "go"})), says("back")]),
            ("helper", &[edit("helper"), says("helped")]),
            (
                "reactor",
                &[says(&format!("Action: fs_edit\nAction Input: {}", tally("reactor"))), says("Final Answer: r")],
            ),
            ("planner", &[says(&plan.to_string()), says("done")]),
        ]);
        let project =
            Project::new(&(agent(&model.url, "kind = 'sequential'\nagents = ['route', 'fan']") + &tree.concat()));
        let names = ["helper", "reactor", "planner"];
        names.iter().for_each(|name| project.put(&format!("data/{name}"), "end"));
        let ask = ["--json", "--yes", "ask", "go", "--run-id", "r"];
        let first = Reply::from(project.command(&ask).env("TOOLCELL_CRASH_AT", step.to_string()));
        if first.status != CRASHED {
            assert_eq!(first.ok()["output"], "r\n\ndone");
            return assert!(step > 50, "only {step} steps");
        }
        let stored = project.count("run_events WHERE event ->> 'type' IN ('replied', 'consulted')");
        // A request of the dead process may still be on its way, so the resume gets another model name.
        let mut last = project.run(&["resume", "r", "--yes", "--model", "mock/later"]);
        if last.json["error"]["code"] == "not_found" {
            last = project.run(&[&ask[1..], &["--model", "mock/later"]].concat());
        }
        assert_eq!([&last.ok()["model_calls"], &last.json["tool_calls"]], [10, 5], "step {step}");
        assert!(outcomes(&last.json).iter().all(|call| call.ends_with(" ok")), "step {step}: {last:?}");
        let later = model.seen().iter().filter(|request| request.body.contains(r#""model":"later""#)).count();
        assert_eq!(later, 10 - stored, "step {step}");
        for name in names {
            assert_eq!(project.get(&format!("data/{name}")).unwrap(), "+1 end", "step {step}");
        }
    }
}

#[test]
fn a_resume_keeps_the_agent_and_the_planner() {
    let action = says(
        r#"Action: kit_save
Action Input: {"path": "data/out/old", "text": "new"}"#,
    );
    let model = cast(&[("a", &[action, says("Final Answer: saved")])]);
    let project = project(&model, "", &members(&["a", "b"]));
    project.run(&["ask", "go", "--run-id", "r", "--agent", "a", "--planner", "react"]).fails("parked");
    assert_has(project.run(&["resume", "r", "--agent", "b"]).fails("config"), "belongs to `a`");
    assert_eq!(project.run(&["resume", "r", "--yes"]).ok()["output"], "saved");
}

#[test]
fn branches_park_together_while_the_others_finish() {
    let model = cast(&[("asks", &[call("kit_wipe", json!({})), says("x")]), ("free", &[echo("y"), says("y")])]);
    let project = project(&model, "kind = 'parallel'\nagents = ['asks', 'free', 'asks']", &members(&["asks", "free"]));
    let parked = project.run(&["ask", "go", "--run-id", "r"]);
    parked.fails("parked");
    assert_eq!(asked(&model, "free").len(), 2);
    let [yes, no] = &parked.json["approvals"].as_array().unwrap()[..] else { panic!("{parked:?}") };
    project.run(&["approvals", "approve", yes.as_str().unwrap()]).ok();
    project.run(&["approvals", "deny", no.as_str().unwrap()]).ok();
    let mut calls = outcomes(project.run(&["resume", "r"]).ok());
    calls.sort();
    assert_eq!(calls, ["asks kit_wipe ok", "asks kit_wipe unconfirmed", "free kit_echo ok"]);
    assert_eq!(model.seen().len(), 6);
}
