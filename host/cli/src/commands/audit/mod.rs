//! `toolcell audit`

mod export;

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toolcell_core::policy::NameGlob;
use toolcell_core::text::{clip, harmless, one_line};
use toolcell_core::{Code, Error, Result, time};
use toolcell_store::audit::{Anchor, Cursor, Event, Filter, Head, MAX_PAGE, Record};
use toolcell_store::{Store, now};

use self::export::Format;
use super::read_input;
use crate::Exit;
use crate::context::Context;
use crate::output::{json_text, print, print_data, table, timestamp};

/// How many records a person is shown unless they ask for another number.
const SCREENFUL: usize = 30;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show this project's calls, oldest first
    List(Selection),
    /// Write this project's calls as JSON Lines or CSV, oldest first
    Export {
        #[command(flatten)]
        selection: Selection,
        /// Write to this file instead of stdout. A name that ends in .csv sets the format
        #[arg(long, short, alias = "out", value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Check the chain, and print its end for you to keep elsewhere
    Head,
    /// Check that no record was changed, removed or moved
    Verify {
        /// Also check that the chain still goes through this earlier head, or the one in this file
        #[arg(long, alias = "against", value_name = "HEAD")]
        head: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Selection {
    /// Only from this time on: 2h, "3 days ago", yesterday, 2027-01-31 or RFC 3339
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<String>,
    /// Only up to this time. A date includes its whole day
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<String>,
    /// Only this tool, the tools of this section, or those that match this glob
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only this caller's; your own are `local`
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Only `ok`, `failed`, or an error code such as `denied`
    #[arg(long)]
    outcome: Option<String>,
    /// Only the calls of this run
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Only the last N [default: 30 in a table, otherwise all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Every record of every project, with intents and answers
    #[arg(long)]
    all: bool,
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    let (store, project) = context.record().await?;
    // A commit that a crash cut short has no record until it is ended.
    if let Err(error) = toolcell_gate::recover(&toolcell_gate::Home::find()?, &store).await {
        tracing::warn!("{}", harmless(&error.to_string()));
    }
    let fields = |head: Head| json!({"records": head.seq, "head": head.hash});
    match command {
        Command::List(selection) => list(context, &store, &project, &selection).await,
        Command::Export { selection, output: Some(file) } => export(context, &store, &project, &selection, &file).await,
        Command::Export { selection, output: None } => {
            let format = selection.format.or((!context.output.json).then_some(Format::Jsonl));
            list(context, &store, &project, &Selection { format, ..selection }).await
        }
        Command::Head => {
            let head = store.verify().await?;
            context.output.success(fields(head), || head.to_string())
        }
        Command::Verify { head: kept } => {
            let head = match &kept {
                Some(kept) => store.verify_against(&anchor(kept)?).await?,
                None => store.verify().await?,
            };
            // After this, searches rest on nothing but the chain that was just checked.
            store.forget_index().await?;
            let kept = if kept.is_some() { ", and goes through the given head" } else { "" };
            let text = || format!("The chain of {} records is intact{kept}. It ends in {}.", head.seq, head.hash);
            context.output.success(fields(head), text)
        }
    }
}

/// A head, or the name of a file with one, as text or as `--json` prints it.
fn anchor(given: &str) -> Result<Anchor> {
    let is_file = given == "-" || (given.parse::<Anchor>().is_err() && Path::new(given).exists());
    let text = if is_file { read_input(given)? } else { given.into() };
    match text.parse::<Value>() {
        Ok(json) if json.is_object() => {
            format!("{}:{}", json["records"], json["head"].as_str().unwrap_or_default()).parse()
        }
        _ => text.parse(),
    }
}

impl Selection {
    fn filter(&self, project: &str) -> Result<Filter> {
        let moment = |text: &Option<String>| text.as_deref().map(|text| time::parse(text, now())).transpose();
        let (since, until) = (moment(&self.since)?.map(|it| it.start), moment(&self.until)?.map(|it| it.end));
        if since.zip(until).is_some_and(|(since, until)| since >= until) {
            return Err(Error::config("`--since` is later than `--until`").hint("swap them"));
        }
        let tool = self.tool.as_deref().map(|name| {
            let name = if name.contains('[') { name.into() } else { name.replace('-', "_") };
            let glob = if name.contains(['_', '*', '?', '[']) { name } else { format!("{{{name},{name}_*}}") };
            NameGlob::try_from(glob).map_err(|cause| Error::config(one_line(&cause)).hint("check `--tool`"))
        });
        let outcome = self.outcome.as_deref().map(|word| match word.trim().to_lowercase().replace('-', "_") {
            word if word == "error" => Ok(Filter::FAILED.into()),
            word if word == "ok" || word == Filter::FAILED || serde_json::from_value::<Code>(json!(word)).is_ok() => {
                Ok(word)
            }
            word => Err(Error::config(format!("`{}` is not an outcome", one_line(&clip(&word, 100))))
                .hint("give `ok`, `failed`, or an error code such as `denied`, `unconfirmed` or `timeout`")),
        });
        Ok(Filter {
            project: (!self.all).then(|| project.into()),
            tool: tool.transpose()?,
            caller: self.caller.clone(),
            outcome: outcome.transpose()?,
            run_id: self.run.clone(),
            since,
            until,
            every_event: self.all,
        })
    }

    fn is_narrowed(&self) -> bool {
        [&self.since, &self.until, &self.tool, &self.caller, &self.outcome, &self.run].iter().any(|it| it.is_some())
    }
}

/// Hands over the matches, or the `last` few, oldest first and a page at a time, so that a long
/// record takes no more memory than a short one. Gives their number.
async fn each_page(
    store: &Store,
    filter: &Filter,
    last: Option<usize>,
    mut take: impl FnMut(Vec<Record>) -> Result<()>,
) -> Result<usize> {
    let (mut start, mut count) = (last.is_none().then_some(Cursor::Oldest), 0);
    let (mut back, mut wanted) = (Some(Cursor::Newest), last.unwrap_or_default());
    while let Some(cursor) = back.filter(|_| wanted > 0) {
        let page = store.search(filter, cursor, wanted).await?;
        start = page.records.last().map(|oldest| Cursor::After(oldest.seq - 1)).or(start);
        (back, wanted) = (page.next, wanted - page.records.len());
    }
    let most = last.map_or(usize::MAX, |last| last - wanted);
    while let Some(cursor) = start.filter(|_| count < most) {
        let page = store.search(filter, cursor, MAX_PAGE.min(most - count)).await?;
        (start, count) = (page.next, count + page.records.len());
        take(page.records)?;
    }
    Ok(count)
}

async fn list(context: &Context, store: &Store, project: &str, selection: &Selection) -> Result<Exit> {
    let (filter, limit) = (selection.filter(project)?, selection.limit);
    if let Some(format) = selection.format {
        print_data(&format.header()?)?;
        each_page(store, &filter, limit, |records| print_data(&format.rows(&records)?)).await?;
    } else if context.output.json {
        let mut lead = r#"{"ok":true,"records":["#;
        let mut item = |record: &Record| Ok(std::mem::replace(&mut lead, ",").to_owned() + &json_text(record)?);
        each_page(store, &filter, limit, |records| {
            print_data(&records.iter().map(&mut item).collect::<Result<String>>()?)
        })
        .await?;
        print_data(&format!("{}]}}\n", lead.trim_end_matches(',')))?;
    } else {
        let mut rows = vec![];
        let keep = |records: Vec<Record>| {
            rows.extend(records.iter().map(row));
            Ok(())
        };
        print(&match each_page(store, &filter, limit.or(Some(SCREENFUL)), keep).await? {
            0 if selection.is_narrowed() => "No calls match.".into(),
            0 => "No calls yet.".into(),
            _ => table(["TIME", "CALL", "CALLER", "TOOL", "OUTCOME", "NOTES"], rows),
        })?;
    }
    Ok(Exit::Success)
}

/// The file appears whole or not at all, and only its owner can read it, since it holds arguments.
async fn export(context: &Context, store: &Store, project: &str, selection: &Selection, file: &Path) -> Result<Exit> {
    let is_csv = file.extension().is_some_and(|end| end.eq_ignore_ascii_case("csv"));
    let (filter, format) =
        (selection.filter(project)?, selection.format.unwrap_or(if is_csv { Format::Csv } else { Format::Jsonl }));
    let unwritable = |cause: std::io::Error| Error::unwritable(file.display(), &cause, "check `--output`");
    let path = context.folder()?.join(file);
    if path.symlink_metadata().is_ok_and(|about| !about.is_file()) {
        return Err(unwritable(std::io::Error::other("it is not a plain file"))
            .hint("leave `--output` out, and redirect stdout"));
    }
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)).map_err(unwritable)?;
    let mut write = |text: String| draft.write_all(text.as_bytes()).map_err(unwritable);
    write(format.header()?)?;
    let count = each_page(store, &filter, selection.limit, |records| write(format.rows(&records)?)).await?;
    draft.as_file().sync_all().map_err(unwritable)?;
    draft.persist(path).map_err(|failure| unwritable(failure.error))?;
    let name = file.display().to_string();
    context
        .output
        .success(json!({"file": name, "records": count}), || format!("Wrote {count} records to {}.", one_line(&name)))
}

fn row(Record { entry, .. }: &Record) -> [String; 6] {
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
    [
        timestamp(entry.time),
        entry.call_id.clone(),
        entry.caller.clone(),
        entry.tool.clone(),
        entry.outcome.clone(),
        notes.join("; ") + &more,
    ]
}
