//! The server on stdin and stdout, where rmcp keeps the session.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ListToolsResult, LoggingLevel, PaginatedRequestParams, ServerConfig,
    SetLevelRequestParams, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, ServerInitializeError, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use toolcell_core::{Answer, Call, Code, Error, Result, Toolbox};
use toolcell_gate::Gate;
use toolcell_runtime::Host;

use super::desk::Desk;
use super::exchange::{Client, Exchange, Request, Step};
use super::{shapes, stdio};

/// How long calls get to reach the record once the client has gone.
const DRAIN: Duration = Duration::from_secs(5);

type Context = RequestContext<RoleServer>;

struct Server {
    /// The latest is the one in force.
    gates: watch::Receiver<Gate>,
    desk: Arc<Desk>,
    /// Cancelled once no more requests can come.
    ended: CancellationToken,
    /// Answers every question in advance.
    yes: bool,
    log_level: Mutex<LoggingLevel>,
}

/// Serves on stdin and stdout until the client closes them or `stop` is cancelled.
pub async fn serve_stdio(gates: watch::Receiver<Gate>, yes: bool, stop: CancellationToken) -> Result<()> {
    let (ended, log_level) = (stop.child_token(), LoggingLevel::Info.into());
    let ((report, mut failure), has_left, halt) = (tokio::sync::oneshot::channel(), ended.clone(), stop.clone());
    // No more calls are made for a client that cannot hear their answers.
    let transport = stdio::Stdio::new(ended.clone(), move |cause| {
        if !has_left.is_cancelled() {
            let error = Error::new(Code::Storage, format!("cannot write to stdout: {cause}"));
            let _ = report.send(error.hint("`toolcell audit list` shows the calls whose answers were lost"));
        }
        halt.cancel();
    });
    // A client that leaves cancels its calls, so none of its questions is kept.
    let server = Server { gates: gates.clone(), desk: Desk::new(CancellationToken::new()), ended, yes, log_level };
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
    fn gate(&self) -> Gate {
        self.gates.borrow().clone()
    }

    fn open(&self, request: CallToolRequestParams, context: &Context) -> Result<Exchange, ErrorData> {
        let is_stateless = context.protocol_version().is_some_and(|version| shapes::is_stateless(version.as_str()));
        let client = Client {
            is_stateless,
            can_elicit: context.client_capabilities().as_ref().is_some_and(shapes::can_elicit),
            progress: context.meta.get_progress_token(),
            log_level: if is_stateless { context.meta.log_level() } else { Some(*self.log_level.lock()) },
        };
        let call = Call { yes: self.yes, ..Call::new(request.name, request.arguments.unwrap_or_default().into()) };
        let (state, responses, gate) = (request.request_state, request.input_responses, self.gate());
        let request = Request { call, meta: &context.meta, state, responses };
        let host = Host::with_events(gate, None);
        Exchange::open(&self.desk, client, request, |call| async move { host.call(call).await }.boxed())
    }
}

async fn converse(mut exchange: Exchange, context: &Context) -> Result<CallToolResponse, ErrorData> {
    loop {
        match exchange.next().await {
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
        Ok(ListToolsResult::with_all_items(self.desk.tools(&self.gate(), None).await))
    }

    /// Up to revision 2025-11-25, a client hears of changes without asking.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.desk.changes(self.gates.clone());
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
        let mut changes = self.desk.changes(self.gates.clone());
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
        *self.log_level.lock() = request.level;
        Ok(())
    }
}
