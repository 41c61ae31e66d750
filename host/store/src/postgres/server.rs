//! Where a PostgreSQL server is, and how far its certificate is believed.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Error, Result};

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
                Some(("sslrootcert", "system")) => mode = mode.or(Some("verify-full")),
                Some(("sslrootcert", path)) => {
                    roots = Some(folder.join(&*percent_encoding::percent_decode_str(path).decode_utf8_lossy()));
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
        let (ssl, check) = match mode {
            Some("disable") => (SslMode::Disable, Check::Nothing),
            None if is_local && roots.is_none() => (SslMode::Prefer, Check::Nothing),
            Some("allow" | "prefer") => (SslMode::Prefer, Check::Nothing),
            Some("require") if roots.is_none() => (SslMode::Require, Check::Nothing),
            Some("require" | "verify-ca") => (SslMode::Require, Check::Issuer),
            None | Some("verify-full") => (SslMode::Require, Check::IssuerAndName),
            Some(other) => return Err(wrong(format!("`{}` is no `sslmode`", one_line(&clip(other, 40))))),
        };
        config.ssl_mode(ssl);
        Ok(Self { config, tls: tls(check, roots)? })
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
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

fn tls(check: Check, roots: Option<PathBuf>) -> Result<MakeRustlsConnect> {
    #[allow(deprecated, reason = "ring is the provider that this workspace uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let unusable = |cause: &dyn fmt::Display| {
        Error::config(format!("cannot load the certificates that PostgreSQL's is checked against: {cause}"))
            .hint("point `sslrootcert` in the URL at a PEM file")
    };
    let chain: Option<Arc<dyn ServerCertVerifier>> = match roots {
        _ if check == Check::Nothing => None,
        Some(file) => {
            let mut store = rustls::RootCertStore::empty();
            store.add_parsable_certificates(CertificateDer::pem_file_iter(file).map_err(|e| unusable(&e))?.flatten());
            let builder = rustls::client::WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone());
            Some(builder.build().map_err(|cause| unusable(&cause))?)
        }
        None => Some(Arc::new(rustls_platform_verifier::Verifier::new(provider.clone()).map_err(|e| unusable(&e))?)),
    };
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let verifier = Arc::new(Verifier { chain, check, provider });
    let builder = builder.map_err(|cause| unusable(&cause))?.dangerous().with_custom_certificate_verifier(verifier);
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
}

/// Checks as much of a certificate as `sslmode` asks for.
#[derive(Debug)]
struct Verifier {
    chain: Option<Arc<dyn ServerCertVerifier>>,
    check: Check,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.chain.as_ref().map(|chain| chain.verify_server_cert(own, others, name, ocsp, now)) {
            // The name is checked last, so this failure means that the issuer is right.
            Some(Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            ))) if self.check == Check::Issuer => Ok(ServerCertVerified::assertion()),
            Some(verdict) => verdict,
            None => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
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
