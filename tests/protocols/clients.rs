//! The official Python clients and servers. Each script asserts what it sees.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command};

use serde_json::{Value, json};

use super::{KEYS, Team, counterpart, model, user};
use crate::agent::agent;
use crate::support::serve::TOKEN;
use crate::support::server::Server;
use crate::support::{Project, Reply, repository, section};

fn python(project: &Project, script: &str) -> Command {
    let mut python = project.around(Command::new(counterpart("clients/bin/clients-python")));
    python.arg(repository().join("tests/counterparts/protocols").join(script));
    python
}

#[track_caller]
fn passes(team: &Team, script: &str) {
    let reply = Reply::from(python(&team.project, script).args([&team.served.url, TOKEN]));
    assert_eq!(reply.status, 0, "{}\n{}", reply.stderr, team.served.log());
}

/// A script that prints its URL first. Dropping it kills it.
struct Listening {
    child: Child,
    url: String,
    output: BufReader<ChildStdout>,
}

impl Listening {
    fn start(project: &Project, script: &str) -> Self {
        let mut child = python(project, script).stderr(std::process::Stdio::null()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        Self { url: (&mut output).lines().next().expect(script).unwrap(), child, output }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// Runs a script against an agent, and gives the number of payments that it made.
fn payments_of(script: &str) -> usize {
    let api = Server::counting();
    let (kit, agent) = (section("kit", ""), agent(&model(&api).url, ""));
    passes(&Team::new(&format!("{}{kit}{agent}[server]\nmcp_agents = ['toolcell']", api.grant())), script);
    api.count("POST")
}

#[test]
fn mcp() {
    assert_eq!(payments_of("mcp_http.py"), 2);
}

#[test]
fn openai() {
    assert_eq!(payments_of("openai_client.py"), 1);
}

#[test]
fn a2a() {
    assert_eq!(payments_of("a2a_client.py"), 1);
}

#[test]
fn a_collector_gets_one_trace_with_nothing_that_was_said() {
    let (api, trace) = (Server::counting(), "0af7651916cd43dd8448eb211c80319c");
    let model = model(&api);
    let project = Project::probe(&format!("{}{}[policy]\napprove = ['*']\n{KEYS}", api.grant(), agent(&model.url, "")));
    let mut collector = Listening::start(&project, "collector.py");
    let mut team = Team::of(project.with_env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url));
    let body = json!({"messages": user("pay 1"), "stream": true}).to_string();
    team.ann.send(
        "POST",
        "/v1/chat/completions",
        &[("traceparent", &format!("00-{trace}-00f067aa0ba902b7-01"))],
        &body,
    );
    passes(&team, "scrape.py");
    team.served.terminate();
    assert!(team.served.child.wait().unwrap().success());
    collector.child.kill().unwrap();

    let spans = (&mut collector.output).lines().map(|line| line.unwrap().parse::<Value>().unwrap());
    let spans: Vec<_> = spans.filter(|span| span["trace"] == trace).collect();
    let named =
        |name: &str| spans.iter().find(|span| span["name"] == name).unwrap_or_else(|| panic!("no {name}: {spans:#?}"));
    let [request, run, chat, tool] =
        ["POST /v1/chat/completions", "invoke_agent agent", "chat m", "execute_tool probe_run"].map(named);
    assert_eq!(
        [request, run, chat, tool].map(|span| &span["parent"]),
        [&json!("00f067aa0ba902b7"), &request["id"], &run["id"], &run["id"]]
    );
    assert_eq!(
        [&chat["gen_ai.provider.name"], &chat["gen_ai.usage.input_tokens"], &chat["service.name"]],
        ["mock", "10", "toolcell"]
    );
    assert_eq!(tool["gen_ai.tool.call.id"], team.project.records()[0]["call_id"]);
    for (server, span) in [(&model, chat), (&api, tool)] {
        assert_eq!(server.seen()[0].headers["traceparent"], format!("00-{trace}-{}-01", span["id"].as_str().unwrap()));
    }
    let all = json!(spans).to_string();
    assert!(spans.len() == 5 && ["pay", "paid", "reply-1", "ann"].iter().all(|said| !all.contains(said)), "{all}");
}

#[test]
fn the_official_server_is_a_remote_agent() {
    let project = Project::new("").with_env("REMOTE", "sesame");
    let server = Listening::start(&project, "a2a_server.py");
    project.put("toolcell.toml", super::remote::config(&server.url, "token = 'env:REMOTE'"));
    for (prompt, answer) in [("hello", "HELLO"), ("quick", "a message"), ("vague", "Which one?")] {
        assert_eq!(project.run(&["ask", "--agent", "far", prompt]).ok()["output"], answer);
    }
    project.put("toolcell.toml", super::remote::config(&server.url, "timeout = '1m'"));
    project.run(&["ask", "--agent", "far", "hello"]).fails("tool_error");
}
