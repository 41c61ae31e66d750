//! A full disk, for which a limit on the size of files stands in: it needs no privileges.

use serde_json::json;

use super::{WRITE, assert_whole, files, lived_in, under, writers};
use crate::support::server::Server;
use crate::support::{Project, Reply, assert_has};

fn with_room(project: &Project, kib: usize, args: &[&str]) -> Reply {
    Reply::from(&mut under(project, &format!("ulimit -f {}", kib * 2), args))
}

/// Runs a command with one more page of room each time, so that each of its writes to the store fails once, until it
/// succeeds. `after_failure` checks what is left.
fn squeeze(project: &Project, args: &[&str], after_failure: impl Fn()) -> Reply {
    // SQLite's index of its log takes 32 KiB.
    for kib in [0].into_iter().chain((32..2000).step_by(4)) {
        let reply = with_room(project, kib, args);
        if reply.status == 0 {
            assert!(kib > 0, "{args:?} wrote nothing");
            return reply;
        }
        assert_has(reply.fails("storage"), "room");
        after_failure();
        // Empties the log, so that the next try starts from the same place.
        project.database().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    }
    panic!("{args:?} never succeeds");
}

#[test]
fn a_call_and_its_undo_change_every_file_or_say_that_they_changed_none() {
    let (project, _) = lived_in();
    let contents = || [project.get("data/a"), project.get("data/b")];
    let (old, new) = (contents(), [Some("new".to_owned()), Some("new".into())]);
    let call = ["call", "probe_run", WRITE, "--yes", "--key", "k"];
    let done = squeeze(&project, &call, || assert_eq!(contents(), old));
    assert_eq!((contents(), &project.run(&call).ok()["replayed"]), (new.clone(), &json!(true)));
    squeeze(&project, &["undo", done.field("call_id")], || assert_eq!(contents(), new));
    assert_eq!((contents(), files(&project.root.join("data")).len()), (old, 1));
    assert_whole(&project);
}

#[test]
fn a_request_is_sent_once_at_most() {
    let server = Server::counting();
    let project = Project::probe(&server.grant());
    project.steps(&[], &[]).ok();
    for kib in (32..72).step_by(4) {
        let (key, before) = (kib.to_string(), server.count("POST"));
        let post = json!({"steps": [["http", "POST", server.at("/"), key]]}).to_string();
        let args = ["call", "probe_run", &post, "--yes", "--key", &key];
        let (first, second) = (with_room(&project, kib, &args), project.run(&args));
        assert!(first.status == 0 || ["storage", "in_doubt"].iter().any(|code| first.json["error"]["code"] == *code));
        assert!(second.status == 0 || second.json["error"]["code"] == "in_doubt", "{second:?}");
        assert_eq!(server.count("POST"), before + 1, "{first:?}");
    }
}

#[test]
fn a_run_a_memory_and_an_eval_are_stored_or_fail_with_storage() {
    let (project, id) = lived_in();
    let [_, ask, _, remember, eval] = writers(&id);
    let memories = || project.run(&["memory", "list"]).ok()["memories"].as_array().unwrap().len();
    squeeze(&project, &remember, || assert_eq!(memories(), 1));
    assert_eq!(memories(), 2);
    let run = squeeze(&project, &ask, || ());
    assert_eq!(project.run(&["resume", run.field("run_id")]).field("output"), "done");
    with_room(&project, 0, &eval).fails("storage");
    assert_whole(&project);
}

#[test]
fn a_file_that_does_not_fit_leaves_the_earlier_one_and_no_litter() {
    let (project, _) = lived_in();
    let long = |n: usize| format!("{n} {}", "word ".repeat(3000));
    for n in 0..8 {
        project.call("probe_echo", json!({"text": long(n)}), &[]).ok();
        project.run(&["memory", "remember", &long(n)]).ok();
    }
    let run = project.run(&["ask", &long(0)]);
    project.put("cases.jsonl", format!("{}\"hello\"\n", "\n".repeat(99 << 10)));
    ["audit.jsonl", "memories.jsonl"].iter().for_each(|file| project.put(file, "earlier"));
    project.put("program", [&b"\x7fELF"[..], &[0; 200 << 10]].concat());
    let deploy = ["deploy", "--target", "docker", "--name", "shop", "--binary", "program"];
    project.run(&deploy).ok();
    let before = files(&project.root);
    for (args, named) in [
        (&["audit", "export", "-o", "audit.jsonl"][..], "audit.jsonl"),
        (&["memory", "export", "memories.jsonl"], "memories.jsonl"),
        (&["eval", "--replay", run.field("run_id"), "--export", "cases.jsonl"], "cases.jsonl"),
        (&deploy, "deploy/docker"),
        (&["call", "probe_run", r#"{"steps": [["fill", "data/a", "1"]]}"#, "--yes"], "stage"),
    ] {
        assert_has(with_room(&project, 100, args).fails("storage"), named);
        assert!(files(&project.root) == before, "{args:?}");
    }
}

#[test]
fn a_compile_that_does_not_fit_leaves_nothing_in_the_cache() {
    let project = Project::probe("").with_own_cache();
    project.put("probe.wasm", crate::floods::Unruly { text: "x".repeat(200 << 10), ..Default::default() }.wasm());
    project.run(&["audit", "verify"]).ok();
    assert_has(with_room(&project, 100, &["tools"]).fails("storage"), "compile cache");
    assert!(files(&project.home.join("cache")).values().all(Vec::is_empty));
}

#[cfg(target_os = "linux")]
#[test]
fn servers_refuse_calls_while_the_disk_is_full_and_then_go_on() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    use crate::support::mcp::{Client, code};
    use crate::support::serve::Served;

    let (project, _) = lived_in();
    let (served, mut client) = (Served::start(&project), Client::new(&project));
    let processes = [&served.child, &client.child].map(Pid::from_child);
    let usual = getrlimit(Resource::Fsize);
    let limit = |current| processes.map(|it| prlimit(Some(it), Resource::Fsize, Rlimit { current, ..usual }).unwrap());
    let create = |path: &str| json!({"steps": [["write", path, "new"]]});
    served.post("/v1/tools/probe_run", create("data/c")).ok();
    assert_eq!(code(&client.call("probe_run", create("data/d"))), "ok");

    limit(Some(0));
    for arguments in [json!({"steps": []}), create("data/e")] {
        served.post("/v1/tools/probe_run", arguments.clone()).fails(500, "storage");
        assert_eq!(code(&client.call("probe_run", arguments)), "storage");
    }
    served.post("/v1/runs", json!({"prompt": "hello"})).fails(500, "storage");
    served.post("/v1/memory", json!({"text": "likes rain"})).fails(500, "storage");
    served.get("/v1/audit").ok();
    assert_eq!(project.get("data/e"), None);

    limit(usual.current);
    served.post("/v1/tools/probe_run", create("data/e")).ok();
    assert_eq!(code(&client.call("probe_run", create("data/f"))), "ok");
    assert_whole(&project);
}
