//! A running `mcp` follows its config, its `.env`, its components and the user's trust.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::mcp::{Client, code, text};
use crate::support::server::{Response, Server};
use crate::support::{Project, Reply, assert_has, section, until};

/// A server whose stderr goes to the file `log`.
fn serve(project: &Project, flags: &[&str]) -> Client {
    let mut command = project.around(Command::new("/bin/sh"));
    command.args(["-c", r#"exec "$0" "$@" mcp 2>log"#, env!("CARGO_BIN_EXE_toolcell")]).args(flags);
    Client::with_handshake(command, "2025-06-18", json!({})).0
}

fn named(project: &Project) -> Client {
    serve(project, &["--config", "toolcell.toml"])
}

fn trust(project: &Project, flags: &[&str]) {
    Reply::from(&mut project.bare(&[&["--json", "trust"], flags].concat())).ok();
}

/// Waits to be told that the tools have changed, and lists them.
fn told(client: &mut Client) -> Vec<String> {
    until(|| {
        tools(client);
        client.notifications.drain(..).any(|it| it["method"] == "notifications/tools/list_changed")
    });
    tools(client)
}

fn tools(client: &mut Client) -> Vec<String> {
    let listed = client.request("tools/list", json!({}));
    listed["result"]["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}

fn logged(project: &Project, part: &str) {
    until(|| project.get("log").unwrap().contains(part));
}

const PROBE: [&str; 2] = ["probe_echo", "probe_run"];
const SECOND: &str = "[tools.second]\nsource = 'probe.wasm'\n";

#[test]
fn a_tool_added_in_a_session_is_announced_listed_and_called() {
    let project = Project::probe("");
    let mut client = named(&project);
    assert_eq!(tools(&mut client), PROBE);
    project.put("toolcell.toml", section("probe", SECOND));
    assert_eq!(told(&mut client), ["probe_echo", "probe_run", "second_echo", "second_run"]);
    assert_eq!(text(&client.call("second_echo", json!({"text": "hi"}))), "hi");
}

#[test]
fn the_newest_revision_is_told_through_its_subscription() {
    let project = Project::probe("");
    let mut client = Client::stateless(&project, json!({}));
    let id = client.begin("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    assert_eq!(tools(&mut client), PROBE);
    project.put("toolcell.toml", SECOND);
    until(|| tools(&mut client) != PROBE && client.notifications.len() > 1);
    let [acknowledged, changed] = &client.notifications[..] else { panic!("{:?}", client.notifications) };
    assert_eq!(acknowledged["method"], "notifications/subscriptions/acknowledged");
    assert_eq!(changed["method"], "notifications/tools/list_changed");
    assert_eq!(changed["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], id);

    // The subscription ends in order with the input, rather than holding up the exit.
    drop(client.child.stdin.take());
    let ended = client.receive();
    assert!(ended["id"] == id && ended["result"].is_object(), "{ended}");
}

#[test]
fn a_build_is_picked_up_and_the_last_good_one_bridges_the_gaps() {
    let project = Project::new("[tools.own]\nsource = 'own.wasm'\nread = ['data']\n");
    project.put("data/a", "text");
    let mut client = named(&project);
    assert_eq!(tools(&mut client), [""; 0]);
    logged(&project, "own.wasm");

    let bytes = |name| fs::read(project.root.join(name)).unwrap();
    project.put("own.wasm", bytes("probe.wasm"));
    assert_eq!(told(&mut client), ["own_echo", "own_run"]);
    project.put("own.wasm", &bytes("kit.wasm")[..1000]);
    assert_eq!(told(&mut client), ["own_echo", "own_run"]);
    logged(&project, "previous build");

    // The old build gets the new grants.
    fs::remove_file(project.root.join("own.wasm")).unwrap();
    project.put("toolcell.toml", "[tools.own]\nsource = 'own.wasm'\n");
    until(|| text(&client.call("own_run", json!({"steps": [["read", "data/a"]]}))).starts_with("err"));

    project.put("own.wasm", bytes("kit.wasm"));
    until(|| tools(&mut client).contains(&"own_sum".into()));
}

#[test]
fn a_bad_config_leaves_the_old_one_in_force() {
    let project = Project::probe("");
    let mut client = named(&project);
    for (config, said) in
        [("[tools.pro", "toolcell.toml:1"), ("", "is empty"), ("tools.a.source = 'builtin:x'", "builtin:x")]
    {
        project.put("toolcell.toml", config);
        logged(&project, said);
        assert_eq!(tools(&mut client), PROBE);
    }
    fs::remove_file(project.root.join("toolcell.toml")).unwrap();
    logged(&project, "cannot read");
    assert_eq!(tools(&mut client), PROBE);
    assert_eq!(client.notifications, [json!(null); 0]);
    project.put("toolcell.toml", SECOND);
    assert_eq!(told(&mut client), ["second_echo", "second_run"]);
}

#[test]
fn a_call_under_way_finishes_on_the_old_gate() {
    let (release, held) = std::sync::mpsc::channel::<()>();
    let held = std::sync::Mutex::new(held);
    let server = Server::start(move |_| (held.lock().unwrap().recv(), Response::ok("late")).1);
    let project = Project::probe(&format!("{}\nread = ['data']\ntimeout = '5m'", server.grant()));
    project.put("data/a", "kept");
    let mut client = named(&project);
    client.begin_steps(&[&["http", "GET", &server.at("/"), ""], &["read", "data/a"]]);
    until(|| server.count("GET") == 1);
    project.put("toolcell.toml", SECOND);
    assert_eq!(told(&mut client), ["second_echo", "second_run"]);
    release.send(()).unwrap();
    assert_has(text(&client.receive()["result"]), "late\nok kept");
}

#[test]
fn a_changed_dotenv_counts() {
    let server = Server::counting();
    let secret = format!("secrets = [{{ from = 'env:TOKEN', to = '{}', header = 'key' }}]", server.at("/**"));
    let project = Project::probe(&format!("{}\n{secret}", server.grant()));
    project.put(".env", "TOKEN=first-value");
    let mut client = named(&project);
    project.put(".env", "TOKEN=second-value");
    told(&mut client);
    client.steps(&[&["http", "GET", &server.at("/"), ""]]);
    assert_eq!(server.seen()[0].headers["key"], "second-value");
}

#[test]
fn widening_waits_for_trust_and_narrowing_does_not() {
    let project = Project::probe(&format!("{SECOND}read = ['data']"));
    project.put("data/a", "text");
    trust(&project, &[]);
    let mut client = serve(&project, &[]);
    let reads = |client: &mut Client| text(&client.steps(&[&["read", "data/a"]])).starts_with("ok");

    // One edit widens `probe`, denies a tool, and both widens and narrows `second`.
    let edit = format!("read = ['data']\n{SECOND}write = ['out']\n[policy]\ndeny = ['probe_echo']");
    project.put("toolcell.toml", section("probe", &edit));
    assert_eq!(told(&mut client), ["probe_run"]);
    assert!(!reads(&mut client));
    assert_eq!(code(&client.call("probe_echo", json!({"text": ""}))), "denied");
    logged(&project, "toolcell trust");
    logged(&project, "`second` are switched off");

    trust(&project, &[]);
    assert_eq!(told(&mut client), ["probe_run", "second_echo", "second_run"]);
    assert!(reads(&mut client));
    trust(&project, &["--revoke"]);
    assert_eq!(told(&mut client), [""; 0]);
}

#[test]
fn a_config_that_appears_is_used_once_it_is_trusted() {
    let project = Project::new("");
    fs::remove_file(project.root.join("toolcell.toml")).unwrap();
    let mut client = serve(&project, &[]);
    let default = tools(&mut client);
    project.put("toolcell.toml", section("probe", ""));
    logged(&project, "toolcell trust");
    assert_eq!(tools(&mut client), default);
    trust(&project, &[]);
    until(|| tools(&mut client) == PROBE);
}
