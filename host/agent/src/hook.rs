//! Code that is called at the moments of a run.

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde_json::Value;
use toolcell_core::config::agent::Moment;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Code, Error, Part, Result};
use toolcell_models::{Message, Reply};

use crate::driver::cancelled;
use crate::guardrail::is_block;
use crate::{Event, Prompt, Site, ToolEnd};

/// Of the reason for a block or a failure.
pub(crate) const MAX_REASON_BYTES: usize = 1000;

/// Watches and steers an agent and all its children.
///
/// A `before_` method may change what it is given. Any method may return [`block`]: before a call, the
/// model is told and goes on; anywhere else, the agent fails. Any other error stops the run, which can
/// be resumed.
#[async_trait]
#[allow(unused_variables, reason = "the names document the methods")]
pub trait Hook: Send + Sync {
    /// What messages call it.
    fn name(&self) -> &str {
        "hook"
    }

    /// Leaving out the moments that it has no use for saves copying each prompt.
    fn wants(&self, moment: Moment) -> bool {
        true
    }

    /// An agent is about to start. Guardrails check the prompt afterwards.
    async fn before_run(&self, site: &Site<'_>, prompt: &mut Vec<Part>) -> Result<()> {
        Ok(())
    }

    /// An agent has its answer.
    async fn after_run(&self, site: &Site<'_>, answer: &str) -> Result<()> {
        Ok(())
    }

    /// `prompt` is what the model will be sent. A change holds for this request alone.
    async fn before_model(&self, site: &Site<'_>, prompt: &mut Prompt) -> Result<()> {
        Ok(())
    }

    /// A reply has come, and has passed the guardrails.
    async fn after_model(&self, site: &Site<'_>, reply: &Reply) -> Result<()> {
        Ok(())
    }

    /// Changed arguments still pass through the whole gate.
    async fn before_tool(&self, site: &Site<'_>, tool: &str, arguments: &mut Value) -> Result<()> {
        Ok(())
    }

    /// A call has ended, well or not, and the model has not seen the result yet.
    async fn after_tool(&self, site: &Site<'_>, arguments: &Value, end: &ToolEnd) -> Result<()> {
        Ok(())
    }

    /// A piece of a reply's text is about to be streamed.
    async fn on_chunk(&self, site: &Site<'_>, text: &str) -> Result<()> {
        Ok(())
    }

    /// A call of `tool` has failed, or with none, the hook's own agent.
    async fn on_error(&self, site: &Site<'_>, tool: Option<&str>, error: &Error) -> Result<()> {
        Ok(())
    }

    /// Messages were added to an agent's transcript, or pruned from it.
    async fn on_context(&self, site: &Site<'_>, messages: &[Message]) -> Result<()> {
        Ok(())
    }

    /// The next request's system prompt is the agent's first, or differs from its last.
    async fn on_system_prompt(&self, site: &Site<'_>, system: Option<&str>) -> Result<()> {
        Ok(())
    }
}

/// The error with which a hook refuses something.
pub fn block(reason: impl Into<String>) -> Error {
    Error { kind: Some("hook".into()), ..Error::new(Code::Denied, reason) }
}

impl<'a> Site<'a> {
    /// Calls each hook that wants `moment`.
    pub(crate) async fn notify<'c>(
        &'c self,
        moment: Moment,
        call: impl Fn(&'c dyn Hook) -> BoxFuture<'c, Result<()>> + Send,
    ) -> Result<()> {
        for hook in self.lineage.hooks(moment) {
            let calling = call(hook);
            self.heed(hook, moment, calling).await?;
        }
        Ok(())
    }

    async fn heed(&self, hook: &dyn Hook, moment: Moment, calling: BoxFuture<'_, Result<()>>) -> Result<()> {
        let Err(error) = self.unless_halted(calling).await else { return Ok(()) };
        if !is_block(&error) {
            return Err(self.failed("hook", hook.name(), error));
        }
        Err(self.blocked("hook", hook.name(), &format!("`{moment}`"), &error.message)?)
    }

    /// What is ready at once still counts after a halt.
    pub(crate) async fn unless_halted<T>(&self, work: BoxFuture<'_, Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            result = work => result,
            () = self.halt.cancelled() => Err(cancelled()),
        }
    }

    /// Journals that a hook or guardrail refused `what`, and gives the error.
    pub(crate) fn blocked(&self, kind: &str, name: &str, what: &str, reason: &str) -> Result<Error> {
        let reason = one_line(&clip(reason.trim(), MAX_REASON_BYTES)).into_owned();
        let message =
            format!("the {kind} `{name}` blocked {what}{}{reason}", if reason.is_empty() { "" } else { ": " });
        let error =
            self.lineage.agent.redact_error(Error { kind: Some(kind.into()), ..Error::new(Code::Denied, message) });
        self.record(Event::Blocked { error: error.clone() })?;
        Ok(error)
    }

    /// The error that stops the run because a hook or guardrail could not decide.
    pub(crate) fn failed(&self, kind: &str, name: &str, error: Error) -> Error {
        if matches!(error.code, Code::Cancelled | Code::Budget | Code::Storage) {
            return error;
        }
        let cause = clip(&error.message, MAX_REASON_BYTES);
        let message =
            format!("the {kind} `{name}` failed, so nothing may pass it: {}: {}", error.code, one_line(&cause));
        Error { kind: Some(format!("{kind}_failed").into()), hint: error.hint, ..Error::new(Code::Denied, message) }
    }

    pub(crate) async fn before_run(&self, prompt: &mut Vec<Part>) -> Result<()> {
        for hook in self.lineage.hooks(Moment::BeforeRun) {
            self.heed(hook, Moment::BeforeRun, hook.before_run(self, prompt)).await?;
        }
        Ok(())
    }

    pub(crate) async fn before_model(&self, prompt: &mut Prompt) -> Result<()> {
        for hook in self.lineage.hooks(Moment::BeforeModel) {
            self.heed(hook, Moment::BeforeModel, hook.before_model(self, prompt)).await?;
        }
        Ok(())
    }

    pub(crate) async fn before_tool(&self, tool: &str, arguments: &mut Value) -> Result<()> {
        for hook in self.lineage.hooks(Moment::BeforeTool) {
            self.heed(hook, Moment::BeforeTool, hook.before_tool(self, tool, arguments)).await?;
        }
        Ok(())
    }

    /// Tells the agent's own hooks. Those above hear of it when their agents fail in turn.
    pub(crate) async fn tell_failure(&self, error: &Error) {
        if matches!(error.code, Code::Parked | Code::Cancelled) {
            return;
        }
        let error = self.lineage.agent.redact_error(error.clone());
        // After a timeout the agent is halted, and the hook must still be able to run.
        let site = Site { frame: self.frame.clone(), halt: self.drive.controls.cancel.child_token(), ..*self };
        let hooks: Vec<_> = self.lineage.own_hooks().filter(|hook| hook.wants(Moment::Error)).collect();
        for hook in hooks {
            if let Err(failure) = site.unless_halted(hook.on_error(&site, None, &error)).await {
                tracing::warn!("the hook `{}` failed: {}", hook.name(), one_line(&failure.message));
            }
        }
    }
}
