//! Hearing a run as it goes.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use toolcell_core::text::harmless_json;
use toolcell_core::{Error, Notice, Observer, Result};
use toolcell_models::{Event as Attempt, ToolCall};

use crate::{Agent, Phase, Record};

/// Something that happens in a run. Its text is the model's or a tool's: make it harmless before showing it.
#[derive(Clone, Copy, Debug)]
pub enum Update<'a> {
    /// An event is now in the journal. The other updates are not kept.
    Recorded(&'a Record),
    /// A piece of a reply, or a failed attempt at one, by an agent whose answer would be the run's.
    Model(toolcell_models::Event<'a>),
    /// The same by any other agent of the tree.
    Aside {
        /// Its place, as in [`Record::frame`].
        frame: &'a str,
        /// What happened.
        event: toolcell_models::Event<'a>,
    },
    /// A call is about to run.
    ToolStarted(&'a ToolCall),
    /// A running tool has something to say.
    Notice {
        /// The tool's name.
        tool: &'a str,
        /// A log line or its progress.
        notice: &'a Notice,
    },
    /// A rate limit holds the run up.
    Waiting(std::time::Duration),
}

/// Hears runs. It is called from inside the loop, so it should be quick.
pub trait Sink: Send + Sync {
    /// Takes one update.
    fn update(&self, run_id: &str, update: Update<'_>);
}

impl<F: Fn(&str, Update<'_>) + Send + Sync> Sink for F {
    fn update(&self, run_id: &str, update: Update<'_>) {
        self(run_id, update);
    }
}

/// The sinks of one run.
pub(crate) struct Audience {
    run_id: String,
    sinks: Vec<Arc<dyn Sink>>,
}

impl Audience {
    pub fn new(agent: &Agent, run_id: &str, own: Vec<Arc<dyn Sink>>) -> Self {
        Self { run_id: run_id.into(), sinks: [agent.sinks.clone(), own].concat() }
    }

    pub fn tell(&self, update: Update<'_>) {
        self.sinks.iter().for_each(|sink| sink.update(&self.run_id, update));
    }

    /// `answer` is whether the answer of the agent in `frame` would be the run's.
    pub fn stream(&self, frame: &str, answer: bool, event: Attempt<'_>) {
        self.tell(if answer { Update::Model(event) } else { Update::Aside { frame, event } });
    }
}

impl Observer for Audience {
    fn notice(&self, tool: &str, notice: Notice) {
        self.tell(Update::Notice { tool, notice: &notice });
    }
}

/// Adds each journaled event to a file, one JSON object a line. Several processes may share the file.
pub struct JsonLines {
    path: PathBuf,
    /// Gone after a write has failed.
    file: Mutex<Option<File>>,
}

impl JsonLines {
    /// A new file is private to the user, since it holds prompts and results.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::options().append(true).create(true).mode(0o600).open(path).map_err(|error| {
            Error::config(format!("cannot write events to `{}`: {error}", path.display()))
                .hint("name a file in a folder that exists and is writable")
        })?;
        Ok(Self { path: path.into(), file: Mutex::new(Some(file)) })
    }
}

impl Sink for JsonLines {
    fn update(&self, run_id: &str, update: Update<'_>) {
        let Update::Recorded(record) = update else { return };
        let mut file = self.file.lock();
        let Some(open) = file.as_mut() else { return };
        let line = serde_json::to_string(&record.traced(run_id)).map_err(io::Error::from);
        // One write, so that lines from two processes do not mix.
        if let Err(error) = line.and_then(|line| open.write_all((harmless_json(&line) + "\n").as_bytes())) {
            tracing::warn!("no more events are written to `{}`: {error}", self.path.display());
            *file = None;
        }
    }
}

impl Record {
    /// The record with its run and phase, as traces show it.
    pub fn traced<'a>(&'a self, run_id: &'a str) -> impl Serialize + 'a {
        #[derive(Serialize)]
        struct Traced<'a> {
            run_id: &'a str,
            phase: Phase,
            #[serde(flatten)]
            record: &'a Record,
        }

        Traced { run_id, phase: self.event.phase(), record: self }
    }
}
