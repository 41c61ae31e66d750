//! Tools, sources, files, requests, secrets and limits under a ceiling.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{UNDER, denied_by_ceiling, names, project, steps, under};
use crate::support::mcp::{Client, code};
use crate::support::server::Server;
use crate::support::{Project, Reply, assert_has, section, until};

#[test]
fn a_denied_tool_is_neither_listed_nor_called_and_the_attempt_is_recorded() {
    for rule in ["deny = ['probe_run']", "allow = ['probe_echo']"] {
        let project = project("[policy]\nallow = ['*']\napprove = ['*']", &format!("[policy]\n{rule}"));
        assert_eq!(names(under(&project, &["tools"]).ok()), ["probe_echo"]);
        let said = steps(&project, &[&["count"]]).fails("denied");
        assert!(said.contains("ceiling.toml:2") && !said.contains("toolcell.toml"), "{said}");
        assert_has(&project.records()[0]["decisions"], "the ceiling");
    }
}

#[test]
fn a_misspelt_rule_is_pointed_out() {
    let said = under(&project("", "[policy]\ndeny = ['probe_rnu']"), &["tools"]).stderr;
    assert_has(said, "ceiling.toml:2: `probe_rnu` in `deny` matches no tool; did you mean `probe_run`?");
}

#[test]
fn a_ceiling_grants_nothing() {
    let project = project("[policy]\ndeny = ['probe_echo']", "read = ['.']\n[policy]\nallow = ['*']\napprove = ['*']");
    assert_eq!(names(under(&project, &["tools"]).ok()), ["probe_run"]);
    assert_eq!(steps(&project, &[&["list", "data"]]).verdicts(), ["err"]);
}

#[test]
fn every_ceiling_applies_wherever_its_flag_stands() {
    let project = project("", "[policy]\ndeny = ['probe_run']");
    project.put("second.toml", "[policy]\ndeny = ['probe_echo']");
    for args in [["--ceiling=second.toml", "tools"], ["tools", "--ceiling=second.toml"]] {
        assert_eq!(names(under(&project, &args).ok()), [""; 0]);
    }
}

#[test]
fn a_ceiling_that_cannot_be_read_stops_everything() {
    let project = project("write = ['data']", "[policy]\ndenny = []");
    symlink("nowhere", project.root.join("link.toml")).unwrap();
    for file in ["ceiling.toml", "missing.toml", "link.toml", "data"] {
        assert_has(project.steps(&[&["write", "data/a", "x"]], &["--ceiling", file]).fails("config"), file);
        for command in [&["tools"][..], &["mcp"], &["ask", "hi", "--standalone"], &["audit", "list"], &["doctor"]] {
            assert_has(project.run(&[command, &["--ceiling", file]].concat()).fails("config"), "ceiling");
        }
    }
    assert_eq!(project.get("data/a"), None);
}

