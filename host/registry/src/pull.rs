//! Fetching an artifact. Nothing is written until all of it has been checked.

use toolcell_core::ceiling::{Ceilings, Origin};
use toolcell_core::lock::Signed;
use toolcell_core::oci::Reference;
use toolcell_core::{Code, Digest, Error, Result};

use crate::client::Client;
use crate::layout::{Document, EMPTY, MAX_DEPTH, MAX_WASM, Step, unusable};
use crate::publishers::Rules;
use crate::signature::{MAX_BUNDLE, Signature};
use crate::{Admission, Transport};

/// How many referrers are opened, and how many signatures are read, for one artifact.
const MAX_SIGNATURES: usize = 100;

/// An artifact in memory that has its digests and the signatures that it needs.
pub struct Artifact {
    /// Of the manifest or index that the reference names.
    pub digest: Digest,
    /// Of the wasm.
    pub component: Digest,
    /// It carries a Wassette policy, which is never applied.
    pub has_policy: bool,
    pub(crate) signed: Vec<(Signed, Signature)>,
    /// From the first manifest down to the wasm.
    pub(crate) blobs: Vec<(Digest, Vec<u8>)>,
}

impl Artifact {
    /// The configured publishers that signed it. There are none outside every scope.
    pub fn publishers(&self) -> impl Iterator<Item = &Signed> {
        self.signed.iter().map(|(publisher, _)| publisher)
    }
}

impl Admission<'_> {
    /// Fetches what `reference` names, or else the `pinned` digest from its repository.
    /// Whatever is on the shelf already needs no network.
    pub async fn pull(&self, transport: &Transport, reference: &Reference, pinned: Option<Digest>) -> Result<Artifact> {
        let (ceilings, root) = (Ceilings::current()?, self.markets.root);
        let check_source = |component| ceilings.check_source(&Origin::Oci(reference.to_string(), component), root);
        check_source(None)?;
        let (rules, client) = (Rules::of(self.config, reference)?, Client::new(transport, reference, "pull"));
        let manifest_at = async |digest| match self.shelf.whole(digest) {
            Some(bytes) => Ok(bytes),
            None => client.manifest_at(digest).await,
        };
        let mut manifest = match (pinned.or(reference.digest), reference.tag.as_deref().unwrap_or_default()) {
            (Some(digest), _) => manifest_at(digest).await?,
            (None, tag) => client.manifest(tag).await?.ok_or_else(|| client.missing(tag))?,
        };
        let digest = Digest::of(&manifest);
        self.markets.check(&[digest]).await?;
        let signed = match rules.check(digest, &self.shelf.signatures(digest)) {
            Ok(signed) => signed,
            Err(_) => rules.check(digest, &signatures(&client, digest).await?)?,
        };
        let mut blobs = vec![];
        while blobs.len() < MAX_DEPTH {
            let step = Document::parse(&manifest)?.step()?;
            blobs.push((Digest::of(&manifest), manifest));
            let (layer, has_policy) = match step {
                Step::Wasm { layer, has_policy } => (layer, has_policy),
                Step::Manifest(next) => {
                    manifest = manifest_at(next).await?;
                    continue;
                }
            };
            let component = layer.digest()?;
            check_source(Some(component))?;
            self.markets.check(&blobs.iter().map(|(digest, _)| *digest).chain([component]).collect::<Vec<_>>()).await?;
            let wasm = match self.shelf.whole(component) {
                Some(bytes) => bytes,
                None => client.blob(&layer, MAX_WASM, Some(&reference.repository)).await?,
            };
            if !wasm.starts_with(b"\0asm") {
                return Err(unusable("has a wasm layer that is not WebAssembly".into()));
            }
            blobs.push((component, wasm));
            return Ok(Artifact { digest, component, has_policy, signed, blobs });
        }
        Err(too_deep())
    }
}

pub fn too_deep() -> Error {
    unusable(format!("has more than {MAX_DEPTH} levels of image indexes"))
}

/// The tag that lists what refers to `digest`, on a registry with no referrers API.
pub fn fallback_tag(digest: Digest) -> String {
    format!("sha256-{digest}")
}

/// Every signature that the registry has for `digest`, in any of the three places that cosign has used.
pub async fn signatures(client: &Client<'_>, digest: Digest) -> Result<Vec<Signature>> {
    let tagged =
        async |tag: String| Ok::<_, Error>(client.manifest(&tag).await?.and_then(|bytes| Document::parse(&bytes).ok()));
    let mut referrers = client.referrers(digest).await?.unwrap_or_default();
    referrers.extend(tagged(fallback_tag(digest)).await?.and_then(|index| index.manifests).unwrap_or_default());
    // cosign labels its entry with the type of its empty config.
    referrers.retain(|it| it.artifact_type.as_deref().is_none_or(|kind| kind == EMPTY || is_bundle(kind)));
    let mut layers = tagged(fallback_tag(digest) + ".sig").await?.and_then(|it| it.layers).unwrap_or_default();
    for digest in referrers.iter().rev().filter_map(|it| it.digest().ok()).take(MAX_SIGNATURES) {
        let manifest = unless_broken(client.manifest_at(digest).await)?.and_then(|bytes| Document::parse(&bytes).ok());
        let own = manifest.and_then(|manifest| manifest.layers).unwrap_or_default();
        layers.extend(own.into_iter().find(|layer| is_bundle(&layer.media_type)));
    }
    let mut found = vec![];
    for layer in layers.iter().filter(|layer| layer.digest().is_ok()).take(MAX_SIGNATURES) {
        let text = unless_broken(client.blob(layer, MAX_BUNDLE, None).await)?;
        found.extend(text.and_then(|bytes| String::from_utf8(bytes).ok()).map(|text| {
            match layer.annotation("dev.cosignproject.cosign/signature") {
                Some(signature) => Signature::Simple { payload: text, signature: signature.into() },
                None => Signature::Bundle(text),
            }
        }));
    }
    Ok(found)
}

fn is_bundle(media_type: &str) -> bool {
    media_type.starts_with("application/vnd.dev.sigstore.bundle")
}

/// One missing or damaged signature must not hide a good one.
fn unless_broken(fetched: Result<Vec<u8>>) -> Result<Option<Vec<u8>>> {
    match fetched {
        Err(error) if matches!(error.code, Code::NotFound | Code::Tampered | Code::Limit) => Ok(None),
        other => other.map(Some),
    }
}
