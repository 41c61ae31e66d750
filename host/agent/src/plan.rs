//! Plan: gets the next step, from the planner, a recording, the cache or the provider.

use toolcell_core::config::agent::{Moment, Stage};
use toolcell_core::{Digest, Error, Result};
use toolcell_models::{Block, Client, Delta, Event as Attempt, Reply, Request, Spend, Stop, Tools, Turn};
use toolcell_store::runs;

use crate::budget::{Permit, Want};
use crate::driver::Driver;
use crate::guardrail::is_block;
use crate::planner::Reading;
use crate::{Charge, Event, Planner, Prompt, Record};

/// A reply that is not in the journal yet.
struct Fresh {
    reply: Reply,
    /// It cost nothing.
    cached: bool,
    estimated: Option<Spend>,
    /// Its text has been passed on as it came.
    streamed: bool,
    cache_as: Option<Digest>,
}

impl<'a> Driver<'a> {
    pub(crate) async fn plan(&mut self, client: &Client) -> Result<()> {
        let site = self.site;
        let recording = site.drive.controls.replay.as_deref();
        let planner = self.planner.clone().filter(|it| !self.state.fell_back && it.applies(&self.situation()));
        let planner = planner.as_deref();
        if let Some(planner) = planner.filter(|_| recording.is_none())
            && self.decide(planner).await?
        {
            return Ok(());
        }
        let prompt = self.observe(client, planner).await?;
        let input_tokens = prompt.as_ref().map_or_else(|| self.state.estimate(), Prompt::tokens);
        let settings = prompt.as_ref().map_or(self.state.setup.settings, |prompt| prompt.settings);
        let (max_output_tokens, whole) = (settings.max_output_tokens, std::mem::take(&mut self.needs_whole));
        let permit = site.allow_request(Want { client, input_tokens, max_output_tokens, cycle: true, whole }).await?;
        self.had_share = permit.shared;
        if let Some(prompt) = &prompt {
            self.record(Event::Assembled(prompt.change(&self.state, self.sent.as_ref())))?;
        }
        self.record(Event::Requested { estimated_tokens: input_tokens, max_output_tokens: permit.cap })?;
        site.flush().await?;

        let tools = prompt.as_ref().map(|prompt| Tools::new(prompt.tools.iter().cloned()));
        let request = match prompt.as_ref().zip(tools.as_ref()) {
            Some((prompt, tools)) => prompt.request(tools, self.state.capped(settings)),
            None => self.state.request(),
        };
        let mut then = None;
        let fresh = match recording {
            Some(recording) => {
                let reply;
                (reply, then) = recording.reply(&site.frame, self.state.rounds)?;
                Ok(Fresh { reply, cached: true, estimated: None, streamed: false, cache_as: None })
            }
            None => self.fetch(client, &request, input_tokens, planner.is_some()).await?,
        };
        self.sent = prompt.or(self.sent.take());
        match fresh {
            Ok(fresh) => {
                self.overflows = 0;
                self.take(fresh, permit, planner.filter(|_| recording.is_none()), then).await
            }
            Err(failure) => {
                self.record(Event::ModelFailed { failure: failure.clone() })?;
                self.recover(failure)
            }
        }
    }

    /// The journal holds a planner's reading of a reply, so such a reply is neither cached nor streamed.
    async fn fetch(
        &self,
        client: &Client,
        request: &Request<'_>,
        input_tokens: u64,
        planned: bool,
    ) -> Result<Result<Fresh, toolcell_models::Failure>> {
        let (site, mut cache_as) = (self.site, None);
        if let Some(lifetime) = site.lineage.config.cache.filter(|_| !planned) {
            let digest = self.request_digest(client, request)?;
            if let Some(Record { event: Event::Replied { reply, .. }, .. }) =
                site.lineage.agent.store.cached_reply(digest, lifetime.0).await?
            {
                let reply = Reply { discarded: Vec::new(), ..reply };
                return Ok(Ok(Fresh { reply, cached: true, estimated: None, streamed: false, cache_as }));
            }
            cache_as = Some(digest);
        }
        let streamed = !planned && site.lineage.guardrails(Stage::Output).is_empty();
        Ok(site.complete(client, request, streamed).await?.map(|reply| {
            let estimated = Charge::estimate(client, &reply, input_tokens);
            Fresh { reply, cached: false, estimated, streamed, cache_as }
        }))
    }

