//! Checking memories, tidying them, and moving them in and out.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde_json::json;
use toolcell_core::text::one_line;
use toolcell_core::{Code, Error, Result};
use toolcell_memory::{DEFAULT_SIMILARITY, Health, Item, Memories};

use super::{Place, show};
use crate::Exit;
use crate::commands::read_text;
use crate::context::Context;
use crate::output::{json_text, print, print_data, print_json, table};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Score recall against the baselines, freshness and consistency
    Eval {
        /// Fail if the score, from 0 to 1, is lower
        #[arg(long, value_name = "SCORE", value_parser = share)]
        min_score: Option<f64>,
        /// Measure drift from this time
        #[arg(long, value_name = "TIME", default_value = "7 days ago")]
        since: String,
        /// Only this namespace
        #[arg(short, long, value_name = "NAME", default_value = "*")]
        namespace: String,
    },
    /// Save and list what `eval` expects queries to recall
    #[command(subcommand, alias = "baselines")]
    Baseline(Baselines),
    /// Merge near-duplicates, in a way that can be rolled back
    Consolidate {
        /// How alike they must be, from 0 to 1
        #[arg(long, alias = "threshold", value_name = "SHARE", default_value_t = DEFAULT_SIMILARITY)]
        similarity: f64,
        /// List what would be merged, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Only this namespace
        #[arg(short, long, value_name = "NAME", default_value = "*")]
        namespace: String,
    },
    /// Write memories, triples and baselines as JSON Lines
    Export {
        /// [default: stdout]
        file: Option<PathBuf>,
        /// Only this namespace
        #[arg(short, long, value_name = "NAME", default_value = "*")]
        namespace: String,
    },
    /// Read JSON Lines, as `export` writes them; a line needs only `text`
    Import {
        /// A file, or `-` for stdin
        file: String,
        /// Check the file and count what is new, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// For the lines that name none [default: default]
        #[arg(short, long, value_name = "NAME")]
        namespace: Option<String>,
    },
    /// Embed and index now whatever the next recall would have to
    Index {
        /// First delete the index and the vectors of every model
        #[arg(long)]
        afresh: bool,
    },
}

#[derive(clap::Subcommand)]
pub(super) enum Baselines {
    /// Save what a query should recall first
    Add {
        query: String,
        /// The id of a memory, or some of its text
        expected: String,
        #[command(flatten)]
        place: Place,
    },
    /// List the baselines; `memory forget` removes one
    List,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("write a number from 0 to 1, such as 0.7")
}

pub(super) async fn run(context: &Context, memories: &Memories, command: Command) -> Result<Exit> {
    let output = context.output;
    match command {
        Command::Eval { min_score, since, namespace } => {
            let health = memories.evaluate(Some(&namespace), memories.time(&since)?).await?;
            let Some(error) = min_score.and_then(|least| shortfall(&health, least)) else {
                return output.success(&health, || show::health(&health));
            };
            if !output.json {
                return print(&show::health(&health)).and(Err(error));
            }
            let mut report = json!(health);
            (report["ok"], report["error"]) = (false.into(), json!(error));
            print_json(&report).map(|()| Exit::Failure)
        }
        Command::Baseline(Baselines::Add { query, expected, place }) => {
            let baseline = memories.add_baseline(place.namespace.as_deref(), &query, &expected).await?;
            output.success(&baseline, || baseline.id.clone())
        }
        Command::Baseline(Baselines::List) => {
            let found = memories.baselines(Some("*")).await?;
            output.success(json!({ "baselines": found }), || {
                let rows = found.iter().cloned().map(|it| [it.id, it.namespace, it.query, it.expected]);
                show::unless_empty(&found, "There are no baselines.", || {
                    table(["ID", "NAMESPACE", "QUERY", "EXPECTED"], rows)
                })
            })
        }
        Command::Consolidate { similarity, dry_run, namespace } => {
            let (changed, merges) = memories.consolidate(Some(&namespace), similarity, dry_run).await?;
            output
                .success(json!({"change_id": changed.change_id, "merges": merges}), || show::merges(&merges, &changed))
        }
        Command::Export { file: Some(file), namespace } if file != Path::new("-") => {
            let count = export(memories, &namespace, &file).await?;
            output.success(json!({"file": file.to_string_lossy(), "exported": count}), || {
                format!("Wrote {count} to {}.", one_line(&file.to_string_lossy()))
            })
        }
        Command::Export { namespace, .. } if output.json => {
            let mut items = vec![];
            let keep = |item: &Item| {
                items.push(item.clone());
                Ok(())
            };
            memories.export(Some(&namespace), keep).await?;
            output.success(json!({ "items": items }), String::new)
        }
        Command::Export { namespace, .. } => memories
            .export(Some(&namespace), |item| print_data(&(json_text(item)? + "\n")))
            .await
            .map(|_| Exit::Success),
        Command::Import { file, dry_run, namespace } => {
            let name = if file == "-" { "stdin" } else { file.as_str() };
            let items =
                memories.read_items(read_text(&file, 1024, "split it")?.as_bytes(), name, namespace.as_deref())?;
            let read = items.len();
            let (change_id, imported) = memories.import(items, dry_run).await?;
            output.success(json!({"change_id": change_id, "imported": imported, "skipped": read - imported}), || {
                let verb = if dry_run { "Would import" } else { "Imported" };
                format!("{verb} {imported} of {read}.\n{}", show::way_back(change_id.as_deref()))
            })
        }
        Command::Index { afresh } => {
            let count = memories.index(afresh).await?;
            output.success(json!({ "memories": count }), || format!("{count} memories are ready to be recalled."))
        }
    }
}

/// Why the gate fails, if it does. An empty store would score 1, though nothing in it was checked.
fn shortfall(health: &Health, least: f64) -> Option<Error> {
    if health.score < least {
        let error = Error::new(Code::Test, format!("the score of {:.3} is below {least}", health.score));
        return Some(error.hint("see which baselines are missed, and which memories conflict"));
    }
    if health.baselines == 0 {
        tracing::warn!("there are no baselines, so recall was not checked; `toolcell memory baseline add` saves one");
    }
    (health.baselines == 0 && health.memories == 0 && least > 0.0).then(|| {
        Error::new(Code::Test, "there are no memories and no baselines to score")
            .hint("check the project and the namespace")
    })
}

/// The file is replaced only once it is whole, and only its owner can read it.
async fn export(memories: &Memories, namespace: &str, file: &Path) -> Result<usize> {
    let failed = |cause: io::Error| {
        Error::storage(format_args!("write {}", file.display()), cause)
            .hint("check the path, and that the disk has room")
    };
    let path = std::path::absolute(file).map_err(failed)?;
    let mut draft = BufWriter::new(tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)).map_err(failed)?);
    let count =
        memories.export(Some(namespace), |item| writeln!(draft, "{}", json_text(item)?).map_err(failed)).await?;
    let draft = draft.into_inner().map_err(|cause| failed(cause.into_error()))?;
    draft.as_file().sync_all().map_err(failed)?;
    draft.persist(&path).map(|_| count).map_err(|cause| failed(cause.error))
}
