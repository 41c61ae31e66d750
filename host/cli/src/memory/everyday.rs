//! Remembering, recalling and forgetting.

use serde_json::{Map, Value, json};
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, Result};
use toolcell_memory::{Fact, Item, Memories, Note, Pattern, Query};

use super::{Place, show};
use crate::Exit;
use crate::commands::read_input;
use crate::context::Context;
use crate::output::{print_data, table};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Store a memory, and print its id
    Remember {
        /// What to remember, or `-` to read it from stdin
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// A label to filter by; repeat it, or separate several with commas
        #[arg(short, long = "tag", alias = "tags", value_name = "TAG", value_delimiter = ',')]
        tags: Vec<String>,
        /// 1 to 10 [default: 5]
        #[arg(long, value_name = "N")]
        importance: Option<u8>,
        /// Stop recalling it after this long, such as 7d
        #[arg(long, aliases = ["ttl", "expires"], value_name = "SPAN")]
        expires_in: Option<String>,
        /// A JSON object to keep with it
        #[arg(long, value_name = "JSON", value_parser = object)]
        metadata: Option<Map<String, Value>>,
        /// Replace the memory that has this key
        #[arg(long)]
        key: Option<String>,
        /// Hide this memory from recall, as out of date
        #[arg(long, value_name = "ID")]
        supersedes: Option<String>,
        #[command(flatten)]
        place: Place,
    },
    /// Store a few-shot example for agents, and print its id
    Example {
        input: String,
        /// The answer to imitate
        output: String,
        /// The namespace [default: examples]
        #[arg(short, long, value_name = "NAME")]
        namespace: Option<String>,
    },
    /// Find the memories that fit a query best
    Recall {
        /// Plain words
        #[arg(allow_hyphen_values = true)]
        query: String,
        /// The lowest score, from 0 to 1
        #[arg(long, value_name = "SCORE")]
        threshold: Option<f32>,
        #[command(flatten)]
        filter: Filter,
    },
    /// List memories, the last written first
    List(Filter),
    /// Print the memory that has a key or an id
    Get {
        #[arg(value_name = "KEY_OR_ID")]
        name: String,
        #[command(flatten)]
        place: Place,
    },
    /// Forget a memory, a triple or a baseline
    Forget {
        id: String,
        /// Erase its text and history for good; this cannot be rolled back
        #[arg(long)]
        purge: bool,
        /// List what would be erased, and erase nothing
        #[arg(long, requires = "purge")]
        dry_run: bool,
    },
    /// Add and query facts in three parts
    #[command(subcommand, alias = "triples")]
    Triple(Triples),
}

#[derive(clap::Subcommand)]
pub(super) enum Triples {
    /// Store a triple, and print its id
    Add {
        subject: String,
        predicate: String,
        object: String,
        /// From 0 to 1 [default: 1]
        #[arg(long, value_name = "SHARE")]
        confidence: Option<f64>,
        /// The memory that it was drawn from; purging that purges the triple
        #[arg(long, value_name = "ID")]
        source: Option<String>,
        /// A JSON object to keep with it
        #[arg(long, value_name = "JSON", value_parser = object)]
        metadata: Option<Map<String, Value>>,
        #[command(flatten)]
        place: Place,
    },
    /// List the triples that have the given parts
    #[command(alias = "list")]
    Query {
        #[arg(long)]
        subject: Option<String>,
        #[arg(long)]
        predicate: Option<String>,
        #[arg(long)]
        object: Option<String>,
        /// The memory that they were drawn from
        #[arg(long, value_name = "ID")]
        source: Option<String>,
        #[command(flatten)]
        page: Page,
    },
}

#[derive(clap::Args)]
pub(super) struct Page {
    /// At most 1000 [default: 5 to recall, and 50 to list]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Skip this many
    #[arg(long, value_name = "N", default_value_t = 0)]
    offset: usize,
    /// As things stood at a time, such as "2 hours ago"
    #[arg(long, value_name = "TIME")]
    as_of: Option<String>,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub(super) struct Filter {
    /// Only those with one of these tags
    #[arg(short, long = "tag", alias = "tags", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
    /// Only those that are at least this important
    #[arg(long, value_name = "N")]
    min_importance: Option<u8>,
    /// Also those that were superseded
    #[arg(long)]
    superseded: bool,
    #[command(flatten)]
    page: Page,
}

impl Filter {
    fn query(self, memories: &Memories) -> Result<Query> {
        let Self { tags, min_importance, superseded, page: Page { limit, offset, as_of, place } } = self;
        let (as_of, namespace) = (as_of.map(|time| memories.time(&time)).transpose()?, place.namespace);
        Ok(Query { tags, min_importance, superseded, limit, offset, as_of, namespace, ..Query::default() })
    }
}

fn object(text: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text).map_err(|cause| format!("{cause}; write an object, such as '{{\"from\": \"chat\"}}'"))
}

