//! A run as a stream.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::channel::mpsc;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};

use crate::agent::{Record, ToolEnd, Update};
use crate::models::{self, Delta, ToolCall};
use crate::{Agent, Code, Error, Notice, Report, Result, Task};

/// Something that happened in a run. Its text is a model's or a tool's, and may hold terminal escapes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A piece of a reply that may be the answer.
    Text(String),
    /// A piece of the model's reasoning.
    Reasoning(String),
    /// The reply so far was given up, and another attempt follows.
    Discarded,
    /// A call is about to go through the gate.
    ToolStarted(ToolCall),
    /// A tool's log line or progress.
    Notice {
        /// The tool's name.
        tool: String,
        /// What it said.
        notice: Notice,
    },
    /// A call has ended.
    ToolFinished(Box<ToolEnd>),
    /// Any other step, as the journal has it.
    Step(Box<Record>),
    /// The run has stopped: completed, failed, parked or cancelled. It is the last event.
    Done(Box<Report>),
}

impl Event {
    fn of(update: Update<'_>) -> Option<Self> {
        Some(match update {
            Update::Model(models::Event::Delta(Delta::Text(text))) => Self::Text(text.into()),
            Update::Model(models::Event::Delta(Delta::Reasoning(text))) => Self::Reasoning(text.into()),
            Update::Model(models::Event::Discarded { .. }) => Self::Discarded,
            Update::ToolStarted(call) => Self::ToolStarted(call.clone()),
            Update::Notice { tool, notice } => Self::Notice { tool: tool.into(), notice: notice.clone() },
            Update::Recorded(Record { event: crate::agent::Event::ToolFinished(end), .. }) => {
                Self::ToolFinished(end.clone().into())
            }
            Update::Recorded(record) => Self::Step(record.clone().into()),
            _ => return None,
        })
    }
}

/// A [`Stream`] of a run's events. It ends with [`Event::Done`], or with an error if no run was started.
///
/// The run does not wait for its reader, whose events are kept for it.
#[must_use = "the run starts when the stream is first polled"]
pub struct Events(BoxStream<'static, Result<Event>>);

impl Events {
    pub(crate) fn new(mut agent: Agent, task: Task) -> Self {
        let (sender, receiver) = mpsc::unbounded();
        let sink = sender.clone();
        agent.controls.sinks.push(Arc::new(move |_: &str, update: Update<'_>| {
            if let Some(event) = Event::of(update) {
                let _ = sink.unbounded_send(Ok(event));
            }
        }));
        agent.controls.cancel = agent.controls.cancel.child_token();
        let cancel_on_drop = agent.controls.cancel.clone().drop_guard();
        // A task of its own, so that a run that is dropped still stops in order.
        let start = async move {
            let run = tokio::spawn(async move { agent.run(task).await });
            tokio::spawn(async move {
                let report =
                    run.await.unwrap_or_else(|cause| Err(Error::new(Code::Trap, format!("the run failed: {cause}"))));
                let _ = sender.unbounded_send(report.map(|report| Event::Done(report.into())));
                sender.close_channel();
            });
            receiver.inspect(move |_| {
                let _kept = &cancel_on_drop;
            })
        };
        Self(start.flatten_stream().fuse().boxed())
    }

    /// The next event, with no trait to import.
    #[allow(clippy::should_implement_trait, reason = "it is the async form, as `StreamExt` names it")]
    pub async fn next(&mut self) -> Option<Result<Event>> {
        self.0.next().await
    }
}

impl Stream for Events {
    type Item = Result<Event>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}
