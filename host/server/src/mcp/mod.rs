//! The Model Context Protocol, revision 2026-07-28 and the older ones.
#![expect(deprecated, reason = "the newest revision deprecates logging, which clients of the older ones use")]

mod exchange;
mod shapes;
mod stdio;

use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, LoggingLevel, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, SetLevelRequestParams,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio_util::sync::CancellationToken;
use toolcell_core::text::harmless;
use toolcell_core::{Code, Error, Result};
use toolcell_gate::Gate;

/// How long a list of tools waits for components to compile. Clients give up after about a minute.
const LIST_PATIENCE: Duration = Duration::from_secs(25);
/// How long calls get to reach the record once the client has gone.
const DRAIN: Duration = Duration::from_secs(5);

struct Server {
    gate: Gate,
    /// Answers every question in advance.
    yes: bool,
    log_level: Mutex<LoggingLevel>,
    suspended: exchange::Suspended,
}

/// Serves on stdin and stdout until the client closes them or `stop` is cancelled.
pub async fn serve_stdio(gate: Gate, yes: bool, stop: CancellationToken) -> Result<()> {
    let loading = gate.clone();
    tokio::spawn(async move {
        for error in loading.sections().await.into_iter().filter_map(Result::err) {
            tracing::error!("{}", harmless(&error.to_string()));
        }
        loading.collect_if_due().await;
    });
    let server =
        Server { gate: gate.clone(), yes, log_level: LoggingLevel::Info.into(), suspended: Default::default() };
    match server.serve_with_ct(stdio::transport(), stop.clone()).await {
        Ok(running) => drop(running.waiting().await),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {}
        Err(cause) => {
            let error = Error::new(Code::Config, format!("the MCP handshake failed: {cause}"));
            return Err(error.hint("`toolcell mcp` is for an MCP client to start; `--print-config` shows how"));
        }
    }
    stop.cancel();
    let _ = tokio::time::timeout(DRAIN, gate.idle()).await;
    Ok(())
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities =
            ServerCapabilities::builder().enable_logging().enable_tools().enable_tool_list_changed().build();
        ServerConfig::new(capabilities).with_server_info(Implementation::new("toolcell", env!("CARGO_PKG_VERSION")))
    }

    /// A section that does not load leaves the others listed; calling one of its tools gives the cause.
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let gate = self.gate.clone();
        let mut loading = tokio::spawn(async move { drop(gate.sections().await) });
        if tokio::time::timeout(LIST_PATIENCE, &mut loading).await.is_err() {
            tokio::spawn(async move {
                let _ = loading.await;
                context.peer.notify_tool_list_changed().await
            });
        }
        Ok(ListToolsResult::with_all_items(self.gate.loaded_tools().iter().map(|tool| shapes::tool(tool)).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // Boxed, because rmcp copies the handler's future several times for each request.
        Box::pin(self.exchange(request, context)).await
    }

    async fn set_level(&self, request: SetLevelRequestParams, _: RequestContext<RoleServer>) -> Result<(), ErrorData> {
        *self.log_level.lock() = request.level;
        Ok(())
    }
}
