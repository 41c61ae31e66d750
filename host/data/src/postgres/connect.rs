//! Reaching a PostgreSQL server, logging in, and cancelling what a session runs.

use std::io;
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
use url::Url;

use super::wire::{Fault, Stream, Wire};
use crate::Database;
use crate::tls::{self, Roots};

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
    tls: bool,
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
        let (mut password, mut options, mut tls) = (url.password().map(decode), None, None);
        for (name, value) in url.query_pairs() {
            match (&*name, &*value) {
                ("host", _) => host = value.into(),
                ("user", _) => user = value.into(),
                ("password", _) => password = Some(value.into()),
                ("options", _) => options = Some(value.into()),
                ("sslmode", "disable") => tls = Some(false),
                ("sslmode", "require" | "verify-ca" | "verify-full") => tls = Some(true),
                ("sslmode", "allow" | "prefer") | ("application_name" | "connect_timeout" | "channel_binding", _) => {}
                _ => {
                    let hint = "it may have `sslmode`, `host` and `options`; name a root certificate with `ca`";
                    return Err(database.unusable("its URL has a parameter that toolcell does not know", hint));
                }
            }
        }
        if user.is_empty() {
            return Err(wrong("its URL names no user"));
        }
        let password =
            database.config.password.as_ref().map(|it| database.around.secrets.read(it)).transpose()?.or(password);
        let name = Some(decode(url.path().trim_start_matches('/'))).filter(|name| !name.is_empty());
        let tls = !host.starts_with('/') && tls.unwrap_or(database.config.ca.is_some() || !tls::is_loopback(&host));
        let (host, port) = (host.trim_matches(['[', ']']).into(), url.port().unwrap_or(5432));
        Ok(Self { host, port, database: name.unwrap_or_else(|| user.clone()), user, password, options, tls })
    }

    /// `None` where the connection is plain.
    pub async fn connector(&self, database: &Database) -> Result<Option<TlsConnector>> {
        if !self.tls {
            return Ok(None);
        }
        let ca = database.config.ca.as_ref().map(|path| database.around.root.join(path));
        let config = tokio::task::spawn_blocking(move || tls::config(ca.as_deref().map_or(Roots::System, Roots::File)));
        let config = config.await.unwrap_or_else(|cause| Err(cause.into())).map_err(|cause| {
            database.unusable(&format!("cannot load root certificates: {cause}"), "name a PEM file in `ca`")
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
        if socket.read_u8().await? != b'S' {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the server does not offer TLS"));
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
