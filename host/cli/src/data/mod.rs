//! The commands for database connections.

mod template;

use serde_json::json;
pub use template::Template;
use toolcell_core::text::one_line;
use toolcell_core::{Error, Result};
use toolcell_gate::Gate;

use crate::Exit;
use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Bake the tables and columns that a data agent starts with
    #[command(subcommand)]
    Schema(Schema),
}

#[derive(clap::Subcommand)]
pub enum Schema {
    /// Read each connection's tables, and write them to its schema file
    Refresh {
        /// Only these connections
        connections: Vec<String>,
        /// Read what this PostgreSQL role can see
        #[arg(long)]
        role: Option<String>,
    },
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    let Command::Schema(Schema::Refresh { mut connections, role }) = command;
    let gate = context.gate().await?;
    if connections.is_empty() {
        connections.extend(gate.project().config.connections.keys().cloned());
    }
    if connections.is_empty() {
        return Err(Error::config("there is no connection").hint("add `[connections.NAME]`; docs/data.md shows how"));
    }
    let (mut baked, mut lines, mut failure) = (vec![], vec![], None);
    for name in connections {
        match async { gate.database(&name)?.bake(role.as_deref()).await }.await {
            Ok((file, schema)) => {
                let tables = schema.tables.len();
                let noun = if tables == 1 { "table" } else { "tables" };
                lines.push(format!("Wrote {tables} {noun} of {name} to {}.", one_line(&file.to_string_lossy())));
                baked.push(json!({"connection": name, "file": file, "tables": tables}));
            }
            // The others are still brought up to date.
            Err(error) => failure.replace(error).iter().for_each(|earlier| tracing::error!("{earlier}")),
        }
    }
    match failure {
        Some(error) => Err(error),
        None => context.output.success(json!({ "schemas": baked }), || lines.join("\n")),
    }
}

/// For `doctor`. A server on another machine is contacted only with `call`.
pub async fn check(gate: &Gate, name: &str, call: bool) -> Result<String> {
    let database = gate.database(name)?;
    database.config().secrets().try_for_each(|source| gate.secrets().check(source))?;
    let baked =
        database.baked()?.map_or_else(String::new, |schema| format!("; {} tables are baked", schema.tables.len()));
    let found = match call || database.is_local()? {
        true => database.check().await?,
        false => format!("{}; `--call` tries it", database.location()?),
    };
    Ok(found + &baked)
}
