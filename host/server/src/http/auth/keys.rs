//! The token of the machine's own user, and the named keys.

use subtle::ConstantTimeEq;
use toolcell_core::config::SecretSource;
use toolcell_core::config::server::{KeyValue, TOKEN_VARIABLE};
use toolcell_core::{Call, Digest, Error, Identity};
use toolcell_gate::Gate;

use crate::http::Caller;
use crate::http::caller::Source;

/// A token or a key that nobody can guess. Its prefix lets scanners know it for what it is.
pub fn new_token() -> String {
    format!("tc_{}", Digest(toolcell_store::random()))
}

/// Each caller with the hash of their key.
pub struct Keys(Vec<(Digest, Caller)>);

impl Keys {
    pub fn read(gate: &Gate, made: Option<&str>) -> (Self, Vec<Error>) {
        let (config, secrets) = (&gate.project().config, gate.secrets());
        let hash_of = |source: &SecretSource| secrets.read(source).map(Digest::of);
        let caller = |user: &str, groups: &[String], source, approves_own| {
            let identity = Identity { user: user.into(), groups: groups.into(), token: None };
            Caller::new(identity, source, approves_own, &config.server.roles)
        };
        let own = match gate.project().env().get(TOKEN_VARIABLE) {
            Some(_) => Some(hash_of(&SecretSource::Env(TOKEN_VARIABLE.into()))),
            None => made.map(|token| Ok(Digest::of(token))),
        };
        let own = own.map(|hash| hash.map(|hash| (hash, caller(Call::LOCAL, &[], Source::Token, true))));
        let named = config.server.keys.iter().map(|(name, key)| {
            let hash = match &key.value {
                KeyValue::Hash(hash) => *hash,
                KeyValue::From(source) => {
                    hash_of(source).map_err(|error| error.at(config.place_of(&["server", "keys", &name.0])))?
                }
            };
            let user = key.user.as_ref().unwrap_or(&name.0);
            Ok((hash, caller(user, &key.groups, Source::Key(name.0.as_str().into()), key.approve_own)))
        });

        let (mut read, mut problems) = (vec![], vec![]);
        for key in own.into_iter().chain(named) {
            key.map_or_else(|error| problems.push(error), |key| read.push(key));
        }
        read.sort_by_key(|(hash, _)| *hash);
        let mut keys = vec![];
        for same in read.chunk_by(|a, b| a.0 == b.0) {
            match same {
                [(_, first), (_, second), ..] => problems.push(
                    Error::config(format!("`{}` and `{}` have the same key", first.id(), second.id()))
                        .hint("give each their own; `toolcell key new NAME` makes one"),
                ),
                only => keys.extend_from_slice(only),
            }
        }
        (Self(keys), problems)
    }

    /// Compares with every key, each in constant time.
    pub fn holder(&self, token: &str) -> Option<&Caller> {
        let given = Digest::of(token);
        self.0
            .iter()
            .fold(None, |found, (hash, caller)| if hash.0.ct_eq(&given.0).into() { Some(caller) } else { found })
    }

    pub fn holders(&self) -> impl Iterator<Item = &Caller> {
        self.0.iter().map(|(_, caller)| caller)
    }
}
