//! Observe: puts the prompt together, within the model's window.

use toolcell_core::config::agent::Moment;
use toolcell_core::{Error, Result};
use toolcell_models::{Client, Failure, Reason};

use crate::driver::Driver;
use crate::{Draft, Event, Planner, Prompt, guard};

/// The room kept for the reply, when no output limit is set.
const REPLY_TOKENS: u64 = 16_384;
/// Above any real window. It keeps a server that accepts everything from growing a run without end.
const ASSUMED_WINDOW: u64 = 4_000_000;
/// Each recovery halves the transcript, so this many are enough for any window.
const MAX_OVERFLOWS: u32 = 8;

impl Driver<'_> {
    /// The context, then the planner, then the hooks. `None` stands for the transcript as it is.
    pub(crate) async fn observe(&mut self, client: &Client, planner: Option<&dyn Planner>) -> Result<Option<Prompt>> {
        let (site, config) = (self.site, &self.site.lineage.config.context);
        let known = config.window.map(u64::from).or(client.info().window);
        let window = known.into_iter().chain(self.learned_window).min().unwrap_or(ASSUMED_WINDOW);
        let mut draft = Draft { driver: self, window, prompt: None };
        site.lineage.context().assemble(&mut draft).await?;
        let mut prompt = draft.prompt;
        self.tell_context().await?;

        if let Some(planner) = planner {
            planner.prompt(&self.situation(), prompt.get_or_insert_with(|| Prompt::of(&self.state)));
        }
        if !site.lineage.hooks(Moment::BeforeModel).is_empty() {
            site.before_model(prompt.get_or_insert_with(|| Prompt::of(&self.state))).await?;
        }
        let prompt = prompt.filter(|prompt| !prompt.is_plain(&self.state)).map(Prompt::repaired);
        let system = prompt.as_ref().map_or(&self.state.setup.system, |prompt| &prompt.system);
        if *system != self.told_system {
            site.notify(Moment::SystemPrompt, |hook| hook.on_system_prompt(site, system.as_deref())).await?;
            self.told_system = system.clone();
        }
        match prompt.as_ref().map_or_else(|| self.state.estimate(), Prompt::tokens) {
            estimate if estimate > window && config.guard => {
                let message = format!("the prompt needs about {estimate} tokens, and the window has {window}");
                let mut failure = Failure::new(Reason::ContextOverflow, message);
                failure.model = client.info().name.clone();
                Err(failure.into())
            }
            _ => Ok(prompt),
        }
    }

    /// The tokens of `window` that a prompt may take.
    pub(crate) fn room(&self, window: u64) -> u64 {
        window - self.state.setup.settings.max_output_tokens.unwrap_or(REPLY_TOKENS).min(window / 4)
    }

    pub(crate) fn fit(&mut self, window: u64) -> Result<()> {
        if !self.site.lineage.config.context.guard {
            return Ok(());
        }
        guard::shed_media(&self.state.transcript).map_or(Ok(()), |pruning| self.record(Event::Pruned(pruning)))?;
        let (limit, estimate) = (self.room(window), self.state.estimate());
        if estimate > limit / 5 * 4 {
            self.site
                .warn("context", || format!("the prompt takes about {estimate} of the model's {window} tokens"))?;
        }
        if estimate > limit {
            // Going well below the limit makes pruning rare, and each one costs the provider's prompt cache.
            let room = limit.saturating_sub(self.state.overhead());
            self.prune(room / 4 * 3, room)?;
        }
        Ok(())
    }

    /// Makes room after a provider refused the prompt as too long, or gives the error that ends the run.
    pub(crate) fn recover(&mut self, failure: Failure) -> Result<()> {
        self.overflows += 1;
        if failure.reason != Reason::ContextOverflow
            || !self.site.lineage.config.context.guard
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
