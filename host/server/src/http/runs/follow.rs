//! Reading a run as it goes: from its log while this process drives it, and otherwise from the store.

use std::collections::VecDeque;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio_util::sync::DropGuard;
use toolcell_agent::{Event, Owner, Record, Report, Run};
use toolcell_core::{Code, Error, Result};

use super::{Cursor, Live, RunEvent};
use crate::http::error::crashed;
use crate::http::{ApiError, App};

/// How often the store is asked about a run that another process drives.
const POLL: Duration = Duration::from_millis(200);

/// A run's events. Dropping it leaves the run going.
pub struct Following {
    app: App,
    owner: Owner,
    id: String,
    cursor: Cursor,
    live: Option<Live>,
    /// Events that are not in the log.
    ready: VecDeque<RunEvent>,
    /// Text may have been missed.
    has_gap: bool,
    is_over: bool,
    _cancel: Option<DropGuard>,
}

impl Following {
    pub(super) fn new(app: &App, owner: Owner, id: &str, cursor: Cursor, live: Option<Live>) -> Self {
        let (app, id, ready) = (app.clone(), id.into(), VecDeque::new());
        Self { app, owner, id, cursor, live, ready, has_gap: false, is_over: false, _cancel: None }
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The place after the latest event.
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// Ties the run to its reader, for a protocol that has no way to come back to it.
    #[must_use]
    pub fn cancel_on_drop(mut self) -> Self {
        self._cancel = self.live.as_ref().map(|live| live.cancel.clone().drop_guard());
        self
    }

    /// The next event. The future can be dropped with nothing lost.
    pub async fn next(&mut self) -> Option<RunEvent> {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Some(self.pass(event));
            }
            if self.is_over {
                return None;
            }
            match self.look().await {
                Ok(Some(event)) => return Some(self.pass(event)),
                Ok(None) => {}
                Err(error) => self.end(RunEvent::Lost(error)),
            }
        }
    }

    /// Waits until the run has stopped.
    pub async fn report(mut self) -> Result<Report> {
        if let Some(report) = OptionFuture::from(self.live.as_mut().map(Live::ended)).await {
            return report;
        }
        loop {
            match self.next().await {
                Some(RunEvent::Done(report)) => return Ok(*report),
                Some(RunEvent::Lost(error)) => return Err(error),
                Some(_) => {}
                None => return Run::open(self.app.gate().store(), &self.owner, &self.id).await?.report(),
            }
        }
    }

    fn pass(&mut self, event: RunEvent) -> RunEvent {
        let cursor = &mut self.cursor;
        match &event {
            RunEvent::Record(record) => {
                (cursor.records, cursor.step) = (record.seq + 1, 0);
                if matches!(record.event, Event::Requested { .. }) {
                    cursor.draft = (0, 0);
                }
            }
            RunEvent::Text(text) => {
                let mut sum = crc32fast::Hasher::new_with_initial(cursor.draft.1);
                sum.update(text.as_bytes());
                cursor.draft = (cursor.draft.0 + text.len(), sum.finalize());
            }
            RunEvent::Discarded => cursor.draft = (0, 0),
            _ => {}
        }
        event
    }

    /// Gives an event of the log, or makes some ready, or waits for news.
    async fn look(&mut self) -> Result<Option<RunEvent>> {
        self.live = self.live.take().or_else(|| self.app.0.runs.live(&self.owner.caller, &self.id));
        let Some(live) = &mut self.live else { return Box::pin(self.look_in_store()).await.map(|()| None) };
        let (first, end) = {
            let log = live.log.borrow_and_update();
            if let Some((event, step)) = log.read(self.cursor) {
                self.cursor.step = step;
                return Ok(Some(event));
            }
            (log.first(), log.end.clone())
        };
        match (first, end) {
            (Some(first), _) if self.cursor.records < first => {
                if !Box::pin(self.read_stored(first)).await? {
                    return Err(Error::new(Code::NotFound, "the run has been deleted"));
                }
            }
            (Some(_), Some(report)) => self.finish(report?),
            // This process did not come to drive it after all.
            (None, Some(_)) => self.live = None,
            (_, None) => live.log.changed().await.map_err(|_| crashed("run"))?,
        }
        Ok(None)
    }

    async fn look_in_store(&mut self) -> Result<()> {
        let gate = self.app.gate();
        // Looked at first, so that a run that ends meanwhile has all its records read.
        let is_driven = gate.store().is_driven(&self.owner, &self.id).await?;
        self.has_gap = true;
        if self.read_stored(u64::MAX).await? {
            return Ok(());
        }
        if is_driven {
            let pause = self.app.stopping().run_until_cancelled(tokio::time::sleep(POLL)).await;
            return pause.ok_or_else(|| ApiError::unavailable("the server is stopping").into());
        }
        let run = Run::open(gate.store(), &self.owner, &self.id).await?;
        let report = run.report()?;
        // Otherwise it has just been resumed.
        if run.records().len() as u64 <= self.cursor.records && report.status != toolcell_agent::Status::Running {
            self.finish(report);
        }
        Ok(())
    }

    /// Whether there were unread records before `end`.
    async fn read_stored(&mut self, end: u64) -> Result<bool> {
        let gate = self.app.gate();
        let Some(run) = gate.store().find_run(&self.owner, &self.id).await? else { return Ok(false) };
        let records: Vec<Record> = gate.store().events(run.number, self.cursor.records).await?;
        let records = records.into_iter().take_while(|record| record.seq < end);
        self.ready.extend(records.map(|record| RunEvent::Record(record.into())));
        self.has_gap = true;
        Ok(!self.ready.is_empty())
    }

    /// Gives what the reader lacks of the answer, such as all of one that came from the cache.
    fn finish(&mut self, report: Report) {
        let (length, sum) = self.cursor.draft;
        match report.output.as_deref().map(|answer| (answer, answer.split_at_checked(length))) {
            Some((_, Some((read, rest)))) if crc32fast::hash(read.as_bytes()) == sum => {
                self.ready.extend((!rest.is_empty()).then(|| RunEvent::Text(rest.into())));
            }
            Some((answer, _)) if self.has_gap => {
                self.ready.extend([RunEvent::Discarded, RunEvent::Text(answer.into())])
            }
            _ => {}
        }
        self.end(RunEvent::Done(report.into()));
    }

    fn end(&mut self, last: RunEvent) {
        self.ready.push_back(last);
        self.is_over = true;
    }
}
