use serde_json::{Value, json};

use super::model::{Puppet, agent, obedient};
use super::{FILES, answer, as_user, each, key, status, wait_for, write_note};
use crate::support::serve::{Client, Event, Served, Stream};
use crate::support::{Project, assert_has};

pub fn stream(client: &Client, id: &str) -> Stream {
    client.stream("POST", "/v1/runs", &[], &json!({"prompt": "go", "run_id": id, "stream": true}).to_string())
}

fn follow(client: &Client, id: &str, after: &str) -> Stream {
    client.stream("GET", &format!("/v1/runs/{id}/events"), &[("Last-Event-ID", after)], "")
}

pub fn text(events: &[Event]) -> String {
    events.iter().filter(|event| event.name == "text").map(|event| event.data["text"].as_str().unwrap()).collect()
}

fn up_to(stream: &mut Stream, name: &str) -> Event {
    stream.find(|event| event.name == name).unwrap()
}

/// A run that changes `data/note`.
pub fn edit(id: &str) -> Value {
    json!({"prompt": format!("fs_write {}", write_note("new")), "run_id": id})
}

#[test]
fn a_run_answers_as_ask_does_and_joins_its_session() {
    let model = obedient();
    let project = Project::kit(&agent(&model.url, "instructions = 'The operator speaks.'"));
    let served = Served::start(&project);
    let prompt = r#"kit_echo {"text": "hi"}"#;
    let (first, asked) =
        (served.post("/v1/runs", json!({"prompt": prompt, "session": "s"})), project.run(&["ask", prompt]));
    for field in ["ok", "status", "output", "model_calls", "tool_calls", "usage"] {
        assert_eq!(first.json[field], asked.json[field], "{field}");
    }
    let history = json!([{"role": "user", "content": "before"}, {"role": "assistant", "content": "so"}]);
    served
        .post("/v1/runs", json!({"prompt": [{"type": "text", "text": "next"}], "session": "s", "history": history}))
        .ok();
    let sent = model.seen().pop().unwrap().body;
    assert!(sent.contains("said hi") && sent.contains("before"), "{sent}");
    assert_eq!(each(&served.get("/v1/sessions/s"), "turns", "output"), ["said hi", "said next"]);

    let events: Vec<_> = follow(&served, first.at("/run_id"), "").collect();
    assert!(events.iter().any(|event| event.name == "tool_finished") && text(&events) == "said hi");
    assert!(!format!("{events:?}").contains("The operator speaks"));

    let page = served.get("/v1/runs?limit=2");
    assert_eq!(each(&page, "runs", "prompt"), ["next", prompt]);
    assert_eq!(
        each(&served.get(&format!("/v1/runs?before={}", page.json["next"])), "runs", "run_id"),
        [first.at("/run_id")]
    );
    served.delete("/v1/sessions/s").ok();
    assert_eq!(each(&served.get("/v1/runs"), "runs", "run_id"), [asked.field("run_id")]);
}

#[test]
fn a_bad_start_is_refused_and_leaves_no_run() {
    let model = obedient();
    let project = Project::kit(&agent(&model.url, ""));
    let served = Served::start(&project);
    for (body, status, said) in [
        (json!({}), 400, "prompt"),
        (json!({"prompt": " "}), 400, "empty"),
        (json!({"prompt": 1}), 400, "a list of parts"),
        (json!({"prompt": "a", "dryrun": true}), 400, "dry_run"),
        (json!({"prompt": "a", "run_id": "a b"}), 400, "run id"),
        (json!({"prompt": "a", "schema": {"type": 1}}), 400, "schema"),
        (json!({"prompt": [{"type": "image", "data": "", "mimeType": "a\nb"}]}), 400, "mimeType"),
        (json!({"prompt": "a", "agent": "nobody"}), 404, "agent"),
    ] {
        let answer = served.post("/v1/runs", body);
        assert!(answer.status == status && answer.body.contains(said), "{answer:?}");
    }
    served.post("/v1/runs?dry_run=true", json!({"prompt": "a"})).fails(400, "invalid_arguments");
    assert!(each(&served.get("/v1/runs"), "runs", "run_id").is_empty() && model.seen().is_empty());
    served.post("/v1/runs", json!({"prompt": "a", "run_id": "r"})).ok();
    served.post("/v1/runs", json!({"prompt": "b", "run_id": "r"})).fails(409, "conflict");
    assert_eq!(follow(&served, "r", "x").status, 400);
    assert_eq!(follow(&served, "r", "999.9.9.9").last().unwrap().name, "done");
}

