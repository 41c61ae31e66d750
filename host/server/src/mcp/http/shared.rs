//! Sessions on a store that replicas share.
//!
//! A session is a note in the store. Each replica that meets it keeps its own calls, questions and stream, and a
//! message that is about another's is added to the note, which a replica reads again while it has any of those.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::{LoggingLevel, RequestId};
use serde::{Deserialize, Serialize};
use toolcell_core::{Answer, Digest, Outcome, Result};
use toolcell_store::Store;

use super::sessions::{IDLE, Session, Sessions};

/// How soon a call hears from another replica.
const CALL_POLL: Duration = Duration::from_millis(200);
/// How soon a stream does. Most sessions have one all the time, and it has only to end.
pub const STREAM_POLL: Duration = Duration::from_secs(10);
/// A session that is in use gets a new lifetime this often.
const RENEWAL: Duration = Duration::from_secs(60);
/// Of a session's signals, this many of the latest are kept.
const MAX_SIGNALS: usize = 256;
/// A call with a longer id is cancelled only at its own replica.
const MAX_ID: usize = 256;

/// What a client says about its session.
#[derive(Clone, Serialize, Deserialize)]
pub enum Signal {
    Cancel(RequestId),
    Answer(i64, Answer),
    Level(LoggingLevel),
    /// It opens a new stream.
    Listen,
}

#[derive(Serialize, Deserialize)]
struct Note {
    can_elicit: bool,
    log_level: LoggingLevel,
    /// Of all its signals so far.
    count: usize,
    latest: VecDeque<Signal>,
}

/// A session's place in the store.
pub struct Shared {
    store: Store,
    name: Digest,
    /// How many of its signals have been acted on here.
    heard: Mutex<usize>,
}

fn name(caller: &str, id: &str) -> Digest {
    Digest::of_parts(&[b"mcp session", caller.as_bytes(), id.as_bytes()])
}

/// The id of a new session.
pub async fn begin(store: &Store, caller: &str, can_elicit: bool) -> Result<String> {
    let note = Note { can_elicit, log_level: LoggingLevel::Info, count: 0, latest: VecDeque::new() };
    let id = crate::mcp::new_token();
    store.leave_note(name(caller, &id), &note, IDLE).await.map(|()| id)
}

/// False if there is no such session.
pub async fn end(store: &Store, caller: &str, id: &str) -> Result<bool> {
    Ok(store.take_note::<Note>(name(caller, id)).await?.is_some())
}

/// This replica's part of a session, up to date. `None` also where there is no room for it.
pub async fn find(store: &Store, here: &Mutex<Sessions>, caller: &str, id: &str) -> Result<Option<Arc<Session>>> {
    let name = name(caller, id);
    let note = read(store, name).await?;
    let (mut here, now) = (here.lock(), Instant::now());
    let Some(note) = note else {
        here.end(caller, id);
        return Ok(None);
    };
    let session = here.find(caller, id, now).or_else(|| {
        let shared = Shared { store: store.clone(), name, heard: note.count.into() };
        here.keep(caller, id, Session::new(note.can_elicit, note.log_level, Some(shared)), now)
    });
    Ok(session.inspect(|session| session.catch_up(&note)))
}

async fn read(store: &Store, name: Digest) -> Result<Option<Note>> {
    match store.note::<Note>(name).await? {
        Some((_, left)) if left + RENEWAL < IDLE => store.change_note(name, IDLE, |_| {}).await,
        found => Ok(found.map(|(note, _)| note)),
    }
}

impl Session {
    /// Acts on a signal, here or wherever it belongs.
    pub async fn signal(&self, signal: Signal) -> Result<()> {
        let is_settled =
            self.hear(&signal) || matches!(&signal, Signal::Cancel(RequestId::String(id)) if id.len() > MAX_ID);
        let Some(Shared { store, name, .. }) = self.shared.as_ref().filter(|_| !is_settled) else { return Ok(()) };
        let add = |note: &mut Note| {
            if let Signal::Level(level) = &signal {
                note.log_level = *level;
            }
            note.count += 1;
            note.latest.push_back(signal.clone());
            note.latest.drain(..note.latest.len().saturating_sub(MAX_SIGNALS));
        };
        if let Some(note) = store.change_note(*name, IDLE, add).await? {
            self.catch_up(&note);
        }
        Ok(())
    }

    /// Whether it was about something here, and so is nobody else's business.
    fn hear(&self, signal: &Signal) -> bool {
        match signal {
            Signal::Cancel(id) => return self.cancel(id),
            Signal::Answer(question, answer) => return self.answer(*question, *answer),
            Signal::Level(level) => *self.log_level.lock() = *level,
            Signal::Listen => self.end_stream(),
        }
        false
    }

    fn catch_up(&self, note: &Note) {
        let Some(shared) = &self.shared else { return };
        let mut heard = shared.heard.lock();
        let Some(new) = note.count.checked_sub(*heard) else { return };
        note.latest.iter().skip(note.latest.len().saturating_sub(new)).for_each(|signal| _ = self.hear(signal));
        (*heard, *self.log_level.lock()) = (note.count, note.log_level);
    }

    /// Keeps hearing from the other replicas, if there are any.
    pub async fn watch(self: Arc<Self>, poll: Duration) -> Infallible {
        while let Some(Shared { store, name, .. }) = &self.shared {
            tokio::time::sleep(poll).await;
            match read(store, *name).await {
                Ok(Some(note)) => self.catch_up(&note),
                Ok(None) => {
                    self.end();
                    break;
                }
                Err(_) => {}
            }
        }
        std::future::pending().await
    }
}

/// The call of a session, within reach of the other replicas.
pub fn watched(session: Option<&Arc<Session>>, call: BoxFuture<'static, Outcome>) -> BoxFuture<'static, Outcome> {
    let Some(session) = session.filter(|session| session.shared.is_some()).cloned() else { return call };
    async move {
        tokio::select! {
            outcome = call => outcome,
            never = session.watch(CALL_POLL) => match never {},
        }
    }
    .boxed()
}
