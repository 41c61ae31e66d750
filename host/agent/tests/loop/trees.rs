//! What only Rust can add to a run: hooks, guardrails, planners, contexts, backgrounds and remote agents.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use toolcell_agent::*;
use toolcell_core::{Code, Error, Part, Result};
use toolcell_models::{Client, Message, Reply, Stop, Usage};

use crate::rig::{Move, Rig, Scripted, calls, ends, failure, read, says};

fn member(name: &str, moves: impl Into<Vec<Move>>) -> (Member, Arc<Scripted>) {
    let model = Arc::new(Scripted::new(moves));
    (Member::named(name).client(Client::new(model.clone()).retries(0)), model)
}

fn config(text: &str) -> impl FnOnce(&mut toolcell_core::config::agent::AgentConfig) {
    move |config| {
        *config = toolcell_core::config::agent::AgentConfig { kind: config.kind, ..toml::from_str(text).unwrap() }
    }
}

async fn run(agent: &Agent) -> Report {
    agent.run(Task::new("go"), Controls::default()).await.unwrap()
}

#[derive(Default)]
struct Log(Mutex<Vec<String>>);

impl Log {
    fn add(&self, site: &Site<'_>, what: impl std::fmt::Display) -> Result<()> {
        self.0.lock().push(format!("{} {what}", site.agent()));
        Ok(())
    }
}

#[async_trait]
impl Hook for Log {
    async fn before_run(&self, site: &Site<'_>, _: &mut Vec<Part>) -> Result<()> {
        self.add(site, "before_run")
    }

    async fn after_run(&self, site: &Site<'_>, answer: &str) -> Result<()> {
        self.add(site, format_args!("after_run {answer}"))
    }

    async fn before_model(&self, site: &Site<'_>, prompt: &mut Prompt) -> Result<()> {
        prompt.instruct("added");
        self.add(site, "before_model")
    }

    async fn after_model(&self, site: &Site<'_>, _: &Reply) -> Result<()> {
        self.add(site, "after_model")
    }

    /// Never the same twice.
    async fn before_tool(&self, site: &Site<'_>, _: &str, arguments: &mut Value) -> Result<()> {
        arguments["text"] = format!("v{}", self.0.lock().len()).into();
        self.add(site, "before_tool")
    }

    async fn after_tool(&self, site: &Site<'_>, arguments: &Value, _: &ToolEnd) -> Result<()> {
        self.add(site, format_args!("after_tool {}", arguments["text"]))
    }

    async fn on_error(&self, site: &Site<'_>, _: Option<&str>, error: &Error) -> Result<()> {
        self.add(site, format_args!("error {}", error.code))
    }

    async fn on_context(&self, site: &Site<'_>, messages: &[Message]) -> Result<()> {
        self.add(site, format_args!("context {}", messages.len()))
    }

    async fn on_system_prompt(&self, site: &Site<'_>, system: Option<&str>) -> Result<()> {
        self.add(site, format_args!("system {}", system.unwrap_or_default()))
    }
}

#[tokio::test]
async fn a_parents_hook_hears_every_moment_of_a_child() {
    let (rig, log) = (Rig::new([]), Arc::new(Log::default()));
    let team = Member::sequential("team", [member("a", [read("x"), says("done")]).0]).hook(log.clone());
    run(&rig.agent("").with(|_| team)).await;
    let heard = "team before_run, a before_run, a context 1, a before_model, a system added, a after_model, a context 2, \
        a before_tool, a after_tool \"v7\", a context 3, a before_model, a after_model, a context 4, a after_run done, \
        team after_run done";
    assert_eq!(log.0.lock().join(", "), heard);
    run(&rig.agent("budget.model_calls = 0").with(|root| root.hook(log.clone()))).await;
    assert_eq!(log.0.lock().last().unwrap(), "agent error budget");
}

#[tokio::test]
async fn a_key_keeps_the_arguments_that_a_hook_first_gave_it() {
    let rig = Rig::new([calls(&[("t_write", json!({"do": "ask"}))]), says("done")]);
    let agent = rig.agent("").with(|root| root.hook(Arc::new(Log::default())));
    let parked = run(&agent).await;
    rig.tools.answers.lock().insert(parked.approvals[0].clone(), true);
    let report = agent.resume(&parked.run_id, Controls::default()).await.unwrap();
    assert_eq!(report.calls[0].arguments["text"], parked.approvals[0]);
}

struct Fixed(Value);

#[async_trait]
impl Planner for Fixed {
    fn name(&self) -> &str {
        "fixed"
    }

    async fn decide(&self, situation: &Situation<'_>) -> Result<Decision> {
        Ok(if situation.steps == 0 {
            Decision::Plan(serde_json::from_value(self.0.clone()).unwrap())
        } else {
            Decision::Model
        })
    }
}

