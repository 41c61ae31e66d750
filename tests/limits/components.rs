//! What a component may be and declare, and what the bundled tools take.

use serde_json::{Map, Value, json};

use super::{Table, sparse, x};
use crate::floods::Unruly;
use crate::support::Project;

fn tool(n: usize, schema: &Value) -> Value {
    let mut schema = schema.clone();
    schema["type"] = "object".into();
    json!({"name": format!("t{n}"), "input_schema": schema})
}

#[test]
fn a_manifest_and_its_schemas() {
    let (project, mut table) = (Project::probe(""), Table::default());
    let tools =
        |count: usize, schema: Value| json!({"tools": (0..count).map(|n| tool(n, &schema)).collect::<Vec<_>>()});
    let fields = |count: usize, each: Value| json!({"properties": (0..count).map(|n| (n.to_string(), each.clone())).collect::<Map<_, _>>()});
    let with = |pointer: &str, key: &str, value: Value| {
        let mut manifest = tools(1, json!({}));
        manifest.pointer_mut(pointer).unwrap()[key] = value;
        manifest
    };
    let variables = |count: usize| json!({"env": (0..count).map(|n| format!("V{n}")).collect::<Vec<_>>()});
    for (manifest, code, said) in [
        (tools(1000, json!({})), "ok", "t999"),
        (tools(1001, json!({})), "config", "1000 tools"),
        (with("", "capabilities", variables(1000)), "ok", ""),
        (with("", "capabilities", variables(1001)), "config", "1000 capabilities"),
        (with("/tools/0", "description", x(16 << 10).into()), "ok", ""),
        (with("/tools/0", "description", x((16 << 10) + 1).into()), "config", "16 KiB"),
        (with("/tools/0", "name", x(257).into()), "config", "256"),
        (tools(1, fields(50_001, json!({}))), "config", "50000 parts"),
        (tools(1, (0..65).fold(json!({}), |inner, _| json!({"not": inner}))), "config", "64 levels"),
        (tools(1, fields(257, json!({"pattern": "a"}))), "config", "256 patterns"),
        (tools(5, fields(205, json!({"pattern": "a"}))), "config", "1024 patterns"),
        (tools(1, json!({"pattern": "(a{1000}){1000}"})), "config", "cannot be used"),
    ] {
        project.put("probe.wasm", Unruly { manifest: Some(manifest), ..Unruly::default() }.wasm());
        table.row(project.run(&["tools"]), code, said);
    }
}

#[test]
fn memories_tables_and_instances() {
    let (project, mut table) = (Project::probe(""), Table::default());
    for (inside, most) in [("(memory 1)", 8), ("(table 1 funcref)", 32), ("", 511)] {
        for (count, code) in [(most, "ok"), (most + 1, "config")] {
            let wat = format!(
                r#"(component (core module $part {inside}) {}
                     (core module $main (func (export "a"))) (core instance $main (instantiate $main))
                     (func (export "a") (canon lift (core func $main "a"))))"#,
                "(core instance (instantiate $part))".repeat(count)
            );
            project.put("probe.wasm", wat::parse_str(wat).unwrap());
            table.row(project.call("probe_a", json!({}), &[]), code, if code == "ok" { "" } else { "does not fit" });
        }
    }
}

#[test]
fn headers_that_a_tool_builds() {
    let server = crate::support::server::Server::counting();
    let (project, url) = (Project::probe(&server.grant()), server.at("/"));
    let send = |size| project.steps(&[&["header", "a", &x(size)], &["http", "GET", &url, ""]], &[]);
    assert_eq!(send(31 << 10).verdicts(), ["ok", "ok"]);
    send(33 << 10).fails("limit");
    assert_eq!(server.seen().len(), 1);
}

#[test]
fn the_file_tools() {
    let (project, mut table) = (Project::new("[tools.fs]\nsource = 'builtin:fs'\nwrite = ['data']"), Table::default());
    (0..1001).for_each(|n| project.put(&format!("data/many/{n:04}"), ""));
    project.put("data/lines", "a\n".repeat(2001));
    project.put("data/wide", format!("{0}needle{0}", x(1000)));
    project.put("data/large.png", [&b"\x89PNG\r\n\x1a\n"[..], &[0; 3_750_000]].concat());
    project.put("data/ignoring/.gitignore", format!("seen\n#{}", x(1 << 20)));
    project.put("data/ignoring/seen", "");
    sparse(&project, "data/huge", (32 << 20) + 1);
    let call = |tool: &str, arguments: Value| project.call(tool, arguments, &["--yes"]);
    let edit = json!({"path": "data/huge", "old": "a", "new": "b"});
    table.row(call("fs_edit", edit), "tool_error", "32");
    table.row(call("fs_read", json!({"path": "data/large.png"})), "ok", "is not shown");
    table.row(call("fs_read", json!({"path": "data/lines"})), "ok", "2001");
    table.row(call("fs_glob", json!({"pattern": "data/ignoring/**"})), "ok", "seen");
    let names = call("fs_list", json!({"path": "data/many"}));
    assert!(names.text().contains("0999") && !names.text().contains("\n1000"), "{names:?}");
    let found = call("fs_search", json!({"pattern": "needle", "path": "data/wide"}));
    assert!(found.text().contains("needle") && found.text().len() < 600, "{found:?}");
}
