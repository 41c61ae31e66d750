//! `[policy]`: which tools may be called, and which need or skip a question.

use globset::{Glob, GlobSet};
use serde::Deserialize;

use crate::config::MAX_GLOB;

/// A glob over tool names. Letter case is ignored, so a slip in it cannot void a `deny`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct NameGlob {
    text: String,
    /// Left out for `*`, so that the default policy builds no regular expression.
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
        if text == "*" {
            return Ok(Self { text, matcher: None });
        }
        // A set reports what a single matcher would panic at, and needs no regular expression for a plain name.
        let matcher = Glob::new(&text.to_ascii_lowercase()).and_then(|glob| GlobSet::new([glob]));
        Ok(Self { matcher: Some(matcher.map_err(|error| format!("`{text}` is not a glob: {}", error.kind()))?), text })
    }
}

impl NameGlob {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether this plainly matches every name that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let is_name = other.text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        self.matcher.is_none() || self.text == other.text || (is_name && self.matches(&other.text))
    }

    /// The one section whose tools it can match, if it spells that out.
    pub fn section(&self) -> Option<String> {
        let (section, _) = self.text.split_once('_')?;
        section.chars().all(|c| c.is_ascii_alphanumeric()).then(|| section.to_lowercase())
    }

    pub fn matches(&self, name: &str) -> bool {
        self.matcher.as_ref().is_none_or(|matcher| matcher.is_match(name.to_ascii_lowercase()))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Policy {
    pub allow: Vec<NameGlob>,
    pub deny: Vec<NameGlob>,
    pub confirm: Vec<NameGlob>,
    pub approve: Vec<NameGlob>,
}

impl Default for Policy {
    fn default() -> Self {
        let all = NameGlob { text: "*".into(), matcher: None };
        Self { allow: vec![all], deny: vec![], confirm: vec![], approve: vec![] }
    }
}

/// The strictest rule that matches a tool, with the glob that matched.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Denied(String),
    /// No `allow` glob matches.
    NotAllowed,
    Confirm(String),
    Approved(String),
    Allowed(String),
}

impl Policy {
    /// Decides for a tool that goes by any of `names`.
    pub fn decide(&self, names: &[&str]) -> Verdict {
        let find = |globs: &[NameGlob]| {
            globs.iter().find(|glob| names.iter().any(|name| glob.matches(name))).map(|glob| glob.text.clone())
        };
        if let Some(glob) = find(&self.deny) {
            return Verdict::Denied(glob);
        }
        let Some(allowed) = find(&self.allow) else { return Verdict::NotAllowed };
        let stated = find(&self.confirm).map(Verdict::Confirm).or_else(|| find(&self.approve).map(Verdict::Approved));
        stated.unwrap_or(Verdict::Allowed(allowed))
    }
}

impl Verdict {
    pub fn is_denied(&self) -> bool {
        matches!(self, Self::Denied(_) | Self::NotAllowed)
    }

    /// The rule, in the config's words.
    pub fn rule(&self) -> String {
        match self {
            Self::Denied(glob) => format!("`policy.deny` has `{glob}`"),
            Self::NotAllowed => "nothing in `policy.allow` matches".into(),
            Self::Confirm(glob) => format!("`policy.confirm` has `{glob}`"),
            Self::Approved(glob) => format!("`policy.approve` has `{glob}`"),
            Self::Allowed(glob) => format!("`policy.allow` has `{glob}`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_strictest_rule_wins() {
        let text = "allow = ['a_*']\ndeny = ['*_RM']\nconfirm = ['a_{send,rm}']\napprove = ['*_s*', 'b_*']";
        let policy: Policy = toml::from_str(text).unwrap();
        assert_eq!(policy.decide(&["a_rm"]), Verdict::Denied("*_RM".into()));
        assert_eq!(policy.decide(&["a_Rm"]), Verdict::Denied("*_RM".into()));
        assert_eq!(policy.decide(&["b_save"]), Verdict::NotAllowed);
        assert_eq!(policy.decide(&["a_send"]), Verdict::Confirm("a_{send,rm}".into()));
        assert_eq!(policy.decide(&["a_save"]), Verdict::Approved("*_s*".into()));
        assert_eq!(policy.decide(&["a_list"]), Verdict::Allowed("a_*".into()));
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
