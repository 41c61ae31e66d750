//! One provider's address, key and connections. A key is known only here.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{NoProxy, Response, Url, redirect};
use toolcell_core::config::Span;
use toolcell_core::config::provider::{BaseUrl, HeaderSource, Predefined, ProviderConfig, is_real_key};
use toolcell_core::{Env, Error, Result};

use crate::mask::MARK;
use crate::{Api, Failure, Patience, Reason, classify};

const ANTHROPIC_VERSION: &str = "2026-10-21";
/// The rest of an error's body is not read.
pub const MAX_ERROR_BYTES: usize = 64 << 10;
/// How long a finished reply waits for the end of its body, which lets the connection be used again.
const DRAIN: Duration = Duration::from_millis(100);
/// A kept connection that fails this soon was closed before the request reached the server.
const STALE: Duration = Duration::from_secs(1);

/// Not `Debug`, since it holds the key.
pub struct Endpoint {
    pub name: String,
    pub config: ProviderConfig,
    pub base_url: Result<Url>,
    /// The variable that the key came from.
    pub key_variable: Option<String>,
    pub patience: Patience,
    headers: Result<HeaderMap>,
    secrets: Vec<String>,
    /// The secrets that no reply holds by chance.
    pub keys: Vec<String>,
    pub env: Env,
    client: OnceLock<Result<reqwest::Client, Failure>>,
    /// The last request got a response, so the next may go over the same connection.
    has_connection: AtomicBool,
}

impl Endpoint {
    /// What is wrong with the address or the key is kept for [`Self::problem`].
    pub fn new(name: &str, config: ProviderConfig, env: &Env) -> Self {
        let usual = Patience::default();
        let or = |span: Option<Span>, usual| span.map_or(usual, |span| span.0);
        let key = config.key_variables().into_iter().find_map(|variable| Some((variable, variable_in(env, variable)?)));
        let mut endpoint = Self {
            name: name.into(),
            base_url: base_url(name, &config, env),
            key_variable: key.map(|(variable, _)| variable.into()),
            patience: Patience {
                connect: or(config.connect_timeout, usual.connect),
                idle: or(config.idle_timeout, usual.idle),
                call: or(config.timeout, usual.call),
                retries: config.retries.map_or(usual.retries, |retries| retries.0),
                ..usual
            },
            headers: Ok(HeaderMap::new()),
            secrets: key.iter().map(|(_, key)| key.to_string()).collect(),
            keys: Vec::new(),
            env: env.clone(),
            client: OnceLock::new(),
            has_connection: AtomicBool::new(false),
            config: config.clone(),
        };
        let query = endpoint.base_url.iter().flat_map(Url::query_pairs);
        endpoint.secrets.extend(query.filter(|(name, _)| is_credential(name)).map(|(_, value)| value.into()));
        endpoint.headers = endpoint.make_headers(key, env);
        endpoint.keys = endpoint.secrets.iter().filter(|secret| is_real_key(secret)).cloned().collect();
        endpoint
    }

