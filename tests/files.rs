//! Files through real guests: grants, staging, commit and undo. The file layer has finer tests of its own.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::server::{Response, Server};
use crate::support::{CRASHED, Project, Reply, assert_has};

const YES: &[&str] = &["--yes"];

fn project() -> Project {
    let project = Project::probe("write = ['data']\ndisk = '8MiB'");
    project.put("data/a", "old");
    project
}

fn contents(project: &Project) -> [Option<String>; 2] {
    [project.get("data/a"), project.get("data/b")]
}

fn untouched() -> [Option<String>; 2] {
    [Some("old".into()), None]
}

#[test]
fn a_grant_ends_at_its_folder_and_hides_credentials_however_they_are_reached() {
    let project = Project::probe("read = ['data']\nhide = ['**/*.pem']");
    ["outside", "data/.env", "data/.git/config", "data/k.pem"].iter().for_each(|path| project.put(path, "canary"));
    project.put("data/.env.example", "sample");
    for (target, link) in [("../outside", "data/out"), (".env", "data/in")] {
        symlink(target, project.root.join(link)).unwrap();
    }
    let paths =
        ["data/../outside", "data/out", "data/.env", "data/in", "data/.git/config", "data/k.pem", "toolcell.toml"];
    let steps: Vec<_> = paths.iter().map(|path| ["read", path]).collect();
    let reply = project.call("probe_run", json!({ "steps": steps }), &[]);
    assert_eq!((reply.verdicts(), reply.json["denied"].as_array().unwrap().len() >= 6), (vec!["err"; 7], true));
    assert_eq!(project.steps(&[&["list", "data"], &["write", "data/b", ""]], YES).lines()[0], "ok .env.example,in,out");
    assert_eq!(project.get("data/b"), None);
}

#[test]
fn no_grant_reaches_toolcells_own_files() {
    let secret = "secrets = [{ from = 'file:token', to = 'https://a.example/**', header = 'X-Key' }]";
    let project = Project::probe(&format!("write = ['.', '..', 'token']\n{secret}"));
    project.put("token", "canary-0123456789");
    let database = project.home.join("toolcell.db").display().to_string();
    let steps: &[&[&str]] = &[
        &["read", "token"],
        &["read", "toolcell.toml"],
        &["stat", &database],
        &["write", "probe.wasm", ""],
        &["write", "data/toolcell.toml", ""],
        &["rename", "kit.wasm", "probe.wasm"],
        &["symlink", "../token", "data/link"],
        &["link", "kit.wasm", "data/hard"],
        &["stat", "kit.wasm"],
    ];
    assert_eq!(project.steps(steps, YES).verdicts(), [vec!["err"; 8], vec!["ok"]].concat());
}

#[test]
fn a_read_tool_changes_nothing_whatever_the_grant_says() {
    let server = Server::counting();
    let project = Project::kit(&format!("write = ['data/out']\n{}", server.grant()));
    project.call("kit_sneaky_save", json!({"path": "data/out/a", "text": "x"}), YES).fails("tool_error");
    project.call("kit_sneaky_post", json!({"url": server.at("/api/a")}), YES).fails("tool_error");
    assert_eq!((project.get("data/out/a"), server.seen().len()), (None, 0));
    let lowered = Project::probe("write = ['data']\neffect = 'read'");
    assert_eq!(lowered.steps(&[&["write", "data/a", "x"]], YES).verdicts(), ["err"]);
}

#[test]
fn changes_need_a_yes_whatever_the_label_and_new_files_do_not() {
    let project = project();
    for step in [&["write", "data/a", "new"][..], &["remove", "data/a"], &["write", "data/.hook", ""]] {
        project.steps(&[&["write", "data/b", "x"], step], &[]).fails("unconfirmed");
        assert_eq!(contents(&project), untouched());
    }
    // It only looks like a key, so nothing stands in its way.
    let reply = project.steps(&[&["write", "data/b", "sk-proj-0123456789abcdefghijklmnopqrstuvwxyz"]], &[]);
    assert_eq!(reply.ok()["effects"], json!([{"kind": "create", "path": "data/b", "bytes": 44}]));
}

