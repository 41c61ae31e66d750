//! The providers that need no config.

use super::Api;

/// A provider's usual address and variables.
#[derive(Debug)]
pub struct Predefined {
    /// What comes before the `/` in a model's name.
    pub name: &'static str,
    /// The protocol that it speaks.
    pub api: Api,
    /// Missing where each account has its own.
    pub base_url: Option<&'static str>,
    /// The variables that replace `base_url`, in order.
    pub base_url_variables: &'static [&'static str],
    /// The path that those variables leave out by custom.
    pub path: &'static str,
    /// The variables that hold the key, in order.
    pub keys: &'static [&'static str],
    /// The model to use when none is configured and this provider's key is the first that is set.
    pub default_model: Option<&'static str>,
}

impl Predefined {
    /// In the order in which a default model is looked for.
    pub const ALL: &[Self] = &[
        Self {
            name: "anthropic",
            api: Api::Anthropic,
            base_url: Some("https://api.anthropic.com/v1"),
            base_url_variables: &["ANTHROPIC_BASE_URL"],
            path: "/v1",
            keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
            default_model: Some("claude-sonnet-5-6"),
        },
        Self {
            name: "openai",
            api: Api::OpenaiResponses,
            base_url: Some("https://api.openai.com/v1"),
            base_url_variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
            path: "",
            keys: &["OPENAI_API_KEY"],
            default_model: Some("gpt-6.2-sol"),
        },
        Self {
            name: "openrouter",
            api: Api::OpenaiChat,
            base_url: Some("https://openrouter.ai/api/v1"),
            base_url_variables: &["OPENROUTER_BASE_URL"],
            path: "",
            keys: &["OPENROUTER_API_KEY"],
            default_model: Some("anthropic/claude-sonnet-5.6"),
        },
        Self {
            name: "groq",
            api: Api::OpenaiChat,
            base_url: Some("https://api.groq.com/openai/v1"),
            base_url_variables: &["GROQ_BASE_URL"],
            path: "/openai/v1",
            keys: &["GROQ_API_KEY"],
            default_model: Some("openai/gpt-oss-120b"),
        },
        Self {
            name: "together",
            api: Api::OpenaiChat,
            base_url: Some("https://api.together.xyz/v1"),
            base_url_variables: &["TOGETHER_BASE_URL"],
            path: "",
            keys: &["TOGETHER_API_KEY"],
            default_model: Some("openai/gpt-oss-120b"),
        },
        Self {
            name: "databricks",
            api: Api::OpenaiChat,
            base_url: None,
            base_url_variables: &["DATABRICKS_HOST"],
            path: "/serving-endpoints",
            keys: &["DATABRICKS_TOKEN"],
            default_model: Some("databricks-gpt-oss-120b"),
        },
        Self {
            name: "ollama",
            api: Api::OpenaiChat,
            base_url: Some("http://127.0.0.1:11434/v1"),
            base_url_variables: &["OLLAMA_BASE_URL", "OLLAMA_HOST"],
            path: "/v1",
            keys: &["OLLAMA_API_KEY"],
            default_model: None,
        },
    ];
}
