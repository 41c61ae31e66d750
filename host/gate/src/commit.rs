//! Committing staged files, and ending the commits that a crash cut short.

use toolcell_core::{Code, Result, crash_point};
use toolcell_effects::files::{ChangeSet, Commit};
use toolcell_store::audit::{Entry, Event};
use toolcell_store::commits::{self, Intent};
use toolcell_store::{Durability, Lock, Store, keys};

use crate::workers::blocking;
use crate::{Gate, Home};

/// The right to commit. While it is held, no other commit is under way or half done.
pub struct Turn(#[expect(dead_code, reason = "kept for its drop")] Lock);

/// Finishes or reverts any commit that a crash cut short, in whatever project.
pub async fn recover(home: &Home, store: &Store) -> Result<()> {
    if store.open_commits().await?.is_empty() { Ok(()) } else { take_turn(home, store).await.map(drop) }
}

async fn take_turn(home: &Home, store: &Store) -> Result<Turn> {
    let turn = Turn(store.lock_commits().await?);
    for mut intent in store.open_commits().await? {
        let folder = home.undo().join(&intent.entry.call_id);
        let (place, entry) = (folder.display().to_string(), &intent.entry);
        let finished = blocking(move || Ok(folder.exists() && Commit::load(&folder)?.recover()?)).await;
        let finished = finished.map_err(|error| {
            let error =
                error.at(format_args!("call {} in {} was cut short in its commit", entry.call_id, entry.project));
            error.hint(format!("put that right and try again, or delete {place} to leave its files as they are"))
        })?;
        crash_point();
        intent.entry.decisions.push(format!("{} after a crash", if finished { "finished" } else { "reverted" }));
        if finished {
            finish(store, &intent, None).await?;
        } else {
            let along = vec![commits::forget(&intent.entry.call_id)];
            intent.entry.effects.retain(toolcell_core::Action::is_sent);
            let entry = Entry { outcome: Code::Conflict.to_string(), ..intent.entry };
            store.record(entry, None, along, Durability::Machine).await?;
        }
    }
    Ok(turn)
}

async fn finish(store: &Store, intent: &Intent, arguments: Option<&str>) -> Result<()> {
    let mut along = commits::finish(intent);
    along.extend(intent.key.map(|key| keys::succeed(key, &intent.entry.call_id, &intent.result)).transpose()?);
    along.push(Store::outdate_cache(&intent.entry.project));
    crate::memory::record(store, intent.entry.clone(), Some(&intent.result), arguments, along).await
}

impl Gate {
    pub(crate) async fn recover(&self) -> Result<()> {
        recover(&self.0.home, self.store()).await
    }

    pub(crate) async fn turn_to_commit(&self) -> Result<Turn> {
        take_turn(&self.0.home, self.store()).await
    }

    /// Undo data → intent, on disk → the files → the call's record and its key.
    pub(crate) async fn commit(
        &self,
        _: &Turn,
        changes: ChangeSet,
        intent: &Intent,
        arguments: Option<&str>,
    ) -> Result<()> {
        let (store, call_id) = (self.store(), &intent.entry.call_id);
        let folder = self.0.home.undo().join(call_id);
        let commit = blocking(move || changes.prepare(&folder)).await?;
        crash_point();
        let entry = Entry { event: Event::Intent, outcome: Code::InDoubt.to_string(), ..intent.entry.clone() };
        store.record(entry, arguments, vec![commits::intend(intent)?], Durability::Machine).await?;
        crash_point();
        // If it cannot even be reverted, the intent stays open for the next start to try again.
        let applied = blocking(move || match commit.apply() {
            Err(error) if !commit.recover()? => Ok(Err(error)),
            _ => Ok(Ok(())),
        });
        if let Err(error) = applied.await? {
            return store.apply(vec![commits::forget(call_id)]).await.and(Err(error));
        }
        crash_point();
        finish(store, intent, arguments).await
    }
}
