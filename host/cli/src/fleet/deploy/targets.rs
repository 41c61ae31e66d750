//! What each target needs around the project, and the command that ships it.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use clap::ValueEnum;
use toml_edit::{Array, DocumentMut, Item, table, value};
use toolcell_core::{Error, Result};
use toolcell_gate::Project;

use super::bundle::{Bundle, failure};

/// Databricks Apps refuses a file of more than 10 MB.
const PIECE: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Target {
    Docker,
    Kubernetes,
    Systemd,
    DatabricksApps,
}

impl Target {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }
}

/// Every text in it has been checked to mean nothing to a shell, YAML or systemd.
pub struct Plan {
    pub target: Target,
    pub name: String,
    pub namespace: String,
    pub image: String,
    pub replicas: u16,
    pub variables: BTreeSet<String>,
    pub drain: Option<Duration>,
    /// The drain of the worker that runs beside the server, if the config names an engine.
    pub worker: Option<Duration>,
}

impl Plan {
    /// Lets the server answer to the names that it will have.
    pub fn adapt(&self, config: &mut DocumentMut, url: Option<&str>) {
        let Self { name, namespace, .. } = self;
        if let Some(url) = url {
            config.entry("server").or_insert_with(table)["url"] = value(url);
        }
        let hosts = match self.target {
            Target::Docker => vec![name.clone()],
            Target::Kubernetes => {
                let inner = ["", ".svc", ".svc.cluster.local"].map(|end| format!("{name}.{namespace}{end}"));
                [name.clone()].into_iter().chain(inner).collect()
            }
            Target::Systemd | Target::DatabricksApps => return,
        };
        let listed: &mut Item = &mut config.entry("server").or_insert_with(table)["hosts"];
        listed.or_insert(value(Array::new())).as_array_mut().into_iter().for_each(|listed| listed.extend(&hosts));
    }

    pub fn write(&self, bundle: &Bundle, binary: Option<&Path>) -> Result<()> {
        let path = binary.map_or_else(std::env::current_exe, |path| Ok(path.into()));
        let program = path
            .and_then(std::fs::read)
            .map_err(|cause| failure("read", binary.unwrap_or("toolcell".as_ref()), cause))?;
        if !program.starts_with(b"\x7fELF") {
            return Err(Error::config("the toolcell to ship is not a Linux program").hint("name one with `--binary`"));
        }
        if self.target == Target::DatabricksApps {
            for (number, piece) in program.chunks(PIECE).enumerate() {
                bundle.write(format!("toolcell.part-{number:03}"), piece)?;
            }
        } else {
            bundle.write_program("toolcell", program)?;
        }
        bundle.write_program("start", self.fill(include_str!("templates/start")))?;
        let unit = format!("{}.service", self.name);
        let files: &[(&str, &str)] = match self.target {
            Target::Docker => &[("Dockerfile", include_str!("templates/Dockerfile"))],
            Target::Kubernetes => &[
                ("Dockerfile", include_str!("templates/Dockerfile")),
                ("kubernetes.yaml", include_str!("templates/kubernetes.yaml")),
            ],
            Target::Systemd => &[(&unit, include_str!("templates/systemd.service"))],
            Target::DatabricksApps => &[
                ("app.yaml", include_str!("templates/app.yaml")),
                ("databricks.yml", include_str!("templates/databricks.yml")),
            ],
        };
        files.iter().try_for_each(|(name, template)| bundle.write(name, self.fill(template)).map(drop))
    }

    /// A line that starts with `@each ` is written once for each variable.
    fn fill(&self, template: &str) -> String {
        let lines = template.lines().flat_map(|line| match line.strip_prefix("@each ") {
            None => vec![format!("{line}\n")],
            Some(line) => {
                let resource = |number: usize| format!("secret-{number}");
                let fill = |(number, name)| {
                    format!("{line}\n").replace("@VARIABLE@", name).replace("@RESOURCE@", &resource(number))
                };
                self.variables.iter().map(String::as_str).enumerate().map(fill).collect()
            }
        });
        let words = [
            ("@NAME@", self.name.clone()),
            ("@NAMESPACE@", self.namespace.clone()),
            ("@IMAGE@", self.image.clone()),
            ("@REPLICAS@", self.replicas.to_string()),
            ("@ROLE@", if self.worker.is_some() { "both" } else { "server" }.into()),
            ("@GRACE@", self.grace().to_string()),
            // With no line under it, a key would be null.
            ("@LIST@", if self.variables.is_empty() { " []" } else { "" }.into()),
        ];
        words.iter().fold(lines.collect(), |text: String, (word, meaning)| text.replace(word, meaning))
    }

