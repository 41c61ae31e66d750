//! Names on OCI registries. They are normalised as they are read, so no spelling steps out of a scope.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::Digest;
use crate::text::clip;

/// The distribution specification's limits on a repository's name and on a tag.
const MAX_REPOSITORY: usize = 255;
const MAX_TAG: usize = 128;

/// `registry/repository[:tag][@sha256:…]`, with or without `oci://`. There is no default registry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Reference {
    /// The host, and the port unless that is 443.
    pub registry: String,
    /// Its path in the registry.
    pub repository: String,
    /// `latest` when neither a tag nor a digest was written.
    pub tag: Option<String>,
    /// Set if it names exact contents.
    pub digest: Option<Digest>,
}

impl Reference {
    /// Whether `text` is meant as a reference rather than a name: it starts with a scheme or a host.
    pub fn is_meant(text: &str) -> bool {
        let first = text.trim().split_once('/').map(|(first, _)| first);
        first.is_some_and(|first| first.contains(['.', ':']) || first.eq_ignore_ascii_case("localhost"))
    }

    /// The same repository, at `digest`.
    #[must_use]
    pub fn at(&self, digest: Digest) -> Self {
        Self { digest: Some(digest), ..self.clone() }
    }

    /// Whether the two differ at most in tag and digest.
    pub fn shares_repository(&self, other: &Self) -> bool {
        self.registry == other.registry && self.repository == other.repository
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (name, digest) = text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        let (registry, path) = split(name)?;
        let (repository, tag) = path.split_once(':').map_or((path, None), |(path, tag)| (path, Some(tag)));
        check_repository(repository)?;
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        let is_tag = |tag: &str| (1..=MAX_TAG).contains(&tag.len()) && tag.chars().all(is_legal);
        if tag.is_some_and(|tag| !is_tag(tag) || tag.starts_with(['.', '-'])) {
            return Err("a tag is 1 to 128 letters, digits, `_`, `.` and `-`".into());
        }
        let official = if registry == "docker.io" && !repository.contains('/') { "library/" } else { "" };
        Ok(Self {
            registry,
            repository: format!("{official}{repository}"),
            tag: tag.or(digest.is_none().then_some("latest")).map(Into::into),
            digest: digest.map(parse_digest).transpose()?,
        })
    }
}

/// The normalised registry, and what follows it.
fn split(text: &str) -> Result<(String, &str), String> {
    let (has_scheme, text) = match text.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("oci") => (true, rest),
        Some(_) => return Err("write it with `oci://`, or with no scheme".into()),
        None => (false, text),
    };
    let (authority, path) = text.split_once('/').unwrap_or((text, ""));
    let is_plain = authority.chars().all(|c| c.is_ascii_alphanumeric() || "._-:[]".contains(c));
    let is_host = is_plain && (has_scheme || Reference::is_meant(&format!("{authority}/")));
    let url = Url::parse(&format!("https://{authority}/")).ok().filter(|_| is_host);
    let host = match url.as_ref().and_then(Url::host) {
        Some(Host::Domain(name)) => match name.trim_end_matches('.') {
            "" => None,
            "index.docker.io" | "registry-1.docker.io" | "registry.hub.docker.com" => Some("docker.io".into()),
            name => Some(name.to_owned()),
        },
        address => address.map(|address| address.to_string()),
    };
    let host = host.ok_or("start with the registry's host, as in `ghcr.io/acme/tool:1.0`")?;
    Ok((url.and_then(|url| url.port()).map_or(host.clone(), |port| format!("{host}:{port}")), path))
}

fn check_repository(name: &str) -> Result<(), String> {
    let is_letter = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_part = |part: &str| {
        part.starts_with(is_letter)
            && part.ends_with(is_letter)
            && part.chars().all(|c| is_letter(c) || "._-".contains(c))
    };
    if name.len() > MAX_REPOSITORY || !name.split('/').all(is_part) {
        return Err("a repository follows the host, in lowercase letters, digits, `.`, `_`, `-` and `/`".into());
    }
    Ok(())
}

/// Reads `sha256:…`.
pub fn parse_digest(text: &str) -> Result<Digest, String> {
    let digest = text.strip_prefix("sha256:").and_then(|hex| hex.parse().ok());
    digest.ok_or_else(|| "a digest is `sha256:` and 64 hexadecimal digits".into())
}

