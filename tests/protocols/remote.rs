//! A remote A2A agent as a child: another toolcell, and mocks that misbehave.

use serde_json::{Value, json};

use super::{Team, model};
use crate::agent::{agent, calls, says};
use crate::support::server::{Request, Response, Server};
use crate::support::{Project, Reply, assert_has, until};

const SECRET: &str = "the-long-secret-key-of-ANN";

/// The remote agent `far`, with `rest` in its `a2a`.
pub fn config(url: &str, rest: &str) -> String {
    format!("[agents.far]\nkind = 'remote'\ndescription = 'Far away.'\na2a = {{ url = '{url}', {rest} }}\n")
}

fn project(url: &str, rest: &str) -> Project {
    Project::new(&(config(url, "token = 'env:FAR'") + rest)).with_env("FAR", SECRET)
}

fn ask(project: &Project) -> Reply {
    project.run(&["ask", "--agent", "far", "--run-id", "r", "pay 1"])
}

fn card(url: &str) -> Response {
    Response::ok(
        json!({"supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}]})
            .to_string(),
    )
}

/// Gives `answer` each method that is called.
fn mock(answer: impl Fn(&str, &Request) -> Response + Send + Sync + 'static) -> Server {
    Server::start(move |request| match request.body.parse::<Value>() {
        Ok(body) => answer(body["method"].as_str().unwrap(), request),
        Err(_) => card("/rpc"),
    })
}

fn task(method: &str, state: &str, text: &str) -> Response {
    let task = json!({"id": "t", "status": {"state": format!("TASK_STATE_{state}")}, "artifacts": [{"parts": [{"text": text}]}]});
    Response::ok(json!({"result": if method == "SendMessage" { json!({ "task": task }) } else { task }}).to_string())
}

fn count(server: &Server, method: &str) -> usize {
    server.seen().iter().filter(|request| request.body.contains(method)).count()
}

#[test]
fn another_toolcell_is_a_tool_and_its_question_parks_both_runs() {
    let api = Server::counting();
    let far_model = model(&api);
    let far = Team::with_agent(&far_model, &api, "");
    let near_model = crate::agent::model(&[calls(&[("a", "far", json!({"message": "pay 1"}))]), says("done")]);
    let near = project(&far.served.url, &agent(&near_model.url, "agents = ['far']"));
    assert_has(near.run(&["ask", "--run-id", "r", "go"]).fails("parked"), "wants to send POST");
    near.run(&["resume", "r", "--yes"]).fails("parked");

    let question = far.ann.get("/v1/approvals");
    far.ann.post(&format!("/v1/approvals/{}/approve", question.at("/approvals/0/id")), json!({})).ok();
    assert_eq!(near.run(&["resume", "r"]).ok()["output"], "done");
    assert_has(crate::agent::said(&near_model).last().unwrap(), "paid");
    assert_eq!((api.count("POST"), far.ann.get("/v1/runs").json["runs"].as_array().unwrap().len()), (1, 1));
}

#[test]
fn a_crash_at_any_step_sends_the_message_once_at_most() {
    let mut outcomes = vec![];
    for step in 1.. {
        let far = mock(|method, _| task(method, if method == "GetTask" { "COMPLETED" } else { "WORKING" }, "done"));
        let mut project = project(&far.url, "").with_env("TOOLCELL_CRASH_AT", &step.to_string());
        if ask(&project).status != crate::support::CRASHED {
            break;
        }
        project.env.pop();
        let resumed = project.run(&["resume", "r"]).json;
        assert!(count(&far, "SendMessage") <= 1, "step {step}");
        outcomes.push(resumed["output"].as_str().or(resumed["error"]["kind"].as_str()).map(String::from));
    }
    assert!(["done", "in_doubt"].iter().all(|outcome| outcomes.contains(&Some((*outcome).into()))), "{outcomes:?}");
}

#[test]
fn a_message_whose_answer_is_lost_is_never_sent_again() {
    for lost in [
        Response::Drop,
        Response::Full(502, vec![], String::new()),
        Response::ok("<html>"),
        Response::ok("x".repeat(17 << 20)),
    ] {
        let far = mock(move |_, _| lost.clone());
        let project = project(&far.url, "");
        for reply in [ask(&project), project.run(&["resume", "r", "--yes"])] {
            assert_has(reply.fails("parked"), "not sent again");
        }
        assert_eq!(count(&far, "SendMessage"), 1);
    }
}

#[test]
fn a_task_is_cancelled_with_its_run_and_when_its_time_is_up() {
    let far = mock(|method, _| task(method, "WORKING", ""));
    let child = project(&far.url, "");
    let running = child.start(&["ask", "--agent", "far", "go"]);
    until(|| count(&far, "GetTask") > 0);
    crate::agent::interrupt(running.id());
    assert_eq!((&Reply::of(running).json["status"], count(&far, "CancelTask")), (&json!("cancelled"), 1));

    assert_has(ask(&Project::new(&config(&far.url, "timeout = '2s'"))).fails("timeout"), "a2a.timeout");
    assert_eq!(count(&far, "CancelTask"), 2);
}

#[test]
fn the_token_goes_only_to_the_configured_origin_and_does_not_come_back() {
    let other = Server::counting();
    let (pointed, moved) =
        (card(&other.url), Response::Full(307, vec![("location", other.url.clone())], String::new()));
    for (response, code) in [(pointed, "denied"), (moved, "tool_error")] {
        ask(&project(&Server::start(move |_| response.clone()).url, "")).fails(code);
    }
    assert_eq!(other.seen().len(), 0);

    let echo = mock(|method, request| task(method, "COMPLETED", &request.headers["authorization"]));
    let output = ask(&project(&echo.url, "")).field("output").to_owned();
    assert!(output.starts_with("Bearer ") && !output.contains(SECRET), "{output}");
    assert_eq!(echo.seen()[1].headers["authorization"], format!("Bearer {SECRET}"));
}

#[test]
fn trust_the_ceiling_and_doctor_cover_it() {
    let far = mock(|method, _| task(method, "COMPLETED", "done"));
    let project = Project::new(
        &(config(&far.url, "token = 'file:data/key'") + &crate::support::section("probe", "read = ['data']")),
    );
    project.put("data/key", SECRET);
    assert_eq!(project.steps(&[&["read", "data/key"]], &[]).verdicts(), ["err"]);
    for ceiling in ["http = ['* https://example.com/**']", "secrets = []"] {
        project.put("ceiling.toml", ceiling);
        assert_has(project.run(&["--ceiling", "ceiling.toml", "ask", "--agent", "far", "go"]).stdout, "ceiling.toml");
    }
    assert_eq!(far.seen().len(), 0);

    let untrusted = |args: &[&str]| Reply::from(&mut project.bare(&[&["--json"], args].concat()));
    untrusted(&["trust", "--yes"]).ok();
    untrusted(&["ask", "--agent", "far", "go"]).ok();
    assert_has(untrusted(&["doctor"]).stdout, "agents.far");
    project.put("toolcell.toml", config(&far.at("/other"), "token = 'file:data/key'"));
    assert_has(untrusted(&["ask", "--agent", "far", "go"]).fails("config"), "/other");
}

#[test]
fn the_ceilings_policy_and_limits_hold_for_it() {
    let far = mock(|method, request| match request.body.contains("quick") {
        true => task(method, "COMPLETED", "done"),
        false => task(method, "WORKING", ""),
    });
    let project = Project::new(&config(&far.url, "timeout = '1m'").replace("agents.far", "agents.fs_far"));
    let under = |ceiling: &str, prompt: &str| {
        project.put("ceiling.toml", ceiling);
        project.run(&["--ceiling", "ceiling.toml", "--yes", "ask", "--agent", "fs_far", prompt])
    };
    for ceiling in ["policy.deny = ['*']", "policy.allow = ['fs_*']", "policy.confirm = ['*']", "approve = []"] {
        assert_has(under(ceiling, "quick").fails("denied"), "ceiling.toml:1");
    }
    assert_eq!(far.seen().len(), 0);
    let lenient = "rate_limit = '1/h'\npolicy = { allow = ['fsfar_*'], approve = ['fsfar_ask'] }";
    assert_eq!(under(lenient, "quick").ok()["output"], "done");
    assert_has(under(lenient, "quick").fails("rate_limited"), "ceiling.toml:1");
    assert_eq!(count(&far, "SendMessage"), 1);
    assert_has(under("timeout = '2s'", "slow").fails("timeout"), "ceiling.toml:1");
}

#[test]
fn a_config_that_is_wrong_says_why_and_repeats_no_secret() {
    for (config, cause) in [
        ("[agents.far]\nkind = 'remote'".into(), "needs `a2a`"),
        ("[agents.far]\na2a = { url = 'https://a.example' }".into(), "kind = \"remote\""),
        (config("a.example", "timeout = '1s'"), "https://"),
        (config("https://u:hunter2@a.example", "timeout = '1s'"), "`token`"),
        (config("https://a.example", "token = 'hunter2'"), "env:"),
        (config("https://a.example", "tokn = 'env:A'"), "tokn"),
    ] {
        let message = Project::new(&config).run(&["tools"]).fails("config");
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}
