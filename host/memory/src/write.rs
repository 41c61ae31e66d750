//! The one way in which history grows: drafts become versions, under the owner's lock.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use toolcell_core::{Action, Code, Digest, Error, Result};
use toolcell_store::audit::{Entry, Event};
use toolcell_store::{Statement, memories, new_id, random};

use crate::backend::stored;
use crate::index::vectors::Named;
use crate::{Erasure, Guard, Item, Memories, Operation, Select, Version};

/// How many changes one call may make. An audit record lists up to this many one by one.
pub const MAX_CHANGES: usize = 256;

/// A version that has no place in history yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Draft {
    pub(crate) id: String,
    pub(crate) namespace: String,
    pub(crate) operation: Operation,
    pub(crate) item: Option<Item>,
    salt: String,
    /// The vector of its text, in hex, under its name among the derived pieces. It is stored with the version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    vector: Option<(String, String)>,
}

impl Draft {
    pub(crate) fn put(operation: Operation, item: Item) -> Self {
        let (id, namespace) = (item.id().into(), item.namespace().into());
        Self { id, namespace, operation, item: Some(item), salt: hex::encode(random::<16>()), vector: None }
    }

    pub(crate) fn remove(operation: Operation, id: &str, namespace: &str) -> Self {
        Self { id: id.into(), namespace: namespace.into(), operation, item: None, salt: String::new(), vector: None }
    }

    pub(crate) fn with_vector(self, vector: Option<(String, Vec<u8>)>) -> Self {
        Self { vector: vector.map(|(name, bytes)| (name, hex::encode(bytes))), ..self }
    }

    pub(crate) fn vector(&self) -> Option<(String, Vec<u8>)> {
        self.vector.as_ref().and_then(|(name, bytes)| Some((name.clone(), hex::decode(bytes).ok()?)))
    }

    fn digest(&self) -> Digest {
        memories::digest(&self.salt, &self.id, &serde_json::to_vec(&self.item).unwrap_or_default())
    }

    /// The drafts as an audit record and a call's `effects` list them: with no text.
    pub fn actions(drafts: &[Self]) -> Vec<Action> {
        if drafts.len() > MAX_CHANGES {
            let digest = memories::digest_of_all(drafts.iter().map(Self::digest));
            return vec![Action::Memories { count: drafts.len() as u64, digest }];
        }
        let action = |draft: &Self| Action::Memory {
            change: draft.operation.to_string(),
            namespace: draft.namespace.clone(),
            id: draft.id.clone(),
            digest: draft.digest(),
        };
        drafts.iter().map(action).collect()
    }
}

