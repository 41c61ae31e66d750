//! What is brought into a run before it, and kept after it.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use toolcell_core::config::agent::Stage;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Identity, Result};
use toolcell_models::Spend;

use crate::driver::{Driver, cancelled};
use crate::guardrail::is_block;
use crate::text::words;
use crate::{Event, Owner, Signal};

/// More would crowd the question out of most windows.
const MAX_TEXT_BYTES: usize = 256 << 10;

/// A source of what an agent should know, such as memories or the tables of a database.
/// Each step is journaled, so a resume does not take it again. An error is only a warning.
#[async_trait]
pub trait Background: Send + Sync {
    /// Labels what it brings. It differs from the names of the agent's other backgrounds.
    fn name(&self) -> &str;

    /// Called once, after the question has passed the guardrails.
    async fn bring(&self, occasion: &Occasion<'_>) -> Result<Brought>;

    /// Called once the answer has passed them, but not in a dry run or a replay. Gives the memories stored.
    async fn keep(&self, _occasion: &Occasion<'_>, _answer: &str) -> Result<u64> {
        Ok(0)
    }
}

/// The run that a background is asked about.
pub struct Occasion<'a> {
    /// The run's id.
    pub run_id: &'a str,
    /// The agent's name.
    pub agent: &'a str,
    /// Whose run it is.
    pub owner: &'a Owner,
    /// What a server has verified about the caller.
    pub identity: Option<&'a Arc<Identity>>,
    /// The names of the tools that the agent may call for this caller.
    pub tools: Vec<&'a str>,
    /// The session that the run is a turn of.
    pub session: Option<&'a str>,
    /// The words of the prompt.
    pub question: &'a str,
    /// The same after a crash, and for no other agent or run.
    pub key: &'a str,
}

/// What a background has for a question.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Brought {
    /// Goes before the question, marked as data. It is checked as a tool's result is.
    pub text: String,
    /// Joins the system prompt, so it must be the operator's own words.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub instructions: String,
    /// How many memories the text holds.
    pub memories: u64,
    /// What finding it cost, which the budget is charged.
    pub spend: Spend,
}

/// The parts of an [`Occasion`] that have to be worked out.
struct Facts {
    session: Option<String>,
    question: String,
    key: String,
}

impl Driver<'_> {
    pub(crate) async fn bring(&mut self) -> Result<()> {
        let site = self.site;
        for background in &site.lineage.member.backgrounds {
            let name = background.name();
            if self.state.rounds > 0 || self.state.brought.contains(name) {
                continue;
            }
            let facts = self.facts();
            let found = match &site.drive.controls.replay {
                Some(recording) => Ok(recording.brought(&site.frame, name)),
                None => site
                    .halt
                    .run_until_cancelled(background.bring(&self.occasion(&facts)))
                    .await
                    .ok_or_else(cancelled)?,
            };
            let mut brought = self.or_warn(name, "go on without", found)?;
            site.lineage.agent.redact(&mut brought.text);
            site.lineage.agent.redact(&mut brought.instructions);
            brought.text = clip(brought.text.trim(), MAX_TEXT_BYTES).into();
            match site.guard(Stage::ToolResult, vec![&mut brought.text]).await {
                Err(error) if is_block(&error) => {
                    (brought.text, brought.memories) = self.or_warn(name, "go on without", Err(error))?;
                }
                checked => checked?,
            }
            self.record(Event::Brought { name: name.into(), brought })?;
        }
        Ok(())
    }

    pub(crate) async fn keep(&mut self, answer: &str) -> Result<()> {
        let site = self.site;
        let controls = &site.drive.controls;
        if controls.dry_run || controls.replay.is_some() || matches!(self.state.signal, Some(Signal::Transfer { .. })) {
            return Ok(());
        }
        for background in &site.lineage.member.backgrounds {
            let name = background.name();
            if self.state.kept.contains(name) {
                continue;
            }
            site.flush().await?;
            let (facts, mut answer) = (self.facts(), answer.to_owned());
            site.lineage.agent.redact(&mut answer);
            let stored = site.halt.run_until_cancelled(background.keep(&self.occasion(&facts), &answer)).await;
            let memories = self.or_warn(name, "add nothing to", stored.ok_or_else(cancelled)?)?;
            self.record(Event::Kept { name: name.into(), memories })?;
        }
        Ok(())
    }

    fn or_warn<T: Default>(&self, name: &str, outcome: &str, result: Result<T>) -> Result<T> {
        result.or_else(|error| {
            let message = || format!("the run had to {outcome} its {name}: {}", one_line(&error.message));
            self.site.warn(&format!("{outcome} {name}"), message).map(|()| T::default())
        })
    }

    fn facts(&self) -> Facts {
        let (drive, frame) = (self.site.drive, &self.site.frame);
        let session = drive.ledger.lock().totals.report.session.clone();
        Facts { session, question: words(self.state.prompt()), key: format!("{}:{frame}", drive.key_prefix) }
    }

    fn occasion<'o>(&'o self, Facts { session, question, key }: &'o Facts) -> Occasion<'o> {
        let site = self.site;
        let (owner, identity, session) = (&site.lineage.agent.owner, site.identity(), session.as_deref());
        let tools = site.drive.tools.iter().map(|tool| tool.name.as_str());
        let tools = tools.filter(|name| site.lineage.verdict(name).is_ok()).collect();
        Occasion { run_id: site.run_id(), agent: site.agent(), owner, identity, tools, session, question, key }
    }
}
