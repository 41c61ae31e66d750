//! What a cell starts with, and how each cap ends it.

use std::process::Command;

use serde_json::json;

use crate::support::mcp::{Client, code, text};
use crate::support::server::Server;
use crate::support::{Project, Reply, assert_has};

#[test]
fn nothing_is_granted_by_default() {
    let (server, project) = (Server::counting(), Project::probe("").with_env("HOST_ONLY", "canary"));
    project.put("data/a", "canary");
    let (url, port) = (server.at("/"), server.port.to_string());
    let steps: &[&[&str]] = &[
        &["read", "data/a"],
        &["write", "b", ""],
        &["http", "GET", &url, ""],
        &["tcp", &port],
        &["lookup", "localhost"],
        &["env"],
    ];
    let reply = project.steps(steps, &["--yes"]);
    assert_eq!(reply.verdicts(), ["err", "err", "err", "err", "err", "ok"]);
    assert!(!reply.stdout.contains("canary") && server.seen().is_empty());
    let denied = reply.json["denied"].as_array().unwrap();
    assert_eq!(
        denied.iter().map(|denial| &denial["access"]).collect::<Vec<_>>(),
        ["read", "write", "http", "socket", "socket"]
    );
    assert_eq!(denied[2]["allow"], format!("http = [\"GET {url}\"]"));
}

#[test]
fn no_state_survives_a_call() {
    let project = Project::probe("");
    let mut client = Client::new(&project);
    for step in ["count", "trap", "count", "count"] {
        let result = client.steps(&[&[step]]);
        assert_eq!(
            if step == "trap" { code(&result) } else { text(&result) },
            if step == "trap" { "trap" } else { "ok 1" }
        );
    }
    let [first, second] = [(); 2].map(|()| text(&client.steps(&[&["random", "16"]])).to_owned());
    assert_ne!(first, second);
}

#[test]
fn the_deadline_ends_a_spin_a_sleep_and_a_silent_server() {
    let server = Server::start(|_| crate::support::server::Response::Hang);
    let project = Project::probe(&format!("timeout = '200ms'\n{}", server.grant()));
    for step in [&["spin"][..], &["sleep", "3600000"], &["http", "GET", &server.at("/"), ""]] {
        assert_has(project.steps(&[step], &[]).fails("timeout"), "200ms");
    }
}

#[test]
fn every_flood_ends_at_a_cap_and_the_host_goes_on() {
    let server = Server::counting();
    let project = Project::probe(&format!("output = '1MiB'\nrequests = 2\n{}", server.grant()));
    let (mut client, url) = (Client::new(&project), server.at("/"));
    let get: &[&str] = &["http", "GET", &url, ""];
    for (steps, said) in [
        (&[&["alloc", "1024"][..]][..], "256 MiB of memory"),
        (&[&["flood-handles"]], "handles"),
        (&[&["flood-stdout", "2"]], "larger than 1 MiB"),
        (&[&["big", "2"]], "larger than 1 MiB"),
        (&[&["flood-denials"]], "refused access more than"),
        (&[&["recurse"]], "stack"),
        (&[&["random", "100000000"]], "too much"),
        (&[get, get, get], "more than 2 requests"),
    ] {
        let result = client.steps(steps);
        assert_eq!(code(&result), "limit", "{steps:?}: {result}");
        assert_has(text(&result), said);
    }
    assert_eq!(server.seen().len(), 2);
    assert_eq!(text(&client.steps(&[&["alloc", "64"]])), "ok ");
}

#[test]
fn a_flood_of_logs_is_cut_short() {
    let reply = Project::kit("").call("kit_flood_log", json!({"count": 3000}), &[]);
    assert_eq!((reply.text(), reply.stderr.lines().count()), ("done", 1001));
}

#[test]
fn a_crash_shows_the_guests_last_words() {
    let project = Project::probe("");
    assert_has(project.steps(&[&["panic", "out of cheese"]], &[]).fails("trap"), "out of cheese");
    assert_has(project.steps(&[&["exit", "1"]], &[]).fails("trap"), "exited");
}

#[test]
fn spinning_cells_stall_nobody() {
    let project = Project::probe("timeout = '1h'");
    let mut client = Client::new(&project);
    for _ in 0..16 {
        client.begin_steps(&[&["spin"]]);
    }
    let id = client.begin_steps(&[&["count"]]);
    assert_eq!(client.receive()["id"], id);
}

#[test]
fn sixty_four_cells_run_at_once_and_more_calls_queue() {
    // No request is answered until 64 are open together.
    let barrier = std::sync::Barrier::new(64);
    let server = Server::start(move |request| {
        if request.number <= 64 {
            barrier.wait();
        }
        crate::support::server::Response::ok("through")
    });
    let project = Project::probe(&server.grant());
    let mut client = Client::new(&project);
    for _ in 0..300 {
        client.begin_steps(&[&["http", "GET", &server.at("/"), ""]]);
    }
    (0..300).for_each(|_| assert_eq!(text(&client.receive()["result"]), "ok 200 through"));
}

