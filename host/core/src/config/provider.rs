//! `[providers.NAME]`.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderConfig {
    pub api: Option<String>,
    pub base_url: Option<String>,
}

impl ProviderConfig {
    /// Where these settings send prompts and which keys go along, in plain words. Trust covers this list.
    pub fn reach(&self) -> Vec<String> {
        self.base_url.iter().map(|url| format!("send prompts to {url}")).collect()
    }
}
