//! The commands for running on several machines.

mod deploy;
pub mod doctor;
mod store;
mod worker;

use toolcell_core::Result;

use crate::Exit;
use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a folder that runs this project on a server, and print the command that ships it
    Deploy(deploy::Args),
    /// Move the store to PostgreSQL
    #[command(subcommand)]
    Store(store::Command),
    /// Drive the runs that Temporal hands out, for a config with [engine]
    Worker,
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    match command {
        Command::Deploy(args) => deploy::run(context, args).await,
        Command::Worker => worker::run(context).await,
        Command::Store(command) => store::run(context, command).await,
    }
}
