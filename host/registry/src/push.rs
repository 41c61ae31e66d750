//! Publishing a tool, and signing it as cosign does.

use bytes::Bytes;
use serde_json::{Value, json};
use toolcell_core::lock::Declaration;
use toolcell_core::oci::Reference;
use toolcell_core::text::one_line;
use toolcell_core::{Digest, Error, Result};
use wasmparser::{Parser, Payload};

use crate::client::Client;
use crate::layout::{CONFIG, EMPTY, INDEX, MANIFEST, TITLE, WASM, describe};
use crate::pull::{fallback_tag, signatures};
use crate::signature::{BUNDLE, PREDICATE};
use crate::{SigningKey, Transport};

/// A component that loads, with what it says about itself.
pub struct Upload<'a> {
    pub wasm: Vec<u8>,
    pub declaration: &'a Declaration,
    pub imports: &'a [String],
}

/// Pushes a tool, and gives its manifest's digest. The tag moves last, so it never names something not yet signed.
pub async fn publish(
    transport: &Transport,
    reference: &Reference,
    upload: Upload<'_>,
    key: Option<&SigningKey>,
) -> Result<Digest> {
    let Some(tag) = reference.tag.as_ref().filter(|_| reference.digest.is_none()) else {
        return Err(Error::config("a digest cannot be published to").hint("give a tag, as in `ghcr.io/acme/tool:1.0`"));
    };
    let client = Client::new(transport, reference, "pull,push");
    let (config, manifest) = documents(reference, &upload);
    let digest = Digest::of(&manifest);
    client.put_blob(upload.wasm.into()).await?;
    client.put_blob(config.into()).await?;
    if let Some(key) = key {
        client.put_manifest(&format!("sha256:{digest}"), MANIFEST, manifest.as_bytes()).await?;
        sign(&client, manifest.as_bytes(), key).await?;
    }
    client.put_manifest(tag, MANIFEST, manifest.as_bytes()).await.map(|()| digest)
}

/// The config and the manifest. They hold no time, so the same file always gets the same digest.
fn documents(reference: &Reference, Upload { wasm, declaration, imports }: &Upload) -> (String, String) {
    let mut layer = describe(WASM, wasm);
    layer["annotations"][TITLE] =
        format!("{}.wasm", reference.repository.rsplit('/').next().unwrap_or_default()).into();
    let mut config = json!({"created": "1970-01-01T00:00:00Z", "architecture": "wasm", "os": "wasip1", "layerDigests": [layer["digest"]]});
    if Parser::is_component(wasm) {
        config["os"] = "wasip2".into();
        config["component"] = json!({"exports": exports(wasm), "imports": imports});
    }
    let config = config.to_string();
    let mut manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": describe(CONFIG, config.as_bytes()), "layers": [layer]});
    for (key, text) in [("version", &declaration.version), ("description", &declaration.description)] {
        let Some(text) = text.as_deref().and_then(|text| text.lines().next()) else { continue };
        manifest["annotations"][format!("org.opencontainers.image.{key}")] =
            one_line(&text[..text.floor_char_boundary(500)]).into();
    }
    (config, manifest.to_string())
}

/// The names that the outermost component exports.
fn exports(wasm: &[u8]) -> Vec<&str> {
    let (mut names, mut depth) = (vec![], 0);
    for payload in Parser::new(0).parse_all(wasm).map_while(Result::ok) {
        match payload {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentExportSection(section) if depth == 1 => {
                names.extend(section.into_iter().flatten().map(|export| export.name.name));
            }
            _ => {}
        }
    }
    names
}

async fn sign(client: &Client<'_>, subject: &[u8], key: &SigningKey) -> Result<()> {
    let (digest, verifier) = (Digest::of(subject), key.verifier()?);
    if signatures(client, digest).await?.iter().any(|signature| verifier.check_artifact(signature, digest).is_ok()) {
        return Ok(());
    }
    let bundle = key.sign_artifact(digest)?;
    let annotations =
        json!({"dev.sigstore.bundle.content": "dsse-envelope", "dev.sigstore.bundle.predicateType": PREDICATE});
    let manifest = json!({
        "schemaVersion": 2, "mediaType": MANIFEST, "artifactType": BUNDLE, "config": describe(EMPTY, b"{}"),
        "layers": [describe(BUNDLE, bundle.as_bytes())], "subject": describe(MANIFEST, subject), "annotations": annotations,
    });
    let manifest = manifest.to_string().into_bytes();
    client.put_blob(Bytes::from_static(b"{}")).await?;
    client.put_blob(bundle.into()).await?;
    client.put_manifest(&format!("sha256:{}", Digest::of(&manifest)), MANIFEST, &manifest).await?;
    if client.referrers(digest).await?.is_some() {
        return Ok(());
    }
    // Other signatures and attestations stay listed.
    let listed = client.manifest(&fallback_tag(digest)).await?.unwrap_or_default();
    let listed: Value = serde_json::from_slice(&listed).unwrap_or_default();
    let mut entry = describe(MANIFEST, &manifest);
    (entry["artifactType"], entry["annotations"]) = (BUNDLE.into(), annotations);
    let entries: Vec<_> = listed["manifests"].as_array().into_iter().flatten().chain([&entry]).collect();
    let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": entries});
    client.put_manifest(&fallback_tag(digest), INDEX, index.to_string().as_bytes()).await
}
