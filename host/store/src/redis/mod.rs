//! Redis beside the store, for what replicas share and can afford to lose.
//!
//! [`Redis`] stands between the store and its database. It sees each batch go by, and passes on the changes that
//! other replicas must learn of. Keys, journals and the chain never leave the database.

mod cache;
mod client;
mod memories;
mod rates;
mod sessions;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub use client::Server;
pub use memories::Held;
use toolcell_core::{Digest, Result};

use self::client::{Client, command};
use crate::runs::Owner;
use crate::traces::Marks;
use crate::{Database, Durability, Lock, Row, Statement, Store, Value, millis, postgres, random};

/// Where Redis is, and how it is used.
pub struct Settings {
    /// Where it is.
    pub server: Server,
    /// What the project's keys are kept under. With none it is derived from the project's id.
    pub prefix: Option<String>,
    /// For one exchange, with connecting.
    pub timeout: Duration,
}

/// A project's part of a Redis server.
pub struct Redis {
    client: Arc<Client>,
    /// The store without Redis.
    store: Store,
    project: String,
    prefix: String,
    /// Tells this store's runs from those of another machine.
    origin: Digest,
}

const NO_SALT: Digest = Digest([0; 32]);

fn salted_prefix(salt: Digest, project: &str) -> String {
    Digest::of_parts(&[&salt.0, project.as_bytes()]).short()
}

/// The prefix of a project on SQLite that names none.
pub fn usual_prefix(project: &str) -> String {
    salted_prefix(NO_SALT, project)
}

impl Store {
    /// This store, with Redis for `project`. Nothing connects until it is needed.
    pub async fn with_redis(self, Settings { server, prefix, timeout }: Settings, project: &str) -> Result<Self> {
        // Replicas on SQLite have only their folder's path in common. Projects on two servers may have that too, so a
        // server adds a salt. It is stored either way, so that a store that moves keeps its prefix.
        let salt = if self.is_shared() { Digest(random()) } else { NO_SALT };
        let salt = self.server_value(&format!("redis {project}"), salt).await?;
        let prefix = prefix.unwrap_or_else(|| salted_prefix(salt, project));
        let (client, origin) = (Client::new(server, timeout)?, self.server_secret("redis").await?);
        let redis = Arc::new(Redis { client, store: self.clone(), project: project.into(), prefix, origin });
        Ok(Self { db: redis.clone(), whole: redis.clone(), redis: Some(redis), ..self })
    }

    /// The project's Redis, if it has one.
    pub fn redis(&self) -> Option<&Redis> {
        self.redis.as_deref()
    }

    /// What all replicas call the project, for the names of rates and cached values.
    pub fn known_as<'a>(&'a self, project: &'a str) -> &'a str {
        self.redis().map_or(project, Redis::prefix)
    }

    /// Redis, if turns and replies go through it. A shared store shares them itself.
    pub(crate) fn relay(&self) -> Option<&Redis> {
        self.redis().filter(|_| !self.is_shared())
    }
}

impl Redis {
    /// What the project's keys are kept under.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Where it is, without the login.
    pub fn server(&self) -> &Server {
        &self.client.server
    }

    /// Fails unless the server takes writes and scripts. It also passes on any effect that Redis has missed.
    pub async fn check(&self) -> Result<()> {
        let write = client::script("redis.call('SET', KEYS[1], now, 'PX', 1000)", &[self.key("ready")], 0);
        self.client.ask::<()>(write).await?;
        self.settle().await
    }

    /// Whether the server drops keys that have no expiry when it is full.
    pub async fn evicts_anything(&self) -> bool {
        let info = self.client.ask::<String>(command("INFO", "memory")).await;
        info.is_ok_and(|info| info.contains("maxmemory_policy:allkeys"))
    }

    /// What a purge does here: it empties the caches, and blots the marked texts out of the owner's turns.
    pub async fn erase_traces(&self, owner: &Owner, marks: &Marks) -> Result<()> {
        let erased = async {
            self.clear(&[cache::RESULTS, cache::REPLIES]).await?;
            self.blot_turns(&owner.caller, marks).await
        };
        erased
            .await
            .map_err(|error| error.hint("nothing has been purged from the store; purge again when Redis answers"))
    }

    fn key(&self, name: &str) -> String {
        format!("toolcell:{}:{name}", self.prefix)
    }

    /// A key for names that callers choose, none of which can pass for another.
    fn key_of(&self, kind: &str, names: &[&str]) -> String {
        let names: Vec<_> = names.iter().map(|name| name.as_bytes()).collect();
        self.key(&format!("{kind}:{}", hex::encode(&Digest::of_parts(&names).0[..16])))
    }
}

/// In milliseconds, within what Redis takes as an expiry.
fn lifetime(span: Duration) -> i64 {
    const CENTURY: i64 = 100 * 365 * 24 * 3600 * 1000;
    millis(span).clamp(1, CENTURY)
}

/// A statement that other replicas must learn of.
enum News {
    Effect { project: String },
    Turn { run: i64 },
    Reply { request: Vec<u8> },
}

impl News {
    fn of(statement: &Statement) -> Option<Self> {
        match (statement.sql, statement.params.first()?) {
            (crate::limits::OUTDATE, Value::Text(project)) => Some(Self::Effect { project: project.clone() }),
            (crate::sessions::JOIN, Value::Int(run)) => Some(Self::Turn { run: *run }),
            (crate::runs::CACHE_REPLY, Value::Blob(request)) => Some(Self::Reply { request: request.clone() }),
            _ => None,
        }
    }
}

#[async_trait]
impl Database for Redis {
    async fn run(&self, mut batch: Vec<Statement>, durability: Durability) -> Result<Option<Vec<Row>>> {
        let all: Vec<_> = batch.iter().filter_map(News::of).collect();
        batch.extend(all.iter().filter_map(|news| match news {
            News::Effect { project } => Some(cache::debt(project)),
            _ => None,
        }));
        let Some(rows) = self.store.db.run(batch, durability).await? else { return Ok(None) };
        // The batch stands whatever Redis does. A debt is paid, and a turn is shared, before either is next read.
        for news in all {
            let _ = match news {
                News::Effect { .. } => self.settle().await,
                _ if self.store.is_shared() => Ok(()),
                News::Turn { run } => self.share_run(run).await,
                News::Reply { request } => self.share_reply(request).await,
            };
        }
        Ok(Some(rows))
    }

    async fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        self.store.try_lock(name).await
    }

    async fn is_locked(&self, name: &str) -> Result<bool> {
        self.store.is_locked(name).await
    }

    fn server(&self) -> Option<&postgres::Settings> {
        self.store.db.server()
    }
}
