//! What of an edited config can be in force while the rest waits to be trusted.

use std::collections::BTreeMap;

use super::{Config, Section};
use crate::access::{Access, Paths};
use crate::policy::{NameGlob, Policy, Rules};

impl Config {
    /// All that this config takes away from `old`, and nothing that goes beyond `trusted`.
    ///
    /// A section that only asks for more keeps its old grants. One that also gives something up is left out,
    /// since neither version of it is right.
    #[must_use]
    pub fn held_back(&self, old: &Self, trusted: &Access, paths: &impl Paths) -> Self {
        let wanted = Access::of(self, &[], paths);
        let tools = self.tools.iter().filter_map(|(name, new)| {
            if trusted.covers_section(name, new, paths) {
                return Some((name.clone(), new.clone()));
            }
            let is_covered = |old: &&Section| [trusted, &wanted].iter().all(|it| it.covers_section(name, old, paths));
            let old = old.tools.get(name).filter(is_covered)?.clone();
            // These need no trust, so they count at once.
            let Section { timeout, memory, disk, output, requests, rate_limit, env, .. } = new.clone();
            Some((name.clone(), Section { timeout, memory, disk, output, requests, rate_limit, env, ..old }))
        });
        let server = self.server.held_back(&old.server);
        // A connection that has changed may have been narrowed, so neither version of it is in force.
        let mut connections = old.connections.clone();
        connections.retain(|name, own| self.connections.get(name) == Some(own));
        Self { tools: tools.collect(), server, connections, policy: stricter(&old.policy, &self.policy), ..old.clone() }
    }
}

/// Allows and approves only what both do, and denies and confirms what either does.
fn stricter(a: &Policy, b: &Policy) -> Policy {
    let common = |a: &[NameGlob], b: &[NameGlob]| {
        let covered = |own: &[NameGlob], by: &[NameGlob]| -> Vec<NameGlob> {
            own.iter().filter(|glob| by.iter().any(|other| other.covers(glob))).cloned().collect()
        };
        [covered(a, b), covered(b, a)].concat()
    };
    let tables = |a: &BTreeMap<String, Rules>, b: &BTreeMap<String, Rules>| {
        let both = |name: &String| {
            let [a, b] = [a, b].map(|tables| tables.get(name).cloned().unwrap_or_default());
            let rules = Rules {
                allow: common(&a.allow, &b.allow),
                approve: common(&a.approve, &b.approve),
                deny: [a.deny, b.deny].concat(),
                confirm: [a.confirm, b.confirm].concat(),
                second_person: [a.second_person, b.second_person].concat(),
            };
            (name.clone(), rules)
        };
        a.keys().chain(b.keys()).map(both).collect()
    };
    Policy {
        allow: common(&a.allow, &b.allow),
        approve: common(&a.approve, &b.approve),
        deny: [&a.deny[..], &b.deny].concat(),
        confirm: [&a.confirm[..], &b.confirm].concat(),
        second_person: [&a.second_person[..], &b.second_person].concat(),
        users: tables(&a.users, &b.users),
        groups: tables(&a.groups, &b.groups),
        has_approve: a.has_approve || b.has_approve,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_reaches_no_further_than_either_version() {
        const GRANTS: &[&str] = &["read = ['a']", "write = ['a/b']", "hide = ['x']", "approve = ['write a/**']"];
        const RULES: &[&str] = &["allow = ['a_*', 'b_x']", "deny = ['a_x']", "confirm = ['b_*']", "approve = ['*']"];
        let mut random = fastrand::Rng::with_seed(5);
        let mut some = |lines: &[&str]| lines.iter().filter(|_| random.bool()).map(|it| format!("{it}\n")).collect();
        let mut config = || {
            let [a, b, rules]: [String; 3] = [some(GRANTS), some(GRANTS), some(RULES)];
            let text = format!("[tools.a]\nsource = 'a'\n{a}[tools.b]\nsource = 'b'\n{b}[policy]\n{rules}");
            Config::parse(&text, "t").unwrap()
        };
        let paths = &crate::access::tests::NoLinks;
        for _ in 0..200 {
            let (old, new) = (config(), config());
            let held = new.held_back(&old, &Access::of(&old, &[], paths), paths);
            for version in [&old, &new] {
                let access = Access::of(version, &[], paths);
                assert!(held.sections().all(|(name, section)| access.covers_section(name, section, paths)));
                for tool in ["a_x", "a_y", "b_x", "b_y"] {
                    assert!(held.policy.decide(&[tool]).is_denied() >= version.policy.decide(&[tool]).is_denied());
                }
            }
        }
    }
}
