//! The CNCF layout of a wasm artifact, and the variants of it that other tools write.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use toolcell_core::oci::parse_digest;
use toolcell_core::text::clip;
use toolcell_core::{Code, Digest, Error, Result};

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
pub const CONFIG: &str = "application/vnd.wasm.config.v0+json";
pub const EMPTY: &str = "application/vnd.oci.empty.v1+json";
pub const WASM: &str = "application/wasm";
pub const TITLE: &str = "org.opencontainers.image.title";

/// What registries are required to accept.
pub const MAX_MANIFEST: u64 = 4 << 20;
/// The largest component that loads.
pub const MAX_WASM: u64 = 256 << 20;
/// An index in an index in an index.
pub const MAX_DEPTH: usize = 4;

const OTHER_WASM: [&str; 5] = [
    "application/vnd.wasm.component.v1",
    "application/vnd.bytecodealliance.wasm.component.layer.v0+wasm",
    "application/vnd.wasm.content.layer.v1+wasm",
    "application/vnd.module.wasm.content.layer.v1+wasm",
    "application/vnd.w3c.wasm.module.v1+wasm",
];

/// A manifest, or an index of them. Go writes an empty list as null.
#[derive(Deserialize)]
pub struct Document {
    pub layers: Option<Vec<Descriptor>>,
    pub manifests: Option<Vec<Descriptor>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    pub artifact_type: Option<String>,
    annotations: Option<BTreeMap<String, String>>,
    platform: Option<Platform>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
}

/// Where a document leads on the way to the wasm.
pub enum Step {
    Manifest(Digest),
    Wasm { layer: Descriptor, has_policy: bool },
}

impl Descriptor {
    pub fn digest(&self) -> Result<Digest> {
        parse_digest(&self.digest)
            .map_err(|cause| unusable(format!("names `{}`, but {cause}", clip(&self.digest, 100))))
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(name).map(String::as_str)
    }

    fn is_wasm(&self) -> bool {
        // oras calls any file a tar unless it is told better.
        self.media_type == WASM
            || OTHER_WASM.contains(&&*self.media_type)
            || self.annotation(TITLE).is_some_and(|title| title.ends_with(".wasm"))
    }

    fn platform(&self) -> String {
        self.platform.as_ref().map_or("unstated".into(), |it| format!("{}/{}", it.os, it.architecture))
    }
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes)
            .map_err(|cause| unusable(format!("has a manifest that is not valid: {}", clip(&cause.to_string(), 200))))
    }

    pub fn step(self) -> Result<Step> {
        let listed = |words: Vec<String>| clip(&words.join(", "), 400).into_owned();
        if let Some(entries) = self.manifests.filter(|entries| !entries.is_empty()) {
            let with = |word: &str| entries.iter().find(|entry| entry.platform().contains(word));
            // Docker lists its attestations as `unknown/unknown`.
            let others: Vec<_> = entries.iter().filter(|entry| entry.platform() != "unknown/unknown").collect();
            let only = others.first().copied().filter(|_| others.len() == 1);
            let Some(entry) = with("wasip2/").or_else(|| with("/wasm")).or(only) else {
                let platforms = listed(entries.iter().map(Descriptor::platform).collect());
                return Err(unusable(format!("is an image index with no entry for wasm, only for: {platforms}")));
            };
            return entry.digest().map(Step::Manifest);
        }
        let layers = self.layers.unwrap_or_default();
        match layers.iter().filter(|layer| layer.is_wasm()).collect::<Vec<_>>()[..] {
            [layer] => {
                let has_policy = layers.iter().any(|layer| layer.media_type.ends_with("yaml"));
                Ok(Step::Wasm { layer: layer.clone(), has_policy })
            }
            [] if layers.is_empty() => Err(unusable("has no layers".into())),
            [] => {
                let is_image = layers.iter().all(|layer| layer.media_type.contains(".tar"));
                let what = if is_image { "is a container image: it has" } else { "has" };
                let types = listed(layers.into_iter().map(|layer| layer.media_type).collect());
                Err(unusable(format!("{what} no wasm layer, only: {types}")))
            }
            ref many => Err(unusable(format!("has {} wasm layers, and a tool is one", many.len()))),
        }
    }
}

pub fn describe(media_type: &str, bytes: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": format!("sha256:{}", Digest::of(bytes)), "size": bytes.len()})
}

pub fn unusable(cause: String) -> Error {
    Error::new(Code::Registry, format!("the artifact {cause}")).hint(
        "ask its publisher to push the .wasm file itself, with `toolcell publish` or as `application/wasm` with oras",
    )
}
