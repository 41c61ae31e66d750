//! Loading a config, trusting one that was found, and having none.

use serde_json::json;

use crate::support::terminal::Terminal;
use crate::support::{Project, Reply, assert_has, section};

/// `tools`, with whatever config is found by searching.
fn found(project: &Project) -> Reply {
    Reply::from(&mut project.bare(&["--json", "--yes", "tools"]))
}

#[test]
fn a_config_that_cannot_be_enforced_fails_with_its_line() {
    for (config, said) in [
        (section("probe", "\n[policy]\ndenny = ['probe_*']"), "toolcell.toml:5: unknown key `denny`"),
        (section("probe", "read = ['missing']"), "toolcell.toml:3: [tools.probe]"),
        (section("gone", ""), "gone.wasm"),
        ("[tools.a]\nsource = 'builtin:shell'".into(), "`builtin:fs`"),
        (section("probe", "") + &section("probe", ""), "toolcell.toml:4"),
    ] {
        assert_has(Project::new(&config).run(&["tools"]).fails("config"), said);
    }
    let project = Project::probe("");
    project.put("toolcell.toml", b"# caf\xe9");
    assert_has(project.run(&["tools"]).fails("config"), "save it as UTF-8");
}

#[test]
fn paths_start_at_the_configs_folder() {
    let project = Project::probe("read = ['data']");
    project.put("data/a", "inside");
    let steps = json!({"steps": [["read", "data/a"], ["read", "/data/a"], ["list", "/"]]}).to_string();
    let mut command = project.bare(&["--json", "--config", "../toolcell.toml", "call", "probe_run", &steps]);
    assert_eq!(
        Reply::from(command.current_dir(project.root.join("data"))).lines(),
        ["ok inside", "ok inside", "ok data"]
    );
}

#[test]
fn a_found_config_is_used_only_once_trusted_and_again_when_it_widens() {
    let project = Project::probe("read = ['.']");
    assert_has(found(&project).fails("config"), "toolcell trust");
    assert_has(Reply::from(&mut project.bare(&["trust"])).stdout, "`probe` may read");
    found(&project).ok();
    project.put("toolcell.toml", section("probe", "read = ['data'] # narrower\ntimeout = '5s'"));
    found(&project).ok();
    project.put("toolcell.toml", section("probe", "write = ['data']"));
    assert_has(found(&project).fails("config"), "may read and change");
    Reply::from(&mut project.bare(&["--json", "trust"])).ok();
    Reply::from(&mut project.bare(&["--json", "trust", "--revoke"])).ok();
    found(&project).fails("config");
}

#[test]
fn trust_covers_where_a_link_points_and_where_the_dotenv_sends_keys() {
    let project = Project::probe("read = ['data']");
    Reply::from(&mut project.bare(&["--json", "trust"])).ok();
    project.put(".env", "OPENAI_BASE_URL=http://127.0.0.1:1/v1");
    assert_has(found(&project).fails("config"), "OPENAI_BASE_URL");
    project.put(".env", "");
    std::fs::remove_dir(project.root.join("data")).unwrap();
    std::os::unix::fs::symlink("..", project.root.join("data")).unwrap();
    assert_has(found(&project).fails("config"), "may read");
}

#[test]
fn no_spelling_of_a_path_slips_past_trust() {
    let project = Project::probe("write = ['.']");
    project.put("data/inner/_netrc", "");
    Reply::from(&mut project.bare(&["--json", "trust"])).ok();
    let outside = project.root.parent().unwrap();
    for (target, link) in [("data/inner", "deep"), ("../planted", "dangling")] {
        std::os::unix::fs::symlink(target, project.root.join(link)).unwrap();
    }
    for (rest, said) in [
        ("read = ['deep/../..']", format!("may read {}\n", outside.display())),
        ("write = ['dangling']", format!("change {}/planted", outside.display())),
        ("read = ['data/inner/_netrc']", "_netrc".into()),
    ] {
        project.put("toolcell.toml", section("probe", rest));
        assert_has(found(&project).fails("config"), &said);
    }
}

#[test]
fn a_section_can_be_removed_with_its_guards() {
    let project = Project::probe(&section("kit", "effect = 'read'\nhide = ['*.pem']"));
    Reply::from(&mut project.bare(&["--json", "trust"])).ok();
    project.put("toolcell.toml", section("probe", ""));
    found(&project).ok();
    project.put("toolcell.toml", section("kit", ""));
    assert_has(found(&project).fails("config"), "no longer: `kit` only reads");
}

#[test]
fn a_guard_that_matches_nothing_is_pointed_out() {
    let project = Project::probe("[policy]\ndeny = ['probe_rnu', 'mail_*', '*_rm']\nconfirm = ['prob_*', 'probe_e*']");
    let said = project.run(&["tools"]).stderr;
    assert_has(&said, "toolcell.toml:4: `probe_rnu` in `deny` matches no tool; did you mean `probe_run`?");
    assert_has(&said, "`prob_*` in `confirm` matches no tool; did you mean `probe`?");
    assert_eq!(said.matches("matches no tool").count(), 2, "{said}");
}

