//! Taking back the changes to files and memories of a call or a run.

use serde::Serialize;
use toolcell_core::policy::Verdict;
use toolcell_core::text::clip;
use toolcell_core::{Action, Call, Code, Error, Identity, Result};
use toolcell_effects::files::{self, Commit};
use toolcell_store::audit::{Entry, Event};
use toolcell_store::commits::{Committed, Intent};
use toolcell_store::runs::Owner;
use toolcell_store::{millis, new_id, now};

use crate::Gate;
use crate::workers::blocking;

/// What an undo did, or would do in a dry run.
#[derive(Clone, Debug, Serialize)]
pub struct Undone {
    /// An undo can itself be undone by this id.
    pub call_id: Option<String>,
    /// The changes that it makes.
    pub effects: Vec<Action>,
    /// The write requests and statements that were sent, which nothing can take back.
    pub not_undone: Vec<Action>,
}

impl Gate {
    /// Puts back what the call or run `id` changed. Fails with `conflict` rather than destroy a later
    /// edit, and with `not_found` if it had no effects or its undo data has been collected.
    pub async fn undo(&self, id: &str, dry_run: bool) -> Result<Undone> {
        self.undo_as(Call::LOCAL, None, id, dry_run).await
    }

    /// [`Self::undo`] for a caller, to whom another's call or run is not found.
    pub async fn undo_as(&self, caller: &str, identity: Option<&Identity>, id: &str, dry_run: bool) -> Result<Undone> {
        let owner = Owner { project: self.project().id().into(), caller: caller.into() };
        let (store, turn) = (self.store(), self.turn_to_commit().await?);
        let (commits, requests) = (store.commits_by(&owner, id).await?, store.requests_by(&owner, id).await?);
        let (memories, shown) = (self.undoing_memories(&owner, id).await?, clip(id, 100));
        let changed_nothing = commits.is_empty() && memories.is_none();
        // Requests are kept for longer than undo data, and must not make it seem that no file was changed.
        let kept = self.project().config.retention.undo;
        if changed_nothing && requests.iter().all(|request| request.time < now() - millis(kept.0)) {
            return Err(Error::new(
                Code::NotFound,
                format!("no call or run `{shown}` of this project has anything to undo"),
            )
            .hint(format!("`toolcell audit list` shows calls and their effects; undo data is kept for {kept}")));
        }
        let result = memories.unwrap_or_default();
        if !changed_nothing && result.effects.is_empty() && commits.iter().all(|commit| commit.undone) {
            return Err(Error::new(Code::Conflict, format!("`{shown}` has been undone already"))
                .hint("to get its changes back, undo that undo; `toolcell audit list` has its id"));
        }
        if let Some(identity) = identity.filter(|_| !dry_run) {
            for commit in commits.iter().filter(|commit| !commit.undone) {
                self.check_undo(identity, commit).await?;
            }
        }
        let sent = requests.into_iter().map(|sent| match Action::sent(&sent.method, &sent.url, None) {
            Action::Statement { connection, sql, .. } => {
                Action::Statement { connection, sql, applied: sent.state != toolcell_store::requests::State::Sent }
            }
            request => request,
        });
        let undoes: Vec<_> = commits.into_iter().filter(|commit| !commit.undone).map(|commit| commit.call_id).collect();
        let folders: Vec<_> = undoes.iter().map(|call_id| self.0.home.undo().join(call_id)).collect();
        if store.is_shared() && !folders.iter().all(|folder| folder.exists()) {
            return Err(Error::new(Code::NotFound, format!("`{shown}` changed files on another machine"))
                .hint("undo it there, since that machine has the undo data"));
        }
        let load = move || folders.iter().map(|folder| Commit::load(folder)).collect::<Result<Vec<_>>>();
        let changes = blocking(move || files::undo(&load()?)).await?;
        let mut undone = Undone {
            call_id: None,
            effects: [changes.actions(), result.effects.clone()].concat(),
            not_undone: sent.collect(),
        };
        if !dry_run && (!changes.is_empty() || result.memories.is_some()) {
            let entry = Entry {
                effects: undone.effects.clone(),
                caller: owner.caller,
                ..self.operator_entry(Event::Undo, &new_id(), format!("undo {shown}"))
            };
            undone.call_id = Some(entry.call_id.clone());
            match changes.is_empty() {
                true => crate::memory::record(store, entry, Some(&result), None, vec![]).await?,
                false => self.commit(&turn, changes, &Intent { entry, key: None, result, undoes }, None).await?,
            }
        }
        Ok(undone)
    }

    /// An undo changes the same files as its call, so it is for a caller who could still make that call alone.
    async fn check_undo(&self, identity: &Identity, Committed { call_id, tool, .. }: &Committed) -> Result<()> {
        let rule = match self.find(tool, Some(identity)).await {
            Ok(found) if found.verdict.is_denied() || matches!(found.verdict, Verdict::SecondPerson(_)) => {
                found.verdict.rule()
            }
            // Such as the undo of an undo.
            Err(error) if error.code == Code::UnknownTool => return Ok(()),
            other => return other.map(drop),
        };
        Err(Error::new(Code::Denied, format!("you may not undo a call of `{tool}` alone, since {rule}"))
            .hint(format!("an operator can run `toolcell undo {call_id}`")))
    }

    /// The record of something that the operator did.
    pub(crate) fn operator_entry(&self, event: Event, call_id: &str, decision: String) -> Entry {
        Entry {
            event,
            project: self.project().id().into(),
            call_id: call_id.into(),
            tool: event.to_string(),
            caller: Call::LOCAL.into(),
            outcome: "ok".into(),
            decisions: vec![decision],
            ..Entry::default()
        }
    }
}
