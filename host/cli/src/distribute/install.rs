//! `toolcell install` and `toolcell vendor`

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use toolcell_core::text::one_line;
use toolcell_core::{Error, Result};
use toolcell_registry::{Admission, Shelf, files};

use super::session::{Network, Session};
use crate::Exit;
use crate::context::Context;

pub async fn install(context: &Context, network: Network) -> Result<Exit> {
    let session = Session::open(context, network).await?;
    session.markets().await?;
    fetch_all(&session, None).await?;
    let tools = load_all(&session).await?;
    context.output.success(json!({ "installed": tools }), || match tools.is_empty() {
        true => "No tool comes from a registry. `toolcell add` adds one.".into(),
        false => format!("Installed {}.", names(&tools)),
    })
}

/// The folder is made anew, so that it holds what the lock names and nothing else.
pub async fn vendor(context: &Context, network: Network) -> Result<Exit> {
    let session = Session::open(context, network).await?;
    let root = session.project.root();
    if session.project.config.artifacts().next().is_none() {
        return Err(Error::config("no tool comes from a registry, so there is nothing to vendor")
            .hint("`toolcell add` adds one"));
    }
    let folder = root.join(Shelf::VENDOR);
    let failed = |cause| Error::storage(format_args!("write {}", folder.display()), cause).hint("check the folder");
    let scratch = tempfile::Builder::new().prefix(".toolcell-").tempdir_in(root).map_err(failed)?;
    let (new, old) = (scratch.path().join("new"), scratch.path().join("old"));
    fill(&session, &new).await?;
    if folder.symlink_metadata().is_ok() {
        fs::rename(&folder, &old).map_err(failed)?;
    }
    fs::rename(new, &folder).inspect_err(|_| _ = fs::rename(&old, &folder)).map_err(failed)?;
    let (tools, folder) = (load_all(&session).await?, folder.to_string_lossy());
    context.output.success(json!({"folder": folder, "vendored": tools}), || {
        format!("Copied {} into {}. The project now runs with no network.", names(&tools), one_line(&folder))
    })
}

/// Vendors into a new folder outside the project.
pub async fn vendor_into(context: &Context, folder: &Path) -> Result<()> {
    let session = Session::open(context, Network::default()).await?;
    fill(&session, folder).await?;
    load_all(&session).await.map(drop)
}

async fn fill(session: &Session, folder: &Path) -> Result<()> {
    // A checkout that changed line endings would change digests.
    files::write(&folder.join(".gitattributes"), b"* -text\n")?;
    session.markets().await?.iter().try_for_each(|market| market.vendor(folder))?;
    let fetched = crate::context::on_interrupt().run_until_cancelled_owned(fetch_all(session, Some(folder))).await;
    fetched.ok_or_else(|| Error::new(toolcell_core::Code::Cancelled, "it was interrupted").hint("run it again"))?
}

/// Fetches each pinned digest, never its tag, into the cache and into `vendor`.
async fn fetch_all(session: &Session, vendor: Option<&Path>) -> Result<()> {
    let (admission, config) = (session.admission(), &session.project.config);
    for (name, oci) in config.artifacts() {
        let fetch = async {
            let pinned = Admission::pinned(name, oci)?;
            let artifact = admission.pull(&session.transport, &pinned.source, Some(pinned.digest)).await?;
            admission.shelf.keep(&artifact)?;
            vendor.map(|folder| Shelf::keep_in(folder, &artifact)).transpose()
        };
        fetch.await.map_err(|error| config.in_section(name, error))?;
    }
    Ok(())
}

/// Loads each as a call would, which checks and compiles it.
async fn load_all(session: &Session) -> Result<Vec<Value>> {
    let Session { project, home, store, .. } = session;
    let (config, mut tools) = (&session.project.config, vec![]);
    for (name, oci) in config.artifacts() {
        project
            .load_pinned(home, store, session.sandbox()?, name, oci)
            .await
            .map_err(|error| config.in_section(name, error))?;
        let digest = format!("sha256:{}", Admission::pinned(name, oci)?.digest);
        tools.push(json!({"name": name, "source": oci.reference, "digest": digest}));
    }
    Ok(tools)
}

fn names(tools: &[Value]) -> String {
    tools.iter().filter_map(|tool| tool["name"].as_str()).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