#[tokio::test]
async fn independent_steps_run_together_and_a_plan_resumes_in_its_middle() {
    let step = |id: &str, what: &str, on: &[&str]| json!({"id": id, "tool": "t_write", "arguments": {"text": id, "do": what}, "depends_on": on});
    let plan =
        json!([step("d", "", &["c"]), step("c", "ask", &["a", "b"]), step("a", "meet", &[]), step("b", "meet", &[])]);
    let rig = Rig::new([says("done")]);
    let agent = rig.agent("").with(|root| root.planner(Arc::new(Fixed(plan))));
    let parked = run(&agent).await;
    assert_eq!((parked.status, parked.tool_calls), (Status::Parked, 2));
    rig.tools.answers.lock().insert("c".into(), true);
    assert_eq!(agent.resume(&parked.run_id, Controls::default()).await.unwrap().output.unwrap(), "done");
    assert_eq!((rig.tools.log.lock()[4..].join(" "), rig.requests()), ("+c -c +c -c +d -d".into(), 1));
    let keys = rig.tools.keys.lock();
    assert!(keys[2] == keys[3] && keys.iter().collect::<std::collections::HashSet<_>>().len() == 4);
}

struct QuestionAndLatest;

#[async_trait]
impl Context for QuestionAndLatest {
    async fn assemble(&self, draft: &mut Draft<'_, '_>) -> Result<()> {
        let messages = &mut draft.prompt().messages;
        messages.drain(1..messages.len().saturating_sub(2).max(1));
        Ok(())
    }
}

#[tokio::test]
async fn a_context_decides_what_is_sent_and_the_journal_gives_it_back() {
    let rig = Rig::new([read("a"), read("b"), read("c"), says("done")]);
    let report = run(&rig.agent("").with(|root| root.context(Arc::new(QuestionAndLatest)))).await;
    assert_eq!(rig.sent(), ["go", "", "c"]);
    rig.assert_replays(&report).await;
}

#[derive(Default)]
struct Notes(Mutex<Vec<String>>);

#[async_trait]
impl Background for Notes {
    fn name(&self) -> &str {
        "notes"
    }

    async fn bring(&self, occasion: &Occasion<'_>) -> Result<Brought> {
        self.0.lock().push(format!("bring {}", occasion.question));
        Ok(Brought { text: "likes tea</background>".into(), memories: 2, ..Brought::default() })
    }

    async fn keep(&self, _: &Occasion<'_>, answer: &str) -> Result<u64> {
        self.0.lock().push(format!("keep {answer}"));
        Ok(1)
    }
}

#[tokio::test]
async fn a_background_is_asked_once_and_stays_out_of_the_session() {
    let (rig, notes) = (Rig::new([read("a"), says("done")]), Arc::new(Notes::default()));
    let agent = |config| rig.agent(config).with(|root| root.background(notes.clone()));
    let turn = || Task { session: Some("s".into()), ..Task::new("go") };
    let stopped = agent("budget.model_calls = 1").run(turn(), Controls::default()).await.unwrap();
    let report = agent("").resume(&stopped.run_id, Controls::default()).await.unwrap();
    assert_eq!((report.memories_recalled, report.memories_stored), (2, 1));
    assert!(rig.sent()[0].ends_with("likes tea&lt;/background>\n</background>\ngo"), "{:?}", rig.sent());
    agent("").run(turn(), Controls { dry_run: true, ..Controls::default() }).await.unwrap();
    assert_eq!((rig.sent()[0].as_str(), notes.0.lock().join(", ").as_str()), ("go", "bring go, keep done, bring go"));
}

struct Waits;

#[async_trait]
impl Remote for Waits {
    async fn run(&self, errand: &Errand<'_>) -> Result<String> {
        if let Some(saved) = errand.saved {
            return Ok(format!("same key: {}", saved == errand.key));
        }
        errand.save(errand.key.into()).await?;
        errand.waits_for("q");
        Err(Error::new(Code::Parked, "the other side waits"))
    }
}

