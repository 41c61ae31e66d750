//! What `sslmode` and `sslrootcert` mean, for the store and for tools' connections alike.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};
pub use tokio_postgres::config::SslMode;

/// Whether a connection is encrypted, and how far the server's certificate is believed.
#[derive(Clone, Debug, PartialEq)]
pub struct Security {
    /// Whether TLS is used.
    pub mode: SslMode,
    check: Check,
    /// A PEM file, in place of the system's authorities.
    roots: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

/// Whether traffic to `host` stays on this machine.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

impl Security {
    /// Both mean what they do to libpq, but the default away from this machine is `verify-full`. A relative
    /// `sslrootcert` starts at `folder`.
    pub fn of(
        sslmode: Option<&str>,
        sslrootcert: Option<&Path>,
        folder: &Path,
        is_local: bool,
    ) -> Result<Self, String> {
        let roots = sslrootcert.filter(|path| *path != Path::new("system")).map(|path| folder.join(path));
        let (mode, check) = match sslmode {
            Some("disable") => (SslMode::Disable, Check::Nothing),
            None if is_local && sslrootcert.is_none() => (SslMode::Prefer, Check::Nothing),
            Some("allow" | "prefer") if sslrootcert.is_none() => (SslMode::Prefer, Check::Nothing),
            Some("require") if sslrootcert.is_none() => (SslMode::Require, Check::Nothing),
            // Anybody can get a certificate from one of the system's authorities, so with them the name always counts.
            Some("require" | "verify-ca") if roots.is_some() => (SslMode::Require, Check::Issuer),
            None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => {
                (SslMode::Require, Check::IssuerAndName)
            }
            Some(_) => return Err("`sslmode` is not disable, allow, prefer, require, verify-ca or verify-full".into()),
        };
        Ok(Self { mode, check, roots })
    }

    /// Loads the authorities, which blocks.
    pub fn config(&self) -> Result<ClientConfig, Box<dyn std::error::Error + Send + Sync>> {
        #[allow(deprecated, reason = "ring is the provider that this workspace uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let chain: Option<Arc<dyn ServerCertVerifier>> = match &self.roots {
            _ if self.check == Check::Nothing => None,
            Some(file) => {
                let mut store = rustls::RootCertStore::empty();
                store.add_parsable_certificates(CertificateDer::pem_file_iter(file)?.flatten());
                if store.is_empty() {
                    return Err("the file holds no certificate in PEM".into());
                }
                Some(
                    rustls::client::WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone())
                        .build()?,
                )
            }
            None => Some(Arc::new(rustls_platform_verifier::Verifier::new(provider.clone())?)),
        };
        let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let verifier = Arc::new(Verifier { chain, check: self.check, provider });
        Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
    }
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

    #[test]
    fn the_systems_authorities_never_vouch_without_the_name() {
        for (mode, roots) in [(None, None), (Some("verify-ca"), None), (Some("require"), Some(Path::new("system")))] {
            let security = Security::of(mode, roots, Path::new("/"), false).unwrap();
            assert_eq!(security, Security { mode: SslMode::Require, check: Check::IssuerAndName, roots: None });
        }
    }
}
