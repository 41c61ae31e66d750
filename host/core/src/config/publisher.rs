//! `[publishers.NAME]` and `[marketplaces.NAME]`: whose signatures count, and for what.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use serde::Deserialize;
use url::Url;

use super::{Config, Source};
use crate::lock::{Lock, Pinned};
use crate::oci::{Reference, Scope};
use crate::text::clip;
use crate::{Digest, Error, Result};

/// A source on a registry.
#[derive(Clone, Debug, PartialEq)]
pub struct Oci {
    /// Where the artifact is.
    pub reference: Reference,
    /// The lock's entry for the section, if that is for this reference.
    pub pinned: Option<Arc<Pinned>>,
}

impl Oci {
    /// Whether a `source` names a registry. Without the scheme it needs a tag or digest, or it is a path.
    pub(super) fn is_meant(text: &str) -> bool {
        let has_version = || text.rsplit('/').next().is_some_and(|last| last.contains(':') && !last.ends_with(".wasm"));
        text.trim().get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("oci://"))
            || (has_version() && text.parse::<Reference>().is_ok())
    }
}

/// Whoever must have signed the artifacts in a scope.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenPublisher")]
pub struct Publisher {
    /// The repositories that it must have signed.
    pub scope: Vec<Scope>,
    /// How its signature is checked.
    pub signer: Signer,
}

/// The publishers that one ceiling names. They count besides the project's own.
#[derive(Clone, Debug, Default)]
pub struct RequiredPublishers {
    /// What messages call the ceiling.
    pub origin: String,
    /// By name.
    pub publishers: BTreeMap<String, Publisher>,
    /// Refuses whatever is in none of their scopes.
    pub everywhere: bool,
}

/// A signed index of tools.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenMarketplace")]
pub struct Marketplace {
    /// Where its index is.
    pub location: Location,
    /// How the index's signature is checked.
    pub signer: Signer,
}

/// The folder that holds an index.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    /// Ends with `/`.
    Web(Url),
    /// On this machine.
    Folder(PathBuf),
}

/// Whose signature counts.
#[derive(Clone, Debug)]
pub enum Signer {
    /// A public key, as PEM.
    Key(Material),
    /// A Sigstore certificate for this identity. With no `trusted_root`, from Sigstore's public instance.
    Keyless {
        /// Whom the certificate must name.
        identity: String,
        /// Who must have vouched for that.
        issuer: String,
        /// The authorities to accept, if not the public ones.
        trusted_root: Option<Material>,
    },
}

/// Text that stands in the config, or in a file that it names.
#[derive(Clone, Debug)]
pub struct Material {
    /// The file that it comes from, unless it is written out.
    pub path: Option<PathBuf>,
    /// Empty until the file has been read.
    pub text: Arc<str>,
}

impl Signer {
    /// Reads the files that it names, so that trust covers what is in them.
    pub fn read_files(&mut self, read: impl Fn(&Path) -> io::Result<String>) -> Result<()> {
        let is_key = matches!(self, Self::Key(_));
        let (Self::Key(material) | Self::Keyless { trusted_root: Some(material), .. }) = self else { return Ok(()) };
        if let Some(path) = &material.path {
            let text = read(path).map_err(|cause| {
                Error::config(format!("cannot read `{}`: {cause}", path.display()))
                    .hint("check the path, which starts at the config's folder, and save the file as UTF-8")
            })?;
            material.text = tidy(&text);
        }
        if is_key && !material.text.contains("-----BEGIN PUBLIC KEY-----") {
            let error = Error::config("`key` is not a public key in PEM form");
            return Err(error.hint("give the `.pub` file of the pair, never the private key"));
        }
        Ok(())
    }

    /// The file that it names.
    pub fn file(&self) -> Option<&Path> {
        let (Self::Key(material) | Self::Keyless { trusted_root: Some(material), .. }) = self else { return None };
        material.path.as_deref()
    }

    fn new(key: Option<String>, keyless: [Option<String>; 3]) -> Result<Self, String> {
        let file = |path: String| Material { path: Some(path.into()), text: "".into() };
        match (key, keyless) {
            (Some(key), [None, None, None]) if key.contains("-----BEGIN") => {
                Ok(Self::Key(Material { path: None, text: tidy(&key) }))
            }
            (Some(key), [None, None, None]) => Ok(Self::Key(file(key))),
            (None, [Some(identity), Some(issuer), root]) => {
                let fixed = identity.strip_suffix('*').filter(|it| it.starts_with("https://") && it.contains('@'));
                if identity.is_empty() || fixed.unwrap_or(&identity).contains('*') || issuer.contains('*') {
                    return Err("`identity` and `issuer` are exact, but for a last `*` after a workflow's `@`".into());
                }
                Ok(Self::Keyless { identity, issuer, trusted_root: root.map(file) })
            }
            _ => Err("give either `key`, or both `identity` and `issuer`".into()),
        }
    }
}

/// The same text, however an editor saved or indented it.
fn tidy(text: &str) -> Arc<str> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join("\n").into()
}

