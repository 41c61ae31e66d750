//! From the flags and the config to an agent.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolcell_agent::{Agent, CancellationToken, Controls, JsonLines, Owner, Sink};
use toolcell_core::config::provider::{is_real_key, secret_variables};
use toolcell_core::config::{SecretSource, Span};
use toolcell_core::{Call, Error, Result};
use toolcell_effects::secrets::Scrubber;
use toolcell_gate::{Gate, Home, Project};
use toolcell_models::Providers;

use super::console::Console;
use crate::context::Context;

/// The flags of every command that drives a run.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub overrides: Overrides,
    /// Stop a run that takes longer, such as 90s or 5m
    #[arg(long, value_name = "TIME", value_parser = seconds_or_span)]
    timeout: Option<Span>,
    /// Add each event to this JSON Lines file
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// Show no progress: only the answer, questions, warnings and errors
    #[arg(short, long)]
    pub quiet: bool,
}

/// The flags that a run keeps for its resumptions.
#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Overrides {
    /// Use this model instead of the config's, as provider/model
    #[arg(short, long)]
    pub model: Option<String>,
    /// Use these instructions instead of the config's
    #[arg(long, value_name = "TEXT")]
    pub system: Option<String>,
    /// Ignore any toolcell.toml and .env
    #[arg(long)]
    pub standalone: bool,
}

/// The arguments of a command that looks at what runs have left.
#[derive(clap::Args)]
pub struct Lookup<C: clap::Subcommand> {
    #[command(subcommand)]
    pub command: Option<C>,
    /// Those of `--standalone` runs in this folder
    #[arg(long, global = true)]
    pub standalone: bool,
}

fn seconds_or_span(text: &str) -> Result<Span, String> {
    if text.parse::<f64>().is_ok() { format!("{text}s").parse() } else { text.parse() }
}

/// An agent on the project's gate.
pub struct Runner {
    pub agent: Agent,
    pub gate: Gate,
    pub owner: Owner,
    /// What a run keeps of the flags.
    pub overrides: Overrides,
    pub timeout: Option<Span>,
    events: Option<Arc<dyn Sink>>,
}

impl Runner {
    pub async fn open(context: &Context, mut project: Project, options: &Options) -> Result<Self> {
        let (mut config, mut overrides) = (project.config.agent.clone(), options.overrides.clone());
        let redactor = redactor(&project)?;
        overrides.system = overrides.system.map(|text| redactor.text(&text).into());
        config.instructions = overrides.system.clone().or(config.instructions);
        let timeout = options.timeout.or(config.timeout);
        config.timeout = timeout;
        let model = overrides.model.as_deref().or(config.model.as_deref());
        let client = providers(&project).client(model, &config.fallback)?;
        let events = options.events.clone().map(Ok).or_else(|| events_file(&project)).transpose()?;
        project.hidden.extend(events.iter().flat_map(std::path::absolute));
        let events = events.map(|file| JsonLines::open(&file)).transpose()?.map(|file| Arc::new(file) as _);
        let owner = owner(project.id());
        let gate = context.gate_for(project).await?;
        let agent = Agent::new(config, client, Arc::new(gate.clone()), gate.store().clone(), owner.clone())
            .redacting(Arc::new(move |text| redactor.text(text)));
        Ok(Self { agent, gate, owner, overrides, timeout, events })
    }

    pub fn controls(&self, context: &Context, console: &Arc<Console>, cancel: CancellationToken) -> Controls {
        let sinks = self.events.iter().cloned().chain([console.clone() as Arc<dyn Sink>]).collect();
        Controls { yes: context.globals.yes, approver: context.approver(), sinks, cancel }
    }
}

pub async fn project(context: &Context, standalone: bool) -> Result<Project> {
    if standalone { Project::without_config(&context.folder()?) } else { context.project().await }
}

pub fn owner(project: &str) -> Owner {
    Owner { project: project.into(), caller: Call::LOCAL.into() }
}

pub fn providers(project: &Project) -> Providers {
    Providers::new(&project.config.providers, project.env())
}

/// Hides the tools' secrets and the providers' keys.
pub fn redactor(project: &Project) -> Result<Scrubber> {
    let keys =
        secret_variables(&project.config.providers).filter(|name| project.env().get(name).is_some_and(is_real_key));
    let keys: Vec<_> = keys.map(|name| SecretSource::Env(name.into())).collect();
    let secrets = project.config.tools.values().flat_map(|section| &section.secrets).map(|secret| &secret.from);
    Ok(Home::find()?.secrets(project).redactor(secrets.chain(&keys)))
}

/// The config's events file. Trust covers the path as it is written, so no link may lead it elsewhere.
pub fn events_file(project: &Project) -> Option<Result<PathBuf>> {
    let file = project.root().join(project.config.agent.events.as_ref()?);
    let is_link = |path: &&Path| path.starts_with(project.root()) && path.is_symlink();
    Some(match file.ancestors().find(is_link) {
        Some(link) => Err(Error::config(format!("`agent.events` goes through the link {}", link.display()))
            .hint("name the file by its real path")),
        None => Ok(file),
    })
}

/// The command that goes on with a run, with the flag that finds its project again.
pub fn resume_command(context: &Context, run_id: &str) -> String {
    let quoted = |path: &PathBuf| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    let folder = context.globals.directory.iter().map(|folder| format!(" -C {}", quoted(folder)));
    let config = context.globals.config.iter().map(|file| format!(" --config {}", quoted(file)));
    let ceilings = crate::policy::added_ceilings().into_iter().map(|file| format!(" --ceiling {}", quoted(&file)));
    format!("toolcell{} resume {run_id}", folder.chain(config).chain(ceilings).collect::<String>())
}
