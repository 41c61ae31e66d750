//! The handle on one owner's memories, and the everyday changes.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use toolcell_core::config::Span;
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, Result};
use toolcell_store::{millis, new_id};

use crate::input::{self, DEFAULT_IMPORTANCE, invalid};
use crate::item::{folded, key_slot};
use crate::{
    Backend, Baseline, Changed, Difference, Draft, Embedder, Fact, InMemory, Item, Memory, Note, Operation, Owner,
    Select, Triple, Version,
};

/// The memories of one caller in one project. Making or cloning one costs nothing.
#[derive(Clone)]
pub struct Memories {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) owner: Owner,
    pub(crate) embedder: Option<Arc<dyn Embedder>>,
    pub(crate) run: Option<String>,
    /// Set inside a tool's call, whose changes wait here for its record.
    pub(crate) staged: Option<Arc<Mutex<Vec<Draft>>>>,
    pub(crate) clock: Arc<dyn Fn() -> i64 + Send + Sync>,
}

impl Memories {
    /// Recall is by words alone until it is given an embedder.
    pub fn new(backend: Arc<dyn Backend>, owner: Owner) -> Self {
        Self { backend, owner, embedder: None, run: None, staged: None, clock: Arc::new(toolcell_store::now) }
    }

    /// Memories that last as long as this handle and its clones.
    pub fn in_memory() -> Self {
        let owner = Owner { project: String::new(), caller: toolcell_core::Call::LOCAL.into() };
        Self::new(Arc::new(InMemory::default()), owner)
    }

    /// Also recalls by meaning. Whatever has no vector from this embedder gets one when it is first searched.
    #[must_use]
    pub fn with_embedder(self, embedder: Option<Arc<dyn Embedder>>) -> Self {
        Self { embedder, ..self }
    }

    /// The same owner and embedder over another backend.
    #[must_use]
    pub fn with_backend(self, backend: Arc<dyn Backend>) -> Self {
        Self { backend, ..self }
    }

    /// Another caller's memories in the same project.
    #[must_use]
    pub fn for_caller(&self, caller: &str) -> Self {
        Self { owner: Owner { project: self.owner.project.clone(), caller: caller.into() }, ..self.clone() }
    }

    /// Marks changes as those of an agent run, so that undoing the run covers them.
    #[must_use]
    pub fn in_run(self, run_id: Option<String>) -> Self {
        Self { run: run_id, ..self }
    }

