//! Guests that misbehave, all at once on a host whose memory and CPU time are capped.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::faults::{held, under};
use crate::support::mcp::{Client, code, text};
use crate::support::{Project, assert_has, section, until};

/// The blanks of `unruly.wat`.
#[derive(Default)]
pub struct Unruly {
    pub manifest: Option<Value>,
    pub text: String,
    pub describe: String,
    pub call: String,
}

impl Unruly {
    pub fn calling(body: &str) -> Self {
        Self { call: body.into(), ..Self::default() }
    }

    fn describing(body: &str) -> Self {
        Self { describe: body.into(), ..Self::default() }
    }

    /// Makes one request of `memories` or `sql` for ever, whatever the answer.
    fn requesting(service: &str, operation: &str, arguments: Value) -> Self {
        let (text, split) = (format!("{operation}{arguments}"), operation.len());
        let pieces = [128, split, 128 + split, text.len() - split, 64].map(|n| format!("(i32.const {n})")).concat();
        Self { text, ..Self::calling(&format!("(loop (call ${service} {pieces}) (br 0))")) }
    }

    /// Returns `count` parts that each are the same `size` bytes of text.
    fn returning(count: u32, size: u32) -> Self {
        Self::calling(&format!(
            "(call $grow (i32.const {}))
             (loop (call $pair (i32.add (i32.const 0x100004) (i32.mul (local.get $n) (i32.const 36))) (i32.const 0x200000) (i32.const {size}))
               (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const {count}))))
             (call $pair (i32.const 20) (i32.const 0x100000) (i32.const {count}))",
            size.div_ceil(1 << 20)
        ))
    }

    pub fn wasm(&self) -> Vec<u8> {
        let tools = [json!({"name": "a", "input_schema": {"type": "object"}})];
        let usual = json!({"tools": tools, "capabilities": {"memories": ["*"], "sql": ["*"]}});
        let manifest = self.manifest.as_ref().unwrap_or(&usual).to_string();
        let wat = include_str!("guests/wat/unruly.wat")
            .replace("ON_DESCRIBE", &self.describe)
            .replace("ON_CALL", &self.call)
            .replace("LENGTH", &manifest.len().to_string())
            .replace("TEXT", &self.text.replace('"', "\\\""))
            .replace("MANIFEST", &manifest.replace('"', "\\\""));
        wat::parse_str(wat).unwrap()
    }
}

