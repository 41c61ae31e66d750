//! Faults in installing that users of other tool hosts have reported.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::json;

use super::mock::{Mock, reply};
use super::{Author, Registry, add, checkout, command, guest, project, refused};
use crate::support::server::Server;
use crate::support::{Project, assert_has};

#[test]
fn an_empty_host_list_from_a_registry_reaches_nothing() {
    let (registry, server, project) = (Mock::start(), Server::counting(), project(""));
    registry.artifact("probe:1", &guest("probe"));
    registry.artifact("closed:1", &command("", "http = []"));
    for name in ["probe:1", "closed:1"] {
        assert_eq!(add(&project, &registry.at(name))["granted"], json!([]));
    }
    let get: &[&[&str]] = &[&["http", "GET", &server.at("/"), ""]];
    assert_eq!(project.steps(get, &["--yes"]).verdicts(), ["err"]);
    assert!(server.seen().is_empty());
    super::edit(&project, "toolcell.toml", "[tools.probe]\n", &format!("[tools.probe]\n{}", server.grant()));
    assert_eq!(project.steps(get, &[]).verdicts(), ["ok"]);
}

#[test]
#[cfg(target_os = "linux")]
fn the_temporary_folder_the_state_and_the_project_may_be_on_different_mounts() {
    let (registry, other) = (Mock::start(), tempfile::tempdir_in("/dev/shm").unwrap());
    registry.artifact("tool:1", &command("", ""));
    let (temporary, mut state) = (project("").with_env("TMPDIR", other.path().to_str().unwrap()), project(""));
    state.home = other.path().join("state");
    for project in [temporary, state] {
        assert_ne!(project.root.metadata().unwrap().dev(), other.path().metadata().unwrap().dev());
        add(&project, &registry.at("tool:1"));
        project.run(&["vendor"]).ok();
        project.call("tool_run", json!({}), &[]).ok();
    }
}

/// `tester:testpw`
pub const LOGIN: &str = "dGVzdGVyOnRlc3Rwdw==";

pub fn log_in(project: &mut Project, docker_config: serde_json::Value) {
    project.put("docker/config.json", docker_config.to_string());
    project.env.push(("DOCKER_CONFIG".into(), project.root.join("docker").to_str().unwrap().into()));
}

#[test]
fn a_registry_that_demands_a_token_gets_one_by_any_kind_of_stored_login() {
    let (registry, issuer, mut author) = (Mock::start(), Mock::start(), Author::new());
    let challenge =
        format!("Bearer realm=\"http://{}\",service=\"reg\",scope=\"repository:other:*\"", issuer.at("token"));
    registry.intercept(move |request| {
        let token = request.authorization.as_deref().unwrap_or_default();
        let is_enough = token == "Bearer push" || (token == "Bearer pull" && request.method == "GET");
        (!is_enough).then(|| reply(401, &[("www-authenticate", &challenge)], ""))
    });
    issuer.intercept(|request| {
        let asked = format!("{}{}", request.uri.query().unwrap_or_default(), String::from_utf8_lossy(&request.body));
        assert_has(&asked, "service=reg&scope=repository%3Atool%3Apull");
        let token = if asked.contains("push") { "push" } else { "pull" };
        Some(match request.authorization == Some(format!("Basic {LOGIN}")) {
            true => reply(200, &[], json!({ "token": token }).to_string()),
            false if asked.contains("refresh_token=id") => {
                reply(200, &[], json!({ "access_token": token }).to_string())
            }
            false => reply(401, &[], ""),
        })
    });
    let (host, reference) = (registry.host(), registry.at("tool:1"));
    log_in(&mut author.project, json!({"auths": {host: {"auth": LOGIN}}}));
    author.sign(&command("", ""), &reference);
    assert_has(refused(&project(""), &["add", &reference, "--yes"], "denied"), &format!("docker login {host}"));
    for config in [
        json!({"auths": {format!("https://{host}/v1/"): {"auth": LOGIN}}}),
        json!({"auths": {host: {"identitytoken": "id"}}}),
        json!({"credHelpers": {host: "test"}}),
        json!({"auths": {host: {}}, "credsStore": "test"}),
    ] {
        let mut project = project(&author.table("acme", host));
        let answer = r#"echo '{"Username": "tester", "Secret": "testpw"}'"#;
        project.put("docker-credential-test", format!("#!/bin/sh\nread -r host\n[ \"$host\" = {host} ] && {answer}\n"));
        std::fs::set_permissions(project.root.join("docker-credential-test"), PermissionsExt::from_mode(0o755))
            .unwrap();
        project.env.push(("PATH".into(), project.root.to_str().unwrap().into()));
        log_in(&mut project, config);
        assert_eq!(add(&project, &reference)["verified"], true);
    }
}

