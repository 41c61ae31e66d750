//! What is asked of a model.

use serde::{Deserialize, Serialize};

use crate::{Effort, Message, OutputSchema, Tools};

/// One call. It borrows everything, so it is free to build: `Request { system, ..Request::new(&history) }`.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The instructions.
    pub system: Option<&'a str>,
    /// The conversation so far.
    pub messages: &'a [Message],
    /// What the model may call.
    pub tools: &'a Tools,
    /// Whether it must call something.
    pub tool_choice: ToolChoice,
    /// How it should answer.
    pub settings: Settings,
    /// Asks for a final answer in JSON of this shape. [`crate::Client::structured`] also checks it.
    pub output: Option<&'a OutputSchema>,
}

impl<'a> Request<'a> {
    /// A request with no instructions, no tools and the provider's own settings.
    pub fn new(messages: &'a [Message]) -> Self {
        Self {
            system: None,
            messages,
            tools: Tools::none(),
            tool_choice: ToolChoice::Auto,
            settings: Settings::default(),
            output: None,
        }
    }
}

/// Whether the model may call tools.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// The tools stay listed, which keeps the prompt cache, but the model must answer in text.
    None,
}

/// Each is sent only if it is set and the model takes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The provider's own, if it is not set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// Lowered to the model's own limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u64>,
    /// How hard the model reasons.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
}
