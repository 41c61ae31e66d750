//! What an operator does between calls: settle doubt, and collect old data.

use std::fs;
use std::time::Duration;

use serde::Serialize;
use toolcell_core::config::Span;
use toolcell_core::text::clip;
use toolcell_core::{Code, Digest, Error, Result};
use toolcell_store::audit::Event;
use toolcell_store::requests::{self, Request, Response};
use toolcell_store::{Durability, millis, now, orders};

use crate::Gate;
use crate::keepsakes::{keep_only, mark_of};
use crate::workers::blocking;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// Compiled code that has not been used for this long is deleted.
const UNUSED_CODE: Duration = Duration::from_secs(30 * 24 * 3600);

/// What an operator found out about a request in doubt.
pub enum Resolution {
    /// It took effect. A retry gets this response in its place.
    Happened {
        /// The HTTP status.
        status: u16,
        /// The response's body.
        body: String,
    },
    /// It had no effect. A retry sends it.
    NotHappened,
}

/// How much a collection deleted.
#[derive(Clone, Debug, Serialize)]
pub struct Collected {
    /// Commits that can no longer be undone.
    pub undo: usize,
    /// Stored results.
    pub results: usize,
    /// Journaled requests.
    pub requests: usize,
    /// Arguments on the record.
    pub arguments: usize,
    /// Agent runs.
    pub runs: usize,
    /// Of compiled code.
    pub cache_bytes: u64,
}

impl Gate {
    /// Settles the requests that a call left in doubt, and returns them.
    pub async fn resolve(&self, call_id: &str, resolution: Resolution) -> Result<Vec<Request>> {
        let doubted = async || -> Result<Vec<Request>> {
            let all = self.store().in_doubt(self.project().id()).await?;
            Ok(all.into_iter().filter(|request| request.call_id == call_id).collect())
        };
        if self.store().is_shared()
            && self.resolve_commit(call_id, !matches!(resolution, Resolution::NotHappened)).await?
        {
            return Ok(vec![]);
        }
        // No retry may be running on the journal while it changes.
        let key = match doubted().await?.first() {
            Some(request) => Some(self.store().lock_key(request.slot.owner).await?),
            None => None,
        };
        let doubted = doubted().await?;
        if doubted.is_empty() {
            return Err(Error::new(
                Code::NotFound,
                format!("no call `{}` of this project is in doubt", clip(call_id, 100)),
            )
            .hint("`toolcell calls` lists those that are"));
        }
        let (mut along, decision): (Vec<_>, _) = match resolution {
            Resolution::Happened { status, body } => {
                let response = Response { status, body: body.into(), ..Response::default() };
                (
                    doubted.iter().map(|request| requests::resolve(request.slot, &response)).collect::<Result<_>>()?,
                    "it happened",
                )
            }
            Resolution::NotHappened => {
                (doubted.iter().map(|request| requests::forget(request.slot)).collect(), "it did not happen")
            }
        };
        let runs = doubted.iter().filter_map(|request| request.run_id.as_deref());
        along.extend(runs.map(|run| orders::settle(self.project().id(), run)));
        let entry = self.operator_entry(Event::Resolve, call_id, decision.into());
        let store = key.as_ref().map_or_else(|| self.store().clone(), |key| self.store().under(key));
        store.record(entry, None, along, Durability::Machine).await.map(|()| doubted)
    }

    /// Deletes what the project's `[retention]` no longer keeps. The audit chain and the keys stay.
    pub async fn collect(&self) -> Result<Collected> {
        let (store, project, retention) = (self.store(), self.project().id(), &self.project().config.retention);
        let before = |span: Span| now() - millis(span.0);
        let results = store.collect_results(project, before(retention.results)).await?;
        let requests = store.collect_requests(project, before(retention.results.max(retention.undo))).await?;
        // This puts any record that is still on its way onto the chain.
        store.head().await?;
        let arguments = store.collect_arguments(project, before(retention.results)).await?;
        let runs = store.collect_runs(project, before(retention.results)).await?;
        store.collect_evals(project, before(retention.results)).await?;

        let _turn = self.turn_to_commit().await?;
        let (mark, earlier) = (mark_of(store).await?, store.committed_calls().await?);
        let undo = store.collect_commits(project, before(retention.undo)).await?;
        let (gate, commits, approvals) =
            (self.clone(), store.committed_calls().await?, store.collect_approvals().await?);
        let cache_bytes = blocking(move || {
            keep_only(&gate.0.home.undo(), &mark, [&earlier, &commits], Duration::ZERO);
            // A change set is written just before its question is, and read just after that is answered.
            keep_only(&gate.0.home.parked(), &mark, [&[], &approvals], Duration::from_secs(3600));
            Ok(gate.0.sandbox.collect(UNUSED_CODE))
        });
        Ok(Collected { undo, results, requests, arguments, runs, cache_bytes: cache_bytes.await? })
    }

    /// Collects once a day, so that retention holds without anybody running `gc`.
    pub async fn collect_if_due(&self) {
        let folder = self.0.home.state.join("collected");
        let marker = folder.join(Digest::of(self.project().id()).short());
        let age =
            fs::metadata(&marker).and_then(|about| about.modified()).map(|time| time.elapsed().unwrap_or_default());
        if age.as_ref().is_ok_and(|age| *age < DAY) {
            return;
        }
        let _ = fs::create_dir_all(folder).and_then(|()| fs::write(marker, now().to_string()));
        if age.is_ok()
            && let Err(error) = self.collect().await
        {
            tracing::warn!("old data was not collected: {error}");
        }
    }
}
