//! `toolcell store`.

use serde_json::json;
use toolcell_core::{Code, Error, Result};
use toolcell_gate::Home;

use crate::Exit;
use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy this machine's SQLite store, whole, to an empty PostgreSQL one
    Migrate {
        /// A postgres:// URL, or `env:NAME` that holds one [default: the config's store]
        #[arg(long, value_name = "URL")]
        to: Option<String>,
    },
}

pub async fn run(context: &Context, Command::Migrate { to }: Command) -> Result<Exit> {
    let (project, home, local) = (context.project().await?, Home::find()?, context.store()?);
    // Neither a commit that was cut short nor a broken chain is worth carrying over.
    toolcell_gate::recover(&home, &local).await?;
    let before = local.verify().await?;
    let (shared, imported) = project.migrate(&home, to.map(Into::into)).await?;
    let head = shared.verify().await?;
    if local.head().await? != head || before != head {
        return Err(Error::new(Code::Conflict, "a store was in use while it was copied, so the two differ")
            .hint("stop every toolcell process, drop the PostgreSQL schema, and migrate again"));
    }
    let rows: u64 = imported.0.values().sum();
    let next = if project.shares_its_store() { "" } else { "To use it, set `url` in [store].\n" };
    context.output.success(json!({ "tables": imported, "records": head.seq, "head": head.hash }), || {
        format!(
            "Copied {rows} rows. The chain is intact, with {} records. The SQLite store is unchanged.\n{next}",
            head.seq
        )
    })
}
