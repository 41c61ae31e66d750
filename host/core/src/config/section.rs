//! `[tools.NAME]`: one component, and what the operator grants it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use globset::{Glob, GlobBuilder};
use serde::Deserialize;

use super::{MAX_GLOB, Oci, Rate, SecretBinding, Size, Span};
use crate::http_rule::{HttpRule, UrlPattern};
use crate::policy::NameGlob;
use crate::text::clip;
use crate::{Effect, Error, Result};

/// A source of tools, and what the operator grants it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as `[tools.fs]` with a `source` under it")]
pub struct Section {
    /// Where its tools come from.
    pub source: Source,
    /// Lowers every tool of the section; only `read` is accepted.
    pub effect: Option<Effect>,
    /// The tools of a remote server that only read, on the operator's word.
    #[serde(default)]
    pub read_tools: Vec<NameGlob>,
    /// Single effects that need no question.
    #[serde(default)]
    pub approve: Vec<Approval>,
    /// Variables for the cell.
    #[serde(default)]
    pub env: BTreeMap<String, String>,

    /// Folders or single files, as written.
    #[serde(default)]
    pub read: Vec<String>,
    /// Like `read`, and they may be changed.
    #[serde(default)]
    pub write: Vec<String>,
    /// What stays unseen inside the grants.
    #[serde(default)]
    pub hide: Vec<PathGlob>,

    /// The requests that it may send.
    #[serde(default)]
    pub http: Vec<HttpRule>,
    /// Of what `http` allows, the requests that change nothing though they have a body.
    #[serde(default)]
    pub http_reads: Vec<HttpRule>,
    /// Of what `http` allows, the endpoints that honour `Idempotency-Key`.
    #[serde(default)]
    pub http_idempotent: Vec<HttpRule>,
    /// Host names that may resolve to a private or loopback address.
    #[serde(default)]
    pub private_hosts: Vec<String>,
    /// What the host adds to its requests.
    #[serde(default)]
    pub secrets: Vec<SecretBinding>,
    /// Accepts that a GET to a wildcard host can carry files away.
    #[serde(default)]
    pub files_with_wildcard_hosts: bool,
    /// Accepts that the proxy may resolve a wildcard host to a private address.
    #[serde(default)]
    pub proxy_with_wildcard_hosts: bool,

    /// Namespaces of the caller's memories, or `*`. The first is used where the tool names none.
    #[serde(default)]
    pub memories: Vec<String>,

    /// Connections that any query may be sent to.
    #[serde(default)]
    pub sql_read: Vec<String>,
    /// Includes reading.
    #[serde(default)]
    pub sql_write: Vec<String>,
    /// Statements that become tools, by name.
    #[serde(default)]
    pub queries: BTreeMap<String, super::data::Query>,
    /// Functions of a database that become tools, by name.
    #[serde(default)]
    pub functions: BTreeMap<String, super::data::Function>,

    /// For one call.
    #[serde(default = "default_timeout")]
    pub timeout: Span,
    /// For one cell.
    #[serde(default = "mebibytes::<256>")]
    pub memory: Size,
    /// For the changes of one call.
    #[serde(default = "mebibytes::<256>")]
    pub disk: Size,
    /// For the result, and again for the logs.
    #[serde(default = "mebibytes::<16>")]
    pub output: Size,
    /// HTTP requests in one call, and again SQL statements.
    #[serde(default = "default_requests")]
    pub requests: u32,

    /// Attempts after the first, where another may help.
    #[serde(default)]
    pub retries: u32,
    /// How often each of its tools may be called.
    pub rate_limit: Option<Rate>,
    /// How long the results of `read` tools are reused.
    pub cache: Option<Span>,
}

fn default_timeout() -> Span {
    Span(Duration::from_secs(30))
}

fn default_requests() -> u32 {
    100
}

fn mebibytes<const N: u64>() -> Size {
    Size(N << 20)
}

impl Section {
    /// All that a 32-bit memory can address.
    pub const MAX_MEMORY: Size = Size(4 << 30);
    /// The highest `retries`.
    pub const MAX_RETRIES: u32 = 10;
    const MAX_PATH: usize = 4095;

