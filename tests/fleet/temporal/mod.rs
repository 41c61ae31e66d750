//! Runs that workers drive, through a real Temporal server.

mod rig;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use self::rig::{Process, Temporal};
use super::replica;
use crate::agent::{agent, calls, interrupt, says, steps};
use crate::support::postgres::Postgres;
use crate::support::serve::{Client, Served, TOKEN};
use crate::support::server::{Request, Response, Server};
use crate::support::{CRASHED, Project, Reply, assert_has, until};

const APPROVED: &str = "[policy]\napprove = ['*']\n";

/// The prompt of a request to a model, and how many results of calls it has.
fn progress(request: &Request) -> (String, usize) {
    let body: Value = request.body.parse().unwrap();
    let with_role = |role| body["messages"].as_array().unwrap().iter().filter(move |message| message["role"] == role);
    let prompt = &with_role("user").next_back().unwrap()["content"];
    (prompt.as_str().or(prompt[0]["text"].as_str()).unwrap().into(), with_role("tool").count())
}

/// Posts the prompt to `/pay`, and then says that it has. It fails on `fail`.
fn payer(bank: &Server) -> Server {
    let url = bank.at("/pay");
    Server::start(move |request| match progress(request) {
        (prompt, _) if prompt == "fail" => Response::Full(400, vec![], "private-error".into()),
        (prompt, 0) => steps(&[&["http", "POST", &url, &prompt]]),
        (prompt, _) => says(&format!("paid {prompt}")),
    })
}

fn status(client: &Client, run: &str) -> String {
    client.get(&format!("/v1/runs/{run}")).at("/status").into()
}

fn begin(client: &Client, run: &str, prompt: &str) {
    let started = client.post("/v1/runs", json!({"prompt": prompt, "run_id": run, "background": true}));
    assert_eq!(started.status, 202, "{started:?}");
}

fn bodies(bank: &Server) -> Vec<String> {
    bank.seen().into_iter().map(|request| request.body).collect()
}

#[test]
fn killing_workers_throughout_a_hundred_runs_loses_no_run_and_repeats_no_effect() {
    const RUNS: usize = 100;
    let (postgres, temporal) = (Postgres::start(), Temporal::start());
    // Every 16th request to each server is held until its worker is dead: the worst moment for a kill.
    let kills_due = Arc::new(AtomicUsize::new(0));
    let [shop, bank] = [(); 2].map(|()| {
        let kills_due = kills_due.clone();
        Server::start(move |request| match request.number % 16 {
            0 => (kills_due.fetch_add(1, Ordering::SeqCst), Response::Hang).1,
            _ => Response::ok("taken"),
        })
    });
    let urls = [shop.at("/order"), bank.at("/pay")];
    let model = Server::start(move |request| match progress(request) {
        (run, step @ 0..2) => {
            let arguments = json!({"steps": [["http", "POST", urls[step], run]]});
            calls(&[(&step.to_string(), "probe_run", arguments)])
        }
        (run, _) => says(&format!("done {run}")),
    });
    // The shop honours idempotency keys, and the bank does not.
    let config = format!(
        "http = ['POST {0}/**', 'POST {1}/**']\nhttp_idempotent = ['POST {0}/**']\n{APPROVED}{2}{3}",
        shop.url,
        bank.url,
        agent(&model.url, ""),
        temporal.engine("concurrency = 4")
    );
    let [front, machines @ ..] = [(); 3].map(|()| replica(&postgres, &config, ""));
    let mut workers = machines.each_ref().map(|machine| temporal.worker(machine));
    let (mut kills, mut was_asked) = (0, 0);
    let (mut served, mut begun, mut doubts) = (Served::start(&front), 0, 0);
    let (mut open, mut random) = (BTreeSet::new(), fastrand::Rng::with_seed(7));
    while begun < RUNS || !open.is_empty() {
        let before = (begun, open.len());
        until(|| {
            while begun < RUNS && open.len() < 12 {
                begin(&served, &format!("r{begun}"), &format!("r{begun}"));
                open.insert(format!("r{begun}"));
                begun += 1;
                // Nor does a run need the server that started it.
                if begun == RUNS / 2 {
                    served = Served::start(&front);
                }
            }
            std::thread::sleep(Duration::from_millis(random.u64(100..600)));
            // Other kills go by progress, so that a slow machine still makes some.
            let asked = model.count("POST");
            let has_moved = std::mem::replace(&mut was_asked, asked) / 20 < asked / 20;
            let victims = match kills_due.swap(0, Ordering::SeqCst) {
                0 => Vec::from_iter(has_moved.then(|| random.usize(..2))),
                _ => vec![0, 1],
            };
            for victim in victims {
                workers[victim].0.kill().unwrap();
                workers[victim] = Process::worker(&machines[victim]);
                kills += 1;
            }
            open.retain(|run| {
                let report = served.get(&format!("/v1/runs/{run}"));
                match report.at("/status") {
                    "running" => {}
                    "completed" => assert_eq!(report.at("/output"), format!("done {run}")),
                    "parked" if report.at("/error/kind") == "in_doubt" => doubts += resolve(&front, &bank, run),
                    _ => panic!("{report:#?}"),
                }
                report.at("/status") != "completed"
            });
            (begun, open.len()) != before
        });
    }

    let mut paid = bodies(&bank);
    paid.sort_by_key(|run| run[1..].parse::<usize>().unwrap());
    assert_eq!(paid, (0..RUNS).map(|run| format!("r{run}")).collect::<Vec<_>>());
    let orders: BTreeMap<_, _> =
        shop.seen().into_iter().map(|it| (it.headers["idempotency-key"].clone(), it.body)).collect();
    assert_eq!((orders.len(), orders.values().collect::<BTreeSet<_>>().len()), (RUNS, RUNS));
    assert!(kills >= 8 && doubts >= RUNS / 16 && shop.seen().len() > RUNS, "{kills} kills, {doubts} doubts");
    println!("{kills} kills, {doubts} doubts, {} requests to the shop", shop.seen().len());
    front.run(&["audit", "verify"]).ok();
    until(|| temporal.running() == 0);
    assert_eq!(postgres.psql("postgres", "SELECT COUNT(*) FROM toolcell.run_orders"), "0");
}

