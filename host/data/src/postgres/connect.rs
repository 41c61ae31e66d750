//! Reaching a PostgreSQL server, logging in, and cancelling what a session runs.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::BytesMut;
use percent_encoding::percent_decode_str;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use toolcell_core::Result;
use toolcell_core::config::data::Address;
use toolcell_store::postgres::tls::{Security, SslMode, is_loopback};
use url::Url;

use super::wire::{Fault, Stream, Wire};
use crate::Database;

/// Where a server is, and who logs in. Not `Debug`, for the password.
#[derive(Clone, PartialEq)]
pub struct Login {
    /// A name, an address, or the folder of a Unix socket.
    pub host: String,
    pub port: u16,
    pub database: String,
    user: String,
    pub password: Option<String>,
    options: Option<String>,
    security: Security,
}

/// What lets a second connection cancel a session's statement.
#[derive(Clone, Copy, Default)]
pub struct Key(i32, i32);

impl Login {
    /// No message repeats any part of the URL, which may be a secret.
    pub fn of(database: &Database, address: &Address) -> Result<Self> {
        let wrong = |cause: &str| database.unusable(cause, "write it as `postgres://USER@HOST:PORT/DATABASE`");
        let url = Url::parse(&database.address(address)?).ok().filter(|url| url.scheme().starts_with("postgres"));
        let url = url.ok_or_else(|| wrong("its address is not a PostgreSQL URL"))?;
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (mut host, mut user) = (decode(url.host_str().unwrap_or("localhost")), decode(url.username()));
        let (mut password, mut options) = (url.password().map(decode), None);
        let (mut port, mut name) = (url.port().unwrap_or(5432), decode(url.path().trim_start_matches('/')));
        let (mut sslmode, mut roots) = (None, None);
        for (key, value) in url.query_pairs() {
            match &*key {
                "host" => host = value.into(),
                "port" => port = value.parse().map_err(|_| wrong("its `port` is not a port"))?,
                "dbname" => name = value.into(),
                "user" => user = value.into(),
                "password" => password = Some(value.into()),
                "options" => options = Some(value.into()),
                "sslmode" => sslmode = Some(value.into_owned()),
                "sslrootcert" => roots = Some(PathBuf::from(&*value)),
                "application_name" | "connect_timeout" | "channel_binding" | "gssencmode" | "pgbouncer" => {}
                _ => {
                    let hint = "it may have `sslmode`, `sslrootcert`, `host`, `port`, `dbname`, `user` and `options`";
                    return Err(database.unusable("its URL has a parameter that toolcell does not know", hint));
                }
            }
        }
        if user.is_empty() {
            return Err(wrong("its URL names no user"));
        }
        let password =
            database.config.password.as_ref().map(|it| database.around.secrets.read(it)).transpose()?.or(password);
        let (sslmode, roots) = (sslmode.as_deref(), database.config.ca.as_deref().or(roots.as_deref()));
        let sslmode = if host.starts_with('/') { Some("disable") } else { sslmode };
        let security = Security::of(sslmode, roots, &database.around.root, is_loopback(&host))
            .map_err(|cause| database.unusable(&cause, "correct its URL"))?;
        let (host, database) =
            (host.trim_matches(['[', ']']).into(), if name.is_empty() { user.clone() } else { name });
        Ok(Self { host, port, database, user, password, options, security })
    }

    /// `None` where the connection is plain.
    pub async fn connector(&self, database: &Database) -> Result<Option<TlsConnector>> {
        if self.security.mode == SslMode::Disable {
            return Ok(None);
        }
        let security = self.security.clone();
        let config = tokio::task::spawn_blocking(move || security.config());
        let config = config.await.unwrap_or_else(|cause| Err(cause.into())).map_err(|cause| {
            database.unusable(
                &format!("cannot load root certificates: {cause}"),
                "name a PEM file in `ca` or `sslrootcert`",
            )
        })?;
        Ok(Some(Arc::new(config).into()))
    }

    /// A failure of TLS has the kind `InvalidData`.
    async fn dial(&self, tls: Option<&TlsConnector>) -> io::Result<Box<dyn Stream>> {
        if self.host.starts_with('/') {
            return Ok(Box::new(UnixStream::connect(format!("{}/.s.PGSQL.{}", self.host, self.port)).await?));
        }
        let mut socket = TcpStream::connect((&*self.host, self.port)).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = tls else { return Ok(Box::new(socket)) };
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await?;
        match socket.read_u8().await? {
            b'S' => {}
            b'N' if self.security.mode == SslMode::Prefer => return Ok(Box::new(socket)),
            _ => return Err(io::Error::new(io::ErrorKind::InvalidData, "the server does not offer TLS")),
        }
        Ok(Box::new(tls.connect(self.host.clone().try_into().map_err(io::Error::other)?, socket).await?))
    }

    pub async fn open(&self, tls: Option<&TlsConnector>) -> Result<(Wire, Key), Fault> {
        let (mut wire, mut key, mut scram) = (Wire::new(self.dial(tls).await?), Key::default(), None);
        let fixed = [("application_name", "toolcell"), ("client_encoding", "UTF8"), ("DateStyle", "ISO")];
        let own = [("user", &self.user), ("database", &self.database)].into_iter();
        let own = own.chain(self.options.iter().map(|options| ("options", options)));
        frontend::startup_message(own.map(|(name, value)| (name, &**value)).chain(fixed), &mut wire.output)?;
        let refused = |text: &str| Fault::Refused { state: "28000".into(), text: text.into(), is_fatal: true };
        let password =
            || self.password.as_deref().map(str::as_bytes).ok_or_else(|| refused("the server wants a password"));
        loop {
            let Some(message) = wire.next(0).await? else { continue };
            let output = &mut wire.output;
            match (message, &mut scram) {
                (Message::AuthenticationCleartextPassword, _) => frontend::password_message(password()?, output)?,
                (Message::AuthenticationMd5Password(body), _) => {
                    let hash = md5_hash(self.user.as_bytes(), password()?, body.salt());
                    frontend::password_message(hash.as_bytes(), output)?;
                }
                (Message::AuthenticationSasl(_), scram) => {
                    let scram = scram.insert(ScramSha256::new(password()?, ChannelBinding::unsupported()));
                    frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), output)?;
                }
                (Message::AuthenticationSaslContinue(body), Some(scram)) => {
                    scram.update(body.data())?;
                    frontend::sasl_response(scram.message(), output)?;
                }
                (Message::AuthenticationSaslFinal(body), Some(exchange)) => {
                    exchange.finish(body.data())?;
                    scram = None;
                }
                // With an exchange still open, the server has not proved that it knows the password.
                (Message::AuthenticationOk | Message::ParameterStatus(_) | Message::NoticeResponse(_), None) => {}
                (Message::BackendKeyData(body), None) => key = Key(body.process_id(), body.secret_key()),
                (Message::ReadyForQuery(_), None) => return Ok((wire, key)),
                (Message::ErrorResponse(body), _) => return Err(body.into()),
                _ => return Err(refused("the server wants a way of logging in that toolcell does not have")),
            }
        }
    }

    /// Returns once the server has passed the request on.
    pub async fn cancel(&self, tls: Option<&TlsConnector>, Key(process, secret): Key) -> io::Result<()> {
        let (mut stream, mut request) = (self.dial(tls).await?, BytesMut::new());
        frontend::cancel_request(process, secret, &mut request);
        stream.write_all(&request).await?;
        stream.flush().await?;
        stream.read(&mut [0]).await.map(drop)
    }
}
