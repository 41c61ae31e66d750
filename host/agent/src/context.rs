//! The one trait that assembles prompts.

use async_trait::async_trait;
use toolcell_core::Result;
use toolcell_models::Message;

use crate::driver::Driver;
use crate::{Prompt, Site};

/// Decides what a model is sent. The planner then adds its own format, and hooks see the result.
#[async_trait]
pub trait Context: Send + Sync {
    /// Called before each request. A draft that is left alone is the instructions, the tools and every message.
    async fn assemble(&self, draft: &mut Draft<'_, '_>) -> Result<()>;
}

/// The usual context: everything, less what the model's window has no room for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits;

#[async_trait]
impl Context for Limits {
    async fn assemble(&self, draft: &mut Draft<'_, '_>) -> Result<()> {
        draft.fit()
    }
}

/// The next request of an agent, while it is put together.
pub struct Draft<'d, 'a> {
    pub(crate) driver: &'d mut Driver<'a>,
    pub(crate) window: u64,
    pub(crate) prompt: Option<Prompt>,
}

impl Draft<'_, '_> {
    /// Whose request it is.
    pub fn site(&self) -> &Site<'_> {
        self.driver.site
    }

    /// The history, the question and the agent's steps so far.
    pub fn messages(&self) -> &[Message] {
        self.driver.state.transcript.messages()
    }

    /// The position of the question in [`Self::messages`].
    pub fn question(&self) -> usize {
        self.driver.state.transcript.question()
    }

    /// The tokens that the prompt may take: the model's window, less room for the reply.
    pub fn room(&self) -> u64 {
        self.driver.room(self.window)
    }

    /// Prunes the messages for good until they fit [`Self::room`]. Call it before [`Self::prompt`].
    pub fn fit(&mut self) -> Result<()> {
        self.driver.fit(self.window)
    }

    /// What will be sent. A change holds for this request alone.
    pub fn prompt(&mut self) -> &mut Prompt {
        self.prompt.get_or_insert_with(|| Prompt::of(&self.driver.state))
    }
}
