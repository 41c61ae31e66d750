//! An agent, with whoever answers its questions.

use crate::agent::{CancellationToken, Controls};
use crate::{Code, Error, Events, Member, Report, Result, Task};

/// A model with tools, or a team of them. It keeps no state, so it can drive many runs at once.
#[derive(Clone)]
#[must_use]
pub struct Agent {
    pub(crate) inner: crate::agent::Agent,
    pub(crate) controls: Controls,
}

impl Agent {
    /// Adds hooks, guardrails, a planner or a context to it, as in `agent.with(|root| root.hook(hook))`.
    pub fn with(self, change: impl FnOnce(Member) -> Member) -> Self {
        Self { inner: self.inner.with(change), ..self }
    }

    /// Has its runs list their effects, and have none.
    pub fn dry_run(mut self) -> Self {
        self.controls.dry_run = true;
        self
    }

    /// Stops its runs, which can then be resumed, when `token` is cancelled.
    pub fn cancelled_by(mut self, token: CancellationToken) -> Self {
        self.controls.cancel = token;
        self
    }

    /// The answer, or why the run did not complete.
    pub async fn ask(&self, task: impl Into<Task>) -> Result<String> {
        let Report { output, error, run_id, .. } = self.run(task).await?;
        output.ok_or_else(|| {
            error.unwrap_or_else(|| Error::new(Code::Model, "there is no answer")).at(format_args!("run `{run_id}`"))
        })
    }

    /// Drives a run until it stops. An error means that none was started; the failure of a run is in its report.
    pub async fn run(&self, task: impl Into<Task>) -> Result<Report> {
        self.inner.run(task.into(), self.controls.clone()).await
    }

    /// Goes on with a run that was parked, cancelled or cut short. No effect and no stored reply is repeated.
    pub async fn resume(&self, run_id: &str) -> Result<Report> {
        self.inner.resume(run_id, self.controls.clone()).await
    }

    /// A run as a stream of events. It starts when the stream is first polled, and is cancelled if that is dropped.
    ///
    /// ```no_run
    /// # async fn example(agent: toolcell::Agent) -> toolcell::Result<()> {
    /// use toolcell::Event;
    ///
    /// let mut events = agent.stream("Tidy my notes.");
    /// while let Some(event) = events.next().await {
    ///     match event? {
    ///         Event::Text(text) => print!("{text}"),
    ///         Event::Done(report) => println!("\n{} tool calls", report.tool_calls),
    ///         _ => {}
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub fn stream(&self, task: impl Into<Task>) -> Events {
        Events::new(self.clone(), task.into())
    }
}
