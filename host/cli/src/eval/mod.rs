//! The command that scores an agent.

use toolcell_core::Result;

use crate::Exit;
use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Command {}

pub async fn run(_context: &Context, command: Command) -> Result<Exit> {
    match command {}
}
