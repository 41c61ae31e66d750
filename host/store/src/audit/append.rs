//! Adding records to the chain.

use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::sync::MutexGuard;
use toolcell_core::{Action, Digest, Error, Result};

use super::{Entry, Head, MAX_KEPT_ARGUMENTS};
use crate::database::sql;
use crate::{Durability, Statement, Store, json, now, random};

const SPIN: Duration = Duration::from_micros(200);

/// A record that lacks only its place.
pub(crate) struct Sealed {
    entry: String,
    salt: Option<Vec<u8>>,
    arguments: Option<String>,
    /// Set by whoever writes it with others.
    written: OnceLock<Result<()>>,
}

impl Sealed {
    fn new(mut entry: Entry, arguments: Option<&str>) -> Result<Self> {
        let salt = random::<16>();
        entry.arguments_digest = arguments.map(|text| Digest::of_parts(&[&salt, text.as_bytes()]));
        entry.time = now();
        // A query is payload, as is a statement past its first word, and the chain is never collected.
        for effect in &mut entry.effects {
            match effect {
                Action::Request { url, .. } => url.truncate(url.find('?').unwrap_or(url.len())),
                Action::Statement { sql, .. } => {
                    *sql = sql.trim_start().chars().take_while(char::is_ascii_alphabetic).take(16).collect();
                }
                _ => {}
            }
        }
        let (salt, arguments) = (arguments.map(|_| salt.to_vec()), arguments.filter(|a| a.len() <= MAX_KEPT_ARGUMENTS));
        let arguments = arguments.map(Into::into);
        Ok(Self { entry: json(&entry)?, salt, arguments, written: OnceLock::new() })
    }
}

impl Store {
    /// Adds `entry` to the chain, in one transaction with `along`, none of which may be a guard.
    pub async fn record(
        &self,
        entry: Entry,
        arguments: Option<&str>,
        along: Vec<Statement>,
        durability: Durability,
    ) -> Result<()> {
        let own = Sealed::new(entry, arguments)?;
        if self.is_shared() {
            return self.post(&own.entry, own.salt, own.arguments.as_deref(), along).await;
        }
        self.append(&mut *self.turn_at_head().await, &[own.into()], &along, durability).await
    }

    /// Adds `entry` in one transaction with those of the other calls that are ending just now, since a
    /// transaction costs far more than a row. It may be writing theirs, so it must be awaited to its end.
    pub async fn record_with_others(&self, entry: Entry, arguments: Option<&str>) -> Result<()> {
        if self.is_shared() {
            return self.record(entry, arguments, vec![], Durability::Process).await;
        }
        let own = Arc::new(Sealed::new(entry, arguments)?);
        self.ending.lock().push(own.clone());
        step_aside().await;
        if own.written.get().is_none() {
            let mut known = self.turn_at_head().await;
            if own.written.get().is_none() {
                let all = std::mem::take(&mut *self.ending.lock());
                let written = self.append(&mut known, &all, &[], Durability::Process).await;
                all.iter().for_each(|record| _ = record.written.set(written.clone()));
            }
        }
        own.written.get().cloned().unwrap_or_else(|| Err(Error::storage("record the call", "the write was cut short")))
    }

    async fn append(
        &self,
        known: &mut Option<Head>,
        records: &[Arc<Sealed>],
        along: &[Statement],
        durability: Durability,
    ) -> Result<()> {
        loop {
            let mut head = match known.take() {
                Some(head) => head,
                None => self.chained_head().await?,
            };
            let inserts = records.iter().map(|record| {
                head = head.then(&record.entry);
                let insert = sql!(
                    "INSERT INTO audit VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
                    head.seq,
                    &record.entry,
                    head.hash,
                    record.salt.clone(),
                    record.arguments.as_ref()
                );
                insert.guard()
            });
            let batch = inserts.chain(along.iter().cloned()).collect();
            // When another process took this place first, read the new end and try again.
            if self.db.run(batch, durability).await?.is_some() {
                *known = Some(head);
                return Ok(());
            }
        }
    }

    /// Another thread's append ends sooner than this task could be put to sleep and woken, and once one waits,
    /// all that follow must queue behind it. So this spins for a moment first.
    async fn turn_at_head(&self) -> MutexGuard<'_, Option<Head>> {
        let mut began = None;
        loop {
            match self.head.try_lock() {
                Ok(turn) => return turn,
                Err(_) if began.get_or_insert_with(Instant::now).elapsed() < SPIN => std::thread::yield_now(),
                Err(_) => return self.head.lock().await,
            }
        }
    }
}

/// Lets the tasks that are ready run first. Unlike tokio's `yield_now`, it waits for no look at the sockets.
pub async fn step_aside() {
    let mut has_waited = false;
    let step = std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    });
    step.await;
}
