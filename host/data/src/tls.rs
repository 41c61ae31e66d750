//! TLS for Databricks. A server's certificate is always verified.

use std::sync::Arc;

use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
pub use toolcell_store::postgres::tls::is_loopback;

/// A client that only speaks plain HTTP gets no authorities, so that it works on a system without any.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds quickly and everywhere")]
pub fn config(is_plain: bool) -> Result<ClientConfig, Box<dyn std::error::Error + Send + Sync>> {
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = if is_plain {
        builder.with_root_certificates(RootCertStore::empty())
    } else {
        builder.with_platform_verifier()?
    };
    Ok(builder.with_no_client_auth())
}
