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