    pub(super) fn check(&self, name: &str) -> Result<()> {
        let fail = |message: String, hint: &str| Err(Error::config(message).hint(hint));
        if name.is_empty() || name.len() > 32 || !name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit()) {
            let hint = "rename it; without `_` in section names, a glob cannot reach into another section";
            return fail("a section's name is 1 to 32 lowercase letters and digits".into(), hint);
        }
        if let Some(effect) = self.effect.filter(|effect| *effect != Effect::Read) {
            let hint = "to be asked before each call, list the tools in `policy.confirm`";
            return fail(format!("`effect` can only lower tools to \"read\", not make them \"{effect}\""), hint);
        }
        if self.memory > Self::MAX_MEMORY {
            return fail(format!("`memory` is above {}", Self::MAX_MEMORY), "lower it");
        }
        if self.retries > Self::MAX_RETRIES {
            return fail(format!("`retries` is above {}", Self::MAX_RETRIES), "lower it");
        }
        if let Some(name) = self.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return fail(format!("`{name}` cannot be the name of a variable"), "rename it in `env`");
        }
        if let Some((name, _)) = self.env.iter().find(|(_, value)| value.contains('\0')) {
            return fail(format!("the value of `{name}` has a NUL, at which it would be cut"), "remove it");
        }
        if let Some(name) = self.memories.iter().find(|name| *name != "*" && !super::memory::is_name(name)) {
            let hint = "write 1 to 64 letters, digits, `_`, `-` and `.`, or \"*\" for all";
            return fail(format!("`{}` in `memories` is not a namespace", clip(name, 100)), hint);
        }
        self.check_paths()?;
        self.check_network()
    }

    /// Whether it grants any file or folder.
    pub fn has_files(&self) -> bool {
        !self.read.is_empty() || !self.write.is_empty()
    }

    fn check_paths(&self) -> Result<()> {
        for path in self.read.iter().chain(&self.write) {
            let (cause, hint) = if path.trim().is_empty() || path.contains('\0') {
                ("is not a path", "write \".\" for the project's folder")
            } else if path.len() > Self::MAX_PATH {
                ("is longer than a path can be", "correct it")
            } else if path.contains('*') {
                ("is a glob, but a grant names a folder or a file", "grant the folder, and narrow it with `hide`")
            } else if path == "~" || path.starts_with("~/") || path.starts_with('$') {
                ("is not expanded", "write the path in full")
            } else if cfg!(unix) && path.contains('\\') {
                ("has a backslash", "write paths with `/`")
            } else {
                continue;
            };
            return Err(Error::config(format!("`{}` {cause}", clip(path, 500))).hint(hint));
        }
        Ok(())
    }

    fn check_network(&self) -> Result<()> {
        let fail = |message: String, hint: &str| Err(Error::config(message).hint(hint));
        let approved = self.approve.iter().filter_map(|approval| match approval {
            Approval::Request(rule) => Some(rule),
            _ => None,
        });
        if self.http.iter().chain(&self.http_reads).chain(&self.http_idempotent).chain(approved).any(|r| r.url.is_any())
        {
            return fail("`*` alone is not a destination".into(), "for any public site, write `GET https://**/**`");
        }
        if let Some(secret) = self.secrets.iter().find(|secret| secret.to.has_wildcard_host() && !is_scoped(&secret.to))
        {
            let message = format!("the secret `{}` could be sent to anybody's host by `{}`", secret.from, secret.to);
            return fail(message, "name the host in `to`");
        }
        if let Some(host) = self.private_hosts.iter().find(|host| host.contains('*') || url::Host::parse(host).is_err())
        {
            return fail(
                format!("`{host}` in `private_hosts` is not a host"),
                "give the name alone, as in \"wiki.corp\"",
            );
        }
        match self.http.iter().find(|rule| rule.url.has_wildcard_host()) {
            Some(rule) if self.has_files() && !self.files_with_wildcard_hosts => fail(
                format!("files together with the wildcard host in `{rule}` let a GET carry them away"),
                "name the hosts, or accept the risk with `files_with_wildcard_hosts = true`",
            ),
            _ => Ok(()),
        }
    }
}

