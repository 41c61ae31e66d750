//! Searching and exporting the record, and checking it against a head.

use serde_json::{Value, json};

use crate::support::{Project, Reply, assert_has};

fn with_calls() -> Project {
    let project = Project::probe("[policy]\ndeny = ['probe_run']");
    for (tool, text) in [("probe_echo", "a,\"b\"\n;=1"), ("probe_run", ""), ("=cmd|x", ""), ("probe_echo", "last")] {
        project.call(tool, json!({ "text": text }), &[]);
    }
    project
}

fn plain(project: &Project, args: &[&str]) -> String {
    let reply = Reply::from(&mut project.command(args));
    assert_eq!(reply.status, 0, "{reply:?}");
    reply.stdout
}

#[test]
fn filters_combine() {
    let project = with_calls();
    let found = |flags: &[&str]| -> Vec<i64> {
        let reply = project.run(&[&["audit", "list"], flags].concat());
        reply.ok()["records"].as_array().unwrap().iter().map(|record| record["seq"].as_i64().unwrap()).collect()
    };
    for (flags, expected) in [
        (&["--tool", "probe_echo"][..], &[1, 4][..]),
        (&["--tool", "probe"], &[1, 2, 4]),
        (&["--tool", "*_run"], &[2]),
        (&["--outcome", "failed"], &[2, 3]),
        (&["--outcome", "denied", "--caller", "local"], &[2]),
        (&["--caller", "ann"], &[]),
        (&["--since", "2 hours ago", "--outcome", "ok", "-n", "1"], &[4]),
        (&["--since", "2020-01-01", "--until", "today"], &[1, 2, 3, 4]),
        (&["--until", "2h"], &[]),
        (&["--since", "2999-01-01T00:00:00Z"], &[]),
        (&["-n", "0"], &[]),
    ] {
        assert_eq!(found(flags), expected, "{flags:?}");
    }
    for flags in [["--since", "soon"], ["--outcome", "denid"], ["--tool", "a b"], ["--since=1h", "--until=2h"]] {
        project.run(&[&["audit", "list"], &flags[..]].concat()).fails("config");
    }
}

#[test]
fn exports_hold_every_record_and_no_formula() {
    let project = with_calls();
    let lines: Vec<Value> = plain(&project, &["audit", "export"]).lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(lines, project.records());

    let csv = plain(&project, &["audit", "export", "--format", "csv"]);
    let rows: Vec<_> = csv.lines().collect();
    assert!(rows.len() == 5 && rows[0].starts_with("seq,time,event,project,call_id,"), "{csv}");
    assert!(rows[1].ends_with(r#","{""text"":""a,\""b\""\n;'=1""}""#), "{csv}");
    assert_has(rows[3], ",'=cmd|x,local,unknown_tool,");
    assert_eq!(project.run(&["audit", "export", "-o", "out.CSV"]).ok()["records"], 4);
    assert_eq!(project.get("out.CSV").unwrap(), csv);
    assert_eq!(plain(&project, &["audit", "export", "--format", "csv", "--caller", "ann"]).lines().count(), 1);
}

#[test]
fn a_kept_head_shows_a_truncated_or_rebuilt_chain() {
    let project = with_calls();
    let (text, json) = (plain(&project, &["audit", "head"]), project.run(&["audit", "head"]));
    project.put("head.txt", format!("\u{feff}{}\r\n", text.trim()));
    project.put("head.json", &json.stdout);
    let heads = [text.trim(), json.field("head"), "head.txt", "head.json"];
    let echo = || _ = project.call("probe_echo", json!({"text": "more"}), &[]).ok();
    echo();
    heads.iter().for_each(|head| assert_eq!(project.run(&["audit", "verify", "--head", head]).ok()["records"], 5));

    project.sql("DELETE FROM audit WHERE seq > 3");
    for word in ["truncated", "rebuilt"] {
        project.run(&["audit", "verify"]).ok();
        heads
            .iter()
            .for_each(|head| assert_has(project.run(&["audit", "verify", "--head", head]).fails("tampered"), word));
        echo();
    }
    project.run(&["audit", "verify", "--head", "nonsense"]).fails("config");
}
