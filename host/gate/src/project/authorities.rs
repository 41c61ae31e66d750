//! The certificates that servers are checked against. A tool that could change them could pose as a server.

use std::path::PathBuf;

use toolcell_core::config::store::{ServerUrl, StoreConfig};
use toolcell_effects::secrets::Secrets;

use crate::Project;

impl Project {
    /// Those that `SSL_CERT_FILE`, the URLs in `[store]` and the secret URLs of connections name.
    pub(crate) fn authorities(&self, secrets: &Secrets) -> Vec<PathBuf> {
        let text = |url: &ServerUrl| match url {
            ServerUrl::Written(url) => Some(url.clone()),
            ServerUrl::Secret(source) => secrets.read(source).ok(),
        };
        let variable = || self.env().get(StoreConfig::VARIABLE).map(String::from);
        let store = self.config.store.url.as_ref().map_or_else(variable, text);
        let redis = self.config.store.redis.as_ref().and_then(text);
        let connections = self.config.connections.values().filter_map(|connection| connection.secret_address());
        let mut files = vec![];
        for url in connections.filter_map(|source| secrets.read(source).ok()).chain(store).chain(redis) {
            let query = url.split_once('?').unwrap_or_default().1;
            // A connection takes `+` for a space, and the store does not.
            for query in [query.to_owned(), query.replace('+', "%2B")] {
                let named = url::form_urlencoded::parse(query.as_bytes())
                    .filter(|(key, path)| key == "sslrootcert" && !path.is_empty() && path != "system");
                files.extend(named.map(|(_, path)| self.root().join(&*path)));
            }
        }
        files.extend(std::env::var_os("SSL_CERT_FILE").and_then(|path| std::path::absolute(path).ok()));
        files
    }
}
