//! The one way from a run to a model, for the loop, for routers and for judges.

use toolcell_core::Result;
use toolcell_core::config::agent::Moment;
use toolcell_models::{Client, Delta, Event as Attempt, Failure, Reply, Request, Settings, Spend, Tools, Usage};

use crate::budget::Want;
use crate::driver::cancelled;
use crate::transcript::estimate_turn;
use crate::{Charge, Event, Prompt, Site, recording};

impl Charge {
    pub(crate) fn exact(model: &str, spend: Spend) -> Self {
        Self { model: model.into(), reported: spend, budgeted: None }
    }

    /// `estimated` stands in for the usage of the attempt that answered.
    pub(crate) fn of(reply: &Reply, estimated: Option<Spend>) -> Self {
        let mut budgeted = estimated.unwrap_or(Spend { usage: reply.usage.unwrap_or_default(), cost: reply.cost });
        for Spend { usage, cost } in reply.discarded.iter().map(Failure::spend) {
            // One unknown price must not hide those that are known.
            budgeted.cost = Some(budgeted.cost.unwrap_or_default() + cost.unwrap_or_default());
            budgeted.usage += usage;
        }
        let reported = reply.spend();
        Self { model: reply.model.clone(), reported, budgeted: Some(budgeted).filter(|it| *it != reported) }
    }

    /// A server that reports no usage must not get round a budget.
    pub(crate) fn estimate(client: &Client, reply: &Reply, input_tokens: u64) -> Option<Spend> {
        reply.usage.is_none().then(|| {
            let usage = Usage { input_tokens, output_tokens: estimate_turn(&reply.turn), ..Usage::default() };
            let model = client.models().iter().map(|model| model.info()).find(|model| model.name == reply.model);
            Spend { usage, cost: reply.cost.or_else(|| model?.cost(&usage)) }
        })
    }
}

impl Site<'_> {
    /// Asks `model`, or the agent's own, one question outside its transcript. The request counts against
    /// the budget. What `read` makes of the reply is journaled, and is the result; the reply itself is not kept.
    pub async fn consult(
        &self,
        purpose: &str,
        model: Option<&str>,
        prompt: &Prompt,
        read: &(dyn Fn(&Reply) -> String + Sync),
    ) -> Result<String> {
        self.consult_with(purpose, &self.client(model)?, prompt, false, read).await
    }

    /// With `hooked`, the reply is shown to `after_model` hooks.
    pub(crate) async fn consult_with(
        &self,
        purpose: &str,
        client: &Client,
        prompt: &Prompt,
        hooked: bool,
        read: &(dyn Fn(&Reply) -> String + Sync),
    ) -> Result<String> {
        if let Some(recording) = &self.drive.controls.replay {
            let mut ledger = self.drive.ledger.lock();
            let used = ledger.replayed.entry((self.frame.clone(), purpose.into())).or_default();
            *used += 1;
            return recording.consulted(&self.frame, purpose, *used - 1);
        }
        let (input_tokens, max_output_tokens) = (prompt.tokens(), prompt.settings.max_output_tokens);
        let permit =
            self.allow_request(Want { client, input_tokens, max_output_tokens, cycle: false, whole: false }).await?;
        self.flush().await?;
        let tools = Tools::new(prompt.tools.iter().cloned());
        let settings = Settings { max_output_tokens: permit.cap.or(max_output_tokens), ..prompt.settings };
        let result = self.complete(client, &prompt.request(&tools, settings), false).await?;
        let (charge, answer) = match &result {
            Ok(reply) => (Charge::of(reply, Charge::estimate(client, reply, input_tokens)), Some(read(reply))),
            Err(failure) => (Charge::exact(&failure.model, failure.spend()), None),
        };
        self.record(Event::Consulted { purpose: purpose.into(), charge, answer: answer.clone() })?;
        drop(permit);
        let reply = result?;
        if hooked {
            self.notify(Moment::AfterModel, |hook| hook.after_model(self, &reply)).await?;
        }
        Ok(answer.unwrap_or_default())
    }

    /// A replay goes on without a model that cannot be had.
    pub(crate) fn client(&self, named: Option<&str>) -> Result<Client> {
        let stand_in = |error| self.drive.controls.replay.as_ref().map(|_| recording::no_model()).ok_or(error);
        self.lineage.client(named).or_else(stand_in)
    }

    /// The outer error stops the agent. Without `stream`, nothing that the model says is passed on.
    #[allow(clippy::result_large_err, reason = "a failure happens once per network round trip at most")]
    pub(crate) async fn complete(
        &self,
        client: &Client,
        request: &Request<'_>,
        stream: bool,
    ) -> Result<Result<Reply, Failure>> {
        self.take_turn("model_calls", |limits| limits.model_calls).await?;
        let (chunks, mut waiting) = tokio::sync::mpsc::unbounded_channel::<String>();
        let hooked = stream && !self.lineage.hooks(Moment::Chunk).is_empty();
        let asking = async move {
            let mut listener = |event: Attempt<'_>| match event {
                Attempt::Delta(_) if !stream => {}
                Attempt::Delta(Delta::Text(text)) if hooked => drop(chunks.send(text.into())),
                event => self.tell(event),
            };
            self.halt.run_until_cancelled(client.complete(request, &mut listener)).await.ok_or_else(cancelled)
        };
        // What arrives while a hook works is the next chunk, so a slow hook sees fewer and longer ones.
        let passing = async {
            while let Some(mut text) = waiting.recv().await {
                text.extend(std::iter::from_fn(|| waiting.try_recv().ok()));
                self.release(&text).await?;
            }
            Ok(())
        };
        tokio::try_join!(asking, passing).map(|(reply, ())| reply)
    }
}
