//! From the flags and the config to an agent.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use toolcell_agent::{Agent, CancellationToken, Controls, Owner, Start};
use toolcell_core::config::Span;
use toolcell_core::{Call, Code, Error, Result};
use toolcell_effects::secrets::Scrubber;
use toolcell_gate::{Gate, Home, Project};
use toolcell_runtime::{Host, Overrides};
pub use toolcell_runtime::{events_file, providers};

use super::console::Console;
use crate::context::Context;
use crate::output::quoted;

/// The flags of every command that drives a run.
#[derive(Clone, clap::Args)]
pub struct Options {
    /// Run the agent under [agents.NAME] instead of the one under [agent]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Use this model instead of the config's, as provider/model
    #[arg(short, long)]
    model: Option<String>,
    /// Use these instructions instead of the config's
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Choose steps with native, react, plan, or a tool that plans
    #[arg(long, value_name = "NAME")]
    planner: Option<String>,
    /// Recall before the run and remember after it: `store`, `redis`, `in-memory` or `none`
    #[arg(long, value_name = "BACKEND")]
    memory: Option<String>,
    /// Ignore any toolcell.toml and .env
    #[arg(long)]
    pub standalone: bool,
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

/// The arguments of a command that looks at what runs have left.
#[derive(clap::Args)]
pub struct Lookup<C: clap::Subcommand> {
    #[command(subcommand)]
    pub command: Option<C>,
    /// Those of `--standalone` runs in this folder
    #[arg(long, global = true)]
    pub standalone: bool,
}

pub fn seconds_or_span(text: &str) -> Result<Span, String> {
    if text.parse::<f64>().is_ok() { format!("{text}s").parse() } else { text.parse() }
}

/// An agent on the project's gate.
pub struct Runner {
    pub agent: Agent,
    pub gate: Gate,
    pub owner: Owner,
    pub timeout: Option<Span>,
    standalone: bool,
}

impl Runner {
    /// For a resume, the run's `start` fills in the flags that are not given.
    pub async fn open(
        context: &Context,
        mut project: Project,
        options: &Options,
        start: Option<&Start>,
    ) -> Result<Self> {
        let Options { agent, model, system, planner, memory, timeout, events, standalone, .. } = options.clone();
        let given = Overrides { agent, model, system, planner, memory, timeout, offline: false };
        let overrides = start.into_iter().fold(given, Overrides::or_kept);
        let events = events.map(Ok).or_else(|| events_file(&project)).transpose()?;
        project.hidden.extend(events.iter().flat_map(std::path::absolute));
        let host = Host::with_events(context.gate_for(project).await?, events).on_engine()?;
        // A name that the command line got wrong is bad usage.
        let as_usage =
            |error: Error| if error.code == Code::NotFound { Error { code: Code::Config, ..error } } else { error };
        let agent = host.agent_with(&overrides, Call::LOCAL, None).map_err(as_usage)?;
        let (timeout, owner) = (agent.root().config().timeout, host.owner(Call::LOCAL));
        Ok(Self { agent, gate: host.gate().clone(), owner, timeout, standalone })
    }

    /// What a resume needs to find the run's project again.
    pub fn metadata(&self) -> Value {
        json!({ "standalone": self.standalone })
    }

    pub fn controls(&self, context: &Context, console: &Arc<Console>, cancel: CancellationToken) -> Controls {
        let (yes, approver) = (context.globals.yes, context.approver());
        Controls { yes, approver, sinks: vec![console.clone()], cancel, ..Controls::default() }
    }
}

pub async fn project(context: &Context, standalone: bool) -> Result<Project> {
    if standalone { Project::without_config(&context.folder()?) } else { context.project().await }
}

pub fn owner(project: &str) -> Owner {
    Owner { project: project.into(), caller: Call::LOCAL.into() }
}

/// Hides the project's secrets and keys.
pub fn redactor(project: &Project) -> Result<Scrubber> {
    Ok(toolcell_runtime::redactor(project, &Home::find()?.secrets(project)))
}

/// The command that goes on with a run, with the flag that finds its project again.
pub fn resume_command(context: &Context, run_id: &str) -> String {
    let folder = context.globals.directory.iter().map(|folder| format!(" -C {}", quoted(folder)));
    let config = context.globals.config.iter().map(|file| format!(" --config {}", quoted(file)));
    let ceilings = crate::policy::added_ceilings().into_iter().map(|file| format!(" --ceiling {}", quoted(&file)));
    format!("toolcell{} resume {run_id}", folder.chain(config).chain(ceilings).collect::<String>())
}
