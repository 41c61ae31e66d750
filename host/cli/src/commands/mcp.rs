//! `toolcell mcp`

use serde_json::json;
use toolcell_core::{Error, Result};
use toolcell_gate::{Gate, Home};
use toolcell_server::telemetry::Telemetry;

use crate::Exit;
use crate::context::{Context, compiler, on_interrupt};

pub async fn run(context: &Context, print_config: bool) -> Result<Exit> {
    if print_config {
        return client_entry(context).await;
    }
    crate::stdout::check()?;
    // The terminal, if there is one, belongs to the client.
    let (project, needs_trust) = (context.trusted_project(None).await?, context.globals.config.is_none());
    let gates = Gate::follow(project, Home::find()?, context.store()?, compiler(), needs_trust).await?;
    let telemetry = Telemetry::traces_only();
    let served = toolcell_server::mcp::serve_stdio(gates.clone(), context.globals.yes, on_interrupt()).await;
    let gate = gates.borrow().clone();
    gate.hang_up().await;
    telemetry.finish().await;
    served.map(|()| Exit::Success)
}

/// Clients start a server in a folder of their own choosing, so every path is given in full.
async fn client_entry(context: &Context) -> Result<Exit> {
    let project = context.project().await?;
    let program =
        std::env::current_exe().map_err(|cause| Error::config(format!("cannot find this program: {cause}")))?;
    let (flag, path) = project.file().map_or(("--directory", project.root()), |file| ("--config", file));
    let ceilings =
        crate::policy::added_ceilings().into_iter().flat_map(|file| ["--ceiling".into(), file.display().to_string()]);
    let args: Vec<_> =
        [flag.into(), path.display().to_string()].into_iter().chain(ceilings).chain(["mcp".into()]).collect();
    let mut entry = json!({"command": program.to_string_lossy(), "args": args});
    if std::env::var_os("TOOLCELL_HOME").is_some() {
        entry["env"] = json!({"TOOLCELL_HOME": Home::find()?.state.to_string_lossy()});
    }
    let config = json!({"mcpServers": {"toolcell": entry}});
    context.output.success(&config, || format!("{config:#}"))
}
