//! One `tools/call`, with the progress, logs and questions that pass while it runs, on any transport.
//!
//! Up to revision 2025-11-25 a question is a request to the client. From 2026-07-28 the server answers
//! `input_required` and the client calls again; meanwhile the call stays suspended here, so that a yes
//! goes to the very effect that was shown and nothing runs twice.

use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolResponse, ElicitRequest, ElicitRequestParams, InputRequest, InputRequiredResult, InputResponses,
    LoggingLevel, LoggingMessageNotification, LoggingMessageNotificationParam, ProgressNotification,
    ProgressNotificationParam, ProgressToken, RequestMetaObject, ServerNotification,
};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use toolcell_core::trace::{self, Parent};
use toolcell_core::{Answer, Approver, Call, Digest, Notice, Observer, Outcome, Question};

use super::desk::Desk;
use super::shapes;

pub const KEY: &str = "toolcell/idempotency-key";
/// The name of our one entry in `inputRequests`.
const CONFIRM: &str = "confirm";

/// What the client can take while its call runs.
pub struct Client {
    /// It speaks revision 2026-07-28 or a later one.
    pub is_stateless: bool,
    pub can_elicit: bool,
    pub progress: Option<ProgressToken>,
    pub log_level: Option<LoggingLevel>,
}

/// A `tools/call`, once the transport has said whose it is.
pub struct Request<'a> {
    pub call: Call,
    pub meta: &'a RequestMetaObject,
    pub state: Option<String>,
    pub responses: Option<InputResponses>,
}

/// What the transport does next.
#[expect(clippy::large_enum_variant, reason = "nearly every step is the end, and a box would cost each call")]
pub enum Step {
    Tell(Box<ServerNotification>),
    /// Sends `elicitation/create`. Dropping the sender means that nobody could be asked.
    Ask(Box<ElicitRequestParams>, oneshot::Sender<Answer>),
    End(Result<CallToolResponse, ErrorData>),
}

enum Signal {
    Notice(String, Notice),
    Question(Box<Question>, oneshot::Sender<Answer>),
}

/// The call's end of the conversation. The sandbox caps how much it can say.
struct Line {
    signals: mpsc::UnboundedSender<Signal>,
    desk: Arc<Desk>,
    caller: String,
}

impl Observer for Line {
    fn notice(&self, tool: &str, notice: Notice) {
        let _ = self.signals.send(Signal::Notice(tool.into(), notice));
    }
}

#[async_trait]
impl Approver for Line {
    async fn ask(&self, question: &Question) -> Answer {
        let Some(_open) = self.desk.questions.enter(&self.caller) else { return Answer::Nobody };
        let (sender, answer) = oneshot::channel();
        let _ = self.signals.send(Signal::Question(question.clone().into(), sender));
        self.desk.closing.run_until_cancelled(answer).await.and_then(Result::ok).unwrap_or(Answer::Nobody)
    }
}

/// Dropping it cancels the call.
struct Running {
    outcome: BoxFuture<'static, Outcome>,
    signals: mpsc::UnboundedReceiver<Signal>,
    /// Of the caller, the tool and its arguments, when the call may be suspended.
    request: Option<Digest>,
}

/// A call that waits for its client to come back with an answer.
pub struct Suspended {
    running: Running,
    pub question: Box<Question>,
    answer: oneshot::Sender<Answer>,
}

impl Suspended {
    /// Whether the call has stopped waiting.
    pub fn is_over(&self) -> bool {
        self.answer.is_closed()
    }
}

pub struct Exchange {
    desk: Arc<Desk>,
    client: Client,
    /// Gone once the call has ended or is suspended.
    running: Option<Running>,
    /// A question that the client came back without answering.
    again: Option<Signal>,
    /// Held back until the notices before it have been told.
    outcome: Option<Outcome>,
    /// Its `requestState`, once the call is suspended.
    pub token: Option<String>,
}

impl Exchange {
    /// Starts the call with `run`, or takes up the suspended one that the request names.
    pub fn open(
        desk: &Arc<Desk>,
        client: Client,
        request: Request<'_>,
        run: impl FnOnce(Call) -> BoxFuture<'static, Outcome>,
    ) -> Result<Self, ErrorData> {
        let Request { mut call, meta, state, responses } = request;
        if let Some(token) = state {
            return Self::take_up(desk, client, &token, digest(&call), answer_in(responses.as_ref()));
        }
        let mut exchange = Self::new(desk, client);
        call.key = match meta.get(KEY) {
            None | Some(Value::Null) => None,
            Some(Value::String(key)) => Some(key.clone()),
            Some(_) => return Err(ErrorData::invalid_params(format!("`{KEY}` must be a string"), None)),
        };
        let (sender, signals) = mpsc::unbounded_channel();
        let line = Arc::new(Line { signals: sender, desk: desk.clone(), caller: call.caller.clone() });
        let client = &exchange.client;
        if client.can_elicit {
            call.approver = Some(line.clone());
        }
        call.observer = Some(line);
        let request = (client.is_stateless && client.can_elicit).then(|| digest(&call));
        let named = meta.get_traceparent().and_then(|parent| Parent::parse(parent, meta.get_tracestate()));
        let outcome = match named.or_else(trace::current) {
            None => run(call),
            parent => trace::within(parent, run(call)).boxed(),
        };
        exchange.running = Some(Running { outcome, signals, request });
        Ok(exchange)
    }

