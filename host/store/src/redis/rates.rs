//! Rate limits, counted in one step by Redis's own clock. Without an answer, nothing is allowed.

use std::time::Duration;

use toolcell_core::config::Rate;
use toolcell_core::{Digest, Result};

use super::client::script;
use super::{Redis, lifetime};

impl Redis {
    /// Not under the project's prefix, since a ceiling's rate is for all projects. Any other has the prefix in its name.
    pub(crate) async fn take_rate(&self, name: &str, rate: Rate) -> Result<Option<Duration>> {
        let key = format!("toolcell:rate:{}", hex::encode(Digest::of(name).0));
        self.take(include_str!("scripts/window.lua"), key, rate).await
    }

    /// Counts a request of a server's caller, or says how long to wait. The whole count is allowed at once, and comes
    /// back evenly over the rate's time.
    pub async fn take_request(&self, caller: &str, rate: Rate) -> Result<Option<Duration>> {
        self.take(include_str!("scripts/bucket.lua"), self.key_of("requests", &[caller, &rate.to_string()]), rate).await
    }

    async fn take(&self, text: &str, key: String, rate: Rate) -> Result<Option<Duration>> {
        let wait: u64 = self.client.ask(script(text, &[key], (rate.count, lifetime(rate.per.0)))).await?;
        Ok((wait > 0).then(|| Duration::from_millis(wait)))
    }
}
