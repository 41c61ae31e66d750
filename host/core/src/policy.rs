//! `[policy]`: which tools may be called, and which need or skip a question.

use std::collections::BTreeMap;

use globset::{Glob, GlobSet};
use serde::Deserialize;

use crate::Identity;
use crate::config::MAX_GLOB;

/// A glob over tool names. Letter case is ignored, so a slip in it cannot void a `deny`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct NameGlob {
    text: String,
    /// Left out where the only wildcard is `*`, so that the usual rules build no regular expression.
    matcher: Option<GlobSet>,
}

impl TryFrom<String> for NameGlob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() > MAX_GLOB {
            return Err(format!("a glob is longer than {MAX_GLOB} bytes"));
        }
        let plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '*';
        let never = text.chars().any(|c| !plain(c) && !"?[]{},!-".contains(c));
        if text.is_empty() || never || (text.contains('-') && !text.contains('[')) {
            return Err(format!(
                "`{text}` can match no tool; tools are named like `section_function`, with `-` as `_`"
            ));
        }
        if !text.contains(['_', '*', '?', '[']) {
            return Err(format!("`{text}` can match no tool; write `{text}_*` for all the tools of a section"));
        }
        if text.chars().all(plain) {
            return Ok(Self { text, matcher: None });
        }
        // A set reports what a single matcher would panic at.
        let matcher = Glob::new(&text.to_ascii_lowercase()).and_then(|glob| GlobSet::new([glob]));
        Ok(Self { matcher: Some(matcher.map_err(|error| format!("`{text}` is not a glob: {}", error.kind()))?), text })
    }
}

impl NameGlob {
    /// As it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether this plainly matches every name that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let is_name = other.text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        self.text == "*" || self.text == other.text || (is_name && self.matches(&other.text))
    }

    /// The one section whose tools it can match, if it spells that out.
    pub fn section(&self) -> Option<String> {
        let (section, _) = self.text.split_once('_')?;
        section.chars().all(|c| c.is_ascii_alphanumeric()).then(|| section.to_lowercase())
    }

    /// Whether it matches the whole of `name`.
    pub fn matches(&self, name: &str) -> bool {
        match &self.matcher {
            Some(matcher) => matcher.is_match(name.to_ascii_lowercase()),
            None => fits_stars(self.text.as_bytes(), name.as_bytes()),
        }
    }
}

/// Whether `name` has the pieces between the stars of `glob` in order, from its start to its end, in any letter case.
fn fits_stars(glob: &[u8], name: &[u8]) -> bool {
    let mut pieces = glob.split(|byte| *byte == b'*');
    let (first, Some(last)) = (pieces.next().unwrap_or_default(), pieces.next_back()) else {
        return name.eq_ignore_ascii_case(glob);
    };
    let Some((start, rest)) = name.split_at_checked(first.len()) else { return false };
    let Some((mut middle, end)) = rest.len().checked_sub(last.len()).map(|at| rest.split_at(at)) else { return false };
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        let Some(at) = middle.windows(piece.len()).position(|it| it.eq_ignore_ascii_case(piece)) else { return false };
        middle = &middle[at + piece.len()..];
    }
    start.eq_ignore_ascii_case(first) && end.eq_ignore_ascii_case(last)
}

/// `[policy]`: rules over tool names.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Policy {
    /// The tools that may be called.
    pub allow: Vec<NameGlob>,
    /// Those that may not, whatever else matches.
    pub deny: Vec<NameGlob>,
    /// Those for which a person is asked before they start.
    pub confirm: Vec<NameGlob>,
    /// Those whose questions are answered in advance.
    pub approve: Vec<NameGlob>,
    /// Like `confirm`, and only somebody other than the caller can say yes.
    pub second_person: Vec<NameGlob>,
    /// Further rules for a caller whom a server has verified.
    pub users: BTreeMap<String, Rules>,
    /// More rules for the members of a group, by its name.
    pub groups: BTreeMap<String, Rules>,
    /// In a ceiling, an empty `approve` is not the same as none.
    pub(crate) has_approve: bool,
}

/// `[policy.users.NAME]` or `[policy.groups.NAME]`. Each list adds to that of `[policy]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Rules {
    /// More tools that may be called.
    pub allow: Vec<NameGlob>,
    /// More that may not.
    pub deny: Vec<NameGlob>,
    /// More for which a person is asked first.
    pub confirm: Vec<NameGlob>,
    /// More whose questions are answered in advance.
    pub approve: Vec<NameGlob>,
    /// More whose questions somebody other than the caller must answer.
    pub second_person: Vec<NameGlob>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct Written {
    allow: Option<Vec<NameGlob>>,
    deny: Vec<NameGlob>,
    confirm: Vec<NameGlob>,
    approve: Option<Vec<NameGlob>>,
    second_person: Vec<NameGlob>,
    users: BTreeMap<String, Rules>,
    groups: BTreeMap<String, Rules>,
}

