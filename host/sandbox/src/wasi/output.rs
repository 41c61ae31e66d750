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

/// How much of each end of a stream is kept. Go puts the cause of a crash first, and Python last.
const HEAD: usize = 1024;
const TAIL: usize = 3072;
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
    excerpts: [Excerpt; 2],
    /// All of it, when it is the result.
    stdout: Option<Vec<u8>>,
    logs: u32,
    reports: u32,
    last_report: Option<(f64, Instant)>,
}

#[derive(Default)]
struct Excerpt {
    head: Vec<u8>,
    left_out: usize,
    tail: Vec<u8>,
}

impl Excerpt {
    fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend_from_slice(head);
        let surplus = (self.tail.len() + rest.len()).saturating_sub(TAIL);
        let from_tail = self.tail.drain(..surplus.min(self.tail.len())).len();
        self.tail.extend_from_slice(&rest[surplus - from_tail..]);
        self.left_out += surplus;
    }

    fn text(&self) -> String {
        let gap = if self.left_out == 0 { String::new() } else { format!("\n… ({} more bytes)\n", self.left_out) };
        String::from_utf8_lossy(&[&self.head, gap.as_bytes(), &self.tail].concat()).into()
    }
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
        let state = State {
            cap,
            used: 0,
            host,
            excerpts: Default::default(),
            stdout: None,
            logs: 0,
            reports: 0,
            last_report: None,
        };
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

    /// Makes stdout the result, for [`take_stdout`](Self::take_stdout).
    pub fn keep_stdout(&self) {
        self.0.lock().stdout = Some(vec![]);
    }

    pub fn take_stdout(&self) -> Vec<u8> {
        self.0.lock().stdout.take().unwrap_or_default()
    }

    pub fn stderr_excerpt(&self) -> String {
        self.0.lock().excerpts[1].text()
    }

    /// Logs what was printed, lets go of the host, and returns both ends of stderr.
    pub fn finish(&self) -> String {
        let mut state = self.0.lock();
        let [out, err] = state.excerpts.each_ref().map(Excerpt::text);
        for (name, text) in [("stdout", &out), ("stderr", &err)].into_iter().filter(|(_, text)| !text.is_empty()) {
            state.tell(Notice::Log { level: Level::Debug, message: format!("{name}: {}", text.trim_end()) });
        }
        state.host = None;
        err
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
        match &mut state.stdout {
            Some(result) if !self.is_stderr => result.extend_from_slice(&bytes),
            _ => state.excerpts[usize::from(self.is_stderr)].push(&bytes),
        }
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