    fn new(desk: &Arc<Desk>, client: Client) -> Self {
        Self { desk: desk.clone(), client, running: None, again: None, outcome: None, token: None }
    }

    /// A token works once, and only for the caller and the request that it was given for.
    pub fn take_up(
        desk: &Arc<Desk>,
        client: Client,
        token: &str,
        request: Digest,
        given: Option<Answer>,
    ) -> Result<Self, ErrorData> {
        let found = desk.take_suspended(token, |call| call.running.request == Some(request));
        let Suspended { running, question, answer } = found.ok_or_else(used_up)?;
        let mut exchange = Self { running: Some(running), ..Self::new(desk, client) };
        match given {
            Some(given) => _ = answer.send(given),
            None => exchange.again = Some(Signal::Question(question, answer)),
        }
        Ok(exchange)
    }

    /// Nothing is lost if this future is dropped.
    pub async fn next(&mut self) -> Step {
        loop {
            let Some(running) = &mut self.running else {
                return Step::End(Err(ErrorData::internal_error("the call has ended", None)));
            };
            let signal = match (self.again.take(), self.outcome.take()) {
                (Some(question), _) => question,
                (None, Some(outcome)) => {
                    let Ok(signal) = running.signals.try_recv() else {
                        self.running = None;
                        return Step::End(shapes::result(outcome).map(Into::into));
                    };
                    self.outcome = Some(outcome);
                    signal
                }
                (None, None) => tokio::select! {
                    biased;
                    outcome = &mut running.outcome => {
                        self.outcome = Some(outcome);
                        continue;
                    }
                    Some(signal) = running.signals.recv() => signal,
                },
            };
            let step = match signal {
                Signal::Notice(tool, notice) => self.notification(tool, notice).map(|it| Step::Tell(it.into())),
                Signal::Question(question, answer) => self.ask(question, answer),
            };
            if let Some(step) = step {
                return step;
            }
        }
    }

    /// The call, if it still runs, with nobody to hear it or to answer it.
    pub fn abandon(&mut self) -> Option<BoxFuture<'static, Outcome>> {
        self.running.take().filter(|_| self.outcome.is_none()).map(|running| running.outcome)
    }

    fn ask(&mut self, question: Box<Question>, answer: oneshot::Sender<Answer>) -> Option<Step> {
        let form = shapes::elicitation(&question).filter(|_| !answer.is_closed())?;
        if !self.client.is_stateless {
            return Some(Step::Ask(form.into(), answer));
        }
        let token = self.desk.suspend(Suspended { running: self.running.take()?, question, answer });
        self.token = Some(token.clone());
        let requests = [(CONFIRM.into(), InputRequest::Elicitation(ElicitRequest::new(form)))];
        Some(Step::End(Ok(InputRequiredResult::new(Some(requests.into()), Some(token)).into())))
    }

    fn notification(&self, tool: String, notice: Notice) -> Option<ServerNotification> {
        match notice {
            Notice::Progress { done, total, message } => {
                let mut progress = ProgressNotificationParam::new(self.client.progress.clone()?, done);
                (progress.total, progress.message) = (total, message);
                Some(ServerNotification::ProgressNotification(ProgressNotification::new(progress)))
            }
            Notice::Log { level, message } => {
                let level = shapes::logging_level(level);
                self.client.log_level.filter(|wanted| level as u8 >= *wanted as u8)?;
                let log = LoggingMessageNotificationParam::new(level, message.into()).with_logger(tool);
                Some(ServerNotification::LoggingMessageNotification(LoggingMessageNotification::new(log)))
            }
        }
    }
}

/// What a client that has come back says to its question.
pub fn answer_in(responses: Option<&InputResponses>) -> Option<Answer> {
    serde_json::from_value(responses?.get(CONFIRM)?.clone()).ok().map(|reply| shapes::answer(&reply))
}

pub fn used_up() -> ErrorData {
    ErrorData::invalid_params("`requestState` is used up, expired or for another call", None)
}

pub fn digest(call: &Call) -> Digest {
    Digest::of_parts(&[call.caller.as_bytes(), call.tool.as_bytes(), &Digest::of_json(&call.arguments).0])
}
