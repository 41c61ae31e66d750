//! Reads a Wassette policy as grants. Each rule is either said exactly, or refused by name.

use std::collections::BTreeMap;

use toolcell_core::config::{PathGlob, Section, Size};
use toolcell_core::http_rule::HttpRule;
use toolcell_core::text::{clip, nearest, one_line};

use super::yaml::{Node, Value};

/// Longer than any path, URL or name.
const MAX_TEXT: usize = 4096;

#[derive(Default)]
pub struct Grants {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub hide: Vec<String>,
    pub http: Vec<String>,
    /// Names only. Wassette takes the values from its own environment and secret files.
    pub env: Vec<String>,
    pub memory: Option<u64>,
    /// Lines of the policy, each with what cannot be done and why.
    pub refused: Vec<(usize, String)>,
    /// The first wildcard host, and its line.
    wildcard: Option<(usize, String)>,
}

/// A node, and the keys that lead to it.
#[derive(Clone)]
struct Place<'a> {
    node: &'a Node,
    path: String,
}

type Refusal = (usize, String);

impl<'a> Place<'a> {
    fn refuse<T>(&self, why: &str) -> Result<T, Refusal> {
        let value = match &self.node.value {
            Value::Scalar { text, .. } => format!(": {}", one_line(&clip(text, 200))),
            _ => String::new(),
        };
        Err((
            self.node.line,
            format!("`{}{value}` {why}", if self.path.is_empty() { "the policy" } else { &self.path }),
        ))
    }

    /// The values of these keys. One that is empty counts as absent, and any other key is refused.
    fn keys<const N: usize>(&self, known: [&str; N]) -> Result<[Option<Self>; N], Refusal> {
        let Value::Map(items) = &self.node.value else { return self.refuse("must be a mapping of keys to values") };
        let (mut found, mut seen) = ([const { None }; N], [false; N]);
        for [key, node] in items.as_chunks().0 {
            let name = Place { node: key, path: self.path.clone() }.text()?;
            let path =
                format!("{}{}{}", self.path, if self.path.is_empty() { "" } else { "." }, one_line(&clip(name, 100)));
            let Some(index) = known.iter().position(|known| *known == name) else {
                let guess = nearest(name, known).map(|guess| format!("; did you mean `{guess}`?")).unwrap_or_default();
                return Err((key.line, format!("`{path}` is not a key that toolcell knows{guess}")));
            };
            if std::mem::replace(&mut seen[index], true) {
                return Err((key.line, format!("`{path}` is given twice")));
            }
            let is_empty = match &node.value {
                Value::List(items) | Value::Map(items) => items.is_empty(),
                other => matches!(other, Value::Null),
            };
            found[index] = (!is_empty).then_some(Place { node, path });
        }
        Ok(found)
    }

    fn items(&self) -> Result<impl Iterator<Item = Self>, Refusal> {
        let Value::List(items) = &self.node.value else { return self.refuse("must be a list") };
        Ok(items.iter().map(|node| Place { node, path: self.path.clone() }))
    }

    fn text(&self) -> Result<&'a str, Refusal> {
        match &self.node.value {
            Value::Scalar { text, .. } if text.len() <= MAX_TEXT && !text.contains(char::is_control) => Ok(text),
            _ => self.refuse("must be one short line of text"),
        }
    }

    fn needs(&self, value: Option<Self>, key: &str) -> Result<Self, Refusal> {
        value.map_or_else(|| self.refuse(&format!("needs `{key}`")), Ok)
    }
}

impl Grants {
    pub fn of(policy: &Node) -> Self {
        let mut grants = Self::default();
        grants.attempt(Some(Place { node: policy, path: String::new() }), Self::policy);
        let has_files = !grants.read.is_empty() || !grants.write.is_empty();
        if let Some((line, host)) = grants.wildcard.take().filter(|_| has_files) {
            let why = "together with files lets a GET carry them away; name the hosts, or take it out and add it to \
                the section yourself, with `files_with_wildcard_hosts = true`";
            grants.refused.push((line, format!("the wildcard host `{host}` {why}")));
        }
        grants.refused.sort();
        grants.refused.dedup();
        grants
    }