#[test]
fn it_holds_with_no_config_and_for_a_renamed_builtin() {
    let project = project("[tools.docs]\nsource = 'builtin:fs'\nread = ['.']", "[policy]\ndeny = ['fs_read']");
    under(&project, &["call", "docs_read", r#"{"path": "ceiling.toml"}"#]).fails("denied");
    std::fs::remove_file(project.root.join("toolcell.toml")).unwrap();
    Reply::from(project.bare(&["--json", "call", "fs_read", r#"{"path": "ceiling.toml"}"#]).args(UNDER))
        .fails("denied");
}

#[test]
fn a_source_is_judged_by_its_real_path_and_the_other_sections_go_on() {
    let linked = "[tools.linked]\nsource = 'good/link.wasm'\n[tools.dots]\nsource = 'good/../probe.wasm'\n";
    let project = project(&format!("{linked}[tools.good]\nsource = 'good/a.wasm'"), "sources = ['ROOT/good']");
    project.put("good/a.wasm", std::fs::read(project.root.join("probe.wasm")).unwrap());
    symlink("../probe.wasm", project.root.join("good/link.wasm")).unwrap();
    assert_eq!(names(under(&project, &["tools"]).ok()), ["good_echo", "good_run"]);
    for tool in ["probe_echo", "linked_echo", "dots_echo"] {
        assert_has(under(&project, &["call", tool, r#"{"text": "a"}"#]).fails("denied"), "`sources` of the ceiling");
    }
    let digest = project.run(&["inspect", "kit.wasm"]).field("digest").to_owned();
    project.put("toolcell.toml", section("probe", &section("kit", "")));
    project.put("ceiling.toml", format!("sources = ['{digest}']"));
    assert!(names(under(&project, &["tools"]).ok()).iter().all(|name| name.starts_with("kit_")));
    under(&project, &["call", "kit_random"]).ok();
}

#[test]
fn a_wider_grant_is_narrowed_to_the_ceilings_folders() {
    let project = project("write = ['.']", "read = ['ROOT/data']\nwrite = ['data/out']\nhide = ['*.pem']");
    ["data/a", "data/k.pem", "data/out/b", "private/c"].iter().for_each(|path| project.put(path, "old"));
    symlink("../private", project.root.join("data/link")).unwrap();
    let reply = steps(&project, &[&["read", "data/a"], &["list", "."], &["write", "data/out/b", "new"]]);
    assert_eq!(reply.lines(), ["ok old", "ok data", "ok"]);
    let outside: [&[&str]; 6] = [
        &["read", "private/c"],
        &["read", "data/link/c"],
        &["read", "data/k.pem"],
        &["write", "data/a", "new"],
        &["write", "new", "new"],
        &["rename", "data/out/b", "data/b"],
    ];
    let reply = steps(&project, &outside);
    assert_eq!((reply.verdicts(), denied_by_ceiling(&reply)), (vec!["err"; 6], 6));
    assert_eq!([project.get("data/a"), project.get("data/out/b")], [Some("old".into()), Some("new".into())]);
}

#[test]
fn no_tool_writes_moves_or_replaces_a_ceiling() {
    let project = project("write = ['.']", "");
    project.put("etc/real.toml", "# kept");
    symlink("etc/real.toml", project.root.join("link.toml")).unwrap();
    let attempts: [&[&str]; 5] = [
        &["write", "link.toml", ""],
        &["remove", "link.toml"],
        &["write", "etc/real.toml", ""],
        &["rename", "etc", "gone"],
        &["rename", "kit.wasm", "etc/real.toml"],
    ];
    assert_eq!(project.steps(&attempts, &["--ceiling", "link.toml", "--yes"]).verdicts(), ["err"; 5]);
    assert_eq!(project.get("link.toml").unwrap(), "# kept");
}

#[test]
fn requests_and_secrets_stay_within_it() {
    let server = Server::counting();
    let secret = |name: &str| format!("{{ from = 'env:{name}', to = '{}/{name}/**', header = 'Key' }}", server.url);
    let grants = format!("{}secrets = [{}, {}]", server.grant(), secret("A"), secret("B"));
    let ceiling = format!("http = ['GET {0}/A/**', 'GET {0}/B/**']\nsecrets = ['env:A']", server.url);
    let project = project(&grants, &ceiling).with_env("A", "secret-of-a").with_env("B", "secret-of-b");
    let [a, b, c] = ["/A/1", "/B/1", "/c"].map(|path| server.at(path));
    let reply = steps(
        &project,
        &[&["http", "GET", &a, ""], &["http", "GET", &b, ""], &["http", "GET", &c, ""], &["http", "POST", &a, "x"]],
    );
    assert_eq!((reply.verdicts(), denied_by_ceiling(&reply)), (vec!["ok", "err", "err", "err"], 3));
    assert_eq!(server.seen().iter().map(|it| &*it.headers["key"]).collect::<Vec<_>>(), ["secret-of-a"]);
}

#[test]
fn a_limit_is_the_lower_of_the_two_and_its_hint_says_whose() {
    let project = project(
        "timeout = '1h'\nmemory = '1GiB'\nwrite = ['data']\noutput = '1MiB'",
        "memory = '32MiB'\ndisk = '1MiB'\noutput = '8MiB'",
    );
    for step in [&["alloc", "64"][..], &["fill", "data/a", "2"]] {
        let said = steps(&project, &[step]).fails("limit");
        assert!(said.contains("of the ceiling") && !said.contains("in its section"), "{said}");
    }
    assert_has(steps(&project, &[&["big", "2"]]).fails("limit"), "raise `output` in its section");
    project.put("ceiling.toml", "[tools.'*']\ntimeout = '200ms'");
    assert_has(steps(&project, &[&["spin"]]).fails("timeout"), "`timeout` of the ceiling");
}

#[test]
fn a_second_section_does_not_double_a_rate() {
    let project = project("[tools.twin]\nsource = 'probe.wasm'", "rate_limit = '1/h'");
    under(&project, &["call", "probe_echo", r#"{"text": "a"}"#]).ok();
    assert_has(under(&project, &["call", "twin_echo", r#"{"text": "a"}"#]).fails("rate_limited"), "the ceiling");
}

#[test]
fn what_was_read_before_the_ceiling_is_neither_replayed_nor_served_from_the_cache() {
    let project = project("read = ['data']\neffect = 'read'\ncache = '1h'", "read = []");
    project.put("data/a", "canary");
    let read = |flags: &[&str]| project.steps(&[&["read", "data/a"]], flags);
    assert_has(read(&["--key", "k"]).text(), "canary");
    assert_eq!(read(&[]).ok()["cached"], true);
    assert_eq!(read(&UNDER).verdicts(), ["err"]);
    let replay = read(&[&UNDER[..], &["--key", "k"]].concat());
    assert!(replay.ok()["replayed"] == true && replay.text().contains("withheld"), "{replay:?}");
    project.put("ceiling.toml", "timeout = '5s'");
    assert_has(read(&[&UNDER[..], &["--key", "k"]].concat()).text(), "canary");
}

#[test]
fn a_running_server_follows_its_ceiling_and_stops_while_it_is_broken() {
    let project = project("", "");
    let (mut client, _) =
        Client::with_handshake(project.command(&["mcp", UNDER[0], UNDER[1]]), "2025-06-18", json!({}));
    let mut becomes = |outcome: &str| until(|| code(&client.call("probe_echo", json!({"text": "a"}))) == outcome);
    becomes("ok");
    for (ceiling, outcome) in [("policy.deny = ['*_echo']", "denied"), ("[policy", "config"), ("# lifted", "ok")] {
        project.put("ceiling.toml", ceiling);
        becomes(outcome);
    }
    std::fs::remove_file(project.root.join("ceiling.toml")).unwrap();
    becomes("config");
    project.put("ceiling.toml", "policy.deny = ['*_echo']");
    until(|| {
        let listed = client.request("tools/list", json!({}));
        let is_told = client.notifications.iter().any(|it| it["method"] == "notifications/tools/list_changed");
        names(&listed["result"]) == ["probe_run"] && is_told
    });
}

#[test]
fn a_tools_own_cases_run_under_it() {
    let project = Project::new("");
    project.put(
        "cases.toml",
        "source = 'probe.wasm'\n[[case]]\ntool = 'echo'\narguments = { text = 'a' }\nexpect.text = 'a'",
    );
    project.put("ceiling.toml", "sources = ['builtin:*']");
    project.run(&["test"]).ok();
    let reply = under(&project, &["test"]);
    reply.fails("test");
    assert_has(&reply.json["cases"], "the ceiling");
}
