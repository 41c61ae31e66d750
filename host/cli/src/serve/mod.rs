//! `toolcell serve` and `toolcell key`

mod key;

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use serde_json::json;
use toolcell_core::config::server::TOKEN_VARIABLE;
use toolcell_core::text::one_line;
use toolcell_core::{Error, Result};
use toolcell_gate::{Gate, Home};
use toolcell_server::http::{App, Options, bind, new_token};
use toolcell_server::telemetry::Telemetry;

use crate::Exit;
use crate::context::{Context, compiler, on_interrupt};

/// A shorter token could be guessed.
const STRONG_TOKEN: usize = 16;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve the tools, the agents and the console over HTTP
    Serve {
        /// HOST:PORT, or a port on loopback; port 0 takes a free one
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7411", value_parser = address)]
        listen: SocketAddr,
    },
    /// Make keys for the callers of `serve`
    #[command(subcommand)]
    Key(key::Command),
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or("write HOST:PORT, such as 127.0.0.1:7411 or [::]:8080")
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    match command {
        Command::Serve { listen } => serve(context, listen).await,
        Command::Key(command) => key::run(context, command),
    }
}

async fn serve(context: &Context, listen: SocketAddr) -> Result<Exit> {
    let (project, needs_trust) = (context.project().await?, context.globals.config.is_none());
    let unusable = |cause| {
        Error::config(format!("cannot listen on {listen}: {cause}")).hint("give `--listen` another address or port")
    };
    let listener = bind(listen).map_err(unusable)?;
    let address = listener.local_addr().map_err(unusable)?;

    let (given, config) = (project.env().get(TOKEN_VARIABLE), &project.config.server);
    // A team's server writes to a log, where the token of the machine's own user must not go.
    let token = (given.is_none() && !config.is_for_a_team()).then(new_token);
    if !address.ip().is_loopback() {
        if given.is_some_and(|token| token.len() < STRONG_TOKEN) {
            tracing::warn!("`{TOKEN_VARIABLE}` is short enough to guess; use {STRONG_TOKEN} or more random characters");
        }
        if config.url.as_ref().is_none_or(|url| url.origin.starts_with("http:")) {
            tracing::warn!("tokens reach {address} in plain HTTP; put TLS in front of it, and set `url` in [server]");
        }
    }
    let reachable: IpAddr = if address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { address.ip() };
    let url = format!("http://{}", SocketAddr::new(reachable, address.port()));
    let site = config.url.as_ref().map_or_else(|| url.clone(), ToString::to_string);
    let console = format!("{site}/{}", token.as_ref().map_or_else(String::new, |token| format!("#token={token}")));
    let way_in = match (&token, given) {
        (Some(_), _) => format!("the token in that link, as a bearer; `{TOKEN_VARIABLE}` sets one that lasts"),
        (None, Some(_)) => format!("`{TOKEN_VARIABLE}`, as a bearer"),
        (None, None) => "as [server] says".into(),
    };
    let name = one_line(project.id()).into_owned();

    let gates = Gate::follow(project, Home::find()?, context.store()?, compiler(), needs_trust).await?;
    let app =
        App::new(gates.clone(), Options { address, token, yes: context.globals.yes, stop: on_interrupt() }).await?;
    context.output.success(json!({"url": url, "console": console}), || {
        format!("Serving {name} on {url}\n  console  {console}\n  MCP      {site}/mcp\n  API      {site}/openapi.json\n  sign in  {way_in}")
    })?;
    let telemetry = Telemetry::with_metrics();
    app.serve(listener).await;
    let gate = gates.borrow().clone();
    gate.hang_up().await;
    telemetry.finish().await;
    Ok(Exit::Success)
}
