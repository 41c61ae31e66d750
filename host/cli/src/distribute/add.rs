//! `toolcell add` and `toolcell remove`

use serde_json::json;
use toolcell_core::config::{Config, Source};
use toolcell_core::lock::{Listed, Lock};
use toolcell_core::oci::Reference;
use toolcell_core::text::{clip, nearest, one_line, toml_string};
use toolcell_core::{Code, Error, Result};
use toolcell_gate::Project;

use super::grant::Grant;
use super::session::{Network, Session, warn};
use super::{document, review, search};
use crate::Exit;
use crate::context::Context;
use crate::output::note;

#[derive(clap::Args)]
pub struct Args {
    /// A reference such as ghcr.io/acme/tool:1.0, or a name in a marketplace
    #[arg(value_name = "REF")]
    what: String,
    /// The section's name, with which its tools' names start [default: the repository's]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    network: Network,
}

pub async fn run(context: &Context, Args { what, name, network }: Args) -> Result<Exit> {
    let session = Session::open(context, network).await?;
    let project = &session.project;
    let reference = Reference::is_meant(&what).then(|| parse(&what)).transpose()?;
    let markets = session.markets().await?;
    let (source, listing) = match reference {
        Some(reference) => (reference, None),
        None => search::find(&markets, &what).map(|(market, tool)| (tool.reference.clone(), Some((market, tool))))?,
    };
    let name = name.unwrap_or_else(|| section_name(listing.map_or(&source.repository, |(_, tool)| &tool.name)));
    Config::parse(&format!("tools.{}.source = 'x'", toml_string(&name)), "--name")?;
    check_free(project, &name)?;

    let mut candidate = session.examine(&source, listing.map(|(_, tool)| tool.digest), None).await?;
    candidate.pinned.listing = listing.map(|(market, tool)| Listed {
        marketplace: market.name.clone(),
        name: tool.name.clone(),
        serial: market.index.serial,
    });
    session.check_ceilings(&name, &candidate.pinned)?;
    let asked = candidate.pinned.declaration.capabilities.clone().unwrap_or_default();
    let mut grant = Grant::propose(&asked, &source, project.root());
    note(review::describe(&candidate) + &grant.describe(&name));
    for tool in candidate.pinned.declaration.tools.keys() {
        let tool = toolcell_core::manifest::full_name(&name, tool);
        if project.config.policy.approve.iter().any(|glob| glob.matches(&tool)) {
            warn(&format!("`policy.approve` already lets `{tool}` act without asking"));
        }
    }
    let consent = review::consent(context, &format!("Add it as `{name}`?"), grant.has_more()).await?;
    grant.settle(&name, &consent).await;

    let pinned = &candidate.pinned;
    let change = |text: &mut String, lock: &mut Lock| {
        if Config::parse(text, Config::FILE_NAME)?.tools.contains_key(&name) {
            return Err(changed_meanwhile(&name));
        }
        lock.tools.insert(name.clone(), pinned.clone().into());
        document::add(text, &name, &source, &grant.granted)
    };
    let file = project.edit(&session.store, change).await?.config.file().to_owned();
    let fields = json!({
        "name": name, "config": file, "source": source, "digest": format!("sha256:{}", pinned.digest),
        "verified": pinned.publisher.is_some(), "publisher": pinned.publisher.as_ref().map_or("unverified", |it| &it.name),
        "declaration": pinned.declaration, "granted": grant.granted, "withheld": grant.withheld,
    });
    context.output.success(fields, || {
        let by = pinned.publisher.as_ref().map_or("an unverified publisher", |it| &it.name);
        let is_new = project.file().is_none();
        let new = if is_new { "\nThe config is new, so `fs` and `time` now need sections of their own." } else { "" };
        format!("Added `{name}`, from {by}, to {}. `toolcell tools` lists its tools.{new}", one_line(&file))
    })
}

pub fn parse(text: &str) -> Result<Reference> {
    text.parse().map_err(|cause: String| match std::path::Path::new(text).is_file() {
        true => Error::config(cause).hint("a file needs no review: name it as the `source` of a section"),
        false => Error::config(cause).hint("write REGISTRY/REPOSITORY:TAG, or @sha256:… in place of the tag"),
    })
}

fn section_name(repository: &str) -> String {
    let last = repository.rsplit('/').next().unwrap_or_default();
    last.chars().filter(char::is_ascii_alphanumeric).take(32).collect()
}

fn check_free(project: &Project, name: &str) -> Result<()> {
    let Some(section) = project.file().and(project.config.tools.get(name)) else { return Ok(()) };
    let update = format!(", or review a new version with `toolcell update {name} [--to REF]`");
    let update = if matches!(section.source, Source::Oci(_)) { &update } else { "" };
    Err(Error::config(format!("there is a section `{name}` already, for {}", section.source))
        .hint(format!("choose another name with `--name`{update}")))
}

pub fn changed_meanwhile(name: &str) -> Error {
    Error::new(Code::Conflict, format!("`{name}` was changed by somebody else during the review")).hint("run it again")
}

pub fn no_such_section<'a>(name: &str, known: impl IntoIterator<Item = &'a String>) -> Error {
    let guess = nearest(name, known.into_iter().map(String::as_str));
    Error::new(Code::NotFound, format!("there is no section `{}`", clip(name, 100)))
        .hint(guess.map_or("give the NAME of a `[tools.NAME]`".into(), |guess| format!("did you mean `{guess}`?")))
}

/// It only takes access away, so it needs no trust, and gives none.
pub async fn remove(context: &Context, name: &str) -> Result<Exit> {
    let project = context.unchecked_project()?;
    let (sections, lock) = (&project.config.tools, &project.config.lock);
    let is_known = sections.contains_key(name) || lock.tools.contains_key(name) || lock.remotes.contains_key(name);
    if project.file().is_none() || !is_known {
        return Err(no_such_section(name, sections.keys().filter(|_| project.file().is_some())));
    }
    let change = |text: &mut String, lock: &mut Lock| {
        let _ = (lock.tools.remove(name), lock.remotes.remove(name));
        document::remove(text, name)
    };
    project.edit(&context.store()?, change).await?;
    context.output.success(json!({ "name": name }), || format!("Removed `{}`.", one_line(name)))
}