    /// Goes on after a refusal, so that one run names them all.
    fn attempt<'a>(
        &mut self,
        place: Option<Place<'a>>,
        read: impl FnOnce(&mut Self, Place<'a>) -> Result<(), Refusal>,
    ) {
        let refusal = place.and_then(|place| read(self, place).err());
        self.refused.extend(refusal);
    }

    fn each<'a>(&mut self, list: Option<Place<'a>>, mut read: impl FnMut(&mut Self, Place<'a>) -> Result<(), Refusal>) {
        self.attempt(list, |grants, list| {
            list.items()?.for_each(|item| grants.attempt(Some(item), &mut read));
            Ok(())
        });
    }

    fn refuse(&mut self, place: Option<Place>, why: &str) {
        self.attempt(place, |_, place| place.refuse(why));
    }

    fn policy(&mut self, policy: Place) -> Result<(), Refusal> {
        let [_, _, version, permissions] = policy.keys(["$schema", "description", "version", "permissions"])?;
        let version = policy.needs(version, "version")?;
        if !matches!(version.text()?, "1" | "1.0" | "1.0.0") {
            return version.refuse("is not a version that toolcell reads, which is 1.0");
        }
        let Some(permissions) = permissions else { return Ok(()) };
        let [storage, network, environment, resources, runtime, ipc] =
            permissions.keys(["storage", "network", "environment", "resources", "runtime", "ipc"])?;
        self.attempt(storage, Self::storage);
        self.attempt(network, Self::network);
        self.attempt(environment, Self::environment);
        self.attempt(resources, Self::resources);
        self.refuse(runtime, "sets up a container or a VM, and a cell is neither");
        self.refuse(ipc, "is about pipes and sockets, which no cell has");
        Ok(())
    }

    fn storage(&mut self, storage: Place) -> Result<(), Refusal> {
        let [allow, deny] = storage.keys(["allow", "deny"])?;
        // One path may have an entry for each kind of access.
        let mut paths = BTreeMap::new();
        self.each(allow, |_, entry| {
            let (uri, path, read, write) = storage_entry(&entry)?;
            if path.contains('*') {
                return uri.refuse("is a glob, but a grant names a folder or a file");
            }
            let (_, reads, writes) = paths.entry(path).or_insert((uri, false, false));
            (*reads, *writes) = (*reads || read, *writes || write);
            Ok(())
        });
        for (path, (uri, read, write)) in paths {
            match (read, write) {
                (true, true) => self.write.push(path),
                (true, false) => self.read.push(path),
                _ => self.refuse(Some(uri), "may be written but not read, and `write` includes reading; add `read`"),
            }
        }
        self.each(deny, |grants, entry| {
            let (uri, path, read, write) = storage_entry(&entry)?;
            if !(read && write) {
                return uri.refuse("denies one kind of access, and `hide` denies both");
            }
            // Without a `/` a glob would apply at any depth, and only `*` is special in a policy.
            let escape = |c: char| if "?[]{}".contains(c) { format!("[{c}]") } else { c.into() };
            let glob = format!("/{}", path.trim_start_matches('/').chars().map(escape).collect::<String>());
            PathGlob::try_from(glob.clone())
                .or_else(|_| uri.refuse("is not a path inside the project or a full one"))?;
            grants.hide.push(glob);
            Ok(())
        });
        Ok(())
    }

    fn network(&mut self, network: Place) -> Result<(), Refusal> {
        let [allow, deny] = network.keys(["allow", "deny"])?;
        self.each(allow, |grants, entry| match entry.keys(["host", "cidr", "defaults"])? {
            [_, Some(cidr), _] => cidr.refuse("is a range of addresses, and a rule names hosts"),
            [_, _, Some(defaults)] => defaults.refuse("stands for a list inside Wassette; name the hosts"),
            [host, ..] => grants.host(entry.needs(host, "host")?),
        });
        self.each(deny, |_, entry| {
            let rule = entry.keys(["host", "cidr", "defaults"])?.into_iter().flatten().next().unwrap_or(entry);
            rule.refuse("cannot be kept, since a section only lists what it allows")
        });
        Ok(())
    }

