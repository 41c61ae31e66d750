//! Reading a run from any event on, and then following it as it goes.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use parking_lot::RwLock;
use tokio::sync::broadcast::{self, error::RecvError};
use toolcell_core::Result;
use toolcell_store::Store;

use crate::{Event, Owner, Record, run};

/// A follower that is further behind loses text, and reads the records from the store.
const BACKLOG: usize = 1024;
/// How often the store is asked about a run that is silent here, as one in another process is.
const POLL: Duration = Duration::from_millis(250);

/// Something that happened in a run. Its text is a model's or a tool's: make it harmless before showing it.
#[derive(Clone, Debug)]
pub enum Followed {
    /// An event of the journal. None is ever missed or repeated.
    Record(Arc<Record>),
    /// A piece of a reply. The `replied` event has the whole text.
    Text {
        /// The agent's place, as in [`Record::frame`].
        frame: String,
        /// The piece.
        text: String,
        /// Whether that agent's answer would be the run's.
        answer: bool,
    },
    /// The text since that agent's last `requested` event was of an attempt that failed.
    Discarded {
        /// The agent's place.
        frame: String,
    },
}

/// With the number of records that came before it.
type Signal = (u64, Followed);

/// Connects the runs that this process drives with their followers. Clones share everything.
#[derive(Clone, Default)]
pub struct Live(Arc<RwLock<HashMap<String, broadcast::Sender<Signal>>>>);

impl Live {
    pub(crate) fn key(owner: &Owner, run_id: &str) -> String {
        format!("{:?} {:?} {run_id}", owner.project, owner.caller)
    }

    /// `followed` is called only if somebody follows.
    pub(crate) fn send(&self, key: &str, after: u64, followed: impl FnOnce() -> Followed) {
        if let Some(sender) = self.0.read().get(key) {
            let _ = sender.send((after, followed()));
        }
    }

    /// Follows a run of `owner` from the event `from` on. It hears text from now on, so it may be made
    /// before the run starts; the run must exist by the first [`Follower::next`].
    pub fn follow(&self, store: &Store, owner: Owner, run_id: &str, from: u64) -> Follower {
        let key = Self::key(&owner, run_id);
        let signals = self.0.write().entry(key.clone()).or_insert_with(|| broadcast::channel(BACKLOG).0).subscribe();
        Follower {
            live: self.clone(),
            key,
            signals,
            store: store.clone(),
            owner,
            run_id: run_id.into(),
            run: None,
            next: from.min(i64::MAX.unsigned_abs()),
            ready: VecDeque::new(),
            stale: true,
            stopped: false,
            ended: false,
        }
    }
}

/// One reader of a run.
pub struct Follower {
    live: Live,
    key: String,
    signals: broadcast::Receiver<Signal>,
    store: Store,
    owner: Owner,
    run_id: String,
    run: Option<i64>,
    /// The first record that has not been taken in.
    next: u64,
    ready: VecDeque<Followed>,
    /// The store may have more.
    stale: bool,
    /// The latest record is `stopped`.
    stopped: bool,
    ended: bool,
}

impl Follower {
    /// `None` once the run has stopped, or its process has died, and all has been read.
    pub async fn next(&mut self) -> Option<Result<Followed>> {
        while self.ready.is_empty() && !self.ended {
            if let Err(error) = self.advance().await {
                self.ended = true;
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }

    /// The same, as a stream.
    pub fn into_stream(self) -> impl Stream<Item = Result<Followed>> + Send {
        futures::stream::unfold(self, |mut follower| async { Some((follower.next().await?, follower)) })
    }

    async fn advance(&mut self) -> Result<()> {
        // What was heard comes first, since only that has the text in its place between the records.
        if self.signals.is_empty() && (self.stale || self.stopped) {
            // Looked at first, so that a run that ends meanwhile is not taken for a dead one.
            let driven = self.store.is_driven(&self.owner, &self.run_id).await?;
            let records = self.read().await?;
            if self.signals.is_empty() {
                records.into_iter().for_each(|record| self.take(Arc::new(record)));
                (self.stale, self.ended) = (false, !driven || self.stopped);
            }
            return Ok(());
        }
        match tokio::time::timeout(POLL, self.signals.recv()).await {
            Ok(Ok((after, followed))) => {
                if after > self.next {
                    let missed = self.read().await?.into_iter().take_while(|record| record.seq < after);
                    missed.for_each(|record| self.take(Arc::new(record)));
                }
                match followed {
                    _ if after != self.next => {}
                    Followed::Record(record) => self.take(record),
                    text => self.ready.push_back(text),
                }
            }
            Ok(Err(RecvError::Lagged(_) | RecvError::Closed)) | Err(_) => self.stale = true,
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<Vec<Record>> {
        let run = match self.run {
            Some(run) => run,
            None => *self.run.insert(run::find(&self.store, &self.owner, &self.run_id).await?.number),
        };
        run::read(&self.store, run, self.next).await
    }

    fn take(&mut self, record: Arc<Record>) {
        (self.next, self.stopped) = (record.seq + 1, matches!(record.event, Event::Stopped { .. }));
        self.ready.push_back(Followed::Record(record));
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let mut runs = self.live.0.write();
        // Let go of under the lock, so that of two who leave at once, one is the last.
        self.signals = broadcast::channel(1).1;
        if runs.get(&self.key).is_some_and(|sender| sender.receiver_count() == 0) {
            runs.remove(&self.key);
        }
    }
}
