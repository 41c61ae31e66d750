//! Calls on stdio that end at once, which are answered without a trip through rmcp's tasks and channels.
//!
//! rmcp still checks the session: a call comes this way only if it says the same of its client as one that rmcp
//! has passed. One that turns out to wait, speak or ask is handed on to rmcp as it is.

use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequestParams, ClientJsonRpcMessage, ClientRequest, JsonObject, JsonRpcMessage, LoggingLevel,
    RequestMetaObject, ServerJsonRpcMessage,
};
use serde_json::Value;
use tokio::sync::watch;
use toolcell_core::{Call, Toolbox};
use toolcell_gate::Gate;
use toolcell_runtime::Host;

use super::desk::Desk;
use super::exchange::{Client, Exchange, Request, Step};
use super::http::message::reply;

/// What starts a call, for rmcp's handler and for the shortcut.
pub struct Calls {
    /// The latest is the one in force.
    pub gates: watch::Receiver<Gate>,
    pub desk: Arc<Desk>,
    /// Answers every question in advance.
    pub yes: bool,
    pub log_level: Mutex<LoggingLevel>,
    /// The last call that rmcp passed, with what its `_meta` said of its client.
    pub passed: Mutex<Option<(JsonObject, Terms)>>,
}

/// What rmcp made of a client.
#[derive(Clone, Copy)]
pub struct Terms {
    pub is_stateless: bool,
    pub can_elicit: bool,
}

/// A call that is under way, and the step that it has come to.
pub struct Begun {
    pub exchange: Exchange,
    pub step: Option<Step>,
    is_stateless: bool,
}

/// Carries a [`Begun`] through rmcp, among the request's extensions.
#[derive(Clone)]
pub struct Handover(Arc<Mutex<Option<Begun>>>);

impl Handover {
    pub fn take(&self) -> Option<Begun> {
        self.0.lock().take()
    }
}

fn about_client(meta: &RequestMetaObject) -> impl Iterator<Item = (&String, &Value)> {
    meta.iter().filter(|(key, _)| key.starts_with("io.modelcontextprotocol/"))
}

impl Calls {
    pub fn gate(&self) -> Gate {
        self.gates.borrow().clone()
    }

    /// Starts a call that rmcp has passed.
    pub fn open(
        &self,
        call: CallToolRequestParams,
        meta: &RequestMetaObject,
        terms: Terms,
    ) -> Result<Begun, ErrorData> {
        let about = about_client(meta).map(|(key, value)| (key.clone(), value.clone())).collect();
        *self.passed.lock() = Some((about, terms));
        self.start(call, meta, terms)
    }

    fn start(&self, call: CallToolRequestParams, meta: &RequestMetaObject, terms: Terms) -> Result<Begun, ErrorData> {
        let Terms { is_stateless, can_elicit } = terms;
        let log_level = if is_stateless { meta.log_level() } else { Some(*self.log_level.lock()) };
        let client = Client { is_stateless, can_elicit, progress: meta.get_progress_token(), log_level };
        let (state, responses) = (call.request_state, call.input_responses);
        let call = Call { yes: self.yes, ..Call::new(call.name, call.arguments.unwrap_or_default().into()) };
        let (request, host) = (Request { call, meta, state, responses }, Host::with_events(self.gate(), None));
        let exchange =
            Exchange::open(&self.desk, client, request, |call| async move { host.call(call).await }.boxed())?;
        Ok(Begun { exchange, step: None, is_stateless })
    }

    /// Starts the call in `message`, taking its arguments, if it may come this way.
    pub fn begin(&self, message: &mut ClientJsonRpcMessage) -> Option<Result<Begun, ErrorData>> {
        let JsonRpcMessage::Request(request) = message else { return None };
        let ClientRequest::CallToolRequest(call) = &mut request.request else {
            // It may change the session.
            *self.passed.lock() = None;
            return None;
        };
        let none = RequestMetaObject::default();
        let meta = call.extensions.get().unwrap_or(&none);
        let terms = self.passed.lock().as_ref().filter(|(about, _)| about_client(meta).eq(about))?.1;
        let params = std::mem::replace(&mut call.params, CallToolRequestParams::new(""));
        Some(self.start(params, meta, terms).map(Begun::advanced))
    }
}

impl Begun {
    fn advanced(mut self) -> Self {
        if self.step.is_none() {
            self.step = self.exchange.next().now_or_never();
        }
        self
    }

    /// The answer to `message`, if its call has ended by now. Otherwise the message carries the call on.
    #[expect(clippy::result_large_err, reason = "either is moved once")]
    pub fn settle(
        begun: Result<Self, ErrorData>,
        mut message: ClientJsonRpcMessage,
    ) -> Result<ServerJsonRpcMessage, ClientJsonRpcMessage> {
        let JsonRpcMessage::Request(request) = &mut message else { return Err(message) };
        match begun.map(Self::advanced) {
            Err(error) => Ok(JsonRpcMessage::error(error, Some(request.id.clone()))),
            Ok(Self { step: Some(Step::End(result)), is_stateless, .. }) => {
                Ok(reply(request.id.clone(), is_stateless, result.map(Into::into)))
            }
            Ok(begun) => {
                if let ClientRequest::CallToolRequest(call) = &mut request.request {
                    call.extensions.insert(Handover(Arc::new(Some(begun).into())));
                }
                Err(message)
            }
        }
    }
}
