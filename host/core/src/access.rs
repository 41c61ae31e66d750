//! What a config can reach, in a form that tells whether a later version reaches further.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::config::{Config, Placement, SecretSource, Section, Source};
use crate::http_rule::HttpRule;
use crate::policy::NameGlob;

/// All that a config grants and holds back. It is what trust stores.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Access {
    sections: Vec<String>,
    grants: Vec<Grant>,
    guards: Vec<Guard>,
}

/// What the disk makes of a config's paths.
pub trait Paths {
    /// The real path of a file that the host itself opens.
    fn file(&self, path: &Path) -> PathBuf;
    /// The real path of an entry of `read` or `write`.
    fn grant(&self, text: &str) -> PathBuf;
    /// Whether a grant of `inner` opens credentials that stay hidden in a grant of `outer`.
    fn opens_credentials(&self, inner: &Path, outer: &Path) -> bool;
}

/// A rule that holds something back. Losing one widens access.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Guard {
    /// The section that it stands in, and may be removed with.
    section: Option<String>,
    text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Grant {
    /// `path` has its links resolved, so that re-pointing one counts as a change.
    Files {
        section: String,
        path: PathBuf,
        write: bool,
    },
    Http {
        section: String,
        rule: HttpRule,
    },
    Allow {
        glob: String,
    },
    Other {
        text: String,
    },
}

impl Grant {
    fn covers(&self, other: &Self, paths: &impl Paths) -> bool {
        match (self, other) {
            (Self::Files { section, path, write }, Self::Files { section: theirs, path: inner, write: writes }) => {
                // Naming a credential file or a dot-path reveals it, which its folder's grant did not.
                let is_plain = |rest: &Path| {
                    let dotted = rest.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
                    !dotted && !paths.opens_credentials(inner, path)
                };
                section == theirs && write >= writes && inner.strip_prefix(path).is_ok_and(is_plain)
            }
            (Self::Http { section, rule }, Self::Http { section: theirs, rule: inner }) => {
                // Naming a host can open a private address that a wildcard did not.
                let opens_more = rule.url.has_wildcard_host() && !inner.url.has_wildcard_host();
                section == theirs && rule.covers(inner) && !opens_more
            }
            (Self::Allow { glob }, Self::Allow { .. }) if glob == "*" => true,
            _ => self == other,
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Files { section, path, write: false } => write!(f, "`{section}` may read {}", path.display()),
            Self::Files { section, path, .. } => write!(f, "`{section}` may read and change {}", path.display()),
            Self::Http { section, rule } => write!(f, "`{section}` may send {rule}"),
            Self::Allow { glob } => write!(f, "tools matching `{glob}` may be called"),
            Self::Other { text } => f.write_str(text),
        }
    }
}

