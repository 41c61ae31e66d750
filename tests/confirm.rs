//! Who is asked what, and what a yes covers.

use serde_json::json;

use crate::support::mcp::{Client, code};
use crate::support::server::Server;
use crate::support::terminal::Terminal;
use crate::support::{Project, assert_has, section};

fn at_terminal(project: &Project, steps: &[&[&str]]) -> Terminal {
    Terminal::start(project.command(&["--json", "call", "probe_run", &json!({ "steps": steps }).to_string()]))
}

#[test]
fn a_destructive_or_listed_tool_needs_a_yes_and_confirm_beats_approve() {
    for (policy, tool, outcome) in [
        ("", "kit_wipe", false),
        ("approve = ['kit_wipe']", "kit_wipe", true),
        ("confirm = ['kit_*']\napprove = ['*']", "kit_random", false),
    ] {
        let project = Project::kit(&format!("[policy]\n{policy}"));
        let reply = project.call(tool, json!({}), &[]);
        if outcome {
            _ = reply.ok()
        } else {
            _ = reply.fails("unconfirmed")
        }
        project.call(tool, json!({}), &["--yes"]).ok();
    }
}

#[test]
fn a_yes_to_starting_does_not_cover_the_effects() {
    let project = Project::probe("write = ['data']\n[policy]\nconfirm = ['probe_run']");
    project.put("data/a", "old");
    let mut terminal = at_terminal(&project, &[&["remove", "data/a"]]);
    assert_has(terminal.answer("y"), "probe_run is about to run");
    assert_has(terminal.answer("n"), "probe_run wants to delete data/a");
    terminal.finish().fails("unconfirmed");
    assert_eq!(project.get("data/a").unwrap(), "old");
    assert_eq!(project.records()[0]["decisions"], json!(["yes to run: a person", "no to delete files: a person"]));
}

#[test]
fn a_prompt_shows_a_coloured_diff_and_no_escape_of_the_guests() {
    let project = Project::probe("write = ['data']");
    project.put("data/a", "old\n");
    let mut terminal =
        at_terminal(&project, &[&["write", "data/a", "new\x1b[2J\u{202e}\r\n"], &["write", "data/\x1b]0;b\n", ""]]);
    let shown = terminal.answer("y");
    ["\x1b[31m-old", "\x1b[32m+new\\u{1b}[2J\\u{202e}", "data/\\u{1b}]0;b\\n"]
        .iter()
        .for_each(|part| assert_has(&shown, part));
    assert!(!shown.contains("\x1b[2J") && !shown.contains("\x1b]") && !shown.contains('\u{202e}'));
    terminal.finish().ok();
}

