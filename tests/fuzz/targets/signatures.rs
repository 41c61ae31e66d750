//! Signature bundles and marketplace indexes.
#![no_main]

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use libfuzzer_sys::{Corpus, fuzz_target};
use serde_json::{Value, json};
use toolcell_core::Digest;
use toolcell_core::config::{Material, Signer};
use toolcell_core::text::harmless;
use toolcell_fuzz::{dispatch, explained, fields, stays_linear, with_strings};
use toolcell_registry::index::Index;
use toolcell_registry::{Signature, SigningKey, Verifier, page};

const COSIGN_KEY: &str = include_str!("../../../host/registry/tests/fixtures/cosign.pub");
const COSIGN_BUNDLE: &str = include_str!("../../../host/registry/tests/fixtures/cosign.sigstore.json");
const COSIGN_DIGEST: &str = "3603f38bd4732053e4d506db501ee9f25b77e3c3a8e646dd2acdaa41e5b7d020";
const KEYLESS_ROOT: &str = include_str!("../../distribution/keyless/trusted_root.json");
const KEYLESS_BUNDLE: &str = include_str!("../../distribution/keyless/bundle.json");
const KEYLESS_MANIFEST: &str = include_str!("../../distribution/keyless/manifest.json");

fuzz_target!(|input: &[u8]| -> Corpus {
    dispatch(input, &[(b'b', by_key), (b'k', keyless), (b's', statement), (b'p', public_key), (b'i', index)])
});

fn material(text: &str) -> Material {
    Material { path: None, text: text.into() }
}

/// The one bundle that a signer has made.
struct Signed {
    verifier: Verifier,
    bundle: Value,
    digest: Digest,
}

impl Signed {
    fn new(signer: &Signer, bundle: &str, digest: Digest) -> Self {
        let verifier = Verifier::new(signer).unwrap();
        verifier.check_artifact(&Signature::Bundle(bundle.into()), digest).unwrap();
        Self { verifier, bundle: bundle.parse().unwrap(), digest }
    }

    /// A bundle counts for no other digest, and only if the fields in `kept` are as they were.
    fn check(&self, input: &[u8], kept: &[&str]) {
        let [text] = fields(input);
        let counts = |text: &str, digest| self.verifier.check_artifact(&Signature::Bundle(text.into()), digest).is_ok();
        if counts(&text, self.digest) {
            let bundle: Value = text.parse().unwrap();
            for field in kept {
                let bytes = |json: &Value| BASE64_STANDARD.decode(json.pointer(field)?.as_str()?).ok();
                assert_eq!(bytes(&bundle), Some(bytes(&self.bundle).unwrap()), "{field} was changed");
            }
        }
        assert!(!counts(&text, Digest::of("other")) && self.verifier.check_file(&text, b"other").is_err());
        stays_linear(input, |input| counts(&String::from_utf8_lossy(input), self.digest));
    }
}

fn by_key(input: &[u8]) {
    static SIGNED: LazyLock<Signed> = LazyLock::new(|| {
        Signed::new(&Signer::Key(material(COSIGN_KEY)), COSIGN_BUNDLE, COSIGN_DIGEST.parse().unwrap())
    });
    SIGNED.check(input, &["/dsseEnvelope/payload", "/dsseEnvelope/signatures/0/sig"]);
}

fn keyless(input: &[u8]) {
    static SIGNED: LazyLock<Signed> = LazyLock::new(|| {
        let signer = Signer::Keyless {
            identity: "https://ci.example/acme/tools/release.yml@refs/tags/v1".into(),
            issuer: "https://issuer.example".into(),
            trusted_root: Some(material(KEYLESS_ROOT)),
        };
        Signed::new(&signer, KEYLESS_BUNDLE, Digest::of(KEYLESS_MANIFEST))
    });
    let kept = [
        "/dsseEnvelope/payload",
        "/dsseEnvelope/signatures/0/sig",
        "/verificationMaterial/certificate/rawBytes",
        "/verificationMaterial/tlogEntries/0/canonicalizedBody",
    ];
    SIGNED.check(input, &kept);
}

/// Anything that a key has really signed: as a statement, as cosign 2's payload, and as a file.
fn statement(input: &[u8]) {
    static KEY: LazyLock<(SigningKey, Verifier)> = LazyLock::new(|| {
        let key = SigningKey::generate().unwrap();
        let verifier = Verifier::new(&Signer::Key(material(&key.public_pem()))).unwrap();
        (key, verifier)
    });
    let ((key, verifier), [payload]) = (&*KEY, fields(input));
    let sign = |text: &str| {
        let bundle: Value = key.sign_file(text.as_bytes()).unwrap().parse().unwrap();
        bundle["messageSignature"]["signature"].as_str().unwrap().to_owned()
    };
    let counts = |signature| verifier.check_artifact(&signature, COSIGN_DIGEST.parse().unwrap()).is_ok();
    let bundle = |signature: &str| {
        let envelope = json!({"payload": BASE64_STANDARD.encode(&payload), "signatures": [{"sig": signature}]});
        Signature::Bundle(json!({ "dsseEnvelope": envelope }).to_string())
    };
    let said: Value = payload.parse().unwrap_or_default();
    let names_it = said.to_string().contains(COSIGN_DIGEST);
    let as_statement = sign(&format!("DSSEv1 28 application/vnd.in-toto+json {} {payload}", payload.len()));
    if counts(bundle(&as_statement)) {
        assert!(names_it && said["predicateType"] == "https://sigstore.dev/cosign/sign/v1");
    }
    let as_file = sign(&payload);
    assert!(!counts(bundle(&as_file)), "a signed file passes for a statement");
    assert!(!counts(Signature::Simple { payload: payload.clone(), signature: as_file }) || names_it);
}

/// A publisher's key or trusted root.
fn public_key(input: &[u8]) {
    let [text] = fields(input);
    let keyless = Signer::Keyless { identity: "a".into(), issuer: "b".into(), trusted_root: Some(material(&text)) };
    for (signer, bundle) in [(Signer::Key(material(&text)), COSIGN_BUNDLE), (keyless, KEYLESS_BUNDLE)] {
        let Some(verifier) = explained(Verifier::new(&signer)) else { continue };
        assert!(verifier.check_artifact(&Signature::Bundle(bundle.into()), Digest::of("other")).is_err());
    }
}

fn index(input: &[u8]) {
    stays_linear(input, |input| Index::parse(input).map(|index| page::render(&index, None)));
    let Some(index) = explained(Index::parse(input)) else { return };
    let reread = |json: Value| Index::parse(json.to_string().as_bytes()).unwrap();
    assert_eq!(json!(reread(json!(index))), json!(index));
    // Its text adds no markup to the page.
    let is_markup = |c| matches!(c, '<' | '>' | '"');
    let plain = reread(with_strings(&json!(index), &|text| text.replace(is_markup, "\u{e000}")));
    let [page, plain] = [&index, &plain].map(|index| page::render(index, None));
    assert!(page.matches(is_markup).eq(plain.matches(is_markup)) && harmless(&page) == page);
}