impl Access {
    /// `dotenv` is the project's `.env`.
    pub fn of(config: &Config, dotenv: &[(String, String)], paths: &impl Paths) -> Self {
        let mut access = Self::default();
        for (name, section) in config.sections() {
            access.add_section(name, section, paths);
        }
        let policy = &config.policy;
        access.grants.extend(policy.allow.iter().map(|glob| Grant::Allow { glob: glob.as_str().into() }));
        for glob in &policy.approve {
            access.grant(format!("tools matching `{}` act without asking", glob.as_str()));
        }
        policy.deny.iter().for_each(|glob| access.guard(None, format!("`{}` is denied", glob.as_str())));
        policy.confirm.iter().for_each(|glob| access.guard(None, format!("`{}` is confirmed", glob.as_str())));
        for rule in config.signing_rules() {
            access.guard(None, rule.clone());
            access.grant(rule);
        }
        for (name, pinned) in config.lock.remotes.iter().filter(|(name, _)| config.tools.contains_key(*name)) {
            access.grant(format!("`{name}` has the definitions {} in the lock", Digest::of(pinned.to_string())));
        }
        for glob in &policy.second_person {
            access.guard(None, format!("`{}` needs a second person", glob.as_str()));
        }
        for (kind, name, rules) in policy.tables() {
            let said = |key: &str, glob: &NameGlob| format!("`policy.{kind}.{name}.{key}` has `{}`", glob.as_str());
            for (key, globs) in [("allow", &rules.allow), ("approve", &rules.approve)] {
                globs.iter().for_each(|glob| access.grant(said(key, glob)));
            }
            for (key, globs) in
                [("deny", &rules.deny), ("confirm", &rules.confirm), ("second_person", &rules.second_person)]
            {
                globs.iter().for_each(|glob| access.guard(None, said(key, glob)));
            }
        }
        for (name, agent) in config.all_agents() {
            agent.reach().iter().for_each(|reach| access.grant(format!("the agent may {reach}")));
            // A named agent may be removed with its guards, as a section may.
            let (table, who) = (name.map(|name| format!("agents.{name}")), name.unwrap_or("agent"));
            agent.guards().iter().for_each(|guard| access.guard(table.as_deref(), format!("`{who}` {guard}")));
            access.sections.extend(table);
        }
        config.memory.reach().into_iter().for_each(|reach| access.grant(reach));
        config.server.reach(dotenv).iter().for_each(|reach| access.grant(format!("the server may {reach}")));
        config.store.reach().into_iter().for_each(|reach| access.grant(reach));
        config.engine.reach().into_iter().for_each(|reach| access.grant(reach));
        for (name, provider) in &config.providers {
            provider.reach().iter().for_each(|reach| access.grant(format!("provider `{name}` may {reach}")));
        }
        for (name, connection) in &config.connections {
            access.grant(format!("the connection `{name}` {}", connection.reach(paths)));
        }
        let addresses: Vec<_> = config.connections.values().filter_map(|it| it.secret_address()).collect();
        let is_address = |name: &str| addresses.contains(&&SecretSource::Env(name.into()));
        for (name, value) in dotenv.iter().filter(|(name, _)| steers_traffic(name) || is_address(name)) {
            // The rest of the value may hold a password.
            let origin =
                url::Url::parse(value).ok().filter(url::Url::has_host).map(|url| url.origin().ascii_serialization());
            // A database's URL has no origin. Other variables keep the words that they were trusted with.
            let host = || Some(url::Url::parse(value).ok()?.host_str()?.to_owned());
            let origin = if is_address(name) { host() } else { origin };
            let origin = origin.map_or_else(String::new, |origin| format!(" to {origin}"));
            access.grant(format!(".env points {name}{origin} (value {})", Digest::of(value).short()));
        }
        access
    }

    fn add_section(&mut self, name: &str, section: &Section, paths: &impl Paths) {
        self.sections.push(name.into());
        match &section.source {
            Source::File(path) => self.grant(format!("`{name}` runs {}", paths.file(path).display())),
            Source::Remote(url) => self.grant(format!("`{name}` calls the server at {url}, which is not sandboxed")),
            builtin => self.grant(format!("`{name}` runs {builtin}")),
        }
        if let Source::Oci(oci) = &section.source
            && let Some(pinned) = &oci.pinned
        {
            self.grant(format!("`{name}` is locked to sha256:{}", pinned.digest));
        }
        for (granted, write) in [(&section.read, false), (&section.write, true)] {
            let grant = |path: &String| Grant::Files { section: name.into(), path: paths.grant(path), write };
            self.grants.extend(granted.iter().map(grant));
        }
        self.grants.extend(section.http.iter().map(|rule| Grant::Http { section: name.into(), rule: rule.clone() }));
        let mut may = section.sql_reach();
        may.extend(section.approve.iter().map(|effect| format!("{effect} without asking")));
        may.extend(section.memories.iter().map(|namespace| format!("use the memories in `{namespace}`")));
        may.extend(section.read_tools.iter().map(|glob| format!("call `{}` without asking", glob.as_str())));
        may.extend(section.effect.filter(|_| section.source.is_remote()).map(|_| "be called without asking".into()));
        may.extend(section.http_reads.iter().map(|rule| format!("send {rule} without asking")));
        may.extend(section.http_idempotent.iter().map(|rule| format!("send {rule} twice")));
        may.extend(section.private_hosts.iter().map(|host| format!("reach the private host {host}")));
        may.extend(section.proxy_with_wildcard_hosts.then(|| "reach whatever the proxy can".into()));
        may.extend(section.secrets.iter().map(|secret| {
            let from = match &secret.from {
                SecretSource::File(path) => SecretSource::File(paths.file(path)),
                other => other.clone(),
            };
            let (Placement::Header(place) | Placement::Query(place)) = &secret.placement;
            format!("have the secret {from} sent to {} as `{place}`", secret.to)
        }));
        may.iter().for_each(|what| self.grant(format!("`{name}` may {what}")));
        section.hide.iter().for_each(|glob| self.guard(Some(name), format!("`{name}` has {} hidden", glob.as_str())));
        // On a remote server it holds nothing back, and spares questions instead.
        if section.effect.is_some() && !section.source.is_remote() {
            self.guard(Some(name), format!("`{name}` only reads"));
        }
    }

