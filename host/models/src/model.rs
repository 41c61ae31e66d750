//! The trait behind which every provider sits.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Failure, ModelInfo, Reason, Request, Turn, Usage};

/// One model at one provider. Each method makes a single attempt; a [`crate::Client`] retries.
#[async_trait]
pub trait Model: Send + Sync {
    /// Its name, limits and price.
    fn info(&self) -> &ModelInfo;

    /// How long the client waits for it and how often it tries.
    fn patience(&self) -> Patience {
        Patience::default()
    }

    /// The exact body that [`Self::complete`] would send. It needs no key and holds none.
    fn render(&self, request: &Request<'_>) -> Result<Vec<u8>, Failure>;

    /// Gets one reply, and streams it to `attempt` on the way.
    async fn complete(&self, request: &Request<'_>, attempt: &mut Attempt<'_>) -> Result<Completion, Failure>;

    /// One vector for each text, in order.
    async fn embed(&self, _texts: &[&str], _dimensions: Option<u32>) -> Result<Embeddings, Failure> {
        Err(Failure::new(Reason::InvalidRequest, "this model gives no embeddings").hint("choose an embedding model"))
    }
}

/// Timeouts and retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patience {
    /// For opening a connection.
    pub connect: Duration,
    /// The longest silence from the server.
    pub idle: Duration,
    /// The longest that one attempt may take.
    pub call: Duration,
    /// Attempts after the first.
    pub retries: u32,
    /// The wait before the first retry, unless the server names one. It doubles each time, up to 16-fold.
    pub backoff: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self {
            connect: Duration::from_secs(10),
            idle: Duration::from_secs(300),
            call: Duration::from_secs(600),
            retries: 2,
            backoff: Duration::from_millis(500),
        }
    }
}

/// A piece of a reply on its way. It is the model's text: make it harmless before showing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delta<'a> {
    /// Of the answer.
    Text(&'a str),
    /// Of the model's reasoning.
    Reasoning(&'a str),
    /// The model began to write a call.
    ToolCall {
        /// The tool that it calls.
        name: &'a str,
    },
}

/// Where a model reports while it answers. What it notes here counts even if the attempt fails.
pub struct Attempt<'a> {
    on_delta: &'a mut (dyn FnMut(Delta<'_>) + Send),
    /// The tokens used so far, as the server reports them.
    pub usage: Option<Usage>,
    /// US dollars, if the server names them. Otherwise the client works the cost out from the price.
    pub cost: Option<f64>,
}

impl<'a> Attempt<'a> {
    /// An attempt that has used nothing yet.
    pub fn new(on_delta: &'a mut (dyn FnMut(Delta<'_>) + Send)) -> Self {
        Self { on_delta, usage: None, cost: None }
    }

    /// Streams a piece, unless it is empty.
    pub fn emit(&mut self, delta: Delta<'_>) {
        if !matches!(delta, Delta::Text("") | Delta::Reasoning("")) {
            (self.on_delta)(delta);
        }
    }
}

/// A whole reply of one attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Completion {
    /// What the model said.
    pub turn: Turn,
    /// Why it ended.
    pub stop: Stop,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The model finished its answer.
    End,
    /// It waits for the results of its calls, whatever the provider called the ending.
    ToolCalls,
    /// It was cut off by the output limit or the window. Calls may be there, and need results.
    Length,
    /// The model or a filter refused. The turn holds no calls.
    Refusal,
    /// The provider paused a long turn. Add it to the history and call again.
    Pause,
}

/// Vectors for texts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Embeddings {
    /// One for each text, in order.
    pub vectors: Vec<Vec<f32>>,
    /// The tokens used, if the server says.
    pub usage: Option<Usage>,
    /// US dollars, if known.
    pub cost: Option<f64>,
}