    fn make_headers(&mut self, key: Option<(&str, &str)>, env: &Env) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        let mut set = |name: &str, value: &str, source: &str| {
            let header =
                HeaderName::try_from(name).ok().zip(HeaderValue::from_str(value).ok().filter(|_| value.is_ascii()));
            let (name, mut value) = header.ok_or_else(|| {
                Error::config(format!("`{source}` has a line break or another character that no header can hold"))
                    .hint("copy the value again, without quotes or invisible characters")
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
            Ok::<_, Error>(())
        };
        let unset = |variable: &str| {
            Error::config(format!("provider `{}` needs `{variable}`, which is not set", self.name))
                .hint(format!("set {variable} in the environment, or in a `.env` beside `toolcell.toml`"))
        };
        match (key, &self.config.key_header) {
            (Some((variable, key)), Some(header)) => set(&header.0, key, variable)?,
            (Some((variable, key)), None) => set("authorization", &format!("Bearer {key}"), variable)?,
            (None, _) if self.needs_key() => return Err(unset(&self.key_name().unwrap_or_default())),
            (None, _) => {}
        }
        for (name, source) in &self.config.headers {
            let (value, source) = match source {
                HeaderSource::Text(text) => (text.as_str(), &name.0),
                HeaderSource::Env { env: variable } => {
                    (variable_in(env, &variable.0).ok_or_else(|| unset(&variable.0))?, &variable.0)
                }
            };
            set(&name.0, value, source)?;
            if *source != name.0 || is_credential(&name.0) {
                self.secrets.push(value.into());
            }
        }
        Ok(headers)
    }

    /// The variable that the key comes from, or would.
    pub fn key_name(&self) -> Option<String> {
        self.key_variable.clone().or_else(|| self.config.key_variables().first().map(ToString::to_string))
    }

    /// A predefined provider that was pointed elsewhere may well be a local server with no keys.
    fn needs_key(&self) -> bool {
        let at_home = |predefined: &Predefined| predefined.base_url.is_none() || self.is_at_usual_address();
        let has_other_credential = self.config.headers.keys().any(|name| is_credential(&name.0));
        self.config.key_env.is_some()
            || !has_other_credential && self.config.predefined.is_some_and(at_home) && self.name != "ollama"
    }

    pub fn is_at_usual_address(&self) -> bool {
        let usual = self.config.predefined.and_then(|predefined| Url::parse(predefined.base_url?).ok());
        usual.is_some_and(|usual| usual.host_str() == Some(self.host()))
    }

    pub fn host(&self) -> &str {
        self.base_url.as_ref().ok().and_then(Url::host_str).unwrap_or_default()
    }

    pub fn is_loopback(&self) -> bool {
        toolcell_core::config::server::is_loopback(self.host())
    }

    /// The base URL without its query, which may hold a credential.
    pub fn address(&self) -> Option<String> {
        let url = self.base_url.as_ref().ok()?;
        Some(url.origin().ascii_serialization() + url.path().trim_end_matches('/'))
    }

    /// Why no request can be sent.
    pub fn problem(&self) -> Option<&Error> {
        self.base_url.as_ref().err().or(self.headers.as_ref().err())
    }

    /// Sends a request, and gives the response if it is a success.
    pub async fn post(&self, model: &str, api: Api, path: &str, body: Vec<u8>) -> Result<Response, Failure> {
        // A ceiling may have changed since the model was chosen.
        self.permit(model).map_err(|error| unusable(Reason::InvalidRequest, &error))?;
        let mut url = self.base_url.as_ref().map_err(|error| unusable(Reason::InvalidRequest, error))?.clone();
        let mut headers = self.headers.as_ref().map_err(|error| unusable(Reason::Auth, error))?.clone();
        // People paste the whole address of an endpoint as the base.
        if !url.path().ends_with(&format!("/{path}")) {
            url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        }
        headers.entry("content-type").or_insert(HeaderValue::from_static("application/json"));
        for (name, value) in toolcell_core::trace::headers() {
            headers.extend(HeaderValue::try_from(value).map(|value| (HeaderName::from_static(name), value)));
        }
        if api == Api::Anthropic {
            headers.entry("anthropic-version").or_insert(HeaderValue::from_static(ANTHROPIC_VERSION));
        }
        let client = self.client.get_or_init(|| self.make_client(&url)).as_ref().map_err(Failure::clone)?;
        let mut request = reqwest::Request::new(reqwest::Method::POST, url);
        (*request.headers_mut(), *request.body_mut()) = (headers, Some(body.into()));
        let mut response = self.unless_idle(self.send(client, request)).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        // The status is what matters, so a body that breaks off or hangs is taken as it is.
        let _ = tokio::time::timeout(self.patience.connect, self.read(&mut response, &mut body, MAX_ERROR_BYTES)).await;
        let failure = classify::response(status.as_u16(), response.headers(), &body);
        Err(match failure.reason {
            _ if status.is_redirection() => Failure {
                status: failure.status,
                ..Failure::new(Reason::InvalidRequest, "the server redirects, and a key never follows a redirect")
                    .hint("set the provider's `base_url` to the final address, with `https://` if it has that")
            },
            Reason::Auth => failure.hint(match (&self.key_variable, self.key_name()) {
                (Some(variable), _) => format!("check the key in {variable}, and that it may use this model"),
                (None, Some(variable)) => {
                    format!("set {variable} in the environment, or in a `.env` beside `toolcell.toml`")
                }
                (None, None) => format!("name the key's variable with `key_env` under `[providers.{}]`", self.name),
            }),
            _ => failure,
        })
    }

    /// llama.cpp offers to keep a connection and then closes it. That is no failure of the model, so
    /// it uses up no retry and no pause.
    async fn send(&self, client: &reqwest::Client, request: reqwest::Request) -> reqwest::Result<Response> {
        let spare = self.has_connection.swap(false, Ordering::Relaxed).then(|| request.try_clone()).flatten();
        let began = Instant::now();
        let sent = match (client.execute(request).await, spare) {
            (Err(error), Some(spare)) if !error.is_connect() && began.elapsed() < STALE => client.execute(spare).await,
            (sent, _) => sent,
        };
        sent.inspect(|_| self.has_connection.store(true, Ordering::Relaxed))
    }

    /// The next bytes of a body, or `None` at its end.
    pub async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>, Failure> {
        self.unless_idle(response.chunk()).await
    }

    /// Reads a body of at most `limit` bytes into `body`.
    pub async fn read(&self, response: &mut Response, body: &mut Vec<u8>, limit: usize) -> Result<(), Failure> {
        while let Some(bytes) = self.chunk(response).await? {
            let room = limit - body.len();
            body.extend_from_slice(&bytes[..bytes.len().min(room)]);
            if bytes.len() > room {
                return Err(Failure::too_large("the reply", limit));
            }
        }
        Ok(())
    }

    /// Reads past the last event. A connection whose body is not read to its end is closed.
    pub async fn drain(&self, mut response: Response) {
        let _ = tokio::time::timeout(DRAIN, self.read(&mut response, &mut Vec::new(), MAX_ERROR_BYTES)).await;
    }

    async fn unless_idle<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Failure> {
        match tokio::time::timeout(self.patience.idle, step).await {
            Ok(result) => result.map_err(|error| self.transport_failure(&error.without_url())),
            Err(_) => {
                Err(Failure::new(Reason::Timeout, format!("the server was silent for {}", Span(self.patience.idle))))
            }
        }
    }

    fn transport_failure(&self, error: &reqwest::Error) -> Failure {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let what =
            if error.is_connect() || error.is_builder() { "cannot connect to" } else { "lost the connection to" };
        let failure =
            Failure::new(Reason::Connection, format!("{what} {}: {cause}", self.address().unwrap_or_default()));
        if !cause.contains("certificate") {
            return failure;
        }
        let hint = "check the server's certificate and the system's CA certificates; SSL_CERT_FILE names others";
        Failure { should_retry: Some(false), ..failure.hint(hint) }
    }

    fn make_client(&self, url: &Url) -> Result<reqwest::Client, Failure> {
        // This fails only if the program has chosen its own provider, which will do.
        #[allow(deprecated, reason = "ring is the one provider that this workspace builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("toolcell/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(self.patience.connect);
        let proxy = self.env.proxy(url.scheme()).filter(|_| !self.is_loopback());
        if url.scheme() == "http" && proxy.is_none() {
            // Loading the system's roots takes milliseconds, and nothing here would use them.
            builder = builder.tls_certs_only([]);
        }
        if self.is_loopback() {
            builder = builder.no_proxy();
        }
        if let Some(proxy) = proxy {
            let route =
                reqwest::Proxy::all(proxy.url).map_err(|_| unusable(Reason::InvalidRequest, &proxy.unusable()))?;
            builder = builder.proxy(route.no_proxy(NoProxy::from_string(proxy.exceptions)));
        }
        builder.build().map_err(|error| self.transport_failure(&error.without_url()))
    }

    /// Masks every stretch of the message that is also a stretch of a secret, so that a key is
    /// caught even where the server shortened or escaped it.
    pub fn redact(&self, mut failure: Failure) -> Failure {
        const STRETCH: usize = 8;
        // Shorter ones are placeholders such as `x`, and masking them would garble every message.
        for secret in self.secrets.iter().map(String::as_bytes).filter(|secret| secret.len() > 3) {
            let width = STRETCH.min(secret.len());
            let mut hidden = vec![false; failure.message.len()];
            for (start, stretch) in failure.message.as_bytes().windows(width).enumerate() {
                if secret.windows(width).any(|part| part == stretch) {
                    hidden[start..start + width].fill(true);
                }
            }
            let mut message = String::new();
            for (at, c) in failure.message.char_indices() {
                match (hidden[at], at > 0 && hidden[at - 1]) {
                    (false, _) => message.push(c),
                    (true, false) => message.push_str(MARK),
                    (true, true) => {}
                }
            }
            failure.message = message;
        }
        failure
    }
}

fn unusable(reason: Reason, error: &Error) -> Failure {
    Failure { hint: error.hint.clone(), ..Failure::new(reason, &error.message) }
}

/// Whether a header or a query parameter of this name is likely to hold one.
fn is_credential(name: &str) -> bool {
    ["auth", "key", "token", "secret", "cookie"].iter().any(|word| name.to_ascii_lowercase().contains(word))
}

/// A value that was pasted often ends in a line break.
fn variable_in<'a>(env: &'a Env, name: &str) -> Option<&'a str> {
    env.get(name).map(str::trim).filter(|value| !value.is_empty())
}

