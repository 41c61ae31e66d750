//! `toolcell secret`

use std::io::IsTerminal;

use serde_json::json;
use toolcell_core::{Code, Error, Result};
use toolcell_gate::Home;

use super::read_input;
use crate::Exit;
use crate::context::Context;
use crate::terminal::Terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a secret, typed unseen or read from stdin. It is never an argument, which others could see
    Set { name: String },
    /// Show the names of the stored secrets
    List,
    /// Delete a stored secret
    Remove { name: String },
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    let secrets = Home::find()?.secrets(&context.unchecked_project()?);
    match command {
        Command::Set { name } => {
            let value = match Terminal::open().filter(|_| std::io::stdin().is_terminal()) {
                Some(terminal) => terminal.hidden_line("Value (not shown): ").await.unwrap_or_default(),
                None => read_input("-")?,
            };
            secrets.set(&name, &value)?;
            context.output.success(json!({ "name": name }), || format!("Stored. Use it with from = \"secret:{name}\"."))
        }
        Command::List => {
            let names = secrets.names()?;
            context.output.success(json!({ "secrets": names }), || names.join("\n"))
        }
        Command::Remove { name } if secrets.remove(&name)? => {
            context.output.success(json!({ "name": name }), || "Removed.".into())
        }
        Command::Remove { name } => Err(Error::new(Code::NotFound, format!("no secret `{name}` is stored"))
            .hint("`toolcell secret list` shows them")),
    }
}
