//! Bearer tokens that an OpenID Connect issuer has signed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Limited};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header, Validation};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OwnedMutexGuard;
use toolcell_core::Identity;
use toolcell_core::ceiling::Ceilings;
use toolcell_core::config::server::{Oidc, SecureUrl, is_loopback};
use toolcell_core::config::{Rate, Span};
use toolcell_core::text::{clip, one_line};

use super::{Refusal, identity};
use crate::http::ApiError;
use crate::http::limits::Bucket;

/// Keys that are older are fetched again, so that one that the issuer has withdrawn stops working.
const FRESH: Duration = Duration::from_secs(5 * 60);
/// While the issuer cannot be reached, its keys serve for this long.
const USABLE: Duration = Duration::from_secs(6 * 3600);
/// Anybody can send a token that names an unknown key, and must not flood the issuer by it.
const FETCHES: Rate = Rate { count: 4, per: Span(Duration::from_secs(40)) };
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_DOCUMENT: usize = 1 << 20;
/// The seconds by which the issuer's clock may differ from ours.
const LEEWAY: u64 = 30;

pub struct Issuer {
    pub config: Oidc,
    keys: Mutex<Option<Arc<KeySet>>>,
    /// Held during a fetch.
    fetches: Arc<tokio::sync::Mutex<Bucket>>,
}

struct KeySet {
    fetched: Instant,
    keys: Vec<(Jwk, DecodingKey)>,
}

impl KeySet {
    /// The keys that may have signed a token with this header.
    fn matching<'a>(&'a self, header: &'a Header) -> impl Iterator<Item = &'a DecodingKey> {
        let fits = move |(Jwk { common, .. }, key): &&(Jwk, DecodingKey)| {
            (header.kid.is_none() || header.kid == common.key_id)
                && key.family() == header.alg.family()
                && common.key_algorithm.is_none_or(|algorithm| algorithm == header.alg.into())
                && common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
        };
        self.keys.iter().filter(fits).map(|(_, key)| key)
    }
}

fn invalid(cause: &str) -> Refusal {
    Refusal::Invalid(format!("the token {cause}"))
}

impl Issuer {
    pub fn new(config: Oidc) -> Self {
        Self { config, keys: Mutex::default(), fetches: Arc::default() }
    }

    pub async fn verify(self: &Arc<Self>, token: &str) -> Result<Identity, Refusal> {
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| invalid("is neither a known key nor a signed JWT"))?;
        let is_listed = |listed: &Vec<_>| listed.iter().any(|name| format!("{name:?}").parse() == Ok(header.alg));
        if header.alg.family() == AlgorithmFamily::Hmac || !self.config.algorithms.as_ref().is_none_or(is_listed) {
            return Err(invalid(&format!("is signed with {:?}, which is not allowed", header.alg)));
        }
        let mut rules = Validation { leeway: LEEWAY, validate_nbf: true, ..Validation::new(header.alg) };
        rules.set_required_spec_claims(&["exp", "iss", "aud"]);
        rules.set_issuer(&[&self.config.issuer.0]);
        rules.set_audience(&[&self.config.audience]);

