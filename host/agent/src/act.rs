//! Act: runs a reply's calls. Neighbouring reads run together; any other call runs alone, in its place.

use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Call, Code, Effect, Error, Notice, Observer, Outcome, Result};
use toolcell_models::ToolCall;

use crate::driver::{Audience, Driver, cancelled};
use crate::{Event, ToolEnd, Update, budget, result};

/// Leaves cells for other runs in the same process.
const MAX_PARALLEL_READS: usize = 16;
/// Longer than any tool's name.
const MAX_NAME_BYTES: usize = 128;

struct Job {
    index: usize,
    call: ToolCall,
    /// Reads have none.
    key: Option<String>,
}

struct Finished {
    index: usize,
    tool: String,
    outcome: Outcome,
    duration_ms: u64,
}

impl Observer for Audience {
    fn notice(&self, tool: &str, notice: Notice) {
        self.tell(Update::Notice { tool, notice: &notice });
    }
}

impl<'a> Driver<'a> {
    /// Runs the next call that has no result, with the reads that follow it if it is a read.
    pub(crate) async fn act(&mut self) -> Result<()> {
        // The reply must be stored before its keys are used, and a read before a write can outdate it.
        self.flush().await?;
        let (used, limit) = (self.state.report.tool_calls, self.agent.config.budget.tool_calls);
        if used >= limit {
            return Err(budget::spent("tool_calls", &format!("{used} of {limit} used")));
        }
        let mut waiting = self.next_jobs().into_iter().take(usize::try_from(limit - used).unwrap_or(usize::MAX));
        let mut running: FuturesUnordered<_> =
            waiting.by_ref().take(MAX_PARALLEL_READS).map(|job| self.start(job)).collect();
        let mut stop: Option<Error> = None;
        while let Some(finished) = running.next().await {
            match finished.and_then(|finished| self.settle(finished)) {
                Ok(()) if stop.is_none() && !self.halt.is_cancelled() => {
                    running.extend(waiting.next().map(|job| self.start(job)));
                }
                Ok(()) => {}
                Err(error) => stop = stop.or(Some(error)),
            }
            // The last result shares the batch of the next request.
            if !running.is_empty() {
                self.flush().await?;
            }
        }
        stop.map_or(Ok(()), Err)
    }

    fn next_jobs(&self) -> Vec<Job> {
        let Some(step) = &self.state.step else { return Vec::new() };
        let is_read = |call: &ToolCall| {
            self.state.setup.tools.iter().any(|tool| tool.name == call.name && tool.effect == Effect::Read)
        };
        let mut jobs = Vec::new();
        for (index, call) in step.turn.tool_calls().enumerate().filter(|(index, _)| step.results[*index].is_none()) {
            if is_read(call) {
                jobs.push(Job { index, call: call.clone(), key: None });
                continue;
            }
            if jobs.is_empty() {
                let key = format!("run:{}:{}:{}:{index}", self.state.report.run_id, self.state.nonce, step.seq);
                jobs.push(Job { index, call: call.clone(), key: Some(key) });
            }
            break;
        }
        jobs
    }

    fn start(&self, Job { index, call, key }: Job) -> impl Future<Output = Result<Finished>> + use<'a> {
        let (agent, audience) = (self.agent, self.audience.clone());
        let turn = self.take_turn("tool_calls", agent.config.rate_limit.tool_calls);
        let tool = clip(&call.name, MAX_NAME_BYTES).into_owned();
        let request = call.runnable().map(|arguments| Call {
            key,
            caller: agent.owner.caller.clone(),
            run_id: Some(self.state.report.run_id.clone()),
            yes: self.controls.yes,
            approver: self.controls.approver.clone(),
            observer: Some(Arc::clone(&audience) as Arc<dyn Observer>),
            cancel: Some(Box::pin(self.halt.clone().cancelled_owned())),
            ..Call::new(&tool, arguments.clone())
        });
        async move {
            turn.await?;
            audience.tell(Update::ToolStarted(&call));
            let began = Instant::now();
            let outcome = match request {
                Ok(request) => agent.toolbox.call(request).await,
                Err(error) => Outcome::new(String::new(), Err(error)),
            };
            Ok(Finished { index, tool, outcome, duration_ms: began.elapsed().as_millis() as u64 })
        }
    }

    /// Journals a call's result, or gives the reason to stop. A call with no result is made again on a
    /// resume, under the same key.
    fn settle(&mut self, Finished { index, tool, outcome, duration_ms }: Finished) -> Result<()> {
        let Outcome { call_id, result, replayed, denied, effects, approval_id, .. } = outcome;
        let parked = |kind: Code, message: String, hint: String| {
            Err(Error { kind: Some(kind.to_string().into()), ..Error::new(Code::Parked, message).hint(hint) })
        };
        match (&result, approval_id) {
            // Told of the doubt, a model would only try again.
            (Err(error), _) if error.code == Code::InDoubt => {
                let hint =
                    error.hint.as_deref().unwrap_or("find out what happened, and settle it with `toolcell calls`");
                return parked(error.code, format!("{}: {}", one_line(&tool), error.message), hint.into());
            }
            (Err(_), _) if self.halt.is_cancelled() => return Err(cancelled()),
            (Err(error), Some(id)) => {
                let hint = format!("answer with `toolcell approvals approve {id}` or `toolcell approvals deny {id}`");
                self.approvals.push(id);
                return parked(error.code, format!("the run waits for a person: {}", error.message), hint);
            }
            // The host is at fault, and a second try by the model would have a new key.
            (Err(error), _) if error.code == Code::Storage => return Err(error.clone()),
            _ => {}
        }
        let error = result.as_ref().err().map(|error| error.code);
        // Before the cut, which could otherwise leave half of a secret.
        let result = match result {
            Ok(mut output) => {
                self.agent.redact_parts(&mut output.content);
                Ok(output)
            }
            Err(error) => Err(self.agent.redact_error(error)),
        };
        let max_text = usize::try_from(self.agent.config.context.tool_result.0).unwrap_or(usize::MAX);
        let content = result::for_model(result, &denied, &effects, max_text);
        let call_id = Some(call_id).filter(|id| !id.is_empty());
        let end = ToolEnd { index, tool, call_id, content, error, replayed, denied, effects, duration_ms };
        self.record(Event::ToolFinished(end))
    }
}
