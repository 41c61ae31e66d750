//! Digests, signatures and pins, when a tool is added and at every load.

use std::fs;

use serde_json::json;
use toolcell_core::Digest;

use super::mock::Mock;
use super::{Author, Registry, add, cached, checkout, command, edit, found, guest, on_each_registry, project, refused};
use crate::support::mcp::{Client, code};
use crate::support::{Project, assert_has, until};

on_each_registry! {
    a_signed_tool_is_published_added_and_called,
    a_tampered_blob_is_refused_and_nothing_is_kept,
    in_a_scope_a_wrong_key_and_no_signature_are_refused,
    a_moved_tag_changes_nothing,
}

fn a_signed_tool_is_published_added_and_called(registry: &impl Registry) {
    let (author, reference) = (Author::new(), registry.at("acme/probe:1"));
    let digest = author.sign(&guest("probe"), &reference);
    assert_eq!(author.sign(&guest("probe"), &reference), digest);
    // A second signature does not push out the first.
    Author::new().sign(&guest("probe"), &reference);
    let project = project(&format!("[publishers.acme]\nscope = '{}'\nkey = 'acme.pub'\n", registry.at("acme/")));
    project.put("acme.pub", format!("\u{feff}{}", author.public.replace('\n', "\r\n")));
    let reply = project.run(&["add", &format!("oci://{reference}"), "--yes"]);
    assert_eq!((&reply.ok()["publisher"], reply.field("digest")), (&json!("acme"), &*digest));
    ["acme, whose signature is verified", "downloading acme/probe"].iter().for_each(|it| assert_has(&reply.stderr, it));
    ["version = 1", &digest, "key sha256:", "input_schema"]
        .iter()
        .for_each(|it| assert_has(project.get("toolcell.lock").unwrap(), it));
    assert_eq!(project.call("probe_echo", json!({"text": "hi"}), &[]).text(), "hi");
    assert_has(project.run(&["doctor"]).ok(), "publishers.acme");
}

fn a_tampered_blob_is_refused_and_nothing_is_kept(registry: &impl Registry) {
    let (author, reference, wasm) = (Author::new(), registry.at("acme/tool:1"), command("description = 'good'", ""));
    author.sign(&wasm, &reference);
    let project = project(&author.table("acme", registry.host()));
    for other in ["evil", "much longer", ""] {
        registry.tamper(Digest::of(&wasm), &command(&format!("description = '{other}'"), ""));
        assert_has(refused(&project, &["add", &reference, "--yes"], "tampered"), "does not match its digest");
        assert!(!project.home.join("cache/artifacts").exists());
    }
}

fn in_a_scope_a_wrong_key_and_no_signature_are_refused(registry: &impl Registry) {
    let (author, stranger, wasm) = (Author::new(), Author::new(), command("", ""));
    let project = project(&author.table("acme", &registry.at("acme")));
    stranger.sign(&wasm, &registry.at("acme/wrong:1"));
    stranger.publish(&wasm, &registry.at("acme/bare:1"), &[]);
    stranger.sign(&wasm, &registry.at("acme-x/outside:1"));
    assert_has(refused(&project, &["add", &registry.at("acme/wrong:1"), "--yes"], "denied"), "by another key");
    let respelt = format!("OCI://{}", registry.at("acme/bare:1").replace("127.0.0.1:", "127.1:0"));
    assert_has(refused(&project, &["add", &respelt, "--yes"], "denied"), "publisher `acme`, but it is unsigned");
    let outside = project.run(&["add", &registry.at("acme-x/outside:1"), "--yes"]);
    assert_eq!(outside.ok()["verified"], false);
    assert_has(&outside.stderr, "publisher  unverified");
}

fn a_moved_tag_changes_nothing(registry: &impl Registry) {
    let (author, reference) = (Author::new(), registry.at("acme/probe:1"));
    author.sign(&guest("probe"), &reference);
    let first = project(&author.table("acme", registry.host()));
    add(&first, &reference);
    Author::new().sign(&command("", ""), &reference);
    let second = checkout(&first);
    assert_has(second.run(&["tools"]).fails("config"), "toolcell install");
    second.run(&["install"]).ok();
    for project in [&first, &second] {
        assert_has(refused(project, &["update", "--yes"], "denied"), "by another key");
        refused(project, &["add", &reference, "--yes"], "config");
        assert_eq!(project.call("probe_echo", json!({"text": "hi"}), &[]).text(), "hi");
    }
    assert_eq!(first.get("toolcell.lock"), second.get("toolcell.lock"));
}

