//! Where a PostgreSQL server is, and who logs in.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use tokio_postgres::config::Host;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Error, Result};

use super::tls::{Security, is_loopback};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A server and a login. It displays without the password.
#[derive(Clone)]
pub struct Server {
    /// How to connect.
    pub config: Config,
    /// How to secure the connection.
    pub tls: MakeRustlsConnect,
}

impl Server {
    /// Reads a `postgres://` URL. `sslmode` means what it does to libpq, but the default away from this
    /// machine is `verify-full`. A relative `sslrootcert` starts at `folder`.
    pub fn parse(url: &str, password: Option<&str>, folder: &Path) -> Result<Self> {
        // No message repeats the URL, which may hold the password.
        let wrong = |cause: String| {
            Error::config(format!("the PostgreSQL URL is wrong: {cause}"))
                .hint("write it as postgres://USER@HOST:PORT/DATABASE, with `%` escapes in the password")
        };
        let url = url.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(wrong("it does not start with postgres://".into()));
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut mode, mut roots, mut rest) = (None, None, vec![]);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", path)) => {
                    roots = Some(percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned());
                }
                _ => rest.push(pair),
            }
        }
        let url = if rest.is_empty() { base.into() } else { format!("{base}?{}", rest.join("&")) };
        let mut config: Config = url.parse().map_err(|error| wrong(cause_of(&error)))?;
        if config.get_hosts().is_empty() {
            return Err(wrong("it names no host".into()));
        }
        if let Some(password) = password {
            config.password(password);
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        if config.get_application_name().is_none() {
            config.application_name("toolcell");
        }

        let is_local = config.get_hosts().iter().all(is_local) && config.get_hostaddrs().is_empty();
        let security = Security::of(mode, roots.as_deref().map(Path::new), folder, is_local).map_err(wrong)?;
        config.ssl_mode(security.mode);
        let tls = security.config().map_err(|cause| {
            Error::config(format!("cannot load the certificates that PostgreSQL's is checked against: {cause}"))
                .hint("point `sslrootcert` in the URL at a PEM file")
        })?;
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }

    /// Logs in. The connection's work is spawned on the current runtime, and ends with the client.
    pub async fn connect(&self) -> Result<Client, tokio_postgres::Error> {
        let (client, connection) = self.config.connect(self.tls.clone()).await?;
        tokio::spawn(connection);
        Ok(client)
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => String::new(),
        };
        let port = self.config.get_ports().first().unwrap_or(&5432);
        let database = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        write!(f, "postgres://{}:{port}/{}", one_line(&host), one_line(database))
    }
}

/// The driver's own text names only the kind of failure.
pub fn cause_of(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => one_line(&clip(refusal.message(), 500)).into(),
        (None, Some(cause)) => one_line(&format!("{error}: {cause}")).into(),
        (None, None) => error.to_string(),
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => is_loopback(name),
        Host::Unix(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::SslMode;

    use super::*;

    fn parse(url: &str) -> Result<Server> {
        Server::parse(url, None, Path::new("/"))
    }

    #[test]
    fn only_this_machine_is_reached_without_tls_by_default() {
        let mode = |url| parse(url).unwrap().config.get_ssl_mode();
        assert_eq!(mode("postgres://u@127.0.0.1/d"), SslMode::Prefer);
        assert_eq!(mode("postgres://u@localhost,db.example.com/d"), SslMode::Require);
        assert_eq!(mode("postgresql://u@localhost/d?hostaddr=192.0.2.1"), SslMode::Require);
        assert_eq!(mode("postgres://u@db.example.com/d?sslmode=disable"), SslMode::Disable);
    }

    #[test]
    fn no_message_holds_the_password() {
        assert_eq!(parse("postgres://u:hunter2@localhost:6/d").unwrap().to_string(), "postgres://localhost:6/d");
        for url in ["mysql://u:hunter2@h/d", "postgres://u:hunter2@h:x/d", "postgres://u:hunter2@h/d?sslmode=on"] {
            assert!(!format!("{:?}", parse(url).err().unwrap()).contains("hunter2"), "{url}");
        }
    }
}
