//! Looking back, and going back.

use serde_json::json;
use toolcell_core::Result;
use toolcell_memory::{Item, Memories, Timeline};

use super::show;
use crate::Exit;
use crate::context::Context;
use crate::output::table;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make every memory and triple what it was at a time, or before a run
    Rollback {
        /// A time such as "2 hours ago" or 2030-01-31T14:00:00Z, or the id of a run, call or change
        to: String,
        /// List what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Take back what one run, call or change did to memories, and keep later changes
    Undo { id: String },
    /// List changes, the newest first
    Timeline {
        /// Only those of this memory, or of this run, call or change
        id: Option<String>,
        /// From this time
        #[arg(long, value_name = "TIME")]
        since: Option<String>,
        /// Up to this time
        #[arg(long, value_name = "TIME")]
        until: Option<String>,
        /// At most 1000 [default: 100]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
        /// Skip this many
        #[arg(long, value_name = "N", default_value_t = 0)]
        offset: usize,
    },
    /// Show how memories and triples differ between two times
    Diff {
        /// A time, or the id of a run, call or change for the moment before it
        from: String,
        /// The same [default: now]
        to: Option<String>,
    },
}

pub(super) async fn run(context: &Context, memories: &Memories, command: Command) -> Result<Exit> {
    match command {
        Command::Rollback { to, dry_run } => {
            let changed = memories.rollback(memories.point(&to).await?, dry_run).await?;
            context.output.success(&changed, || show::changed(&changed))
        }
        Command::Undo { id } => {
            let change_id = memories.undo(&id).await?;
            context.output.success(json!({ "change_id": change_id }), || match &change_id {
                Some(id) => show::way_back(Some(id)),
                None => "Nothing is left to take back.".into(),
            })
        }
        Command::Timeline { id, since, until, limit, offset } => {
            let since = since.map(|time| memories.time(&time)).transpose()?;
            let until = until.map(|time| memories.time_until(&time)).transpose()?;
            let versions = memories.timeline(&Timeline { since, until, id, limit, offset }).await?;
            context.output.success(json!({ "versions": versions }), || {
                let rows = versions.iter().map(|version| {
                    let by = version.run.clone().unwrap_or_else(|| version.change.clone());
                    let said = version.item.as_ref().map(Item::summary).map(|text| show::short(&text));
                    [
                        show::time(version.time),
                        by,
                        version.operation.to_string(),
                        version.id.clone(),
                        said.unwrap_or_default(),
                    ]
                });
                show::unless_empty(&versions, "Nothing was changed.", || {
                    table(["TIME", "BY", "CHANGE", "ID", "MEMORY"], rows)
                })
            })
        }
        Command::Diff { from, to } => {
            let to = match to {
                Some(to) => Some(memories.point(&to).await?),
                None => None,
            };
            let changes = memories.diff(memories.point(&from).await?, to).await?;
            context.output.success(json!({ "changes": changes }), || show::differences(&changes))
        }
    }
}
