//! An agent that gives its question to one of its members.

use std::sync::Arc;

use toolcell_core::Result;
use toolcell_models::Reply;

use crate::child::Child;
use crate::driver::Driver;
use crate::offer::Offer;
use crate::text::words;
use crate::{Entry, Event, Prompt};

const INSTRUCTIONS: &str =
    "Choose the agent that should handle the user's latest message, and call its tool. Do not answer yourself.";

impl Driver<'_> {
    pub(crate) async fn route(&mut self) -> Result<()> {
        let site = self.site;
        let config = &site.lineage.config;
        if self.state.route.is_none() {
            let found = if config.keywords.is_empty() { self.ask_for_route().await? } else { self.match_keywords() };
            let to = found.or_else(|| config.default.as_ref().or(config.agents.first()).cloned());
            self.record(Event::Routed { to: to.unwrap_or_default() })?;
        }
        let member = self.member(self.state.route.as_deref().unwrap_or_default())?;
        let child = self.child(member, 0, Entry::same_question(true))?;
        let done = site.enter(Child { answers: true, ..child }).await?;
        self.answer_as(done)
    }

    fn match_keywords(&self) -> Option<String> {
        let (config, question) = (&self.site.lineage.config, words(self.state.prompt()).to_lowercase());
        let hits = |name: &&String| {
            config.keywords.get(*name).into_iter().flatten().any(|word| question.contains(&word.to_lowercase()))
        };
        config.agents.iter().find(hits).cloned()
    }

    async fn ask_for_route(&self) -> Result<Option<String>> {
        let (site, members) = (self.site, self.members());
        let mut prompt = Prompt {
            system: site.lineage.config.instructions.clone(),
            messages: self.state.transcript.messages().to_vec(),
            tools: members.clone().map(|member| Arc::new(Offer::Transfer(member).info())).collect(),
            settings: self.settings(),
            schema: None,
        };
        prompt.instruct(INSTRUCTIONS);
        prompt.system.iter_mut().for_each(|text| site.lineage.agent.redact(text));
        site.before_model(&mut prompt).await?;
        // A small model may only say the name.
        let read = |reply: &Reply| {
            let said = reply.turn.text();
            let said = said.trim_matches(|c: char| !c.is_alphanumeric());
            let named = |word: &str| {
                let word = word.strip_prefix("transfer_to_").unwrap_or(word);
                members.clone().find(|member| member.name().eq_ignore_ascii_case(word))
            };
            let chosen = reply.turn.tool_calls().find_map(|call| named(&call.name)).or_else(|| named(said));
            chosen.map(|member| member.name().to_owned()).unwrap_or_default()
        };
        let chosen = site.consult_with("route", &site.client(None)?, &prompt, true, &read).await?;
        if chosen.is_empty() {
            let name = site.agent();
            site.warn(&format!("{name} route"), || {
                format!("the model of `{name}` chose no agent, so the default is used")
            })?;
        }
        Ok(Some(chosen).filter(|name| !name.is_empty()))
    }
}