/// Does what an operator would for a run in doubt: looks at the bank, and says what became of the request.
fn resolve(project: &Project, bank: &Server, run: &str) -> usize {
    let listed = project.run(&["calls"]);
    let Some(call) = listed.ok()["calls"].as_array().unwrap().iter().find(|call| call["run_id"] == run) else {
        return 0;
    };
    assert_eq!(call["url"], bank.at("/pay"));
    let finding = if bodies(bank).iter().any(|body| body == run) { "--happened" } else { "--not-happened" };
    project.run(&["calls", "resolve", call["call_id"].as_str().unwrap(), finding]).ok();
    1
}

#[test]
fn a_parked_run_holds_no_worker_and_temporal_learns_nothing_that_it_says() {
    let (temporal, bank) = (Temporal::start(), Server::start(|_| Response::ok("private-result")));
    let model = payer(&bank);
    let secret = format!("secrets = [{{ from = 'env:KEY', to = '{}/**', header = 'X-Key' }}]\n", bank.url);
    let keys = "[server.keys.private-ann]\nfrom = 'env:ANN'\ngroups = ['private-group']\n\
                [policy.groups.private-group]\napprove = ['*']\n";
    let config =
        [bank.grant(), secret, agent(&model.url, ""), keys.into(), temporal.engine("concurrency = 1")].concat();
    let project = Project::probe(&config).with_env("KEY", "private-secret").with_env("ANN", "private-token-of-ann");
    let (_worker, served) = (temporal.worker(&project), Served::start(&project));
    let ask = |run: &str| project.run(&["ask", run, "--run-id", run]);
    let question = |asked: &Reply| {
        asked.fails("parked");
        asked.json["approvals"][0].as_str().unwrap().to_owned()
    };

    // One worker with one place serves them all.
    let [by_command, by_http, denied, _] =
        ["private-1", "private-2", "private-3", "private-4"].map(|run| question(&ask(run)));
    assert_eq!(bodies(&bank), [""; 0]);
    project.run(&["approvals", "approve", &by_command]).ok();
    until(|| status(&served, "private-1") == "completed");
    served.post(&format!("/v1/approvals/{by_http}/approve"), json!({})).ok();
    until(|| status(&served, "private-2") == "completed");
    project.run(&["approvals", "deny", &denied]).ok();
    project.run(&["resume", "private-3"]).ok();
    assert_eq!(project.run(&["runs", "cancel", "private-4"]).ok()["status"], "cancelled");
    assert_eq!(project.run(&["approvals"]).ok()["approvals"], json!([]));
    assert_eq!(project.run(&["--yes", "resume", "private-4"]).ok()["output"], "paid private-4");

    // The worker knows the caller's groups, or this would park.
    let ann = served.with_token("private-token-of-ann");
    let chat = json!({"model": "agent", "messages": [{"role": "user", "content": "private-5"}]});
    assert_eq!(ann.post("/v1/chat/completions", chat).at("/choices/0/message/content"), "paid private-5");
    assert_eq!(bodies(&bank), ["private-1", "private-2", "private-4", "private-5"]);
    assert_has(ask("fail").fails("model"), "private-error");

    until(|| temporal.running() == 0);
    let history = temporal.dump();
    for there in ["toolcell-advance", "go-on", "\"cancel\"", "lease", "wait"] {
        assert_has(&history, there);
    }
    assert!(!history.contains("private") && !history.contains("probe"), "{history}");
}

