//! Recall by pgvector, compared with recall on SQLite. The vectors come from a mock provider.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use toolcell_core::Digest;

use crate::support::postgres::Postgres;
use crate::support::server::{Response, Server};
use crate::support::{Project, Reply, assert_has, until};

/// Gives each text a random vector of its own, so that no word helps to find what is near.
struct Provider {
    server: Server,
    embedded: Arc<AtomicUsize>,
    /// The length of its vectors, where the request names none.
    length: Arc<AtomicUsize>,
}

impl Provider {
    fn start() -> Self {
        let (embedded, length) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(12)));
        let (count, usual) = (embedded.clone(), length.clone());
        let server = Server::start(move |request| {
            let body: Value = request.body.parse().unwrap();
            let length = body["dimensions"].as_u64().map_or(usual.load(Ordering::SeqCst), |length| length as usize);
            let row = |(index, text): (usize, &Value)| {
                count.fetch_add(1, Ordering::SeqCst);
                let seed = Digest::of(format!("{}{text}", body["model"])).0;
                let mut random = fastrand::Rng::with_seed(u64::from_le_bytes(seed.as_chunks().0[0]));
                json!({"index": index, "embedding": Vec::from_iter((0..length).map(|_| random.f32() - 0.5))})
            };
            let data: Vec<_> = body["input"].as_array().unwrap().iter().enumerate().map(row).collect();
            Response::ok(json!({ "data": data }).to_string())
        });
        Self { server, embedded, length }
    }

    fn config(&self, memory: &str, store: Option<&str>) -> String {
        let store = store.map_or_else(String::new, |url| format!("[store]\nurl = '{url}'"));
        let provider = format!("[providers.vectors]\napi = 'openai-chat'\nbase_url = '{}/v1'", self.server.url);
        format!("{provider}\n[memory]\n{memory}\n{store}")
    }

    fn embeds(&self, during: impl FnOnce()) -> usize {
        let before = self.embedded.load(Ordering::SeqCst);
        during();
        self.embedded.load(Ordering::SeqCst) - before
    }
}

const MODEL: &str = "embedding = 'vectors/a'";

fn memory(project: &Project, args: &[&str]) -> Reply {
    project.run(&[&["memory"], args].concat())
}

/// One in a hundred is `rare`, and nine in ten are `common`.
fn fill(project: &Project, count: usize, flags: &[&str]) {
    let tag =
        |n: usize| ["common", "other", "rare"][usize::from(n.is_multiple_of(10)) + usize::from(n.is_multiple_of(100))];
    let lines = (0..count).map(|n| format!("{}\n", json!({"text": format!("memory number {n}."), "tags": [tag(n)]})));
    project.put("all.jsonl", String::from_iter(lines));
    memory(project, &[&["import", "all.jsonl"], flags].concat()).ok();
}

#[track_caller]
fn recall(project: &Project, query: &str, flags: &[&str]) -> Vec<Value> {
    let reply = memory(project, &[&["recall", query], flags].concat());
    reply.ok()["memories"].as_array().unwrap().iter().map(|hit| json!([hit["id"], hit["text"], hit["score"]])).collect()
}

fn rows(postgres: &Postgres, filter: &str) -> String {
    postgres.psql("postgres", &format!("SELECT COUNT(*) FROM toolcell.memory_vectors WHERE {filter}"))
}

fn index_scans(postgres: &Postgres) -> u32 {
    let scans = "SELECT idx_scan FROM pg_stat_user_indexes JOIN pg_class ON oid = indexrelid
        WHERE relam = (SELECT oid FROM pg_am WHERE amname = 'hnsw')";
    postgres.psql("postgres", scans).parse().unwrap()
}

