use super::*;
use crate::support::{assert_has, repository};

/// A copy of an example, whose default model is `model`.
fn example(name: &str, files: &[&str], model: &Server) -> Project {
    let read = |file: &str| std::fs::read_to_string(repository().join("examples").join(name).join(file)).unwrap();
    let project = Project::new(&read("toolcell.toml")).with_env("OPENAI_API_KEY", "not-a-real-key");
    files.iter().for_each(|file| project.put(file, read(file)));
    project.with_env("OPENAI_BASE_URL", &model.at("/v1"))
}

#[test]
fn the_triage_desk_hands_a_refund_to_billing() {
    let model = cast(&[
        ("front desk", &[call("transfer_to_billing", json!({"context": "invoice 1042"}))]),
        (
            "about invoices",
            &[call("billing_read", json!({"path": "invoices/1042.txt"})), says("You were charged twice.")],
        ),
    ]);
    let project = example("triage", &["invoices/1042.txt", "manual/sync.md"], &model);
    let reply = project.run(&["ask", "Why did you charge 4111 1111 1111 1111 twice?", "-m", "openai/m"]);
    assert_eq!(outcomes(reply.ok()), ["triage transfer_to_billing ok", "billing billing_read ok"]);
    assert_eq!(offered(&model.seen()[0]), ["transfer_to_billing", "transfer_to_support"]);
    assert_has(&model.seen()[2].body, "Duplicate");
    assert!(model.seen().iter().all(|request| !request.body.contains("4111 1111")));
}

#[test]
fn the_pipeline_researches_revises_and_publishes() {
    let write = call("fs_write", json!({"path": "out/announcement.md", "content": "The draft"}));
    let model = cast(&[
        ("what is new", &[call("fs_read", json!({"path": "notes/release.md"})), says("Sync is faster")]),
        ("could go wrong", &[says("Old clients break")]),
        ("Write a short", &[says("The draft")]),
        ("Check the draft", &[says("APPROVED")]),
        ("Save the", &[write, says("Saved.")]),
    ]);
    let project = example("pipeline", &["notes/release.md", "out/.gitignore"], &model);
    assert_eq!(project.run(&["ask", "Announce the release", "-m", "openai/m"]).ok()["output"], "Saved.");
    assert_eq!(project.get("out/announcement.md").unwrap(), "The draft");
    assert_has(&asked(&model, "Write a short")[0].body, r"Sync is faster\n\nOld clients break");
    assert_has(&asked(&model, "Save the")[0].body, "The draft");
}