/// For `#[serde(with)]`: a digest as registries write it.
pub mod prefixed {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::Digest;

    /// Writes a digest with `sha256:` in front.
    pub fn serialize<S: Serializer>(digest: &Digest, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("sha256:{digest}"))
    }

    /// Reads a digest that has `sha256:` in front.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Digest, D::Error> {
        super::parse_digest(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text.trim()).map_err(|cause| format!("`{}` is not a reference: {cause}", clip(text, 300)))
    }
}

impl TryFrom<String> for Reference {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Reference> for String {
    fn from(reference: Reference) -> Self {
        // Without the scheme, a host such as `registry` would not be read back as one.
        format!("oci://{reference}")
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@sha256:{digest}"))
    }
}

/// A registry, or a repository on it with all those below. `ghcr.io/acme` does not hold `ghcr.io/acme-x/tool`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Scope {
    registry: String,
    path: Vec<String>,
}

impl Scope {
    /// Whether `reference` lies under it.
    pub fn contains(&self, reference: &Reference) -> bool {
        let below = |repository: &str| {
            let mut parts = repository.split('/');
            self.path.iter().all(|part| parts.next() == Some(part))
        };
        // Docker Hub's `tool` is `library/tool`, in a scope too.
        let official = reference.repository.strip_prefix("library/").filter(|_| self.registry == "docker.io");
        self.registry == reference.registry
            && (below(&reference.repository) || official.is_some_and(|name| !name.contains('/') && below(name)))
    }

    /// How narrow it is.
    pub fn depth(&self) -> usize {
        self.path.len()
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (registry, path) = split(text)?;
        let mut path: Vec<_> = path.split('/').collect();
        path.pop_if(|last| ["", "*", "**"].contains(last));
        if path.iter().any(|part| part.contains([':', '@', '*'])) {
            return Err("it holds whole repositories, so leave out the tag, digest or `*`".into());
        }
        path.iter().try_for_each(|part| check_repository(part))?;
        Ok(Self { registry, path: path.into_iter().map(Into::into).collect() })
    }
}

impl FromStr for Scope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text.trim()).map_err(|cause| format!("`{}` is not a scope: {cause}", clip(text, 300)))
    }
}

impl TryFrom<String> for Scope {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.registry)?;
        self.path.iter().try_for_each(|part| write!(f, "/{part}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_place_are_one_reference() {
        for (written, normal) in [
            ("OCI://GHCR.io.:443/acme/x:V1", "ghcr.io/acme/x:V1"),
            (" localhost:05000/x ", "localhost:5000/x:latest"),
            ("index.docker.io/x", "docker.io/library/x:latest"),
            ("0x7f.1:5000/x:1", "127.0.0.1:5000/x:1"),
            ("[0:0::1]:5000/x:1", "[::1]:5000/x:1"),
            ("oci://registry/x:1", "registry/x:1"),
        ] {
            assert_eq!(written.parse::<Reference>().unwrap().to_string(), normal);
        }
        for odd in
            ["acme/x", "a.io", "a.io/X", "a.io/a/../b", "a.io//x", "a.io/x:", "a.io/x@md5:1", "u@a.io/x", "a.io/%61"]
        {
            assert!(odd.parse::<Reference>().is_err(), "{odd}");
        }
    }

    #[test]
    fn a_scope_ends_at_a_boundary() {
        for (scope, reference, inside) in [
            ("a.io/acme", "A.io:443/acme/x/y:1", true),
            ("oci://a.io/acme/**", "a.io/acme:1", true),
            ("a.io/", "a.io/x", true),
            ("docker.io/x", "docker.io/x", true),
            ("a.io/acme", "a.io/acme-x/y", false),
            ("a.io", "a.io.example/x", false),
            ("a.io:500", "a.io:5000/x", false),
        ] {
            assert_eq!(scope.parse::<Scope>().unwrap().contains(&reference.parse().unwrap()), inside, "{reference}");
        }
        assert!(["a.io/x:1", "a.io/x*", "*", ""].iter().all(|odd| odd.parse::<Scope>().is_err()));
    }

    #[test]
    fn whatever_parses_survives_being_written() {
        let pieces = ["oci://", "a.io", "b", "/", "/", ":", "1", ".", "@", "[", "é", "-"];
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let Ok(reference) = text.parse::<Reference>() else { continue };
            assert_eq!(String::from(reference.clone()).parse(), Ok(reference), "{text}");
        }
    }
}
