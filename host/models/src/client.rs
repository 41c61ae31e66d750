//! Timeouts, retries and the fallback chain.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_core::config::Span;
use toolcell_core::trace::{self, Ending, Tokens, Work};

use crate::salvage::Salvage;
use crate::{
    Attempt, Delta, Embeddings, Failure, Message, Model, ModelInfo, OutputSchema, Patience, Reason, Request, Spend,
    Stop, ToolChoice, Turn, Usage,
};

/// A server that asks for a longer wait is not retried; the next model is tried instead.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// Texts in one request for embeddings. Providers take from about 100 to 2,048.
const EMBEDDING_BATCH: usize = 96;

/// What happens during a call.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A request is about to leave. `number` starts at 1 and runs on through the chain.
    Attempt {
        /// As `provider/model`.
        model: &'a str,
        /// Which attempt it is.
        number: u32,
    },
    /// A piece of the reply.
    Delta(Delta<'a>),
    /// The attempt failed. What it streamed is no part of the answer.
    Discarded(&'a Failure),
    /// The same model is asked again after `wait`.
    Retry {
        /// Why the last attempt failed.
        failure: &'a Failure,
        /// The pause before the next.
        wait: Duration,
    },
    /// The next model of the chain takes over.
    Fallback {
        /// Why the last model failed.
        failure: &'a Failure,
        /// The next, as `provider/model`.
        to: &'a str,
    },
}

/// Hears a call as it goes, and must not block. `&mut |_| {}` ignores everything.
pub type Listener<'a> = &'a mut (dyn FnMut(Event<'_>) + Send);

/// The answer to a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// The `provider/model` that answered.
    pub model: String,
    /// Goes into the history as [`Message::Assistant`].
    pub turn: Turn,
    /// Why it ended.
    pub stop: Stop,
    /// Of the attempt that answered; `None` if the server reported none.
    pub usage: Option<Usage>,
    /// US dollars for that attempt; `None` if the price or the usage is unknown.
    pub cost: Option<f64>,
    /// The attempts that failed before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub discarded: Vec<Failure>,
}

impl Reply {
    /// What the whole call used, failed attempts included.
    pub fn spend(&self) -> Spend {
        let mut spend = Spend { usage: self.usage.unwrap_or_default(), cost: self.cost };
        self.discarded.iter().for_each(|failure| spend += failure.spend());
        spend
    }
}

/// An answer that fits its schema.
#[derive(Clone, Debug, PartialEq)]
pub struct Structured {
    /// The answer, which fits the schema.
    pub value: Value,
    /// A first answer that did not fit is among its discarded attempts.
    pub reply: Reply,
}

/// Calls a model, and its fallbacks in order. Clones share connections. Dropping a call's future cancels it.
#[derive(Clone)]
pub struct Client {
    /// Never empty.
    chain: Vec<Arc<dyn Model>>,
    timeout: Option<Duration>,
    retries: Option<u32>,
    backoff: Option<Duration>,
}

impl Client {
    /// A client with no fallback.
    pub fn new(model: Arc<dyn Model>) -> Self {
        Self { chain: vec![model], timeout: None, retries: None, backoff: None }
    }

    /// Adds a model to the end of the chain.
    #[must_use]
    pub fn fallback(mut self, model: Arc<dyn Model>) -> Self {
        self.chain.push(model);
        self
    }

    /// Replaces every model's [`Patience::call`].
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Replaces every model's [`Patience::retries`].
    #[must_use]
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = Some(retries);
        self
    }

    /// Replaces every model's [`Patience::backoff`].
    #[must_use]
    pub fn backoff(mut self, backoff: Duration) -> Self {
        self.backoff = Some(backoff);
        self
    }

    /// The first model, then its fallbacks.
    pub fn models(&self) -> &[Arc<dyn Model>] {
        &self.chain
    }

    /// Of the first model.
    pub fn info(&self) -> &ModelInfo {
        self.chain[0].info()
    }

    /// Gets a reply. Transient failures are retried, then passed along the chain; others end the call.
    ///
    /// If the server refuses a part that the call can do without (a setting, old reasoning, a tool's
    /// image), the call is made again without it.
    pub async fn complete(&self, request: &Request<'_>, listener: Listener<'_>) -> Result<Reply, Failure> {
        let mut discarded = Vec::new();
        let (mut index, mut retried) = (0, 0);
        let mut salvage = Salvage::new(request);
        loop {
            let model = &*self.chain[index];
            let patience = self.patience(model);
            listener(Event::Attempt { model: &model.info().name, number: discarded.len() as u32 + 1 });
            let mut failure = match attempt(model, &salvage.request(), patience.call, listener).await {
                Ok(reply) => return Ok(Reply { discarded, ..reply }),
                Err(failure) => failure,
            };
            listener(Event::Discarded(&failure));
            if salvage.leave_out_cause(&failure) {
                listener(Event::Retry { failure: &failure, wait: Duration::ZERO });
            } else if let Some(wait) = retry_wait(&failure, &patience, retried) {
                listener(Event::Retry { failure: &failure, wait });
                tokio::time::sleep(wait).await;
                retried += 1;
            } else if let Some(next) = self.chain.get(index + 1).filter(|_| failure.reason.is_transient()) {
                listener(Event::Fallback { failure: &failure, to: &next.info().name });
                (index, retried) = (index + 1, 0);
                salvage = Salvage::new(request);
            } else {
                failure.earlier = discarded;
                return Err(failure);
            }
            discarded.push(failure);
        }
    }

    /// Gets an answer that fits `schema`, asking once more if the first does not. No tool is called.
    ///
    /// A loop that counts its calls sets [`Request::output`] and uses [`OutputSchema::check`] itself.
    pub async fn structured(
        &self,
        request: &Request<'_>,
        schema: &OutputSchema,
        listener: Listener<'_>,
    ) -> Result<Structured, Failure> {
        let request = Request { output: Some(schema), tool_choice: ToolChoice::None, ..*request };
        let first = self.complete(&request, listener).await?;
        let text = first.turn.text();
        let mut misfit = match fit(first, schema) {
            Ok(structured) => return Ok(structured),
            Err(failure) => failure,
        };
        listener(Event::Discarded(&misfit));
        listener(Event::Retry { failure: &misfit, wait: Duration::ZERO });
        let messages = [request.messages, &[Message::assistant(text), schema.reask(&misfit.message)]].concat();
        let mut second = self.complete(&Request { messages: &messages, ..request }, listener).await;
        let mut before = std::mem::take(&mut misfit.earlier);
        before.push(misfit);
        match &mut second {
            Ok(Reply { discarded: later, .. }) | Err(Failure { earlier: later, .. }) => drop(later.splice(..0, before)),
        }
        fit(second?, schema).inspect_err(|failure| listener(Event::Discarded(failure)))
    }

    /// One vector for each text, from the first model alone: another model's vectors would not compare.
    pub async fn embed(&self, texts: &[&str], dimensions: Option<u32>) -> Result<Embeddings, Failure> {
        let mut all = Embeddings { vectors: Vec::new(), usage: Some(Usage::default()), cost: Some(0.0) };
        for batch in texts.chunks(EMBEDDING_BATCH) {
            let found = self.embed_batch(batch, dimensions).await;
            let found = found.map_err(|failure| Failure { usage: all.usage, cost: all.cost, ..failure })?;
            all.vectors.extend(found.vectors);
            all.cost = all.cost.zip(found.cost).map(|(before, now)| before + now);
            match (&mut all.usage, found.usage) {
                (Some(before), Some(now)) => *before += now,
                _ => all.usage = None,
            }
        }
        Ok(all)
    }

    async fn embed_batch(&self, texts: &[&str], dimensions: Option<u32>) -> Result<Embeddings, Failure> {
        let model = &*self.chain[0];
        let (info, patience) = (model.info(), self.patience(model));
        let mut earlier = Vec::new();
        loop {
            let failure = match within(patience.call, model.embed(texts, dimensions)).await {
                Ok(found) => return Ok(Embeddings { cost: cost(info, found.cost, found.usage), ..found }),
                Err(failure) => Failure { model: info.name.clone(), ..failure },
            };
            match retry_wait(&failure, &patience, earlier.len() as u32) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return Err(Failure { earlier, ..failure }),
            }
            earlier.push(failure);
        }
    }

    fn patience(&self, model: &dyn Model) -> Patience {
        let own = model.patience();
        Patience {
            call: self.timeout.unwrap_or(own.call),
            retries: self.retries.unwrap_or(own.retries),
            backoff: self.backoff.unwrap_or(own.backoff),
            ..own
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.chain.iter().map(|model| &model.info().name)).finish()
    }
}

