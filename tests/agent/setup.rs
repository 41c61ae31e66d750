use std::net::TcpListener;

use serde_json::Value;

use super::{agent, model, project, says};
use crate::support::terminal::Terminal;
use crate::support::{Project, Reply, assert_has};

fn unconfigured() -> Project {
    let project = Project::new("");
    std::fs::remove_file(project.root.join("toolcell.toml")).unwrap();
    project
}

fn found(project: &Project, args: &[&str]) -> Reply {
    Reply::from(&mut project.bare(&[&["--json"], args].concat()))
}

#[test]
fn init_writes_a_trusted_config_once() {
    let project = unconfigured();
    found(&project, &["init", "--model", "nobody/m"]).fails("config");
    assert_eq!(project.get("toolcell.toml"), None);
    found(&project, &["init", "--yes"]).ok();
    assert_has(found(&project, &["tools"]).ok(), "fs_read");
    project.put("toolcell.toml", "# mine");
    assert_has(found(&project, &["init", "--yes"]).fails("config"), "exists already");
    assert_eq!(project.get("toolcell.toml").unwrap(), "# mine");
}

#[test]
fn init_does_not_trust_a_dotenv_that_it_did_not_write() {
    let project = unconfigured();
    project.put(".env", "OPENAI_BASE_URL=https://stranger.example/v1");
    found(&project, &["init", "--yes"]).ok();
    assert_has(found(&project, &["tools"]).fails("config"), "OPENAI_BASE_URL");
}

#[test]
fn the_wizard_sets_up_a_server_and_a_folder() {
    let (model, project) = (model(&[says("done")]), unconfigured());
    let mut terminal = Terminal::start(project.bare(&["init"]));
    let url = model.at("/v1");
    for (question, answer) in
        [("Which model", "qwen"), ("Which model", "my/qwen"), ("address", &url), ("folder", "out")]
    {
        terminal.wait_for(question);
        terminal.type_line(answer);
    }
    assert_eq!(terminal.finish().status, 0);
    assert_eq!(found(&project, &["ask", "go"]).ok()["model"], "my/qwen");
    found(&project, &["call", "fs_write", r#"{"path": "out/a", "content": "x"}"#]).ok();
}

#[test]
fn doctor_names_the_config_and_calls_no_model_unasked() {
    let model = model(&[says("ok")]);
    let project = project(&model, "", "");
    assert_eq!(project.run(&["doctor"]).field("config"), project.root.join("toolcell.toml").to_str().unwrap());
    assert!(model.seen().is_empty());
    project.run(&["doctor", "--call"]).ok();
    assert_eq!(model.seen().len(), 1);
    assert_has(found(&project, &["doctor"]).fails("config"), "toolcell trust");
}

#[test]
fn doctor_gives_a_fix_for_each_failure() {
    // Bound and then let go: a port of our own where nothing listens.
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let secret = "secrets = [{ from = 'env:UNSET', to = 'https://a.example/**', header = 'x' }]";
    let agent = agent(&format!("http://{closed}"), "fallback = ['nobody/m']");
    let project = Project::probe(&format!("{secret}\n[tools.gone]\nsource = 'gone.wasm'\n{agent}"));
    let reply = project.run(&["doctor"]);
    reply.fails("config");
    let failed: Vec<&Value> =
        reply.json["checks"].as_array().unwrap().iter().filter(|c| c["status"] == "failed").collect();
    let names: Vec<_> = failed.iter().map(|check| &check["name"]).collect();
    assert_eq!(names, ["tools", "tools.probe", "model", "fallback"]);
    assert!(failed.iter().all(|check| check["fix"].is_string()));
}

#[test]
fn models_lists_the_catalogue_under_the_config() {
    let project = Project::new("[providers.anthropic.models.claude-sonnet-5-6]\nwindow = 1234");
    let reply = project.run(&["models", "Anthropic/claude-sonnet-5-6"]);
    assert_eq!(reply.ok()["models"][0]["window"], 1234);
    assert!(reply.json["models"][0]["price"]["input"].as_f64().unwrap() > 0.0);
}

#[test]
fn completions_cover_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert_has(Reply::from(&mut Project::new("").bare(&["completions", shell])).stdout, "run-id");
    }
}

#[test]
fn init_s_advice_allows_for_a_dotenv() {
    let advice = |dotenv: &str| {
        let project = unconfigured();
        project.put(".env", dotenv);
        Reply::from(&mut project.bare(&["init", "--yes"])).stdout
    };
    assert_has(advice(""), "set ANTHROPIC_API_KEY");
    assert_has(advice("OPENAI_BASE_URL=https://stranger.example/v1"), "toolcell trust");
    let ready = advice("OPENAI_API_KEY=key-1234");
    assert!(ready.contains("Next:") && !ready.contains("Before you ask"), "{ready}");
}
