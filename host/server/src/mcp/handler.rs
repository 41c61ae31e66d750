//! The server on stdin and stdout, where rmcp keeps the session.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ListToolsResult, LoggingLevel, PaginatedRequestParams, ServerConfig,
    SetLevelRequestParams, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, ServerInitializeError, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use toolcell_core::{Answer, Code, Error, Result};
use toolcell_gate::Gate;

use super::desk::{Changes, Desk};
use super::exchange::Step;
use super::shortcut::{Begun, Calls, Handover, Terms};
use super::{shapes, stdio};

/// How long calls get to reach the record once the client has gone.
const DRAIN: Duration = Duration::from_secs(5);

type Context = RequestContext<RoleServer>;

struct Server {
    calls: Arc<Calls>,
    /// Cancelled once no more requests can come.
    ended: CancellationToken,
}

/// Serves on stdin and stdout until the client closes them or `stop` is cancelled.
pub async fn serve_stdio(gates: watch::Receiver<Gate>, yes: bool, stop: CancellationToken) -> Result<()> {
    // A client that leaves cancels its calls, so none of its questions is kept.
    let (desk, log_level) = (Desk::new(CancellationToken::new()), LoggingLevel::Info.into());
    let calls = Arc::new(Calls { gates: gates.clone(), desk, yes, log_level, passed: None.into() });
    let server = Server { calls: calls.clone(), ended: stop.child_token() };
    let ((report, mut failure), has_left, halt) = (tokio::sync::oneshot::channel(), server.ended.clone(), stop.clone());
    // No more calls are made for a client that cannot hear their answers.
    let transport = stdio::Stdio::new(calls, server.ended.clone(), move |cause| {
        if !has_left.is_cancelled() {
            let error = Error::new(Code::Storage, format!("cannot write to stdout: {cause}"));
            let _ = report.send(error.hint("`toolcell audit list` shows the calls whose answers were lost"));
        }
        halt.cancel();
    });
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
    failure.try_recv().map_or(Ok(()), Err)
}

impl Server {
    fn open(&self, request: CallToolRequestParams, context: &Context) -> Result<Begun, ErrorData> {
        if let Some(begun) = context.extensions.get().and_then(Handover::take) {
            return Ok(begun);
        }
        let terms = Terms {
            is_stateless: context.protocol_version().is_some_and(|version| shapes::is_stateless(version.as_str())),
            can_elicit: context.client_capabilities().as_ref().is_some_and(shapes::can_elicit),
        };
        self.calls.open(request, &context.meta, terms)
    }

    fn changes(&self) -> Changes {
        self.calls.desk.changes(self.calls.gates.clone())
    }
}

async fn converse(mut begun: Begun, context: &Context) -> Result<CallToolResponse, ErrorData> {
    loop {
        let step = match begun.step.take() {
            Some(step) => step,
            None => begun.exchange.next().await,
        };
        match step {
            Step::End(result) => return result,
            Step::Tell(notification) => drop(context.peer.send_notification(*notification).boxed().await),
            Step::Ask(form, mut answer) => tokio::select! {
                reply = context.peer.create_elicitation(*form).boxed() => {
                    let _ = answer.send(reply.as_ref().map_or(Answer::Nobody, shapes::answer));
                }
                () = answer.closed() => {}
            },
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        shapes::server()
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, _: Context) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.calls.desk.tools(&self.calls.gate(), None).await))
    }

    /// Up to revision 2025-11-25, a client hears of changes without asking.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.changes();
        tokio::spawn(async move {
            loop {
                changes.next().await;
                if context.peer.notify_tool_list_changed().await.is_err() {
                    break;
                }
            }
        });
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        // The library narrows it to the server's capabilities.
        Some(requested.clone())
    }

    /// From revision 2026-07-28, it hears of them only while it listens.
    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.changes();
        loop {
            tokio::select! {
                // The sink refuses what the client has not asked for.
                () = changes.next() => drop(context.sink().notify_tool_list_changed().await),
                () = context.cancelled() => return Ok(()),
                () = self.ended.cancelled() => return Ok(()),
            }
        }
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        // Boxed, because rmcp copies the handler's future several times for each request.
        Box::pin(async move {
            tokio::select! {
                biased;
                result = converse(self.open(request, &context)?, &context) => result,
                () = context.ct.cancelled() => Err(ErrorData::internal_error("the call was cancelled", None)),
            }
        })
        .await
    }

    async fn set_level(&self, request: SetLevelRequestParams, _: Context) -> Result<(), ErrorData> {
        *self.calls.log_level.lock() = request.level;
        Ok(())
    }
}