#[test]
fn a_run_outlives_its_stream_and_a_reader_comes_back_to_every_word_once() {
    let model = Puppet::start();
    let project = Project::kit(&agent(&model.url, ""));
    let (served, other) = (Served::start(&project), Served::start(&project));
    let mut first = stream(&served, "r");
    let mut reply = model.asked();
    reply.say("één ");
    let seen = up_to(&mut first, "text");
    drop(first);
    reply.say("two ");
    let (mut second, elsewhere) = (follow(&served, "r", &seen.id), follow(&other, "r", &seen.id));
    let next = second.next().unwrap();
    assert_eq!(next.data["text"], "two ");
    reply.end("three");
    let rest: Vec<_> = second.collect();
    assert_eq!((text(&rest), &rest.last().unwrap().data["output"]), ("three".into(), &json!("één two three")));
    assert_eq!(text(&elsewhere.collect::<Vec<_>>()), "two three");

    let all: Vec<_> = [seen, next].into_iter().chain(rest).collect();
    for read in 1..=all.len() {
        let again: Vec<_> = follow(&served, "r", &all[read - 1].id).collect();
        assert_eq!(text(&all[..read]) + &text(&again), "één two three");
        assert_eq!(again.last().unwrap().name, "done");
    }
}

#[test]
fn many_runs_stream_at_once_and_none_is_lost() {
    let model = Puppet::start();
    let project = Project::kit(&agent(&model.url, ""));
    let served = Served::start(&project);
    let streams: Vec<_> = (0..100).map(|n| (stream(&served, &format!("r{n}")), model.asked())).collect();
    let end = |(n, (stream, reply)): (usize, (Stream, super::model::Reply))| (stream, reply.end(&n.to_string())).0;
    for (n, stream) in streams.into_iter().enumerate().map(end).collect::<Vec<_>>().into_iter().enumerate() {
        assert_eq!(text(&stream.collect::<Vec<_>>()), n.to_string());
    }
}

#[test]
fn a_run_is_cancelled_from_any_server_and_resumed() {
    let model = Puppet::start();
    let project = Project::kit(&agent(&model.url, ""));
    let (served, other) = (Served::start(&project), Served::start(&project));
    for (id, by) in [("here", &served), ("there", &other)] {
        let (events, _reply) = (stream(&served, id), model.asked());
        assert_eq!(status(by, id), "running");
        assert_eq!(by.post(&format!("/v1/runs/{id}/cancel"), json!({})).ok()["status"], "cancelled");
        assert_eq!(events.last().unwrap().data["status"], "cancelled");
        let resumed = by.stream("POST", &format!("/v1/runs/{id}/resume"), &[("accept", "text/event-stream")], "");
        model.asked().end("done");
        assert_eq!(text(&resumed.collect::<Vec<_>>()), "done");
        for action in ["resume", "cancel"] {
            assert_eq!(by.post(&format!("/v1/runs/{id}/{action}"), json!({})).ok()["output"], "done");
        }
    }
}

