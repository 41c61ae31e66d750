//! `toolcell audit`

use std::collections::{BTreeMap, HashSet};

use serde_json::json;
use toolcell_core::Result;
use toolcell_store::Store;
use toolcell_store::audit::{Entry, Event, Record};

use crate::Exit;
use crate::context::Context;
use crate::output::{json_text, print, print_data, table, timestamp};

/// How many records a person is shown unless they ask for another number.
const SCREENFUL: usize = 30;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show this project's calls, oldest first
    List {
        /// Only the last N [default: 30, or all with --json]
        #[arg(long, short = 'n', value_name = "N")]
        limit: Option<usize>,
        /// Every record of every project, with intents and answers
        #[arg(long)]
        all: bool,
    },
    /// Check that no record was changed, removed or moved
    Verify,
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    let store = context.store()?;
    // A commit that a crash cut short has no record until it is ended.
    if let Err(error) = toolcell_gate::recover(&toolcell_gate::Home::find()?, &store).await {
        tracing::warn!("{}", toolcell_core::text::harmless(&error.to_string()));
    }
    let Command::List { limit, all } = command else {
        let head = store.verify().await?;
        let text = || format!("The chain of {} records is intact. It ends in {}.", head.seq, head.hash);
        return context.output.success(json!({"records": head.seq, "head": head.hash}), text);
    };
    let project = if all { None } else { Some(context.project_id()?) };
    let project = project.as_deref();
    match limit {
        None if context.output.json => stream(&store, project).await?,
        limit => {
            let records = last(&store, project, limit.unwrap_or(SCREENFUL)).await?;
            if context.output.json {
                return context.output.success(json!({ "records": records }), String::new);
            }
            let header = ["TIME", "CALL", "TOOL", "OUTCOME", "NOTES"];
            print(&if records.is_empty() { "No calls yet.".into() } else { table(header, records.iter().map(row)) })?;
        }
    }
    Ok(Exit::Success)
}

/// A project's list has one record for each call. An intent stands in for a call that never ended.
fn is_listed(entry: &Entry, project: &str) -> bool {
    entry.project == project && !matches!(entry.event, Event::Answer | Event::Resolve)
}

async fn last(store: &Store, project: Option<&str>, limit: usize) -> Result<Vec<Record>> {
    let (mut found, mut ended, mut before) = (vec![], HashSet::new(), i64::MAX);
    while found.len() < limit {
        let page = store.records_before(before).await?;
        let Some(oldest) = page.last() else { break };
        before = oldest.seq;
        found.extend(page.into_iter().filter(|Record { entry, .. }| {
            project.is_none_or(|project| {
                is_listed(entry, project) && (ended.insert(entry.call_id.clone()) || entry.event != Event::Intent)
            })
        }));
    }
    found.truncate(limit);
    found.reverse();
    Ok(found)
}

/// Prints a page at a time, so that a long record takes no more memory than a short one.
async fn stream(store: &Store, project: Option<&str>) -> Result<()> {
    let (mut lead, mut unended, mut after) = (r#"{"ok":true,"records":["#, BTreeMap::new(), 0);
    let mut emit = |records: Vec<Record>| {
        let mut text = String::new();
        for record in records {
            text += std::mem::replace(&mut lead, ",");
            text += &json_text(&record)?;
        }
        print_data(&text)
    };
    loop {
        let page = store.records_after(after).await?;
        let Some(newest) = page.last() else { break };
        after = newest.seq;
        let mut listed = vec![];
        for record in page {
            match project {
                None => listed.push(record),
                Some(project) if !is_listed(&record.entry, project) => {}
                Some(_) if record.entry.event == Event::Intent => {
                    _ = unended.insert(record.entry.call_id.clone(), record)
                }
                Some(_) => {
                    unended.remove(&record.entry.call_id);
                    listed.push(record);
                }
            }
        }
        emit(listed)?;
    }
    emit(unended.into_values().collect())?;
    print_data(&format!("{}]}}\n", lead.trim_end_matches(',')))
}

fn row(Record { entry, .. }: &Record) -> [String; 5] {
    let marks = [
        (entry.event == Event::Intent, "intent"),
        (entry.replayed, "replayed"),
        (entry.cached, "cached"),
        (entry.dry_run, "dry run"),
    ];
    let mut notes: Vec<String> = marks.into_iter().filter(|(is, _)| *is).map(|(_, mark)| mark.into()).collect();
    notes.extend(entry.effects.iter().map(ToString::to_string));
    notes.extend(entry.denied.iter().map(|denial| format!("denied {} {}", denial.access, denial.target)));
    notes.extend(entry.decisions.iter().cloned());
    let more = if notes.len() > 3 { format!("; {} more", notes.len() - 3) } else { String::new() };
    notes.truncate(3);
    [timestamp(entry.time), entry.call_id.clone(), entry.tool.clone(), entry.outcome.clone(), notes.join("; ") + &more]
}
