use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{agent, calls, model, project, said, says, sent, steps, stream};
use crate::support::server::Response;
use crate::support::terminal::Terminal;
use crate::support::{Project, Reply, assert_has};

#[test]
fn the_result_lists_the_calls_and_the_model_sees_denials() {
    let model = model(&[steps(&[&["read", "data/a"], &["read", "secret"]]), says("done")]);
    let project = project(&model, "read = ['data']", "");
    project.put("data/a", "forty-two");
    project.put("secret", "s");
    let reply = project.run(&["ask", "go"]);
    let result = reply.ok();
    assert_eq!([&result["model_calls"], &result["tool_calls"], &result["usage"]["input_tokens"]], [2, 1, 20]);
    assert_eq!((&result["output"], &result["cost_usd"]), (&json!("done"), &Value::Null));
    assert_has(&said(&model)[2], "forty-two");
    assert_has(&said(&model)[2], "Access was denied");
    let record = &project.records()[0];
    assert_eq!((&record["run_id"], &record["call_id"]), (&result["run_id"], &result["calls"][0]["call_id"]));
}

#[test]
fn a_pipe_gets_the_answer_alone() {
    let broken = stream(&[json!({"choices": [{"delta": {"content": "half"}}]})], "");
    let model = model(&[steps(&[]), broken, says("done")]);
    let reply = Reply::from(&mut project(&model, "", "").command(&["ask", "go"]));
    assert_eq!((reply.status, reply.stdout.as_str()), (0, "done\n"));
    ["→ probe_run", "half", "failed attempt"].iter().for_each(|part| assert_has(&reply.stderr, part));
}

#[test]
fn a_terminal_gets_no_escape_from_a_model() {
    let model = model(&[calls(&[("a", "x\x1b]0;", json!({"k": "\u{202e}"}))]), says("a\x1b[2Jb\r")]);
    let project = project(&model, "", "");
    for args in [&["ask", "go", "--run-id", "r"][..], &["runs", "show", "r", "--requests"]] {
        let mut terminal = Terminal::start_whole(project.command(args));
        let shown = terminal.wait_for("cost unknown");
        assert_has(&shown, "a\\u{1b}[2Jb");
        assert!(!shown.contains("\x1b[2J") && !shown.contains("\x1b]") && !shown.contains('\u{202e}'), "{shown}");
        assert_eq!(terminal.finish().status, 0);
    }
}

