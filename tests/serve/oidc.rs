use std::io::Read;
use std::net::Shutdown;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RSA_PKCS1_SHA256};
use aws_lc_rs::{hmac, rsa};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};

use crate::support::serve::Served;
use crate::support::server::{Response, Server};
use crate::support::{Project, assert_has, until};

struct Key(&'static str, rsa::KeyPair);

impl Key {
    fn new(id: &'static str) -> Self {
        Self(id, rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap())
    }

    fn public(&self) -> Value {
        let key = self.1.public_key();
        let n = BASE64.encode(key.modulus().big_endian_without_leading_zero());
        json!({"kty": "RSA", "use": "sig", "kid": self.0, "n": n, "e": "AQAB"})
    }

    fn sign(&self, claims: &Value) -> String {
        token(json!({"alg": "RS256", "kid": self.0}), claims, |message| {
            let mut signature = vec![0; self.1.public_modulus_len()];
            self.1.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature).unwrap();
            signature
        })
    }
}

fn token(header: Value, claims: &Value, sign: impl FnOnce(&[u8]) -> Vec<u8>) -> String {
    let message = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()));
    format!("{message}.{}", BASE64.encode(sign(message.as_bytes())))
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

struct Issuer {
    server: Server,
    /// With none, it is down.
    keys: Arc<Mutex<Vec<Value>>>,
}

impl Issuer {
    fn start(key: &Key) -> Self {
        let keys = Arc::new(Mutex::new(vec![json!({"kty": "of the future"}), key.public()]));
        let published = keys.clone();
        let server = Server::start(move |request| {
            let (url, keys) = (format!("http://{}", request.headers["host"]), published.lock().unwrap());
            match &*request.path {
                _ if keys.is_empty() => Response::Full(500, vec![], String::new()),
                "/keys" => Response::ok(json!({ "keys": *keys }).to_string()),
                _ => Response::ok(json!({"issuer": url, "jwks_uri": format!("{url}/keys")}).to_string()),
            }
        });
        Self { server, keys }
    }

    fn config(&self, rest: &str) -> String {
        format!("[server.oidc]\nissuer = '{}'\naudience = 'toolcell'\n{rest}\n", self.server.url)
    }

    /// Good claims with `changes`, in which a null takes a claim out.
    fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({"iss": self.server.url, "aud": ["toolcell"], "sub": "ann", "exp": now() + 600});
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        claims
    }
}

#[test]
fn a_token_must_be_the_issuers_for_us_and_in_date() {
    let key = Key::new("one");
    let issuer = Issuer::start(&key);
    let project = Project::kit(&issuer.config("groups_claim = 'realm.roles'"));
    let served = Served::start(&project);
    let me = |token: &str| served.with_token(token).get("/v1/me");
    let ann = me(&key.sign(&issuer.claims(json!({"realm": {"roles": ["ops"]}}))));
    assert_eq!((ann.at("/user"), ann.at("/groups/0"), &ann.json["roles"]), ("oidc:ann", "ops", &json!([])));
    assert_eq!(me(&key.sign(&issuer.claims(json!({"sub": "local"})))).at("/user"), "oidc:local");
    for (changes, said) in [
        (json!({"exp": now() - 120}), "expired"),
        (json!({"nbf": now() + 120}), "not valid yet"),
        (json!({"iss": "https://other.example"}), "another issuer"),
        (json!({"aud": "other"}), "another audience"),
        (json!({"aud": null}), "no `aud`"),
        (json!({"exp": null}), "no `exp`"),
        (json!({"iss": null}), "no `iss`"),
        (json!({"sub": null}), "no `sub`"),
        (json!({"sub": "a\nb"}), "one line"),
        (json!({"realm": {"roles": [1]}}), "not names"),
        (json!({"_claim_names": {"realm.roles": "src1"}}), "more groups"),
    ] {
        let refused = me(&key.sign(&issuer.claims(changes)));
        assert_has(refused.fails(401, "unauthenticated"), said);
        assert_has(&refused.headers["www-authenticate"], "invalid_token");
    }
    assert_eq!(issuer.server.count("GET"), 2);

    let (claims, public) = (issuer.claims(json!({})), hmac::Key::new(hmac::HMAC_SHA256, key.1.public_key().as_ref()));
    for forged in [
        token(json!({"alg": "none"}), &claims, |_| vec![]),
        token(json!({"alg": "HS256", "kid": "one"}), &claims, |message| hmac::sign(&public, message).as_ref().into()),
        Key::new("one").sign(&claims),
        "a.b.c".into(),
    ] {
        me(&forged).fails(401, "unauthenticated");
    }

    let strict = Project::kit(&issuer.config("algorithms = ['ES256']"));
    assert_has(
        Served::start(&strict).with_token(&key.sign(&claims)).get("/v1/me").fails(401, "unauthenticated"),
        "RS256",
    );
}

#[test]
fn a_new_key_works_at_once_and_unknown_ones_cannot_flood_the_issuer() {
    let (old, new) = (Key::new("old"), Key::new("new"));
    let issuer = Issuer::start(&old);
    let project = Project::kit(&issuer.config(""));
    let served = Served::start(&project);
    let me = |key: &Key| served.with_token(&key.sign(&issuer.claims(json!({})))).get("/v1/me");
    issuer.keys.lock().unwrap().clear();
    me(&old).fails(503, "limit");
    issuer.keys.lock().unwrap().push(old.public());
    me(&old).ok();
    *issuer.keys.lock().unwrap() = vec![new.public()];
    me(&new).ok();
    for _ in 0..60 {
        me(&old).fails(401, "unauthenticated");
    }
    assert!(issuer.server.count("GET") < 30);
    issuer.keys.lock().unwrap().clear();
    me(&new).ok();
}