#[test]
fn both_stores_give_the_same_answers_and_many_memories_are_searched_by_hnsw() {
    let (postgres, provider) = (Postgres::start(), Provider::start());
    let (url, project) = (postgres.url("postgres"), Project::new(&provider.config(MODEL, None)));
    fill(&project, 2400, &[]);
    fill(&project, 30, &["--caller", "bob"]);
    let nearest = recall(&project, "alpha", &[]);
    let before = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis().to_string();
    let forgotten = memory(&project, &["forget", nearest[0][0].as_str().unwrap()]);
    let filters: [&[&str]; 6] = [
        &[],
        &["--limit", "40"],
        &["--tag", "common"],
        &["--as-of", &before],
        &["--tag", "rare"],
        &["--caller", "bob"],
    ];
    let answers = || filters.map(|flags| ["alpha", "beta"].map(|query| recall(&project, query, flags)));
    let on_sqlite = answers();
    assert_eq!(on_sqlite[3][0], nearest);
    assert_ne!(on_sqlite[0][0], nearest);

    project.run(&["store", "migrate", "--to", &url]).ok();
    project.put("toolcell.toml", provider.config(MODEL, Some(&url)));
    assert_eq!(provider.embeds(|| assert_eq!(answers(), on_sqlite)), 12, "only the queries are embedded");
    assert_eq!(rows(&postgres, "true"), "2430");
    // The last two filters leave so few that each is compared.
    until(|| index_scans(&postgres) >= 8);
    assert_has(project.run(&["doctor"]).ok(), "by pgvector 0.");

    // An index that gives up too early costs time, and no answer.
    postgres.psql("postgres", "ALTER ROLE postgres SET hnsw.max_scan_tuples = 1");
    assert_eq!(recall(&project, "alpha", &["--limit", "1000"])[..5], on_sqlite[0][0]);

    memory(&project, &["rollback", forgotten.field("change_id")]).ok();
    assert_eq!(recall(&project, "alpha", &[]), nearest);
}

#[test]
fn a_new_model_or_length_embeds_again_and_a_purge_erases_the_vectors_of_all() {
    let (postgres, provider) = (Postgres::start(), Provider::start());
    let (url, project) = (postgres.url("postgres"), Project::new(""));
    let with = |memory: &str| project.put("toolcell.toml", provider.config(memory, Some(&url)));
    with(MODEL);
    fill(&project, 20, &[]);
    let best = || recall(&project, "memory number 7.", &[]).remove(0);
    let found = best();
    for setting in
        ["embedding = 'vectors/b'", &format!("{MODEL}\ndimensions = 5"), &format!("{MODEL}\ndimensions = 4100")]
    {
        with(setting);
        assert_eq!(provider.embeds(|| assert_eq!(best()[0], found[0])), 21);
    }
    assert_eq!([rows(&postgres, "seq = 7"), rows(&postgres, "dimensions = 5")], ["4", "20"]);

    with("");
    memory(&project, &["forget", found[0].as_str().unwrap(), "--purge"]).ok();
    assert_eq!([rows(&postgres, "seq = 7"), rows(&postgres, "true")], ["0", "76"]);
    with(MODEL);
    assert_eq!(provider.embeds(|| assert_ne!(best()[0], found[0])), 1);

    provider.length.store(9, Ordering::SeqCst);
    assert_has(memory(&project, &["recall", "alpha"]).fails("model"), "--afresh");
    memory(&project, &["index", "--afresh"]).ok();
    assert_eq!([rows(&postgres, "dimensions = 9"), rows(&postgres, "true")], ["19", "19"]);
}

#[test]
fn recall_works_while_the_extension_may_not_be_created_or_is_dropped() {
    let (postgres, provider) = (Postgres::start(), Provider::start());
    postgres.psql("postgres", "CREATE USER app; CREATE SCHEMA toolcell AUTHORIZATION app");
    let project = Project::new(&provider.config(MODEL, Some(&postgres.url("postgres").replace("postgres@", "app@"))));
    fill(&project, 20, &[]);
    let found = recall(&project, "alpha", &[]);
    assert!(!found.is_empty());
    assert_has(project.run(&["doctor"]).ok(), "permission denied to create extension");

    postgres.psql("postgres", "CREATE SCHEMA \"Add-ons\"; GRANT USAGE ON SCHEMA \"Add-ons\" TO app");
    for _ in 0..2 {
        postgres.psql("postgres", "CREATE EXTENSION vector SCHEMA \"Add-ons\"");
        assert_eq!((recall(&project, "alpha", &[]), rows(&postgres, "true")), (found.clone(), "20".into()));
        postgres.psql("postgres", "DROP EXTENSION vector CASCADE");
        assert_eq!(recall(&project, "alpha", &[]), found);
    }
}