impl fmt::Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) => {
                let body = key.text.replace("-----BEGIN PUBLIC KEY-----", "").replace("-----END PUBLIC KEY-----", "");
                write!(f, "the key {}", body.replace('\n', ""))
            }
            Self::Keyless { identity, issuer, trusted_root } => {
                write!(f, "{identity} at {issuer}")?;
                trusted_root.iter().try_for_each(|root| write!(f, " under the root {}", Digest::of(&*root.text)))
            }
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Web(url) => url.fmt(f),
            Self::Folder(path) => path.display().fmt(f),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as `[publishers.acme]` with `scope` and `key` under it")]
struct WrittenPublisher {
    scope: OneOrMore,
    key: Option<String>,
    identity: Option<String>,
    issuer: Option<String>,
    trusted_root: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`scope` is a reference prefix such as \"ghcr.io/acme\", or a list of them")]
enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl TryFrom<WrittenPublisher> for Publisher {
    type Error = String;

    fn try_from(
        WrittenPublisher { scope, key, identity, issuer, trusted_root }: WrittenPublisher,
    ) -> Result<Self, String> {
        let scope = match scope {
            OneOrMore::One(one) => vec![one.parse()?],
            OneOrMore::More(none) if none.is_empty() => return Err("`scope` is empty".into()),
            OneOrMore::More(more) => more.iter().map(|one| one.parse()).collect::<Result<_, _>>()?,
        };
        Ok(Self { scope, signer: Signer::new(key, [identity, issuer, trusted_root])? })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as `[marketplaces.acme]` with `url` and `key` under it")]
struct WrittenMarketplace {
    url: String,
    key: Option<String>,
    identity: Option<String>,
    issuer: Option<String>,
    trusted_root: Option<String>,
}

impl TryFrom<WrittenMarketplace> for Marketplace {
    type Error = String;

    fn try_from(
        WrittenMarketplace { url, key, identity, issuer, trusted_root }: WrittenMarketplace,
    ) -> Result<Self, String> {
        // People paste the address of the page, or of the index itself.
        let url = url.trim();
        let folder = ["index.json", "index.html"].iter().find_map(|file| url.strip_suffix(file)).unwrap_or(url);
        let location = match Url::parse(&format!("{}/", folder.trim_end_matches('/'))) {
            Ok(url) if url.authority().contains('@') || url.query().is_some() || url.fragment().is_some() => {
                return Err("`url` names a folder, with no login, `?` or `#`".into());
            }
            Ok(url) if ["https", "http"].contains(&url.scheme()) => Location::Web(url),
            Ok(url) if url.scheme() == "file" => {
                Location::Folder(url.to_file_path().map_err(|()| "a `file:` URL starts with `file:///`")?)
            }
            _ if url.contains("://") => return Err(format!("`{}` is not an https URL or a folder", clip(url, 300))),
            _ => Location::Folder(folder.into()),
        };
        Ok(Self { location, signer: Signer::new(key, [identity, issuer, trusted_root])? })
    }
}

impl Config {
    /// Takes in the lock, and pins each section on a registry to its entry.
    pub fn set_lock(&mut self, lock: Lock) {
        for (name, section) in &mut self.tools {
            if let Source::Oci(oci) = &mut section.source {
                oci.pinned = lock.tools.get(name).filter(|pinned| pinned.source == oci.reference).cloned();
            }
        }
        self.lock = lock.into();
    }

    /// The sections that come from a registry.
    pub fn artifacts(&self) -> impl Iterator<Item = (&str, &Oci)> {
        self.sections().filter_map(|(name, section)| match &section.source {
            Source::Oci(oci) => Some((name, &**oci)),
            _ => None,
        })
    }

    /// Reads the keys of publishers and marketplaces.
    pub fn read_keys(&mut self, read: impl Fn(&Path) -> io::Result<String>) -> Result<()> {
        let publishers = self.publishers.iter_mut().map(|(name, it)| ("publishers", name, &mut it.signer));
        let markets = self.marketplaces.iter_mut().map(|(name, it)| ("marketplaces", name, &mut it.signer));
        let failed = publishers.chain(markets).find_map(|(table, name, signer)| {
            let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
            let error = match (1..=64).contains(&name.len()) && name.chars().all(is_legal) {
                true => signer.read_files(&read).err()?,
                false => Error::config("a name is 1 to 64 letters, digits, `_` and `-`").hint("rename it"),
            };
            Some((table, name.clone(), error))
        });
        failed.map_or(Ok(()), |(table, name, error)| {
            Err(error.at(format_args!("{}: [{table}.{}]", self.place_of(&[table, &name]), clip(&name, 100))))
        })
    }

    /// The files that hold those keys, as written.
    pub fn key_files(&self) -> impl Iterator<Item = &Path> {
        let publishers = self.publishers.values().map(|publisher| &publisher.signer);
        publishers.chain(self.marketplaces.values().map(|market| &market.signer)).filter_map(Signer::file)
    }

    /// What the publishers and marketplaces stand for, in plain words. Gaining or losing any needs trust.
    pub(crate) fn signing_rules(&self) -> impl Iterator<Item = String> {
        let publishers = self.publishers.iter().flat_map(|(name, Publisher { scope, signer })| {
            scope.iter().map(move |scope| format!("tools from {scope} are signed by `{name}`, which is {signer}"))
        });
        let markets = self.marketplaces.iter().map(|(name, Marketplace { location, signer })| {
            format!("the marketplace `{name}` at {location} lists and revokes tools, signed by {signer}")
        });
        publishers.chain(markets)
    }
}