    /// Journals a reply once the planner has read it, and guardrails and hooks have passed it.
    async fn take(
        &mut self,
        Fresh { mut reply, cached, estimated, streamed, cache_as }: Fresh,
        permit: Permit<'a>,
        planner: Option<&dyn Planner>,
        mut then: Option<Event>,
    ) -> Result<()> {
        let site = self.site;
        if let Some(planner) = planner.filter(|_| !matches!(reply.stop, Stop::Refusal | Stop::Pause)) {
            let reading = self.read(planner.read(&self.situation(), &reply.turn), planner)?;
            if let Some(turn) = reading.turn {
                reply.stop = if turn.tool_calls().next().is_some() { Stop::ToolCalls } else { reply.stop };
                reply.turn = turn;
            }
            then = reading.then;
        }
        let is_judged = !site.lineage.guardrails(Stage::Output).is_empty();
        let is_hooked = |moment| !site.lineage.hooks(moment).is_empty();
        let held = !cached && (is_judged || is_hooked(Moment::AfterModel) || (!streamed && is_hooked(Moment::Chunk)));
        // It is paid for whether or not it passes, and a judge spends from what is left after it.
        let permit = if held || cached {
            held.then(|| self.record(Event::Withheld(Charge::of(&reply, estimated)))).transpose()?;
            drop(permit);
            None
        } else {
            Some(permit)
        };
        let is_last = then.is_none() && reply.turn.tool_calls().next().is_none();
        if is_judged {
            self.guard_turn(&mut reply.turn, is_last).await?;
        }
        site.notify(Moment::AfterModel, |hook| hook.after_model(site, &reply)).await?;
        if !streamed && !matches!(then, Some(Event::Evaluated(_))) {
            site.release(&reply.turn.text()).await?;
        }
        let cache_as = cache_as.filter(|_| self.is_worth_caching(&reply));
        let seq = site.record_in(Some(&mut self.state), Event::Replied { reply, cached, estimated, held })?;
        drop(permit);
        if let Some((digest, journal)) = cache_as.zip(site.drive.journal.as_ref()) {
            journal.with(runs::cache_reply(digest, journal.run, seq));
        }
        then.map_or(Ok(()), |event| self.record(event))
    }

    /// Lets the planner take the step without the model. `false` means that it did not.
    async fn decide(&mut self, planner: &dyn Planner) -> Result<bool> {
        let decision = planner.decide(&self.situation()).await?;
        let Reading { turn, then } = self.read(decision, planner)?;
        let Some(mut turn) = turn else { return Ok(false) };
        // No budget counts these steps, so they must not go round.
        if self.state.reasked && turn.tool_calls().next().is_none() {
            return Ok(false);
        }
        if !self.site.lineage.guardrails(Stage::Output).is_empty() {
            let is_last = then.is_none() && turn.tool_calls().next().is_none();
            self.guard_turn(&mut turn, is_last).await?;
        }
        self.site.release(&turn.text()).await?;
        self.record(Event::Decided { planner: planner.name().into(), turn })?;
        then.map_or(Ok(()), |event| self.record(event)).map(|()| true)
    }

    /// Leaves in `turn` only text that has passed. A block fails the agent if the text was to be its answer.
    async fn guard_turn(&self, turn: &mut Turn, is_answer: bool) -> Result<()> {
        let said = turn.text();
        // The answer under a schema is the JSON as it is written back, with its escapes undone.
        let value = self.state.schema.as_ref().filter(|_| is_answer).and_then(|schema| schema.check(&said).ok());
        let mut text = value.map_or_else(|| said.clone(), |value| value.to_string());
        match self.site.guard(Stage::Output, vec![&mut text]).await {
            Err(error) if is_block(&error) && !is_answer => text.clear(),
            checked => checked?,
        }
        // Reasoning is not checked, so it is not kept.
        turn.blocks.retain(|block| {
            matches!(block, Block::ToolCall(_)) || (text == said && matches!(block, Block::Text { .. }))
        });
        if text != said && !text.is_empty() {
            turn.blocks.insert(0, Block::text(text));
        }
        Ok(())
    }

    /// A reply that fails the run would fail every later try too.
    fn is_worth_caching(&self, reply: &Reply) -> bool {
        let text = reply.turn.text();
        let fits = || self.state.schema.as_ref().is_none_or(|schema| schema.check(&text).is_ok());
        reply.stop == Stop::ToolCalls || (reply.stop == Stop::End && !text.trim().is_empty() && fits())
    }

    /// Covers whose request it is, who may answer it, and every byte that would be sent.
    fn request_digest(&self, client: &Client, request: &Request<'_>) -> Result<Digest> {
        let owner = &self.site.lineage.agent.owner;
        let body = client.models()[0].render(request).map_err(Error::from)?;
        let models = self.state.setup.models.join("\n");
        let project = self.site.lineage.agent.store.known_as(&owner.project);
        Ok(Digest::of_parts(&[project.as_bytes(), owner.caller.as_bytes(), models.as_bytes(), &body]))
    }
}

impl crate::Site<'_> {
    /// Streams, in one piece, a text that was held back.
    pub(crate) async fn release(&self, text: &str) -> Result<()> {
        if !text.is_empty() {
            self.notify(Moment::Chunk, |hook| hook.on_chunk(self, text)).await?;
            self.tell(Attempt::Delta(Delta::Text(text)));
        }
        Ok(())
    }
}
