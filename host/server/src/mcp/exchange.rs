//! One `tools/call`, with the progress, logs and questions that pass while it runs.
//!
//! Up to revision 2025-11-25 a question is a request to the client. From 2026-07-28 the server answers
//! `input_required` and the client calls again; meanwhile the call stays suspended here, so that a yes
//! goes to the very effect that was shown and nothing runs twice.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ElicitRequest, InputRequest, InputRequiredResult,
    LoggingMessageNotificationParam, ProgressNotificationParam, ProtocolVersion,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde_json::Value;
use tokio::sync::{Semaphore, mpsc, oneshot};
use toolcell_core::{Answer, Approver, Call, Digest, Notice, Observer, Outcome, Question, Toolbox};

use super::{Server, shapes};

const KEY: &str = "toolcell/idempotency-key";
/// The name of our one entry in `inputRequests`.
const CONFIRM: &str = "confirm";

/// A question can hold a cell, so only this many are open at once. Further ones wait in the store.
static OPEN_QUESTIONS: Semaphore = Semaphore::const_new(48);

type Context = RequestContext<RoleServer>;

enum Signal {
    Notice(String, Notice),
    Question(Box<Question>, oneshot::Sender<Answer>),
}

/// The call's end of the conversation. The sandbox caps how much it can say.
struct Line(mpsc::UnboundedSender<Signal>);

impl Observer for Line {
    fn notice(&self, tool: &str, notice: Notice) {
        let _ = self.0.send(Signal::Notice(tool.into(), notice));
    }
}

#[async_trait]
impl Approver for Line {
    async fn ask(&self, question: &Question) -> Answer {
        let (Ok(_open), (sender, answer)) = (OPEN_QUESTIONS.try_acquire(), oneshot::channel()) else {
            return Answer::Nobody;
        };
        let _ = self.0.send(Signal::Question(question.clone().into(), sender));
        answer.await.unwrap_or(Answer::Nobody)
    }
}

/// Dropping it cancels the call.
struct Running {
    outcome: BoxFuture<'static, Outcome>,
    signals: mpsc::UnboundedReceiver<Signal>,
    /// Of the tool and its arguments, when the call may be suspended.
    request: Option<Digest>,
}

/// Calls that wait for their client to come back with an answer, by a token that cannot be guessed.
#[derive(Default)]
pub struct Suspended(Mutex<HashMap<String, (Running, oneshot::Sender<Answer>)>>);

impl Server {
    pub(super) async fn exchange(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut running = match request.request_state.is_some() {
            true => self.resume(request)?,
            false => self.start(request, &context)?,
        };
        loop {
            let signal = tokio::select! {
                biased;
                outcome = &mut running.outcome => {
                    while let Ok(Signal::Notice(tool, notice)) = running.signals.try_recv() {
                        self.pass_on(tool, notice, &context).boxed().await;
                    }
                    return shapes::result(outcome).map(Into::into);
                }
                Some(signal) = running.signals.recv() => signal,
                () = context.ct.cancelled() => return Err(ErrorData::internal_error("the call was cancelled", None)),
            };
            match signal {
                Signal::Notice(tool, notice) => self.pass_on(tool, notice, &context).boxed().await,
                Signal::Question(question, mut answer) => {
                    let Some(form) = shapes::elicitation(&question).filter(|_| can_elicit(&context)) else { continue };
                    if running.request.is_some() {
                        let requests = [(CONFIRM.into(), InputRequest::Elicitation(ElicitRequest::new(form)))];
                        return Ok(InputRequiredResult::new(
                            Some(requests.into()),
                            Some(self.suspend(running, answer)),
                        )
                        .into());
                    }
                    tokio::select! {
                        reply = context.peer.create_elicitation(form).boxed() => {
                            let _ = answer.send(reply.as_ref().map_or(Answer::Nobody, shapes::answer));
                        }
                        () = answer.closed() => {}
                        () = context.ct.cancelled() => return Err(ErrorData::internal_error("the call was cancelled", None)),
                    }
                }
            }
        }
    }

    fn start(&self, request: CallToolRequestParams, context: &Context) -> Result<Running, ErrorData> {
        let key = match context.meta.get(KEY) {
            None | Some(Value::Null) => None,
            Some(Value::String(key)) => Some(key.clone()),
            Some(_) => return Err(ErrorData::invalid_params(format!("`{KEY}` must be a string"), None)),
        };
        let (sender, signals) = mpsc::unbounded_channel();
        let line = Arc::new(Line(sender));
        let mut call = Call::new(request.name, request.arguments.unwrap_or_default().into());
        (call.key, call.yes) = (key, self.yes);
        call.approver = Some(line.clone());
        call.observer = Some(line);
        let request = is_stateless(context).then(|| digest(&call.tool, &call.arguments));
        let gate = self.gate();
        Ok(Running { outcome: async move { gate.call(call).await }.boxed(), signals, request })
    }

    fn suspend(&self, running: Running, answer: oneshot::Sender<Answer>) -> String {
        let (token, mut waiting) = (toolcell_store::new_id() + &toolcell_store::new_id(), self.suspended.0.lock());
        waiting.retain(|_, (_, answer)| !answer.is_closed());
        waiting.insert(token.clone(), (running, answer));
        token
    }

    /// A token works once, and only with the request that it was given for.
    fn resume(&self, request: CallToolRequestParams) -> Result<Running, ErrorData> {
        let (token, mut waiting) = (request.request_state.unwrap_or_default(), self.suspended.0.lock());
        let same = Some(digest(&request.name, &request.arguments.unwrap_or_default().into()));
        let found = waiting.get(&token).is_some_and(|(running, _)| running.request == same);
        let Some((running, answer)) = found.then(|| waiting.remove(&token)).flatten() else {
            return Err(ErrorData::invalid_params("`requestState` is used up, expired or for another call", None));
        };
        let reply =
            request.input_responses.and_then(|mut replies| serde_json::from_value(replies.remove(CONFIRM)?).ok());
        let _ = answer.send(reply.as_ref().map_or(Answer::Nobody, shapes::answer));
        Ok(running)
    }

    async fn pass_on(&self, tool: String, notice: Notice, context: &Context) {
        let _ = match notice {
            Notice::Progress { done, total, message } => {
                let Some(token) = context.meta.get_progress_token() else { return };
                let mut progress = ProgressNotificationParam::new(token, done);
                (progress.total, progress.message) = (total, message);
                context.peer.notify_progress(progress).await
            }
            Notice::Log { level, message } => {
                let wanted =
                    if is_stateless(context) { context.meta.log_level() } else { Some(*self.log_level.lock()) };
                let level = shapes::logging_level(level);
                if wanted.is_none_or(|wanted| (level as u8) < wanted as u8) {
                    return;
                }
                context
                    .peer
                    .notify_logging_message(
                        LoggingMessageNotificationParam::new(level, message.into()).with_logger(tool),
                    )
                    .await
            }
        };
    }
}

fn digest(tool: &str, arguments: &Value) -> Digest {
    Digest::of_parts(&[tool.as_bytes(), &Digest::of_json(arguments).0])
}

fn is_stateless(context: &Context) -> bool {
    context.protocol_version().is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
}

/// A client that declares neither mode takes forms.
fn can_elicit(context: &Context) -> bool {
    let elicitation = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}