fn base_url(name: &str, config: &ProviderConfig, env: &Env) -> Result<Url> {
    if let Some(url) = &config.base_url {
        return Ok(url.0.clone());
    }
    let variables = config.predefined.map_or(&[][..], |predefined| predefined.base_url_variables);
    let Some((variable, text)) = variables.iter().find_map(|variable| Some((*variable, variable_in(env, variable)?)))
    else {
        return config.predefined.and_then(|predefined| Url::parse(predefined.base_url?).ok()).ok_or_else(|| {
            Error::config(format!("provider `{name}` has no address"))
                .hint(format!("set {}, or `base_url` under `[providers.{name}]`", variables.join(" or ")))
        });
    };
    // By custom, these two hold a bare host.
    let text = match variable {
        _ if text.contains("://") => text.into(),
        "DATABRICKS_HOST" => format!("https://{text}"),
        "OLLAMA_HOST" if text.starts_with(':') => format!("http://127.0.0.1{text}"),
        "OLLAMA_HOST" if text.contains(':') => format!("http://{text}"),
        "OLLAMA_HOST" => format!("http://{text}:11434"),
        _ => text.into(),
    };
    let unusable =
        |cause| Error::config(format!("`{variable}` is not usable: {cause}")).hint("correct it, or unset it");
    let BaseUrl(mut url) = text.replace("://0.0.0.0", "://127.0.0.1").try_into().map_err(unusable)?;
    let (written, path) =
        (url.path().trim_end_matches('/'), config.predefined.map_or("", |predefined| predefined.path));
    if !written.ends_with(path) && !written.ends_with("/v1") {
        url.set_path(&format!("{written}{path}"));
    }
    Ok(url)
}