#[test]
fn a_result_cannot_drive_the_terminal() {
    let project = Project::probe("");
    let mut terminal =
        Terminal::start_whole(project.command(&["call", "probe_echo", r#"{"text": "\u001b[2J\u009bend"}"#]));
    assert_eq!(terminal.wait_for("end").trim(), "\\u{1b}[2J\\u{9b}end");
    terminal.finish();
}

#[test]
fn always_holds_for_one_kind_of_effect_and_one_build() {
    let project = Project::probe("write = ['data']");
    project.put("data/a", "0");
    let change = |text: &str| project.steps(&[&["write", "data/a", text]], &[]);
    let mut terminal = at_terminal(&project, &[&["write", "data/a", "1"]]);
    assert_has(terminal.answer("a"), "always let this build of probe_run change files");
    terminal.finish().ok();
    change("2").ok();
    project.steps(&[&["remove", "data/a"]], &[]).fails("unconfirmed");
    project.steps(&[&["rename", "data/a", "data/b"]], &[]).fails("unconfirmed");

    let original = std::fs::read(project.root.join("probe.wasm")).unwrap();
    project.put("probe.wasm", [&original[..], b"\0\x02\x01x"].concat());
    change("3").fails("unconfirmed");
    project.put("probe.wasm", original);
    change("3").ok();
    project.run(&["approvals", "revoke", "probe_run"]).ok();
    change("4").fails("unconfirmed");
}

#[test]
fn always_for_one_method_and_origin_covers_no_other() {
    let (server, other) = (Server::counting(), Server::counting());
    let project = Project::probe(&format!("http = ['* {}/**', '* {}/**']", server.url, other.url));
    let mut terminal = at_terminal(&project, &[&["http", "POST", &server.at("/a"), "the body"]]);
    assert_has(terminal.answer("always"), "the body");
    terminal.finish().ok();
    project.steps(&[&["http", "POST", &server.at("/b"), ""]], &[]).ok();
    for (method, url) in
        [("DELETE", server.at("/a")), ("POST", server.at("/a?_method=DELETE")), ("POST", other.at("/a"))]
    {
        project.steps(&[&["http", method, &url, ""]], &[]).fails("unconfirmed");
    }
    assert_eq!((server.seen().len(), other.seen().len()), (2, 0));
}

#[test]
fn a_sections_approve_answers_for_the_effects_it_names() {
    let server = Server::counting();
    let approve = format!("approve = ['write data/out/**', 'POST {}/issues']", server.url);
    let project = Project::probe(&format!("write = ['data']\n{approve}\n{}", server.grant()));
    ["data/a", "data/out/a"].iter().for_each(|path| project.put(path, "old"));
    project.steps(&[&["write", "data/out/a", "new"], &["http", "POST", &server.at("/issues"), ""]], &[]).ok();
    let both = project.steps(&[&["write", "data/out/a", "x"], &["write", "data/a", "x"]], &[]);
    assert_has(both.fails("unconfirmed"), "`approve = [\"write data/a\"]` to [tools.probe]");
    project.steps(&[&["remove", "data/out/a"]], &[]).fails("unconfirmed");
    project.steps(&[&["http", "POST", &server.at("/pay"), ""]], &[]).fails("unconfirmed");
    assert_eq!((project.get("data/out/a").unwrap().as_str(), server.seen().len()), ("new", 1));
}

#[test]
fn waiting_for_a_person_does_not_count_against_the_deadline() {
    let server = Server::counting();
    let project = Project::probe(&format!("timeout = '2s'\n{}", server.grant()));
    let mut client = Client::eliciting(&project);
    client.begin_steps(&[&["http", "POST", &server.at("/"), ""], &["sleep", "1"]]);
    let question = client.receive();
    std::thread::sleep(std::time::Duration::from_millis(2200));
    client.send(json!({"id": question["id"], "result": {"action": "accept"}}));
    assert_eq!(code(&client.receive()["result"]), "ok");
}

#[test]
fn an_edit_made_while_the_person_reads_is_not_overwritten() {
    let project = Project::probe("write = ['data']");
    project.put("data/a", "old");
    let mut terminal = at_terminal(&project, &[&["write", "data/a", "new"]]);
    terminal.wait_for("[y/a/N]");
    project.put("data/a", "mine");
    terminal.type_line("y");
    terminal.finish().fails("conflict");
    assert_eq!(project.get("data/a").unwrap(), "mine");
}

#[test]
fn a_waiting_change_set_is_committed_as_shown_with_no_second_run() {
    let server = Server::counting();
    let project = Project::probe(&format!("write = ['data']\n{}", server.grant()));
    project.put("data/a", "old\n");
    let call =
        || project.steps(&[&["http", "GET", &server.at("/"), ""], &["write", "data/a", "new\n"]], &["--key", "k"]);
    let id = call().field("approval_id").to_owned();
    assert_eq!(call().field("approval_id"), id);
    assert_has(&project.run(&["approvals", "list"]).ok()["approvals"][0]["effect"]["diff"], "+new");
    project.run(&["approvals", "approve", &id]).ok();
    assert_eq!(call().lines()[0], "ok 200 reply-1");
    assert_eq!((project.get("data/a").unwrap().as_str(), server.seen().len()), ("new\n", 1));
    assert_eq!(project.run(&["approvals"]).ok()["approvals"], json!([]));
}

#[test]
fn a_stored_yes_does_not_outlive_its_grant() {
    let project = Project::probe("write = ['data']");
    project.put("data/a", "old");
    let call = || project.steps(&[&["write", "data/a", "new"]], &["--key", "k"]);
    project.run(&["approvals", "approve", call().field("approval_id")]).ok();
    project.put("toolcell.toml", section("probe", "read = ['data']"));
    assert_eq!((call().verdicts(), project.get("data/a").unwrap()), (vec!["err"], "old".into()));
}

#[test]
fn a_stored_answer_covers_the_identical_request_alone() {
    let server = Server::counting();
    let project = Project::probe(&server.grant());
    let pay = |amount: &str, flags: &[&str]| project.steps(&[&["http", "POST", &server.at("/pay"), amount]], flags);
    project.run(&["approvals", "approve", pay("5", &[]).field("approval_id")]).ok();
    project.run(&["approvals", "deny", pay("500", &[]).field("approval_id")]).ok();
    assert_has(pay("500", &["--yes"]).fails("unconfirmed"), "did not let");
    pay("5", &[]).ok();
    pay("5", &[]).fails("unconfirmed");
    assert_eq!(server.seen().iter().map(|request| &request.body).collect::<Vec<_>>(), ["5"]);
}

#[test]
fn a_call_with_several_questions_gets_through_one_answer_at_a_time() {
    for flags in [&["--key", "k"][..], &[]] {
        let server = Server::counting();
        let project = Project::probe(&format!("write = ['data']\n{}[policy]\nconfirm = ['probe_run']", server.grant()));
        project.put("data/a", "old");
        let post: &[&str] = &["http", "POST", &server.at("/pay"), "5"];
        let call = || project.steps(&[post, post, &["remove", "data/a"]], flags);
        for _ in 0..4 {
            project.run(&["approvals", "approve", call().field("approval_id")]).ok();
        }
        assert_eq!(call().lines(), ["ok 200 reply-1", "ok 200 reply-2", "ok"]);
        assert_eq!((server.seen().len(), project.get("data/a")), (2, None));
        assert_eq!(project.run(&["approvals"]).ok()["approvals"], json!([]));
    }
}

#[test]
fn making_a_waiting_call_again_repeats_no_request_even_without_a_key() {
    let server = Server::counting();
    let project = Project::probe(&format!("write = ['data']\n{}approve = ['POST {}/pay']", server.grant(), server.url));
    project.put("data/a", "old");
    let call = |flags| project.steps(&[&["http", "POST", &server.at("/pay"), "5"], &["write", "data/a", "new"]], flags);
    assert_eq!(call(&[]).field("approval_id"), call(&[]).field("approval_id"));
    let done = call(&["--yes"]);
    assert_eq!((done.lines()[0], server.seen().len()), ("ok 200 reply-1", 1));
    assert_eq!(project.run(&["undo", done.field("call_id")]).ok()["not_undone"][0]["url"], server.at("/pay"));
    assert_eq!(call(&["--yes"]).lines()[0], "ok 200 reply-2");
}

#[test]
fn the_line_in_a_hint_answers_the_whole_question_or_is_left_out() {
    let server = Server::counting();
    let grants = format!("write = ['data']\n{}", server.grant());
    let project = Project::probe(&grants);
    ["data/a", "data/b"].iter().for_each(|path| project.put(path, "old"));
    let hint = |steps: &[&[&str]]| project.steps(steps, &[]).json["error"]["hint"].as_str().unwrap().to_owned();
    for (method, path) in [("FOO", "/a"), ("post", "/a"), ("POST", "/a/..%2Fb"), ("POST", "/a?_method=DELETE")] {
        assert!(!hint(&[&["http", method, &server.at(path), ""]]).contains("approve = "), "{method} {path}");
    }
    let (files, url): (&[&[&str]], _) = (&[&["write", "data/a", "new"], &["remove", "data/b"]], server.at("/a?b"));
    for steps in [files, &[&["http", "POST", &url, ""]]] {
        let line = hint(steps).split('`').find(|part| part.starts_with("approve = ")).unwrap().to_owned();
        project.put("toolcell.toml", section("probe", &format!("{grants}{line}")));
        project.steps(steps, &[]).ok();
    }
}

#[test]
fn a_byte_that_is_not_utf8_hides_no_diff() {
    let project = Project::probe("write = ['data']");
    project.put("data/a", b"caf\xe9\n");
    project.steps(&[&["append", "data/a", "more\n"]], &[]).fails("unconfirmed");
    assert_has(&project.run(&["approvals"]).ok()["approvals"][0]["effect"]["diff"], "+more");
}
