//! The writing end of a run: events gather, and go to the store in one batch before anything costly.

use std::time::Duration;

use toolcell_core::text::one_line;
use toolcell_core::{Code, Error, Result, crash_point};
use toolcell_store::runs::{self, Owner};
use toolcell_store::{Lock, Statement, Store, now};

use crate::{Event, Record};

pub(crate) struct Journal {
    store: Store,
    /// The run's number in the store.
    pub run: i64,
    /// The place of the next event.
    pub seq: u64,
    unwritten: Vec<Record>,
    with: Vec<Statement>,
    _lock: Lock,
}

/// The right to drive or delete a run.
pub(crate) async fn lock(store: &Store, owner: &Owner, id: &str) -> Result<Lock> {
    store.lock_run(owner, id).await?.ok_or_else(|| {
        Error::new(Code::Conflict, format!("run `{}` is going on in another process", one_line(id)))
            .hint("wait for it to end, or stop that process")
    })
}

impl Record {
    pub(crate) fn new(seq: u64, elapsed: Duration, event: Event) -> Self {
        Self { seq, at: now().unsigned_abs(), elapsed_ms: elapsed.as_millis() as u64, event }
    }
}

impl Journal {
    pub fn new(store: &Store, lock: Lock, run: i64, seq: u64) -> Self {
        Self { store: store.clone(), run, seq, unwritten: Vec::new(), with: Vec::new(), _lock: lock }
    }

    pub fn push(&mut self, record: Record) {
        self.seq += 1;
        self.unwritten.push(record);
    }

    /// Adds a statement to the next batch.
    pub fn with(&mut self, statement: Statement) {
        self.with.push(statement);
    }

    /// Writes what has gathered, and returns it. After a failure it is still there for another try.
    ///
    /// There is no fsync: the gate's, before an effect, covers every earlier write.
    pub async fn flush(&mut self) -> Result<Vec<Record>> {
        if self.unwritten.is_empty() {
            return Ok(Vec::new());
        }
        let events = self.unwritten.iter().map(|record| runs::append(self.run, record.seq, record));
        let batch = events.chain(self.with.iter().cloned().map(Ok)).collect::<Result<_>>()?;
        crash_point();
        if !self.store.apply(batch).await? {
            return Err(Error::new(Code::Conflict, "another process has taken the run over or deleted it"));
        }
        crash_point();
        self.with.clear();
        Ok(std::mem::take(&mut self.unwritten))
    }
}
