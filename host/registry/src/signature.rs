//! Sigstore signatures as cosign writes them, checked offline.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sigstore_crypto::VerificationKey;
use sigstore_trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, TrustedRoot};
use sigstore_types::{Artifact, Bundle, DerPublicKey, Sha256Hash, SignatureBytes};
use sigstore_verify::VerificationPolicy;
use toolcell_core::config::Signer;
use toolcell_core::text::clip;
use toolcell_core::{Digest, Error, Result};

use crate::SigningKey;

pub const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
/// What makes a statement a signature, rather than an attestation about something that the signer may not endorse.
pub const PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
pub const MAX_BUNDLE: u64 = 256 << 10;
const IN_TOTO: &str = "application/vnd.in-toto+json";

/// A signature as it was found, which may be anybody's and over anything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signature {
    Bundle(String),
    /// cosign 2's form, under a `.sig` tag.
    Simple {
        payload: String,
        signature: String,
    },
}

/// A configured signer, ready to check signatures.
pub struct Verifier {
    /// What the lock and the store know the signer by.
    pub id: String,
    method: Method,
}

enum Method {
    Key(VerificationKey),
    Keyless { identity: String, issuer: String, sigstore: Box<sigstore_verify::Verifier> },
}

/// Why a signature does not count.
type Verdict = Result<(), String>;

impl Verifier {
    pub fn new(signer: &Signer) -> Result<Self> {
        let unusable = |key: &str, cause: &dyn ToString| {
            Error::config(format!("`{key}` cannot be used: {}", clip(&cause.to_string(), 200)))
                .hint("get it again from its owner; docs/distribution.md says which kinds work")
        };
        match signer {
            Signer::Key(key) => {
                let der = DerPublicKey::from_pem(&key.text).map_err(|cause| unusable("key", &cause))?;
                let key = VerificationKey::from_spki(&der).map_err(|cause| unusable("key", &cause))?;
                Ok(Self { id: key_id(der.as_bytes()), method: Method::Key(key) })
            }
            Signer::Keyless { identity, issuer, trusted_root } => {
                let root = trusted_root.as_ref().map_or(SIGSTORE_PRODUCTION_TRUSTED_ROOT, |root| &root.text);
                let root = TrustedRoot::from_json(root).map_err(|cause| unusable("trusted_root", &cause))?;
                let sigstore =
                    sigstore_verify::Verifier::new(&root).map_err(|cause| unusable("trusted_root", &cause))?;
                let method =
                    Method::Keyless { identity: identity.clone(), issuer: issuer.clone(), sigstore: sigstore.into() };
                Ok(Self { id: signer.to_string(), method })
            }
        }
    }

    /// Whether this signer signed the manifest that has `digest`.
    pub fn check_artifact(&self, signature: &Signature, digest: Digest) -> Verdict {
        let holds = |is_true: bool, otherwise: &str| is_true.then_some(()).ok_or_else(|| otherwise.to_owned());
        match signature {
            Signature::Bundle(bundle) => {
                let envelope = &parse(bundle.as_bytes())?["dsseEnvelope"];
                let payload = decode(&envelope["payload"])?;
                let signed = sigstore_types::pae(IN_TOTO, &payload);
                self.check(bundle, &signed, &envelope["signatures"][0]["sig"], Sha256Hash::new(digest.0).into())?;
                let statement = parse(&payload)?;
                holds(statement["predicateType"] == PREDICATE, "it is an attestation, not a signature")?;
                let mut subjects = statement["subject"].as_array().into_iter().flatten();
                holds(subjects.any(|it| it["digest"]["sha256"] == digest.to_string()), "it is over another digest")
            }
            Signature::Simple { payload, signature } => {
                holds(matches!(self.method, Method::Key(_)), "a keyless signature must be a Sigstore bundle")?;
                self.check("", payload.as_bytes(), &json!(signature), payload.as_bytes().into())?;
                let claim = &parse(payload.as_bytes())?["critical"];
                holds(
                    claim["image"]["docker-manifest-digest"] == format!("sha256:{digest}"),
                    "it is over another digest",
                )
            }
        }
    }

    /// Whether this signer signed a file, as `cosign sign-blob --bundle` does.
    pub fn check_file(&self, bundle: &str, file: &[u8]) -> Verdict {
        let signature = &parse(bundle.as_bytes())?["messageSignature"]["signature"];
        decode(signature)?;
        self.check(bundle, file, signature, file.into())
    }

    /// A key needs only `signed` and `signature`. A certificate needs the whole bundle, with its log entry.
    fn check(&self, bundle: &str, signed: &[u8], signature: &Value, subject: Artifact) -> Verdict {
        match &self.method {
            Method::Key(key) => {
                key.verify(signed, &SignatureBytes::new(decode(signature)?)).map_err(|_| "it is by another key".into())
            }
            Method::Keyless { identity, issuer, sigstore } => {
                let bundle = Bundle::from_json(bundle).map_err(|cause| cause.to_string())?;
                let policy = VerificationPolicy::any_identity().require_issuer(issuer);
                let verified = sigstore.verify(subject, &bundle, &policy).map_err(|cause| cause.to_string())?;
                let actual = verified.identity().map_or("nobody", |actual| actual.as_str());
                match identity.strip_suffix('*').map_or(actual == identity, |start| actual.starts_with(start)) {
                    true => Ok(()),
                    false => Err(format!("it is by {actual}")),
                }
            }
        }
    }
}

pub fn key_id(der: &[u8]) -> String {
    format!("key sha256:{}", Digest::of(der))
}

fn parse(json: &[u8]) -> Result<Value, String> {
    serde_json::from_slice(json).map_err(|_| "it is not JSON".into())
}

fn decode(text: &Value) -> Result<Vec<u8>, String> {
    text.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok()).ok_or_else(|| "it is of another form".into())
}

impl SigningKey {
    /// A bundle for the manifest that has `digest`, as `cosign sign` makes.
    pub(crate) fn sign_artifact(&self, digest: Digest) -> Result<String> {
        let subject = json!({"digest": {"sha256": digest}, "annotations": {}});
        let statement = json!({"_type": "https://in-toto.io/Statement/v1", "subject": [subject], "predicateType": PREDICATE, "predicate": {}});
        let payload = statement.to_string();
        let signatures = json!([{ "sig": self.sign(&sigstore_types::pae(IN_TOTO, payload.as_bytes()))? }]);
        let envelope =
            json!({"payload": BASE64_STANDARD.encode(payload), "payloadType": IN_TOTO, "signatures": signatures});
        Ok(self.bundle("dsseEnvelope", envelope))
    }

    /// A bundle for a file, as `cosign sign-blob` makes.
    pub fn sign_file(&self, file: &[u8]) -> Result<String> {
        let digest = json!({"algorithm": "SHA2_256", "digest": BASE64_STANDARD.encode(Digest::of(file).0)});
        Ok(self.bundle("messageSignature", json!({"messageDigest": digest, "signature": self.sign(file)?})))
    }

    fn bundle(&self, kind: &str, content: Value) -> String {
        let key = json!({"hint": BASE64_STANDARD.encode(Digest::of(&self.public).0)});
        json!({"mediaType": BUNDLE, "verificationMaterial": {"publicKey": key}, kind: content}).to_string()
    }
}

#[cfg(test)]
mod tests;
