//! Lays out a case: its files, its mock server, and a config that grants what the component declares.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use toolcell_core::config::Config;
use toolcell_core::http_rule::{HttpRule, Target};
use toolcell_core::manifest::Capabilities;
use toolcell_core::{Error, Result};

use super::values::FilePath;
use super::{Case, Server};
use crate::{Files, file_error};

pub struct Setup {
    /// Has one section, whose `source` is the caller's to set.
    pub config: Config,
    /// The dummy secrets, by the name that the config expects them to be stored under.
    pub secrets: Vec<(String, String)>,
    pub server: Server,
}

impl Case {
    /// Fills `root`, a new folder and the only one that is granted. `folder` holds the cases.
    pub fn set_up(&self, section: &str, declared: &Capabilities, folder: &Path, root: &Path) -> Result<Setup> {
        let mut files = Files::default();
        for (FilePath(path), contents) in &self.files {
            match contents.bytes(folder)? {
                Some(_) if path.ends_with('/') => create_folder(&root.join(path))?,
                Some(bytes) => files.add(path, bytes),
                None => {}
            }
        }
        create_folder(root)?;
        files.write(root)?;

        // A declared path is named too, since that is how an operator reveals a file that is hidden by default.
        let declared_paths = declared.read.iter().chain(&declared.write);
        let paths: Vec<_> = declared_paths.filter_map(|path| Some(FilePath::try_from(path.clone()).ok()?.0)).collect();
        for path in paths.iter().filter(|path| !path.contains('.')) {
            // The case may have put a file there.
            let _ = create_folder(&root.join(path));
        }
        let named = paths.iter().map(String::as_str).filter(|path| root.join(path).exists());

        let rules = |only_reads: bool| {
            let lines = self.http.iter().filter(move |mock| mock.reads || !only_reads).map(|mock| &mock.request);
            lines.filter_map(|line| HttpRule::narrowest(&line.method, &Target::new(&line.url)))
        };
        let http = declared.http.iter().filter(|rule| !rule.url.is_any()).cloned().chain(rules(false));
        let (bindings, secrets) = self.secrets(declared);
        let mut grants = json!({
            "source": "tool.wasm",
            "write": named.chain(["."]).collect::<Vec<_>>(),
            "http": http.collect::<Vec<_>>(),
            "http_reads": rules(true).collect::<Vec<_>>(),
            "files_with_wildcard_hosts": true,
            "env": self.env,
            "secrets": bindings,
            "memories": declared.memories,
        });
        if let Some(timeout) = self.timeout {
            grants["timeout"] = timeout.to_string().into();
        }
        let text = toml::to_string(&json!({"tools": {section: grants}}));
        let config = Config::parse(&text.map_err(|cause| Error::config(cause.to_string()))?, "the case's grants")?;
        Ok(Setup { config, secrets, server: Server::new(&self.http, folder)? })
    }

    /// A binding for each secret that the component names, and its value.
    fn secrets(&self, declared: &Capabilities) -> (Vec<Value>, Vec<(String, String)>) {
        let (mut bindings, mut values) = (vec![], vec![]);
        for need in declared.secrets.iter().filter(|need| need.name != "*") {
            let stored = format!("dummy{}", values.len());
            let (place, name, usual_prefix) = match (&need.header, &need.query) {
                (Some(name), _) => ("header", name.as_str(), ""),
                (None, Some(name)) => ("query", name.as_str(), ""),
                (None, None) => ("header", "Authorization", "Bearer "),
            };
            // No config may bind a secret to any host, so such a need is met for the hosts that the case mocks.
            let mocked = self.http.iter().map(|mock| &mock.request.url).filter(|url| need.to.matches(url));
            let destinations = match need.to.has_wildcard_host() || need.to.is_any() {
                true => mocked.map(|url| format!("{}/**", url.origin().ascii_serialization())).collect(),
                false => vec![need.to.to_string()],
            };
            let (from, prefix) = (format!("secret:{stored}"), need.prefix.as_deref().unwrap_or(usual_prefix));
            bindings
                .extend(destinations.iter().map(|to| json!({"from": from, "to": to, place: name, "prefix": prefix})));
            values.push((stored, format!("dummy-{}", need.name)));
        }
        (bindings, values)
    }
}

fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|cause| file_error("create", path, cause))
}
