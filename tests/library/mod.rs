//! The `toolcell` crate, as a program that embeds it uses it.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use toolcell::agent::{Context, Draft, Guardrail, Hook, Prompt, ReAct, Ruling, Site, Stage, Status};
pub use toolcell::blocking::block_on;
use toolcell::{Answer, Builder, Code, Event, Member, Result, Tool, Toolcell, Value, async_trait, json};

use crate::agent::{agent, calls, model, said, says, steps};
use crate::support::server::{Response, Server};
use crate::support::{Project, Reply, assert_has, repository, until};

/// From the project's config.
pub fn builder(project: &Project) -> Builder {
    Toolcell::from_file(project.root.join("toolcell.toml")).home(&project.home)
}

/// With no config file: the probe, which may change `data`, and an agent on `model`.
fn in_rust(project: &Project, model: &Server) -> Builder {
    let builder = Toolcell::builder().folder(&project.root).home(&project.home).config(agent(&model.url, ""));
    builder.tool("probe", Tool::new("probe.wasm").write("data"))
}

fn overwriting() -> (Project, Server) {
    let project = Project::new("this is never read");
    project.put("data/a", "old");
    (project, model(&[steps(&[&["write", "data/a", "new"]]), says("Changed.")]))
}

#[test]
fn the_tools_work_with_no_agent_and_the_closure_decides() {
    let (project, model) = overwriting();
    let write = || json!({"steps": [["write", "data/a", "new"]]});
    let open =
        |decide: fn(&toolcell::Question) -> bool| in_rust(&project, &model).confirm(decide).open_blocking().unwrap();
    let nobody = in_rust(&project, &model).open_blocking().unwrap();
    assert!(nobody.tools().unwrap().iter().any(|tool| tool.name == "probe_run"));
    assert_has(nobody.call("probe_run", json!({"steps": [["read", "toolcell.toml"]]})).unwrap().text(), "err");
    for cell in [nobody, open(|_| false), open(|_| panic!("a fault of the embedder's"))] {
        assert_eq!(cell.call("probe_run", write()).unwrap_err().code, Code::Unconfirmed);
    }
    assert_eq!(project.get("data/a").unwrap(), "old");
    open(|question| question.details().contains("+new")).call("probe_run", write()).unwrap();
    assert_eq!(project.get("data/a").unwrap(), "new");
}

#[test]
fn settings_in_rust_are_checked_like_a_config() {
    let project = Project::probe("");
    let fs = || Tool::new("builtin:fs");
    for (builder, cause) in [
        (builder(&project).tool("fs", fs().set("raed", "data")), "raed"),
        (builder(&project).tool("fs", fs().read("data").http("GET https://**/**")), "wildcard"),
        (builder(&project).tool("my_fs", fs()), "lowercase letters"),
        (builder(&project).tool("probe", fs()), "two sections"),
        (builder(&project).config("policy.deny = ['*']"), "whole config"),
    ] {
        assert_has(builder.open_blocking().err().unwrap(), cause);
    }
    let tool = fs().bearer("env:A", "https://a.example/**").timeout(std::time::Duration::from_millis(1500));
    builder(&project).tool("fs", tool).open_blocking().unwrap();
}

#[tokio::test]
async fn a_run_streams_and_the_blocking_api_works_inside_a_runtime() {
    let (project, model) = overwriting();
    let cell = in_rust(&project, &model).confirm(|_| true).open_blocking().unwrap();
    let events = cell.agent().unwrap().stream("Change it.").filter_map(|event| match event.unwrap() {
        Event::ToolStarted(call) => Some(call.name),
        Event::ToolFinished(end) => Some(end.effects[0].to_string()),
        Event::Text(text) => Some(text),
        Event::Done(report) => Some(report.status.to_string()),
        _ => None,
    });
    assert_eq!(events.collect::<Vec<_>>(), ["probe_run", "modify data/a", "Changed.", "completed"]);
    assert_eq!(cell.as_async().agent().unwrap().ask("Again.").await.unwrap(), "Changed.");
    let unstarted: Vec<_> = cell.agent().unwrap().stream(" ").collect();
    assert!(matches!(&unstarted[..], [Err(error)] if error.code == Code::Config));
}

