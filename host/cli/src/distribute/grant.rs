//! From what a tool asks for to what its section grants. A publisher's wish is not a grant.

use std::fmt::Write;
use std::path::Path;

use serde::Serialize;
use serde_json::json;
use toolcell_core::config::Config;
use toolcell_core::http_rule::HttpRule;
use toolcell_core::manifest::{Capabilities, SecretNeed};
use toolcell_core::oci::Reference;
use toolcell_core::text::{one_line, toml_string};
use toolcell_effects::files::{granted_path, opens_credentials};
use url::{Host, Url};

use super::changes::named_lists;
use super::review::Consent;
use crate::output::{BOLD, DIM};

/// One entry of a list in the section.
#[derive(Clone, Serialize)]
pub struct Wish {
    pub key: String,
    /// As TOML.
    pub value: String,
    /// Why a plain yes does not grant it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    /// Whether a person can grant it as it stands.
    #[serde(skip)]
    is_possible: bool,
    #[serde(skip)]
    pub has_wildcard_host: bool,
}

/// What a yes grants, and what it leaves out.
#[derive(Default, Serialize)]
pub struct Grant {
    pub granted: Vec<Wish>,
    pub withheld: Vec<Wish>,
}

impl Wish {
    fn new(key: &str, value: String, reason: Option<&'static str>) -> Self {
        let is_valid = Config::parse(&format!("[tools.x]\nsource = 'x'\n{key} = [{value}]"), "").is_ok();
        let wish = Self { key: key.into(), value, reason, is_possible: true, has_wildcard_host: false };
        if is_valid { wish } else { wish.by_hand("choose what to grant, and write it yourself") }
    }

    fn by_hand(self, reason: &'static str) -> Self {
        Self { reason: Some(reason), is_possible: false, ..self }
    }

    fn path(key: &str, declared: &str, root: &Path) -> Self {
        // To a cell, `/data` is the project's `data` too.
        let inner = declared.trim_start_matches('/');
        let path = if !inner.is_empty() && root.join(inner).exists() { inner } else { declared };
        let real = granted_path(root, path);
        let is_dotted = |rest: &Path| rest.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        let reason = match real.strip_prefix(root) {
            Err(_) => Some("it is outside the project"),
            Ok(rest) if rest.as_os_str().is_empty() => Some("it is the whole project"),
            Ok(rest) if is_dotted(rest) || opens_credentials(&real, root) => Some("it is hidden, or holds credentials"),
            // Such a path would lead elsewhere in a copy of the project.
            Ok(_) if path.starts_with('/') || path.split('/').any(|part| part == "..") => Some("it leaves the project"),
            Ok(_) => None,
        };
        match Self::new(key, toml_string(path), reason) {
            _ if declared == "/" => Self::path(key, ".", root),
            wish if wish.is_possible && !real.try_exists().is_ok_and(|exists| exists || key == "write") => {
                wish.by_hand(reason.unwrap_or("it does not exist yet"))
            }
            wish => wish,
        }
    }

    fn request(rule: &HttpRule, source: &Reference) -> Self {
        let host_of = |text: &str| Url::parse(&text.replacen(":*", "", 1)).ok()?.host().map(|host| host.to_owned());
        let is_loopback = |host: &Option<Host>| match host {
            Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        let (host, has_wildcard_host) = (host_of(&rule.url.to_string()), rule.url.has_wildcard_host());
        // Naming an address opens it even if it is private. Only a tool from this machine gets this machine unasked.
        let reason = match &host {
            _ if has_wildcard_host => Some("it is a wildcard host, to which the tool could send whatever it can read"),
            _ if is_loopback(&host) && is_loopback(&host_of(&format!("http://{}", source.registry))) => None,
            Some(Host::Domain(_)) if !is_loopback(&host) => None,
            _ => Some("it names an address, which may be on this machine or its network"),
        };
        Self { has_wildcard_host, ..Self::new("http", toml_string(&rule.to_string()), reason) }
    }

    /// It is bound to a stored secret, so that a publisher cannot name a variable that happens to be set.
    fn secret(SecretNeed { name, to, header, query, prefix, .. }: &SecretNeed) -> Self {
        let (from, to) = (Some(format!("secret:{name}")), Some(to.to_string()));
        let fields = [("from", &from), ("to", &to), ("header", header), ("query", query), ("prefix", prefix)];
        let fields = fields.iter().filter_map(|(key, text)| Some(format!("{key} = {}", toml_string(text.as_ref()?))));
        let value = format!("{{ {} }}", fields.collect::<Vec<_>>().join(", "));
        Self::new("secrets", value, Some("it sends a secret, which you store with `toolcell secret set`"))
    }

    fn line(&self) -> String {
        one_line(&format!("{} = [{}]", self.key, self.value)).into_owned()
    }
}

impl Grant {
    /// `root` is the project's folder, without links.
    pub fn propose(asked: &Capabilities, source: &Reference, root: &Path) -> Self {
        let mut wishes: Vec<_> = asked.read.iter().map(|path| Wish::path("read", path, root)).collect();
        wishes.extend(asked.write.iter().map(|path| Wish::path("write", path, root)));
        wishes.extend(asked.http.iter().map(|rule| Wish::request(rule, source)));
        wishes.extend(asked.secrets.iter().map(Wish::secret));
        for (key, names) in named_lists(&json!(asked)) {
            wishes.extend(names.iter().map(|name| {
                match Wish::new(key, toml_string(name), Some("it is data of yours")) {
                    _ if key == "env" => {
                        let wish =
                            Wish::new(key, String::new(), None).by_hand("no value is copied from your environment");
                        Wish { value: format!("{} = \"…\"", toml_string(name)), ..wish }
                    }
                    wish => wish,
                }
            }));
        }
        let (granted, withheld) = wishes.into_iter().partition(|wish| wish.reason.is_none());
        Self { granted, withheld }
    }