    fn guard(&mut self, section: Option<&str>, text: String) {
        self.guards.push(Guard { section: section.map(Into::into), text });
    }

    fn grant(&mut self, text: String) {
        self.grants.push(Grant::Other { text });
    }

    /// Whether `section`, under `name`, reaches no further than this allows.
    pub(crate) fn covers_section(&self, name: &str, section: &Section, paths: &impl Paths) -> bool {
        let mut asked = Self::default();
        asked.add_section(name, section, paths);
        // The guards of the policy are not this one's to keep.
        asked.guards.extend(self.guards.iter().filter(|guard| guard.section.is_none()).cloned());
        asked.beyond(self, paths).is_empty()
    }

    /// What this allows beyond `trusted`, in plain words. Empty when it is no wider.
    pub fn beyond(&self, trusted: &Self, paths: &impl Paths) -> Vec<String> {
        let new = self.grants.iter().filter(|grant| !trusted.grants.iter().any(|old| old.covers(grant, paths)));
        let still_matters = |guard: &Guard| guard.section.as_ref().is_none_or(|name| self.sections.contains(name));
        let lost = trusted.guards.iter().filter(|guard| !self.guards.contains(guard) && still_matters(guard));
        new.map(Grant::to_string).chain(lost.map(|guard| format!("no longer: {}", guard.text))).collect()
    }
}

/// Whether a variable decides where prompts, keys or requests go.
fn steers_traffic(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    ["URL", "HOST", "BASE", "ENDPOINT", "PROXY", "TOOLCELL_STORE"].iter().any(|word| name.ends_with(word))
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub struct NoLinks;

    impl Paths for NoLinks {
        fn file(&self, path: &Path) -> PathBuf {
            Path::new("/p").join(path)
        }

        fn grant(&self, text: &str) -> PathBuf {
            self.file(text.as_ref())
        }

        fn opens_credentials(&self, _: &Path, _: &Path) -> bool {
            false
        }
    }

    fn access(rest: &str, dotenv: &[(&str, &str)]) -> Access {
        let config = Config::parse(&format!("[tools.a]\nsource = 'a.wasm'\n{rest}"), "t").unwrap();
        let dotenv: Vec<_> = dotenv.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect();
        Access::of(&config, &dotenv, &NoLinks)
    }

    #[test]
    fn narrowing_needs_no_new_trust() {
        let trusted = access("write = ['src']\nhttp = ['GET,POST https://a.example/**']", &[("KEY", "1")]);
        let later =
            "read = ['src/x']\nhttp = ['GET https://a.example/v1/*']\ntimeout = '1s'\n[policy]\nallow = ['a_x']";
        assert_eq!(access(later, &[("KEY", "2")]).beyond(&trusted, &NoLinks), [""; 0]);
    }

    #[test]
    fn every_kind_of_widening_is_named() {
        let base = "read = ['src']\nhide = ['*.pem']\n";
        let trusted = access(base, &[]);
        for (later, said) in [
            ("read = ['.']\nhide = ['*.pem']".into(), "may read /p"),
            ("read = ['src', 'src/.env']\nhide = ['*.pem']".into(), "src/.env"),
            ("read = ['src']".into(), "no longer: `a` has *.pem hidden"),
            (format!("{base}write = ['src']"), "read and change"),
            (format!("{base}http = ['GET https://a.example/**']"), "may send GET"),
            (format!("{base}approve = ['write **']"), "without asking"),
            (format!("{base}[policy]\napprove = ['*']"), "without asking"),
            (format!("{base}[providers.x]\napi = 'openai-chat'\nbase_url = 'https://x.example'"), "x.example"),
        ] {
            let wider = access(&later, &[]).beyond(&trusted, &NoLinks);
            assert!(wider.iter().any(|line| line.contains(said)), "{later}: {wider:?}");
        }
        let wider =
            access(base, &[("OPENAI_BASE_URL", "https://u:hunter2@x.example/v1")]).beyond(&trusted, &NoLinks).concat();
        assert!(wider.contains("OPENAI_BASE_URL to https://x.example") && !wider.contains("hunter2"), "{wider}");
    }
}