impl Written {
    fn with_defaults(self) -> Policy {
        let Self { allow, deny, confirm, approve, second_person, users, groups } = self;
        let allow = allow.unwrap_or_else(|| vec![NameGlob { text: "*".into(), matcher: None }]);
        let (has_approve, approve) = (approve.is_some(), approve.unwrap_or_default());
        Policy { allow, deny, confirm, approve, second_person, users, groups, has_approve }
    }
}

impl TryFrom<Written> for Policy {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let policy = written.with_defaults();
        let allows_all = policy.allow.iter().any(|glob| glob.text == "*");
        if let Some((kind, name, _)) = policy.tables().find(|(_, _, rules)| allows_all && !rules.allow.is_empty()) {
            return Err(format!(
                "`allow` under `[policy.{kind}.{name}]` adds nothing, since everyone may call every tool; \
                 list what everyone may call in `allow` under `[policy]`"
            ));
        }
        Ok(policy)
    }
}

impl Default for Policy {
    fn default() -> Self {
        Written::default().with_defaults()
    }
}

/// The strictest rule that matches a tool.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// A `deny` glob matches.
    Denied(Rule),
    /// No `allow` glob matches.
    NotAllowed(Rule),
    /// Somebody other than the caller must say yes.
    SecondPerson(Rule),
    /// A person is asked before it starts.
    Confirm(Rule),
    /// Its questions are answered in advance.
    Approved(Rule),
    /// It may be called, and its effects bring their own questions.
    Allowed(Rule),
}

/// A glob, and where it stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    /// `users` or `groups` and a name, unless it stands in `[policy]` itself.
    pub table: Option<(&'static str, String)>,
    /// The list that it stands in, such as `deny`.
    pub key: &'static str,
    /// The glob that matched.
    pub glob: String,
    /// `file:line`, if it is a ceiling's.
    pub ceiling: Option<String>,
}

impl Rule {
    /// In place of `users` or `groups`, for a rule in an agent's own policy.
    pub const OF_AGENT: &str = "agents";

    /// The way to its key from the top of the file.
    pub fn keys(&self) -> Vec<&str> {
        if let Some((Self::OF_AGENT, name)) = &self.table {
            return vec![name, "policy", self.key];
        }
        let table = self.table.iter().flat_map(|(kind, name)| [kind, name.as_str()]);
        ["policy"].into_iter().chain(table).chain([self.key]).collect()
    }
}

impl Policy {
    /// Decides for a tool that goes by any of `names`, and a caller with no identity.
    pub fn decide(&self, names: &[&str]) -> Verdict {
        self.decide_for(names, None)
    }

    /// Decides by `[policy]`, together with the tables of the caller and of their groups.
    pub fn decide_for(&self, names: &[&str], caller: Option<&Identity>) -> Verdict {
        let find = |key: &'static str, common: &[NameGlob], of: fn(&Rules) -> &[NameGlob]| {
            // A slip in a name's letter case must neither void a restriction nor hand on somebody else's access.
            let is_exact = matches!(key, "allow" | "approve");
            let is = |name: &str, own: &String| name == own || (!is_exact && name.eq_ignore_ascii_case(own));
            let tables = self.tables().filter(|(kind, name, _)| {
                caller.is_some_and(|it| {
                    if *kind == "users" { is(name, &it.user) } else { it.groups.iter().any(|own| is(name, own)) }
                })
            });
            let mut lists =
                [(None, common)].into_iter().chain(tables.map(|(kind, name, rules)| (Some((kind, name)), of(rules))));
            lists.find_map(|(table, globs)| {
                let glob = globs.iter().find(|glob| names.iter().any(|name| glob.matches(name)))?.text.clone();
                Some(Rule { table: table.map(|(kind, name)| (kind, name.into())), key, glob, ceiling: None })
            })
        };
        if let Some(rule) = find("deny", &self.deny, |rules| &rules.deny) {
            return Verdict::Denied(rule);
        }
        let Some(allowed) = find("allow", &self.allow, |rules| &rules.allow) else {
            return Verdict::NotAllowed(Rule { key: "allow", ..Rule::default() });
        };
        (find("second_person", &self.second_person, |rules| &rules.second_person).map(Verdict::SecondPerson))
            .or_else(|| find("confirm", &self.confirm, |rules| &rules.confirm).map(Verdict::Confirm))
            .or_else(|| find("approve", &self.approve, |rules| &rules.approve).map(Verdict::Approved))
            .unwrap_or(Verdict::Allowed(allowed))
    }

    /// The rules of each user and each group, after `users` or `groups` and the name.
    pub fn tables(&self) -> impl Iterator<Item = (&'static str, &str, &Rules)> {
        let kinds = [("users", &self.users), ("groups", &self.groups)].into_iter();
        kinds.flat_map(|(kind, tables)| tables.iter().map(move |(name, rules)| (kind, name.as_str(), rules)))
    }

    /// Whether it matters who calls.
    pub fn is_personal(&self) -> bool {
        !self.users.is_empty() || !self.groups.is_empty()
    }
}

impl Verdict {
    /// Whether the tool may not be called.
    pub fn is_denied(&self) -> bool {
        matches!(self, Self::Denied(_) | Self::NotAllowed(_))
    }

