//! One ceiling, as it is written. A key that is left out bounds nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use toml::de::DeTable;
use url::Url;

use super::models::{AgentBound, ProviderBounds};
use super::patterns::{SecretPattern, SourcePattern};
use super::{Folder, Origin, Pattern, refusal};
use crate::config::memory::{ANY_NAMESPACE, is_name};
use crate::config::provider::BaseUrl;
use crate::config::{Approval, PathGlob, Publisher, Rate, RequiredPublishers, SecretSource, Size, Span, report};
use crate::file::read_text;
use crate::http_rule::{HttpRule, Target};
use crate::policy::Policy;
use crate::text::one_line;
use crate::{Digest, Effect, Error, Result};

/// Declares the keys that may stand both at the top of the file and in a `[tools.NAME]`.
/// `serde(flatten)` would do, but it loses unknown keys and the lines of errors.
macro_rules! bounds {
    ($($(#[$doc:meta])* $visibility:vis $key:ident: $type:ty,)*) => {
        /// The bounds of one table: the top of a ceiling, for every section, or one of its `[tools.NAME]`.
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(default, deny_unknown_fields, expecting = "a table, such as `[tools.fs]`; bounds for every tool go at the top of the file")]
        pub struct Bound {
            /// The table also applies to each section with this source, and no other source may take its name.
            pub(super) source: Option<SourcePattern>,
            $($(#[$doc])* $visibility $key: Option<$type>,)*
            #[serde(skip)]
            places: Places,
            /// Of the keys that decide what a tool can reach, if it has any.
            #[serde(skip)]
            pub(super) sight: Option<Digest>,
        }

        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        struct Written {
            policy: Policy,
            tools: BTreeMap<String, Bound>,
            sources: Option<Vec<SourcePattern>>,
            publishers: BTreeMap<String, Publisher>,
            signed: bool,
            agent: AgentBound,
            models: Option<Vec<Pattern>>,
            providers: Option<ProviderBounds>,
            $($key: Option<$type>,)*
        }

        impl Written {
            fn take_top(&mut self) -> Bound {
                Bound { $($key: self.$key.take(),)* ..Bound::default() }
            }
        }
    };
}

bounds! {
    /// Holds every tool to reading.
    pub effect: Effect,
    /// The effects that may be answered in advance. Any other question needs a person.
    pub approve: Vec<Approval>,
    read: Vec<Folder>,
    write: Vec<Folder>,
    /// What stays unseen inside every grant.
    pub hide: Vec<PathGlob>,
    /// The requests that may be granted.
    pub http: Vec<HttpRule>,
    /// The requests that may be marked as reads.
    pub http_reads: Vec<HttpRule>,
    /// The endpoints that may be marked as honouring `Idempotency-Key`.
    pub http_idempotent: Vec<HttpRule>,
    /// The hosts that may resolve to a private address.
    pub private_hosts: Vec<Pattern>,
    proxies: Vec<BaseUrl>,
    /// Whether a section may set the key of this name.
    pub proxy_with_wildcard_hosts: bool,
    pub(super) files_with_wildcard_hosts: bool,
    secrets: Vec<SecretPattern>,
    /// The databases that may be used.
    pub databases: Vec<Pattern>,
    /// The namespaces that may be used.
    pub memories: Vec<String>,
    pub(super) timeout: Span,
    pub(super) memory: Size,
    pub(super) disk: Size,
    pub(super) output: Size,
    pub(super) requests: u32,
    pub(super) retries: u32,
    pub(super) cache: Span,
    /// How often a tool may be called.
    pub rate_limit: Rate,
}

/// A ceiling's text, for pointing at the line of a key in one of its tables.
#[derive(Clone, Debug, Default)]
struct Places {
    file: Arc<str>,
    table: Vec<String>,
    lines: Arc<BTreeMap<Vec<String>, usize>>,
}

/// One administrator's file.
#[derive(Debug)]
pub struct Ceiling {
    /// Rules that hold beside every config's.
    pub policy: Policy,
    pub(super) every: Arc<Bound>,
    pub(super) tools: Vec<(Pattern, Arc<Bound>)>,
    pub(super) sources: Option<Vec<SourcePattern>>,
    pub(super) publishers: RequiredPublishers,
    pub(super) agent: AgentBound,
    pub(super) models: Option<Vec<Pattern>>,
    pub(super) providers: Option<ProviderBounds>,
}

impl Ceiling {
    /// Reads the text of the ceiling at `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let file = one_line(&path.to_string_lossy()).into_owned();
        Self::read(text.trim_start_matches('\u{feff}'), path, &file).map_err(|error| {
            let hint = error.hint.unwrap_or_default().replace("docs/config.md", "docs/ceiling.md");
            Error::config(format!("the ceiling {}", error.message))
                .hint(format!("{hint}; nothing runs until it loads").replace("?;", "?"))
        })
    }

    fn read(text: &str, path: &Path, file: &str) -> Result<Self> {
        let explain = |error| misplaced(report::explain(&error, text, file));
        let mut written: Written = toml::from_str(text).map_err(explain)?;
        let (values, mut lines) = (text.parse::<toml::Table>().map_err(explain)?, BTreeMap::new());
        let starts: Vec<_> = text.match_indices('\n').map(|(end, _)| end + 1).collect();
        note_lines(DeTable::parse(text).map_err(explain)?.get_ref(), &[], &starts, &mut lines);
        let places = Places { file: file.into(), table: vec![], lines: lines.into() };

        let every = written.take_top().finish(places.clone(), Some(&values), &Bound::default())?;
        let tools = written.tools.into_iter().map(|(name, bound)| {
            let places = Places { table: vec!["tools".into(), name.clone()], ..places.clone() };
            let is_legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "*?[]{},".contains(c);
            let glob =
                Pattern::try_from(name.clone()).ok().filter(|_| name.chars().all(is_legal)).ok_or_else(|| {
                    Error::config(format!("{}: `{}` can match no section", places.of(&[]), one_line(&name)))
                        .hint("a section's name is lowercase letters and digits; single tools are named in `[policy]`")
                })?;
            let values = values.get("tools").and_then(|tools| tools.get(&name)?.as_table());
            Ok((glob, Arc::new(bound.finish(places, values, &every)?)))
        });
        let tools = tools.collect::<Result<_>>()?;
        let Written { policy, sources, mut publishers, signed, mut agent, models, providers, .. } = written;
        for (kind, name, rules) in policy.tables() {
            if let Some((key, _)) =
                [("allow", &rules.allow), ("approve", &rules.approve)].into_iter().find(|(_, it)| !it.is_empty())
            {
                let place = places.of(&["policy", kind, name, key]);
                return Err(Error::config(format!(
                    "{place}: `{key}` for a user or a group would hold nobody back, since a config says who is who"
                ))
                .hint("put the most that anybody may do under `[policy]`, and the rest in the server's config"));
            }
        }
        for (name, publisher) in &mut publishers {
            let read = publisher.signer.read_files(|key| read_text(&beside(path, key)));
            read.map_err(|error| {
                error
                    .hint("give the `.pub` file; its path starts at the ceiling's folder")
                    .at(places.of(&["publishers", name]))
            })?;
        }
        let publishers = RequiredPublishers { origin: file.into(), publishers, everywhere: signed };
        let models = agent.take_models(models);
        Ok(Self { policy, every: every.into(), tools, sources, publishers, agent, models, providers })
    }

    /// The file's name, as messages give it.
    pub fn file(&self) -> &str {
        &self.every.places.file
    }

    /// `file:line` of a key, such as `["policy", "deny"]`, or of the nearest table above it.
    pub fn place_of(&self, keys: &[&str]) -> String {
        self.every.places.of(keys)
    }

    /// The top of the file, then each `[tools.NAME]`.
    pub fn bounds(&self) -> impl Iterator<Item = &Bound> {
        std::iter::once(&*self.every).chain(self.tools.iter().map(|(_, bound)| &**bound))
    }

    pub(super) fn check_source(&self, origin: &Origin, project: &Path) -> Result<()> {
        let key = match &self.sources {
            Some(all) if !all.iter().any(|source| source.matches(origin, project)) => "sources",
            // Only an artifact has a signature, which is checked where it is fetched and loaded.
            None if self.publishers.everywhere && matches!(origin, Origin::File(..) | Origin::Remote(_)) => "signed",
            _ => return Ok(()),
        };
        Err(refusal(format!("`{origin}` is {}", self.every.outside(key))))
    }
}

/// A path in the ceiling at `path`, other than a tool's.
pub(super) fn beside(path: &Path, other: &Path) -> PathBuf {
    path.parent().unwrap_or(path).join(other)
}

/// Says where an unknown key's subject goes. A key that was added at the end of the file lands in the last table.
fn misplaced(error: Error) -> Error {
    const AT_THE_TOP: &str = "at the top of the file, above the first table";
    const TOP: [&str; 12] = [
        "read",
        "write",
        "hide",
        "http",
        "secrets",
        "timeout",
        "memory",
        "disk",
        "sources",
        "signed",
        "models",
        "providers",
    ];
    let key = error.message.split_once("unknown key ").and_then(|(_, rest)| report::quoted(rest).next());
    let hint = match key {
        Some(key) if TOP.contains(&key) => format!("`{key}` belongs {AT_THE_TOP}"),
        Some(key @ ("allow" | "deny" | "confirm" | "second_person")) => format!("`{key}` belongs under `[policy]`"),
        Some("budget" | "budgets") => "`budget` belongs under `[agent]`".into(),
        Some("agents") => "the limits under `[agent]` hold for every agent".into(),
        Some("limits" | "defaults") => format!("write `timeout`, `memory` and the other limits {AT_THE_TOP}"),
        Some("folders" | "paths" | "files") => format!("list folders in `read` and `write`, {AT_THE_TOP}"),
        Some("hosts" | "destinations" | "network") => format!("list requests in `http`, {AT_THE_TOP}"),
        Some(key) if key.starts_with("require") => {
            format!("write `signed = true` {AT_THE_TOP}, and a `[publishers.NAME]` for each publisher")
        }
        _ => return error,
    };
    error.hint(hint)
}

/// `starts` has the offset of each line after the first.
fn note_lines(table: &DeTable, above: &[String], starts: &[usize], lines: &mut BTreeMap<Vec<String>, usize>) {
    for (key, value) in table {
        let keys = [above, &[key.get_ref().to_string()]].concat();
        value.get_ref().as_table().into_iter().for_each(|table| note_lines(table, &keys, starts, lines));
        lines.insert(keys, 1 + starts.partition_point(|start| *start <= key.span().start));
    }
}

impl Places {
    fn of(&self, keys: &[&str]) -> String {
        let keys: Vec<String> = self.table.iter().cloned().chain(keys.iter().map(|key| (*key).into())).collect();
        let line = (1..=keys.len()).rev().find_map(|length| self.lines.get(&keys[..length]));
        line.map_or_else(|| self.file.to_string(), |line| format!("{}:{line}", self.file))
    }
}

impl Bound {
    fn finish(mut self, places: Places, values: Option<&toml::Table>, top: &Self) -> Result<Self> {
        if self.effect.is_some_and(|effect| effect != Effect::Read) {
            return Err(Error::config(format!(
                "{}: `effect` can only lower tools to \"read\"",
                places.of(&["effect"])
            ))
            .hint("to have a person asked before each call, list the tools in `policy.confirm`"));
        }
        // Otherwise a config could call every request a read, and none would be held back or asked about.
        if self.effect.is_some() || self.approve.is_some() {
            self.http_reads = Some(self.http_reads.or_else(|| top.http_reads.clone()).unwrap_or_default());
        }
        // These open something to a table's `http`, and are said once for the whole network.
        self.private_hosts = self.private_hosts.or_else(|| top.private_hosts.clone());
        self.proxies = self.proxies.or_else(|| top.proxies.clone());
        self.proxy_with_wildcard_hosts = self.proxy_with_wildcard_hosts.or(top.proxy_with_wildcard_hosts);
        if let Some(name) = self.memories.iter().flatten().find(|name| *name != ANY_NAMESPACE && !is_name(name)) {
            return Err(Error::config(format!(
                "{}: `{}` is not a namespace",
                places.of(&["memories"]),
                one_line(name)
            ))
            .hint("list whole names, or \"*\""));
        }
        const SIGHT: [&str; 8] = ["read", "write", "hide", "http", "private_hosts", "secrets", "databases", "memories"];
        let written = |key: &&str| Some(format!("{key} {}\n", values?.get(*key)?));
        let sight: String = SIGHT.iter().filter_map(written).collect();
        Ok(Self { sight: (!sight.is_empty()).then(|| Digest::of(sight)), places, ..self })
    }

    /// `file:line` of one of the table's keys.
    pub fn place(&self, key: &str) -> String {
        self.places.of(&[key])
    }

    /// One of the table's keys, as messages name it.
    pub fn name(&self, key: &str) -> String {
        format!("`{key}` of the ceiling {}", self.place(key))
    }

    /// The reason for refusing what `key` does not list.
    pub fn outside(&self, key: &str) -> String {
        let key = if key == "write" && self.effect.is_some() { "effect" } else { key };
        format!("not allowed by {}", self.name(key))
    }

    /// Where a tool may read, or write, unless that is left open. It can write only where it can also read.
    pub fn folders(&self, write: bool) -> Option<impl Iterator<Item = &Folder>> {
        let writable = self.write.as_deref().unwrap_or_default();
        let lists: [&[Folder]; 2] = match write {
            true if self.effect.is_some() => [&[], &[]],
            true => [self.write.as_ref()?, &[]],
            false => [self.read.as_ref()?, writable],
        };
        Some(lists.into_iter().flatten())
    }

    /// Whether it restricts which secrets may be sent.
    pub fn bounds_secrets(&self) -> bool {
        self.secrets.is_some()
    }

    /// Whether a secret may go anywhere at all.
    pub fn lists_secret(&self, from: &SecretSource) -> bool {
        self.secrets.as_ref().is_none_or(|all| all.iter().any(|secret| secret.from.matches(&from.to_string())))
    }

    /// Whether a secret may go to `target`. The path of a `file:` secret must be a real one.
    pub fn admits_secret(&self, from: &SecretSource, target: Option<&Target<'_>>) -> bool {
        self.secrets.as_ref().is_none_or(|all| all.iter().any(|secret| secret.admits(&from.to_string(), target)))
    }

    /// A proxy is a destination that a variable chooses. So where destinations are `bounded`, it has to be named.
    pub fn admits_proxy(&self, proxy: &str, bounded: bool) -> bool {
        let Some(proxies) = &self.proxies else { return !bounded };
        let url = if proxy.contains("://") { Url::parse(proxy) } else { Url::parse(&format!("http://{proxy}")) };
        url.is_ok_and(|url| proxies.iter().any(|known| known.0.origin() == url.origin()))
    }
}