    /// Takes the time, in milliseconds since 1970, from `clock`.
    #[must_use]
    pub fn with_clock(self, clock: impl Fn() -> i64 + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    pub(crate) fn now(&self) -> i64 {
        (self.clock)()
    }

    pub(crate) async fn versions(&self, select: Select<'_>) -> Result<Vec<Version>> {
        self.backend.versions(&self.owner, select).await
    }

    /// Stores a memory. If it cannot be embedded, that is an error and nothing is stored.
    pub async fn remember(&self, note: Note) -> Result<Memory> {
        let Note { text, namespace, mut tags, importance, expires_in, metadata, key, supersedes } = note;
        let (namespace, now) = (input::namespace(namespace.as_deref())?, self.now());
        let lifetime = expires_in.map(|text| clip(&text, 100).parse::<Span>()).transpose();
        let lifetime = lifetime.map_err(|cause| invalid(cause, "say how long the memory should last"))?;
        input::tags(&tags)?;
        let mut seen = std::collections::HashSet::new();
        tags.retain(|tag| seen.insert(folded(tag)));
        let mut memory = Memory {
            id: new_id(),
            namespace: namespace.into(),
            text,
            tags: tags.iter().map(|tag| tag.trim().into()).collect(),
            importance: importance.unwrap_or(DEFAULT_IMPORTANCE),
            metadata,
            key,
            expires: lifetime.map(|span| now.saturating_add(millis(span.0))),
            superseded_by: None,
            created: now,
            updated: now,
        };
        input::check(&Item::Memory(memory.clone()))?;
        let vector = self.embed_new(&memory.text).await?;

        let turn = self.turn().await?;
        let mut drafts = vec![];
        let mut operation = Operation::Remember;
        if let Some(key) = &memory.key
            && let Some(Item::Memory(old)) = self.holder(&key_slot(namespace, key)).await?
            && supersedes.as_ref() != Some(&old.id)
        {
            (memory.id, memory.created, operation) = (old.id, old.created, Operation::Update);
        }
        if let Some(id) = supersedes {
            let old = Memory { superseded_by: Some(memory.id.clone()), ..self.memory_in(namespace, &id).await? };
            drafts.push(Draft::put(Operation::Supersede, Item::Memory(old)));
        }
        drafts.push(Draft::put(operation, Item::Memory(memory.clone())).with_vector(vector));
        self.write(&turn, "remember", drafts).await?;
        Ok(memory)
    }

    /// Stores a triple. Stating one again replaces its confidence, source and metadata.
    pub async fn add_triple(&self, fact: Fact) -> Result<Triple> {
        let namespace = input::namespace(fact.namespace.as_deref())?;
        let mut triple = Triple {
            id: new_id(),
            namespace: namespace.into(),
            subject: fact.subject.trim().into(),
            predicate: fact.predicate.trim().into(),
            object: fact.object.trim().into(),
            confidence: fact.confidence.unwrap_or(1.0),
            source: fact.source,
            metadata: fact.metadata,
            updated: self.now(),
        };
        let (turn, operation) =
            (self.turn().await?, self.restated(&Item::Triple(triple.clone()), &mut triple.id).await?);
        if let Some(source) = &triple.source {
            self.memory_in(namespace, source).await?;
        }
        self.write(&turn, "triple", vec![Draft::put(operation, Item::Triple(triple.clone()))]).await.map(|_| triple)
    }

    /// Saves what a query should recall first: the id of a memory, or some of its text.
    pub async fn add_baseline(&self, namespace: Option<&str>, query: &str, expected: &str) -> Result<Baseline> {
        let namespace = input::namespace(namespace)?.into();
        let mut baseline = Baseline { id: new_id(), namespace, query: query.into(), expected: expected.into() };
        let turn = self.turn().await?;
        let operation = self.restated(&Item::Baseline(baseline.clone()), &mut baseline.id).await?;
        let draft = Draft::put(operation, Item::Baseline(baseline.clone()));
        self.write(&turn, "baseline", vec![draft]).await.map(|_| baseline)
    }

    /// Checks a new item, and gives it the id of the one that it states again, if any.
    async fn restated(&self, item: &Item, id: &mut String) -> Result<Operation> {
        input::check(item)?;
        let Some(old) = self.holder(&item.slot().unwrap_or_default()).await? else { return Ok(Operation::Remember) };
        *id = old.id().into();
        Ok(Operation::Update)
    }

    /// Forgets a memory, a triple or a baseline. Its history stays, so this can be rolled back.
    pub async fn forget(&self, id: &str) -> Result<Changed> {
        let (turn, item) = (self.turn().await?, self.get(id).await?);
        let change_id =
            self.write(&turn, "forget", vec![Draft::remove(Operation::Forget, id, item.namespace())]).await?;
        let changes = vec![Difference { id: id.into(), before: Some(item), after: None }];
        Ok(Changed { change_id, changes, ..Changed::default() })
    }

    /// What has this id now, even if it is superseded or has expired.
    pub async fn get(&self, id: &str) -> Result<Item> {
        let staged = self.staged_drafts().into_iter().rfind(|draft| draft.id == id);
        let item = match staged {
            Some(draft) => draft.item,
            None => self.last_of(&[id.into()]).await?.remove(id).and_then(|version| version.item),
        };
        item.ok_or_else(|| not_found(id))
    }

    /// The memory that has this key, unless it has expired.
    pub async fn value(&self, namespace: Option<&str>, key: &str) -> Result<Option<Memory>> {
        let found = self.holder(&key_slot(input::namespace(namespace)?, key)).await?.and_then(Item::into_memory);
        Ok(found.filter(|memory| memory.expires.is_none_or(|time| time > self.now())))
    }

    /// One in another namespace is not found, so that a tool cannot learn that it exists.
    async fn memory_in(&self, namespace: &str, id: &str) -> Result<Memory> {
        self.get(id).await?.into_memory().filter(|memory| memory.namespace == namespace).ok_or_else(|| not_found(id))
    }

    /// The item that has a slot now. Only the last to have had it can.
    pub(crate) async fn holder(&self, slot: &str) -> Result<Option<Item>> {
        let has_it = |item: &Item| item.slot().as_deref() == Some(slot);
        let staged = self.staged_drafts().into_iter().rfind(|draft| draft.item.as_ref().is_some_and(has_it));
        let id = match staged {
            Some(draft) => Some(draft.id),
            None => self.versions(Select::LastIn(&[slot.into()])).await?.pop().map(|version| version.id),
        };
        let Some(id) = id else { return Ok(None) };
        match self.get(&id).await {
            Err(error) if error.code == Code::NotFound => Ok(None),
            item => item.map(|item| Some(item).filter(has_it)),
        }
    }

    /// The last stored version of each id that has one.
    pub(crate) async fn last_of(&self, ids: &[String]) -> Result<HashMap<String, Version>> {
        let mut found = HashMap::new();
        for ids in ids.chunks(crate::index::PAGE) {
            found.extend(self.versions(Select::LastOf(ids)).await?.into_iter().map(|it| (it.id.clone(), it)));
        }
        Ok(found)
    }
}

pub fn not_found(id: &str) -> Error {
    Error::new(Code::NotFound, format!("there is no memory `{}`", clip(id, 100)))
        .hint("listing or recalling memories shows their ids")
}
