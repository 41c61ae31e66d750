//! The bundled tools, in real cells. They have finer tests of their own, which run natively.

use serde_json::json;

use crate::support::server::{Response, Server};
use crate::support::{Project, assert_has};

#[test]
fn fs_reads_lists_globs_and_searches_without_a_spurious_denial() {
    let project = Project::new("[tools.fs]\nsource = 'builtin:fs'\nread = ['data']");
    project.put("data/.gitignore", "built/\r\n");
    project.put("data/src/a.rs", "one\ntwo needle\nthree\n");
    ["data/built/b.rs", "data/.env", "data/.git/config"].iter().for_each(|path| project.put(path, "needle"));
    for (tool, arguments, expected) in [
        ("fs_read", json!({"path": "data/src/a.rs"}), "one\ntwo needle\nthree\n"),
        ("fs_read", json!({"path": "data/src/a.rs", "offset": 3.0}), "three"),
        ("fs_search", json!({"pattern": "nee+dle"}), "data/src/a.rs:2:two needle"),
        ("fs_glob", json!({"pattern": "**/*.rs"}), "data/src/a.rs"),
        ("fs_list", json!({}), "data/"),
    ] {
        let reply = project.call(tool, arguments, &[]);
        assert_eq!((reply.text().trim(), &reply.json["denied"]), (expected.trim(), &json!([])), "{tool}");
    }
    project.put("data/long", "a line\n".repeat(100_000));
    let page = project.call("fs_read", json!({"path": "data/long"}), &[]);
    assert!(page.stdout.len() < 200_000);
    assert_has(page.stdout, "offset");
}

#[test]
fn fs_writes_edits_moves_and_deletes_through_the_commit() {
    let project = Project::new("[tools.fs]\nsource = 'builtin:fs'\nwrite = ['data']");
    project.call("fs_write", json!({"path": "data/new/a", "content": "one\r\ntwo\r\n"}), &[]).ok();
    for (tool, arguments) in [
        ("fs_edit", json!({"path": "data/new/a", "old": "two", "new": "2"})),
        ("fs_move", json!({"from": "data/new/a", "to": "data/b"})),
        ("fs_delete", json!({"path": "data/new", "recursive": true})),
    ] {
        project.call(tool, arguments.clone(), &[]).fails("unconfirmed");
        project.call(tool, arguments, &["--yes"]).ok();
    }
    assert_eq!(
        (project.get("data/b").unwrap().as_str(), project.root.join("data/new").exists()),
        ("one\r\n2\r\n", false)
    );
}

#[test]
fn fetch_gets_markdown_and_calls_an_api() {
    let page = "<h1>Title</h1><script>junk()</script><p><a href='/next'>Next</a></p>";
    let server = Server::start(move |_| Response::Full(200, vec![("content-type", "text/html".into())], page.into()));
    let project = Project::new(&format!("[tools.fetch]\nsource = 'builtin:fetch'\n{}", server.grant()));
    let markdown = project.call("fetch_get", json!({"url": server.at("/")}), &[]);
    assert_has(markdown.text(), &format!("# Title\n\n[Next]({})", server.at("/next")));
    let post = json!({"method": "POST", "url": server.at("/api"), "body": "hi"});
    project.call("fetch_request", post.clone(), &[]).fails("unconfirmed");
    assert_has(project.call("fetch_request", post, &["--yes"]).text(), "200");
    assert_eq!(server.seen()[1].body, "hi");
}

#[test]
fn a_path_of_the_machine_is_answered_with_the_projects_own() {
    let project = Project::new("[tools.fs]\nsource = 'builtin:fs'\nwrite = ['.']");
    project.put("data/a", "inside");
    let full = |path: &str| format!("/home/user/project/{path}");
    for (tool, arguments, said) in [
        ("fs_read", json!({"path": full("data/a")}), "did you mean `data/a`?"),
        ("fs_list", json!({"path": full("")}), "itself is `.`"),
        ("fs_glob", json!({"pattern": full("data/*")}), "did you mean `data/*`?"),
        ("fs_write", json!({"path": full("data/b"), "content": ""}), "did you mean `data/b`?"),
        ("fs_move", json!({"from": "data/a", "to": "~/data/b"}), "did you mean `data/b`?"),
        ("fs_read", json!({"path": "/data/b"}), "it does not exist"),
    ] {
        assert_has(project.call(tool, arguments, &["--yes"]).fails("tool_error"), said);
    }
    project.call("fs_write", json!({"path": "/data/new/b", "content": ""}), &["--yes"]).ok();
}
