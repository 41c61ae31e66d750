//! Plan: gets the model's reply, from the cache or from the provider.

use toolcell_core::{Digest, Error, Result};
use toolcell_models::{Reply, Spend, Stop, Usage};
use toolcell_store::runs;

use crate::driver::{Driver, cancelled};
use crate::transcript::estimate_turn;
use crate::{Event, Record, Update};

impl Driver<'_> {
    pub(crate) async fn plan(&mut self) -> Result<()> {
        self.flush().await?;
        let agent = self.agent;
        let mut cache_as = None;
        if let Some(lifetime) = agent.config.cache {
            let digest = self.request_digest()?;
            if let Some(Record { event: Event::Replied { reply, .. }, .. }) =
                agent.store.cached_reply(digest, lifetime.0).await?
            {
                let reply = Reply { discarded: Vec::new(), ..reply };
                return self.record(Event::Replied { reply, cached: true, estimated: None });
            }
            cache_as = Some(digest);
        }
        self.take_turn("model_calls", agent.config.rate_limit.model_calls).await?;

        let (request, audience) = (self.state.request(), &*self.audience);
        let mut listener = |event: toolcell_models::Event<'_>| audience.tell(Update::Model(event));
        let answer = self.halt.run_until_cancelled(agent.client.complete(&request, &mut listener)).await;
        let reply = match answer.ok_or_else(cancelled)? {
            Ok(reply) => reply,
            Err(failure) => {
                self.record(Event::ModelFailed { failure: failure.clone() })?;
                return self.recover(failure);
            }
        };
        self.overflows = 0;
        let estimated = reply.usage.is_none().then(|| self.estimate_spend(&reply));
        if let Some(digest) = cache_as.filter(|_| self.is_worth_caching(&reply)) {
            self.journal.with(runs::cache_reply(digest, self.journal.run, self.journal.seq));
        }
        self.record(Event::Replied { reply, cached: false, estimated })
    }

    /// A reply that fails the run would fail every later try too.
    fn is_worth_caching(&self, reply: &Reply) -> bool {
        let text = reply.turn.text();
        let fits = || self.state.schema.as_ref().is_none_or(|schema| schema.check(&text).is_ok());
        reply.stop == Stop::ToolCalls || (reply.stop == Stop::End && !text.trim().is_empty() && fits())
    }

    /// Covers whose request it is, who may answer it, and every byte that would be sent.
    fn request_digest(&self) -> Result<Digest> {
        let owner = &self.agent.owner;
        let body = self.agent.client.models()[0].render(&self.state.request()).map_err(Error::from)?;
        let models = self.state.setup.models.join("\n");
        Ok(Digest::of_parts(&[owner.project.as_bytes(), owner.caller.as_bytes(), models.as_bytes(), &body]))
    }

    /// A server that reports no usage must not get round a budget.
    fn estimate_spend(&self, reply: &Reply) -> Spend {
        let usage = Usage {
            input_tokens: self.state.estimate(),
            output_tokens: estimate_turn(&reply.turn),
            ..Usage::default()
        };
        let model = self.agent.models().find(|model| model.name == reply.model);
        Spend { usage, cost: reply.cost.or_else(|| model?.cost(&usage)) }
    }
}
