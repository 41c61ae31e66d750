mod download;
mod history;
mod recall;
mod upkeep;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};

use async_trait::async_trait;
use tempfile::TempDir;
use toolcell_core::{Code, Error, Result};
use toolcell_store::Store;

use crate::index::words;
use crate::*;

/// Memories with a clock that only the test moves.
struct Rig {
    memories: Memories,
    clock: Arc<AtomicI64>,
    store: Option<(Store, TempDir)>,
}

impl Rig {
    fn in_memory() -> Self {
        Self::on(Memories::in_memory(), None)
    }

    fn stored() -> Self {
        let folder = TempDir::new().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let owner = Owner { project: "p".into(), caller: "ada".into() };
        Self::on(Memories::new(Arc::new(store.clone()), owner), Some((store, folder)))
    }

    fn on(memories: Memories, store: Option<(Store, TempDir)>) -> Self {
        let clock = Arc::new(AtomicI64::new(1_900_000_000_000));
        let own = clock.clone();
        Self { memories: memories.with_clock(move || own.load(Ordering::SeqCst)), clock, store }
    }

    fn embedding_with(mut self, embedder: &Arc<Bag>) -> Self {
        self.memories = self.memories.with_embedder(Some(embedder.clone()));
        self
    }

    fn pass(&self, millis: i64) -> i64 {
        self.clock.fetch_add(millis, Ordering::SeqCst) + millis
    }

    async fn add(&self, text: &str) -> String {
        self.remember(Note::new(text)).await.unwrap().id
    }

    async fn found(&self, query: &str) -> Vec<String> {
        self.recall(&Query::new(query)).await.unwrap().into_iter().map(|hit| hit.memory.text).collect()
    }

    async fn fill(&self, texts: impl IntoIterator<Item = String>) {
        let lines: String =
            texts.into_iter().map(|text| format!("{}\n", serde_json::json!({ "text": text }))).collect();
        self.import(self.read_items(lines.as_bytes(), "t", None).unwrap(), false).await.unwrap();
    }

    /// Everything that stands, by id.
    async fn state(&self) -> Vec<Item> {
        let mut items = vec![];
        let keep = |item: &Item| {
            items.push(item.clone());
            Ok(())
        };
        self.export(Some("*"), keep).await.unwrap();
        items.sort_by(|a, b| a.id().cmp(b.id()));
        items
    }
}

impl std::ops::Deref for Rig {
    type Target = Memories;

    fn deref(&self) -> &Memories {
        &self.memories
    }
}

/// An embedder that knows words by their first four letters, so it finds what the word index does not.
struct Bag {
    name: &'static str,
    embedded: AtomicUsize,
}

impl Bag {
    fn named(name: &'static str) -> Arc<Self> {
        Arc::new(Self { name, embedded: 0.into() })
    }

    fn count(&self) -> usize {
        self.embedded.load(Ordering::SeqCst)
    }
}

#[async_trait]
impl Embedder for Bag {
    fn name(&self) -> &str {
        self.name
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        self.embedded.fetch_add(texts.len(), Ordering::SeqCst);
        let vector = |text: &&str| {
            let mut vector = vec![0.0; 96];
            words::split(text, |word| {
                let term = words::term(self.name, &word[..word.floor_char_boundary(4)]);
                (0..96).for_each(|n| vector[n] += (words::mix(term ^ n as u64) % 201) as f32 - 100.0);
            });
            if text.contains("outage") { Err(Error::new(Code::Model, "down")) } else { Ok(vector) }
        };
        texts.iter().map(vector).collect()
    }
}