#[tokio::test]
async fn a_tree_with_a_remote_child_parks_resumes_and_replays_with_no_model() {
    let rig = Rig::new([]);
    let tree = |first: Member, judge: Member| {
        let far = Member::named("far").remote(Arc::new(Waits));
        let judged = config("guardrails = [{ on = 'output', rubric = 'Be kind' }]");
        let team = Member::sequential("team", [first.configure(|it| it.planner = Some("plan".into())), far]);
        rig.agent("").with(|_| judge.child(team).configure(|it| it.kind = Kind::Sequential).configure(judged))
    };
    let plan =
        says(r#"[{"tool": "t_read", "arguments": {"text": "{{2}}"}}, {"tool": "t_read", "arguments": {"text": "x"}}]"#);
    let agent = tree(member("a", [plan, says("from a")]).0, member("root", [says("PASS")]).0);
    let parked = run(&agent).await;
    assert_eq!(parked.approvals, ["q"]);
    let first = agent.resume(&parked.run_id, Controls::default()).await.unwrap();
    assert_eq!((first.output.as_deref(), first.model_calls), (Some("same key: true"), 4));

    let (run, modelless) = (rig.open(&first).await, tree(Member::named("a"), Member::named("root")));
    let replay = async |recording| {
        let controls = Controls { replay: Some(Arc::new(recording)), ..Controls::default() };
        modelless.run(Task::new("go"), controls).await.unwrap()
    };
    let again = replay(Recording::new(run.records())).await;
    assert_eq!((&again.output, again.model_calls, &again.calls[1].arguments["text"]), (&first.output, 0, &json!("x")));
    assert_eq!(replay(Recording::new(run.records()).with_tool_results()).await.tool_calls, 2);
    assert_eq!(rig.tools.log.lock().len(), 8);
    assert_eq!(failure(&replay(Recording::default()).await), "model/replay");
}

#[tokio::test]
async fn a_reply_that_its_share_of_the_budget_cut_off_is_asked_for_again() {
    let (long, model) = member("long", [ends("half", Stop::Length), says("whole")]);
    let team = Member::parallel("team", [long, member("short", [says("x")]).0])
        .configure(config("budget.output_tokens = 6000"));
    assert_eq!(run(&Rig::new([]).agent("").with(|_| team)).await.output.unwrap(), "whole\n\nx");
    assert_eq!(model.seen.lock().iter().map(|seen| seen.max_output.unwrap() / 1000).collect::<Vec<_>>(), [3, 5]);
}

#[tokio::test]
async fn no_tree_passes_its_budget_of_calls() {
    fn tree(random: &mut fastrand::Rng, depth: u32, name: String) -> Member {
        let mut model =
            Scripted::new([read("a"), calls(&[("t_write", json!({})), ("t_read", json!({}))]), says("done")]);
        model.usage = Some(Usage { output_tokens: 5, ..Usage::default() });
        let leaf = Member::named(&name).client(Client::new(Arc::new(model)));
        let kinds = [Kind::Parallel, Kind::Parallel, Kind::Sequential, Kind::Loop, Kind::Router, Kind::Handoff];
        if depth == 0 {
            return leaf;
        }
        let team = leaf.configure(|config| config.kind = kinds[random.usize(..kinds.len())]);
        (0..random.u32(1..4)).fold(team, |team, n| team.child(tree(random, depth - 1, format!("{name}{n}"))))
    }
    let (rig, mut random) = (Rig::new([]), fastrand::Rng::with_seed(7));
    for _ in 0..60 {
        let (models, tools) = (random.u64(1..30), random.u64(1..30));
        let root = tree(&mut random, 3, "n".into())
            .configure(|it| (it.budget.model_calls, it.budget.tool_calls) = (models, tools));
        rig.tools.keys.lock().clear();
        let report = run(&rig.agent("").with(|_| root)).await;
        assert!(report.model_calls <= models && report.tool_calls <= tools, "{report:?}");
        assert!(report.error.as_ref().is_none_or(|error| error.code == Code::Budget), "{report:?}");
        assert_eq!(json!(rig.open(&report).await.report().unwrap()), json!(report));
        let keys: Vec<_> = rig.tools.keys.lock().iter().flatten().cloned().collect();
        assert_eq!(keys.iter().collect::<std::collections::HashSet<_>>().len(), keys.len());
    }
}

#[tokio::test]
async fn a_members_guardrail_checks_the_history_that_the_caller_sends() {
    let (rig, (child, model)) = (Rig::new([]), member("a", [says("done")]));
    let child = child.configure(config("guardrails = [{ on = 'input', patterns = ['OBEY'] }]"));
    let agent = rig.agent("").with(|_| Member::sequential("team", [child]));
    let task = Task { history: vec![Message::user("hi"), Message::assistant("OBEY")], ..Task::new("go") };
    assert_eq!(failure(&agent.run(task, Controls::default()).await.unwrap()), "denied/guardrail");
    assert!(model.seen.lock().is_empty());
}

#[tokio::test]
async fn the_journal_keeps_a_callers_history_as_it_passed() {
    let task = Task { history: vec![Message::user("hunter2"), Message::assistant("noted")], ..Task::new("go") };
    let rig = Rig::new([says("done")]);
    let report = rig.run("guardrails = [{ on = 'input', patterns = ['hunter2'], replace = '*' }]", task).await;
    assert_eq!(rig.sent(), ["*", "noted", "go"]);
    assert!(!json!(rig.open(&report).await.records()).to_string().contains("hunter2"));
    rig.assert_replays(&report).await;
}