#[test]
fn a_run_is_cancelled_from_anywhere_and_outlasts_a_server_or_a_worker_that_stops() {
    let (temporal, bank) = (Temporal::start(), Server::counting());
    let awake = Arc::new(AtomicBool::new(false));
    let model = Server::start({
        let awake = awake.clone();
        move |_| if awake.load(Ordering::SeqCst) { says("done") } else { Response::Hang }
    });
    let config = [bank.grant(), agent(&model.url, ""), temporal.engine("drain = '1s'")].concat();
    let project = Project::probe(&format!("{config}[server]\ndrain = '1s'"));
    let (worker, mut served) = (temporal.worker(&project), Served::start(&project));

    let asking = project.start(&["ask", "hello", "--run-id", "a"]);
    until(|| model.count("POST") == 1);
    interrupt(asking.id());
    Reply::of(asking).fails("cancelled");
    begin(&served, "b", "hello");
    until(|| model.count("POST") == 2);
    assert_eq!(served.post("/v1/runs/b/cancel", json!({})).at("/status"), "cancelled");

    begin(&served, "c", "hello");
    until(|| model.count("POST") == 3);
    served.terminate();
    assert!(served.child.wait().unwrap().success() && worker.terminate());
    let served = Served::start(&project);
    assert_eq!(["a", "b", "c"].map(|run| status(&served, run)), ["cancelled", "cancelled", "running"]);
    awake.store(true, Ordering::SeqCst);
    let _worker = temporal.worker(&project);
    let events: Vec<_> = served.stream("GET", "/v1/runs/c/events", &[], "").collect();
    assert_eq!(events.last().unwrap().data["output"], "done");
    assert_eq!(events.iter().filter(|event| event.name == "stopped").count(), 1);

    // The worker follows the config.
    project.put("toolcell.toml", project.get("toolcell.toml").unwrap() + "[agents.new]\ninstructions = 'Be new.'");
    until(|| project.run(&["ask", "hello", "--agent", "new"]).status == 0);
    assert_has(&model.seen().last().unwrap().body, "Be new.");
}

#[test]
fn no_lost_signal_or_lost_workflow_strands_a_run() {
    let (mut temporal, bank) = (Temporal::start(), Server::counting());
    let model = payer(&bank);
    let project = Project::probe(&[bank.grant(), agent(&model.url, ""), temporal.engine("")].concat());
    assert_has(project.run(&["ask", "early"]).fails("limit"), "toolcell worker");
    let (_worker, served) = (temporal.worker(&project), Served::start(&project));

    // It dies with the run stored, and no workflow started.
    let mut crashing = project.command(&["--yes", "ask", "stored", "--run-id", "stored"]);
    assert_eq!(Reply::from(crashing.env("TOOLCELL_CRASH_AT", "2")).status, CRASHED);
    until(|| status(&served, "stored") == "completed");

    let asked = project.run(&["ask", "parked", "--run-id", "parked"]);
    temporal.server = None;
    assert_has(project.run(&["ask", "meanwhile"]).fails("storage"), "cannot use Temporal at");
    let approved = project.run(&["approvals", "approve", asked.json["approvals"][0].as_str().unwrap()]);
    approved.ok();
    assert_has(approved.stderr, "workers catch up");
    temporal.boot();
    until(|| status(&served, "parked") == "completed");
    assert_eq!(bodies(&bank), ["stored", "parked"]);
    assert_eq!(project.run(&["runs", "list"]).ok()["runs"].as_array().unwrap().len(), 2);
}