#[test]
fn the_wasm_need_not_be_the_first_layer_and_a_bundled_policy_grants_nothing() {
    let (registry, project) = (Mock::start(), project(""));
    let policy = "permissions: {network: {allow: [{host: '*'}]}}";
    let policy = registry.blob("application/vnd.wasm.policy.v1+yaml", policy.as_bytes());
    registry.tag(
        "probe:1",
        json!({"layers": [policy, registry.blob("application/vnd.wasm.component.v1", &guest("probe"))]}),
    );
    let added = project.run(&["add", &registry.at("probe:1"), "--yes"]);
    assert_eq!(added.ok()["granted"], json!([]));
    assert_has(&added.stderr, "Wassette policy, which is not applied");
    assert_eq!(project.call("probe_echo", json!({"text": "hi"}), &[]).text(), "hi");
}

#[test]
fn a_reference_works_with_and_without_its_scheme() {
    let (registry, project) = (Mock::start(), project(""));
    let digest = registry.artifact("tool:1", &command("", ""))["digest"].clone();
    let by_digest = registry.at(&format!("tool@{}", digest.as_str().unwrap()));
    for (name, reference) in
        [("a", registry.at("tool:1")), ("b", format!("oci://{}", registry.at("tool:1"))), ("c", by_digest)]
    {
        assert_eq!(project.run(&["add", &reference, "--name", name, "--yes"]).ok()["digest"], digest);
    }
    assert_has(refused(&project, &["add", &registry.at("tool:2"), "--yes"], "not_found"), "has no `2` in `tool`");
}

#[test]
fn what_docker_builds_loads_or_says_exactly_why_not() {
    let (registry, project) = (Mock::start(), project(""));
    let on = |os: &str, architecture: &str, mut entry: serde_json::Value| {
        entry["platform"] = json!({"os": os, "architecture": architecture});
        entry
    };
    let layer = registry.blob("application/vnd.docker.image.rootfs.diff.tar.gzip", b"gzip");
    let (image, wasm) =
        (registry.tag("image:1", json!({ "layers": [layer] })), registry.artifact("unsigned:1", &command("", "")));
    let (amd, arm) = (on("linux", "amd64", image.clone()), on("linux", "arm64", image.clone()));
    registry.tag("mixed:1", json!({"manifests": [amd, on("wasip2", "wasm", wasm.clone())]}));
    registry.tag("attested:1", json!({"manifests": [on("unknown", "unknown", image), wasm]}));
    registry.tag("native:1", json!({"manifests": [amd, arm]}));
    for name in ["unsigned", "mixed", "attested"] {
        add(&project, &registry.at(&format!("{name}:1")));
        project.call(&format!("{name}_run"), json!({}), &[]).ok();
    }
    for (name, why) in
        [("image:1", "is a container image"), ("native:1", "no entry for wasm, only for: linux/amd64, linux/arm64")]
    {
        assert_has(refused(&project, &["add", &registry.at(name), "--yes"], "registry"), why);
    }
}

#[test]
fn a_tool_of_the_first_release_installs_and_one_for_another_contract_is_refused_at_once() {
    let (registry, project) = (Mock::start(), project(""));
    registry.artifact("time:1", include_bytes!("../stored/v1/time.wasm"));
    add(&project, &registry.at("time:1"));
    project.call("time_now", json!({}), &[]).ok();
    let other = r#"(component (instance $tools) (export "toolcell:tool/tools@2.0.0" (instance $tools)))"#;
    registry.artifact("other:1", &wat::parse_str(other).unwrap());
    assert_has(
        refused(&project, &["add", &registry.at("other:1"), "--yes"], "config"),
        "does not match this host's version",
    );
}

#[test]
fn the_pinned_digest_installs_after_its_tag_has_moved() {
    let (registry, first) = (Mock::start(), project(""));
    registry.artifact("tool:1", &command("description = 'reviewed'", ""));
    add(&first, &registry.at("tool:1"));
    registry.artifact("tool:1", &command("description = 'moved'", ""));
    let second = checkout(&first);
    second.run(&["install"]).ok();
    assert_has(second.run(&["tools"]).ok(), "reviewed");
    assert_has(refused(&second, &["update"], "unconfirmed"), "+moved");
}
