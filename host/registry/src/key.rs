//! Private keys, in cosign's encrypted form or as plain PEM.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING as P256, EcdsaKeyPair, KeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use crypto_secretbox::aead::Aead;
use crypto_secretbox::{KeyInit, XSalsa20Poly1305};
use pem::{EncodeConfig, LineEnding, Pem};
use serde_json::{Value, json};
use toolcell_core::{Error, Result};
use toolcell_store::random;

use crate::signature::{Verifier, key_id};

const ENCRYPTED: [&str; 2] = ["ENCRYPTED SIGSTORE PRIVATE KEY", "ENCRYPTED COSIGN PRIVATE KEY"];
/// The costs of scrypt that cosign accepts, as powers of two, and the one that it writes.
const COSTS: std::ops::RangeInclusive<u8> = 15..=17;
const COST: u8 = 16;

/// An ECDSA P-256 key, which is what cosign makes.
pub struct SigningKey {
    pair: EcdsaKeyPair,
    /// As a DER `SubjectPublicKeyInfo`.
    pub(crate) public: Vec<u8>,
}

impl SigningKey {
    pub fn generate() -> Result<Self> {
        Self::new(EcdsaKeyPair::generate(&P256).map_err(failed)?)
    }

    /// Whether [`parse`](Self::parse) will use its password.
    pub fn is_encrypted(text: &str) -> bool {
        ENCRYPTED.iter().any(|label| text.contains(label))
    }

    pub fn parse(text: &str, password: &str) -> Result<Self> {
        let unusable = |why: &str| {
            Error::config(format!("the signing key {why}"))
                .hint("give the private key from `toolcell keygen` or `cosign generate-key-pair`")
        };
        let blocks = pem::parse_many(text).unwrap_or_default();
        let block = blocks.iter().find(|block| block.tag().ends_with("PRIVATE KEY"));
        let block = block.ok_or_else(|| unusable("is not a private key in PEM form"))?;
        let der = match ENCRYPTED.contains(&block.tag()) {
            true => decrypt(block.contents(), password).ok_or_else(|| unusable("is damaged"))??,
            false => block.contents().to_vec(),
        };
        let pair = EcdsaKeyPair::from_private_key_der(&P256, &der);
        Self::new(pair.map_err(|_| unusable("is not an ECDSA P-256 key, either plain or encrypted by cosign"))?)
    }

    fn new(pair: EcdsaKeyPair) -> Result<Self> {
        let public = pair.public_key().as_der().map_err(failed)?.as_ref().to_vec();
        Ok(Self { pair, public })
    }

    /// The fingerprint that the lock shows.
    pub fn id(&self) -> String {
        key_id(&self.public)
    }

    pub fn public_pem(&self) -> String {
        encode("PUBLIC KEY", self.public.clone())
    }

    /// The private key as cosign stores it.
    pub fn encrypted_pem(&self, password: &str) -> Result<String> {
        let (salt, nonce, der) = (random::<32>(), random::<24>(), self.pair.to_pkcs8v1().map_err(failed)?);
        let cipher = cipher(password, &salt, COST).ok_or_else(|| failed("scrypt"))?;
        let sealed = cipher.encrypt(&nonce.into(), der.as_ref()).map_err(failed)?;
        let text = |bytes: &[u8]| BASE64_STANDARD.encode(bytes);
        let envelope = json!({
            "kdf": {"name": "scrypt", "params": {"N": 1u32 << COST, "r": 8, "p": 1}, "salt": text(&salt)},
            "cipher": {"name": "nacl/secretbox", "nonce": text(&nonce)},
            "ciphertext": text(&sealed),
        });
        Ok(encode(ENCRYPTED[0], envelope.to_string().into()))
    }

    /// In base64.
    pub(crate) fn sign(&self, message: &[u8]) -> Result<String> {
        Ok(BASE64_STANDARD.encode(self.pair.sign(&SystemRandom::new(), message).map_err(failed)?))
    }

    pub(crate) fn verifier(&self) -> Result<Verifier> {
        use toolcell_core::config::{Material, Signer};
        Verifier::new(&Signer::Key(Material { path: None, text: self.public_pem().into() }))
    }
}

/// `None` when the envelope is damaged.
fn decrypt(envelope: &[u8], password: &str) -> Option<Result<Vec<u8>>> {
    let envelope: Value = serde_json::from_slice(envelope).ok()?;
    let bytes = |text: &Value| BASE64_STANDARD.decode(text.as_str()?).ok();
    let cost =
        COSTS.into_iter().find(|cost| envelope["kdf"]["params"] == json!({"N": 1u32 << cost, "r": 8, "p": 1}))?;
    let nonce: [u8; 24] = bytes(&envelope["cipher"]["nonce"])?.try_into().ok()?;
    let cipher = cipher(password, &bytes(&envelope["kdf"]["salt"])?, cost)?;
    Some(cipher.decrypt(&nonce.into(), &bytes(&envelope["ciphertext"])?[..]).map_err(|_| {
        Error::config("the password does not open the signing key")
            .hint("type it at a terminal, or set `COSIGN_PASSWORD`")
    }))
}

fn cipher(password: &str, salt: &[u8], cost: u8) -> Option<XSalsa20Poly1305> {
    let mut key = [0; 32];
    scrypt::scrypt(password.as_bytes(), salt, &scrypt::Params::new(cost, 8, 1).ok()?, &mut key).ok()?;
    Some(XSalsa20Poly1305::new(&key.into()))
}

fn encode(label: &str, bytes: Vec<u8>) -> String {
    pem::encode_config(&Pem::new(label, bytes), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::config(format!("the signing key cannot be used: {cause}")).hint("please report this")
}
