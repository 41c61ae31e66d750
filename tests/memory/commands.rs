use super::*;
use crate::support::assert_has;

#[test]
fn a_memory_keeps_what_it_was_given_and_belongs_to_its_project_and_caller() {
    let project = Project::new("");
    let flags = ["--tag", "a,b", "--importance", "8", "--metadata", r#"{"n": 1}"#, "--expires-in", "1d", "-n", "work"];
    let id = remember(&project, "Ada likes tea\x1b[2J", &flags);
    let found = memory(&project, &["recall", "who likes TEA?", "-n", "work", "--tag", "b"]).ok()["memories"][0].clone();
    assert_eq!(
        json!([found["id"], found["tags"], found["importance"], found["metadata"]]),
        json!([id, ["a", "b"], 8, {"n": 1}])
    );
    assert_has(Reply::from(&mut project.command(&["memory", "list", "-n", "*"])).stdout, "Ada likes tea\\u{1b}[2J");

    // On PostgreSQL, it takes a name to be another project.
    project.put("other/toolcell.toml", "[store]\nproject = 'other'");
    let elsewhere =
        Reply::from(&mut project.bare(&["--json", "--config", "other/toolcell.toml", "memory", "list", "-n", "*"]));
    for nothing in
        [elsewhere, memory(&project, &["recall", "tea"]), memory(&project, &["list", "-n", "*", "--caller", "eve"])]
    {
        assert_eq!(texts(nothing.ok()), [""; 0]);
    }
    memory(&project, &["forget", &id, "--caller", "eve"]).fails("not_found");
    memory(&project, &["forget", &id]).ok();
    memory(&project, &["forget", &id]).fails("not_found");

    assert_eq!(remember(&project, "red", &["--key", "colour"]), remember(&project, "blue", &["--key", "colour"]));
    assert_eq!(Reply::from(&mut project.command(&["memory", "get", "colour"])).stdout, "blue\n");
}

#[test]
fn a_rollback_appends_and_can_be_rolled_back() {
    let project = Project::new("");
    let first = remember(&project, "first", &[]);
    let then = memory(&project, &["timeline"]).ok()["versions"][0]["time"].to_string();
    remember(&project, "second", &["--supersedes", &first]);
    memory(&project, &["triple", "add", "Ada", "likes", "tea"]).ok();
    let triples =
        || memory(&project, &["triple", "query", "--object", "TEA"]).ok()["triples"].as_array().unwrap().len();

    assert_eq!(texts(memory(&project, &["recall", "first second", "--as-of", &then]).ok()), ["first"]);
    for command in [&["diff", &then][..], &["rollback", &then, "--dry-run"]] {
        assert_eq!(memory(&project, command).ok()["changes"].as_array().unwrap().len(), 3);
    }
    assert_eq!((listed(&project), triples()), (vec!["second".into()], 1));
    let rollback = memory(&project, &["rollback", &then]);
    assert_eq!((listed(&project), triples()), (vec!["first".into()], 0));
    memory(&project, &["rollback", rollback.field("change_id")]).ok();
    assert_eq!((listed(&project), triples()), (vec!["second".into()], 1));
    let everything = memory(&project, &["rollback", "2 hours ago"]);
    assert_eq!(listed(&project), [""; 0]);
    project.run(&["undo", everything.field("change_id")]).ok();
    assert_eq!(listed(&project), ["second"]);
    assert_has(memory(&project, &["rollback", "lunch"]).fails("not_found"), "2 hours ago");

    let records = project.records();
    assert_eq!(records.len(), 7);
    assert!(
        !json!(records).to_string().contains("first")
            && records.iter().all(|it| it["effects"][0]["digest"].is_string())
    );
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn racing_writers_lose_nothing_and_share_a_key() {
    let project = Project::new("");
    let racing: Vec<_> =
        (0..8).map(|n| project.start(&["memory", "remember", &format!("n{n}"), "--key", "k"])).collect();
    racing.into_iter().for_each(|child| _ = Reply::of(child).ok());
    assert_eq!(listed(&project).len(), 1);
    assert_eq!(memory(&project, &["timeline"]).ok()["versions"].as_array().unwrap().len(), 8);
}

#[test]
fn eval_gates_and_consolidating_and_moving_keep_everything() {
    let project = Project::new("");
    memory(&project, &["eval", "--min-score", "0.5"]).fails("test");
    let tea = remember(&project, "Ada likes tea", &[]);
    memory(&project, &["baseline", "add", "what Ada likes", "likes tea"]).ok();
    assert_eq!(memory(&project, &["eval", "--min-score", "1"]).ok()["score"], 1.0);
    memory(&project, &["forget", &tea]).ok();
    for text in ["Bob rides a bike", "bob rides a bike."] {
        remember(&project, text, &[]);
    }
    let failed = memory(&project, &["eval", "--min-score", "0.7"]);
    assert_has(failed.fails("test"), "0.200 is below 0.7");
    assert_eq!(
        (&failed.json["misses"][0]["expected"], &failed.json["drift"]["added"]),
        (&json!("likes tea"), &json!(2))
    );
    memory(&project, &["eval", "--min-score", "70"]).fails("config");

    let merged = memory(&project, &["consolidate"]);
    assert_eq!(listed(&project).len(), 1);
    memory(&project, &["undo", merged.field("change_id")]).ok();
    assert_eq!(memory(&project, &["export", "all.jsonl"]).ok()["exported"], 3);
    let other = Project::new("");
    other.put("bad.jsonl", project.get("all.jsonl").unwrap() + "{\"txt\": 1}\n");
    assert_has(memory(&other, &["import", "bad.jsonl"]).fails("invalid_arguments"), "bad.jsonl:4");
    assert_eq!(listed(&other), [""; 0]);
    Reply::with_input(&mut other.command(&["--json", "memory", "import", "-"]), project.get("all.jsonl").unwrap()).ok();
    assert_eq!(memory(&other, &["export"]).ok(), memory(&project, &["export"]).ok());
}

#[test]
fn a_providers_model_finds_paraphrases_and_its_failure_is_an_error() {
    let ((server, config), project) = (provider(), Project::new(""));
    for text in ["Ada likes tea", "Bob rides a bike"] {
        remember(&project, text, &[]);
    }
    assert_eq!(texts(memory(&project, &["recall", "beverage"]).ok()), [""; 0]);
    for model in ["a", "b"] {
        project.put("toolcell.toml", config.replace("vectors/a", &format!("vectors/{model}")));
        (0..2).for_each(|_| assert_eq!(texts(memory(&project, &["recall", "beverage"]).ok()), ["Ada likes tea"]));
        let is_embedding = |body: &str| body.contains(&format!("\"model\":\"{model}\"")) && body.contains("Ada");
        assert_eq!(server.seen().iter().filter(|request| is_embedding(&request.body)).count(), 1);
    }
    memory(&project, &["remember", "an outage"]).fails("model");
    assert_eq!(listed(&project).len(), 2);
    assert_has(&project.run(&["doctor", "--call"]).json["checks"], "vectors/b gives vectors of 2 numbers");
    // Sending memories somewhere takes trust.
    assert_has(Reply::from(&mut project.bare(&["--json", "memory", "list"])).fails("config"), "sent to vectors/b");
}
