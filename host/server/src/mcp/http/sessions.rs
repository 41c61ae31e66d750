//! The sessions of revisions up to 2025-11-25. Each belongs to its caller: to anybody else it does not exist.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::model::{LoggingLevel, RequestId};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use toolcell_core::{Answer, Cancel};

use super::shared::Shared;

/// A session with no request and no open stream for this long is over.
pub const IDLE: Duration = Duration::from_secs(60 * 60);
/// Few clients end their sessions, so a caller's next one takes the place of their least recently used.
const MAX_PER_CALLER: usize = 2048;
const MAX_SESSIONS: usize = 65_536;
const SWEEP: Duration = Duration::from_secs(60);

pub struct Session {
    pub can_elicit: bool,
    pub log_level: Mutex<LoggingLevel>,
    pub shared: Option<Shared>,
    traffic: Mutex<Traffic>,
}

#[derive(Default)]
struct Traffic {
    /// Numbers the calls and the questions.
    serial: i64,
    /// Dropping a sender cancels its call. Careless clients use one id for several.
    calls: HashMap<i64, (RequestId, oneshot::Sender<()>)>,
    questions: HashMap<i64, oneshot::Sender<Answer>>,
    /// Ends the stream that GET opened.
    stream: Option<CancellationToken>,
}

/// Keeps a call within reach of `notifications/cancelled`.
pub struct Entry(Arc<Session>, i64);

impl Drop for Entry {
    fn drop(&mut self) {
        self.0.traffic.lock().calls.remove(&self.1);
    }
}

impl Session {
    pub fn new(can_elicit: bool, log_level: LoggingLevel, shared: Option<Shared>) -> Self {
        // Replicas number their questions apart, within what any JSON reader holds exactly.
        let serial = shared.as_ref().map_or(0, |_| (u64::from_le_bytes(toolcell_store::random()) >> 12).cast_signed());
        Self {
            can_elicit,
            log_level: log_level.into(),
            shared,
            traffic: Traffic { serial, ..Traffic::default() }.into(),
        }
    }

    pub fn begin_call(self: &Arc<Self>, id: RequestId) -> (Entry, Cancel) {
        let ((sender, cancelled), mut traffic) = (oneshot::channel(), self.traffic.lock());
        traffic.serial += 1;
        let serial = traffic.serial;
        traffic.calls.insert(serial, (id, sender));
        (Entry(self.clone(), serial), Box::pin(async move { drop(cancelled.await) }))
    }

    /// Whether there was such a call.
    pub fn cancel(&self, id: &RequestId) -> bool {
        self.traffic.lock().calls.extract_if(|_, (own, _)| own == id).count() > 0
    }

    /// Returns the id under which the client is asked.
    pub fn begin_question(&self, answer: oneshot::Sender<Answer>) -> i64 {
        let mut traffic = self.traffic.lock();
        traffic.questions.retain(|_, answer| !answer.is_closed());
        traffic.serial += 1;
        let serial = traffic.serial;
        traffic.questions.insert(serial, answer);
        serial
    }

    /// Whether the question was open. Only the first answer counts.
    pub fn answer(&self, question: i64, answer: Answer) -> bool {
        self.traffic.lock().questions.remove(&question).map(|sender| sender.send(answer)).is_some()
    }

    /// A notification goes out on one stream only, so a new stream ends the one before.
    pub fn begin_stream(&self, ended: CancellationToken) {
        self.traffic.lock().stream.replace(ended).inspect(CancellationToken::cancel);
    }

    pub fn end_stream(&self) {
        self.traffic.lock().stream.take().inspect(CancellationToken::cancel);
    }

    pub fn end(&self) {
        let mut traffic = self.traffic.lock();
        traffic.calls.clear();
        traffic.questions.clear();
        traffic.stream.take().inspect(CancellationToken::cancel);
    }
}

struct Kept {
    session: Arc<Session>,
    used: Instant,
}

impl Kept {
    /// Requests and streams hold their session.
    fn is_busy(&self) -> bool {
        Arc::strong_count(&self.session) > 1
    }

    /// Counts a busy session as used just now.
    fn is_live(&mut self, now: Instant) -> bool {
        if self.is_busy() {
            self.used = now;
        }
        now.saturating_duration_since(self.used) < IDLE
    }
}

#[derive(Default)]
pub struct Sessions {
    by_caller: HashMap<String, HashMap<String, Kept>>,
    /// No fewer than there are.
    count: usize,
    swept: Option<Instant>,
}

impl Sessions {
    /// The id of a new session, or `None` if there is no room.
    pub fn begin(&mut self, caller: &str, can_elicit: bool, now: Instant) -> Option<String> {
        let id = crate::mcp::new_token();
        self.keep(caller, &id, Session::new(can_elicit, LoggingLevel::Info, None), now).map(|_| id)
    }

    /// `None` if there is no room.
    pub fn keep(&mut self, caller: &str, id: &str, session: Session, now: Instant) -> Option<Arc<Session>> {
        if self.swept.is_none_or(|swept| now.saturating_duration_since(swept) > SWEEP) {
            self.by_caller.retain(|_, own| {
                own.retain(|_, kept| kept.is_live(now));
                !own.is_empty()
            });
            (self.count, self.swept) = (self.by_caller.values().map(HashMap::len).sum(), Some(now));
        }
        let own = self.by_caller.entry(caller.into()).or_default();
        if own.len() >= MAX_PER_CALLER || self.count >= MAX_SESSIONS {
            let (oldest, _) = own.iter().filter(|(_, kept)| !kept.is_busy()).min_by_key(|(_, kept)| kept.used)?;
            own.remove(&oldest.clone());
        } else {
            self.count += 1;
        }
        let session = Arc::new(session);
        own.insert(id.into(), Kept { session: session.clone(), used: now });
        Some(session)
    }

    pub fn find(&mut self, caller: &str, id: &str, now: Instant) -> Option<Arc<Session>> {
        let kept = self.by_caller.get_mut(caller)?.get_mut(id)?;
        kept.is_live(now).then(|| {
            kept.used = now;
            kept.session.clone()
        })
    }

    /// Cancels its calls too. False if there is no such session.
    pub fn end(&mut self, caller: &str, id: &str) -> bool {
        let kept = self.by_caller.get_mut(caller).and_then(|own| own.remove(id));
        self.count -= usize::from(kept.is_some());
        kept.inspect(|kept| kept.session.end()).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_expires_unless_it_is_used_or_held() {
        let (mut sessions, start) = (Sessions::default(), Instant::now());
        let [idle, used, held] = [(); 3].map(|()| sessions.begin("ann", false, start).unwrap_or_default());
        let _stream = sessions.find("ann", &held, start);
        assert!(sessions.find("ann", &used, start + IDLE / 2).is_some());
        assert_eq!(
            [&idle, &used, &held].map(|id| sessions.find("ann", id, start + IDLE).is_some()),
            [false, true, true]
        );
        sessions.begin("bob", false, start + IDLE * 3);
        assert_eq!(sessions.count, 2);
    }

    #[test]
    fn a_caller_with_too_many_loses_only_their_own_oldest() {
        let (mut sessions, start) = (Sessions::default(), Instant::now());
        let [bobs, first] = ["bob", "ann"].map(|caller| sessions.begin(caller, false, start).unwrap_or_default());
        (0..MAX_PER_CALLER).for_each(|_| drop(sessions.begin("ann", false, start + Duration::from_secs(1))));
        assert!(sessions.find("ann", &first, start).is_none() && sessions.find("bob", &bobs, start).is_some());
        assert_eq!(sessions.count, MAX_PER_CALLER + 1);
    }
}
