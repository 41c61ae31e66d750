//! `toolcell pin`

use std::fmt::Write;

use serde_json::json;
use toolcell_core::text::{harmless, harmless_json, one_line};
use toolcell_core::{Code, Error, Result};
use toolcell_gate::{Change, Definition, Gate, Review};

use crate::Exit;
use crate::context::Context;
use crate::output::{BOLD, DIM, GREEN, RED, YELLOW, note, print_json};
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Only these sections, instead of every remote one
    sections: Vec<String>,
    /// Change nothing, and fail if a server's tools differ from the lock
    #[arg(long)]
    check: bool,
}

pub async fn run(context: &Context, Args { mut sections, check }: Args) -> Result<Exit> {
    let gate = context.gate().await?;
    if sections.is_empty() {
        let remotes = gate.project().config.sections().filter(|(_, section)| section.source.is_remote());
        sections = remotes.map(|(name, _)| name.into()).collect();
    }
    let (mut reviews, mut failure) = (vec![], None);
    // A server that is down does not keep the others from being pinned.
    for review in futures::future::join_all(sections.iter().map(|name| gate.review(name))).await {
        let settled = match review {
            Ok(review) => (settle(context, &gate, &review, check).await, reviews.push(review)).0,
            Err(error) => Err(error),
        };
        if let Some(earlier) = settled.err().and_then(|error| failure.replace(error)) {
            tracing::error!("{}", harmless(&earlier.to_string()));
        }
    }
    match failure {
        Some(error) if context.output.json => {
            print_json(&json!({"ok": false, "error": error, "remotes": reviews})).map(|()| Exit::from(&error))
        }
        Some(error) => Err(error),
        None => context.output.success(json!({ "remotes": reviews }), || match reviews.is_empty() {
            true => "There is no remote server. Add a [tools.NAME] section with `source = \"mcp:https://…\"`.".into(),
            false => reviews.iter().map(|review| summary(review) + "\n").collect(),
        }),
    }
}

fn summary(review: &Review) -> String {
    let state = if review.up_to_date { "is as pinned" } else { "is now pinned in toolcell.lock" };
    format!("{BOLD}{}{BOLD:#} {state}", review.section)
}

/// Shows what differs, and pins it if the person agrees.
async fn settle(context: &Context, gate: &Gate, review: &Review, check: bool) -> Result<()> {
    let Review { section, url, changes, skipped, .. } = review;
    for (tool, reason) in skipped {
        tracing::warn!("`{}` of `{section}` is left out: {}", one_line(tool), one_line(reason));
    }
    if review.up_to_date {
        return Ok(());
    }
    let headline = format!("`{section}` runs at {}, and is not sandboxed", one_line(url));
    let terminal = Terminal::open().filter(|_| !check && !context.globals.yes);
    let shown: String = changes.iter().map(show).collect();
    let agreed = match terminal {
        Some(terminal) => {
            let answer =
                terminal.line(&format!("{shown}{BOLD}{headline}{BOLD:#}\nPin these definitions? [y/N] ")).await;
            matches!(answer.unwrap_or_default().to_lowercase().as_str(), "y" | "yes")
        }
        None => {
            if !context.output.json {
                note(format_args!("{shown}{BOLD}{headline}{BOLD:#}"));
            }
            !check && context.globals.yes
        }
    };
    if !agreed {
        let code = if check { Code::Conflict } else { Code::Unconfirmed };
        return Err(Error::new(
            code,
            format!("the tools of `{section}` differ from toolcell.lock, which was not changed"),
        )
        .hint(format!("read them, then run `toolcell pin {section}` at a terminal, or with `--yes`")));
    }
    gate.project().edit(gate.store(), |_, lock| review.accept(lock)).await.map(drop)
}

/// All that a model would be shown, since any of it can carry instructions.
fn show(Change { tool, pinned, listed }: &Change) -> String {
    let (style, word) = match (pinned, listed) {
        (None, _) => (GREEN, "new"),
        (_, None) => (RED, "gone"),
        _ => (YELLOW, "changed"),
    };
    let mut text = format!("{style}{word}{style:#} {BOLD}{}{BOLD:#}\n", one_line(tool));
    let [old, new] = [pinned, listed].map(|tool| tool.as_ref().map(lines).unwrap_or_default());
    for line in old.iter().filter(|line| listed.is_some() && !new.contains(line)) {
        let _ = writeln!(text, "{DIM}│{DIM:#} {RED}- {line}{RED:#}");
    }
    for line in &new {
        let _ = match pinned.is_some() && !old.contains(line) {
            true => writeln!(text, "{DIM}│{DIM:#} {GREEN}+ {line}{GREEN:#}"),
            false => writeln!(text, "{DIM}│{DIM:#}   {line}"),
        };
    }
    text
}

fn lines(tool: &Definition) -> Vec<String> {
    let mut lines: Vec<String> = tool.description.lines().map(|line| one_line(line).into()).collect();
    lines.push(format!("takes {}", harmless_json(&tool.input_schema.to_string())));
    lines.extend(tool.output_schema.iter().map(|schema| format!("gives {}", harmless_json(&schema.to_string()))));
    lines.extend(tool.label.map(|label| format!("the server calls it a {label} tool")));
    lines
}
