//! One set of reasons for every provider's failures.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toolcell_core::{Code, Error};

use crate::{Spend, Usage};

/// Why an attempt failed. Programs match on these names, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The provider wants fewer requests.
    RateLimit,
    /// The provider is overloaded or broke down.
    Unavailable,
    /// The server was silent, or took too long.
    Timeout,
    /// There was no connection, or it ended before the reply did.
    Connection,
    /// The reply breaks the protocol, or the provider withdrew it.
    BadReply,
    /// The key is missing, wrong or not allowed to do this.
    Auth,
    /// The credit or spending limit is used up.
    Quota,
    /// The prompt is too long for the model. Shorten the history and call again.
    ContextOverflow,
    /// No such model or endpoint.
    NotFound,
    /// The provider refused the request as it was.
    InvalidRequest,
    /// The reply passed one of our limits.
    TooLarge,
    /// The answer did not fit the output schema, even when asked again.
    SchemaMismatch,
}

impl Reason {
    /// Whether the client retries and then falls back. Other failures end the call at once.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::RateLimit | Self::Unavailable | Self::Timeout | Self::Connection | Self::BadReply)
    }

    fn fix(self) -> &'static str {
        match self {
            Self::RateLimit => "wait and try again, or name another model in `agent.fallback`",
            Self::Unavailable => "try again later, or name another model in `agent.fallback`",
            Self::Timeout => "try again, or raise the provider's `timeout` or `idle_timeout`",
            Self::Connection => "check that the server is running and that the provider's `base_url` is right",
            Self::BadReply => "check that the provider's `api` and `base_url` fit the server",
            Self::Auth => "check the provider's key; `toolcell doctor` shows which variable is used",
            Self::Quota => "add credit or raise the spending limit at the provider, or choose another model",
            Self::ContextOverflow => "shorten the prompt, start a new session, or choose a model with a larger window",
            Self::NotFound => {
                "check the model's name (`toolcell models` lists known ones) and the provider's `base_url`"
            }
            Self::InvalidRequest => "check the settings; `toolcell runs show` prints the request that was sent",
            Self::TooLarge => "set a lower output limit",
            Self::SchemaMismatch => "simplify the schema, describe its fields, or choose a stronger model",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A failed attempt. Nothing in it holds a key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// Its kind.
    pub reason: Reason,
    /// One line, short, and safe to print.
    pub message: String,
    /// `provider/model`, filled in by the client.
    #[serde(default)]
    pub model: String,
    /// A fix more exact than the reason's usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// Of the HTTP response, if one came.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// How long the server asked us to wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<Duration>,
    /// The server's own word on whether to ask it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub should_retry: Option<bool>,
    /// The model's window in tokens, where an overflow error names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u64>,
    /// What the attempt used, if the server said so before it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// US dollars for the failed attempt, if known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// The attempts of the same call that failed before this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Failure>,
}

impl Failure {
    /// `message` is cut short and made safe to print.
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        const MAX_MESSAGE_BYTES: usize = 600;
        let message = toolcell_core::text::clip(message.as_ref().trim(), MAX_MESSAGE_BYTES);
        Self {
            reason,
            message: toolcell_core::text::one_line(&message).into(),
            model: String::new(),
            hint: None,
            status: None,
            retry_after: None,
            should_retry: None,
            window: None,
            usage: None,
            cost: None,
            earlier: Vec::new(),
        }
    }

    /// Names the fix.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// What this attempt and the earlier ones are known to have used.
    pub fn spend(&self) -> Spend {
        let mut spend = self.usage.map_or_else(Spend::default, |usage| Spend { usage, cost: self.cost });
        self.earlier.iter().for_each(|failure| spend += failure.spend());
        spend
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` failed ({}", self.model, self.reason)?;
        self.status.iter().try_for_each(|status| write!(f, ", HTTP {status}"))?;
        write!(f, "): {}", self.message)?;
        // The first model's trouble is what set the chain off.
        match self.earlier.first() {
            Some(first) if first.model != self.model => write!(f, "; before it, {first}"),
            Some(_) => write!(f, " ({} attempts)", self.earlier.len() + 1),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Failure {}

/// Code `model`, with the reason as `kind`.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let mut error = Self::new(Code::Model, failure.to_string());
        error.kind = Some(failure.reason.to_string().into());
        error.retryable = failure.reason.is_transient();
        error.hint(failure.hint.unwrap_or_else(|| failure.reason.fix().into()))
    }
}
