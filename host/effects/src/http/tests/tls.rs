//! HTTP/2 over TLS, against a certificate for `api.test` from a CA made for these tests.

use std::sync::atomic::{AtomicUsize, Ordering};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::*;

/// Answers with the request's `key` header, but refuses the stream for `/refuse`. Gives its port and a request count.
async fn serve() -> (u16, Arc<AtomicUsize>) {
    let pem = include_bytes!("server.pem");
    let (chain, key) =
        (vec![CertificateDer::from_pem_slice(pem).unwrap()], PrivateKeyDer::from_pem_slice(pem).unwrap());
    let builder = rustls::ServerConfig::builder_with_provider(network::crypto()).with_safe_default_protocol_versions();
    let mut config = builder.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap();
    config.alpn_protocols = vec![b"h2".into()];
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, requests) = (listener.local_addr().unwrap().port(), Arc::new(AtomicUsize::new(0)));
    let count = requests.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (handshake, count) = (acceptor.accept(socket), count.clone());
            tokio::spawn(async move {
                let mut connection = h2::server::handshake(handshake.await.ok()?).await.ok()?;
                while let Some(Ok((request, mut reply))) = connection.accept().await {
                    count.fetch_add(1, Ordering::SeqCst);
                    if request.uri().path() == "/refuse" {
                        reply.send_reset(h2::Reason::REFUSED_STREAM);
                    } else {
                        let key = Bytes::copy_from_slice(request.headers()["key"].as_bytes());
                        reply.send_response(http::Response::new(()), false).ok()?.send_data(key, true).ok()?;
                    }
                }
                Some(())
            });
        }
    });
    (port, requests)
}

const SECTION: &str = "http = ['* https://*.test:*/**', '* https://api.test:*/**']\nprivate_hosts = ['api.test', 'other.test']\n\
    secrets = [{ from = 'env:TOKEN', to = 'https://api.test:*/**', header = 'Key' }]";

#[tokio::test]
async fn an_unknown_authority_is_sent_nothing() {
    let (port, requests) = serve().await;
    let outcome = send(&grants(SECTION), &format!("POST https://api.test:{port}/")).await.err();
    assert!(matches!(&outcome, Some(SendError::NotSent(cause)) if cause.contains("certificate")), "{outcome:?}");
    assert_eq!(requests.load(Ordering::SeqCst), 0);
}

/// Elsewhere the roots come from the system's keychain, which a test must not change.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_systems_roots_are_trusted_directly_and_through_a_proxy() {
    use std::net::TcpStream;

    use super::server::{Server, write};

    // The variable belongs to the whole process, so this test runs itself in another.
    let ca = concat!(env!("CARGO_MANIFEST_DIR"), "/src/http/tests/ca.pem");
    if std::env::var("SSL_CERT_FILE").as_deref() != Ok(ca) {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        let output = command.arg("the_systems_roots_are_trusted").env("SSL_CERT_FILE", ca).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    let ((port, requests), direct) = (serve().await, grants(SECTION));
    for method in ["GET", "POST"] {
        assert_eq!(fetch(&direct, &format!("{method} https://api.test:{port}/")).await, "[redacted]");
    }
    let wrong_name = send(&direct, &format!("POST https://other.test:{port}/")).await.err();
    assert!(matches!(&wrong_name, Some(SendError::NotSent(cause)) if cause.contains("other.test")), "{wrong_name:?}");
    // By default, reqwest would send this one again.
    assert!(matches!(send(&direct, &format!("POST https://api.test:{port}/refuse")).await, Err(SendError::Lost(_))));
    assert_eq!(requests.load(Ordering::SeqCst), 3);

    let proxy = Server::start(move |_, _, client| {
        let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
        write(client, "HTTP/1.1 200 OK\r\n\r\n");
        std::thread::scope(|scope| {
            for (mut from, mut to) in [(client, &server), (&server, client)] {
                scope.spawn(move || std::io::copy(&mut from, &mut to));
            }
        });
    });
    let network = network(&[("https_proxy", &proxy.url.replace("//", "//user:pass@"))]);
    let proxied = grants_with(SECTION, &Capabilities::everything(), network);
    assert_eq!(fetch(&proxied, &format!("GET https://api.test:{port}/")).await, "[redacted]");
    let seen = &proxy.seen()[0];
    assert!(
        seen.starts_with("CONNECT api.test:") && seen.contains("dXNlcjpwYXNz") && !seen.contains("dummy"),
        "{seen}"
    );
}
