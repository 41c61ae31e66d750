//! Memories in a call: answering the cell, and storing what it staged with the call's record.

use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use serde::Deserialize;
use toolcell_core::{Code, Error, Result};
use toolcell_memory::{Draft, Embedder, Grant, Memories, Owner, Session, embedder};
use toolcell_sandbox::Control;
use toolcell_store::audit::Entry;
use toolcell_store::keys::Success;
use toolcell_store::{Durability, Statement, Store};

use crate::flight::Flight;
use crate::{Gate, Home, Project};

/// Kept by the gate, so that a local model is loaded once.
pub type LazyEmbedder = OnceLock<Result<Option<Arc<dyn Embedder>>>>;

fn in_store(store: &Store, project: &str, caller: &str) -> Memories {
    Memories::new(Arc::new(store.clone()), Owner { project: project.into(), caller: caller.into() })
}

impl Project {
    /// A caller's memories, for a program that runs no tools. Otherwise use [`Gate::memories`].
    pub fn memories(&self, home: &Home, store: &Store, caller: &str) -> Result<Memories> {
        Ok(in_store(store, self.id(), caller).with_embedder(self.embedder(home)?))
    }

    fn embedder(&self, home: &Home) -> Result<Option<Arc<dyn Embedder>>> {
        embedder(&self.config, self.env(), self.root(), &home.cache)
    }
}

impl Gate {
    /// A caller's memories in this project, embedded as `[memory]` says.
    pub fn memories(&self, caller: &str) -> Result<Memories> {
        let embedder = self.0.embedder.get_or_init(|| self.project().embedder(&self.0.home)).clone()?;
        Ok(in_store(self.store(), self.project().id(), caller).with_embedder(embedder))
    }

    /// What takes back the changes that `id` made to an owner's memories. `None` if it made none, and without effects
    /// if nothing is left to take back.
    pub(crate) async fn undoing_memories(&self, owner: &Owner, id: &str) -> Result<Option<Success>> {
        let Some(drafts) = in_store(self.store(), &owner.project, &owner.caller).undoing(id).await? else {
            return Ok(None);
        };
        let mut result = Success::default();
        stage(&mut result, drafts).map(|()| Some(result))
    }
}

fn stage(result: &mut Success, drafts: Vec<Draft>) -> Result<()> {
    if !drafts.is_empty() {
        result.effects.extend(Draft::actions(&drafts));
        let staged = serde_json::to_value(drafts);
        result.memories = Some(staged.map_err(|cause| Error::storage("encode memories", cause))?.into());
    }
    Ok(())
}

impl Flight {
    /// Answers a cell's request. Passing a cap ends the call.
    pub async fn memory_request(&self, control: &Control, operation: &str, arguments: &str) -> Result<String> {
        let answer = self.memory_session()?.request(operation, arguments).await;
        answer.inspect_err(|error| {
            if error.code == Code::Limit {
                control.end(error.clone());
            }
        })
    }

    fn memory_session(&self) -> Result<Arc<Session>> {
        let session = &mut self.notes.lock().memory;
        if let Some(session) = session {
            return Ok(session.clone());
        }
        let granted = &self.tool.granted;
        let grant = Grant {
            declared: granted.component.manifest().capabilities.memories.clone(),
            granted: granted.section.memories.clone(),
            read_only: self.tool.is_read_only(),
            bounds: granted.bounds.clone(),
        };
        let memories = self.gate.memories(&self.entry.caller)?;
        Ok(session.insert(Arc::new(Session::new(memories, grant, self.denials.clone()))).clone())
    }

    /// Adds what the last attempt staged to its result.
    pub fn stage_memories(&self, result: &mut Success) -> Result<()> {
        let session = self.notes.lock().memory.take();
        session.map_or(Ok(()), |session| stage(result, session.drafts()))
    }
}

/// Records a call or an undo, with the memories that its `result` has staged in the same transaction.
pub async fn record(
    store: &Store,
    entry: Entry,
    result: Option<&Success>,
    arguments: Option<&str>,
    mut along: Vec<Statement>,
) -> Result<()> {
    let mut _prepared = None;
    if let Some(staged) = result.and_then(|result| result.memories.as_deref()).filter(|_| !entry.dry_run) {
        let drafts = Vec::deserialize(staged).map_err(|cause| Error::storage("read memories", cause))?;
        let memories = in_store(store, &entry.project, &entry.caller).in_run(entry.run_id.clone());
        along.append(&mut _prepared.insert(memories.prepare(&entry.call_id, drafts).boxed().await?).statements);
    }
    if along.is_empty() {
        return store.record_with_others(entry, arguments).await;
    }
    store.record(entry, arguments, along, Durability::Process).await
}
