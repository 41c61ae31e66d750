//! `why`, `doctor`, `policy test` and `mcp --print-config`.

use serde_json::json;

use super::{UNDER, project, under};
use crate::support::{Project, Reply, assert_has, section};

const GRANTS: &str = "write = ['.']\nhttp = ['* https://a.example/**']\ntimeout = '1h'\n\
    secrets = [{ from = 'env:KEY', to = 'https://a.example/keyed/**', header = 'Key' }]";
const CEILING: &str = "read = ['data']\nhttp = ['GET https://a.example/**']\ntimeout = '5s'\nsources = ['probe.wasm']\n\
    models = ['anthropic/*']\n[policy]\nconfirm = ['probe_echo']\n[policy.groups.guests]\ndeny = ['*']";

fn bounded() -> Project {
    project(&format!("{GRANTS}\n{}", section("kit", "")), CEILING)
}

#[test]
fn why_names_the_ceiling_and_its_line_when_it_decides() {
    let project = bounded();
    let file = project.root.join("ceiling.toml").display().to_string();
    for (question, decision, line) in [
        (&["probe_run", "read", "probe.wasm"][..], "deny", 1),
        (&["probe_run", "POST", "https://a.example/"], "deny", 2),
        (&["probe_run", "GET", "https://b.example/"], "deny", 2),
        (&["kit_random"], "deny", 4),
        (&["probe_echo"], "ask", 7),
        (&["probe_run", "--group", "guests"], "deny", 9),
    ] {
        let reply = under(&project, &[&["why"], question].concat());
        let findings = reply.ok()["findings"].as_array().unwrap();
        let deciding = findings.iter().find(|it| it["decision"] == decision).unwrap_or_else(|| panic!("{reply:?}"));
        assert_eq!((&reply.json["decision"], &deciding["file"]), (&json!(decision), &json!(format!("{file}:{line}"))));
        assert!(deciding["allow"].is_null(), "{deciding}");
    }
    assert_eq!(under(&project, &["why", "probe_run", "read", "data/a"]).ok()["decision"], "allow");
}

#[test]
fn doctor_says_what_the_ceiling_takes() {
    let project = bounded().with_env("KEY", "1");
    std::os::unix::fs::symlink("data", project.root.join("link")).unwrap();
    project.put("second.toml", "secrets = []\nwrite = ['link']\n[agent.budget]\ntool_calls = 3");
    let checks = under(&project, &["doctor", "--ceiling", "second.toml"]).json["checks"].to_string();
    for said in [
        "ceiling.toml, ",
        "`.` in `write` is not allowed by",
        "`* https://a.example/**` is not allowed by",
        "limited by `timeout` of the ceiling",
        "`probe_echo` always needs a person",
        "kit.wasm` is not allowed by `sources`",
        "the secret `env:KEY` is not allowed",
        "`tool_calls` is set by the ceiling",
        "goes through a link",
    ] {
        assert_has(&checks, said);
    }
}

#[test]
fn policy_test_checks_each_expected_decision() {
    let project = bounded();
    let cases = "\u{feff}[[case]]\r\ntool = 'probe_run'\r\neffect = 'read data/a'\r\nexpect = 'allow'\r\n\r\n\
        [[case]]\ntool = 'probe_run'\neffect = 'read a'\nexpect = 'deny'\nrule = 'ceiling'\n\
        [[case]]\ntool = 'probe_echo'\nexpect = 'ask'\n\
        [[case]]\ntool = 'probe_run'\ngroups = ['guests']\nexpect = 'deny'\n\
        [[case]]\nmodel = 'openai/gpt-x'\nexpect = 'deny'\n\
        [[case]]\nsource = 'builtin:fetch'\nexpect = 'deny'\n";
    project.put("cases.toml", cases);
    assert_eq!(under(&project, &["policy", "test", "cases.toml"]).ok()["passed"], 6);
    let without = project.run(&["policy", "test", "cases.toml"]);
    assert_has(without.fails("test"), "5 of 6");
    assert_eq!(
        (&without.json["cases"][1]["line"], &without.json["cases"][1]["decision"]),
        (&json!(6), &json!("allow"))
    );
    assert_has(
        Reply::from(&mut project.command(&["policy", "test", "cases.toml"])).stdout,
        "FAILED  probe_echo (cases.toml:11)",
    );
    assert_eq!(project.records().len(), 0);

    project.put(
        "cases.toml",
        "[[case]]\ntool = 'probe_run'\neffect = 'read data/.env'\nexpect = 'deny'\nrule = 'no such words'",
    );
    under(&project, &["policy", "test", "cases.toml"]).fails("test");
    for (case, said) in [
        ("tool = 'probe_rnu'\nexpect = 'deny'", "did you mean `probe_run`"),
        ("tool = 'probe_run'\nexpect = 'maybe'", "cases.toml:3"),
        ("tool = 'probe_run'\neffect = 'GET https://a.example/keyed/a'\nexpect = 'deny'", "nothing is sent"),
        ("expect = 'deny'", "one `tool`"),
    ] {
        project.put("cases.toml", format!("[[case]]\n{case}"));
        assert_has(under(&project, &["policy", "test", "cases.toml"]).fails("config"), said);
    }
    project.put("cases.toml", "");
    assert_has(under(&project, &["policy", "test", "cases.toml"]).fails("config"), "no cases");
}

#[test]
fn a_clients_entry_keeps_the_ceiling() {
    let project = bounded();
    let entry = under(&project, &["mcp", "--print-config"]);
    let args = entry.ok()["mcpServers"]["toolcell"]["args"].as_array().unwrap();
    assert_eq!(args[2..], [json!(UNDER[0]), json!(project.root.join(UNDER[1])), json!("mcp")]);
}
