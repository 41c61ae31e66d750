//! TLS for connections to databases. A server's certificate is always verified.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

/// Who may vouch for a server.
pub enum Roots<'a> {
    System,
    File(&'a Path),
    /// For a client that only speaks plain HTTP, which works on a system without any.
    None,
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds quickly and everywhere")]
pub fn config(roots: Roots) -> Result<ClientConfig, Box<dyn std::error::Error + Send + Sync>> {
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut store = RootCertStore::empty();
    match roots {
        Roots::System => return Ok(builder.with_platform_verifier()?.with_no_client_auth()),
        Roots::File(path) => {
            CertificateDer::pem_file_iter(path)?.flatten().try_for_each(|certificate| store.add(certificate))?;
            if store.is_empty() {
                return Err("the file holds no certificate in PEM".into());
            }
        }
        Roots::None => {}
    }
    Ok(builder.with_root_certificates(store).with_no_client_auth())
}

/// Whether traffic to `host` stays on this machine.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}
