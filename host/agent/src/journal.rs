//! The writing end of a run: events gather, and go to the store in one batch before anything costly.

use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use toolcell_core::text::one_line;
use toolcell_core::{Code, Error, Result, Tenure, crash_point};
use toolcell_store::runs::{self, Owner};
use toolcell_store::{Lock, Statement, Store, now};

use crate::sink::Audience;
use crate::{Event, Record, Update};

/// All the agents of a run write to one.
pub(crate) struct Journal {
    store: Store,
    /// The run's number in the store.
    pub run: i64,
    pending: Mutex<Pending>,
    /// Keeps batches in order. One whose writer was cancelled stays here, for the next to finish.
    writing: tokio::sync::Mutex<Option<Write>>,
    /// For the run's calls, which must start no effect once the run is lost.
    pub tenure: Option<Tenure>,
    _lock: Lock,
}

struct Write {
    applied: BoxFuture<'static, Result<bool>>,
    /// How much of what is pending it holds.
    events: usize,
    statements: usize,
}

struct Pending {
    seq: u64,
    records: Vec<Record>,
    with: Vec<Statement>,
}

/// The right to drive or delete a run.
pub(crate) async fn lock(store: &Store, owner: &Owner, id: &str) -> Result<Lock> {
    store.lock_run(owner, id).await?.ok_or_else(|| {
        Error::new(Code::Conflict, format!("run `{}` is going on in another process", one_line(id)))
            .hint("wait for it to end, or stop that process")
    })
}

impl Record {
    pub(crate) fn new(seq: u64, elapsed: Duration, frame: String, event: Event) -> Self {
        Self { seq, at: now().unsigned_abs(), elapsed_ms: elapsed.as_millis() as u64, frame, event }
    }
}

impl Journal {
    pub fn new(store: &Store, lock: Lock, run: i64, seq: u64) -> Self {
        let pending = Mutex::new(Pending { seq, records: Vec::new(), with: Vec::new() });
        Self {
            store: store.under(&lock),
            run,
            pending,
            writing: Default::default(),
            tenure: lock.tenure(),
            _lock: lock,
        }
    }

    /// The place of the next event.
    pub fn seq(&self) -> u64 {
        self.pending.lock().seq
    }

    pub fn push(&self, record: Record) {
        let mut pending = self.pending.lock();
        pending.seq += 1;
        pending.records.push(record);
    }

    /// Adds a statement to the next batch.
    pub fn with(&self, statement: Statement) {
        self.pending.lock().with.push(statement);
    }

    /// Writes what has gathered, and then tells of it. After a failure it is still there for another try.
    ///
    /// There is no fsync: the gate's, before an effect, covers every earlier write.
    pub async fn flush(&self, audience: &Audience) -> Result<()> {
        let due = self.seq();
        let mut writing = self.writing.lock().await;
        self.finish(&mut writing, audience).await?;
        // An agent whose events went in another's batch does not wait for a write of later ones.
        if self.pending.lock().records.first().is_none_or(|record| record.seq >= due) {
            return Ok(());
        }
        *writing = Some(self.begin()?);
        self.finish(&mut writing, audience).await
    }

    fn begin(&self) -> Result<Write> {
        let Pending { records, with, .. } = &*self.pending.lock();
        let events = records.iter().map(|record| runs::append(self.run, record.seq, record));
        let (batch, store) = (events.chain(with.iter().cloned().map(Ok)).collect::<Result<_>>()?, self.store.clone());
        crash_point();
        let applied = Box::pin(async move { store.apply(batch).await });
        Ok(Write { applied, events: records.len(), statements: with.len() })
    }

    async fn finish(&self, writing: &mut Option<Write>, audience: &Audience) -> Result<()> {
        let Some(write) = writing else { return Ok(()) };
        let (applied, events, statements) = ((&mut write.applied).await, write.events, write.statements);
        *writing = None;
        if !applied? {
            return Err(Error::new(Code::Conflict, "another process has taken the run over or deleted it"));
        }
        crash_point();
        let written: Vec<_> = {
            let mut pending = self.pending.lock();
            pending.with.drain(..statements);
            pending.records.drain(..events).collect()
        };
        written.iter().for_each(|record| audience.tell(Update::Recorded(record)));
        Ok(())
    }
}