#[test]
fn a_start_under_one_key_is_one_run_even_after_a_crash() {
    let model = Puppet::start();
    let project = Project::kit(&agent(&model.url, ""));
    let served = Served::start(&project);
    let start = |client: &Client, prompt| {
        client.send(
            "POST",
            "/v1/runs",
            &[("Idempotency-Key", "k")],
            &json!({"prompt": prompt, "background": true}).to_string(),
        )
    };
    let ids: Vec<String> = std::thread::scope(|scope| {
        let racers: Vec<_> = (0..8).map(|_| scope.spawn(|| start(&served, "go").at("/run_id").into())).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    assert!(ids.iter().all(|id| *id == ids[0]));
    start(&served, "other").fails(409, "key_conflict");
    let _cut_short = model.asked();
    drop(served);

    let served = Served::start(&project);
    assert_eq!(status(&served, &ids[0]), "interrupted");
    assert_eq!(start(&served, "go").at("/run_id"), ids[0]);
    model.asked().end("done");
    wait_for(&served, &ids[0], "completed");
    assert_eq!(start(&served, "go").at("/output"), "done");
    assert_eq!(each(&served.get("/v1/runs"), "runs", "run_id").len(), 1);
}

#[test]
fn a_parked_run_goes_on_however_it_is_answered() {
    let model = obedient();
    let project = Project::new(&[FILES, &key("alice", ""), &agent(&model.url, "")].concat());
    let mut served = Served::start(&project);
    for (how, note) in [("own", "new"), ("deny", "old"), ("cli", "new"), ("restart", "new")] {
        project.put("data/note", "old");
        let parked = as_user(&served, "alice").post("/v1/runs", edit(how));
        parked.fails(202, "parked");
        let id = parked.at("/approvals/0");
        if how == "restart" {
            served = Served::start(&project);
        }
        let alice = as_user(&served, "alice");
        match how {
            "own" => assert_eq!(answer(&alice, id, "approve").ok()["resumed"], true),
            "deny" => _ = answer(&served, id, "deny").ok(),
            "cli" => _ = project.run(&["approvals", "approve", id]).ok(),
            _ => assert_eq!(answer(&served, id, "approve").ok()["resumed"], true),
        }
        wait_for(&alice, how, "completed");
        assert_eq!(project.get("data/note").unwrap(), note, "{how}");
        answer(&alice, id, "approve").fails(404, "not_found");
    }
}

#[test]
fn cancelling_a_parked_run_withdraws_its_question() {
    let model = obedient();
    let project = Project::new(&[FILES, &agent(&model.url, "")].concat());
    project.put("data/note", "old");
    let served = Served::start(&project);
    let parked = served.post("/v1/runs", edit("r"));
    assert_eq!(served.post("/v1/runs/r/cancel", json!({})).ok()["status"], "cancelled");
    answer(&served, parked.at("/approvals/0"), "approve").fails(404, "not_found");
    assert_eq!(project.get("data/note").unwrap(), "old");
    served.post("/v1/runs/r/resume", json!({"yes": true})).ok();
    assert_eq!(served.post("/v1/undo/r?dry_run=true", json!({})).at("/effects/0/path"), "data/note");
    assert_eq!(project.get("data/note").unwrap(), "new");
    served.post("/v1/undo/r", json!({})).ok();
    assert_eq!(project.get("data/note").unwrap(), "old");
    assert_has(served.post("/v1/undo/r", json!({})).fails(409, "conflict"), "already");
}

#[test]
fn a_dry_run_changes_nothing_even_when_resumed() {
    let model = obedient();
    let project = Project::new(&[FILES, &agent(&model.url, "budget.model_calls = 50")].concat());
    project.put("data/note", "old");
    let served = Served::start(&project);
    let mut run = edit("r");
    run["dry_run"] = true.into();
    assert_eq!(served.post("/v1/runs", run).ok()["calls"][0]["effects"][0]["kind"], "modify");
    // As if the server had died just after the model asked for the call.
    let first_reply = "SELECT MIN(seq) FROM run_events WHERE event ->> 'type' = 'replied'";
    project.sql(&format!("DELETE FROM run_events WHERE seq > ({first_reply})"));
    assert_eq!(status(&served, "r"), "interrupted");
    assert_eq!(served.post("/v1/runs/r/resume", json!({"yes": true})).ok()["tool_calls"], 1);
    assert_eq!(project.get("data/note").unwrap(), "old");
}