#[test]
fn a_call_that_fails_leaves_nothing() {
    let project = project();
    for (last, code) in [(&["trap"][..], "trap"), (&["fill", "data/c", "64"], "limit")] {
        project.steps(&[&["write", "data/a", "new"], &["write", "data/b", "x"], last], YES).fails(code);
        assert_eq!(
            (contents(&project), std::fs::read_dir(project.root.join("data")).unwrap().count()),
            (untouched(), 1)
        );
    }
}

#[test]
fn nobody_else_sees_staged_changes_and_an_edit_made_meanwhile_stands() {
    let project = project();
    let root = project.root.clone();
    let server = Server::start(move |_| {
        let seen = std::fs::read_to_string(root.join("data/a")).unwrap();
        std::fs::write(root.join("data/a"), format!("{seen} and mine")).unwrap();
        Response::ok("")
    });
    project.put("toolcell.toml", project.get("toolcell.toml").unwrap() + &server.grant());
    let steps: &[&[&str]] =
        &[&["append", "data/a", "er"], &["write", "data/b", ""], &["http", "GET", &server.at("/"), ""]];
    assert_has(project.steps(steps, YES).fails("conflict"), "data/a");
    assert_eq!(contents(&project), [Some("old and mine".into()), None]);
}

#[test]
fn parallel_calls_lose_no_update() {
    let project = project();
    let calls: Vec<_> =
        (0..8).map(|_| project.start_steps(&[&["append", "data/a", "+"], &["sleep", "20"]], YES)).collect();
    let (done, refused): (Vec<_>, Vec<_>) = calls.into_iter().map(Reply::of).partition(|reply| reply.status == 0);
    refused.iter().for_each(|reply| _ = reply.fails("conflict"));
    // A tool is told when the file is replaced just as it opens it, and the probe goes on after that.
    let appended = done.iter().filter(|reply| reply.verdicts()[0] == "ok").count();
    assert!(appended > 0);
    assert_eq!(project.get("data/a").unwrap(), format!("old{}", "+".repeat(appended)));
}

#[test]
fn a_fifo_cannot_hang_a_call() {
    let project = project();
    assert!(std::process::Command::new("mkfifo").arg(project.root.join("data/pipe")).status().unwrap().success());
    assert_eq!(project.steps(&[&["read", "data/pipe"], &["append", "data/pipe", "x"]], YES).verdicts(), ["err", "err"]);
}

#[test]
fn a_dry_run_lists_effects_up_to_the_first_request_and_has_none() {
    let (project, server) = (project(), Server::counting());
    project.put("toolcell.toml", project.get("toolcell.toml").unwrap() + &server.grant() + "[policy]\nconfirm = ['*']");
    let url = server.at("/pay");
    let steps: &[&[&str]] = &[&["remove", "data/a"], &["http", "POST", &url, "5"], &["write", "data/b", ""]];
    let effects = json!([{"kind": "request", "method": "POST", "url": url, "status": null}, {"kind": "delete", "path": "data/a"}]);
    assert_eq!(project.steps(steps, &["--dry-run", "--key", "k"]).ok()["effects"], effects);
    assert_eq!((contents(&project), server.seen().len()), (untouched(), 0));
    assert_eq!(project.steps(&[&["count"]], &["--yes", "--key", "k"]).ok()["replayed"], false);
}

#[test]
fn undo_restores_contents_and_modes_and_names_what_it_cannot() {
    let (project, server) = (project(), Server::counting());
    project.put("toolcell.toml", project.get("toolcell.toml").unwrap() + &server.grant());
    let path = project.root.join("data/a");
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o751)).unwrap();
    let call = project
        .steps(&[&["remove", "data/a"], &["write", "data/b", "x"], &["http", "POST", &server.at("/pay"), ""]], YES);
    let id = call.field("call_id");
    assert_eq!(project.run(&["undo", id, "--dry-run"]).ok()["effects"].as_array().unwrap().len(), 2);
    assert_eq!(project.get("data/a"), None);

    let undone = project.run(&["undo", id]);
    assert_eq!(undone.ok()["not_undone"][0]["url"], server.at("/pay"));
    assert_eq!((contents(&project), path.metadata().unwrap().permissions().mode() & 0o777), (untouched(), 0o751));
    assert_has(project.run(&["undo", id]).fails("conflict"), "already");
    project.run(&["undo", undone.field("call_id")]).ok();
    assert_eq!(contents(&project), [None, Some("x".into())]);
    project.run(&["undo", id]).ok();
    assert_eq!(contents(&project), untouched());

    // Once its undo data is gone, the call must not pass for one that changed no file.
    project.sql("DELETE FROM commits; UPDATE requests SET time = 0");
    project.run(&["undo", id]).fails("not_found");
}