#[test]
fn a_client_is_told_where_to_get_a_token() {
    let project = Project::kit(
        "[server]\nurl = 'https://tools.example'\n[server.oidc]\nissuer = 'http://127.0.0.1:1'\naudience = 'a'",
    );
    let served = Served::start(&project);
    let (anybody, path) = (served.anonymous(), "/.well-known/oauth-protected-resource/mcp");
    let challenge = anybody.post("/mcp", json!({})).headers["www-authenticate"].clone();
    assert_eq!(challenge, format!("Bearer realm=\"toolcell\", resource_metadata=\"https://tools.example{path}\""));
    let metadata = anybody.get(path);
    assert_eq!(
        [metadata.at("/resource"), metadata.at("/authorization_servers/0")],
        ["https://tools.example/mcp", "http://127.0.0.1:1"]
    );
}

#[test]
fn a_callers_own_token_goes_to_the_named_destination_and_a_key_never_does() {
    let (key, api) = (Key::new("one"), Server::start(|request| Response::ok(format!("{:?}", request.headers))));
    let issuer = Issuer::start(&key);
    let secret = format!("secrets = [{{ from = 'caller:token', to = '{}/mine/**', header = 'X-Token' }}]\n", api.url);
    let project = Project::probe(&[api.grant(), secret, issuer.config(""), super::key("bot", "")].concat());
    let served = Served::start(&project);
    let token = key.sign(&issuer.claims(json!({})));
    let fetch = |token: &str, path| {
        served.with_token(token).post("/v1/tools/probe_run", json!({"steps": [["http", "GET", api.at(path), ""]]}))
    };
    assert!(!fetch(&token, "/mine/a").ok().to_string().contains(&token));
    fetch(&token, "/other").ok();
    fetch("key-of-bot", "/mine/a");
    let sent: Vec<_> = api.seen().iter().filter_map(|request| request.headers.get("x-token").cloned()).collect();
    assert_eq!(sent, [token]);
}

#[test]
fn keys_on_curves_sign_tokens_too_with_or_without_an_id() {
    type Sign = Box<dyn Fn(&[u8]) -> Vec<u8>>;
    let ecdsa = |curve: &str, algorithm| {
        let key = EcdsaKeyPair::generate(algorithm).unwrap();
        let point = &key.public_key().as_ref()[1..];
        let (x, y) = point.split_at(point.len() / 2);
        let public = json!({"kty": "EC", "crv": curve, "x": BASE64.encode(x), "y": BASE64.encode(y)});
        (public, Box::new(move |text: &[u8]| key.sign(&SystemRandom::new(), text).unwrap().as_ref().to_vec()) as Sign)
    };
    let make = |algorithm| match algorithm {
        "ES256" => ecdsa("P-256", &signature::ECDSA_P256_SHA256_FIXED_SIGNING),
        "ES384" => ecdsa("P-384", &signature::ECDSA_P384_SHA384_FIXED_SIGNING),
        _ => {
            let key = Ed25519KeyPair::generate().unwrap();
            let public = json!({"kty": "OKP", "crv": "Ed25519", "x": BASE64.encode(key.public_key())});
            (public, Box::new(move |text: &[u8]| key.sign(text).as_ref().to_vec()) as Sign)
        }
    };
    let issuer = Issuer::start(&Key::new("rsa"));
    let signers = ["ES256", "ES384", "EdDSA"].map(|algorithm| {
        let (mut public, sign) = make(algorithm);
        public["kid"] = algorithm.into();
        issuer.keys.lock().unwrap().push(public);
        (algorithm, sign)
    });
    let project = Project::kit(&issuer.config(""));
    let (served, claims) = (Served::start(&project), issuer.claims(json!({})));
    for (algorithm, sign) in signers {
        for header in [json!({"alg": algorithm, "kid": algorithm}), json!({ "alg": algorithm })] {
            let me = |sign: &Sign| served.with_token(&token(header.clone(), &claims, sign)).get("/v1/me");
            assert_eq!(me(&sign).at("/user"), "oidc:ann");
            me(&make(algorithm).1).fails(401, "unauthenticated");
        }
    }
}

#[test]
fn a_client_that_hangs_up_wastes_no_fetch_of_the_keys() {
    let key = Key::new("one");
    let issuer = Issuer::start(&key);
    let project = Project::kit(&issuer.config(""));
    let served = Served::start(&project);
    let ann = served.with_token(&key.sign(&issuer.claims(json!({}))));
    let stalled = issuer.keys.lock().unwrap();
    let mut hasty = ann.begin("GET", "/v1/me", &[], "");
    until(|| issuer.server.count("GET") == 1);
    hasty.shutdown(Shutdown::Write).unwrap();
    let _ = hasty.read_to_end(&mut vec![]);
    drop(stalled);
    ann.get("/v1/me").ok();
    assert_eq!(issuer.server.count("GET"), 2);
}
