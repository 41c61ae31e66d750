//! What a guest prints, logs and reports. None of it reaches the host's own stdout.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use toolcell_core::text::clip;
use toolcell_core::{Level, Notice};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use crate::{Host, traps};

/// How much of the end of each stream is kept.
const TAIL: usize = 4096;
const MAX_MESSAGE: usize = 4096;
const MAX_LOGS: u32 = 1000;
/// After this many, progress reports are passed on once in `PROGRESS_GAP`.
const FREE_REPORTS: u32 = 100;
const PROGRESS_GAP: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Voice(Arc<Mutex<State>>);

struct State {
    cap: u64,
    used: u64,
    host: Option<Arc<dyn Host>>,
    /// Of stdout and stderr.
    tails: [Vec<u8>; 2],
    logs: u32,
    reports: u32,
    last_report: Option<(f64, Instant)>,
}

impl State {
    fn spend(&mut self, bytes: usize) -> wasmtime::Result<()> {
        self.used = self.used.saturating_add(bytes as u64);
        if self.used > self.cap { Err(traps::too_much_output(self.cap).into()) } else { Ok(()) }
    }

    fn tell(&self, notice: Notice) {
        if let Some(host) = &self.host {
            host.notice(notice);
        }
    }
}

impl Voice {
    pub fn new(cap: u64, host: Option<Arc<dyn Host>>) -> Self {
        let state = State { cap, used: 0, host, tails: Default::default(), logs: 0, reports: 0, last_report: None };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn stdout(&self) -> Pipe {
        Pipe { voice: self.clone(), is_stderr: false }
    }

    pub fn stderr(&self) -> Pipe {
        Pipe { voice: self.clone(), is_stderr: true }
    }

    pub fn log(&self, level: Level, message: &str) -> wasmtime::Result<()> {
        let mut state = self.0.lock();
        state.spend(message.len())?;
        state.logs = state.logs.saturating_add(1);
        if state.logs <= MAX_LOGS {
            state.tell(Notice::Log { level, message: clip(message, MAX_MESSAGE).into() });
        } else if state.logs == MAX_LOGS + 1 {
            state.tell(Notice::Log { level: Level::Warn, message: format!("lines after {MAX_LOGS} are dropped") });
        }
        Ok(())
    }

    pub fn progress(&self, done: f64, total: Option<f64>, message: Option<&str>) {
        let mut state = self.0.lock();
        let is_due =
            |(last, at): (f64, Instant)| done > last && (state.reports < FREE_REPORTS || at.elapsed() >= PROGRESS_GAP);
        if done.is_finite() && state.last_report.is_none_or(is_due) {
            (state.reports, state.last_report) = (state.reports.saturating_add(1), Some((done, Instant::now())));
            let message = message.map(|message| clip(message, MAX_MESSAGE).into());
            state.tell(Notice::Progress { done, total: total.filter(|total| total.is_finite()), message });
        }
    }

    /// Logs what was printed, and returns the end of stderr.
    pub fn finish(&self) -> String {
        let state = self.0.lock();
        let [out, err] = state.tails.each_ref().map(|tail| String::from_utf8_lossy(tail));
        for (name, text) in [("stdout", &out), ("stderr", &err)].into_iter().filter(|(_, text)| !text.is_empty()) {
            state.tell(Notice::Log { level: Level::Debug, message: format!("{name}: {}", text.trim_end()) });
        }
        err.into()
    }
}

#[derive(Clone)]
pub struct Pipe {
    voice: Voice,
    is_stderr: bool,
}

impl IsTerminal for Pipe {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Pipe {
    /// Only WASI 0.3 writes this way, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for Pipe {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut state = self.voice.0.lock();
        state.spend(bytes.len()).map_err(StreamError::Trap)?;
        let tail = &mut state.tails[usize::from(self.is_stderr)];
        tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL)..]);
        tail.drain(..tail.len().saturating_sub(TAIL));
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(1 << 20)
    }
}

#[async_trait]
impl Pollable for Pipe {
    async fn ready(&mut self) {}
}
