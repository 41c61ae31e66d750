//! What an agent is given passes its hooks and guardrails before anything else sees it.

use toolcell_core::config::agent::{Moment, Stage};
use toolcell_core::{Part, Result};
use toolcell_models::Message;
use toolcell_store::{Statement, runs};

use crate::driver::Driver;
use crate::lineage::Lineage;
use crate::text::{texts_of_message, texts_of_parts};
use crate::{Event, Guardrail, run};

impl<'a> Lineage<'a> {
    pub fn checks_prompt(&self) -> bool {
        !self.hooks(Moment::BeforeRun).is_empty() || !self.own_input_guardrails().is_empty()
    }

    fn own_input_guardrails(&self) -> Vec<&'a dyn Guardrail> {
        self.own_guardrails().filter(|it| it.guards(Stage::Input)).collect()
    }
}

impl Driver<'_> {
    /// Passes the prompt through the hooks, and then the prompt and the history through the agent's own
    /// guardrails. Those above have checked whatever reaches a child, unless a hook changes it.
    pub(crate) async fn admit(&mut self) -> Result<()> {
        let (site, state) = (self.site, &self.state);
        if state.admitted || !site.lineage.checks_prompt() {
            return Ok(());
        }
        let mut prompt = state.prompt().to_vec();
        site.before_run(&mut prompt).await?;
        let is_rewritten = prompt != state.prompt();

        let earlier = state.transcript.history();
        let unchecked = &earlier[if state.mixed { 0 } else { state.recalled() }..];
        let (mut history, recalled) = (unchecked.to_vec(), unchecked.len().saturating_sub(state.given));
        // A caller that keeps its own history could put anything there. In a session, only the questions are theirs.
        let is_input = |place, message: &Message| place >= recalled || matches!(message, Message::User { .. });
        let inputs = history.iter_mut().enumerate().filter(|(place, message)| is_input(*place, message));
        let mut texts: Vec<_> = inputs.flat_map(|(_, message)| texts_of_message(message)).collect();
        texts.extend(texts_of_parts(&mut prompt));
        site.guard_with(site.lineage.own_input_guardrails(), Stage::Input, texts).await?;
        if let Some(parent) = site.lineage.parent.filter(|_| is_rewritten) {
            site.guard_with(parent.guardrails(Stage::Input), Stage::Input, texts_of_parts(&mut prompt)).await?;
        }
        site.lineage.agent.redact_parts(&mut prompt);

        let (is_root, new_prompt, new_history) =
            (site.parent.is_none(), prompt != state.prompt(), history != unchecked);
        if is_root && (new_prompt || new_history) {
            let statement = self.restate(&prompt, &history[recalled..]).await?;
            site.drive.journal.iter().zip(statement).for_each(|(journal, statement)| journal.with(statement));
        }
        let (prompt, history) = ((is_root || new_prompt).then_some(prompt), new_history.then_some(history));
        self.record(Event::Admitted { prompt, history })
    }

    /// Puts what has passed in the run's first event, so that nothing keeps what a guardrail took out.
    async fn restate(&self, prompt: &[Part], history: &[Message]) -> Result<Option<Statement>> {
        let Some(journal) = &self.site.drive.journal else { return Ok(None) };
        let records = run::read(&self.site.lineage.agent.store, journal.run, 0).await?;
        let Some(mut first) = records.into_iter().next() else { return Ok(None) };
        if let Event::Started(start) = &mut first.event {
            (start.prompt, start.history) = (prompt.to_vec(), history.to_vec());
        }
        runs::restate(journal.run, &first).map(Some)
    }
}
