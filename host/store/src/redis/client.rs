//! One connection to Redis, made when it is first needed and again after it breaks.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, FromRedisValue, IntoConnectionInfo, Pipeline, RedisError, RedisResult,
    TlsCertificates, ToRedisArgs, Value,
};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Error, Result};

/// How long a server that gave no answer is not asked, so that not every call waits for it.
const REST: Duration = Duration::from_secs(5);

/// A Redis server and a login. It displays without the login.
pub struct Server {
    client: redis::Client,
    address: String,
}

impl Server {
    /// Reads a `redis://` or `rediss://` URL. A relative `sslrootcert` starts at `folder`.
    pub fn parse(url: &str, folder: &Path) -> Result<Self> {
        // No message repeats the URL, which may hold the password.
        let wrong = |cause: &dyn fmt::Display| {
            Error::config(format!("the Redis URL is wrong: {cause}"))
                .hint("write it as redis://USER:PASSWORD@HOST:PORT/0, with `%` escapes in the password")
        };
        let url = redis::parse_redis_url(url.trim()).filter(|url| matches!(url.scheme(), "redis" | "rediss"));
        let url = url.ok_or_else(|| wrong(&"it is not a redis:// or rediss:// URL"))?;
        let mut root_cert = None;
        for (name, path) in url.query_pairs() {
            if name != "sslrootcert" || url.scheme() != "rediss" {
                return Err(wrong(&"its only option is `sslrootcert`, with rediss://"));
            }
            let pem = std::fs::read(folder.join(&*path));
            root_cert = Some(pem.map_err(|cause| wrong(&format_args!("cannot read its `sslrootcert`: {cause}")))?);
        }
        let info = url.as_str().into_connection_info().map_err(|cause| wrong(&cause))?;
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(6379));
        let address = format!("{}://{host}:{port}/{}", url.scheme(), info.redis_settings().db());
        let client = if url.scheme() == "rediss" {
            #[allow(deprecated, reason = "ring is the provider that this workspace uses")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            redis::Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert })
        } else {
            redis::Client::open(info)
        };
        Ok(Self { client: client.map_err(|cause| wrong(&cause))?, address })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address)
    }
}

pub struct Client {
    pub server: Server,
    pub runtime: Handle,
    timeout: Duration,
    connection: tokio::sync::Mutex<Option<MultiplexedConnection>>,
    /// When it last gave no answer.
    silent: Mutex<Option<Instant>>,
    _alive: oneshot::Sender<()>,
}

/// A command with its first arguments.
pub fn command(name: &str, arguments: impl ToRedisArgs) -> Cmd {
    let mut command = redis::cmd(name);
    command.arg(arguments);
    command
}

/// Runs a script, which is atomic. It finds the server's time, in microseconds and milliseconds, in `micros` and `now`.
pub fn script(text: &str, keys: &[String], arguments: impl ToRedisArgs) -> Cmd {
    let text = format!("{}{text}", include_str!("scripts/clock.lua"));
    command("EVAL", (text, keys.len(), keys, arguments))
}

impl Client {
    pub fn new(server: Server, timeout: Duration) -> Result<Arc<Self>> {
        let (runtime, _alive) = crate::thread::start("redis")?;
        Ok(Arc::new(Self { server, runtime, timeout, connection: None.into(), silent: None.into(), _alive }))
    }

    pub async fn ask<T: FromRedisValue>(self: &Arc<Self>, command: Cmd) -> Result<T> {
        self.ask_all([command]).await?.pop().ok_or_else(|| self.unreachable("no answer came"))
    }

    /// Sends the commands together. Each must be safe to repeat, since they are sent again if a connection was dead.
    pub async fn ask_all<T: FromRedisValue>(self: &Arc<Self>, all: impl IntoIterator<Item = Cmd>) -> Result<Vec<T>> {
        let mut pipeline = redis::pipe();
        all.into_iter().for_each(|command| _ = pipeline.add_command(command));
        if pipeline.is_empty() {
            return Ok(vec![]);
        }
        let answers = self.runtime.spawn(self.clone().in_time(pipeline)).await;
        let answers = answers.map_err(|cause| self.unreachable(cause))??.into_iter();
        answers.map(|answer| T::from_redis_value(answer).map_err(|_| self.damaged())).collect()
    }

    async fn in_time(self: Arc<Self>, pipeline: Pipeline) -> Result<Vec<Value>> {
        let is_resting = self.silent.lock().is_some_and(|since| since.elapsed() < REST);
        if !is_resting {
            if let Ok(answers) = tokio::time::timeout(self.timeout, self.exchange(&pipeline)).await {
                return answers.map_err(|cause| self.explain(&cause));
            }
            *self.silent.lock() = Some(Instant::now());
            // Whoever holds it is making a new one.
            drop(self.connection.try_lock().map(|mut connection| connection.take()));
        }
        Err(self.unreachable(format_args!("no answer came in {:?}", self.timeout)))
    }

    async fn exchange(&self, pipeline: &Pipeline) -> RedisResult<Vec<Value>> {
        // After a failover, the old connection may lead to what is now a replica.
        let needs_another =
            |cause: &RedisError| cause.is_unrecoverable_error() || cause.to_string().contains("ReadOnly");
        match pipeline.query_async(&mut self.connect().await?).await {
            Err(cause) if cause.is_io_error() || needs_another(&cause) => {
                self.connection.lock().await.take();
                pipeline.query_async(&mut self.connect().await?).await
            }
            answers => answers,
        }
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let mut connection = self.connection.lock().await;
        if let Some(open) = &*connection {
            return Ok(open.clone());
        }
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        Ok(connection.insert(self.server.client.get_multiplexed_async_connection_with_config(&config).await?).clone())
    }

    fn refused(&self, cause: impl fmt::Display, hint: &str) -> Error {
        Error::storage(format_args!("use Redis at {}", self.server), cause).hint(hint)
    }

    fn unreachable(&self, cause: impl fmt::Display) -> Error {
        Error { retryable: true, ..self.refused(cause, "check that Redis is up and that `store.redis` is right") }
    }

    pub fn damaged(&self) -> Error {
        self.refused("it holds something that toolcell did not write", "delete its keys that start with `toolcell:`")
    }

    fn explain(&self, cause: &RedisError) -> Error {
        let text = one_line(&clip(&cause.to_string(), 500)).into_owned();
        if cause.kind() == ErrorKind::AuthenticationFailed || text.contains("NOAUTH") {
            self.refused(text, "check the user and the password in `store.redis`")
        } else if text.contains("certificate") {
            self.refused(text, "add `?sslrootcert=FILE` to `store.redis`, with the certificate of the server's issuer")
        } else if cause.is_io_error() {
            self.unreachable(text)
        } else {
            let hint = "toolcell needs one writable server, not a cluster, with scripts allowed and memory to spare";
            Error { retryable: true, ..self.refused(text, hint) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_message_holds_the_password() {
        let parse = |url| Server::parse(url, Path::new("/"));
        assert_eq!(parse("redis://:hunter2@[::1]/3").unwrap().to_string(), "redis://[::1]:6379/3");
        for url in ["http://:hunter2@h", "redis://:hunter2@h:x", "redis://h/hunter2", "redis://h?password=hunter2"] {
            assert!(!format!("{:?}", parse(url).err().unwrap()).contains("hunter2"), "{url}");
        }
    }
}
