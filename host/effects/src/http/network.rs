//! Connections: resolving, proxies, TLS and pooling.

use std::cell::Cell;
use std::collections::HashMap;
use std::error::Error as StdError;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, iter};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, redirect, retry};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::sync::OnceCell;
use toolcell_core::{Env, Result};
use tower::util::MapRequestLayer;
use url::Url;

use super::address::Reach;

/// Well inside a call's default deadline, so that an unreachable host is known to have got nothing.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE_PER_HOST: usize = 64;

/// Gives the addresses of a host name.
pub type Resolver = Arc<dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync>;

/// Stands in for every server. It gets a request as it would leave, and `None` is a failure to connect.
pub type Mock = Arc<dyn Fn(http::Request<Bytes>) -> Option<http::Response<Bytes>> + Send + Sync>;

/// The connections of a process. Clones share them.
#[derive(Clone)]
pub struct Network(Arc<Shared>);

struct Shared {
    env: Env,
    resolver: Resolver,
    mock: Option<Mock>,
    tls: OnceCell<ClientConfig>,
    clients: Mutex<HashMap<Pool, Client>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Route {
    Direct(Reach),
    Proxy(Proxy),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Proxy {
    pub uri: Uri,
    /// Marked sensitive, so `Debug` does not show it.
    credentials: Option<HeaderValue>,
}

/// Addresses are checked when a connection opens, so only requests with the same reach may share one.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Pool {
    route: Route,
    /// Plain HTTP does not wait for the system's roots, and works without any.
    needs_tls: bool,
    reuses: bool,
}

pub(super) enum Failure {
    /// The name has no address within reach.
    Private,
    NotSent(String),
    Lost(String),
}

tokio::task_local! {
    /// Set when the request in hand dials a connection, rather than take one from the pool.
    static DIALLED: Cell<bool>;
}

impl Network {
    /// Takes the proxy variables from `env`. Everything else is set up by the first request that needs it.
    pub fn new(env: &Env) -> Self {
        let system = |name: String| -> BoxFuture<'static, _> {
            Box::pin(async move { Ok(tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip()).collect()) })
        };
        Self::with_resolver(env, Arc::new(system))
    }

    /// Asks `resolver` instead of the system. Its answers are checked all the same.
    pub fn with_resolver(env: &Env, resolver: Resolver) -> Self {
        Self::with(env.clone(), resolver, None)
    }

    /// Opens no connection and resolves no name: `mock` answers whatever the rules let through.
    pub fn mocked(mock: Mock) -> Self {
        Self::with(Env::default(), Arc::new(|_| Box::pin(async { Ok(vec![]) })), Some(mock))
    }

    fn with(env: Env, resolver: Resolver, mock: Option<Mock>) -> Self {
        Self(Arc::new(Shared { env, resolver, mock, tls: OnceCell::new(), clients: Mutex::default() }))
    }

    /// A proxy that we cannot use is an error: going around it may be just what the operator forbids.
    pub(super) fn proxy_for(&self, url: &Url) -> Result<Option<Proxy>> {
        let Some(setting) = self.0.env.proxy(url.scheme()) else { return Ok(None) };
        let unusable = || setting.unusable();
        let matcher =
            Matcher::builder().all(setting.url).no(setting.exceptions).build_strict().map_err(|_| unusable())?;
        match matcher.intercept(&url.as_str().parse().map_err(|_| unusable())?) {
            Some(proxy) if !matches!(proxy.uri().scheme_str(), Some("http" | "https")) => Err(unusable()),
            found => {
                Ok(found.map(|proxy| Proxy { uri: proxy.uri().clone(), credentials: proxy.basic_auth().cloned() }))
            }
        }
    }

    /// A server may close an idle connection just as a request goes out, and nobody can tell whether it was read.
    /// So a write request gets a new connection, and any other is sent again if a used one fails.
    pub(super) async fn execute(
        &self,
        request: reqwest::Request,
        route: Route,
        is_write: bool,
    ) -> Result<reqwest::Response, Failure> {
        if let Some(mock) = &self.0.mock {
            let request = http::Request::try_from(request).map_err(classify)?;
            let answer = mock(request.map(|body| Bytes::copy_from_slice(body.as_bytes().unwrap_or_default())));
            return answer.map(Into::into).ok_or_else(|| Failure::NotSent("no mock answers this request".into()));
        }
        let needs_tls = request.url().scheme() == "https"
            || matches!(&route, Route::Proxy(proxy) if proxy.uri.scheme_str() == Some("https"));
        let pool = |reuses| Pool { route: route.clone(), needs_tls, reuses };
        if let Some(copy) = (!is_write).then(|| request.try_clone()).flatten() {
            let client = self.client(pool(true)).await?;
            let attempt = async { (client.execute(copy).await.map_err(classify), DIALLED.with(Cell::get)) };
            match DIALLED.scope(Cell::new(false), attempt).await {
                (Err(Failure::Lost(_)), false) => {}
                (outcome, _) => return outcome,
            }
        }
        self.client(pool(false)).await?.execute(request).await.map_err(classify)
    }

    async fn client(&self, pool: Pool) -> Result<Client, Failure> {
        if let Some(client) = self.0.clients.lock().get(&pool) {
            return Ok(client.clone());
        }
        let load_roots = || async { tokio::task::spawn_blocking(|| tls_config(true)).await? };
        let tls =
            if pool.needs_tls { self.0.tls.get_or_try_init(load_roots).await.cloned() } else { tls_config(false) };
        let tls =
            tls.map_err(|cause| Failure::NotSent(format!("cannot load the system's root certificates: {cause}")))?;
        let client = self.build(&pool, tls).map_err(|cause| Failure::NotSent(describe(cause)))?;
        Ok(self.0.clients.lock().entry(pool).or_insert(client).clone())
    }

    fn build(&self, pool: &Pool, tls: ClientConfig) -> reqwest::Result<Client> {
        let note_dialling = MapRequestLayer::new(|destination| {
            let _ = DIALLED.try_with(|dialled| dialled.set(true));
            destination
        });
        let builder = Client::builder()
            .tls_backend_preconfigured(tls)
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            // Another crate in the build may turn reqwest's decoders on.
            .no_gzip()
            .no_brotli()
            .no_zstd()
            .no_deflate()
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .connector_layer(note_dialling)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(if pool.reuses { MAX_IDLE_PER_HOST } else { 0 });
        let (builder, reach) = match &pool.route {
            Route::Direct(reach) => (builder, *reach),
            // The only name that this client resolves is the proxy's.
            Route::Proxy(Proxy { uri, credentials }) => {
                let proxy = reqwest::Proxy::all(uri.to_string())?;
                (builder.proxy(credentials.iter().cloned().fold(proxy, reqwest::Proxy::custom_http_auth)), Reach::Any)
            }
        };
        builder.dns_resolver(Checked { resolver: self.0.resolver.clone(), reach }).build()
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds quickly and everywhere")]
pub(super) fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn tls_config(with_roots: bool) -> Result<ClientConfig, Box<dyn StdError + Send + Sync>> {
    let builder = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
    let builder = if with_roots {
        builder.with_platform_verifier()?
    } else {
        builder.with_root_certificates(RootCertStore::empty())
    };
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
}

/// Hands the connector only the addresses that passed, so there is no second lookup to give another answer.
struct Checked {
    resolver: Resolver,
    reach: Reach,
}

impl Resolve for Checked {
    fn resolve(&self, name: Name) -> Resolving {
        let (lookup, reach) = ((self.resolver)(name.as_str().into()), self.reach);
        Box::pin(async move {
            let (passed, refused): (Vec<_>, Vec<_>) = lookup.await?.into_iter().partition(|found| reach.admits(*found));
            if passed.is_empty() && !refused.is_empty() {
                return Err(OutOfReach.into());
            }
            Ok(Box::new(passed.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

#[derive(Debug)]
struct OutOfReach;

impl fmt::Display for OutOfReach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name has no address within reach")
    }
}

impl StdError for OutOfReach {}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    iter::successors(Some(error as &dyn StdError), |&cause| cause.source())
}

fn classify(error: reqwest::Error) -> Failure {
    if causes(&error).any(|cause| cause.is::<OutOfReach>()) {
        Failure::Private
    } else if error.is_connect() || error.is_builder() {
        Failure::NotSent(describe(error))
    } else {
        Failure::Lost(describe(error))
    }
}

/// The root cause. reqwest's own text has the URL in it, and that may hold a secret.
pub(super) fn describe(error: reqwest::Error) -> String {
    causes(&error.without_url()).last().map(ToString::to_string).unwrap_or_default()
}