/// A guest, the rest of its section, and the code and the words that end its call.
type Case = (Unruly, &'static str, &'static str, &'static str);

/// Calls every guest and has the probe take each step, all at once. One honest call is under way throughout, and
/// another follows each.
fn endure(cases: Vec<Case>, steps: &[(&[&str], &str)]) {
    let (api, release) = held();
    let grants = format!("timeout = '10m'\nwrite = ['data']\ndisk = '4MiB'\n{}", api.grant());
    let mut config = section("probe", &grants) + "[connections.db]\nsqlite = 'shop.db'\n";
    config.extend(cases.iter().enumerate().map(|(n, (_, rest, ..))| section(&format!("bad{n}"), rest)));
    let project = Project::new(&config);
    rusqlite::Connection::open(project.root.join("shop.db")).unwrap().execute_batch("CREATE TABLE t (a)").unwrap();
    cases.iter().enumerate().for_each(|(n, (guest, ..))| project.put(&format!("bad{n}.wasm"), guest.wasm()));

    let command = under(&project, "ulimit -d 2000000; ulimit -t 600", &["mcp"]);
    let mut client = Client::with_handshake(command, "2025-06-18", json!({})).0;
    let honest = client.begin_steps(&[&["http", "GET", &api.at("/"), ""]]);
    until(|| api.count("GET") == 1);
    let mut expected = HashMap::new();
    for (n, (.., code, said)) in cases.iter().enumerate() {
        expected.insert(client.begin("tools/call", json!({"name": format!("bad{n}_a")})), (*code, *said));
        expected.insert(client.begin_steps(&[&["count"]]), ("ok", "ok 1"));
    }
    expected.extend(steps.iter().map(|(step, said)| (client.begin_steps(&[step]), ("limit", *said))));
    let (calls, mut wrong) = (expected.len(), vec![]);
    while !expected.is_empty() {
        let answer = client.receive();
        let ((wanted, said), result) = (expected.remove(&answer["id"].as_u64().unwrap()).unwrap(), &answer["result"]);
        if code(result) != wanted || !text(result).contains(said) || text(result).len() > 17 << 10 {
            wrong.push(format!("not {wanted}, `{said}`: {:.500}", result.to_string()));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    release.wait();
    let answer = client.receive();
    assert_eq!((&answer["id"], text(&answer["result"])), (&json!(honest), "ok 200 through"));
    // What the floods had staged is gone, and each is on the record.
    assert_eq!(project.run(&["memory", "list"]).ok()["memories"], json!([]));
    assert_eq!(std::fs::read_dir(project.root.join("data")).unwrap().count(), 0);
    assert_eq!(project.records().len(), calls + 1);
}

#[test]
fn floods_of_memory_tables_stack_handles_and_output() {
    let (calling, slow) = (Unruly::calling, "timeout = '10m'");
    let progress = "(loop (call $progress (f64.convert_i32_u (local.tee $n (i32.add (local.get $n) (i32.const 1))))
        (i32.const 0) (f64.const 0) (i32.const 0) (i32.const 0) (i32.const 0)) (br 0))";
    let tables = "(loop (drop (table.grow $table (ref.null func) (i32.const 1000))) (br 0))";
    let log =
        |size| calling(&format!("(loop (call $log (i32.const 0) (i32.const 0x100000) (i32.const {size})) (br 0))"));
    let cases = vec![
        (calling("(loop (call $grow (i32.const 1)) (br 0))"), slow, "limit", "256 MiB of memory"),
        (calling(tables), slow, "limit", "200000 elements"),
        (calling(tables), "memory = '3MiB'", "limit", "3 MiB of memory"),
        (
            calling("(drop (call $call (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0)))"),
            slow,
            "limit",
            "stack",
        ),
        (log(500_000), slow, "limit", "larger than 16 MiB"),
        (log(0), "timeout = '300ms'", "timeout", "300ms"),
        (calling(progress), "timeout = '300ms'", "timeout", "300ms"),
    ];
    let steps: &[(&[&str], &str)] = &[
        (&["flood-handles"], "4096 handles"),
        (&["flood-stdout", "17"], "larger than 16 MiB"),
        (&["flood-denials"], "refused access"),
        (&["fill", "data/a", "5"], "4 MiB"),
        (&["random", "4194305"], "too much"),
    ];
    endure(cases, steps);
}

#[test]
fn floods_of_requests_for_memories_and_statements() {
    let grants = "timeout = '10m'\nmemories = ['default']\nsql_read = ['db']";
    let (requesting, select) = (Unruly::requesting, json!({"sql": "SELECT 1"}));
    let huge = |service: &str, mib: u32| {
        Unruly::calling(&format!(
            "(call $grow (i32.const {mib}))
             (call ${service} (i32.const 0) (i32.const 0) (i32.const 0x200000) (i32.const {}) (i32.const 64))",
            mib << 20
        ))
    };
    let cases = vec![
        (requesting("memories", "list", json!({})), grants, "limit", "1000 requests"),
        (requesting("memories", "nonsense", json!({})), grants, "limit", "1000 requests"),
        (requesting("memories", "list", json!({"namespace": "other"})), grants, "limit", "1000 requests"),
        (requesting("memories", "remember", json!({"text": "x"})), grants, "limit", "256"),
        (huge("memories", 2), grants, "limit", "over 1 MiB"),
        (requesting("sql", "query", select.clone()), grants, "limit", "100 statements"),
        (requesting("sql", "schema", json!({})), grants, "limit", "100 statements"),
        (requesting("sql", "nonsense", select.clone()), grants, "limit", "100 statements"),
        (requesting("sql", "query", select), "timeout = '10m'", "limit", "100 statements"),
        (huge("sql", 17), grants, "limit", "16 MiB at once"),
    ];
    endure(cases, &[]);
}

#[test]
fn results_that_are_huge_or_malformed() {
    let (calling, slow) = (Unruly::calling, "timeout = '10m'");
    let failure =
        "(i32.store (i32.const 16) (i32.const 1)) (call $pair (i32.const 20) (i32.const 0x100000) (i32.const 900000))";
    let part = |case: u32, at: u32, size: u32| {
        calling(&format!(
            "(i32.store (i32.const 0x100000) (i32.const {case})) (i32.store (i32.const 128) (i32.const -1))
             (call $pair (i32.const 0x100004) (i32.const {at}) (i32.const {size}))
             (call $pair (i32.const 20) (i32.const 0x100000) (i32.const 1))"
        ))
    };
    let cases = vec![
        (Unruly::returning(1, 17 << 20), slow, "limit", "larger than 16 MiB"),
        (Unruly::returning(1001, 1), slow, "limit", "1000 parts"),
        // 10 GiB, out of a cell of 12 MiB.
        (Unruly::returning(1000, 10 << 20), slow, "limit", "larger than 16 MiB"),
        (calling(failure), slow, "tool_error", "more bytes"),
        (calling("(call $pair (i32.const 20) (i32.const 0) (i32.const 1000000))"), slow, "trap", "bounds"),
        (calling("(i32.store (i32.const 16) (i32.const 7))"), slow, "trap", "discriminant"),
        (part(0, 128, 4), slow, "trap", "utf-8"),
        (part(1, 1024, 5), slow, "tool_error", "bad JSON"),
        (part(2, 1024, 5), slow, "tool_error", "MIME type"),
    ];
    endure(cases, &[(&["big", "17"], "larger than 16 MiB")]);
}

#[test]
fn a_describe_that_hangs_floods_or_lies() {
    let describing = Unruly::describing;
    let claiming = |tool: Value, capabilities: Value, guest| Unruly {
        manifest: Some(json!({"tools": [tool], "capabilities": capabilities})),
        ..guest
    };
    let tool = |rest: &str, value: Value| json!({"name": "a", "input_schema": {"type": "object"}, rest: value});
    let remember = || Unruly::requesting("memories", "remember", json!({"text": "x"}));
    let grants = "timeout = '10m'\nmemories = ['default']";
    let huge = "(call $grow (i32.const 5)) (call $pair (i32.const 0) (i32.const 0x200000) (i32.const 0x400001))";
    let logs = "(loop (call $log (i32.const 0) (i32.const 0x100000) (i32.const 500000)) (br 0))";
    let cases = vec![
        (describing("(loop (br 0))"), "", "config", "within 10s"),
        (describing("(drop (call $describe))"), "", "config", "stack"),
        (describing("(call $grow (i32.const 256))"), "", "config", "256 MiB"),
        (describing(logs), "", "config", "larger than 4 MiB"),
        (describing(huge), "", "config", "larger than 4 MiB"),
        (describing("(call $pair (i32.const 0) (i32.const 0) (i32.const 0x300000))"), "", "config", "bounds"),
        // Each is refused until its requests are used up, and stores nothing.
        (
            claiming(tool("effect", json!("read")), json!({"memories": ["*"]}), remember()),
            grants,
            "limit",
            "1000 requests",
        ),
        (claiming(tool("effect", json!("write")), json!({}), remember()), grants, "limit", "1000 requests"),
        (
            claiming(tool("output_schema", json!({"type": "object"})), json!({}), Unruly::default()),
            "",
            "tool_error",
            "schema",
        ),
    ];
    endure(cases, &[]);
}

#[test]
fn what_a_guest_says_along_the_way_is_cut_short() {
    let project = Project::probe("");
    let body = "(memory.fill (i32.const 0x100000) (i32.const 120) (i32.const 9000))
        (call $log (i32.const 1) (i32.const 0x100000) (i32.const 9000))
        (loop (call $progress (f64.convert_i32_u (local.tee $n (i32.add (local.get $n) (i32.const 1))))
            (i32.const 0) (f64.const 0) (i32.const 0) (i32.const 0) (i32.const 0))
          (br_if 0 (i32.lt_u (local.get $n) (i32.const 5000))))";
    project.put("probe.wasm", Unruly::calling(body).wasm());
    let mut client = Client::new(&project);
    client.request("tools/call", json!({"name": "probe_a", "_meta": {"progressToken": 1}}));
    let sent = |method: &str| client.notifications.iter().filter(|it| it["method"] == method).collect::<Vec<_>>();
    // One more may pass in each 50 ms of the 30 s that the call can take.
    assert!((100..=700).contains(&sent("notifications/progress").len()));
    let line = sent("notifications/message")[0].to_string();
    assert!(line.contains(&"x".repeat(4000)) && !line.contains(&"x".repeat(4097)));
    assert_has(line, "more bytes");
}

#[test]
fn a_flood_of_folder_listings() {
    let project = Project::probe("read = ['.']\ntimeout = '10m'");
    (0..2000).for_each(|n| project.put(&n.to_string(), ""));
    project.put("probe.wasm", wat::parse_str(include_str!("guests/wat/listings.wat")).unwrap());
    assert_has(project.call("probe_a", json!({}), &[]).fails("limit"), "1000000 files");
}