#[test]
fn the_prompt_comes_from_words_a_pipe_and_attachments() {
    let model = model(&[says("done")]);
    let project = project(&model, "", "");
    Reply::with_input(&mut project.command(&["ask"]), "\u{feff}piped\r\n");
    assert_eq!(said(&model), ["piped"]);
    Reply::with_input(&mut project.command(&["ask", "two", "words"]), "piped");
    assert_eq!(said(&model), ["piped\n\ntwo words"]);
    project.put("a.png", b"\x89PNG\r\n");
    project.put("b.txt", "some notes");
    project.run(&["ask", "look", "--attach", "a.png", "-a", "b.txt"]).ok();
    ["data:image/png;base64,", "some notes", "look"].iter().for_each(|part| assert_has(&said(&model)[0], part));

    project.put("c.bin", b"\xff\xfe\0");
    let bad: [&[&str]; 7] = [
        &[" "],
        &["go", "-a", "missing"],
        &["go", "-a", "c.bin"],
        &["go", "--schema", "{"],
        &["go", "--schema", r#"{"type": 5}"#],
        &["go", "--run-id", "a b"],
        &["go", "--timeout", "soon"],
    ];
    bad.iter().for_each(|args| _ = project.run(&[&["ask"], *args].concat()).fails("config"));
    assert_eq!(model.seen().len(), 3);
}

#[test]
fn a_schema_gives_json_alone() {
    let model = model(&[says("seven"), says("```json\n{\"n\": 7}\n```")]);
    let project = project(&model, "", "");
    project.put("s.json", "\u{feff}{\"type\": \"object\", \"required\": [\"n\"]}\r\n");
    assert_eq!(Reply::from(&mut project.command(&["ask", "go", "--schema", "s.json"])).stdout, "{\"n\":7}\n");
    assert_eq!(model.seen().len(), 2);
}

#[test]
fn flags_replace_the_config_and_outlast_a_resume() {
    let (silent, model) = (model(&[Response::Hang]), model(&[says("done")]));
    let project = project(&silent, "", "");
    let args = ["ask", "go", "--run-id", "r", "--model", "mock/other", "--system", "special", "--timeout", "0.1"];
    assert_has(project.run(&args).fails("timeout"), "resume r");
    project.put("toolcell.toml", agent(&model.url, "instructions = 'usual'"));
    project.run(&["resume", "r"]).ok();
    assert_eq!(said(&model), ["special", "go"]);
    assert_has(&model.seen()[0].body, r#""model":"other""#);
}

#[test]
fn with_no_config_the_key_that_is_set_picks_the_model() {
    let model = model(&[calls(&[("a", "fs_read", json!({"path": "data/a"}))]), says("done")]);
    let project = Project::new("this is no config");
    project.put("data/a", "forty-two");
    assert_has(project.run(&["ask", "go", "--standalone"]).fails("config"), "ANTHROPIC_API_KEY");
    let project = project.with_env("GROQ_API_KEY", "key-1234").with_env("GROQ_BASE_URL", &model.at("/v1"));
    assert_has(project.run(&["ask", "go", "--standalone"]).field("model"), "groq/");
    assert_has(&said(&model)[2], "forty-two");
}

#[test]
fn a_hostile_model_is_answered_within_bounds() {
    let echo = json!({"text": "x"});
    let ids =
        calls(&[("", "probe_echo", echo.clone()), ("a", "probe_echo", echo.clone()), ("a", "nope", echo.clone())]);
    let many: Vec<_> = (0..3000).map(|n| n.to_string()).collect();
    let flood = calls(&many.iter().map(|id| (id.as_str(), "probe_echo", echo.clone())).collect::<Vec<_>>());
    let model = model(&[ids, flood]);
    let project = project(&model, "", "");
    let reply = project.run(&["ask", "go"]);
    assert_has(reply.fails("model"), "more than 256 calls");
    assert_eq!((&reply.json["tool_calls"], project.records().len()), (&json!(3), 3), "{reply:?}");
    let second: Value = model.seen()[1].body.parse().unwrap();
    let results = &second["messages"].as_array().unwrap()[2..];
    let ids: HashSet<_> = results.iter().filter_map(|result| result["tool_call_id"].as_str()).collect();
    assert!(ids.len() == 3 && !ids.contains(""), "{results:?}");
    assert_has(&results[2], "unknown_tool");
}

#[test]
fn a_provider_s_overflow_is_recovered_from() {
    let overflow = json!({"error": {"code": "context_length_exceeded", "message": "too long"}});
    let read = steps(&[&["read", "data/a"]]);
    let model = model(&[read.clone(), read, Response::Full(400, vec![], overflow.to_string()), says("done")]);
    let project = project(&model, "read = ['data']", "");
    project.put("data/a", "x".repeat(2000));
    project.run(&["ask", "go"]).ok();
    assert!(model.seen()[3].body.len() < model.seen()[2].body.len());
    assert_eq!(sent(&model)[0]["content"], "go");
}

#[test]
fn a_run_shows_its_exact_requests_and_no_secret() {
    let (key, secret) = ("sk-provider-123456", "tool-secret-987654");
    let model = model(&[steps(&[&["read", "data/a"]]), says("done")]);
    let grants = "read = ['data']\nsecrets = [{ from = 'env:S', to = 'https://a.example/**', header = 'x' }]";
    let config = format!("{grants}\n{}key_env = 'K'", agent(&model.url, "events = 'events.jsonl'"));
    let project = Project::probe(&config).with_env("K", key).with_env("S", secret);
    project.put("data/a", format!("{key} {secret}"));
    project.run(&["ask", &format!("go {key} {secret}"), "--run-id", "r"]).ok();

    let shown = project.run(&["runs", "show", "r"]);
    let rebuilt: Vec<_> = shown.ok()["requests"].as_array().unwrap().iter().map(|r| r["body"].to_string()).collect();
    assert_eq!(rebuilt, model.seen().into_iter().map(|request| request.body).collect::<Vec<_>>());
    let events = project.get("events.jsonl").unwrap();
    assert_eq!(events.lines().map(|line| line.parse::<Value>().unwrap()).collect::<Value>(), shown.json["events"]);
    let stored = project.sql("SELECT event FROM run_events");
    for text in [&rebuilt.concat(), &events, &stored] {
        assert!(text.contains("[redacted]") && !text.contains(key) && !text.contains(secret), "{text}");
    }

    assert_eq!(project.run(&["runs", "list"]).ok()["runs"][0]["status"], "completed");
    project.run(&["runs", "delete", "r"]).ok();
    project.run(&["runs", "show", "r"]).fails("not_found");
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn an_events_file_needs_trust_and_follows_no_link() {
    let model = model(&[says("done")]);
    let project = project(&model, "", "events = 'data/log'");
    assert_has(Reply::from(&mut project.bare(&["--json", "ask", "go"])).fails("config"), "write events to `data/log`");
    project.put("other", "kept");
    std::os::unix::fs::symlink("../other", project.root.join("data/log")).unwrap();
    assert_has(project.run(&["ask", "go"]).fails("config"), "link");
    assert_eq!(project.get("other").unwrap(), "kept");
}

#[test]
fn processes_that_share_a_session_lose_no_turn() {
    let model = model(&[says("a")]);
    let project = project(&model, "", "");
    let writers: Vec<_> = (0..6).map(|n| project.start(&["ask", &format!("q{n}"), "--session", "s"])).collect();
    writers.into_iter().for_each(|writer| _ = Reply::of(writer).ok());
    project.run(&["ask", "last", "--session", "s"]).ok();
    assert_eq!(sent(&model).len(), 13);
    assert_eq!(project.run(&["sessions"]).ok()["sessions"][0]["turns"], 7);
    assert_eq!(project.run(&["sessions", "show", "s"]).ok()["turns"][6]["prompt"], "last");
    project.run(&["sessions", "delete", "s"]).ok();
    assert_eq!(project.run(&["runs"]).ok()["runs"], json!([]));
}

#[test]
fn a_stdin_that_the_parent_left_open_is_not_waited_for() {
    let model = model(&[says("done")]);
    let project = project(&model, "", "");
    let ask = |stdin: Stdio, args: &[&str]| {
        Reply::from(project.command(&[&["--json", "ask", "go"], args].concat()).stdin(stdin))
    };
    let (_ours, socket) = UnixStream::pair().unwrap();
    ask(OwnedFd::from(socket).into(), &[]).ok();
    let (pipe, _ours) = std::io::pipe().unwrap();
    if cfg!(target_os = "linux") {
        ask(pipe.try_clone().unwrap().into(), &[]).ok();
    }
    assert_eq!(said(&model), ["go"]);
    assert_has(ask(pipe.into(), &["-", "--timeout", "0.1"]).fails("timeout"), "stdin did not end");
}

#[test]
fn a_slow_pipeline_is_waited_for() {
    let model = model(&[says("done")]);
    let project = project(&model, "", "");
    let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut ask = project.command(&["--json", "ask", "go"]).stdin(cat.stdout.take().unwrap()).spawn().unwrap();
    let mut notes = BufReader::new(ask.stderr.take().unwrap()).lines();
    assert_has(notes.next().unwrap().unwrap(), "reading the prompt from stdin");
    cat.stdin.take().unwrap().write_all(b"late").unwrap();
    Reply::of(ask).ok();
    cat.wait().unwrap();
    assert_eq!(said(&model), ["late\n\ngo"]);
}

#[test]
fn no_grant_reveals_an_events_file_or_a_dotenv_with_a_key() {
    let tries = steps(&[
        &["read", "data/a"],
        &["read", "data/log"],
        &["write", "data/log", "x"],
        &["read", "data/flag"],
        &["write", "data/flag", "x"],
        &["read", ".env"],
    ]);
    let model = model(&[tries, says("done")]);
    let config = agent(&model.url, "events = 'data/log'");
    let project = Project::probe(&format!("read = ['.env']\nwrite = ['data']\n{config}key_env = 'MINE'"));
    project.put(".env", "MINE=word");
    project.put("data/a", "a");
    project.put("data/log", "earlier");
    project.run(&["ask", "go", "--yes", "--events", "data/flag"]).ok();
    let result = &said(&model)[2];
    let verdicts: Vec<_> = result.lines().take(6).filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(verdicts, ["ok", "err", "err", "err", "err", "err"], "{result}");
    assert_eq!(project.get("data/log").unwrap(), "earlier");
}
