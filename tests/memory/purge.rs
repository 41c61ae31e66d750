use std::path::{Path, PathBuf};

use super::*;

/// The files under a folder, links aside, that hold these bytes.
pub fn holding(folder: &Path, bytes: &[u8]) -> Vec<PathBuf> {
    let mut found = vec![];
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (kind, path) = (entry.file_type().unwrap(), entry.path());
        if kind.is_dir() {
            found.extend(holding(&path, bytes));
        } else if kind.is_file() && std::fs::read(&path).unwrap().windows(bytes.len()).any(|window| window == bytes) {
            found.push(path);
        }
    }
    found
}

#[test]
fn a_purge_leaves_no_byte_in_the_state_folder_and_the_chain_verifies() {
    let (_server, config) = provider();
    let project = Project::new(&format!("{config}{TOOL}"));
    // An open connection keeps the log from being deleted, as a running server does.
    remember(&project, "bystander", &[]);
    let database = project.database();
    database.execute_batch("SELECT 1 FROM audit WHERE 0").unwrap();
    let count = |from: &str| project.count(from);
    let vectors = "memory_derived WHERE name LIKE 'v1/%'";
    assert_eq!(count(vectors), 1);

    let store = |text: &str, key: &str| {
        let arguments = json!({"text": text, "key": "zebrakey", "tags": ["zebratag"], "metadata": {"a": "zebrameta"}});
        project.call("memory_remember", arguments, &["--key", key])
    };
    store("the first \"zebraword\"\nof tea", "1").ok();
    let id = store("the second zebraword of tea", "2").ok()["structured"]["id"].as_str().unwrap().to_owned();
    project
        .call(
            "memory_add_triple",
            json!({"subject": "zebrapart", "predicate": "p", "object": "o", "source": id}),
            &["--key", "3"],
        )
        .ok();
    project.put("more.jsonl", String::from_iter((0..70).map(|n| format!("{{\"text\": \"filler {n}\"}}\n"))));
    memory(&project, &["import", "more.jsonl"]).ok();
    project.call("memory_recall", json!({"query": "tea"}), &["--key", "4"]).ok();
    project.call("memory_triples", json!({}), &["--key", "5"]).ok();
    let forgotten = memory(&project, &["forget", &id]);

    assert_eq!(memory(&project, &["forget", &id, "--purge", "--dry-run"]).ok()["purged"].as_array().unwrap().len(), 2);
    assert!(project.stored().contains("zebra"));
    assert_eq!(count(vectors), 73);
    memory(&project, &["forget", &id, "--purge"]).ok();
    assert_eq!((count(vectors), count("memory_derived")), (71, 71));
    assert_eq!(holding(&project.home, b"zebra"), Vec::<PathBuf>::new());
    assert!(!project.stored().contains("zebra"));

    project.run(&["audit", "verify"]).ok();
    assert_eq!(memory(&project, &["rollback", forgotten.field("change_id")]).ok()["changes"], json!([]));
    assert_eq!(store("the second zebraword of tea", "2").ok()["replayed"], true);
    assert_eq!(texts(memory(&project, &["recall", "bystander"]).ok())[0], "bystander");
}