async fn attempt(
    model: &dyn Model,
    request: &Request<'_>,
    limit: Duration,
    listener: Listener<'_>,
) -> Result<Reply, Failure> {
    let mut on_delta = |delta: Delta<'_>| listener(Event::Delta(delta));
    let mut attempt = Attempt::new(&mut on_delta);
    let span = trace::Span::begin(Work::Model { name: &model.info().name });
    let result = within(limit, span.over(model.complete(request, &mut attempt))).await;
    let (usage, cost) = (attempt.usage, cost(model.info(), attempt.cost, attempt.usage));
    span.end(|| ending(result.as_ref().map(|done| done.stop), usage, cost));
    let model = model.info().name.clone();
    match result {
        Ok(done) => Ok(Reply { model, turn: done.turn, stop: done.stop, usage, cost, discarded: Vec::new() }),
        Err(failure) => Err(Failure { model, usage, cost, ..failure }),
    }
}

fn ending(result: Result<Stop, &Failure>, usage: Option<Usage>, cost: Option<f64>) -> Ending {
    let finish = result.ok().map(|stop| match stop {
        Stop::End | Stop::Pause => "stop",
        Stop::ToolCalls => "tool_call",
        Stop::Length => "length",
        Stop::Refusal => "content_filter",
    });
    let tokens = usage.map(|usage| Tokens {
        input: usage.input_tokens,
        output: usage.output_tokens,
        cache_read: usage.cache_read_tokens,
        cache_write: usage.cache_write_tokens,
        reasoning: usage.reasoning_tokens,
    });
    Ending { error: result.err().map(|failure| failure.reason.to_string()), finish, tokens, cost, ..Ending::default() }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Err(Failure::new(Reason::Timeout, format!("no whole reply within {}", Span(limit))));
    tokio::time::timeout(limit, work).await.unwrap_or_else(late)
}

