//! `toolcell deploy`: a folder that holds all that a server needs, and none of its secrets.

mod bundle;
mod contents;
mod targets;
mod variables;

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use serde_json::json;
use toolcell_core::config::Config;
use toolcell_core::text::one_line;
use toolcell_core::{Error, Result};
use toolcell_gate::{Home, Project};

use self::bundle::Bundle;
use self::targets::{Plan, Target};
use crate::Exit;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, ignore_case = true)]
    target: Target,
    /// The folder to write [default: deploy/TARGET in the project]
    #[arg(short, long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// The name of the service [default: the project's folder]
    #[arg(long, value_parser = label)]
    name: Option<String>,
    /// Also copy this file or folder of the project, such as data that a tool reads
    #[arg(long, value_name = "PATH")]
    include: Vec<PathBuf>,
    /// Where callers will reach the server, such as https://tools.example.com
    #[arg(long)]
    url: Option<String>,
    /// The Linux build of toolcell to ship [default: this one]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// The image to build, for docker and kubernetes [default: NAME:latest]
    #[arg(long, value_parser = image)]
    image: Option<String>,
    /// For kubernetes
    #[arg(long, default_value = "default", value_parser = label)]
    namespace: String,
    /// For kubernetes [default: 2 with a PostgreSQL store, else 1]
    #[arg(long)]
    replicas: Option<NonZeroU16>,
}

/// Every target takes such a name as it is, and none gives it a meaning.
fn label(text: &str) -> Result<String, &'static str> {
    let is_legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let fits =
        (2..=30).contains(&text.len()) && text.starts_with(|c: char| c.is_ascii_lowercase()) && !text.ends_with('-');
    (fits && text.chars().all(is_legal))
        .then(|| text.into())
        .ok_or("use 2 to 30 lowercase letters, digits and `-`, with a letter first")
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-/:".contains(c);
    (text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_legal))
        .then(|| text.into())
        .ok_or("write it as REGISTRY/NAME:TAG")
}

fn name_of(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    label(name.replace(|c: char| !c.is_ascii_alphanumeric(), "-").trim_matches('-'))
        .unwrap_or_else(|_| "toolcell".into())
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let project = context.project().await?;
    let file =
        project.file().ok_or_else(|| Error::config("there is no config to deploy").hint("run `toolcell init`"))?;
    let shared = project.shares_its_store();
    let replicas = args.replicas.map_or(if shared { 2 } else { 1 }, u16::from);
    if replicas > 1 && !shared {
        return Err(Error::config("replicas with a SQLite store each would repeat one another's effects")
            .hint("set `url` in [store] to a PostgreSQL server, or deploy one replica"));
    }
    let engine = Some(&project.config.engine).filter(|engine| engine.temporal.is_some());
    if engine.is_some() && args.binary.is_none() {
        toolcell_runtime::check_engine_build()?;
    }
    let out = args.out.unwrap_or_else(|| project.root().join("deploy").join(args.target.name()));
    let (bundle, name) = (Bundle::begin(&out)?, args.name.unwrap_or_else(|| name_of(project.root())));

    let text = crate::commands::read_input(&file.to_string_lossy())?;
    let mut config = text.parse().map_err(|cause| Error::config(format!("{} has changed: {cause}", file.display())))?;
    let mut notes = contents::copy(context, &project, &mut config, &args.include, &bundle).await?;
    let plan = Plan {
        image: args.image.unwrap_or_else(|| format!("{name}:latest")),
        variables: variables::refer(&project, &mut config),
        drain: project.config.server.drain.map(|span| span.0),
        worker: engine.map(|engine| engine.drain.0),
        target: args.target,
        namespace: args.namespace,
        name,
        replicas,
    };
    plan.adapt(&mut config, args.url.as_deref());
    let config = config.to_string();
    if toolcell_runtime::redactor(&project, &Home::find()?.secrets(&project)).text(&config) != config {
        return Err(Error::config(format!("{} holds the value of a secret", file.display()))
            .hint("remove it, also from comments, and name the secret as `env:NAME`"));
    }
    let written = bundle.write(Path::new(contents::PROJECT).join(Config::FILE_NAME), config)?;
    let bundled = Project::load(&written).map_err(|error| error.at("the bundle's config"))?;
    plan.write(&bundle, args.binary.as_deref())?;
    notes.extend(plan.notes(&bundled, shared));
    let folder = bundle.finish()?;

    let (command, folder) = (plan.ship(&folder), folder.to_string_lossy());
    let fields = json!({"folder": folder, "command": command, "secrets": plan.variables, "notes": notes});
    context.output.success(fields, || {
        let notes: String = notes.iter().map(|note| format!("\n- {}", one_line(note))).collect();
        let names = plan.variables.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        format!(
            "Wrote {}.{notes}\n\n{} {names}. Then ship it:\n\n{command}",
            one_line(&folder),
            plan.where_secrets_go()
        )
    })
}
