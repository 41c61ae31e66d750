//! The commands that run an agent, look at its runs, and set a project up.

mod ask;
mod chat;
mod console;
mod doctor;
mod init;
mod models;
mod piped;
mod runs;
mod sessions;
mod setup;
mod trace;
mod trees;

use clap::CommandFactory;
use serde_json::json;
use toolcell_core::Result;

pub use self::setup::resume_command;
pub use self::setup::seconds_or_span;
use crate::Exit;
use crate::args::Cli;
use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Have a model answer a prompt, with the tools
    Ask(ask::Args),
    /// Talk with a model that has the tools
    Chat(chat::Args),
    /// Go on with a run that stopped, repeating no effect and no paid reply
    Resume(ask::ResumeArgs),
    /// List, show, cancel and delete runs
    Runs(setup::Lookup<runs::Command>),
    /// List, show and delete sessions
    Sessions(setup::Lookup<sessions::Command>),
    /// List known models, with their windows and prices
    Models {
        /// Only those whose name contains this
        filter: Option<String>,
    },
    /// Write a toolcell.toml for this folder
    Init(init::Args),
    /// Check the config, tools and models, and say how to fix what is wrong
    Doctor(doctor::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    match command {
        Command::Ask(args) => ask::ask(context, args).await,
        Command::Chat(args) => chat::run(context, args).await,
        Command::Resume(args) => ask::resume(context, args).await,
        Command::Runs(args) => runs::run(context, args).await,
        Command::Sessions(args) => sessions::run(context, args).await,
        Command::Models { filter } => models::run(context, filter).await,
        Command::Init(args) => init::run(context, args).await,
        Command::Doctor(args) => doctor::run(context, args).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "toolcell", &mut script);
            let script = String::from_utf8_lossy(&script);
            context.output.success(json!({ "script": script }), || script.to_string())
        }
    }
}
