//! `[agent]`.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    /// `provider/model`
    pub model: Option<String>,
    pub instructions: Option<String>,
    pub fallback: Vec<String>,
}

impl AgentConfig {
    /// Each place that these settings send data to or write to, in plain words. Trust covers this list.
    pub fn reach(&self) -> Vec<String> {
        let provider = |model: &String| model.split(['/', '-']).next().unwrap_or_default().to_owned();
        self.model.iter().chain(&self.fallback).map(|model| format!("send prompts to `{}`", provider(model))).collect()
    }
}