fn cost(info: &ModelInfo, reported: Option<f64>, usage: Option<Usage>) -> Option<f64> {
    let price = info.price.as_ref();
    // Only a model that is free costs nothing when its usage is unknown.
    let free = price.filter(|price| price.base.input == 0.0 && price.base.output == 0.0).map(|_| 0.0);
    reported.or_else(|| info.cost(&usage?)).or(free)
}

/// How long to wait before asking the same model again, if that is worth doing.
fn retry_wait(failure: &Failure, patience: &Patience, retried: u32) -> Option<Duration> {
    if retried >= patience.retries || !failure.reason.is_transient() || failure.should_retry == Some(false) {
        return None;
    }
    match failure.retry_after {
        Some(wait) => (wait <= MAX_RETRY_AFTER).then_some(wait),
        None => {
            let wait = patience.backoff.saturating_mul(1 << retried.min(4)).min(MAX_RETRY_AFTER);
            Some(wait.mul_f64(1.0 - fastrand::f64() / 4.0))
        }
    }
}

fn fit(reply: Reply, schema: &OutputSchema) -> Result<Structured, Failure> {
    match schema.check(&reply.turn.text()) {
        Ok(value) => Ok(Structured { value, reply }),
        Err(problem) => {
            let Reply { model, usage, cost, discarded: earlier, .. } = reply;
            Err(Failure { model, usage, cost, earlier, ..Failure::new(Reason::SchemaMismatch, problem) })
        }
    }
}