#[test]
fn cells_work_where_address_space_is_capped() {
    let project = Project::probe("");
    let script = r#"ulimit -v 4000000 && exec "$0" --json --config toolcell.toml call probe_run "$1""#;
    let run = |steps: &str| {
        let mut shell = project.around(Command::new("/bin/sh"));
        Reply::from(shell.env("TOOLCELL_LOG", "debug").args(["-c", script, env!("CARGO_BIN_EXE_toolcell"), steps]))
    };
    let reply = run(r#"{"steps": [["alloc", "64"], ["count"]]}"#);
    assert_eq!(reply.lines(), ["ok", "ok 1"]);
    assert_has(reply.stderr, "allocated on demand");
    run(r#"{"steps": [["alloc", "1024"]]}"#).fails("limit");
}

#[test]
fn a_damaged_compile_cache_is_made_again() {
    let project = Project::probe("").with_own_cache();
    let damages: [fn(&mut Vec<u8>); 3] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| {
            let middle = bytes.len() / 2;
            bytes.iter_mut().skip(middle).take(64).for_each(|byte| *byte ^= 1);
        },
    ];
    assert_eq!(project.steps(&[&["count"]], &[]).text(), "ok 1");
    for damage in damages {
        let entries: Vec<_> = std::fs::read_dir(project.home.join("cache/compiled")).unwrap().flatten().collect();
        assert!(entries.iter().any(|entry| entry.path().extension().unwrap() == "cwasm"));
        for entry in entries {
            let mut bytes = std::fs::read(entry.path()).unwrap();
            damage(&mut bytes);
            std::fs::write(entry.path(), bytes).unwrap();
        }
        assert_eq!(project.steps(&[&["count"]], &[]).text(), "ok 1");
    }
}

#[test]
fn a_replaced_component_is_not_served_from_the_cache() {
    let project = Project::probe("");
    project.steps(&[&["count"]], &[]).ok();
    std::fs::copy(project.root.join("kit.wasm"), project.root.join("probe.wasm")).unwrap();
    assert_eq!(project.call("probe_wipe", json!({}), &["--yes"]).text(), "wiped");
}

/// An SDK component whose `describe` runs `body`, which leaves the address of a string on the stack.
fn describing(body: &str, manifest: &str) -> Vec<u8> {
    let escaped = manifest.replace('"', "\\\"");
    let text = format!(
        r#"(component
          (core module $m
            (memory (export "memory") 1)
            (data (i32.const 64) "{escaped}")
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 32768)
            (func (export "call") (param i32 i32 i32 i32) (result i32) i32.const 16)
            (func (export "describe") (result i32)
              (i32.store (i32.const 0) (i32.const 64)) (i32.store (i32.const 4) (i32.const {length})) {body}))
          (core instance $i (instantiate $m))
          (alias core export $i "memory" (core memory $memory))
          (type $binary' (record (field "mime-type" string) (field "data" (list u8))))
          (type $contents' (variant (case "text" string) (case "bytes" (list u8))))
          (type $failure' (record (field "message" string) (field "kind" (option string)) (field "retryable" bool)))
          (export $binary "binary" (type $binary')) (export $contents "contents" (type $contents'))
          (export $failure "failure" (type $failure'))
          (type $embedded' (record (field "uri" string) (field "mime-type" (option string)) (field "contents" $contents)))
          (export $embedded "embedded" (type $embedded'))
          (type $part' (variant (case "text" string) (case "json" string) (case "binary" $binary) (case "embedded" $embedded)))
          (export $part "part" (type $part'))
          (func $describe (result string) (canon lift (core func $i "describe") (memory $memory)))
          (func $call (param "name" string) (param "arguments" string) (result (result (list $part) (error $failure)))
            (canon lift (core func $i "call") (memory $memory) (realloc (core func $i "realloc"))))
          (instance $tools (export "describe" (func $describe)) (export "call" (func $call)))
          (export "toolcell:tool/tools@1.0.0" (instance $tools)))"#,
        length = manifest.len()
    );
    wat::parse_str(text).unwrap()
}

#[test]
fn a_component_that_describes_itself_badly_fails_the_load() {
    let project = Project::probe("");
    let tool = |rest: &str| format!(r#"{{"tools": [{{"name": "a", "input_schema": {{"type": "object"{rest}}}}}]}}"#);
    for (body, manifest, said) in [
        ("unreachable", tool(""), "failed to describe itself"),
        ("(drop (memory.grow (i32.const 60000))) i32.const 0", tool(""), "memory"),
        ("i32.const 0", "{".into(), "manifest is not valid"),
        ("i32.const 0", tool(r#", "$ref": "file:///etc/hostname""#), "`$ref`"),
    ] {
        project.put("probe.wasm", describing(body, &manifest));
        assert_has(project.run(&["tools"]).fails("config"), said);
    }
    // This is version 1.0.0 of the contract, written out by hand: every release has to run it.
    project.put("probe.wasm", describing("i32.const 0", &tool("")));
    assert_eq!(project.call("probe_a", json!({}), &[]).ok()["content"], json!([]));
}

#[test]
fn a_result_that_breaks_its_own_schema_is_an_error() {
    let project = Project::probe("");
    let manifest =
        r#"{"tools": [{"name": "a", "input_schema": {"type": "object"}, "output_schema": {"type": "object"}}]}"#;
    project.put("probe.wasm", describing("i32.const 0", manifest));
    assert_has(project.call("probe_a", json!({}), &[]).fails("tool_error"), "output schema");
}
