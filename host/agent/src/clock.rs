//! A run's working time, which stands still while a person decides.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use toolcell_core::{Answer, Approver, Question};

pub(crate) struct Clock {
    time: Mutex<Time>,
    restarted: Notify,
}

struct Time {
    /// What had passed at `since`.
    before: Duration,
    since: Instant,
    open_questions: usize,
}

impl Time {
    fn elapsed(&self) -> Duration {
        self.before + if self.open_questions == 0 { self.since.elapsed() } else { Duration::ZERO }
    }
}

impl Clock {
    pub fn starting_at(before: Duration) -> Arc<Self> {
        let time = Mutex::new(Time { before, since: Instant::now(), open_questions: 0 });
        Arc::new(Self { time, restarted: Notify::new() })
    }

    pub fn elapsed(&self) -> Duration {
        self.time.lock().elapsed()
    }

    /// Completes when the clock shows `deadline`; with none, never.
    pub async fn reaches(&self, deadline: Option<Duration>) {
        let Some(deadline) = deadline else { return std::future::pending().await };
        loop {
            let restarted = self.restarted.notified();
            let (elapsed, stopped) = {
                let time = self.time.lock();
                (time.elapsed(), time.open_questions > 0)
            };
            match deadline.saturating_sub(elapsed) {
                Duration::ZERO => return,
                _ if stopped => restarted.await,
                left => tokio::time::sleep(left).await,
            }
        }
    }

    /// An approver that stops the clock while `inner` asks.
    pub fn stopped_by(self: &Arc<Self>, inner: Arc<dyn Approver>) -> Arc<dyn Approver> {
        Arc::new(Untimed { clock: self.clone(), inner })
    }

    fn count_question(&self, change: isize) {
        let mut time = self.time.lock();
        let open_questions = time.open_questions.saturating_add_signed(change);
        *time = Time { before: time.elapsed(), since: Instant::now(), open_questions };
        self.restarted.notify_waiters();
    }
}

struct Untimed {
    clock: Arc<Clock>,
    inner: Arc<dyn Approver>,
}

#[async_trait]
impl Approver for Untimed {
    async fn ask(&self, question: &Question) -> Answer {
        /// A question that expires is dropped, not answered.
        struct Open<'a>(&'a Clock);

        impl Drop for Open<'_> {
            fn drop(&mut self) {
                self.0.count_question(-1);
            }
        }

        self.clock.count_question(1);
        let _open = Open(&self.clock);
        self.inner.ask(question).await
    }
}

#[cfg(test)]
mod tests {
    use toolcell_core::{Digest, Subject};

    use super::*;

    struct Away;

    #[async_trait]
    impl Approver for Away {
        async fn ask(&self, _: &Question) -> Answer {
            std::future::pending().await
        }
    }

    #[tokio::test]
    async fn it_stands_still_until_the_question_is_dropped() {
        let clock = Clock::starting_at(Duration::ZERO);
        let subject = Subject::Call { reason: String::new(), arguments: String::new() };
        let question =
            Question { tool: "t".into(), call_id: "c".into(), digest: Digest::of(""), subject, kinds: vec![] };
        let approver = clock.stopped_by(Arc::new(Away));
        let mut asking = approver.ask(&question);
        assert!(futures::poll!(&mut asking).is_pending());
        let before = clock.elapsed();
        let mut deadline = Box::pin(clock.reaches(Some(before + Duration::from_millis(1))));
        assert!(tokio::time::timeout(Duration::from_millis(10), &mut deadline).await.is_err());
        assert_eq!(clock.elapsed(), before);
        drop(asking);
        deadline.await;
    }
}