        let check = |keys: &KeySet| {
            let results = keys.matching(&header).map(|key| jsonwebtoken::decode::<Value>(token, key, &rules));
            let mut results = results.map(|result| result.map(|data| data.claims).map_err(|error| error.into_kind()));
            results.find(|result| !matches!(result, Err(ErrorKind::InvalidSignature)))
        };
        let mut checked = self.keys_in_force().await.and_then(|keys| check(&keys));
        if checked.is_none() {
            // The issuer may have a new key.
            let arrived = Instant::now();
            self.refresh(self.fetches.clone().lock_owned().await, arrived).await;
            let unknown = || Refusal::Failed(ApiError::unavailable("the keys of the token's issuer cannot be fetched"));
            checked = check(&*self.usable_keys().ok_or_else(unknown)?);
        }
        match checked {
            Some(Ok(claims)) => self.identity(&claims, token),
            None => Err(invalid("is not signed by a key of the issuer")),
            Some(Err(ErrorKind::ExpiredSignature)) => Err(invalid("has expired")),
            Some(Err(ErrorKind::ImmatureSignature)) => Err(invalid("is not valid yet")),
            Some(Err(ErrorKind::InvalidIssuer)) => Err(invalid("is from another issuer")),
            Some(Err(ErrorKind::InvalidAudience)) => Err(invalid("is meant for another audience")),
            Some(Err(ErrorKind::MissingRequiredClaim(claim))) => Err(invalid(&format!("has no `{claim}`"))),
            Some(Err(_)) => Err(invalid("is malformed")),
        }
    }

    fn identity(&self, claims: &Value, token: &str) -> Result<Identity, Refusal> {
        // A name may have dots in it, or lead into an object by them.
        let claim =
            |name: &str| claims.get(name).or_else(|| name.split('.').try_fold(claims, |inner, key| inner.get(key)));
        let name = self.config.user_claim.as_deref().unwrap_or("sub");
        let user = claim(name).and_then(Value::as_str).ok_or_else(|| invalid(&format!("has no `{name}`")))?;
        if name == "email" && claim("email_verified").is_some_and(|verified| verified != true && verified != "true") {
            return Err(invalid("has an email address that is not verified"));
        }
        let name = self.config.groups_claim.as_deref().unwrap_or("groups");
        // Taken as no groups, these would slip past every rule that denies by group.
        let is_elsewhere =
            claims["_claim_names"].get(name).is_some() || name == "groups" && claims["hasgroups"] == true;
        let groups = match claim(name) {
            None if is_elsewhere => return Err(invalid("has more groups than its issuer put in it")),
            None | Some(Value::Null) => Some(vec![]),
            Some(Value::Array(groups)) => groups.iter().map(|group| group.as_str().map(Into::into)).collect(),
            Some(one) => one.as_str().map(|group| vec![group.into()]),
        };
        identity(
            &self.config.prefix,
            user,
            groups.ok_or_else(|| invalid("has groups that are not names"))?,
            Some(token),
        )
    }

    fn usable_keys(&self) -> Option<Arc<KeySet>> {
        self.keys.lock().clone().filter(|keys| keys.fetched.elapsed() < USABLE)
    }

    /// One request renews old keys, and the others do not wait for it.
    async fn keys_in_force(self: &Arc<Self>) -> Option<Arc<KeySet>> {
        if self.usable_keys()?.fetched.elapsed() > FRESH
            && let Ok(fetches) = self.fetches.clone().try_lock_owned()
        {
            self.refresh(fetches, Instant::now()).await;
        }
        self.usable_keys()
    }

    /// Fetches the keys, unless that has been done since `wanted`, or too often, or the request has waited long enough.
    async fn refresh(self: &Arc<Self>, mut fetches: OwnedMutexGuard<Bucket>, wanted: Instant) {
        let is_done = self.usable_keys().is_some_and(|keys| keys.fetched > wanted);
        if is_done || wanted.elapsed() > PATIENCE || fetches.take(FETCHES, Instant::now()).is_err() {
            return;
        }
        // Fetches are few, so one must not end with a client that hangs up.
        let issuer = self.clone();
        let fetch = tokio::spawn(async move {
            match issuer.fetch().await {
                Ok(keys) => *issuer.keys.lock() = Some(Arc::new(keys)),
                Err(cause) => {
                    tracing::warn!("cannot fetch the keys of [server.oidc]: {}", one_line(&clip(&cause, 500)));
                }
            }
            drop(fetches);
        });
        let _ = fetch.await;
    }

    async fn fetch(&self) -> Result<KeySet, String> {
        let url = match &self.config.jwks_url {
            Some(url) => url.clone(),
            None => {
                let issuer = self.config.issuer.0.as_str();
                let about = get(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'))).await?;
                if about["issuer"] != issuer {
                    return Err(format!("the issuer calls itself {}; write `issuer` just so", about["issuer"]));
                }
                SecureUrl::try_from(about["jwks_uri"].as_str().unwrap_or_default().to_owned())?
            }
        };
        let document = get(&url.0).await?;
        let listed = document["keys"].as_array().ok_or_else(|| format!("{} has no `keys`", url.0))?;
        // A key of a kind that we do not know must not spoil the others.
        let keys = listed.iter().filter_map(|key| {
            let jwk: Jwk = serde_json::from_value(key.clone()).ok()?;
            DecodingKey::from_jwk(&jwk).ok().map(|key| (jwk, key))
        });
        Ok(KeySet { fetched: Instant::now(), keys: keys.collect() })
    }
}

async fn get(url: &str) -> Result<Value, String> {
    let fetch = async {
        // This fails only if the program has chosen its own provider, which will do.
        #[allow(deprecated, reason = "ring is the one provider that this workspace builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (url, client) = (reqwest::Url::parse(url)?, reqwest::Client::builder());
        Ceilings::current()?.check_destination("the issuer of [server.oidc]", "GET", &url)?;
        let client = if url.host_str().is_some_and(is_loopback) { client.no_proxy() } else { client };
        let client = if url.scheme() == "http" { client.tls_certs_only([]) } else { client };
        let client = client.redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE).build()?;
        let body = reqwest::Body::from(client.get(url).send().await?.error_for_status()?);
        Ok(serde_json::from_slice(&Limited::new(body, MAX_DOCUMENT).collect().await?.to_bytes())?)
    };
    fetch.await.map_err(|cause: axum::BoxError| {
        let causes = std::iter::successors(Some(&*cause as &dyn std::error::Error), |cause| cause.source());
        format!("{url}: {}", causes.last().map(ToString::to_string).unwrap_or_default())
    })
}