    /// Whether a person is asked before the call starts, and no `approve` answers for it.
    pub fn is_confirmed(&self) -> bool {
        matches!(self, Self::Confirm(_) | Self::SecondPerson(_))
    }

    /// From 0, for a verdict that holds nothing back.
    pub fn strictness(&self) -> u8 {
        match self {
            Self::Approved(_) | Self::Allowed(_) => 0,
            Self::Confirm(_) => 1,
            Self::SecondPerson(_) => 2,
            Self::NotAllowed(_) | Self::Denied(_) => 3,
        }
    }

    /// The rule that decided.
    pub fn source(&self) -> &Rule {
        let (Self::Denied(rule)
        | Self::NotAllowed(rule)
        | Self::SecondPerson(rule)
        | Self::Confirm(rule)
        | Self::Approved(rule)
        | Self::Allowed(rule)) = self;
        rule
    }

    pub(crate) fn source_mut(&mut self) -> &mut Rule {
        let (Self::Denied(rule)
        | Self::NotAllowed(rule)
        | Self::SecondPerson(rule)
        | Self::Confirm(rule)
        | Self::Approved(rule)
        | Self::Allowed(rule)) = self;
        rule
    }

    /// The rule, in the config's words.
    pub fn rule(&self) -> String {
        let rule = self.source();
        let ceiling = rule.ceiling.as_ref().map_or_else(String::new, |place| format!(" of the ceiling {place}"));
        let key = format!("`{}`{ceiling}", rule.keys().join("."));
        match self {
            Self::NotAllowed(_) => format!("nothing in {key} matches"),
            _ => format!("{key} has `{}`", rule.glob),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stars_match_as_in_any_other_glob() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut draw = |letters: &str| -> String {
            (0..random.usize(1..7)).filter_map(|_| random.choice(letters.chars().collect::<Vec<_>>())).collect()
        };
        for _ in 0..200 {
            let text = draw("aAb_**");
            let theirs = Glob::new(&text.to_ascii_lowercase()).unwrap().compile_matcher();
            for name in std::iter::repeat_with(|| draw("aaBb_é")).take(100) {
                let expected = theirs.is_match(name.to_ascii_lowercase());
                assert_eq!(fits_stars(text.as_bytes(), name.as_bytes()), expected, "`{text}` and `{name}`");
            }
        }
    }

    #[test]
    fn the_strictest_rule_wins() {
        let text = "allow = ['a_*']\ndeny = ['*_RM']\nconfirm = ['a_{send,rm}']\napprove = ['*_s*', 'b_*']";
        let policy: Policy = toml::from_str(text).unwrap();
        for (tool, rule) in [
            ("a_rm", "`policy.deny` has `*_RM`"),
            ("a_Rm", "`policy.deny` has `*_RM`"),
            ("b_save", "nothing in `policy.allow` matches"),
            ("a_send", "`policy.confirm` has `a_{send,rm}`"),
            ("a_save", "`policy.approve` has `*_s*`"),
            ("a_list", "`policy.allow` has `a_*`"),
        ] {
            assert_eq!(policy.decide(&[tool]).rule(), rule);
        }
    }

    #[test]
    fn the_rules_of_a_user_and_their_groups_add_to_everyones() {
        let text = "allow = ['a_*']\ndeny = ['b_rm']\n[groups.ops]\nallow = ['b_*']\nsecond_person = ['b_pay']\n\
            [users.ann]\ndeny = ['a_x']\napprove = ['*']";
        let policy: Policy = toml::from_str(text).unwrap();
        for (user, group, tool, rule) in [
            ("bob", "ops", "a_x", "`policy.allow` has `a_*`"),
            ("bob", "ops", "b_x", "`policy.groups.ops.allow` has `b_*`"),
            ("bob", "ops", "b_rm", "`policy.deny` has `b_rm`"),
            ("ops", "ann", "b_x", "nothing in `policy.allow` matches"),
            ("bob", "OPS", "b_x", "nothing in `policy.allow` matches"),
            ("Ann", "", "a_x", "`policy.users.ann.deny` has `a_x`"),
            ("ann", "ops", "b_pay", "`policy.groups.ops.second_person` has `b_pay`"),
        ] {
            let caller = Identity { user: user.into(), groups: vec![group.into()], token: None };
            assert_eq!(policy.decide_for(&[tool], Some(&caller)).rule(), rule);
        }
        assert!(policy.decide(&["b_x"]).is_denied());
    }

    #[test]
    fn a_groups_allow_that_would_hold_nobody_back_fails_the_load() {
        let error = toml::from_str::<Policy>("[groups.ops]\nallow = ['a_*']").unwrap_err();
        assert!(error.message().contains("adds nothing"), "{error}");
    }

    #[test]
    fn an_empty_allow_list_allows_nothing() {
        assert!(toml::from_str::<Policy>("allow = []").unwrap().decide(&["a_b"]).is_denied());
    }

    #[test]
    fn a_glob_that_can_never_match_fails_the_load() {
        for glob in ["", "fs", "fs-delete", "fs.delete", "fs_delete ", "fs_[a", &"?".repeat(500_000)] {
            assert!(NameGlob::try_from(glob.to_owned()).is_err(), "{glob}");
        }
    }
}