#[test]
fn dropping_a_stream_cancels_its_run() {
    let (project, model) = (Project::new(""), model(&[Response::Hang]));
    let cell = in_rust(&project, &model).open_blocking().unwrap();
    let mut events = cell.agent().unwrap().stream(toolcell::Task { run_id: Some("r".into()), .."Wait.".into() });
    events.next().unwrap().unwrap();
    drop(events);
    let host = cell.as_async().host();
    let status = || block_on(toolcell::agent::Run::open(host.gate().store(), &host.owner("local"), "r"))?.report();
    until(|| status().unwrap().status == Status::Cancelled);
}

#[tokio::test]
async fn with_nobody_to_ask_a_run_parks_and_goes_on_once_answered() {
    let (project, model) = overwriting();
    let cell = in_rust(&project, &model).open().await.unwrap();
    let agent = cell.agent().unwrap();
    let parked = tokio::spawn(async move { agent.run("Change it.").await }).await.unwrap().unwrap();
    assert_eq!(parked.status, Status::Parked);
    cell.gate().answer(&parked.approvals[0], Answer::Once).await.unwrap();
    assert_eq!(cell.agent().unwrap().resume(&parked.run_id).await.unwrap().output.unwrap(), "Changed.");
    assert_eq!(project.get("data/a").unwrap(), "new");
}

#[derive(Default)]
struct Own(Mutex<Vec<&'static str>>);

#[async_trait]
impl Hook for Own {
    async fn before_model(&self, _: &Site<'_>, _: &mut Prompt) -> Result<()> {
        self.0.lock().unwrap().push("model");
        Ok(())
    }

    async fn before_tool(&self, _: &Site<'_>, _: &str, arguments: &mut Value) -> Result<()> {
        arguments["steps"][0][1] = "data/a".into();
        Ok(())
    }
}

#[async_trait]
impl Guardrail for Own {
    fn guards(&self, stage: Stage) -> bool {
        stage == Stage::Output
    }

    async fn check(&self, _: &Site<'_>, _: Stage, text: &str) -> Result<Ruling> {
        Ok(Ruling::Replace(text.replace("rude", "kind")))
    }
}

#[async_trait]
impl Context for Own {
    async fn assemble(&self, draft: &mut Draft<'_, '_>) -> Result<()> {
        self.0.lock().unwrap().push("context");
        draft.fit()
    }
}

#[tokio::test]
async fn a_team_with_a_planner_a_hook_a_guardrail_and_a_context_is_built_in_rust() {
    let (project, own) = (overwriting().0, Arc::new(Own::default()));
    let model = model(&[steps(&[&["read", "data/other"]]), says("A draft."), says("Final Answer: a rude reply")]);
    let cell = in_rust(&project, &model).open().await.unwrap();
    let steps = [Member::named("draft"), Member::named("edit").planner(Arc::new(ReAct)).context(own.clone())];
    let team = cell
        .team(Member::sequential("both", steps))
        .unwrap()
        .with(|root| root.hook(own.clone()).guardrail(own.clone()));
    assert_eq!(team.ask("Write.").await.unwrap(), "a kind reply");
    assert_eq!(*own.0.lock().unwrap(), ["model", "model", "context", "model"]);
    assert_has(&model.seen()[1].body, "ok old");
    assert_has(said(&model).concat(), "A draft.");
}

/// `cargo test` builds it, unless it is told to build only this file.
fn example() -> Command {
    let program = Path::new(env!("CARGO_BIN_EXE_toolcell")).with_file_name("examples/embedded");
    assert!(program.exists(), "run `cargo build --example embedded` first");
    Command::new(program)
}

#[test]
fn the_embedded_example_runs_and_compiles_in_a_capped_child() {
    let list = json!({"path": "notes/today.txt", "content": "- tea\n"});
    let model = model(&[calls(&[("a", "fs_write", list)]), says("It is a list now.")]);
    let project = Project::new(&agent(&model.url, "")).with_own_cache();
    project.put("notes/today.txt", std::fs::read(repository().join("examples/embedded/notes/today.txt")).unwrap());
    let capped = Reply::from(project.around(example()).env("TOOLCELL_COMPILE_TIME", "1ms"));
    assert_has(&capped.stderr, "TOOLCELL_COMPILE_TIME");
    let reply = Reply::with_input(&mut project.around(example()), "y\n");
    assert!(reply.stdout.contains("Buy tea.") && reply.stdout.contains("It is a list now."), "{reply:#?}");
    assert_has(&reply.stderr, "+- tea");
    assert_eq!(project.get("notes/today.txt").unwrap(), "- tea\n");
}
