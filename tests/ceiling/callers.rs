//! Rules by user and group, a second person, and the caller's token, through a real server behind a proxy.

use serde_json::{Value, json};

use super::{UNDER, names, project};
use crate::support::serve::{Answer, Served};
use crate::support::server::{Response, Server};
use crate::support::{Project, Reply, assert_has, section};

const SERVER: &str = "[server.proxy]\npeers = ['127.0.0.1']\nprefix = ''\nuser_header = 'X-User'\n\
    groups_header = 'X-Groups'\ntoken_header = 'X-Token'\n[server.roles]\napprover.groups = ['ops']";

/// `who` is a user, then perhaps a group, then perhaps a token.
fn send(served: &Served, who: &str, method: &str, path: &str, body: Value) -> Answer {
    let headers: Vec<_> = ["x-user", "x-groups", "x-token"].into_iter().zip(who.split(' ')).collect();
    served.anonymous().send(method, path, &headers, &if body.is_null() { String::new() } else { body.to_string() })
}

fn steps(served: &Served, who: &str, steps: &[&[&str]]) -> Answer {
    send(served, who, "POST", "/v1/tools/probe_run", json!({ "steps": steps }))
}

#[test]
fn a_caller_is_shown_and_may_call_what_their_rules_and_the_ceilings_allow() {
    let policy = "[policy]\nallow = ['probe_echo']\ngroups.ops.allow = ['probe_run']\nusers.eve.deny = ['probe_run']";
    let project = project(&format!("{policy}\n{SERVER}"), "[policy.users.dan]\ndeny = ['*']");
    let served = Served::from(&mut project.command(&UNDER));
    for (who, tools) in [
        ("ann ops", &["probe_echo", "probe_run"][..]),
        ("bob", &["probe_echo"]),
        ("eve ops", &["probe_echo"]),
        ("dan ops", &[]),
    ] {
        assert_eq!(names(send(&served, who, "GET", "/v1/tools", Value::Null).ok()), tools, "{who}");
        assert_eq!(steps(&served, who, &[&["count"]]).json["ok"], tools.contains(&"probe_run"), "{who}");
    }
    assert_has(steps(&served, "eve ops", &[]).fails(403, "denied"), "`policy.users.eve.deny`");
    assert_eq!(project.run(&["audit", "list", "--caller", "eve"]).ok()["records"].as_array().unwrap().len(), 2);
    assert_eq!(project.run(&["why", "probe_run", "--group", "ops"]).ok()["decision"], "allow");
    project.steps(&[], &[]).fails("denied");
}

#[test]
fn only_somebody_elses_yes_counts_and_the_record_says_whose() {
    let project = Project::probe(&format!("[policy]\nsecond_person = ['probe_run']\napprove = ['*']\n{SERVER}"));
    let served = Served::from(&mut project.command(&["--yes"]));
    let call = || steps(&served, "ann ops", &[&["count"]]);
    let parked = call();
    assert_has(parked.fails(409, "unconfirmed"), "second person");
    let approve = |who: &str, body| {
        send(&served, who, "POST", &format!("/v1/approvals/{}/approve", parked.at("/approval_id")), body)
    };
    approve("ann ops", json!({})).fails(403, "denied");
    approve("bob", json!({})).fails(404, "not_found");
    approve("cat ops", json!({"always": true})).fails(403, "denied");
    call().fails(409, "unconfirmed");
    approve("cat ops", json!({})).ok();
    steps(&served, "bob", &[&["count"]]).fails(409, "unconfirmed");
    call().ok();
    assert_has(&project.records().last().unwrap()["decisions"], "by cat");
    call().fails(409, "unconfirmed");
    let answers = project.run(&["audit", "list", "--all", "--caller", "cat"]);
    assert_has(&answers.ok()["records"][0]["decisions"], "called by ann");
}

#[test]
fn the_machines_own_user_is_no_second_person_to_themselves() {
    let project = Project::probe("[policy]\nconfirm = ['probe_run']");
    let earlier = project.steps(&[], &[]);
    project.run(&["approvals", "approve", earlier.field("approval_id")]).ok();
    project.put("toolcell.toml", section("probe", "[policy]\nsecond_person = ['probe_run']"));
    let parked = project.steps(&[], &["--yes"]);
    parked.fails("unconfirmed");
    assert_has(project.run(&["approvals", "approve", parked.field("approval_id")]).fails("denied"), "your own");
    project.run(&["approvals", "deny", parked.field("approval_id")]).ok();
    assert_has(project.steps(&[], &["--yes"]).fails("unconfirmed"), "did not let");
}

#[test]
fn a_callers_token_reaches_its_destination_and_nothing_else() {
    let api = Server::start(|request| Response::ok(format!("{:?}", request.headers.get("key"))));
    let secret = format!("secrets = [{{ from = 'caller:token', to = '{}/me/**', header = 'Key' }}]", api.url);
    let project = Project::probe(&format!("{}{secret}\neffect = 'read'\ncache = '1h'\n{SERVER}", api.grant()));
    let served = Served::start(&project);
    let get = |who: &str, path: &str| steps(&served, who, &[&["http", "GET", &api.at(path), ""]]);
    for (who, path) in
        [("ann a canary-first", "/me/"), ("ann a canary-second", "/me/"), ("ann a canary-second", "/other")]
    {
        assert!(!get(who, path).ok().to_string().contains("canary"));
    }
    assert_has(get("ann a", "/me/").fails(403, "denied"), "caller's own token");
    project.steps(&[&["http", "GET", &api.at("/me/"), ""]], &[]).fails("denied");
    let sent: Vec<_> =
        api.seen().iter().map(|request| request.headers.get("key").cloned().unwrap_or_default()).collect();
    assert_eq!(sent, ["canary-first", "canary-second", ""]);
    assert!(project.stored().contains("probe_run") && !project.stored().contains("canary"));
    assert!(!served.log().contains("canary"));
}

#[test]
fn a_rule_for_a_group_is_covered_by_trust() {
    let rules = |rest: &str| section("probe", &format!("[policy]\nallow = ['probe_echo']\n{rest}"));
    let project = Project::new(&rules("groups.a.second_person = ['*']"));
    let bare = |args: &[&str]| Reply::from(&mut project.bare(&[&["--json"], args].concat()));
    bare(&["trust"]).ok();
    project.put("toolcell.toml", rules("groups.a.allow = ['*']"));
    let said = bare(&["tools"]).fails("config");
    assert!(
        said.contains("`policy.groups.a.allow` has `*`") && said.contains("no longer: `policy.groups.a.second_person`"),
        "{said}"
    );
}
