//! A conversation, in no provider's shape. Messages are journaled, so their JSON form never changes.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolcell_core::{Code, Error, Part};

use crate::Api;

/// Fields that only the provider who sent them understands, such as a signature.
pub type Extra = Map<String, Value>;

/// One entry of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    /// Text and attachments. A PDF is a [`Part::Resource`] with a `blob`.
    User {
        /// The parts, in order.
        content: Vec<Part>,
    },
    /// A model's reply.
    Assistant(Turn),
    /// Each call of a turn needs one, straight after that turn.
    Tool(ToolResult),
}

impl Message {
    /// A user's text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { content: vec![Part::text(text)] }
    }

    /// An assistant's text that belongs to no provider.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant(Turn { blocks: vec![Block::text(text)], origin: None })
    }

    /// The answer to a call.
    pub fn tool(call_id: impl Into<String>, content: Vec<Part>, is_error: bool) -> Self {
        Self::Tool(ToolResult { call_id: call_id.into(), content, is_error })
    }

    /// Drops a turn's reasoning. Signatures can be bound to everything before them, so call this on
    /// each message after one that was edited or removed.
    pub fn forget_reasoning(&mut self) {
        if let Self::Assistant(turn) = self {
            turn.blocks.retain(|block| !matches!(block, Block::Reasoning { .. }));
        }
    }
}

/// What a tool gave back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The id of the model's call.
    pub call_id: String,
    /// What the model is shown.
    pub content: Vec<Part>,
    /// Whether the call failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

/// What a model said in one reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// In the order in which they came.
    pub blocks: Vec<Block>,
    /// Reasoning, opaque blocks and extras are replayed only to this model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

impl Turn {
    /// The text blocks, joined. Reasoning is left out.
    pub fn text(&self) -> String {
        self.texts().collect()
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        self.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } => Some(text.as_str()),
            _ => None,
        })
    }

    /// The calls, in order, runnable or not. Their ids are not empty, and differ within the turn.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> + Clone {
        self.blocks.iter().filter_map(|block| match block {
            Block::ToolCall(call) => Some(call),
            _ => None,
        })
    }
}

/// Who wrote a turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// `provider/model`
    pub model: String,
    /// The protocol that it came by.
    pub api: Api,
}

/// One piece of a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    /// What the model says.
    Text {
        /// The text.
        text: String,
        /// The provider's own fields.
        #[serde(default, skip_serializing_if = "Extra::is_empty")]
        extra: Extra,
    },
    /// `text` is empty where the provider hides it.
    Reasoning {
        /// As much as the provider shows.
        text: String,
        /// The provider's own fields, such as a signature.
        #[serde(default, skip_serializing_if = "Extra::is_empty")]
        extra: Extra,
    },
    /// A request to run a tool.
    ToolCall(ToolCall),
    /// A kind of block that we do not know, as it came.
    Opaque {
        /// The whole block.
        raw: Extra,
    },
}

impl Block {
    /// Plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), extra: Extra::new() }
    }
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Pairs it with its result.
    pub id: String,
    /// The tool's own name. It is the model's text, and may name no tool.
    pub name: String,
    /// What the tool is given.
    pub arguments: Arguments,
    /// The provider's own fields.
    #[serde(default, skip_serializing_if = "Extra::is_empty")]
    pub extra: Extra,
}

/// The arguments of a call. Broken ones are not kept, and are replayed as `{}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arguments {
    /// Always an object.
    Valid(Value),
    /// The reply ended before they did.
    CutOff,
    /// They are no JSON object, for this reason.
    Invalid(String),
}

impl ToolCall {
    /// A call with a JSON object for arguments.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        Self { id: id.into(), name: name.into(), arguments: Arguments::Valid(arguments), extra: Extra::new() }
    }

    /// What providers are shown: always an object, since anything else fails every later request.
    pub(crate) fn replayed_arguments(&self) -> &Value {
        static EMPTY: LazyLock<Value> = LazyLock::new(|| Extra::new().into());
        match &self.arguments {
            Arguments::Valid(value) if value.is_object() => value,
            _ => &EMPTY,
        }
    }

    /// The arguments to run with, or the `invalid_arguments` error to give the model as the result.
    pub fn runnable(&self) -> Result<&Value, Error> {
        let fail = |message: String, hint| Err(Error::new(Code::InvalidArguments, message).hint(hint));
        match &self.arguments {
            Arguments::Valid(value) => Ok(value),
            Arguments::CutOff => fail(
                "the reply was cut off before the arguments ended, so the tool was not run".into(),
                "call it again with shorter arguments, in several calls if need be",
            ),
            Arguments::Invalid(cause) => fail(
                format!("the arguments are not usable, so the tool was not run: {cause}"),
                "call it again with one valid JSON object",
            ),
        }
    }
}
