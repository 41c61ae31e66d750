//! Answering a registry's challenge, with the login that Docker has stored for it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};
use reqwest::Method;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use serde::Deserialize;
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, Result};
use url::Url;

use crate::transport::{Request, Transport, faulty, refused};

const MAX_TOKEN_REPLY: u64 = 256 << 10;
/// A helper may have to unlock a keychain, or ask a cloud for a token.
const HELPER_PATIENCE: Duration = Duration::from_secs(120);

pub struct Login {
    registry: String,
    /// The error says why there is none.
    credential: Result<DockerCredential, String>,
}

#[derive(Deserialize)]
struct TokenReply {
    token: Option<String>,
    access_token: Option<String>,
}

impl Login {
    pub async fn find(registry: &str) -> Self {
        let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry }.to_owned();
        let lookup = tokio::task::spawn_blocking(move || docker_credential::get_credential(&server));
        let credential = match tokio::time::timeout(HELPER_PATIENCE, lookup).await {
            Ok(Ok(Ok(credential))) => Ok(credential),
            // What a helper printed is not repeated, since it may be the secret.
            Ok(Ok(Err(Failure::HelperFailure { helper, .. }))) => Err(format!("`{helper}` gives none")),
            Ok(Ok(Err(Failure::HelperCommunicationError))) => Err("Docker's credential helper cannot be run".into()),
            Ok(Ok(Err(Failure::NoCredentialConfigured | Failure::ConfigNotFound))) => Err("none is stored".into()),
            Ok(Ok(Err(Failure::ConfigReadError))) => Err("Docker's config.json is missing or not valid".into()),
            Ok(Ok(Err(_))) => Err("the stored one is damaged".into()),
            _ => Err("Docker's credential helper does not answer".into()),
        };
        Self { registry: registry.into(), credential }
    }

    /// The `Authorization` that meets the challenge in `headers`. We choose the `scope`, not the registry.
    pub async fn answer(
        &self,
        transport: &Transport,
        home: &Url,
        headers: &HeaderMap,
        scope: &str,
    ) -> Result<HeaderValue> {
        let texts = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let challenges: Vec<_> = texts.flat_map(http_auth::parse_challenges).flatten().collect();
        let Some(bearer) = challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            return self.basic().ok_or_else(|| self.denial(""));
        };
        let param = |name: &str| {
            bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
        };
        let realm = param("realm").and_then(|realm| Url::parse(&realm).ok());
        let mut realm = realm.ok_or_else(|| faulty(home, "it asks for a token, and does not say where from"))?;
        let service = param("service");
        let pairs = service.iter().map(|service| ("service", &**service)).chain([("scope", scope)]);
        let request = if let Ok(DockerCredential::IdentityToken(token)) = &self.credential {
            let grant = [("grant_type", "refresh_token"), ("client_id", "toolcell"), ("refresh_token", token)];
            let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs.chain(grant)).finish();
            Request { body: Some(form.into()), ..Request::new(Method::POST, realm.clone()) }
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        } else {
            realm.query_pairs_mut().extend_pairs(pairs);
            let mut request = Request::new(Method::GET, realm.clone());
            request.headers.extend(self.basic().map(|login| (AUTHORIZATION, login)));
            request
        };
        let response = transport.send(home, request).await?;
        match response.status() {
            status if matches!(status.as_u16(), 400 | 401 | 403) => return Err(self.denial("")),
            status if !status.is_success() => return Err(refused(&realm, status, "")),
            _ => {}
        }
        let reply = serde_json::from_slice(&transport.body(response, "the token", MAX_TOKEN_REPLY).await?).ok();
        let token =
            reply.and_then(|TokenReply { token, access_token }| token.filter(|it| !it.is_empty()).or(access_token));
        token.and_then(|token| sensitive(&format!("Bearer {token}"))).ok_or_else(|| faulty(&realm, "it gives no token"))
    }

    fn basic(&self) -> Option<HeaderValue> {
        let Ok(DockerCredential::UsernamePassword(user, password)) = &self.credential else { return None };
        sensitive(&format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
    }

    /// `detail` is what the registry said.
    pub fn denial(&self, detail: &str) -> Error {
        let registry = &self.registry;
        let message = match &self.credential {
            Ok(_) => format!("{registry} does not accept the stored login for this repository{detail}"),
            Err(why) => format!("{registry} wants a login, and {}{detail}", clip(why, 200)),
        };
        Error::new(Code::Denied, message)
            .hint(format!("check the reference, and run `docker login {registry}` or `oras login {registry}`"))
    }
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
