//! The commands that publish, find and install tools.

mod add;
mod changes;
mod document;
mod grant;
mod index;
mod install;
mod publish;
mod review;
mod search;
mod session;
mod update;

pub use install::vendor_into;
pub use session::diagnose;
use toolcell_core::Result;

use self::session::Network;
use crate::Exit;
use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Review a tool from a registry or a marketplace, and add it to the project
    Add(add::Args),
    /// Review newer versions of the added tools, and move the lock to them
    Update(update::Args),
    /// Take a tool's section out of the config and the lock
    Remove {
        /// The section's name
        name: String,
    },
    /// Fetch everything that toolcell.lock names
    Install(Network),
    /// Copy everything that toolcell.lock names into the project, for a machine with no network
    Vendor(Network),
    /// Find tools in the configured marketplaces
    Search(search::Args),
    /// Push a tool to an OCI registry, and sign it
    Publish(publish::Args),
    /// Make a key pair for signing tools and indexes, in cosign's format
    Keygen {
        /// The files are NAME.key and NAME.pub
        #[arg(default_value = "cosign")]
        name: String,
    },
    /// Build a marketplace, or fetch the configured ones
    #[command(subcommand)]
    Index(index::Command),
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    match command {
        Command::Add(args) => add::run(context, args).await,
        Command::Update(args) => update::run(context, args).await,
        Command::Remove { name } => add::remove(context, &name).await,
        Command::Install(network) => install::install(context, network).await,
        Command::Vendor(network) => install::vendor(context, network).await,
        Command::Search(args) => search::run(context, args).await,
        Command::Publish(args) => publish::run(context, args).await,
        Command::Keygen { name } => publish::keygen(context, &name).await,
        Command::Index(index::Command::Build(args)) => index::build(context, args).await,
        Command::Index(index::Command::Refresh(network)) => search::refresh(context, network).await,
    }
}
