//! Committing staged files, and ending the commits that a crash cut short.

use toolcell_core::{Code, Digest, Error, Result, crash_point};
use toolcell_effects::files::{ChangeSet, Commit};
use toolcell_store::audit::{Entry, Event};
use toolcell_store::commits::{self, Intent};
use toolcell_store::{Durability, Lock, Store, keys};

use crate::workers::blocking;
use crate::{Gate, Home};

/// The right to commit. While it is held, no other commit is under way or half done.
pub struct Turn {
    /// It fails once the turn is lost.
    store: Store,
    _lock: Lock,
}

/// Finishes or reverts any commit that a crash cut short, in whatever project.
pub async fn recover(home: &Home, store: &Store) -> Result<()> {
    if open_here(home, store).await?.is_empty() { Ok(()) } else { take_turn(home, store).await.map(drop) }
}

/// On a shared store, only the machine that has a commit's undo data knows how far it came.
async fn open_here(home: &Home, store: &Store) -> Result<Vec<Intent>> {
    let mut open = store.open_commits().await?;
    open.retain(|intent| !store.is_shared() || home.undo().join(&intent.entry.call_id).exists());
    Ok(open)
}

pub(crate) async fn take_turn(home: &Home, store: &Store) -> Result<Turn> {
    let lock = store.lock_commits().await?;
    let turn = Turn { store: store.under(&lock), _lock: lock };
    for intent in open_here(home, store).await? {
        let folder = home.undo().join(&intent.entry.call_id);
        let (place, entry) = (folder.display().to_string(), &intent.entry);
        let finished = blocking(move || Ok(folder.exists() && Commit::load(&folder)?.recover()?)).await;
        let finished = finished.map_err(|error| {
            let error =
                error.at(format_args!("call {} in {} was cut short in its commit", entry.call_id, entry.project));
            error.hint(format!("put that right and try again, or delete {place} to leave its files as they are"))
        })?;
        crash_point();
        end(&turn.store, intent, finished, "after a crash").await?;
    }
    Ok(turn)
}

async fn end(store: &Store, mut intent: Intent, finished: bool, how: &str) -> Result<()> {
    intent.entry.decisions.push(format!("{} {how}", if finished { "finished" } else { "reverted" }));
    if finished {
        return finish(store, &intent, None).await;
    }
    let along = vec![commits::forget(&intent.entry.call_id)];
    intent.entry.effects.retain(toolcell_core::Action::is_sent);
    store.record(Entry { outcome: Code::Conflict.to_string(), ..intent.entry }, None, along, Durability::Machine).await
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

    /// Fails while another machine has left a commit open under the key.
    pub(crate) async fn refuse_open_commit(&self, key: Digest) -> Result<()> {
        let open = if self.store().is_shared() { self.store().open_commits().await? } else { vec![] };
        let Some(Intent { entry, .. }) = open.iter().find(|intent| intent.key == Some(key)) else { return Ok(()) };
        Err(Error::new(Code::InDoubt, "an earlier attempt was cut short while it changed files on another machine").hint(
            format!(
                "start toolcell there; if that machine is gone, run `toolcell calls resolve {} --happened` or `--not-happened`",
                entry.call_id
            ),
        ))
    }

    /// Ends a commit that another machine left open, on an operator's word. False if there is none.
    pub(crate) async fn resolve_commit(&self, call_id: &str, happened: bool) -> Result<bool> {
        let turn = self.turn_to_commit().await?;
        let is_meant = |intent: &Intent| intent.entry.call_id == call_id && intent.entry.project == self.project().id();
        let Some(intent) = turn.store.open_commits().await?.into_iter().find(is_meant) else { return Ok(false) };
        end(&turn.store, intent, happened, "by an operator's word").await.map(|()| true)
    }

    /// Undo data → intent, on disk → the files → the call's record and its key.
    pub(crate) async fn commit(
        &self,
        turn: &Turn,
        changes: ChangeSet,
        intent: &Intent,
        arguments: Option<&str>,
    ) -> Result<()> {
        let (store, call_id) = (&turn.store, &intent.entry.call_id);
        let folder = self.0.home.undo().join(call_id);
        crate::keepsakes::claim(store, &folder).await?;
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
        match finish(store, intent, arguments).await {
            // The files have changed and the intent says so, which a failure would deny. The next turn ends it.
            Err(error) if error.code == Code::Storage && !store.is_shared() => {
                tracing::warn!("only the intent of call {call_id} is on the record so far: {}", error.message);
                Ok(())
            }
            finished => finished,
        }
    }
}
