use super::*;
use crate::support::assert_has;
use crate::support::mcp::Client;

/// Adds the hook `check_it` to `[agent]`: a WASI command that always prints `answer`, or with none, traps.
fn hook(project: &Project, on: &str, answer: Option<Value>) {
    let (end, text) = answer.map_or(("unreachable", String::new()), |answer| ("", answer.to_string()));
    let module = format!(
        r#"(module (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
            (memory (export "memory") 1) (data (i32.const 16) {text:?})
            (func (export "_start") (i32.store (i32.const 0) (i32.const 16)) (i32.store (i32.const 4) (i32.const {}))
                (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))) {end}))"#,
        text.len()
    );
    project.put("check.wasm", wat::parse_str(module).unwrap());
    project.put("check.toml", "[[tools]]\nname = 'it'\ndescription = 'Checks.'\neffect = 'read'\n");
    let config = project.get("toolcell.toml").unwrap();
    project.put(
        "toolcell.toml",
        format!("{config}\n[[agent.hooks]]\non = {on}\ntool = 'check_it'\n{}", section("check", "")),
    );
}

fn handoff() -> (Server, Project) {
    let model = cast(&[("a", &[call("transfer_to_b", json!({}))]), ("b", &[save("asked"), says("done")])]);
    let project = project(&model, "kind = 'handoff'\nagents = ['a', 'b']", &members(&["a", "b"]));
    (model, project)
}

#[test]
fn rewritten_arguments_go_through_the_whole_gate_inside_a_handoff() {
    let rewritten = |arguments: Value| {
        let (_model, project) = handoff();
        hook(&project, "'before_tool'", Some(json!({"pass": true, "arguments": arguments})));
        let reply = project.run(&["ask", "go"]);
        assert_eq!(project.get("data/out/asked"), None);
        (reply, project)
    };
    let (reply, project) = rewritten(json!({"path": "data/out/other", "text": "x"}));
    assert_eq!(reply.ok()["calls"][1]["arguments"]["path"], "data/out/other");
    assert_eq!(project.get("data/out/other").unwrap(), "x");
    assert_eq!(outcomes(rewritten(json!({"path": 7})).0.ok())[1], "b kit_save invalid_arguments");
    assert_has(&rewritten(json!({"path": "outside", "text": "x"})).0.ok()["calls"][1]["denied"], "outside");
    rewritten(json!({"path": "data/out/old", "text": "x"})).0.fails("parked");
}

#[test]
fn a_blocked_call_is_on_the_record_and_the_model_goes_on() {
    let model = cast(&[("a", &[save("x"), says("done")])]);
    let project = project(&model, "", &member("a", ""));
    hook(&project, "'before_tool'", Some(json!({"pass": false, "reason": "not today"})));
    assert_eq!(outcomes(project.run(&["ask", "go", "--agent", "a"]).ok()), ["- kit_save denied"]);
    assert_has(&model.seen()[1].body, "not today");
    assert!(project.records().iter().any(|record| record["tool"] == "kit_save" && record["outcome"] == "denied"));
}

#[test]
fn a_direct_call_is_no_way_round_a_hook() {
    let (_model, project) = handoff();
    hook(&project, "'before_tool'", Some(json!({"pass": false, "reason": "not today"})));
    let arguments = json!({"path": "data/out/x", "text": "x"});
    assert_has(project.call("kit_save", arguments.clone(), &[]).fails("denied"), "not today");
    assert_has(project.call("check_it", json!({}), &[]).text(), "not today");
    let mut client = Client::new(&project);
    assert_has(client.call("kit_save", arguments), "not today");
    assert_has(client.call("check_it", json!({})), "it is a hook");
    let listed = client.request("tools/list", json!({})).to_string();
    assert!(listed.contains("kit_save") && !listed.contains("check_it"), "{listed}");
    assert_eq!(project.get("data/out/x"), None);
}

#[test]
fn a_hook_can_rewrite_the_outgoing_prompt_and_the_trace_shows_it() {
    let model = cast(&[("hooked", &[says("done")])]);
    let project = project(&model, "instructions = 'I am plain.'", "");
    hook(&project, "'before_model'", Some(json!({"pass": true, "system": "I am hooked."})));
    project.run(&["ask", "go", "--run-id", "r"]).ok();
    assert_eq!(
        project.run(&["runs", "show", "r"]).ok()["requests"][0]["body"],
        model.seen()[0].body.parse::<Value>().unwrap()
    );
}

#[test]
fn a_hook_that_traps_stops_the_run_at_any_moment() {
    for (moment, requests) in [
        ("before_run", 0),
        ("context", 0),
        ("system_prompt", 0),
        ("before_model", 0),
        ("after_model", 1),
        ("before_tool", 1),
        ("after_tool", 1),
        ("after_run", 1),
        ("chunk", 3),
    ] {
        let (model, project) = handoff();
        hook(&project, &format!("['{moment}']"), None);
        let reply = project.run(&["ask", "go"]);
        assert_has(reply.fails("denied"), "the hook `check_it` failed");
        assert_eq!((model.seen().len(), &reply.json["output"]), (requests, &Value::Null), "{moment}");
    }
}
