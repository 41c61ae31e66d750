//! `toolcell build`

use std::path::{Path, PathBuf};

use serde_json::json;
use toolcell_authoring::{Sources, Watcher};
use toolcell_core::config::{Config, Source};
use toolcell_core::text::one_line;
use toolcell_core::{Code, Error, Result};
use toolcell_gate::{Component, Home, Project, source_of};

use crate::Exit;
use crate::context::{Context, compiler};
use crate::output::{BOLD, DIM, note};

#[derive(clap::Args)]
pub struct Args {
    /// The tool's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Write the component here, instead of to NAME.wasm in that folder
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Go on, and build again whenever a file changes
    #[arg(long)]
    watch: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let sources = Sources::find(&args.folder)?;
    let file = match &args.out {
        Some(file) => context.folder()?.join(file),
        None => output_of(&sources.folder)?,
    };
    let watched = args.watch.then_some(sources.folder.as_path());
    repeat(context, watched, Some(&file), async || once(context, &sources, &file).await).await
}

/// Does `work` once or, given a folder to watch, after every change there but to `output`, whatever came of the last.
pub async fn repeat(
    context: &Context,
    watched: Option<&Path>,
    output: Option<&Path>,
    work: impl AsyncFn() -> Result<Exit>,
) -> Result<Exit> {
    let Some(folder) = watched else { return work().await };
    let mut watcher = Watcher::new(folder, output);
    loop {
        if let Err(error) = work().await {
            context.output.failure(&error);
        }
        note(format_args!("{DIM}watching for changes; Ctrl-C ends it{DIM:#}"));
        watcher.wait();
    }
}

async fn once(context: &Context, sources: &Sources, file: &Path) -> Result<Exit> {
    let (component, size) = build(context, sources, file).await?;
    let tools: Vec<_> = component.manifest().tools.iter().map(|tool| tool.name.replace('-', "_")).collect();
    let (path, digest) = (file.to_string_lossy(), format!("sha256:{}", component.digest()));
    let language = sources.language.names()[0];
    let fields = json!({"file": path, "language": language, "bytes": size, "digest": digest, "tools": tools});
    let shown = file.strip_prefix(context.folder()?).unwrap_or(file).to_string_lossy();
    context.output.success(fields, || {
        let (shown, tools) = (one_line(&shown), tools.join(", "));
        format!("Built {BOLD}{shown}{BOLD:#} ({} KiB): {tools}", size.div_ceil(1024))
    })
}

/// The config only names the file, so it need not be trusted.
pub fn output_of(folder: &Path) -> Result<PathBuf> {
    let file = folder.join(Config::FILE_NAME);
    let project = file.exists().then(|| Project::load(&file)).transpose()?;
    Ok(Sources::output(folder, project.as_ref().map(|project| &project.config)))
}

/// Only a component that loads replaces `file`. Loading also compiles it, so that its first call is fast.
pub async fn build(context: &Context, sources: &Sources, file: &Path) -> Result<(Component, usize)> {
    let built = sources.build(context.output.json)?;
    let source = source_of(&Source::File(built.file.clone()), &sources.folder)?;
    let loaded = Home::find()?.sandbox(compiler())?.load(source).await;
    let component = loaded.map_err(|error| match error.code {
        Code::Config => Error { code: Code::Build, ..error },
        _ => error,
    })?;
    Ok((component, built.install(file)?))
}