#[test]
fn the_record_is_readable_while_the_config_is_broken() {
    let project = Project::probe("");
    project.steps(&[&["count"]], &[]).ok();
    project.put("toolcell.toml", "[broken");
    assert_eq!(project.records().len(), 1);
}

#[test]
fn a_tilde_is_not_taken_for_a_folder() {
    let project = Project::probe("");
    assert_has(
        Reply::from(project.command(&["--json", "tools"]).env("TOOLCELL_HOME", "~/state")).fails("config"),
        "`~`",
    );
    assert!(!project.root.join("~").exists());
}

#[test]
fn a_prompt_gives_trust() {
    let project = Project::probe("read = ['data']");
    for (answer, status) in [("", 2), ("y", 0)] {
        let mut terminal = Terminal::start(project.bare(&["--json", "tools"]));
        assert_has(terminal.wait_for("[y/N]"), "`probe` may read");
        terminal.type_line(answer);
        assert_eq!(terminal.finish().status, status);
    }
    found(&project).ok();
}

#[test]
fn with_no_config_files_are_read_only_and_credentials_hidden() {
    let project = Project::new("");
    std::fs::remove_file(project.root.join("toolcell.toml")).unwrap();
    project.put("src/main.rs", "fn main() {} // canary\n");
    project.put(".env", "KEY=canary\n");
    let call =
        |tool: &str, arguments: &str| Reply::from(&mut project.bare(&["--json", "--yes", "call", tool, arguments]));
    assert_eq!(call("fs_search", r#"{"pattern": "canary"}"#).lines(), ["src/main.rs:1:fn main() {} // canary"]);
    let hidden = call("fs_read", r#"{"path": ".env"}"#);
    hidden.fails("tool_error");
    assert_eq!(hidden.json["denied"][0]["target"], ".env");
    assert_has(call("fs_write", r#"{"path": "a", "content": ""}"#).fails("denied"), "toolcell init");
    assert_has(call("time_now", "{}").text(), "20");

    let mut at_home = project.bare(&["--json", "call", "fs_read", r#"{"path": "src/main.rs"}"#]);
    let refused = Reply::from(at_home.env("HOME", &project.root));
    refused.fails("tool_error");
    assert_has(refused.stderr, "holds your home folder");
}

#[test]
fn the_client_entry_starts_the_same_project_from_anywhere() {
    let project = Project::probe("");
    Reply::from(&mut project.bare(&["--json", "mcp", "--print-config"])).fails("config");
    let entry = &Reply::from(&mut project.command(&["mcp", "--print-config"])).json["mcpServers"]["toolcell"];
    let mut command = project.around(std::process::Command::new(entry["command"].as_str().unwrap()));
    command.args(entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap())).current_dir("/");
    let (mut client, _) = crate::support::mcp::Client::with_handshake(command, "2025-06-18", json!({}));
    assert_eq!(client.steps(&[&["count"]])["content"][0]["text"], "ok 1");
}

#[test]
fn why_gives_the_decision_with_its_rule_and_line() {
    let grants =
        "read = ['data']\nwrite = ['out']\nhttp = ['GET,POST https://a.example/v1/**']\napprove = ['write out/ok/**']";
    let project = Project::probe(&format!("{grants}\n[policy]\ndeny = ['*_echo']"));
    ["out/old", "out/ok/old"].iter().for_each(|path| project.put(path, "old"));
    for (question, decision, said) in [
        (&["probe_echo"][..], "deny", "toolcell.toml:8"),
        (&["probe_run"], "allow", "policy.allow"),
        (&["probe_run", "read", "data/a"], "allow", "toolcell.toml:3"),
        (&["probe_run", "read /data/a"], "allow", "the project's `./data/a`"),
        (&["probe_run", "read data/.env"], "deny", "credential"),
        (&["probe_run", "write data/a"], "deny", "write = [\\\"data/a\\\"]"),
        (&["probe_run", "write out/new"], "allow", "toolcell.toml:4"),
        (&["probe_run", "read out/old"], "allow", "toolcell.toml:4"),
        (&["probe_run", "write out/old"], "ask", "diff"),
        (&["probe_run", "write out/ok/old"], "allow", "write out/ok/**"),
        (&["probe_run", "delete out/ok/old"], "ask", "diff"),
        (&["probe_run", "GET https://a.example/v1/x"], "allow", "toolcell.toml:5"),
        (&["probe_run", "POST https://a.example/v1/x"], "ask", "before the request leaves"),
        (&["probe_run", "GET https://a.example/v2"], "deny", "GET https://a.example/v2"),
    ] {
        let reply = project.run(&[&["why"], question].concat());
        assert_eq!(reply.ok()["decision"], decision, "{question:?}: {}", reply.stdout);
        assert_has(reply.stdout, said);
    }
    assert_eq!(project.get("out/old").unwrap(), "old");
}
