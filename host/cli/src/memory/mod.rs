//! The commands that read and change memories.

pub mod doctor;
mod everyday;
mod history;
mod show;
mod upkeep;

use toolcell_core::{Call, Result};
use toolcell_gate::Home;

use crate::Exit;
use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Remember, recall and forget, and roll any of it back
    Memory(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// Use the memories of a caller of the server, in place of your own
    #[arg(long, global = true, value_name = "NAME", default_value = Call::LOCAL, hide_default_value = true)]
    caller: String,
    /// Where the memories are kept
    #[arg(long, global = true, value_name = "NAME", value_parser = ["store", "redis"], default_value = "store")]
    backend: String,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    #[command(flatten)]
    Everyday(everyday::Command),
    #[command(flatten)]
    History(history::Command),
    #[command(flatten)]
    Upkeep(upkeep::Command),
}

#[derive(clap::Args)]
struct Place {
    /// The namespace; where memories are only read, `*` is all of them [default: default]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
}

pub async fn run(context: &Context, Command::Memory(Args { caller, backend, action }): Command) -> Result<Exit> {
    let (mut project, home) = (context.project().await?, Home::find()?);
    let store = context.attach(&mut project).await?;
    // A commit that a crash cut short may hold memories. Whatever stops it must not stop reading them.
    if let Err(error) = toolcell_gate::recover(&home, &store).await {
        tracing::warn!("{}", toolcell_core::text::harmless(&error.to_string()));
    }
    let mut memories = project.memories(&home, &store, &caller)?;
    if backend == "redis" {
        memories = memories.with_backend(std::sync::Arc::new(toolcell_memory::InRedis::new(&store)?));
    }
    match action {
        Action::Everyday(command) => Box::pin(everyday::run(context, &memories, command)).await,
        Action::History(command) => Box::pin(history::run(context, &memories, command)).await,
        Action::Upkeep(command) => Box::pin(upkeep::run(context, &memories, command)).await,
    }
}
