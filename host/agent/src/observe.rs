//! Observe: fits the prompt to the window, and checks that the request can be paid for.

use toolcell_core::{Error, Result};
use toolcell_models::{Failure, Reason};

use crate::driver::Driver;
use crate::{Event, budget, guard};

/// The room kept for the reply, when no output limit is set.
const REPLY_TOKENS: u64 = 16_384;
/// Above any real window. It keeps a server that accepts everything from growing a run without end.
const ASSUMED_WINDOW: u64 = 4_000_000;
/// Each recovery halves the transcript, so this many are enough for any window.
const MAX_OVERFLOWS: u32 = 8;

impl Driver<'_> {
    pub(crate) fn observe(&mut self) -> Result<()> {
        self.guard_context()?;
        let budget = &self.agent.config.budget;
        let max_output_tokens = budget::allow_request(budget, &self.state, self.agent.models())?;
        for meter in budget::meters(budget, &self.state) {
            if meter.used > 0.0 && meter.used >= meter.limit * budget.warn_at {
                self.warn(meter.name, || {
                    format!("the run has used {} in its `{}` budget", meter.reading(), meter.name)
                })?;
            }
        }
        self.record(Event::Requested { estimated_tokens: self.state.estimate(), max_output_tokens })
    }

    fn guard_context(&mut self) -> Result<()> {
        let (context, model) = (&self.agent.config.context, self.agent.client.info());
        if !context.guard {
            return Ok(());
        }
        guard::shed_media(&self.state.transcript).map_or(Ok(()), |pruning| self.record(Event::Pruned(pruning)))?;
        let known = context.window.map(u64::from).or(model.window);
        let window = known.into_iter().chain(self.learned_window).min().unwrap_or(ASSUMED_WINDOW);
        let limit = window - self.state.setup.settings.max_output_tokens.unwrap_or(REPLY_TOKENS).min(window / 4);
        let estimate = self.state.estimate();
        if estimate > limit / 5 * 4 {
            self.warn("context", || format!("the prompt takes about {estimate} of the model's {window} tokens"))?;
        }
        if estimate > limit {
            // Going well below the limit makes pruning rare, and each one costs the provider's prompt cache.
            let room = limit.saturating_sub(self.state.overhead());
            self.prune(room / 4 * 3, room)?;
        }
        match self.state.estimate() {
            estimate if estimate > window => {
                let message = format!("the prompt needs about {estimate} tokens, and the window has {window}");
                let mut failure = Failure::new(Reason::ContextOverflow, message);
                failure.model = model.name.clone();
                Err(failure.into())
            }
            _ => Ok(()),
        }
    }

    /// Makes room after a provider refused the prompt as too long, or gives the error that ends the run.
    pub(crate) fn recover(&mut self, failure: Failure) -> Result<()> {
        self.overflows += 1;
        if failure.reason != Reason::ContextOverflow
            || !self.agent.config.context.guard
            || self.overflows > MAX_OVERFLOWS
        {
            return Err(failure.into());
        }
        self.learned_window = failure.window.or(self.learned_window);
        let transcript = &self.state.transcript;
        let question = transcript.tokens()[transcript.question()];
        let rest = transcript.total() - question;
        if self.prune(question + rest / 2, question + rest / 10 * 9)? { Ok(()) } else { Err(Error::from(failure)) }
    }

    /// Whether anything could be taken out.
    fn prune(&mut self, target: u64, limit: u64) -> Result<bool> {
        let Some(pruning) = guard::prune(&self.state.transcript, target, limit) else { return Ok(false) };
        self.record(Event::Pruned(pruning)).map(|()| true)
    }
}