    /// Wassette allows any method and path, and any scheme and port unless one is named.
    fn host(&mut self, place: Place) -> Result<(), Refusal> {
        let text = place.text()?.trim();
        let (schemes, authority) =
            text.split_once("://").map_or((vec!["https", "http"], text), |(s, rest)| (vec![s], rest));
        let authority = authority.strip_suffix('/').unwrap_or(authority);
        if authority.contains('/') {
            return place.refuse("has a path, which Wassette ignores; give the host alone");
        }
        let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| !port.contains(']'));
        let (host, port) = (if authority == "*" { "**" } else { authority }, if has_port { "" } else { ":*" });
        for scheme in schemes {
            let rule = format!("* {scheme}://{host}{port}/**").parse::<HttpRule>().ok();
            let Some(rule) = rule.filter(|_| !text.contains(char::is_whitespace)) else {
                return place.refuse("is not a host that HTTP or HTTPS can reach");
            };
            if rule.url.has_wildcard_host() {
                self.wildcard.get_or_insert((place.node.line, one_line(text).into()));
            }
            self.http.push(rule.to_string());
        }
        Ok(())
    }

    fn environment(&mut self, environment: Place) -> Result<(), Refusal> {
        let [allow] = environment.keys(["allow"])?;
        self.each(allow, |grants, entry| {
            let [key] = entry.keys(["key"])?;
            let key = entry.needs(key, "key")?;
            match key.text()? {
                // What follows a `=` may be a secret, so it is not repeated.
                name if name.contains('=') => return entry.refuse("has a `key` with `=` in it; give the name alone"),
                name if name.is_empty() || name.contains('*') => return key.refuse("is not the name of one variable"),
                name => grants.env.push(name.into()),
            }
            Ok(())
        });
        Ok(())
    }

    fn resources(&mut self, resources: Place) -> Result<(), Refusal> {
        const CPU: &str = "is a share of the CPU, and a section caps time instead, with `timeout`";
        let [limits, memory, cpu, io] = resources.keys(["limits", "memory", "cpu", "io"])?;
        self.refuse(cpu, CPU);
        self.refuse(io, "is a rate, and a section caps amounts instead, with `disk` and `requests`");
        // As in Wassette, `limits` comes before the older key.
        self.attempt(memory, Self::memory);
        let Some(limits) = limits else { return Ok(()) };
        let [memory, cpu] = limits.keys(["memory", "cpu"])?;
        self.refuse(cpu, CPU);
        self.attempt(memory, Self::memory);
        Ok(())
    }

    fn memory(&mut self, place: Place) -> Result<(), Refusal> {
        let text = place.text()?;
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let scale: Option<u64> = match unit {
            // A number is mebibytes, and digits in quotes are bytes.
            "" if matches!(place.node.value, Value::Scalar { is_plain: true, .. }) => Some(1 << 20),
            _ => ["", "Ki", "Mi", "Gi", "Ti"].iter().position(|known| *known == unit).map(|power| 1 << (10 * power)),
        };
        match digits.parse::<u64>().ok().zip(scale).map(|(count, scale)| count.saturating_mul(scale)) {
            None => return place.refuse("is not a size, such as `512Mi`"),
            Some(bytes) if Size(bytes) > Section::MAX_MEMORY => {
                return place.refuse(&format!("is more than the {} that a cell can have", Section::MAX_MEMORY));
            }
            bytes => self.memory = bytes,
        }
        Ok(())
    }
}

/// The `uri`, the path in it, and whether the entry is about reading and about writing.
fn storage_entry<'a>(entry: &Place<'a>) -> Result<(Place<'a>, String, bool, bool), Refusal> {
    let [uri, access] = entry.keys(["uri", "access"])?;
    let (uri, access) = (entry.needs(uri, "uri")?, entry.needs(access, "access")?);
    let path = match uri.text()?.strip_prefix("fs://") {
        None | Some("") => return uri.refuse("is not `fs://` and a path"),
        Some(path) if path.starts_with(['~', '$']) || path.contains('\\') => {
            return uri.refuse("must be written in full, with `/`");
        }
        Some("**") => ".",
        Some("/" | "/**") => "/",
        Some(path) => path.strip_suffix("/**").unwrap_or(path).trim_end_matches('/').trim_start_matches("./"),
    };
    let (mut read, mut write) = (false, false);
    for kind in access.items()? {
        match kind.text()? {
            "read" => read = true,
            "write" => write = true,
            _ => return kind.refuse("is neither `read` nor `write`"),
        }
    }
    Ok((uri, path.into(), read, write))
}
