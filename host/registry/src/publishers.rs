//! Who must have signed an artifact.

use std::collections::BTreeMap;

use toolcell_core::ceiling::{ASK_THE_ADMINISTRATOR, Ceilings};
use toolcell_core::config::{Config, Publisher, RequiredPublishers};
use toolcell_core::lock::Signed;
use toolcell_core::oci::Reference;
use toolcell_core::text::clip;
use toolcell_core::{Code, Digest, Error, Result};

use crate::signature::{Signature, Verifier};

/// The signatures that one reference needs: one for the project, and one for each ceiling, where they have a scope.
pub struct Rules(Vec<Demand>);

struct Demand {
    /// `None` for the project's own.
    ceiling: Option<String>,
    /// Any of these will do, which is how a key is rotated.
    any_of: Vec<(String, Verifier)>,
}

impl Rules {
    pub fn of(config: &Config, reference: &Reference) -> Result<Self> {
        Self::new(&config.publishers, &Ceilings::current()?.required_publishers(), reference)
    }

    fn new(own: &BTreeMap<String, Publisher>, required: &[RequiredPublishers], reference: &Reference) -> Result<Self> {
        let mut demands = vec![Demand { ceiling: None, any_of: narrowest(own, reference)? }];
        for RequiredPublishers { origin, publishers, everywhere } in required {
            let any_of = narrowest(publishers, reference).map_err(|error| error.at(origin))?;
            if any_of.is_empty() && *everywhere {
                let message = format!("the ceiling {origin} requires a publisher, and has none for {reference}");
                return Err(Error::new(Code::Denied, message).hint(ASK_THE_ADMINISTRATOR));
            }
            demands.push(Demand { ceiling: Some(origin.clone()), any_of });
        }
        demands.retain(|demand| !demand.any_of.is_empty());
        Ok(Self(demands))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The publishers that signed `digest`, the project's first, each with its signature.
    pub fn check(&self, digest: Digest, signatures: &[Signature]) -> Result<Vec<(Signed, Signature)>> {
        let mut all = vec![];
        for Demand { ceiling, any_of } in &self.0 {
            let (before, mut faults) = (all.len(), vec![]);
            for (name, verifier) in any_of {
                let counts =
                    |it: &&Signature| verifier.check_artifact(it, digest).map_err(|why| faults.push(why)).is_ok();
                let signed = Signed { name: name.clone(), signer: verifier.id.clone(), by_ceiling: ceiling.is_some() };
                all.extend(signatures.iter().find(counts).map(|signature| (signed, signature.clone())));
            }
            if all.len() == before {
                let names: Vec<_> = any_of.iter().map(|(name, _)| format!("`{name}`")).collect();
                let whose = ceiling.as_ref().map_or(String::new(), |origin| format!(" of the ceiling {origin}"));
                faults.dedup();
                let found = match faults.is_empty() {
                    true => "it is unsigned".into(),
                    false => format!("the signature that it has does not count: {}", clip(&faults.join("; "), 400)),
                };
                let message = format!(
                    "sha256:{digest} must be signed by the publisher {}{whose}, but {found}",
                    names.join(" or ")
                );
                return Err(Error::new(Code::Denied, message)
                    .hint("ask the publisher to sign it, or check that the configured key or identity is theirs"));
            }
        }
        Ok(all)
    }
}

/// The publishers whose scope holds `reference` most narrowly.
fn narrowest(publishers: &BTreeMap<String, Publisher>, reference: &Reference) -> Result<Vec<(String, Verifier)>> {
    let depth =
        |it: &Publisher| it.scope.iter().filter(|scope| scope.contains(reference)).map(|scope| scope.depth()).max();
    let deepest = publishers.values().filter_map(depth).max();
    let chosen = publishers.iter().filter(|(_, publisher)| deepest.is_some() && depth(publisher) == deepest);
    let verifier = |name: &str, publisher: &Publisher| {
        Verifier::new(&publisher.signer).map_err(|error| error.at(format_args!("[publishers.{name}]")))
    };
    chosen.map(|(name, publisher)| Ok((name.clone(), verifier(name, publisher)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SigningKey;

    fn publishers(list: &[(&str, &SigningKey)]) -> BTreeMap<String, Publisher> {
        let table = |(n, (scope, key)): (usize, &(&str, &SigningKey))| {
            format!("[publishers.p{n}]\nscope = '{scope}'\nkey = '''{}'''\n", key.public_pem())
        };
        Config::parse(&list.iter().enumerate().map(table).collect::<String>(), "t").unwrap().publishers
    }

    #[test]
    fn the_narrowest_scope_decides_and_a_project_cannot_stand_in_for_a_ceiling() {
        let [wide, narrow, spare, admin] = [(); 4].map(|()| SigningKey::generate().unwrap());
        let own = publishers(&[("a.io", &wide), ("a.io/team", &narrow), ("a.io/team", &spare)]);
        let ceiling =
            [RequiredPublishers { origin: "c".into(), publishers: publishers(&[("a.io", &admin)]), everywhere: true }];
        let passes = |required: &[RequiredPublishers], reference: &str, keys: &[&SigningKey]| {
            let digest = Digest::of("x");
            let signatures: Vec<_> =
                keys.iter().map(|key| Signature::Bundle(key.sign_artifact(digest).unwrap())).collect();
            Rules::new(&own, required, &reference.parse().unwrap()).and_then(|it| it.check(digest, &signatures)).is_ok()
        };
        assert!(passes(&[], "a.io/x", &[&wide]) && !passes(&[], "a.io/x", &[&narrow]) && passes(&[], "b.io/x", &[]));
        assert!(passes(&[], "a.io/team/x", &[&spare]) && !passes(&[], "a.io/team/x", &[&wide]));
        assert!(!passes(&ceiling, "a.io/team/x", &[&narrow]) && !passes(&ceiling, "a.io/team/x", &[&admin]));
        assert!(passes(&ceiling, "a.io/team/x", &[&admin, &narrow]) && !passes(&ceiling, "b.io/x", &[&admin]));
    }
}
