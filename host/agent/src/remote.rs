//! A child that runs elsewhere.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use toolcell_core::config::agent::{Moment, Stage};
use toolcell_core::{Error, Identity, Part, Result};
use toolcell_models::{Delta, Event as Attempt, Message};

use crate::driver::Driver;
use crate::{Controls, Event, Owner, Site};

/// An agent that another program runs. Our policy and budget do not reach into it.
#[async_trait]
pub trait Remote: Send + Sync {
    /// Gets its answer. The code `parked` parks the run; after any error, a resume calls this again.
    async fn run(&self, errand: &Errand<'_>) -> Result<String>;
}

/// What a remote agent is asked.
pub struct Errand<'a> {
    /// Text and attachments.
    pub prompt: &'a [Part],
    /// The conversation before it.
    pub history: &'a [Message],
    /// The same on every resume, and for no other errand.
    pub key: &'a str,
    /// The run that it is part of.
    pub run_id: &'a str,
    /// Whose run that is.
    pub owner: &'a Owner,
    /// What a server has verified about the caller.
    pub identity: Option<&'a Arc<Identity>>,
    /// Who answers questions, and whether this is a dry run.
    pub controls: &'a Controls,
    /// Once it is set, stop the other side and fail with `cancelled`.
    pub cancel: &'a CancellationToken,
    /// What was last given to [`Self::save`] before the run stopped.
    pub saved: Option<&'a Value>,
    site: &'a Site<'a>,
    may_stream: bool,
    streamed: AtomicBool,
}

impl Errand<'_> {
    /// Journals what a resume needs, such as the id of the other side's task. It must hold no secret.
    pub async fn save(&self, state: Value) -> Result<()> {
        self.site.record(Event::Saved { state })?;
        self.site.flush().await
    }

    /// Streams a piece of the answer, unless a guardrail or a hook must see it first.
    pub fn emit(&self, text: &str) {
        if self.may_stream {
            self.streamed.store(true, Ordering::Relaxed);
            self.site.tell(Attempt::Delta(Delta::Text(text)));
        }
    }

    /// Lists a question in the report of the parked run.
    pub fn waits_for(&self, approval_id: impl Into<String>) {
        self.site.drive.ledger.lock().approvals.push(approval_id.into());
    }
}

impl Driver<'_> {
    pub(crate) async fn run_remote(&mut self) -> Result<()> {
        let (site, state) = (self.site, &self.state);
        let (agent, controls) = (site.lineage.agent, &site.drive.controls);
        let remote =
            site.lineage.member.remote.as_ref().ok_or_else(|| Error::config("a remote agent has no address"))?;
        site.flush().await?;
        let errand = Errand {
            prompt: state.transcript.question_parts(),
            history: state.transcript.history(),
            key: &format!("{}:{}", site.drive.key_prefix, site.frame),
            run_id: site.run_id(),
            owner: &agent.owner,
            identity: site.identity(),
            controls,
            cancel: &site.halt,
            saved: state.saved.as_ref(),
            site,
            may_stream: site.lineage.guardrails(Stage::Output).is_empty()
                && site.lineage.hooks(Moment::Chunk).is_empty(),
            streamed: AtomicBool::new(false),
        };
        let mut text = match &controls.replay {
            Some(recording) => recording.answer(&site.frame)?,
            None => remote.run(&errand).await?,
        };
        agent.redact(&mut text);
        site.guard(Stage::Output, vec![&mut text]).await?;
        if !errand.streamed.load(Ordering::Relaxed) {
            site.release(&text).await?;
        }
        self.answer(text, None)
    }
}