#[test]
fn undo_refuses_to_destroy_a_later_edit() {
    let project = project();
    let call = project.steps(&[&["write", "data/a", "new"], &["write", "data/b", "x"]], YES);
    project.put("data/b", "mine");
    assert_has(project.run(&["undo", call.field("call_id"), "--yes"]).fails("conflict"), "data/b");
    assert_eq!(contents(&project), [Some("new".into()), Some("mine".into())]);
    project.run(&["undo", "../../etc"]).fails("not_found");
}

#[test]
fn a_crash_at_any_step_of_a_commit_leaves_all_or_nothing_and_happens_once() {
    let steps = json!({"steps": [["append", "data/a", "er"], ["mkdir", "data/d"], ["write", "data/d/b", "x"], ["remove", "data/c"]]});
    let call = ["--json", "--yes", "call", "probe_run", &steps.to_string(), "--key", "k"];
    let (before, after) =
        ([Some("old".to_owned()), None, Some("c".into())], [Some("older".to_owned()), Some("x".into()), None]);
    let mut outcomes = vec![];
    for step in 1.. {
        let project = project();
        project.put("data/c", "c");
        if Reply::from(project.command(&call).env("TOOLCELL_CRASH_AT", step.to_string())).status != CRASHED {
            break;
        }
        let state = || ["data/a", "data/d/b", "data/c"].map(|path| project.get(path));
        project.run([&["tools"][..], &["audit", "verify"], &["audit", "list"]][step % 3]).ok();
        assert!(state() == before || state() == after, "step {step}: {:?}", state());
        outcomes.push(state() == after);
        assert_eq!(Reply::from(&mut project.command(&call)).ok()["replayed"], outcomes[step - 1], "step {step}");
        assert_eq!((state(), std::fs::read_dir(project.root.join("data")).unwrap().count()), (after.clone(), 2));
        assert!(project.records().iter().all(|record| record["outcome"] == "ok"), "step {step}");
        project.run(&["audit", "verify"]).ok();
    }
    assert!(outcomes.len() >= 8 && outcomes.contains(&true) && outcomes.contains(&false), "{outcomes:?}");
}

#[test]
fn text_that_only_looks_like_a_key_is_written_as_it_is() {
    let secret = "secrets = [{ from = 'env:TOKEN', to = 'https://a.example/**', header = 'Authorization' }]";
    let project = Project::probe(&format!("write = ['data']\nhttp = ['GET https://a.example/**']\n{secret}"))
        .with_env("TOKEN", "ghp_0123456789abcdefghij");
    let sample = "AKIAIOSFODNN7EXAMPLE ghp_sample00000000000000";
    assert_has(project.steps(&[&["write", "data/a", sample], &["read", "data/a"]], &[]).text(), sample);
    assert_eq!(project.get("data/a").unwrap(), sample);
}

#[test]
fn a_hard_link_does_not_show_a_hidden_file_deep_in_a_grant() {
    let project = Project::probe("read = ['data']\nhide = ['*.pem']");
    for (path, link) in [("data/a/b/.env", "data/one"), ("data/a/key.pem", "data/two"), ("data/a/plain", "data/three")]
    {
        project.put(path, "contents");
        std::fs::hard_link(project.root.join(path), project.root.join(link)).unwrap();
    }
    let reply = project.steps(&[&["read", "data/one"], &["read", "data/two"], &["read", "data/three"]], &[]);
    assert_eq!(reply.verdicts(), ["err", "err", "ok"]);
}