    /// The seconds between SIGTERM and SIGKILL, in which the server and the worker drain.
    fn grace(&self) -> u64 {
        self.drain.map_or(30, |drain| drain.as_secs()).max(self.worker.unwrap_or_default().as_secs()) + 15
    }

    pub fn notes(&self, project: &Project, shares_its_store: bool) -> Vec<String> {
        let (server, on_databricks) = (&project.config.server, self.target == Target::DatabricksApps);
        let notes = [
            (
                self.worker.is_some(),
                "a worker runs beside the server; `TOOLCELL_ROLE=server` or `worker` starts only one",
            ),
            (server.url.is_none(), "to answer to a public name, deploy with `--url`"),
            (
                on_databricks && !shares_its_store,
                "an app's disk does not outlast it: set `url` in [store], or keys and the record are lost at each restart",
            ),
            (
                self.target == Target::Kubernetes
                    && self.replicas > 1
                    && project.config.tools.values().any(|section| !section.write.is_empty()),
                "each replica has its own copy of the folders that tools write; `--replicas 1` keeps one",
            ),
            (
                on_databricks && server.proxy.is_none(),
                "to take callers from the Databricks proxy, add [server.proxy] as docs/deploy.md shows",
            ),
        ];
        notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()).collect()
    }

    pub fn where_secrets_go(&self) -> String {
        match self.target {
            _ if self.variables.is_empty() => "It needs no secret".into(),
            Target::DatabricksApps => format!("In the secret scope `{}`, put", self.name),
            _ => format!("In {}.env here, write a NAME=value line for", self.name),
        }
    }

    pub fn ship(&self, folder: &Path) -> String {
        let Self { name, namespace, image, .. } = self;
        let folder = crate::output::quoted(folder);
        let with_secrets = |step: String| (!self.variables.is_empty()).then_some(step);
        let steps = match self.target {
            Target::Docker => vec![
                Some(format!("docker build -t {image} {folder}")),
                Some(format!(
                    "docker run -d --name {name} --restart unless-stopped --stop-timeout {} --read-only --cap-drop ALL \
                     --tmpfs /tmp -p 127.0.0.1:7411:7411 -v {name}:/var/lib/toolcell {}{image}",
                    self.grace(),
                    with_secrets(format!("--env-file {name}.env ")).unwrap_or_default()
                )),
            ],
            Target::Kubernetes => vec![
                Some(format!("docker build -t {image} {folder}")),
                Some(format!("docker push {image}")),
                with_secrets(format!(
                    "kubectl -n {namespace} create secret generic {name} --from-env-file {name}.env --dry-run=client -o yaml \
                     | kubectl apply -f -"
                )),
                Some(format!("kubectl apply -f {folder}/kubernetes.yaml")),
                Some(format!("kubectl -n {namespace} rollout restart statefulset {name}")),
            ],
            Target::Systemd => vec![
                Some(format!("sudo rm -rf /opt/toolcell/{name}")),
                Some(format!("sudo mkdir -p /opt/toolcell/{name}")),
                Some(format!("sudo cp -R {folder}/. /opt/toolcell/{name}")),
                Some(format!("sudo chmod -R a+rX /opt/toolcell/{name}")),
                with_secrets(format!("sudo install -m 600 {name}.env /etc/{name}.env")),
                Some(format!("sudo systemctl enable /opt/toolcell/{name}/{name}.service")),
                Some(format!("sudo systemctl restart {name}")),
            ],
            Target::DatabricksApps => {
                vec![
                    Some(format!("cd {folder}")),
                    Some("databricks bundle deploy".into()),
                    Some("databricks bundle run app".into()),
                ]
            }
        };
        steps.into_iter().flatten().collect::<Vec<_>>().join(" &&\n  ")
    }
}
