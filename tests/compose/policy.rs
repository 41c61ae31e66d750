use super::*;
use crate::support::assert_has;

/// Each way of having `child` below a parent.
const PARENTS: [&str; 7] = [
    "kind = 'sequential'",
    "kind = 'parallel'",
    "kind = 'loop'\nmax_rounds = 1",
    "kind = 'router'\nkeywords = { child = ['go'] }",
    "kind = 'handoff'",
    "instructions = 'I am root.'",
    "instructions = 'I am root.'\nshared_context = true",
];

fn family(child: &[Response]) -> Server {
    cast(&[("root", &[call("child", json!({"message": "go"})), says("done")]), ("child", child)])
}

#[test]
fn no_child_can_call_what_its_parent_cannot() {
    for (parent, rule) in PARENTS
        .iter()
        .zip(["policy.deny = ['kit_save']", "tools = ['kit_echo']", "policy.allow = ['kit_e*']"].iter().cycle())
    {
        let model = family(&[save("x"), says("done")]);
        let child = member("child", "tools = ['kit_*']\npolicy.approve = ['*']");
        let project = project(&model, &format!("{parent}\nagents = ['child']\n{rule}"), &child);
        let reply = project.run(&["ask", "go", "--yes"]);
        assert_eq!(outcomes(reply.ok())[0], "child kit_save denied", "{parent}");
        let tools = offered(&asked(&model, "child")[0]);
        assert!(tools.contains(&"kit_echo".into()) && !tools.contains(&"kit_save".into()), "{parent}");
        assert_eq!(project.get("data/out/x"), None);
        let record = &project.records()[0];
        assert_eq!(
            [&record["tool"], &record["outcome"], &record["run_id"]],
            ["kit_save", "denied", reply.field("run_id")]
        );
    }
}

#[test]
fn a_parents_question_parks_any_child_whatever_that_approves() {
    for parent in PARENTS {
        let model = family(&[save("x"), says("done")]);
        let root = format!("{parent}\nagents = ['child']\npolicy.confirm = ['kit_save']");
        let project =
            project(&model, &root, &(member("child", "policy.approve = ['*']") + "[policy]\napprove = ['*']"));
        let parked = project.run(&["ask", "go", "--run-id", "r"]);
        assert_has(parked.fails("parked"), "`agent.policy.confirm` has `kit_save`");
        assert_eq!(project.get("data/out/x"), None);
        project.run(&["approvals", "approve", parked.json["approvals"][0].as_str().unwrap()]).ok();
        assert_eq!(project.run(&["resume", "r"]).ok()["output"], "done", "{parent}");
        assert_eq!((project.get("data/out/x").unwrap().as_str(), asked(&model, "child").len()), ("new", 2));
    }
}

#[test]
fn an_agents_approve_only_withholds() {
    let model = cast(&[("a", &[save("old"), says("done")])]);
    let status = |own: &str, rest: &str| {
        project(&model, "", &(member("a", own) + rest)).run(&["ask", "go", "--agent", "a"]).json["status"].clone()
    };
    assert_eq!(status("policy.approve = ['kit_save']", ""), "parked");
    assert_eq!(status("policy.approve = ['kit_save']", "[policy]\napprove = ['kit_*']"), "completed");
    assert_eq!(status("policy.approve = []", "[policy]\napprove = ['kit_*']"), "parked");
}

#[test]
fn a_childs_rules_leave_its_siblings_alone() {
    let model = cast(&[("a", &[save("a"), says("a")]), ("b", &[save("b"), says("b")])]);
    let project =
        project(&model, "kind = 'sequential'\nagents = ['a', 'b']", &(member("a", "tools = []") + &member("b", "")));
    assert_eq!(outcomes(project.run(&["ask", "go"]).ok()), ["a kit_save denied", "b kit_save ok"]);
}

#[test]
fn a_ceiling_holds_for_a_child_whatever_that_sets() {
    for parent in PARENTS {
        let model = family(&[echo("again")]);
        let child = member("child", "model = 'mock/own'\nmax_output_tokens = 9000\nbudget.model_calls = 40");
        let project = project(&model, &format!("{parent}\nagents = ['child']"), &child);
        let ask = |ceiling: &str| {
            project.put("ceiling.toml", ceiling);
            project.run(&["ask", "go", "--ceiling", "ceiling.toml"])
        };
        assert_has(ask("models = ['mock/m*']").fails("denied"), "mock/own");
        assert!(model.seen().is_empty(), "{parent}");
        assert_has(ask("[agent]\nmax_output_tokens = 77\nbudget.model_calls = 3").fails("budget"), "model_calls");
        assert_eq!(model.seen().len(), 3, "{parent}");
        assert_has(&asked(&model, "child")[0].body, "tokens\":77");
    }
}
