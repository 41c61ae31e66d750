//! What is asked of a model.

use serde::{Deserialize, Serialize};

use crate::{Effort, Message, OutputSchema, Tools};

/// One call. It borrows everything, so it is free to build: `Request { system, ..Request::new(&history) }`.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub system: Option<&'a str>,
    pub messages: &'a [Message],
    pub tools: &'a Tools,
    pub tool_choice: ToolChoice,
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
    #[default]
    Auto,
    /// The tools stay listed, which keeps the prompt cache, but the model must answer in text.
    None,
}

/// Each is sent only if it is set and the model takes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// Lowered to the model's own limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
}
