//! `toolcell undo`

use toolcell_core::Result;

use crate::Exit;
use crate::context::Context;
use crate::output::{DIM, YELLOW};

pub async fn run(context: &Context, id: &str, dry_run: bool) -> Result<Exit> {
    let undone = context.gate().await?.undo(id, dry_run).await?;
    context.output.success(&undone, || describe(&undone, dry_run))
}

pub fn describe(undone: &toolcell_gate::Undone, dry_run: bool) -> String {
    let mut lines: Vec<_> =
        undone.effects.iter().map(|effect| format!("{}{effect}", if dry_run { "would " } else { "" })).collect();
    if lines.is_empty() {
        lines.push("There are no file changes to take back.".into());
    }
    lines.extend(undone.not_undone.iter().map(|request| format!("{YELLOW}cannot take back{YELLOW:#} {request}")));
    lines.extend(undone.call_id.iter().map(|id| format!("{DIM}to redo: toolcell undo {id}{DIM:#}")));
    lines.join("\n")
}
