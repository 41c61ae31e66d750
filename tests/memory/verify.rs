use super::*;

#[test]
fn audit_verify_finds_memories_that_were_changed_behind_the_chain() {
    let project = Project::new(TOOL);
    let call = |text: &str, flags: &[&str]| project.call("memory_remember", json!({"text": text, "key": "k"}), flags);
    remember(&project, "first", &["--metadata", r#"{"z": 0.1, "a": 1e300}"#]);
    call("second", &["--key", "1"]).ok();
    call("second", &["--key", "1"]).ok();
    call("never", &["--key", "2", "--dry-run"]).ok();
    let third = call("third", &["--key", "3"]);
    project.run(&["undo", third.field("call_id")]).ok();
    for name in ["bulk", "purged"] {
        let line = |n| format!("{{\"id\": \"{name}{n}\", \"text\": \"{name} {n}\", \"key\": \"k{}\"}}\n", n % 299);
        project.put("more.jsonl", String::from_iter((0..300).map(line)));
        memory(&project, &["import", "more.jsonl"]).ok();
    }
    memory(&project, &["forget", "purged7", "--purge"]).ok();
    let last = remember(&project, "last", &[]);
    memory(&project, &["forget", &last]).ok();
    project.run(&["audit", "verify"]).ok();

    project.sql("CREATE TABLE kept AS SELECT * FROM memory_versions");
    for tampering in [
        "UPDATE memory_versions SET body = replace(body, 'first', 'worst')",
        "UPDATE memory_versions SET body = replace(body, 'second', 'worst')",
        "UPDATE memory_versions SET body = replace(body, 'bulk 17', 'worst')",
        "UPDATE memory_versions SET body = NULL WHERE seq = 0",
        "DELETE FROM memory_versions WHERE seq = 1",
        "DELETE FROM memory_versions WHERE seq = (SELECT MAX(seq) FROM kept)",
        "DELETE FROM memory_versions",
        "INSERT INTO memory_versions SELECT owner, (SELECT MAX(seq) + 1 FROM kept), 'planted', NULL, time, change, run_id,
             operation, namespace, slot, body FROM kept WHERE seq = 0",
    ] {
        project.sql(tampering);
        project.run(&["audit", "verify"]).fails("tampered");
        project.sql("DELETE FROM memory_versions; INSERT INTO memory_versions SELECT * FROM kept");
    }
    project.run(&["audit", "verify"]).ok();
}
