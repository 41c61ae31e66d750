//! The certificates that servers are checked against. A tool that could change them could pose as a server.

use std::path::PathBuf;

use toolcell_core::config::store::{ServerUrl, StoreConfig};
use toolcell_effects::secrets::Secrets;

use crate::Project;

impl Project {
    /// Those that `SSL_CERT_FILE`, the store's URL and the secret URLs of connections name.
    pub(crate) fn authorities(&self, secrets: &Secrets) -> Vec<PathBuf> {
        let store = match &self.config.store.url {
            Some(ServerUrl::Written(url)) => Some(url.clone()),
            Some(ServerUrl::Secret(source)) => secrets.read(source).ok(),
            None => self.env().get(StoreConfig::VARIABLE).map(String::from),
        };
        let connections = self.config.connections.values().filter_map(|connection| connection.secret_address());
        let mut files = vec![];
        for url in connections.filter_map(|source| secrets.read(source).ok()).chain(store) {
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