#[test]
fn what_cannot_reach_a_worker_is_refused() {
    let (temporal, bank) = (Temporal::start(), Server::counting());
    let model = payer(&bank);
    let secret = format!("secrets = [{{ from = 'caller:token', to = '{}/**', header = 'X-Key' }}]\n", bank.url);
    let proxy = "[server.proxy]\npeers = ['127.0.0.1']\nuser_header = 'X-User'\ntoken_header = 'X-Token'\n";
    let others = "[agents.plain]\ntools = []\n[agents.keyless]\nmodel = 'openai/gpt-4o'\n";
    let config =
        [bank.grant(), secret, agent(&model.url, ""), proxy.into(), others.into(), temporal.engine("")].concat();
    let project = Project::probe(&config);
    let (_worker, served) = (temporal.worker(&project), Served::start(&project));
    let run = |body: Value| {
        served.anonymous().send("POST", "/v1/runs", &[("X-User", "ann"), ("X-Token", "of-ann")], &body.to_string())
    };
    assert_has(run(json!({"prompt": "pay"})).fails(403, "denied"), "needs the caller's own token");
    run(json!({"prompt": "pay", "agent": "plain"})).ok();

    project.put("ceiling.toml", "[policy]\ndeny = ['probe_*']");
    assert_has(project.run(&["--ceiling", "ceiling.toml", "--yes", "ask", "pay"]).fails("config"), "its worker is not");
    assert_has(project.run(&["ask", "pay", "--agent", "keyless"]).fails("config"), "on the worker");
    assert_eq!(bodies(&bank), [""; 0]);
    project.put("toolcell.toml", temporal.engine("namespace = 'absent'"));
    assert_has(project.run(&["worker"]).fails("config"), "`namespace`");
}

#[test]
fn the_key_is_sent_as_a_bearer_and_a_refusal_is_explained() {
    let (runtime, sent) = (tokio::runtime::Runtime::new().unwrap(), Arc::new(Mutex::new(vec![])));
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let config = format!("[engine]\ntemporal = '{}'\napi_key = 'env:KEY'", listener.local_addr().unwrap());
    let seen = sent.clone();
    let refuse = move |headers: axum::http::HeaderMap| async move {
        seen.lock().unwrap().push(headers["authorization"].clone());
        [("content-type", "application/grpc"), ("grpc-status", "16"), ("grpc-message", "expired")]
    };
    runtime.spawn(async { axum::serve(listener, axum::Router::new().fallback(refuse)).await });
    assert_has(
        Project::new(&config).with_env("KEY", "k-123").run(&["worker"]).fails("config"),
        "expired\ncheck `api_key`",
    );
    assert_eq!(sent.lock().unwrap()[0], "Bearer k-123");
}

#[test]
fn a_bundle_starts_a_worker_beside_its_server_and_stops_both() {
    let (temporal, bank, elsewhere) = (Temporal::start(), Server::counting(), Project::new(""));
    let model = payer(&bank);
    let project = Project::probe(&[bank.grant(), APPROVED.into(), agent(&model.url, ""), temporal.engine("")].concat());
    let bundle = elsewhere.root.join("bundle");
    project.run(&["deploy", "--target", "docker", "-o", bundle.to_str().unwrap()]).ok();
    drop(project);
    let mut start = elsewhere.around(Command::new(bundle.join("start")));
    start
        .env("PATH", std::env::var("PATH").unwrap())
        .env("TOOLCELL_TOKEN", TOKEN)
        .env("TOOLCELL_LISTEN", "127.0.0.1:0");
    let mut served = Served::spawn(&mut start);
    let mut answer = None;
    until(|| answer.insert(served.post("/v1/runs", json!({"prompt": "pay"}))).status != 503);
    served.terminate();
    assert!(served.child.wait().unwrap().success());
    assert_eq!(answer.unwrap().ok()["output"], "paid pay");
}