/// A project with the signed tool `tool`, whose wasm is `command("", "")`.
fn installed(registry: &Mock) -> (Project, Author) {
    let author = Author::new();
    author.sign(&command("", ""), &registry.at("acme/tool:1"));
    let project = project(&author.table("acme", registry.host()));
    add(&project, &registry.at("acme/tool:1"));
    (project, author)
}

#[test]
fn a_signature_does_not_carry_over_to_another_digest() {
    let registry = Mock::start();
    let (project, author) = installed(&registry);
    let signed = author.sign(&command("", ""), &registry.at("acme/tool:1"));
    let other = registry.artifact("acme/other:1", &command("", "read = ['.']"));
    registry.copy_referrers(&signed, other["digest"].as_str().unwrap());
    assert_has(refused(&project, &["add", &registry.at("acme/other:1"), "--yes"], "denied"), "over another digest");
}

#[test]
fn the_cache_and_the_lock_are_checked_at_every_load_with_no_network() {
    let registry = Mock::start();
    let (project, author) = installed(&registry);
    let (wasm, other) = (Digest::of(command("", "")), command("", "read = ['.']"));
    let fails = |code: &str, part: &str| assert_has(project.call("tool_run", json!({}), &[]).fails(code), part);
    let requests = registry.seen().len();
    for bytes in [&other[..], b"rubbish"] {
        fs::write(cached(&project, wasm), bytes).unwrap();
        fails("tampered", "does not match its digest");
    }
    fs::write(cached(&project, wasm), command("", "")).unwrap();
    fs::write(cached(&project, Digest::of(&other)), &other).unwrap();
    let stranger = Author::new();
    for (file, old, new, code, part) in [
        ("toolcell.lock", &*wasm.to_string(), &*Digest::of(&other).to_string(), "tampered", "in its digests"),
        ("toolcell.lock", "effect = \"write\"", "effect = \"read\"", "tampered", "in its declaration"),
        ("toolcell.toml", &author.public, &stranger.public, "denied", "by another key"),
        ("toolcell.toml", "scope = '127.0.0.1", "scope = '127.0.0.2", "denied", "not its publisher now"),
        ("toolcell.toml", "tool:1", "tool:2", "config", "toolcell update tool"),
    ] {
        edit(&project, file, old, new);
        fails(code, part);
        edit(&project, file, new, old);
        project.call("tool_run", json!({}), &[]).ok();
    }
    fs::remove_dir_all(project.home.join("cache/artifacts/v1/signatures")).unwrap();
    fails("denied", "unsigned");
    assert_eq!(registry.seen().len(), requests);
    fs::write(cached(&project, wasm), "rubbish").unwrap();
    project.run(&["install"]).ok();
    project.call("tool_run", json!({}), &[]).ok();
}

#[test]
fn a_publisher_named_later_applies_to_what_is_cached() {
    let (registry, project) = (Mock::start(), project(""));
    registry.artifact("acme/tool:1", &command("", ""));
    add(&project, &registry.at("acme/tool:1"));
    edit(&project, "toolcell.toml", "[tools", &(Author::new().table("acme", registry.host()) + "[tools"));
    assert_has(project.run(&["tools"]).fails("denied"), "unsigned");
    refused(&project, &["install"], "denied");
}

#[test]
fn a_vendored_project_runs_on_a_machine_with_nothing_and_is_checked_there() {
    let (project, _) = installed(&Mock::start());
    project.put("toolcell-vendor/stale", "");
    project.run(&["vendor"]).ok();
    let (copy, wasm) = (checkout(&project), format!("toolcell-vendor/v1/sha256/{}", Digest::of(command("", ""))));
    assert_eq!(copy.get("toolcell-vendor/stale"), None);
    copy.call("tool_run", json!({}), &[]).ok();
    copy.put(&format!("{wasm}.toml"), "[[tools]]\nname = 'run'\n[capabilities]\nread = ['.']");
    copy.run(&["tools"]).fails("tampered");
    fs::remove_file(copy.root.join(format!("{wasm}.toml"))).unwrap();
    copy.run(&["install"]).ok();
    copy.put(&wasm, command("", "read = ['.']"));
    assert_has(copy.run(&["tools"]).fails("tampered"), "toolcell vendor");
    copy.run(&["vendor"]).ok();
    copy.call("tool_run", json!({}), &[]).ok();
}

