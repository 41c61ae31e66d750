use std::io::Write;
use std::process::Stdio;

use super::{interrupt, model, project, said, says, steps};
use crate::support::server::Response;
use crate::support::terminal::Terminal;
use crate::support::{Reply, assert_has, until};

#[test]
fn undo_takes_back_the_turn_and_its_files() {
    let model = model(&[says("a1"), steps(&[&["write", "data/a", "new"]]), says("a2"), says("a3")]);
    let project = project(&model, "write = ['data']", "");
    project.put("data/a", "old");
    let input = "q1\r\n\r\nq2\n/undo\n/cost\n/etc/hosts is what?\n/exit\nunsent\n";
    let reply = Reply::with_input(&mut project.command(&["chat", "--yes", "--session", "s"]), input);
    assert_eq!((reply.status, reply.stdout.as_str()), (0, "a1\na2\na3\n"), "{reply:?}");
    assert_eq!(project.get("data/a").unwrap(), "old");
    assert_eq!(said(&model), ["q1", "a1", "/etc/hosts is what?"]);
    assert_has(reply.stderr, "This session: 3 model calls · 1 tool call · 30 tokens in, 15 out");
}

#[test]
fn undo_keeps_the_turn_rather_than_destroy_a_later_edit() {
    let model = model(&[steps(&[&["write", "data/a", "new"]]), says("done")]);
    let project = project(&model, "write = ['data']", "");
    project.run(&["ask", "go", "--session", "s"]).ok();
    project.put("data/a", "mine");
    Reply::with_input(&mut project.command(&["--json", "chat", "--session", "s"]), "/undo\n").fails("conflict");
    assert_eq!(project.get("data/a").unwrap(), "mine");
    assert_eq!(project.run(&["sessions"]).ok()["sessions"][0]["turns"], 1);
}

#[test]
fn an_interrupt_cancels_the_turn_and_not_the_chat() {
    let model = model(&[Response::Hang, Response::Hang, says("done")]);
    let project = project(&model, "", "");
    let mut chat = project.command(&["--json", "chat"]).stdin(Stdio::piped()).spawn().unwrap();
    chat.stdin.take().unwrap().write_all(b"q1\nq2\nq3\n").unwrap();
    for requests in [1, 2] {
        until(|| model.seen().len() == requests);
        interrupt(chat.id());
    }
    let turns = &Reply::of(chat).json["turns"];
    assert_eq!([0, 1, 2].map(|turn| &turns[turn]["status"]), ["cancelled", "cancelled", "completed"]);
    assert_eq!(said(&model), ["q3"]);
}

#[test]
fn a_person_is_asked_in_the_middle_of_a_turn() {
    let model = model(&[steps(&[&["write", "data/a", "new"]]), says("all done")]);
    let project = project(&model, "write = ['data']", "");
    project.put("data/a", "old");
    let mut terminal = Terminal::start_whole(project.command(&["chat"]));
    terminal.wait_for("> ");
    terminal.type_line("go");
    terminal.answer("y");
    assert_eq!(terminal.wait_for("> ").matches("all done").count(), 1);
    terminal.type_line("/exit");
    assert_eq!((terminal.finish().status, project.get("data/a").unwrap().as_str()), (0, "new"));
}
