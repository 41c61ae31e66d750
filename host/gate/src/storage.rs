//! Which store a project uses: the state folder's, or the PostgreSQL server that its config names,
//! and the Redis beside it.

use toolcell_core::ceiling::Ceilings;
use toolcell_core::config::SecretSource;
use toolcell_core::config::store::{ServerUrl, StoreConfig};
use toolcell_core::{Error, Result};
use toolcell_store::postgres::{Imported, Server, Settings};
use toolcell_store::{Store, redis};

use crate::workers::blocking;
use crate::{Home, Project};

impl Project {
    /// Whether its store is on a server.
    pub fn shares_its_store(&self) -> bool {
        self.store_url().is_some()
    }

    /// The project's store, given the state folder's. With a server's, the project takes the
    /// [`id`](Self::id) that its replicas share. The config must be trusted, since this logs in where it says.
    pub async fn attach(&mut self, home: &Home, local: Store) -> Result<Store> {
        let store = self.connect(home, local).await?;
        let StoreConfig { redis, redis_prefix, redis_timeout, .. } = &self.config.store;
        let Some(url) = redis.as_ref().filter(|_| store.redis().is_none()) else { return Ok(store) };
        let server = redis::Server::parse(&self.url_text(home, url)?, self.root())?;
        Ceilings::current()?.check_database(&server.to_string())?;
        let settings = redis::Settings { server, prefix: redis_prefix.clone(), timeout: redis_timeout.0 };
        Box::pin(store.with_redis(settings, self.id())).await
    }

    async fn connect(&mut self, home: &Home, local: Store) -> Result<Store> {
        let Some(url) = self.store_url().filter(|_| !local.is_shared()) else { return Ok(local) };
        let (settings, folder) = (self.settings(home, url)?, self.root().display().to_string());
        let (store, shared) = blocking(move || Store::connect(settings, &folder)).await?;
        self.id = self.config.store.project.clone().unwrap_or(shared);
        Ok(store.beside(&local))
    }

    /// Copies the state folder's store to the server at `to`, or else to the config's.
    pub async fn migrate(&self, home: &Home, to: Option<ServerUrl>) -> Result<(Store, Imported)> {
        let url = to.or_else(|| self.store_url()).ok_or_else(|| {
            Error::config("no PostgreSQL store is named").hint("pass `--to postgres://…`, or set `url` in [store]")
        })?;
        let (settings, folder, id) = (self.settings(home, url)?, home.state.clone(), self.root().display().to_string());
        if let Some(name) = self.config.store.project.as_ref().filter(|name| **name != id) {
            return Err(Error::config(format!("as the project `{name}`, this one would not find its keys and runs"))
                .hint("leave `project` out of [store]"));
        }
        blocking(move || {
            let imported = Store::import(&folder, settings.clone(), &id)?;
            Ok((Store::connect(settings, &id)?.0, imported))
        })
        .await
    }

    /// Makes this later version of a project the same one to the store, which a running process cannot change.
    pub(crate) fn stay_with(&mut self, old: &Self) -> Result<()> {
        if (self.store_url(), &self.config.store) != (old.store_url(), &old.config.store) {
            return Err(Error::config("[store] has changed").hint("restart toolcell to use it"));
        }
        if old.shares_its_store() {
            self.id.clone_from(&old.id);
        }
        Ok(())
    }

    fn store_url(&self) -> Option<ServerUrl> {
        let variable = || self.env().get(StoreConfig::VARIABLE).map(|url| ServerUrl::Written(url.into()));
        self.config.store.url.clone().or_else(variable)
    }

    fn reveal(&self, home: &Home, source: &SecretSource) -> Result<String> {
        Ceilings::current()?.check_secret(source, None).and_then(|()| home.secrets(self).read(source))
    }

    fn url_text(&self, home: &Home, url: &ServerUrl) -> Result<String> {
        match url {
            ServerUrl::Written(text) => Ok(text.clone()),
            ServerUrl::Secret(source) => self.reveal(home, source),
        }
    }

    fn settings(&self, home: &Home, url: ServerUrl) -> Result<Settings> {
        let StoreConfig { password, connections, lease, .. } = &self.config.store;
        let password = password.as_ref().map(|source| self.reveal(home, source)).transpose()?;
        let (text, schema) = self.config.store.split_schema(&self.url_text(home, &url)?)?;
        let server = Server::parse(&text, password.as_deref(), self.root())?;
        Ceilings::current()?.check_database(&server.to_string())?;
        Ok(Settings { server, schema, connections: *connections, lease: lease.0 })
    }
}
