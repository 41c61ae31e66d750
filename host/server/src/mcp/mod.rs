//! The Model Context Protocol, revision 2026-07-28 and the older ones.
#![expect(deprecated, reason = "the newest revision deprecates logging, which clients of the older ones use")]

mod exchange;
mod lines;
mod shapes;
mod stdio;

use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, LoggingLevel, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, SetLevelRequestParams, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, ServerInitializeError, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use toolcell_core::{Code, Error, Result};
use toolcell_gate::Gate;

/// How long a list of tools waits for components to compile. Clients give up after about a minute.
const LIST_PATIENCE: Duration = Duration::from_secs(25);
/// How long calls get to reach the record once the client has gone.
const DRAIN: Duration = Duration::from_secs(5);

struct Server {
    /// The latest is the one in force.
    gates: watch::Receiver<Gate>,
    /// Marked whenever the list of tools may have changed.
    changes: watch::Sender<()>,
    /// Cancelled once no more requests can come.
    ended: CancellationToken,
    /// Answers every question in advance.
    yes: bool,
    log_level: Mutex<LoggingLevel>,
    suspended: exchange::Suspended,
}

/// Serves on stdin and stdout until the client closes them or `stop` is cancelled.
pub async fn serve_stdio(gates: watch::Receiver<Gate>, yes: bool, stop: CancellationToken) -> Result<()> {
    let changes = watch::Sender::new(());
    let (mut swaps, announce) = (gates.clone(), changes.clone());
    tokio::spawn(async move {
        while swaps.changed().await.is_ok() {
            announce.send_replace(());
        }
    });
    let (ended, log_level) = (stop.child_token(), LoggingLevel::Info.into());
    let transport = stdio::Stdio::new(ended.clone());
    let server = Server { gates: gates.clone(), changes, ended, yes, log_level, suspended: Default::default() };
    match server.serve_with_ct(transport, stop.clone()).await {
        Ok(running) => drop(running.waiting().await),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {}
        Err(cause) => {
            let error = Error::new(Code::Config, format!("the MCP handshake failed: {cause}"));
            return Err(error.hint("`toolcell mcp` is for an MCP client to start; `--print-config` shows how"));
        }
    }
    stop.cancel();
    let gate = gates.borrow().clone();
    let _ = tokio::time::timeout(DRAIN, gate.idle()).await;
    Ok(())
}

impl Server {
    fn gate(&self) -> Gate {
        self.gates.borrow().clone()
    }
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
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let (gate, changes) = (self.gate(), self.changes.clone());
        let own = gate.clone();
        let mut loading = tokio::spawn(async move { drop(own.sections().await) });
        if tokio::time::timeout(LIST_PATIENCE, &mut loading).await.is_err() {
            tokio::spawn(async move {
                let _ = loading.await;
                changes.send_replace(());
            });
        }
        Ok(ListToolsResult::with_all_items(gate.loaded_tools().iter().map(|tool| shapes::tool(tool)).collect()))
    }

    /// Up to revision 2025-11-25, a client hears of changes without asking.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.changes.subscribe();
        tokio::spawn(async move {
            while changes.changed().await.is_ok() && context.peer.notify_tool_list_changed().await.is_ok() {}
        });
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        // The library narrows it to the capabilities above.
        Some(requested.clone())
    }

    /// From revision 2026-07-28, it hears of them only while it listens.
    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.changes.subscribe();
        loop {
            tokio::select! {
                // The sink refuses what the client has not asked for.
                Ok(()) = changes.changed() => drop(context.sink().notify_tool_list_changed().await),
                () = context.cancelled() => return Ok(()),
                () = self.ended.cancelled() => return Ok(()),
            }
        }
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
