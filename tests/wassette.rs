//! Components and policies that were made for Wassette.

use serde_json::json;

use crate::support::server::Server;
use crate::support::{Project, Reply, assert_has, section};

fn import(permissions: &str) -> (Project, Reply) {
    let project = Project::new("").with_env("API_KEY", "hunter2");
    project.put("probe.policy.yaml", format!("version: \"1.0\"\npermissions:\n{permissions}\n"));
    let reply = project.run(&["import", "probe.policy.yaml"]);
    (project, reply)
}

#[test]
fn every_draft_of_wasi_config_reads_the_sections_env() {
    let project = Project::new(&section("c", "env = { REGION = 'eu' }")).with_env("API_KEY", "hunter2");
    for draft in ["store@0.2.0-rc.1", "store@0.2.0-draft", "store@0.2.0-draft-2024-09-27", "runtime@0.2.0-draft"] {
        let text = include_str!("guests/wat/config.wat").replace("INTERFACE", &format!("wasi:config/{draft}"));
        project.put("c.wasm", wat::parse_str(text).unwrap());
        assert_eq!(project.call("c_get", json!({"key": "REGION"}), &[]).ok()["structured"]["result"], "eu");
    }
    assert_eq!(project.call("c_get_all", json!({}), &[]).ok()["structured"]["result"], json!([["REGION", "eu"]]));
    let unset = project.call("c_get", json!({"key": "API_KEY"}), &[]);
    assert_eq!(unset.text(), "null");
    assert_has(&unset.json["denied"][0]["allow"], "API_KEY");
}

#[test]
fn an_imported_section_loads_and_grants_what_the_policy_did() {
    let (granted, other) = (Server::counting(), Server::counting());
    let (project, reply) = import(&format!(
        "  storage:
    allow:
      - {{ uri: 'fs://data/**', access: &both [read, write] }}
      - {{ uri: 'fs://notes', access: [read] }}
    deny:
      - {{ uri: 'fs://data/[private]/**', access: *both }}
  network:
    allow:
      - host: {}/
  environment:
    allow:
      - key: API_KEY
  resources:
    limits:
      memory: 32Mi",
        granted.url
    ));
    assert_eq!(reply.ok()["unset"], json!(["API_KEY"]));
    assert!(reply.stderr.contains("API_KEY") && !format!("{reply:?}").contains("hunter2"));
    project.put("toolcell.toml", reply.field("section"));
    ["notes/a", "data/[private]/a", "elsewhere"].iter().for_each(|path| project.put(path, "x"));
    let (granted, other) = (granted.at("/any/path"), other.at("/"));
    let allowed: &[&[&str]] = &[&["read", "notes/a"], &["write", "data/b", "x"], &["http", "POST", &granted, "x"]];
    assert_eq!(project.steps(allowed, &["--yes"]).verdicts(), ["ok"; 3]);
    let refused: &[&[&str]] = &[
        &["write", "notes/a", ""],
        &["read", "data/[private]/a"],
        &["read", "elsewhere"],
        &["http", "GET", &other, ""],
    ];
    assert_eq!(project.steps(refused, &["--yes"]).verdicts(), ["err"; 4]);
    assert_eq!(project.steps(&[&["env"]], &[]).text(), "ok []");
    project.steps(&[&["alloc", "40"]], &[]).fails("limit");
}

#[test]
fn rules_keep_their_reach() {
    for (permissions, said) in [
        ("", "[tools.probe]\nsource = \"probe.wasm\"\n"),
        (" network: {allow: [host: a.example]}", r#"["* https://a.example:*/**", "* http://a.example:*/**"]"#),
        (" network: {allow: [host: 'https://*.a.example/']}", r#"["* https://*.a.example:*/**"]"#),
        (
            " storage: {allow: [{uri: 'fs:///srv/', access: [write]}, {uri: 'fs:///srv', access: [read]}]}",
            "write = [\"/srv\"]",
        ),
        (" resources: {memory: 64}", "memory = \"64MiB\""),
        (" resources: {limits: {memory: '1000'}}", "memory = \"1000B\""),
    ] {
        assert_has(import(permissions).1.field("section"), said);
    }
}

#[test]
fn what_cannot_be_said_exactly_is_refused_by_name_and_line() {
    let (_, reply) = import(
        "  storage:
    allow:
      - {uri: 'fs://logs/*.log', access: [read]}
      - {uri: 'fs://drop', access: [write]}
      - {uri: 's3://bucket', access: [read]}
      - {uri: 'fs://data', access: [read]}
    deny:
      - {uri: 'fs://data/x', access: [write]}
  network:
    allow:
      - cidr: 10.0.0.0/8
      - host: '*.a.example'
      - host: https://b.example/v1
      - defaults: true
      - hots: c.example
    deny:
      - host: d.example
  resources: {limits: {cpu: 500m, memory: 8Gi}}
  runtime: {docker: {security: {privileged: true}}}
  ipc: {allow: [uri: 'pipe://x']}",
    );
    let said = reply.fails("config");
    assert_has(&said, "probe.policy.yaml:13: `permissions.network.allow.cidr: 10.0.0.0/8`");
    let names = "logs/*.log fs://drop s3://bucket fs://data/x *.a.example b.example/v1 defaults hots d.example 500m 8Gi runtime ipc";
    names.split(' ').for_each(|name| assert_has(&said, name));
}

#[test]
fn hostile_or_broken_yaml_is_refused() {
    let laughs: String = (1..60).map(|n| format!("  a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    for (permissions, said) in [
        (format!("  a0: &a0 [x]\n{laughs}"), "aliases"),
        ("- ".repeat(100_000), "nested"),
        ("  a: &a [*a]".into(), "alias"),
        (" network: {allow: [], allow: [host: '*']}".into(), "twice"),
        ("---\npermissions: {}".into(), "second document"),
        (" environment: {allow: [key: \"A\\nread = ['/']\"]}".into(), "one short line"),
        ("#".repeat(300_000), "256 KiB"),
    ] {
        assert_has(import(&permissions).1.fails("config"), said);
    }
}