#[test]
fn trust_covers_the_lock_and_the_keys_and_add_gives_none() {
    let (registry, author) = (Mock::start(), Author::new());
    let (reference, project) = (registry.at("acme/tool:1"), project(""));
    author.sign(&command("", ""), &reference);
    project.put("toolcell.toml", format!("[publishers.acme]\nscope = '{}'\nkey = 'acme.pub'\n", registry.host()));
    project.put("acme.pub", &author.public);
    let requests = registry.seen().len();
    assert_has(found(&project, &["add", &reference, "--yes"]).fails("config"), "toolcell trust");
    assert_eq!(registry.seen().len(), requests);
    add(&project, &reference);
    found(&project, &["tools"]).fails("config");
    found(&project, &["trust"]).ok();

    let (colleague, digest) = (checkout(&project), author.sign(&command("description = 'new'", ""), &reference));
    found(&project, &["add", &reference, "--name", "second", "--yes"]).ok();
    found(&project, &["remove", "second"]).ok();
    found(&project, &["tools"]).ok();
    colleague.run(&["update", "--yes"]).ok();
    project.put("toolcell.lock", colleague.get("toolcell.lock").unwrap());
    assert_has(found(&project, &["tools"]).fails("config"), &format!("locked to {digest}"));
    found(&project, &["trust"]).ok();
    project.put("acme.pub", Author::new().public);
    assert_has(found(&project, &["install"]).fails("config"), "are signed by `acme`");
}

#[test]
fn no_tool_can_change_a_key_or_the_vendor_folder() {
    let registry = Mock::start();
    let (project, author) = installed(&registry);
    project.put("acme.pub", &author.public);
    edit(
        &project,
        "toolcell.toml",
        &format!("'''\n{}'''", author.public),
        "'acme.pub'\n[tools.probe]\nsource = 'probe.wasm'\nwrite = ['.']",
    );
    project.run(&["vendor"]).ok();
    let steps: &[&[&str]] =
        &[&["write", "acme.pub", "x"], &["write", "toolcell-vendor/x", "x"], &["write", "data/x", "x"]];
    assert_eq!(project.steps(steps, &["--yes"]).verdicts(), ["err", "err", "ok"]);
}

#[test]
fn a_running_server_follows_the_lock() {
    let registry = Mock::start();
    let (first, author) = installed(&registry);
    let project = checkout(&first);
    let mut client = Client::new(&project);
    assert_ne!(code(&client.call("tool_run", json!({}))), "ok");
    project.run(&["install"]).ok();
    until(|| code(&client.call("tool_run", json!({}))) == "ok");
    author.sign(&command("description = 'second version'", ""), &registry.at("acme/tool:1"));
    project.run(&["update", "--yes"]).ok();
    until(|| client.request("tools/list", json!({})).to_string().contains("second version"));
}

#[test]
fn a_ceilings_publishers_and_sources_hold_whatever_the_project_names() {
    let registry = Mock::start();
    let ((project, _), admin) = (installed(&registry), Author::new());
    let under = |args: &[&str], part: &str| {
        assert_has(refused(&project, &[&["--ceiling", "ceiling.toml", "--yes"], args].concat(), "denied"), part);
    };
    let everything = |part: &str| {
        let add = ["add", &registry.at("acme/tool:1"), "--name", "x"];
        [&["call", "tool_run"][..], &["install"], &["update"], &["vendor"], &add]
            .iter()
            .for_each(|args| under(args, part));
    };
    project.put("ceiling.toml", admin.table("acme", registry.host()));
    everything("of the ceiling");
    admin.sign(&command("", ""), &registry.at("acme/tool:1"));
    project.run(&["--ceiling", "ceiling.toml", "install"]).ok();
    let requests = registry.seen().len();
    project.put("ceiling.toml", format!("signed = true\n{}", admin.table("acme", "other.example")));
    everything("ceiling");
    project.put("ceiling.toml", "sources = ['oci://other.example']");
    everything("`sources`");
    assert_eq!(registry.seen().len(), requests);
}

#[test]
fn keygen_makes_a_key_that_signs_and_replaces_none() {
    let (registry, mut author) = (Mock::start(), project("").with_env("COSIGN_PASSWORD", "pass word"));
    author.run(&["keygen", "acme"]).ok();
    assert_has(author.run(&["keygen", "acme"]).fails("config"), "no key is ever replaced");
    let publish = ["publish", "probe.wasm", &registry.at("probe"), "--sign-key", "acme.key"];
    author.run(&publish).ok();
    author.put("toolcell.toml", format!("[publishers.acme]\nscope = '{}'\nkey = 'acme.pub'\n", registry.host()));
    assert_eq!(add(&author, &registry.at("probe"))["verified"], true);
    author.env.clear();
    assert_has(author.run(&publish).fails("config"), "COSIGN_PASSWORD");
    let mut terminal = crate::support::terminal::Terminal::start(author.command(&[&["--json"], &publish[..]].concat()));
    terminal.wait_for("Password");
    terminal.type_line("pass word");
    assert_eq!(terminal.finish().ok()["signed"], true);
    edit(&author, "toolcell.toml", "acme.pub", "acme.key");
    assert_has(author.run(&["tools"]).fails("config"), "never the private key");
}