pub(super) async fn run(context: &Context, memories: &Memories, command: Command) -> Result<Exit> {
    let output = context.output;
    match command {
        Command::Remember {
            text,
            tags,
            importance,
            expires_in,
            metadata,
            key,
            supersedes,
            place: Place { namespace },
        } => {
            let text = if text == "-" { read_input("-")?.trim_end().into() } else { text };
            let metadata = metadata.unwrap_or_default();
            let note = Note { text, namespace, tags, importance, expires_in, metadata, key, supersedes };
            let memory = memories.remember(note).await?;
            output.success(&memory, || memory.id.clone())
        }
        Command::Example { input, output: answer, namespace } => {
            let note = Note::of_example(&input, &answer);
            let memory = memories.remember(Note { namespace: namespace.or(note.namespace), ..note }).await?;
            output.success(&memory, || memory.id.clone())
        }
        Command::Recall { query, threshold, filter } => {
            let hits = memories.recall(&Query { query, threshold, ..filter.query(memories)? }).await?;
            output.success(json!({ "memories": hits }), || {
                let rows = hits
                    .iter()
                    .map(|hit| [format!("{:.2}", hit.score), hit.memory.id.clone(), show::memory(&hit.memory)]);
                show::unless_empty(&hits, "No memory fits.", || table(["SCORE", "ID", "MEMORY"], rows))
            })
        }
        Command::List(filter) => {
            let found = memories.list(&filter.query(memories)?).await?;
            output.success(json!({ "memories": found }), || {
                let rows =
                    found.iter().map(|memory| [memory.id.clone(), show::time(memory.updated), show::memory(memory)]);
                show::unless_empty(&found, "There are no memories here.", || table(["ID", "WRITTEN", "MEMORY"], rows))
            })
        }
        Command::Get { name, place } => {
            let item = match memories.value(place.namespace.as_deref(), &name).await? {
                Some(memory) => Item::Memory(memory),
                None => memories.get(&name).await.map_err(|error| match error.code {
                    Code::NotFound => {
                        Error { message: format!("no memory has the key or id `{}`", clip(&name, 100)), ..error }
                    }
                    _ => error,
                })?,
            };
            if output.json {
                output.success(&item, String::new)
            } else {
                print_data(&(item.summary() + "\n")).map(|()| Exit::Success)
            }
        }
        Command::Forget { id, purge: false, .. } => {
            let changed = memories.forget(&id).await?;
            output.success(&changed, || show::changed(&changed))
        }
        Command::Forget { id, dry_run, .. } => {
            let changed = memories.purge(&id, dry_run).await?;
            let verb = if dry_run { "would erase" } else { "erased" };
            let erased = changed.purged.iter().map(|id| format!("{verb} {id}\n"));
            let left =
                changed.still_in.iter().map(|id| format!("{id} has the same text; purge it too to erase that\n"));
            output.success(&changed, || erased.chain(left).collect())
        }
        Command::Triple(Triples::Add { subject, predicate, object, confidence, source, metadata, place }) => {
            let (metadata, namespace) = (metadata.unwrap_or_default(), place.namespace);
            let triple = memories
                .add_triple(Fact { subject, predicate, object, confidence, source, namespace, metadata })
                .await?;
            output.success(&triple, || triple.id.clone())
        }
        Command::Triple(Triples::Query {
            subject,
            predicate,
            object,
            source,
            page: Page { limit, offset, as_of, place },
        }) => {
            let (as_of, namespace) = (as_of.map(|time| memories.time(&time)).transpose()?, place.namespace);
            let found = memories
                .triples(&Pattern { subject, predicate, object, source, namespace, limit, offset, as_of })
                .await?;
            output.success(json!({ "triples": found }), || {
                let rows = found
                    .iter()
                    .cloned()
                    .map(|it| [it.id, it.subject, it.predicate, it.object, it.confidence.to_string()]);
                let header = ["ID", "SUBJECT", "PREDICATE", "OBJECT", "CONFIDENCE"];
                show::unless_empty(&found, "No triple fits.", || table(header, rows))
            })
        }
    }
}