/// The right to add to an owner's history. A call's staged changes need none until they commit.
pub struct Turn(#[expect(dead_code, reason = "kept for its drop")] Option<Guard>);

/// Statements that add to the history in the store. Nobody else can add to it while this lives.
pub struct Prepared {
    /// To be applied in the transaction of a call's record.
    pub statements: Vec<Statement>,
    _turn: Turn,
}

impl Memories {
    pub(crate) async fn turn(&self) -> Result<Turn> {
        Ok(Turn(if self.staged.is_some() { None } else { Some(self.backend.lock(&self.owner, "history").await?) }))
    }

    pub(crate) fn staged_drafts(&self) -> Vec<Draft> {
        self.staged.as_ref().map(|staged| staged.lock().clone()).unwrap_or_default()
    }

    /// Makes one change, and gives its id unless it is staged or empty.
    pub(crate) async fn write(&self, turn: &Turn, command: &str, drafts: Vec<Draft>) -> Result<Option<String>> {
        if let Some(staged) = &self.staged {
            let mut staged = staged.lock();
            if staged.len() + drafts.len() > MAX_CHANGES {
                let error = Error::new(Code::Limit, format!("the tool changed more than {MAX_CHANGES} memories"));
                return Err(error.hint("ask it for less; `toolcell memory import` takes any number"));
            }
            staged.extend(drafts);
            return Ok(None);
        }
        if drafts.is_empty() {
            return Ok(None);
        }
        let change = new_id();
        self.append(turn, command, &change, drafts, None).await.map(|()| Some(change))
    }

    pub(crate) async fn append(
        &self,
        _: &Turn,
        command: &str,
        change: &str,
        drafts: Vec<Draft>,
        erasure: Option<Erasure>,
    ) -> Result<()> {
        let record = Entry {
            event: Event::Memory,
            project: self.owner.project.clone(),
            caller: self.owner.caller.clone(),
            call_id: change.into(),
            run_id: self.run.clone(),
            tool: format!("memory {command}"),
            outcome: "ok".into(),
            effects: Draft::actions(&drafts),
            ..Entry::default()
        };
        let (versions, vectors) = self.place_with_vectors(change, drafts).await?;
        self.backend.append(&self.owner, versions, record, erasure).await?;
        if !vectors.is_empty() {
            // The change has been made, and a vector that is lost is made again.
            let _ = self.backend.derive(&self.owner, &[], vectors).await;
        }
        Ok(())
    }

    /// Turns the drafts of the call `call_id` into statements. The backend must be the store that they are applied to.
    pub async fn prepare(&self, call_id: &str, drafts: Vec<Draft>) -> Result<Prepared> {
        let turn = self.turn().await?;
        let (versions, vectors) = self.place_with_vectors(call_id, drafts).await?;
        let mut statements = stored::statements(&self.owner, versions)?;
        statements.extend(vectors.into_iter().map(|(name, bytes)| memories::keep(&self.owner, name, bytes)));
        Ok(Prepared { statements, _turn: turn })
    }

    async fn place_with_vectors(&self, change: &str, drafts: Vec<Draft>) -> Result<(Vec<Version>, Named)> {
        let mut vectors: HashMap<_, _> = drafts.iter().filter_map(|it| Some((it.salt.clone(), it.vector()?))).collect();
        let versions = self.place(self.last().await?.as_ref(), change, drafts).await?;
        let vectors = versions.iter().filter_map(|version| vectors.remove(&version.salt)).collect();
        Ok((versions, vectors))
    }

    pub(crate) async fn last(&self) -> Result<Option<Version>> {
        Ok(self.versions(Select::LastAt(i64::MAX)).await?.pop())
    }

    /// Numbers the drafts from after `last`. They may have waited, so this is where two rules are kept: what was
    /// purged stays purged, and whatever takes a slot puts out the item that has it.
    pub(crate) async fn place(&self, last: Option<&Version>, change: &str, drafts: Vec<Draft>) -> Result<Vec<Version>> {
        if drafts.is_empty() {
            return Ok(vec![]);
        }
        let slot_of = |item: &Option<Item>| item.as_ref().and_then(Item::slot);
        let slots: Vec<_> = drafts.iter().filter_map(|draft| slot_of(&draft.item)).collect();
        let mut ids: Vec<_> = drafts.iter().map(|draft| draft.id.clone()).collect();
        for slots in slots.chunks(crate::index::PAGE) {
            ids.extend(self.versions(Select::LastIn(slots)).await?.into_iter().map(|version| version.id));
        }
        let stored = self.last_of(&ids).await?;
        let mut holders: HashMap<_, _> =
            stored.values().filter_map(|it| Some((slot_of(&it.item)?, it.id.clone()))).collect();
        let mut latest: HashMap<_, _> =
            stored.values().map(|it| (it.id.clone(), (it.seq, slot_of(&it.item)))).collect();

        let (first, time) = last.map_or((0, self.now()), |last| (last.seq + 1, last.time.max(self.now())));
        let mut versions = Vec::with_capacity(drafts.len());
        for draft in drafts {
            if draft.item.is_some() && stored.get(&draft.id).is_some_and(|it| it.operation == Operation::Purge) {
                continue;
            }
            let rival = slot_of(&draft.item).and_then(|slot| holders.get(&slot)).filter(|id| **id != draft.id);
            let put_out = rival.map(|id| Draft::remove(Operation::Forget, id, &draft.namespace));
            for Draft { id, namespace, operation, item, salt, .. } in put_out.into_iter().chain([draft]) {
                let (seq, slot) = (first + versions.len() as u64, slot_of(&item));
                let (previous, freed) = latest.insert(id.clone(), (seq, slot.clone())).unzip();
                freed.flatten().map(|freed| holders.remove(&freed));
                holders.extend(slot.map(|slot| (slot, id.clone())));
                // The last version of what was purged always says so.
                let was_purged = stored.get(&id).is_some_and(|it| it.operation == Operation::Purge);
                let operation = if was_purged { Operation::Purge } else { operation };
                let (change, run) = (change.into(), self.run.clone());
                versions.push(Version { seq, id, previous, time, change, run, operation, namespace, item, salt });
            }
        }
        Ok(versions)
    }
}