/// Whether a wildcard host lies under a name of at least two labels, as `*.example.com` does.
fn is_scoped(pattern: &UrlPattern) -> bool {
    let text = pattern.to_string();
    let host = text.split('/').nth(2).and_then(|authority| authority.split(':').next()).unwrap_or_default();
    host.trim_end_matches('.').rsplit('.').take_while(|label| !label.contains('*')).count() >= 2
}

/// Where a section's tools come from.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Source {
    /// A bundled tool, by name.
    Builtin(String),
    /// A `.wasm` file.
    File(PathBuf),
    /// An artifact in a registry.
    Oci(Box<Oci>),
    /// An MCP server. Its tools are not sandboxed.
    Remote(url::Url),
}

impl TryFrom<String> for Source {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if let Some(remote) = super::remote::source(&text) {
            return remote;
        }
        match text.strip_prefix("builtin:") {
            Some(name) => Ok(Self::Builtin(name.into())),
            None if Oci::is_meant(&text) => Ok(Self::Oci(Oci { reference: text.parse()?, pinned: None }.into())),
            None if text.is_empty() || text.contains("://") => {
                Err(format!("`{text}` is not a source; give the path of a .wasm file, `oci://…` or `builtin:NAME`"))
            }
            None if text.starts_with("~/") => Err(format!("`{text}` is not expanded; write the path in full")),
            None => Ok(Self::File(text.into())),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin(name) => write!(f, "builtin:{name}"),
            Self::File(path) => path.display().fmt(f),
            Self::Oci(oci) => write!(f, "oci://{}", oci.reference),
            Self::Remote(url) => write!(f, "mcp:{url}"),
        }
    }
}

/// A glob over paths, in which `*` stops at `/`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct PathGlob(Glob);

impl PathGlob {
    /// As written, less a leading `./` and a trailing `/`.
    pub fn as_str(&self) -> &str {
        self.0.glob()
    }

    /// The parsed glob.
    pub fn glob(&self) -> &Glob {
        &self.0
    }
}

impl TryFrom<String> for PathGlob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() > MAX_GLOB {
            return Err(format!("a glob is longer than {MAX_GLOB} bytes"));
        }
        let tidy = text.trim().trim_start_matches("./").trim_end_matches('/');
        if tidy.is_empty() || tidy.starts_with(['!', '~']) || tidy.contains('\\') || tidy.contains("//") {
            return Err(format!("`{text}` can match no path; write a glob with `/`, such as `**/*.pem`"));
        }
        if tidy.split('/').any(|part| part == "." || part == "..") {
            return Err(format!("`{text}` has a dot segment; give a path outside the project in full"));
        }
        GlobBuilder::new(tidy).literal_separator(true).build().map(Self).map_err(|error| error.to_string())
    }
}

/// A yes given in advance for single effects.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum Approval {
    /// `write GLOB`: creating and changing files.
    Write(PathGlob),
    /// `delete GLOB`
    Delete(PathGlob),
    /// `METHOD URL`: a write request.
    Request(HttpRule),
}

impl TryFrom<String> for Approval {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim().split_once(' ') {
            _ if text.contains("://") => text.parse().map(Self::Request),
            Some((verb, glob)) if verb.eq_ignore_ascii_case("write") => glob.to_owned().try_into().map(Self::Write),
            Some((verb, glob)) if verb.eq_ignore_ascii_case("delete") => glob.to_owned().try_into().map(Self::Delete),
            _ => Err(format!("`{text}` is not an effect; write `write GLOB`, `delete GLOB` or `POST https://…`")),
        }
    }
}

impl fmt::Display for Approval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write(glob) => write!(f, "write {}", glob.as_str()),
            Self::Delete(glob) => write!(f, "delete {}", glob.as_str()),
            Self::Request(rule) => rule.fmt(f),
        }
    }
}
