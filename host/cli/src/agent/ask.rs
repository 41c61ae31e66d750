//! `toolcell ask` and `toolcell resume`

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toolcell_agent::{Report, Run, Status, Task};
use toolcell_core::config::{Size, Span};
use toolcell_core::{Code, Error, Part, Result};
use toolcell_gate::Project;
use toolcell_models::{MAX_ATTACHMENT, attachment};

use super::console::Console;
use super::piped::{self, Need};
use super::setup::{self, Options, Runner};
use crate::Exit;
use crate::commands::read_input;
use crate::context::{Context, on_interrupt};
use crate::output::print_json;

const MAX_ATTACHMENTS: usize = 100;
const MAX_ATTACHED: Size = Size(64 << 20);

#[derive(clap::Args)]
pub struct Args {
    /// What to ask. Piped input is added to it, or stands in for it
    prompt: Vec<String>,
    /// Attach an image, a PDF or a text file; may be repeated
    #[arg(short, long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Answer in JSON that fits this JSON Schema, given as a file or inline
    #[arg(long, value_name = "FILE")]
    schema: Option<String>,
    /// Give the run this session's history, and add it as a turn
    #[arg(short, long, value_name = "NAME")]
    session: Option<String>,
    /// Name the run, so that a script can resume it
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct ResumeArgs {
    /// The run's id, as `toolcell runs list` shows it
    id: String,
    #[command(flatten)]
    options: Options,
}

pub async fn ask(context: &Context, args: Args) -> Result<Exit> {
    let project = setup::project(context, args.options.standalone).await?;
    let runner = Runner::open(context, project, &args.options, None).await?;
    let schema = args.schema.as_deref().map(schema).transpose()?;
    let mut prompt = attachments(&args.attach)?;
    prompt.extend(text(&args.prompt, runner.timeout).await?);
    if prompt.is_empty() {
        return Err(Error::config("there is no prompt").hint("write `toolcell ask \"QUESTION\"`, or pipe one in"));
    }
    let console = Console::new(context, args.options.quiet, schema.is_some());
    let (run_id, session, metadata) = (args.run_id, args.session, runner.metadata());
    let task = Task { prompt, run_id, session, schema, metadata, history: Vec::new() };
    let report = runner.agent.run(task, runner.controls(context, &console, on_interrupt())).await?;
    let exit = conclude(context, &console, &report);
    runner.gate.hang_up().await;
    runner.gate.collect_if_due().await;
    exit
}

pub async fn resume(context: &Context, ResumeArgs { id, mut options }: ResumeArgs) -> Result<Exit> {
    let here = Project::without_config(&context.folder()?)?;
    let alone = async || {
        let mut project = here.clone();
        context.attach(&mut project).await.map(|store| (store, String::from(project.id())))
    };
    let open = async |(store, project): (_, String)| Run::open(&store, &setup::owner(&project), &id).await;
    let place = if options.standalone { alone().await? } else { context.record().await? };
    let (run, home) = match open(place).await {
        // A standalone run belongs to its folder, whatever config lies above it.
        Err(error) if error.code == Code::NotFound => {
            (open(alone().await?).await.ok().filter(is_standalone).ok_or(error)?, here.clone())
        }
        found => (found?, if options.standalone { here.clone() } else { context.unchecked_project()? }),
    };
    let console = Console::new(context, options.quiet, run.start().schema.is_some());
    let report = run.report()?;
    // This needs no model, so it needs no key.
    if report.status == Status::Completed {
        return conclude(context, &console, &report);
    }
    options.standalone |= is_standalone(&run);
    let project = if options.standalone { Project::without_config(home.root())? } else { context.project().await? };
    let runner = Runner::open(context, project, &options, Some(run.start())).await?;
    let report = runner.agent.resume(&id, runner.controls(context, &console, on_interrupt())).await?;
    let exit = conclude(context, &console, &report);
    runner.gate.hang_up().await;
    exit
}

fn is_standalone(run: &Run) -> bool {
    run.start().metadata["standalone"] == true
}

/// A report as `--json` gives it.
pub fn result_json(context: &Context, report: &Report) -> Value {
    let mut fields = serde_json::Map::from_iter([("ok".into(), report.error.is_none().into())]);
    let report =
        Report { error: report.error.as_ref().map(|error| with_way_on(context, report, error)), ..report.clone() };
    if let Value::Object(own) = json!(report) {
        fields.extend(own);
    }
    fields.into()
}

fn with_way_on(context: &Context, report: &Report, error: &Error) -> Error {
    let command = setup::resume_command(context, &report.run_id);
    error.clone().hint(match &error.hint {
        Some(hint) => format!("{hint}; then go on with `{command}`"),
        None => format!("go on with `{command}`"),
    })
}

/// Shows how a run ended.
pub fn conclude(context: &Context, console: &Console, report: &Report) -> Result<Exit> {
    let unshown = |error: Error| with_way_on(context, report, &error);
    console.finish(report).map_err(unshown)?;
    if context.output.json {
        print_json(&result_json(context, report)).map_err(unshown)?;
    } else if let Some(error) = &report.error {
        context.output.failure(&with_way_on(context, report, error));
    }
    Ok(report.error.as_ref().map_or(Exit::Success, Exit::from))
}

/// What was piped in, then the words. With `-` among them, stdin is read even from a terminal.
async fn text(words: &[String], timeout: Option<Span>) -> Result<Option<Part>> {
    let asked_for = words.iter().any(|word| word == "-");
    let words = words.iter().map(String::as_str).filter(|word| *word != "-").collect::<Vec<_>>().join(" ");
    let need = match (asked_for, words.trim().is_empty()) {
        (true, _) => Need::Asked,
        (false, true) => Need::Needed,
        (false, false) => Need::Optional,
    };
    let mut pieces = vec![piped::read(need, timeout).await?.trim_end().into(), words];
    pieces.retain(|piece| !piece.trim().is_empty());
    Ok((!pieces.is_empty()).then(|| Part::text(pieces.join("\n\n"))))
}

fn attachments(files: &[PathBuf]) -> Result<Vec<Part>> {
    let too_much = || {
        Error::config(format!("the attachments are more than {MAX_ATTACHMENTS} files or {MAX_ATTACHED}"))
            .hint("attach fewer, and let the model read the rest with its tools")
    };
    let mut total = 0;
    let attach = |(count, path): (usize, &PathBuf)| {
        let bytes = read_up_to(path, MAX_ATTACHMENT.0 + 1).map_err(|cause| {
            Error::config(format!("cannot read {}: {cause}", path.display())).hint("give `--attach` the path of a file")
        })?;
        total += bytes.len() as u64;
        if count == MAX_ATTACHMENTS || total > MAX_ATTACHED.0 {
            return Err(too_much());
        }
        attachment(&path.display().to_string(), &bytes)
    };
    files.iter().enumerate().map(attach).collect()
}

fn read_up_to(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes).map(|_| bytes)
}

fn schema(given: &str) -> Result<Value> {
    let text =
        if given.trim_start().starts_with('{') { given.into() } else { read_input(given.trim_start_matches('@'))? };
    serde_json::from_str(&text).map_err(|cause| {
        Error::config(format!("the schema is not JSON: {}", toolcell_core::file::json_fault(&cause, &text)))
            .hint("give `--schema` a JSON Schema, or a file with one")
    })
}
