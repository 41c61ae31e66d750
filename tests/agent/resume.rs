use serde_json::{Value, json};

use super::{agent, calls, interrupt, model, project, said, says, steps};
use crate::support::server::{Response, Server};
use crate::support::terminal::Terminal;
use crate::support::{CRASHED, Project, Reply, assert_has, section, until};

/// Reads twice, pays, edits a file, and answers. It goes by the transcript, so it can be asked twice.
fn errand(api: &Server) -> Server {
    let echo = |id| (id, "kit_echo", json!({ "text": id }));
    let pay = ("c", "kit_post", json!({"url": api.at("/api/pay"), "body": "5"}));
    let edit = ("d", "fs_edit", json!({"path": "data/tally", "old": "end", "new": "+1 end"}));
    let replies = [calls(&[echo("a"), echo("b"), pay]), calls(&[edit]), says("done")];
    Server::start(move |request| replies[request.body.matches(r#""role":"assistant""#).count()].clone())
}

#[test]
fn a_crash_at_any_step_repeats_no_effect_and_no_stored_reply() {
    let (mut lost_replies, mut doubts) = (0, 0);
    for step in 1.. {
        let api = Server::counting();
        let model = errand(&api);
        let fs = "[tools.fs]\nsource = 'builtin:fs'\nwrite = ['data']\n";
        let project = Project::new(&(section("kit", &api.grant()) + fs + &agent(&model.url, "")));
        project.put("data/tally", "end");
        let ask = ["--json", "--yes", "ask", "go", "--run-id", "r", "--session", "s"];
        let first = Reply::from(project.command(&ask).env("TOOLCELL_CRASH_AT", step.to_string()));
        if first.status != CRASHED {
            assert_eq!(first.ok()["output"], "done");
            assert!(step > 20 && doubts > 0, "only {step} steps");
            return assert!(lost_replies > 0);
        }

        let (stored, paid) = (project.count("run_events WHERE event ->> 'type' = 'replied'"), model.seen().len());
        // A reply is lost only between its arrival and its write, before any call of it begins. How many steps
        // lead up to that varies, since the two reads race.
        if paid > stored {
            let calls = project.count("(SELECT DISTINCT entry ->> 'call_id' FROM audit) AS calls");
            assert_eq!((paid - stored, calls), (1, [0, 3, 4][stored]), "step {step}");
            lost_replies += 1;
        }
        let mut last = project.run(&["resume", "r", "--yes"]);
        if last.json["error"]["code"] == "not_found" {
            assert_eq!(paid, 0, "step {step}");
            last = project.run(&ask[1..]);
        } else if last.json["error"]["kind"] == "in_doubt" {
            doubts += 1;
            let call = project.run(&["calls"]).ok()["calls"][0]["call_id"].clone();
            let verdict = if api.count("POST") == 1 { "--happened" } else { "--not-happened" };
            project.run(&["calls", "resolve", call.as_str().unwrap(), verdict]).ok();
            last = project.run(&["resume", "r", "--yes"]);
        }
        let result = last.ok();
        assert_eq!([&result["model_calls"], &result["tool_calls"]], [3, 4], "step {step}");
        assert!(result["calls"].as_array().unwrap().iter().all(|call| call["ok"] == true), "step {step}: {result}");
        assert_eq!((api.count("POST"), project.get("data/tally").unwrap().as_str()), (1, "+1 end"), "step {step}");
        assert_eq!(model.seen().len() - paid, 3 - stored, "step {step}");
        assert_eq!(project.sql("SELECT SUM(turn) FROM runs"), "1", "step {step}");
    }
}

#[test]
fn a_run_parks_until_somebody_answers() {
    for (answer, posts, told) in [("approve", 1, "reply-1"), ("deny", 0, "unconfirmed")] {
        let api = Server::counting();
        let model = model(&[steps(&[&["http", "POST", &api.at("/pay"), "5"]]), says("done")]);
        let project = project(&model, &api.grant(), "");
        let parked = project.run(&["ask", "go", "--run-id", "r"]);
        let id = parked.json["approvals"][0].as_str().unwrap();
        assert_has(parked.fails("parked"), &format!("approvals approve {id}"));
        assert_eq!(project.run(&["resume", "r"]).json["approvals"], json!([id]));
        project.run(&["approvals", answer, id]).ok();
        assert_eq!(project.run(&["resume", "r"]).ok()["output"], "done");
        assert_eq!((api.count("POST"), model.seen().len()), (posts, 2));
        assert_has(&said(&model)[2], told);
    }
}

#[test]
fn a_read_that_policy_confirms_parks_too() {
    let model = model(&[calls(&[("a", "kit_echo", json!({"text": "hello"}))]), says("done")]);
    let project = Project::kit(&format!("[policy]\nconfirm = ['kit_echo']\n{}", agent(&model.url, "")));
    let parked = project.run(&["ask", "go", "--run-id", "r"]);
    project.run(&["approvals", "approve", parked.json["approvals"][0].as_str().unwrap()]).ok();
    project.run(&["resume", "r"]).ok();
    assert_eq!(said(&model)[2], "hello");
}

#[test]
fn a_no_at_the_terminal_goes_back_to_the_model() {
    let model = model(&[steps(&[&["write", "data/a", "new"]]), says("as you wish")]);
    let project = project(&model, "write = ['data']", "");
    project.put("data/a", "old");
    let mut terminal = Terminal::start(project.command(&["ask", "go"]));
    terminal.answer("n");
    assert_eq!((terminal.finish().stdout.as_str(), project.get("data/a").unwrap().as_str()), ("as you wish\n", "old"));
    assert_has(&said(&model)[2], "unconfirmed");
}

#[test]
fn a_request_in_doubt_parks_and_is_not_sent_again() {
    let api = Server::start(|_| Response::Drop);
    let model = model(&[steps(&[&["http", "POST", &api.at("/pay"), "5"]])]);
    let project = project(&model, &api.grant(), "");
    project.run(&["ask", "go", "--run-id", "r", "--yes"]).fails("parked");
    project.run(&["resume", "r", "--yes"]).fails("parked");
    assert_eq!((api.count("POST"), model.seen().len()), (1, 1));
}

#[test]
fn one_process_drives_a_run_until_it_is_stopped() {
    let model = model(&[Response::Hang, Response::Hang, says("done")]);
    let project = project(&model, "", "");
    let status = || -> Value { project.run(&["runs"]).ok()["runs"][0]["status"].clone() };
    let first = project.start(&["ask", "go", "--run-id", "r"]);
    until(|| model.seen().len() == 1);
    assert_eq!(status(), "running");
    project.run(&["resume", "r"]).fails("conflict");
    interrupt(first.id());
    let stopped = Reply::of(first);
    assert_has(stopped.fails("cancelled"), "resume r");
    assert_eq!((stopped.field("run_id"), &stopped.json["unanswered_requests"]), ("r", &json!(1)));

    let mut second = project.start(&["resume", "r"]);
    until(|| model.seen().len() == 2);
    second.kill().and_then(|()| second.wait()).unwrap();
    assert_eq!(status(), "interrupted");
    project.run(&["ask", "go", "--run-id", "r"]).fails("conflict");
    for _ in 0..2 {
        assert_eq!(project.run(&["resume", "r"]).ok()["output"], "done");
    }
    assert_eq!(model.seen().len(), 3);
    project.run(&["resume", "other"]).fails("not_found");
}