    pub fn has_more(&self) -> bool {
        self.withheld.iter().any(|wish| wish.is_possible)
    }

    /// Asks about each grant that was left out, if the person wanted that.
    pub async fn settle(&mut self, section: &str, consent: &Consent) {
        let Some(terminal) = consent else { return };
        for wish in std::mem::take(&mut self.withheld) {
            let points = [wish.line(), format!("Take care: {}.", wish.reason.unwrap_or_default())];
            match wish.is_possible && terminal.agree(&format!("`{section}` also asks for"), &points, "Grant it?").await
            {
                true => self.granted.push(wish),
                false => self.withheld.push(wish),
            }
        }
    }

    pub fn describe(&self, section: &str) -> String {
        let nothing = if self.granted.is_empty() { " nothing" } else { "" };
        let mut text = format!("\n{BOLD}A yes grants [tools.{section}]{nothing}{BOLD:#}\n");
        self.granted.iter().for_each(|wish| _ = writeln!(text, "  {}", wish.line()));
        if !self.withheld.is_empty() {
            let _ = writeln!(text, "\n{BOLD}Left out, for you to add to the section if you want{BOLD:#}");
        }
        for wish in &self.withheld {
            let line = if wish.key == "env" { format!("env.{}", one_line(&wish.value)) } else { wish.line() };
            let _ = writeln!(text, "  {line}\n    {DIM}{}{DIM:#}", wish.reason.unwrap_or_default());
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn granted(asked: serde_json::Value, source: &str) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        ["data", ".git"].iter().for_each(|name| std::fs::create_dir(root.join(name)).unwrap());
        std::os::unix::fs::symlink("..", root.join("link")).unwrap();
        let grant = Grant::propose(&serde_json::from_value(asked).unwrap(), &source.parse().unwrap(), &root);
        grant.granted.iter().map(Wish::line).collect()
    }

    #[test]
    fn a_plain_yes_grants_only_named_places_in_the_project_and_named_hosts() {
        let paths =
            ["/data", ".", "/", "", "..", "data/../..", "/etc", "~/x", "link", "link/x", ".git", "id_rsa", "a/*"];
        let http = ["GET https://a.example/**", "*", "GET https://**/**", "GET https://*.example.com/**"];
        let secrets = json!([{"name": "T", "to": "https://a.example/**", "header": "Key"}]);
        let asked = json!({"read": ["missing"], "write": paths, "http": http, "env": ["HOME"], "secrets": secrets});
        assert_eq!(granted(asked, "a.io/x"), [r#"write = ["data"]"#, r#"http = ["GET https://a.example/**"]"#]);
    }

    #[test]
    fn only_a_tool_from_this_machine_is_granted_this_machine() {
        let asked = json!({"http": ["* http://127.0.0.1:*/**", "GET http://10.0.0.1/**", "GET http://localhost/**"]});
        assert_eq!((granted(asked.clone(), "a.io/x").len(), granted(asked, "localhost:5000/x").len()), (0, 2));
    }
}
