//! The same statements on a real PostgreSQL store.

use std::sync::Arc;
use std::time::Duration;

use toolcell_memory::{Memories, Note, Owner, Query};
use toolcell_store::Store;
use toolcell_store::postgres::{Server, Settings};

use crate::support::postgres::Postgres;

#[tokio::test]
async fn memories_are_recalled_rolled_back_and_purged_on_postgres() {
    let postgres = Postgres::start();
    let server = Server::parse(&postgres.url("postgres"), None, ".".as_ref()).unwrap();
    let settings = Settings { server, schema: "toolcell".into(), connections: 4, lease: Duration::from_secs(30) };
    let (store, project) = Store::connect(settings, "p").unwrap();
    let memories = Memories::new(Arc::new(store.clone()), Owner { project, caller: "ada".into() });
    let best = async |query| memories.recall(&Query::new(query)).await.unwrap().remove(0).memory;

    let lines = String::from_iter((0..600).map(|n| format!("{{\"text\": \"filler {n}\"}}\n")));
    memories.import(memories.read_items(lines.as_bytes(), "t", None).unwrap(), false).await.unwrap();
    let keyed = |text| Note { key: Some("animal".into()), ..Note::new(text) };
    memories.remember(keyed("a zebra\0 grazes")).await.unwrap();
    memories.clone().in_run(Some("r".into())).remember(keyed("an okapi browses")).await.unwrap();
    assert_eq!([best("filler 17").await.text, best("animal").await.text], ["filler 17", "an okapi browses"]);
    memories.rollback(memories.point("r").await.unwrap(), false).await.unwrap();
    assert_eq!(best("animal").await.text, "a zebra\0 grazes");

    memories.purge(&best("zebra").await.id, false).await.unwrap();
    let left = "SELECT COUNT(*) FROM toolcell.memory_versions WHERE body LIKE '%animal%'";
    assert_eq!(postgres.psql("postgres", left).trim(), "0");
    assert_eq!(best("filler 599").await.text, "filler 599");
    store.verify().await.unwrap();
}
